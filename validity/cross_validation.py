"""Out-of-fold limits and contrasts of `cross_validate`, for stable models and for selection."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

import survroc as sr
from survroc._base.types import Floats
from validity.simulation import Reading, Row, against, simulate

HORIZON = 0.7
Model = Callable[[Floats, sr.Surv, Floats], Floats]


def _strength(X: Floats, surv: sr.Surv) -> Floats:
    """How much each marker covaries with an exponential model's residuals."""
    return (surv.event - surv.time * surv.event.sum() / surv.time.sum()) @ X


def ten_best(X: Floats, surv: sr.Surv, new: Floats) -> Floats:
    strength = _strength(X, surv)
    best = np.argsort(-np.abs(strength))[:10]
    return new[:, best] @ strength[best]


def cox(X: Floats, surv: sr.Surv, new: Floats) -> Floats:
    return sr.CoxPH().fit(surv, X).predict(new)


class Setting(NamedTuple):
    """Two panels of `markers` each. The first few of each panel have these log hazard ratios."""

    model: Model
    markers: int
    effects: list[float]
    subjects: int = 200


SETTINGS = {
    "Cox model of 3 real markers": Setting(cox, 3, [0.5] * 3),
    "The 10 best of 500 markers, all noise": Setting(ten_best, 500, [0.0]),
    "The 10 best of 500 markers, 5 real": Setting(ten_best, 500, [0.4] * 5),
    "The 10 best of 500 markers, 5 real, 400 subjects": Setting(ten_best, 500, [0.4] * 5, 400),
    "The 10 best of 500 markers, 10 strong, 600 subjects": Setting(ten_best, 500, [0.7] * 10, 600),
}
METHODS: dict[str, dict[str, Any]] = {"Default": {}, "One repeat": {"repeats": 1}}


def rows(effort: float) -> Iterator[Row]:
    for name, setting in SETTINGS.items():
        yield from simulate(partial(trial, setting), name, setting.subjects, 500 * effort)
    for name, markers in {
        "Cox model of 5 real markers": 5,
        "Cox model of the 5 best of 100": 100,
    }.items():
        yield from simulate(partial(trial_of_risks, markers), name, 300, 300 * effort)


def trial(
    setting: Setting, subjects: int, rng: np.random.Generator, methods: Iterable[str] = METHODS
) -> Iterator[Reading]:
    """The truth is the AUC, on new subjects, of the model fitted on the whole cohort."""
    effects = np.zeros((2, setting.markers))
    effects[:, : len(setting.effects)] = setting.effects
    X = rng.standard_normal((subjects, 2, setting.markers))
    time = rng.exponential(np.exp(-np.tensordot(X, effects)))
    censoring = rng.exponential(2, subjects)
    y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
    models = {name: partial(_on_panel, setting.model, k) for k, name in enumerate("ab")}

    unit_vectors = np.eye(setting.markers + 1, setting.markers)
    truths = []
    for panel in range(2):
        *scores, origin = setting.model(X[:, panel], y, unit_vectors)
        coefficients = np.zeros(effects.shape)
        coefficients[panel] = np.subtract(scores, origin)
        truths.append(true_auc(coefficients.ravel(), effects.ravel()))
    truth = truths[0]
    seed = int(rng.integers(2**32))
    for method in methods:
        result = sr.cross_validate(models, X, y, HORIZON, seed=seed, **METHODS[method])
        yield from against(truth, result.out_of_fold, method, "Out-of-fold AUC")
        contrast = result.out_of_fold.contrasts()
        yield from against(truth - truths[1], contrast, method, "Difference of the fitted models")
        differ = contrast.p_value.item() < 0.05
        yield Reading(method, "Equally good models", "rejected", differ)
    yield from against(truth, result.apparent, "Default", "Apparent AUC")


def cox_of_five_best(X: Floats, surv: sr.Surv, new: Floats) -> sr.Curves:
    best = np.argsort(-np.abs(_strength(X, surv)))[:5]
    return sr.CoxPH().fit(surv, X[:, best]).predict_curves(new[:, best])


def trial_of_risks(markers: int, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """The truth is the value of the whole cohort's model in a large sample with no censoring."""
    X = rng.standard_normal((subjects, markers))
    time, censoring = rng.exponential(np.exp(-0.4 * X[:, :5].sum(1))), rng.exponential(2, subjects)
    y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
    new, uncensored = _large_sample(markers)
    risk = cox_of_five_best(X, y, new).risk_at(HORIZON)[:, 0]
    plain: Any = {"censoring": sr.KaplanMeier(), "inference": None}
    fit = sr.calibration(uncensored, risk, HORIZON, **plain)
    truths = [
        ("concordance", "Uno's C", 0, sr.concordance(uncensored, risk, tau=HORIZON, **plain)),
        ("brier", "Brier score", 0, sr.brier(uncensored, risk, HORIZON, **plain)),
        ("calibration", "observed / expected", 0, fit.observed_expected),
        ("calibration", "calibration slope", 2, fit.slope),
    ]
    measures = [name for name, *_ in truths]
    result = sr.cross_validate(cox_of_five_best, X, y, HORIZON, measures=measures)
    for name, title, row, truth in truths:
        found = result[name].out_of_fold
        yield from against(float(truth), found, "Default", f"Out-of-fold {title}", row)


@cache
def _large_sample(markers: int) -> tuple[Floats, sr.Surv]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, markers))
    time = rng.exponential(np.exp(-0.4 * X[:, :5].sum(1)))
    return X, sr.Surv.right(time, np.ones(len(X), bool))


def _on_panel(model: Model, panel: int, X: Floats, surv: sr.Surv, new: Floats) -> Floats:
    return model(X[:, panel], surv, new[:, panel])


def true_auc(coefficients: Floats, effects: Floats) -> float:
    """A linear score of normal markers is the true predictor plus independent normal noise."""
    spread = np.linalg.norm(effects)
    if spread == 0:
        return 0.5
    correlation = coefficients @ effects / np.linalg.norm(coefficients) / spread
    z = np.linspace(-6, 6, 121)
    density, free = np.exp(-(z**2) / 2), np.exp(-HORIZON * np.exp(spread * z))
    cases, controls = density * (1 - free), density * free
    ordered = ndtr(correlation * (z[:, None] - z) / np.sqrt(2 * (1 - correlation**2)))
    return float(cases @ ordered @ controls / cases.sum() / controls.sum())

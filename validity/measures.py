"""Call the library as a user would, and hold each answer against the truth."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import Population
from validity.simulation import Reading, Trial

HORIZONS = (1, 2, 3, 4, 5)
MIDDLE, LAST = 3, 5
CUTOFF = 0.5
SPECIFICITIES = (0.5, 0.9)
# Incident horizons, as the percentage of observed events that come before them.
PERCENTILES = (2, 5, 10, 25, 50, 75, 90, 98)
FINDINGS = (
    "few_cases",
    "few_controls",
    "large_weights",
    "influential_subject",
    "positivity",
    "censoring_depends_on_score",
    "censoring_misfit",
    "reversed_score",
)


def _reading(estimate: float, lower: float, upper: float, true: float) -> Reading:
    return Reading(estimate - true, np.nan if np.isnan(estimate) else lower <= true <= upper)


def _read(result: sr.Estimates, true: Any, row: int = 0, column: int = 0) -> Reading:
    cell = row, column
    return _reading(result.estimate[cell], result.lower[cell], result.upper[cell], true)


def _flag(raised: Any) -> Reading:
    return Reading(np.nan, bool(raised))


def _auc(trial: Trial, times: Any, **options: Any) -> sr.Estimates:
    return sr.auc(trial.surv, trial.sample.score, times, censoring=trial.censoring, **options)


def cumulative(trial: Trial) -> dict[str, Reading]:
    true = [truth.auc(trial.population, time) for time in HORIZONS]
    result = _auc(trial, HORIZONS)
    mean = np.trapezoid(true, HORIZONS) / np.ptp(HORIZONS)
    return {
        **{f"AUC at {HORIZONS[h]}": _read(result, true[h], column=h) for h in (0, 2, 4)},
        "`integrated()`": _read(result.integrated(), mean),
    }


def band(trial: Trial) -> dict[str, Reading]:
    true = np.array([truth.auc(trial.population, time) for time in HORIZONS])
    limits = _auc(trial, HORIZONS).band()
    inside = (limits.lower <= true) & (true <= limits.upper)
    return {"`band()`": _flag(inside[~np.isnan(limits.estimate)].all())}


def competing(trial: Trial) -> dict[str, Reading]:
    return {
        f"Competing, `{controls}`": _read(
            _auc(trial, MIDDLE, controls=controls), truth.auc(trial.population, MIDDLE, controls)
        )
        for controls in ("non_cases", "event_free")
    }


def incident(trial: Trial) -> dict[str, Reading]:
    result = _auc(trial, MIDDLE, cases=sr.Incident())
    return {"Incident AUC": _read(result, truth.incident_auc(trial.population, MIDDLE))}


def curve(trial: Trial) -> dict[str, Reading]:
    roc = sr.roc(trial.surv, trial.sample.score, MIDDLE, censoring=trial.censoring)
    at, around = roc.at(CUTOFF), roc.band(SPECIFICITIES)
    true = truth.sensitivity(trial.population, MIDDLE, CUTOFF)
    heights = zip(SPECIFICITIES, around.sensitivity, around.lower, around.upper, strict=True)
    return {
        "Sensitivity": _reading(at.sensitivity, at.sensitivity_lower, at.sensitivity_upper, true),
        **{
            f"ROC band at {specificity}": _reading(
                height, lower, upper, truth.roc_height(trial.population, MIDDLE, specificity)
            )
            for specificity, height, lower, upper in heights
        },
    }


def concordance(trial: Trial) -> dict[str, Reading]:
    result = sr.concordance(trial.surv, trial.sample.score, tau=MIDDLE, censoring=trial.censoring)
    return {"Uno's C": _read(result, truth.concordance(trial.population, MIDDLE))}


def brier(trial: Trial) -> dict[str, Reading]:
    risk = np.interp(trial.sample.score, truth.SCORES, truth.risk(trial.population, MIDDLE))
    result = sr.brier(trial.surv, risk.clip(0, 1), MIDDLE, censoring=trial.censoring)
    return {"Brier": _read(result, truth.brier(trial.population, MIDDLE))}


def contrasts(trial: Trial) -> dict[str, Reading]:
    """The score beats its two blurred copies, which have the same AUC as each other."""
    population, (first, second) = trial.population, trial.sample.blurred
    scores = {"score": trial.sample.score, "first": first, "second": second}
    result = sr.auc(trial.surv, scores, MIDDLE, censoring=trial.censoring).contrasts()
    gain = truth.auc(population, MIDDLE) - truth.blurred_auc(population, MIDDLE)
    assert result.p_value is not None
    return {
        "Difference in AUC": _read(result, gain),
        "100 − size of the test": _flag(result.p_value[2, 0] >= 0.05),
    }


def diagnosed(trial: Trial) -> dict[str, Reading]:
    """The AUC at the last horizon, and what the user is told about it."""
    result = _auc(trial, LAST)
    report = sr.diagnose(trial.surv, trial.sample.score, LAST, censoring=trial.censoring)
    codes = {finding.code for finding in report.findings}
    return {
        "AUC": _read(result, truth.auc(trial.population, LAST)),
        "note": _flag(result.note.item()),
        "finding": _flag(codes),
        **{code: _flag(code in codes) for code in FINDINGS},
    }


def squared_weights(trial: Trial) -> dict[str, Reading]:
    found = sr.time_dependent_auc(trial.surv, trial.sample.score, [LAST], case_weight_power=2)
    return {"AUC": Reading(found[0] - truth.auc(trial.population, LAST), np.nan)}


@cache
def percentile_horizons(population: Population) -> Floats:
    pilot = population.draw(200_000, np.random.default_rng(0))
    return np.asarray(np.percentile(pilot.time[pilot.status == 1], PERCENTILES))


@dataclass(frozen=True)
class Window:
    """Incident AUC over all of follow-up, at a multiple of the default bandwidth or Silverman's."""

    kernel: str = "epanechnikov"
    multiple: float = 1
    silverman: bool = False

    def __call__(self, trial: Trial) -> dict[str, Reading]:
        times = percentile_horizons(trial.population)
        result = _auc(trial, times, cases=sr.Incident(self._bandwidth(trial), self.kernel))
        return {
            f"{share}%": _read(result, truth.incident_auc(trial.population, times[h]), column=h)
            for h, share in enumerate(PERCENTILES)
        }

    def _bandwidth(self, trial: Trial) -> float | None:
        if self.silverman:
            events = trial.sample.time[trial.sample.status == 1]
            spread = min(events.std(ddof=1), np.ptp(np.percentile(events, [25, 75])) / 1.349)
            return float(2.214 * 0.9 * spread * len(events) ** -0.2)
        if self.multiple == 1:
            return None
        cases = sr.Incident(kernel=self.kernel)
        default = sr.auc(trial.surv, trial.sample.score, 1, cases=cases, inference=None).bandwidth
        assert default
        return self.multiple * default

    def __str__(self) -> str:
        rule = "default" if self.multiple == 1 else f"{self.multiple:g} × default"
        return f"{self.kernel.capitalize()}, {'Silverman' if self.silverman else rule}"

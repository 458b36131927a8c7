"""Coverage with and without each correction to Wald's limits, in a setting that needs it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import survroc as sr
from survroc._inference import corrections, run
from validity import truth
from validity.population import Population, Sample
from validity.settings import DEPENDENT, INDEPENDENT
from validity.simulation import Reading, Row, against, simulate
from validity.thin_tails import LIKE_GBSG


def auc(horizon: float, groups: dict[str, int], sample: Sample, population: Population) -> Any:
    """Kaplan–Meier weights serve where they are valid, as they need no correction."""
    options: Any = {name: np.arange(len(sample.time)) % count for name, count in groups.items()}
    options["censoring"] = sr.KaplanMeier() if population is INDEPENDENT else sr.ByScore()
    # This score was fitted on nobody, so its folds are not correlated.
    with patch.object(corrections, "FOLD_VARIANCE", 1.0):
        return sr.auc(sample.surv, sample.score, horizon, **options), truth.auc(population, horizon)


def calibration(measure: str, ideal: float, sample: Sample, population: Population) -> Any:
    risk, model = truth.risk_of(population, 5, sample.score), sr.KaplanMeier()
    return getattr(sr.calibration(sample.surv, risk, 5, censoring=model), measure), ideal


def net_benefit(sample: Sample, population: Population) -> Any:
    risk, model = truth.risk_of(population, 5, sample.score), sr.KaplanMeier()
    found = sr.net_benefit(sample.surv, risk, 5, thresholds=0.8, censoring=model)
    return found, truth.net_benefit(population, 5, 0.8)


def ppv_gap(sample: Sample, population: Population) -> Any:
    """Between two thresholds of one score. Those above the higher are often all cases."""
    scores = {"strict": sample.score - 2, "loose": sample.score - 1}
    curves = sr.roc(sample.surv, scores, 5, censoring=sr.KaplanMeier())
    strict, loose = (truth.accuracy(population, 5, cutoff)["ppv"] for cutoff in (2, 1))
    return curves.at(0).contrasts()._where(measure="ppv"), strict - loose


class Setting(NamedTuple):
    correction: str
    measure: Callable[[Sample, Population], Any]
    population: Population
    subjects: int
    cohorts: int = 1000


SETTINGS = {
    "AUC with about 5 cases": Setting("Student's t", partial(auc, 0.25, {}), INDEPENDENT, 100),
    "AUC with 6 clusters": Setting(
        "Student's t", partial(auc, 5, {"cluster": 6}), INDEPENDENT, 300
    ),
    "AUC with 18 cases in 10 folds": Setting(
        "Centred folds", partial(auc, 0.5, {"folds": 10}), INDEPENDENT, 200
    ),
    "Late AUC when high scores leave": Setting(
        "Censoring groups", partial(auc, 8, {}), DEPENDENT, 300, 2000
    ),
    "Calibration slope": Setting("Leverage", partial(calibration, "slope", 1), INDEPENDENT, 100),
    "ICI of perfect risks": Setting(
        "Distances", partial(calibration, "ici", 0), INDEPENDENT, 300, 400
    ),
    "Net benefit at 0.8": Setting("Unseen subjects", net_benefit, LIKE_GBSG, 300),
    "Difference in PPV": Setting("Uneven terms", ppv_gap, INDEPENDENT, 300, 400),
}
# What stands in for a rule that is left out.
WITHOUT: dict[str, Any] = {
    "Student's t": (corrections, "degrees_of_freedom", lambda study, size, ranks: size * np.inf),
    "Uneven terms": (
        corrections,
        "sides_of_difference",
        lambda *given: given[-1][..., None] * [1, 1],
    ),
    "others": (run, "corrected", lambda plain, widening, unseen: plain),
}


def rows(effort: float) -> Iterator[Row]:
    for name, setting in SETTINGS.items():
        yield from simulate(
            partial(trial, setting), name, setting.subjects, setting.cohorts * effort
        )


def trial(setting: Setting, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample, name = setting.population.draw(subjects, rng), setting.correction
    result, true = setting.measure(sample, setting.population)
    yield from against(true, result, "Default", name)
    with patch.object(*WITHOUT.get(name, WITHOUT["others"])):
        result, _ = setting.measure(sample, setting.population)
    yield from against(true, result, "Without it", name)

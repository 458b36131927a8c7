"""`cross_validate` leaving out one cohort at a time, where cohorts differ in risk and follow-up."""

from collections.abc import Iterator

import numpy as np

import survroc as sr
from validity.simulation import Reading, Row, simulate

HORIZON = 1.0
# The cohorts in which the event is commonest are followed for the shortest time.
RATES, MEAN_FOLLOW_UP = np.array([0.2, 0.4, 0.8, 1.4]), np.array([8, 4, 1.2, 0.6])


def rows(effort: float) -> Iterator[Row]:
    for subjects, cohorts in ((600, 300), (4_000, 100)):
        yield from simulate(trial, "Four cohorts, left out in turn", subjects, cohorts * effort)


def trial(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """The truth is each measure of the same out-of-fold predictions, had nobody been censored."""
    cohort, X = np.arange(subjects) % len(RATES), rng.standard_normal((subjects, 2))
    time = rng.exponential(np.exp(-X.sum(axis=1) * 0.7) / RATES[cohort])
    censoring = rng.exponential(MEAN_FOLLOW_UP[cohort])
    y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
    result = sr.cross_validate(
        sr.CoxPH(), X, y, HORIZON, measures=["brier", "calibration"], cv=4, groups=cohort
    )
    risk = result.predicted()["model"].risk_at(HORIZON)

    def measured(surv: sr.Surv) -> list[float]:
        given = surv, risk, HORIZON
        return [
            float(sr.auc(*given, folds=cohort, inference=None)),
            float(sr.brier(*given, inference=None)),
            float(sr.calibration(*given, inference=None).observed_expected),
        ]

    truths, shared = measured(sr.Surv.right(time, np.ones(subjects, bool))), measured(y)
    titles = {"auc": "AUC", "brier": "Brier score", "calibration": "Observed / expected"}
    for (name, title), truth, other in zip(titles.items(), truths, shared, strict=True):
        yield Reading("Default", title, "bias", result[name].estimate[0, 0] - truth)
        yield Reading("One censoring model for all", title, "bias", other - truth)

"""Whether censoring depends on the score, which biases Kaplan–Meier curves."""

from collections.abc import Iterable, Iterator

import numpy as np

from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.surv import CENSORED
from survroc._hazards.cox_fit import Likelihood
from survroc._hazards.risk_sets import LateEntryRiskSets, RiskSets

# Ranks that vary less than this within the risk sets differ only by rounding.
_CONSTANT = 1e-12


def censoring_on_rank(cohort: Cohort, rank: Floats) -> Iterator[float]:
    """Cox's score tests, as independent χ² statistics of one degree of freedom.

    The earlier and the later half of the censorings are tested apart, since opposite trends would
    cancel in one test, but not in the bias. Variances are robust, for sampling weights and ties.
    """
    censored = cohort.status == CENSORED
    censored[cohort.closing] = False
    if not censored.any():
        return
    time, weight = cohort.time, cohort.weight / cohort.weight.max()
    early = time <= np.median(time[censored])
    for half in censored & early, censored & ~early:
        if cohort.entry is None:
            sets = RiskSets(time, half, weight, Strata(cohort.size))
        else:
            sets = LateEntryRiskSets(time, half, weight, cohort.entry)
        with np.errstate(all="ignore"):
            at = Likelihood(sets, rank[:, None], np.zeros(1))
            variance = np.square(at.residuals).sum()
        if variance > _CONSTANT * np.square(sets.own_weight).sum():
            yield float(at.gradient[0] ** 2 / variance)


def any_dependence(families: Iterable[list[float]], level: float) -> bool:
    """A family's statistics add up. Families may share subjects, so they share out the level."""
    from scipy.special import chdtrc

    p_values = [chdtrc(len(family), sum(family)) for family in families if family]
    return any(p * len(p_values) < level for p in p_values)

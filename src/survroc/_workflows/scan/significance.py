"""Which designs need a second test, how imputed tests are pooled, and the false-discovery rate.

Tests are kept as signed normal deviates, which have a direction and never underflow.
"""

from dataclasses import replace

import numpy as np

from survroc._base.types import Floats
from survroc._inference.analysis import Analysis
from survroc._inference.distributions import Student
from survroc._inference.ledger import Ledger


def needs_wald(analysis: Analysis) -> bool:
    """Whether the design says that an event may not be a random draw from its risk set."""
    subjects, censoring = analysis.study.cohort.subjects, analysis.spec.censoring._traits
    unequal = subjects.weight is not None and not np.isin(subjects.weight, (0, 1)).all()
    plain = censoring.method == "product limit" and not censoring.columns
    return unequal or subjects.cluster is not None or not plain


def no_further_than_wald(deviate: Floats, ledger: Ledger) -> Floats:
    """Also test that the logit is 0. Where the error is 0, one pair is taken as discordant."""
    share = ledger.estimate
    flat = (share == 0) | (share == 1) | (ledger.se == 0)
    # That pair's case and control each have an influence of 1 / pairs.
    pairs = 1.0 * ledger.n_cases * ledger.n_controls
    logit = np.where(flat, np.log(pairs), np.log(share / (1 - share)))
    se = np.where(flat, np.sqrt(2), ledger.se / (share * (1 - share)))
    wald = _deviate_of(replace(ledger, estimate=logit, se=se).p_value())
    return np.asarray(np.copysign(np.minimum(np.abs(deviate), wald), deviate))


@np.errstate(all="ignore")
def over_imputations(deviates: Floats) -> Floats:
    """Rubin's rules for deviates, whose variance within each imputation is 1."""
    m, mean = len(deviates), deviates.mean(axis=0)
    between = (1 + 1 / m) * deviates.var(axis=0, ddof=1)
    student = Student((m - 1) * (1 + 1 / between) ** 2)
    ratio = mean / np.sqrt(1 + between)
    return np.asarray(np.sign(mean) * np.minimum(_deviate_of(student.two_sided(ratio)), abs(ratio)))


def _deviate_of(p: Floats) -> Floats:
    from scipy import special

    return np.asarray(-special.ndtri(p / 2))


def benjamini_hochberg(p: Floats, cells: int = 1) -> Floats:
    """q-values at each horizon, over the markers that have a p-value. Rows come cell by cell."""
    by_cell = p.reshape(cells, -1, p.shape[1]).swapaxes(1, 2)
    order = by_cell.argsort()
    tests = np.count_nonzero(~np.isnan(by_cell), axis=2, keepdims=True)
    rate = np.take_along_axis(by_cell, order, 2) * tests / np.arange(1, order.shape[2] + 1)
    q = np.empty_like(by_cell)
    np.put_along_axis(q, order, np.fmin.accumulate(rate[..., ::-1], axis=2)[..., ::-1], 2)
    return q.swapaxes(1, 2).reshape(p.shape)

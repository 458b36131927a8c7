"""One result from those of several imputed data sets."""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

import numpy as np

from survroc._base.messages import Message, bad_value
from survroc._data.surv import Surv
from survroc._inference.ledger import Ledger
from survroc._inference.pooling import rubin
from survroc._inference.risk_groups import split_behind
from survroc._results.table import Result

R = TypeVar("R")

# Outcomes can be imputed too, so data sets of the same subjects need agree only in this share.
_LEAST_AGREEMENT = 0.25


def pool_imputations(results: Iterable[R]) -> R:
    """Combine the same measure of each imputed data set by Rubin's rules.

    On the scale of the measure's limits, the estimate is the mean of the m results, and its
    variance is the mean of theirs plus (1 + 1/m) times the variance between them.

    Parameters
    ----------
    results : list
        Results of one measure, with the same subjects, scores, horizons and options. Or fitted
        `CoxPH` models, or their `compare` tests. Risk groups need the same `cuts`, or the same
        number of quantile groups.

    Returns
    -------
    A result of the same kind. Its `contrasts()`, `integrated()` and so on are taken in each data
    set and pooled in turn.

    References
    ----------
    Rubin (1987). *Multiple Imputation for Nonresponse in Surveys*. Wiley.

    Barnard and Rubin (1999). Small-sample degrees of freedom with multiple imputation.
    *Biometrika* 86, 948–955.

    Examples
    --------
    >>> import survroc as sr
    >>> y = sr.Surv.right([1, 2, 3, 4, 5, 6], [1, 1, 1, 0, 1, 0])
    >>> completed = [6, 2, 4, 3, 5, 1], [6, 4, 3.5, 3, 5, 1]
    >>> sr.pool_imputations([sr.auc(y, score, 3) for score in completed]).estimate.round(2)
    array([[0.73]])
    """
    given: list[Any] = list(results) if isinstance(results, Iterable) else [results]
    if len(given) > 1 and hasattr(given[0], "_over_imputations"):
        return cast(R, given[0]._over_imputations(given))
    if len(given) < 2 or not all(isinstance(each, Result) for each in given):
        raise ValueError(
            "`results` must be a list of two or more results, one for each imputed data set."
        )
    ledgers = [each._data_for("pool_imputations") for each in given]
    _refuse_searched_cuts(ledgers)
    first, *others = map(_identity, given, ledgers)
    for what in first:
        if any(each[what] != first[what] for each in others):
            text = "The {@results} have different {what}. Make the same call on each data set."
            raise ValueError(Message("unlike_results", text, what=what))
    _require_same_subjects([ledger.analysis.study.cohort.surv for ledger in ledgers])
    return cast(R, given[0]._with(rubin(ledgers), f"{len(given)} imputations, by Rubin's rules"))


def _refuse_searched_cuts(ledgers: list[Ledger]) -> None:
    """Quantiles stand for the same shares in each data set, but searched cuts must coincide."""
    searched = [split for each in ledgers for split in split_behind(each) if split.rule.best]
    if len({tuple(tuple(each.cuts) for each in split.divisions) for split in searched}) > 1:
        raise bad_value(
            "In a search for the best cut, each imputation chooses its own, so their groups cannot "
            "be pooled. Give {@cuts} as numbers, the same for every data set."
        )


def _require_same_subjects(outcomes: list[Surv]) -> None:
    first = outcomes[0]
    for other in outcomes[1:]:
        if len(other) != len(first):
            sign = f"{len(first):,} rows in one, and {len(other):,} in another"
        elif np.mean(first.time == other.time) < _LEAST_AGREEMENT and not np.array_equal(
            np.sort(first.time), np.sort(other.time)
        ):
            sign = "their follow-up times differ"
        else:
            continue
        text = (
            "The {@results} are of different subjects ({sign}). Each imputed data set must hold "
            "every subject. To pool different cohorts, use {@by} and `meta_analysis()`."
        )
        raise bad_value(text, sign=sign)


def _identity(result: Result, ledger: Ledger) -> dict[str, Any]:
    """What results must share to be pooled, under the words that an error uses for it."""
    options, cohort = ledger.analysis.spec, ledger.analysis.study.cohort
    choices = options.cases, options.controls, type(options.censoring), type(options.inference)
    return {
        "kinds": type(result),
        "measures": result._title(),
        "horizons": ledger.times.tolist(),
        "cuts": [split.rule for split in split_behind(ledger)],
        "scores, groups or landmarks": {k: v.values.tolist() for k, v in ledger.labels.items()},
        "options": (*choices, options.level, cohort.surv.cause, bool(cohort.within)),
    }

"""The public entry to the diagnostics."""

from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare
from survroc._base.limits import Limit
from survroc._results.definitions import define
from survroc._workflows.diagnostics.censoring_fit import read_groups
from survroc._workflows.diagnostics.evidence import Evidence
from survroc._workflows.diagnostics.result import Diagnostics

_SCORES = Limit(500, "`scores` to diagnose", "Screen them with `scan`, then diagnose the best.")


def diagnose(
    surv: Any, scores: Any, times: Any, *, groups: Any = None, **options: Unpack[Options]
) -> Diagnostics:
    """Check whether the AUC of these scores at these horizons can be trusted.

    No diagnostic can prove that censoring is independent of the outcome. These find what the data
    can show: thin horizons, extreme weights, subjects who sway the result, censoring that the
    model misses, and reversed scores.

    Parameters
    ----------
    surv, scores, times
        As for `auc`.
    groups : column, or a dict or frame of columns, optional
        Labels known at baseline, such as the site, within which to check the censoring model.
    **options
        Those of `auc`. The errors always come from influence functions, whatever `inference` is.

    Returns
    -------
    Diagnostics

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.diagnose(y, gbsg["nodes"], times=[730, 1826]).findings
    ()
    >>> [finding.code for finding in sr.diagnose(y, gbsg["pgr"], times=730).findings]
    ['reversed_score']
    """
    given = prepare(surv, scores, times, **options)
    _SCORES.check(len(given.study.scores.names))
    groupings = read_groups(groups, given.study.cohort)
    analysis = given.using(inference="influence")
    with np.errstate(all="ignore"):
        return Diagnostics._of(Evidence(analysis, groupings), define(analysis))

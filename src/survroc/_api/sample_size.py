"""How many subjects a validation needs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from survroc._api.prepare import prepare_risks
from survroc._base.messages import bad_value
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.predictions import as_probabilities
from survroc._data.surv import Surv
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._measures.auc import Auc
from survroc._measures.calibration import SUMMARY, CalibrationSummary
from survroc._results.table import Table
from survroc._results.wording import define

_MEASURES = ("auc", "observed_expected", "intercept", "slope")
# The cohort that is drawn has this many of its rarer outcome, within these sizes.
_RARER_OUTCOMES, _SMALLEST, _LARGEST = 2_000, 20_000, 2_000_000
# The fractional parts of these numbers' multiples fill the unit square more evenly than random
# draws do, so a small cohort is enough and the answer needs no seed.
_STEPS = np.sqrt([[2], [3]])
_SIZES_SEARCHED = 2, 1e12


def sample_size(risks: Any, *, censored: float, widths: Mapping[str, float]) -> Table:
    """The number of subjects that gives each measure's 95% interval the width that you want.

    It draws one large cohort in which the risks are true, with constant hazards of the event and
    of censoring. Errors fall as 1 / √n, so that cohort's limits give the n for each width.

    Parameters
    ----------
    risks : column
        Predicted risks by the horizon, in subjects like those whom you will study.
    censored : float
        The share of subjects that would be lost by the horizon, were there no events.
    widths : dict
        The full width of the interval for any of "auc", "observed_expected", "intercept" and
        "slope", such as `{"auc": 0.1, "slope": 0.3}`.

    Returns
    -------
    Table
        For each `measure` and `width`, the subjects `n`, and the `events` seen among them by the
        horizon. The study needs the largest n.

    References
    ----------
    Riley and others (2022). Minimum sample size calculations for external validation of a clinical
    prediction model with a time-to-event outcome. *Statistics in Medicine* 41, 1280–1295.

    Examples
    --------
    >>> risks = np.linspace(0.05, 0.6, 100)
    >>> sample_size(risks, censored=0.2, widths={"auc": 0.1, "slope": 0.3}).n.round(-2)
    array([ 500, 2000])
    """
    wanted = _read_widths(widths)
    if not 0 <= columns.number(censored, "censored") < 1:
        raise bad_value("{@censored} is a share from 0 up to, but not including, 1, such as 0.2.")
    given = as_probabilities(columns.numbers(risks, "risks"), "risks")
    surv, risk = _cohort(given, float(censored))
    analysis = prepare_risks("Sample size", surv, risk, 1, "risks", {})
    found = {"auc": run(analysis, Auc())}
    if wanted.keys() - found.keys():
        summary = run(analysis, CalibrationSummary())
        found |= {name: summary.take(np.array([row])) for row, name in enumerate(SUMMARY)}
    n = np.array([_size_for(found[name], name, width) for name, width in wanted.items()])
    data = {
        "measure": np.array(list(wanted), object),
        "width": np.array(list(wanted.values())),
        "n": n,
        "events": np.ceil(n * surv.event[surv.time <= 1].sum() / len(risk)).astype(int),
    }
    subjects = f"a mean risk of {given.mean():.3g}, and {censored:.0%} lost were there no events"
    stated = replace(define(analysis), subjects=subjects, horizons="that of the risks")
    return Table("Sample size for a validation", data, stated)


def _read_widths(widths: Any) -> dict[str, float]:
    if not isinstance(widths, Mapping) or not widths:
        raise bad_value('{@widths} must name measures and their widths, such as {{"auc": 0.1}}.')
    wanted = {
        columns.one_of(name, "widths", _MEASURES): columns.number(width, "widths")
        for name, width in widths.items()
    }
    if min(wanted.values()) <= 0 or wanted.get("auc", 0) >= 1:
        raise bad_value("Each of {@widths} must be above 0, and that of the AUC below 1.")
    return wanted


def _cohort(given: Floats, censored: float) -> tuple[Surv, Floats]:
    """Subjects with these risks, in a unit of time that puts the horizon at 1."""
    rarer = min(given.mean(), 1 - given.mean()) * (1 - censored)
    if rarer * _LARGEST < _RARER_OUTCOMES / 10:
        raise bad_value(
            "Under 1 in 10,000 would be seen as cases, or as non-cases. Check {@risks}."
        )
    size = int(np.clip(_RARER_OUTCOMES / rarer, _SMALLEST, _LARGEST))
    places = np.arange(size) + 0.5
    risk = np.sort(given)[(places * len(given) / size).astype(int)]
    with np.errstate(divide="ignore"):
        hazards = np.abs(np.log1p(-np.array([risk, np.full(size, censored)])))
        event, leaving = -np.log(places * _STEPS % 1) / hazards
    leaving = leaving.clip(max=2)
    return Surv.right(np.minimum(event, leaving), event < leaving), risk


def _size_for(large: Ledger, name: str, width: float) -> int:
    from scipy.optimize import brentq

    if not large.se.item() > 0:
        text = "These {@risks} vary too little to give {name!r} an interval. Leave out its width."
        raise bad_value(text, name=name)

    @np.errstate(all="ignore")
    def too_wide_by(log_n: float) -> float:
        se = large.se * np.sqrt(large.analysis.study.cohort.size / np.exp(log_n))
        lower, upper = replace(large, se=se).limits()
        return min(float((upper - lower).item()) - width, width)

    ends = np.log(_SIZES_SEARCHED)
    if not too_wide_by(ends[0]) > 0 > too_wide_by(ends[1]):
        text = "No study has a width of {width:g} for {name!r}. Check {@widths}."
        raise bad_value(text, width=width, name=name)
    return int(np.ceil(np.exp(brentq(too_wide_by, *ends))))

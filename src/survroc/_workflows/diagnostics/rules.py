"""From the tables to findings. A rule gives one finding for each score, however many horizons."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from survroc._weights.support import FEW
from survroc._workflows.diagnostics.cautions import cautions, thin_folds
from survroc._workflows.diagnostics.evidence import Evidence
from survroc._workflows.diagnostics.findings import Finding, Where

# docs/diagnostics.md gives the reason for each threshold.
_SIGNIFICANCE = 0.01  # For each kind of test, over all scores, horizons and groups together.
_NOTABLE_BIAS = 0.01
_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS, _CURVE_SHIFT = 0.02, 0.75, 0.1
_MISFIT, _SERIOUS_MISFIT = 0.05, 0.15
_REVERSED, _REVERSED_LEVEL, _LEAST_TO_REVERSE = 0.3, 0.99, 3
_BANDWIDTH_SHIFT, _WIDEST_MULTIPLE = 0.03, 2

REVERSE_IT = (
    "Higher must mean higher risk: if this is a survival probability or a protective marker, "
    "pass its negative."
)


class _Timed(Protocol):
    @property
    def time(self) -> float: ...


Row = TypeVar("Row", bound=_Timed)


def find(evidence: Evidence) -> tuple[Finding, ...]:
    """Every finding, the serious ones first."""
    rules = (
        _reversed,
        _dependent,
        _misfit,
        cautions,
        thin_folds,
        _influential,
        _bandwidth_sensitive,
    )
    found = [finding for rule in rules for finding in rule(evidence)]
    return tuple(sorted(found, key=lambda finding: not finding.serious))


def _worst(
    rows: Iterable[Row], key: Callable[[Row], Hashable], badness: Callable[[Row], float]
) -> Iterator[tuple[Row, Where]]:
    """For each key, its worst row and the horizons of all its rows."""
    gathered: dict[Hashable, list[Row]] = defaultdict(list)
    for row in rows:
        gathered[key(row)].append(row)
    for alike in gathered.values():
        worst = max(alike, key=badness)
        yield worst, Where((row.time for row in alike), worst.time)


def _reversed(evidence: Evidence) -> Iterator[Finding]:
    auc, support, times = evidence.auc, evidence.support, evidence.study.times
    low = (auc.limits(np.array((1 - _REVERSED_LEVEL) / 2))[1] < 0.5) | (auc.estimate < _REVERSED)
    low &= np.minimum(support.cases.size, support.controls.size) >= _LEAST_TO_REVERSE
    # A horizon with three or four cases can be low by chance, so the others must agree on balance.
    balance = np.nansum((auc.estimate - 0.5) * support.smaller, axis=1)
    for k in np.flatnonzero(low.any(axis=1) & (balance < 0)):
        name, h = evidence.study.scores.names[k], np.where(low[k], auc.estimate[k], 1).argmin()
        where = Where(times[low[k]], times[h])
        message = (
            f"{name!r} ranks controls above cases at {where} "
            f"{where.detail(f'AUC {auc.estimate[k, h]:.3f}')}. {REVERSE_IT}"
        )
        yield Finding("reversed_score", message, True, name, where.only, where.times)


def _dependent(evidence: Evidence) -> Iterator[Finding]:
    if evidence.study.censoring._uses_scores:
        return
    rows = [
        row
        for row in evidence.dependence
        if row.p_value * len(evidence.dependence) < _SIGNIFICANCE
        and not row.p_after_weighting > _SIGNIFICANCE  # NaN under a marginal model.
    ]
    for row, _ in _worst(rows, lambda row: row.score, lambda row: -row.p_value):
        own = [each for each in evidence.reweighted if each.score == row.score]
        change = np.fmax.reduce([abs(each.conditional - each.auc) for each in own])
        ratio = f" (hazard ratio {np.exp(row.log_hazard_ratio):.3g} per SD of its ranks)"
        effect = f" Weights that allow for it move the AUC by up to {change:.3f}."
        message = (
            f"Censoring depends on {row.score!r}{'' if np.isnan(row.log_hazard_ratio) else ratio}, "
            f"which the censoring model leaves out.{'' if np.isnan(change) else effect} Use a "
            f"model that includes the score, such as `ByScore()`."
        )
        yield Finding("censoring_depends_on_score", message, not change < _NOTABLE_BIAS, row.score)


def _misfit(evidence: Evidence) -> Iterator[Finding]:
    rows = [
        row
        for row in evidence.fits
        if row.p_value * len(evidence.fits) < _SIGNIFICANCE and row.gap > _MISFIT
    ]
    for row, where in _worst(rows, lambda row: (row.kind, row.by), lambda row: row.gap):
        if row.kind == "groups":
            score, group, advice = None, repr(row.group), "Add it as `strata` or a covariate."
        else:
            score, group = row.by, f"quantile group {row.group}"
            advice = (
                "Use a model that follows the score more closely, such as `strata` cut from it."
            )
        detail = f"{row.observed:.0%} of {group} are censored and it predicts {row.predicted:.0%}"
        message = (
            f"The censoring model misses how censoring varies with {row.by!r} at {where} "
            f"{where.detail(detail)}. {advice}"
        )
        yield Finding(
            "censoring_misfit",
            message,
            bool(row.gap > _SERIOUS_MISFIT),
            score,
            where.only,
            where.times,
        )


def _influential(evidence: Evidence) -> Iterator[Finding]:
    # Leaving out one of m equal subjects moves a curve by up to 1 / (m − 1), whoever it is.
    ordinary = {
        row.time: 1 / max(min(row.n_cases, row.n_controls) - 1, 1) for row in evidence.sizes
    }
    rows = [
        row
        for row in evidence.left_out
        if abs(row.auc_shift) > max(_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS * row.se)
        or row.curve_shift > _CURVE_SHIFT + ordinary[row.time]
    ]
    for row, where in _worst(rows, lambda row: row.score, lambda row: abs(row.auc_shift)):
        detail = (
            f"leaving it out moves the AUC by {abs(row.auc_shift):.3f} and the curve by up to "
            f"{row.curve_shift:.2f}"
        )
        message = (
            f"One subject sways the result for {row.score!r} at {where} {where.detail(detail)}. "
            "Check the records listed in the `influence` table, and report the AUC with and "
            "without that subject."
        )
        serious = bool(abs(row.auc_shift) > row.se or row.curve_shift > 2 * _CURVE_SHIFT)
        yield Finding("influential_subject", message, serious, row.score, where.only, where.times)


def _bandwidth_sensitive(evidence: Evidence) -> Iterator[Finding]:
    tried = [row for row in evidence.rewindowed if 1 != row.multiple <= _WIDEST_MULTIPLE]
    rows = [
        row
        for row in tried
        if row.p_value * len(tried) < _SIGNIFICANCE
        and row.effective_cases >= FEW
        # A wider window has more bias of its own, so it must differ by more.
        and abs(row.difference) > _BANDWIDTH_SHIFT * max(1, row.multiple)
    ]
    for row, where in _worst(rows, lambda row: row.score, lambda row: abs(row.difference)):
        detail = f"{row.multiple:.2g} times the bandwidth changes it by {row.difference:+.3f}"
        message = (
            f"The AUC of {row.score!r} depends on the bandwidth at {where} {where.detail(detail)}. "
            "It changes quickly over time there: prefer a narrower window, and report the "
            "`bandwidths` table with it."
        )
        yield Finding("bandwidth_sensitive", message, False, row.score, where.only, where.times)

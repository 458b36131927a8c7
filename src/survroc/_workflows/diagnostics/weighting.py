"""The AUC under other weights than the user's: marginal, by score, or of another bandwidth."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores, ScoreSet
from survroc._hazards.by_score import ByScore
from survroc._hazards.censoring import Censoring
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.distributions import normal_quantile, two_sided
from survroc._weights.cases import Incident, Windows
from survroc._weights.study import Study
from survroc._weights.support import FEW, Support
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import (
    ALLOWED_FOR,
    NEGLIGIBLE,
    NOT_TESTED,
    PASSED,
    Fault,
    Sign,
)
from survroc._workflows.diagnostics.inquiry import Inquiry, WeightedAuc

DEPENDS = "censoring_depends_on_score"
# A large cohort detects dependence that moves the AUC by too little to matter.
NOTABLE_BIAS = 0.01
_FEWEST_RANGES = 3
# Multiples of the bandwidth in use, and the change in the AUC that makes one matter.
_MULTIPLES = (0.25, 0.5, 0.5**0.5, 1.0, 2**0.5, 2.0, 4.0)
_TESTED = (0.25, 0.5, 0.5**0.5, 2**0.5, 2.0)
_SHIFT = 0.03

_SENSITIVE = Fault(
    "bandwidth_sensitive",
    "window_matters",
    "The AUC of {score!r} depends on the bandwidth",
    Message(
        "narrow_window",
        "It changes quickly over time there: prefer a narrower window, and report the "
        "`bandwidths` table with it.",
    ),
)
_NO_GROUPS = Message("no_score_groups", "no conditional weights: start–stop rows change groups")


class Reweighted(NamedTuple):
    score: str
    time: float
    auc: float = np.nan
    marginal: float = np.nan
    conditional: float = np.nan
    difference: float = np.nan
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    verdict: str = NOT_TESTED
    note: str = ""


def to_follow_score(cohort: Cohort) -> Message:
    """The advice for weights that miss how censoring varies with the score."""
    if cohort.is_start_stop:
        return Message("use_landmarks", "Give the visits to {@landmarks}, which allow for that.")
    return Message("use_by_score", "Use the default, `ByScore()`, which allows for that.")


def within_ranges(inquiry: Inquiry, k: int, h: int, of: int) -> float:
    """Score k's AUC under `ByScore`, with ranges of score `of` as further strata."""
    study, cohort = inquiry.study, copy(inquiry.study.cohort)
    # Half as many as `ByScore` has groups, since strata cannot join when they run low.
    count = max(_FEWEST_RANGES, int(np.cbrt(cohort.size) / 2))
    ranges = Factor.of_codes(inquiry.ranges(of, h, count).codes, count)
    cohort.strata = crossed(cohort.strata, ranges)
    score = study.scores.at(h).each[k]
    # A copy, or the score would keep its groups under these strata for as long as it lives.
    other = under(ByScore(), study, cohort, ScoreSet((Scores(score.names, score.values),)))
    return float(WeightedAuc(score, other.weights(h)).estimate)


def under(model: Censoring, study: Study, cohort: Cohort, scores: ScoreSet) -> Study:
    """The study's definitions and horizons, with another censoring model."""
    read = model._read(cohort.subjects)
    return Study(cohort, scores, study.times, study.cases, study.controls, read)


class WeightingCheck:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, study = inquiry, inquiry.study
        cohort, model = study.cohort, study.censoring
        self._reach = normal_quantile(1 - inquiry.significance / inquiry.estimate.size)
        self._marginal = self._conditional = study
        curves, by_score = model._traits.method == "product limit", model._traits.uses_scores
        if not curves or by_score or model._strata:
            whole = cohort.unstratified() if model._strata else cohort
            self._marginal = under(KaplanMeier(), study, whole, study.scores)
        if not (curves and by_score):
            self._conditional = under(ByScore(), study, cohort, study.scores)
        for other in self._marginal, self._conditional:
            if other.one_censoring_fit:  # Fit once, before horizons race to do so.
                other.fit(0)

    def at(self, k: int, h: int, auc: WeightedAuc) -> Reweighted:
        if not self._inquiry.defined[k, h]:
            return Reweighted(auc.name, auc.time)
        marginal, conditional = (
            self._auc(other, k, h, auc) for other in (self._marginal, self._conditional)
        )
        if auc.weights.cohort.is_start_stop:
            return Reweighted(auc.name, auc.time, auc.estimate, marginal.estimate, note=_NO_GROUPS)
        difference, se = conditional.minus(marginal)
        reach = self._reach * se
        values = marginal.estimate, conditional.estimate, difference, se
        limits = difference - reach, difference + reach
        if not abs(difference) > reach:
            verdict = NOT_TESTED if np.isnan(reach) else PASSED
        elif self._inquiry.follows_scores or (
            abs(auc.estimate - conditional.estimate) < abs(auc.estimate - marginal.estimate)
        ):
            verdict = ALLOWED_FOR
        else:
            notable = abs(auc.estimate - conditional.estimate) >= NOTABLE_BIAS
            verdict = DEPENDS if notable else NEGLIGIBLE
        return Reweighted(auc.name, auc.time, auc.estimate, *values, *limits, verdict)

    def _auc(self, other: Study, k: int, h: int, own: WeightedAuc) -> WeightedAuc:
        if other is self._inquiry.study:
            return own
        return WeightedAuc(own.score, other.view([k], [h]).weights(0))


def largest_moves(rows: Sequence[Reweighted]) -> dict[str, float]:
    """For each score, the most that conditional weights change its AUC. NaN if it has none."""
    moves: dict[str, float] = defaultdict(lambda: np.nan)
    for row in rows:
        moves[row.score] = float(np.fmax(moves[row.score], abs(row.conditional - row.auc)))
    return moves


def effect_on_auc(moves: float) -> Message:
    if not np.isfinite(moves):
        return Message("effect_unknown", "the effect on the AUC cannot be estimated")
    text = "weights that allow for it move the AUC by up to {moves:.3f}"
    return Message("auc_moves", text, moves=moves)


def beside_findings(rows: Sequence[Reweighted], signs: Iterable[Sign]) -> list[Reweighted]:
    """Once another test has shown dependence, every notable change here is part of that finding."""
    codes = "entry_depends_on_score", DEPENDS  # `ByScore` allows for both.
    found = {sign.score: sign.fault.code for sign in signs if sign.fault.code in codes}
    return [
        row._replace(verdict=found[row.score])
        if row.score in found and abs(row.conditional - row.auc) >= NOTABLE_BIAS
        else row
        for row in rows
    ]


class Rewindowed(NamedTuple):
    score: str
    time: float
    multiple: float
    bandwidth: float
    n_cases: int
    effective_cases: float
    auc: float
    se: float
    lower: float
    upper: float
    difference: float
    p_value: float
    verdict: str


def rewindowed(inquiry: Inquiry, auc: WeightedAuc, stated_se: float) -> Iterator[Rewindowed]:
    """`stated_se` is that of `auc`, whose corrections the other windows' errors get too."""
    study = inquiry.study
    if not isinstance(study.cases, Windows) or np.isnan(study.cases.bandwidth(auc.time)):
        return
    significance = inquiry.significance / (inquiry.estimate.size * len(_TESTED))
    correction = stated_se / auc.se if stated_se > 0 and auc.se > 0 else 1
    for multiple in _MULTIPLES:
        bandwidth = min(multiple * study.cases.bandwidth(auc.time), np.finfo(float).max)
        window = Incident(bandwidth, study.cases.kernel)._resolve(study.cohort)
        weights = Weights(auc.weights.fit, auc.time, window, study.controls)
        other = auc if multiple == 1 else WeightedAuc(auc.score, weights)
        cases, (difference, se) = Support.at(other.weights).cases, other.minus(auc)
        p_value = float(two_sided(np.divide(difference, se)))
        if multiple not in _TESTED or np.isnan(difference) or cases.effective.item() < FEW:
            verdict = NOT_TESTED
        elif not p_value < significance:
            verdict = PASSED
        else:  # A wider window has more bias of its own, so it must differ by more.
            verdict = _SENSITIVE.code if abs(difference) > _SHIFT * max(1, multiple) else NEGLIGIBLE
        error = correction * other.se
        reach = normal_quantile(inquiry.level) * error
        limits = np.clip([other.estimate - reach, other.estimate + reach], 0, 1)
        size = bandwidth, int(cases.size.item()), cases.effective.item()
        values = other.estimate, error, limits[0], limits[1], difference, p_value
        yield Rewindowed(auc.name, auc.time, multiple, *size, *values, verdict)


def bandwidth_signs(rows: Iterable[Rewindowed]) -> Iterator[Sign]:
    text = "{multiple:.2g} times the bandwidth changes it by {difference:+.3f}"
    for row in rows:
        if row.verdict == _SENSITIVE.code:
            figures = Message("rewindowed", text, multiple=row.multiple, difference=row.difference)
            yield Sign(_SENSITIVE, row.time, abs(row.difference), False, figures, row.score)

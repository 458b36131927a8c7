"""The default censoring model: Kaplan–Meier within groups of the score."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from survroc._base.compiled import kernel, unsigned
from survroc._base.messages import Message, listing
from survroc._base.types import Array, Floats, Rows, lazy, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED
from survroc._hazards import passing_on
from survroc._hazards.censoring import (
    NEAR_ZERO,
    Fitted,
    Fitter,
    Spans,
    Steps,
    Tiers,
    Traits,
    within_strata,
)
from survroc._hazards.delayed_entry import DelayedEntryFit
from survroc._hazards.dependence import LEVEL
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._hazards.passing_on import LEAST_AT_RISK, LOW, ROW, STOP
from survroc._hazards.predictors import OnCovariates
from survroc._hazards.score_groups import Grouping, Groups

_SPLIT = (
    "; censoring was found to depend on {followed:list} (p < {level}), so the groups of "
    "{split:list} are also split by the other score"
)
_ENTRY_APART = (
    "; entry is estimated in each group, where it was found to follow {what} (p < {level})"
)
_ENTRY_LEFT_OUT = (
    "entry follows {names:list}, and too few are observed early at some scores, whose early events "
    "are missed; start later with {@landmarks}"
)
_START_STOP = Message(
    "covariates_with_start_stop",
    "Start–stop rows have no groups for {@covariates} to split. Give them as {@strata} instead.",
)


class _Found(NamedTuple):
    """The names of the scores that were split, that split them, and that entry follows."""

    split: set[str]
    followed: set[str]
    entry: set[str]


class ByScore(OnCovariates):
    """Censoring that may depend on the score in any way. This is the default.

    The n subjects are cut into about n^(1/3) groups by the rank of the score. When a subject is
    censored, its weight passes to those still at risk in its own group. A group with fewer than
    10 at risk first joins its smaller neighbour. Start–stop rows have one group in each stratum.

    Each score has its own groups, and the same estimate alone as beside other scores, unless a test
    shows that censoring follows one of those too (p < 0.01). Then the score is cut into about
    n^(1/4) groups, and each of them is split into as many by the other score. Likewise, where a
    test shows that delayed entry follows the score, entry is estimated in each group. The result's
    `definitions.censoring` says what was done.

    Parameters
    ----------
    strata : column, optional
        A label for each subject, such as the study site. Groups are formed within each stratum.
        This changes the weights alone: to compare subjects within a site, use `within=`.
    covariates : frame, dict, matrix or column, optional
        What else both leaving and the event may depend on. They always split the groups. Several
        act through one index, the linear predictor of a Cox model of the event on their ranks.

    References
    ----------
    Blanche, Dartigues and Jacqmin-Gadda (2013). Review and comparison of ROC curve estimators for
    a time-dependent outcome with marker-dependent censoring. *Biometrical Journal* 55, 687–704.
    """

    _in_company = _past_horizons = True
    _found: _Found

    def __init__(self, strata: Any = None, covariates: Any = None) -> None:
        self._strata, self._covariates = strata, covariates

    @lazy
    def _traits(self) -> Traits:
        columns = self._strata is not None or self._covariates is not None
        return Traits(
            "each", "product limit", columns, landmarks=True, delayed_entry=True, any_time=True
        )

    def _adapted(self) -> str:
        if not any(self._found):
            return ""
        split, followed, entry = map(sorted, self._found)
        text = _SPLIT * bool(split) + _ENTRY_APART * bool(entry)
        what = listing(entry) if self._in_company else "the marker"
        return Message("adapted", text, split=split, followed=followed, what=what, level=LEVEL)

    def _alone(self, past_horizons: bool = True) -> Self:
        return shallow_copy(self, _in_company=False, _past_horizons=past_horizons)

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        read._found = _Found(set(), set(), set())
        return read

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        if cohort.is_start_stop:  # A subject whose score changes leaves its group uncensored.
            if self._encoding:
                raise ValueError(_START_STOP)
            return KaplanMeier()._bind(cohort, times)
        grouping = Grouping(cohort, self._covariates_of(cohort), self._in_company)
        if cohort.entry is not None:
            return partial(self._fit, grouping, partial(DelayedEntryFit, cohort))
        splits = sorted(cohort.time.searchsorted(times, "right").tolist())
        tied = np.empty(cohort.size, np.uint32)
        passing_on.count_tied_censorings(cohort.time, cohort.status, tied)
        if not self._past_horizons:  # Most groups are joined late, so this saves 7% of a scan.
            tied = tied[: splits[-1]]
        return partial(self._fit, grouping, partial(ByScoreFit, cohort, tied, splits))

    def _fit(
        self, grouping: Grouping, fit_in: Callable[..., Fitted], scores: Scores, weight: Floats
    ) -> Fitted:
        # Some of a call's scores keep the groups that they have beside the rest. The groups rest on
        # the cohort's own weights, so every bootstrap replicate keeps them too.
        whole, own = scores.picked_from or (scores, slice(None))
        groups, tapered, stated = whole.kept(grouping, lambda: self._groups(grouping, whole))
        fit = fit_in(groups if scores is whole else groups.of(own), weight)
        fit.description, fit.split_by = stated

        def notes() -> tuple[Message, ...]:
            plain = scores is whole and weight is grouping.cohort.weight
            of_all = fit if plain else fit_in(groups, grouping.cohort.weight)
            assert isinstance(of_all, DelayedEntryFit)
            missed = [whole.names[k] for k in tapered if of_all.misses_early_events(k)]
            return (Message("entry_left_out", _ENTRY_LEFT_OUT, names=missed),) if missed else ()

        if tapered:
            fit.notes = whole.kept((grouping, "notes"), notes)
        return fit

    def _groups(self, grouping: Grouping, scores: Scores) -> tuple[Groups, list[int], Any]:
        """With the scores that entry follows, and each fit's description and `split_by`."""
        (groups, split_by, tapered), names = grouping.of(scores), scores.names
        for k, others in split_by.items():
            self._found.split.update([names[k]] if others else [])
            self._found.followed.update(names[j] for j in others)
        self._found.entry.update(names[k] for k in tapered)
        covariates = list(dict.fromkeys(grouping.covariates.names))
        counts = grouping.counts_if_split if covariates else grouping.counts
        description = (
            f"Kaplan–Meier in {f'up to {counts[0]} ' * (len(counts) == 1)}groups of the score"
            + within_strata(len(counts))
            + (f", each split by {listing(covariates)}" if covariates else "")
            + ", with delayed entry" * (grouping.cohort.entry is not None)
        )
        return groups, tapered, (description, split_by)


class ByScoreFit(Fitted):
    """`tied` is from `count_tied_censorings`, and the weights hold for as many rows as it has.

    `splits` are where the horizons fall, rising.
    """

    marginal = fixed = False
    refitted = True

    def __init__(
        self, cohort: Cohort, tied: Rows, splits: list[int], groups: Groups, weight: Floats
    ) -> None:
        self.cohort, self.weight, status = cohort, weight, cohort.status
        self._group, self._stratum, _, self._per_range, self._edges = groups
        self._strata = cohort.strata.count if cohort.strata else 1
        (scores, n), count = self._group.shape, self._stratum.shape[1]
        shared, self._size = np.empty((scores, n + 1, 3), np.uint32), np.empty((scores, count))
        subjects, scratch = (status, tied, weight), np.empty((6, count + 1), np.intp)
        longest = passing_on.list_shared(*groups[:2], subjects, scratch, shared, self._size)
        self._shared = shared[:, : longest + 1].copy()

        self.at_exit, self._jump, self._per_heir = (np.empty((scores, n)) for _ in range(3))
        self._crossed = np.zeros((scores, longest + 1))
        out, scratch = (self.at_exit, self._per_heir, self._crossed), np.empty((3, count))
        passing_on.pass_weight_on(self._path, self._per_range, (status, weight), scratch, out)
        # One pass serves every horizon, unless its table would be larger than the cohort.
        self._splits = splits if len(splits) * count <= n else []
        self._multipliers, self._crossed_by = self._replay(self._splits)

    def at_risk(self, horizon: float) -> Floats:
        split, out = self.cohort.split(horizon), np.empty(self._group.shape)
        passing_on.weigh_later(self._group, self.weight, self._multiplier(split), split, out)
        return out

    def observed(self, horizon: float) -> Floats:
        by_group = (horizon < self._closes) / self._multiplier(self.cohort.split(horizon))
        return np.take_along_axis(by_group, self._group, axis=1)

    def positivity(self, horizons: Floats) -> Floats:
        cohort, shares = self.cohort, np.zeros((4, len(self._size), len(horizons)))
        splits = cohort.time.searchsorted(horizons, "right")
        multipliers, shares[2] = self._after(splits.tolist())
        _rarely_observed(multipliers, self._size, horizons, self._closes, shares)
        _used_by_groups(cohort.status, cohort.weight, splits, self._size, self._strata, shares[3])
        return shares

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        return self._carry_back((d_case, d_non_case, np.empty(0)), spans[:3])

    def steps(self) -> Steps:
        group, shared, n = self._group[0], self._shared[0], self.cohort.size
        shared = shared[: (shared[:, ROW] == n).argmax()]
        row, (below, above) = shared[:, ROW], np.zeros((2, n), np.uint16)
        below[row], above[row] = group[row] - shared[:, LOW], shared[:, STOP] - group[row] - 1
        first = self._stratum[0].searchsorted(np.arange(self._strata + 1))
        return Steps(group, self._jump[0], below, above, first, int(self._per_range[0, 0]))

    def through_steps(self, d_jump: Floats) -> Floats:
        n, none = len(d_jump), np.zeros((1, len(d_jump)))
        return np.asarray(self._carry_back((none, none, d_jump), (n, n, n))[0])

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        if not self._edges.size or self._per_range.max() > 1:
            return None
        observed = 1 / self._after(splits.tolist())[0][..., : self._edges.shape[1] - 1]
        return Tiers(self._edges, observed, self._group)

    @property
    def _path(self) -> passing_on.Path:
        return self._group, self._jump, self._shared

    @lazy
    def _closes(self) -> Floats:
        """The time from which each group is observed no longer, as its stratum has closed."""
        cohort = self.cohort
        if not cohort.strata:
            return np.full(self._stratum.shape, self.censored_from)
        ends = np.full(cohort.strata.count + 1, np.inf)
        ends[cohort.strata.codes[cohort.closing]] = cohort.time[cohort.closing]
        return ends.take(self._stratum)

    def _carry_back(self, derivatives: passing_on.Derivatives, spans: passing_on.Limits) -> Floats:
        weights = self.weight, self._per_heir, self._multiplier(spans[2])
        scratch, out = np.empty((5, self._size.shape[1])), np.empty(derivatives[0].shape)
        passing_on.carry_back(self._path, weights, derivatives, spans, scratch, out)
        return out

    def _multiplier(self, split: int) -> Floats:
        """Each score's multipliers, once this many subjects have left."""
        if split in self._splits:
            return self._multipliers[:, self._splits.index(split)].copy()
        return self._replay([split])[0][:, 0]

    def _after(self, splits: list[int]) -> tuple[Floats, Floats]:
        """Once each of these rising numbers of subjects has left: the multipliers, by score, split
        and group, and the share of all weight that has passed to another range of the score."""
        known = splits == self._splits
        return (self._multipliers, self._crossed_by) if known else self._replay(splits)

    def _replay(self, splits: list[int]) -> tuple[Floats, Floats]:
        scores, count = self._size.shape
        out = np.empty((scores, len(splits), count)), np.empty((scores, len(splits)))
        passing_on.replay(self._path, self._crossed, np.array(splits, np.intp), out)
        return out


@kernel
def _rarely_observed(
    multipliers: Floats, size: Floats, horizons: Floats, closes: Floats, shares: Floats
) -> None:
    """The shares of subjects whose G is near 0, and exactly 0."""
    for k in range(len(size)):
        for h in range(len(horizons)):
            everyone = near_zero = zero = 0.0
            for g in range(size.shape[1]):
                observed = 1 / multipliers[k, h, g] if horizons[h] < closes[k, g] else 0.0
                everyone += size[k, g]
                near_zero += size[k, g] * (observed < NEAR_ZERO)
                zero += size[k, g] * (observed == 0)
            if everyone:
                shares[0, k, h], shares[1, k, h] = near_zero / everyone, zero / everyone


@kernel
def _used_by_groups(
    status: Array, weight: Floats, splits: Array, size: Floats, strata: int, out: Floats
) -> None:
    """Estimating censoring in several groups costs degrees of freedom, as estimating several
    means does. Each extra group costs one, scaled by the share censored."""
    later = lost = 0
    for i in range(len(weight)):
        later += weight[i] > 0
    for h in range(len(splits)):
        for j in range(unsigned(splits[h - 1] if h else 0), unsigned(splits[h])):
            later -= weight[j] > 0
            lost += (weight[j] > 0) & (status[j] == CENSORED)
        at_risk = max(later, 1)
        for k in range(len(size)):
            groups = 0.0
            for g in range(size.shape[1]):
                groups += size[k, g] > 0
            extra = max(min(groups, at_risk / LEAST_AT_RISK) - strata, 0.0)
            out[k, h] = extra * lost / (lost + at_risk) / at_risk

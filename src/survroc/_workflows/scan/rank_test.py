"""The scan's test: is a subject with an event like the others who were at risk at that time?

    U = Σ_events weight × (the subject's midrank − the mean midrank of its risk set)

If the marker is unrelated to the outcome, each event is a random draw from its risk set, however
censoring has shaped that set. So U has mean 0, and its variance is the sum over the events of
weight² × the variance of the midranks at risk. `saddlepoint` gives its tails.
Tied events are drawn one by one, from risk sets that lose an equal share of each (Efron's way).

No event's weight depends on a marker, so any would give a valid test. `EventWeights` makes the test
follow the measure: without censoring, U is a multiple of the AUC less ½.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import always_compiled, kernel, summing_kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Flags, Floats, Rows, boxed
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores, ScoreSet
from survroc._data.surv import EVENT
from survroc._hazards.kaplan_meier import product_limit
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.corrections import FOLD_VARIANCE
from survroc._inference.ledger import BLANK, Ledger, add_note
from survroc._inference.run import run
from survroc._measures.measure import Measure, batches
from survroc._results.wording import Definitions, define
from survroc._weights.cases import UpToTau
from survroc._weights.study import Study
from survroc._workflows.scan import saddlepoint
from survroc._workflows.scan.result import deviate_of

# A batch has about this many values, which keeps its tables near the CPU. Several batches run as
# the cells of one analysis, which saves a tenth of a scan in finishing their ledgers.
_VALUES_AT_ONCE, _BATCHES_AT_ONCE = 160_000, 32
# Tests are set up once for all markers while they span no more subjects × horizons than this.
_KEPT_VALUES = 4_000_000
# Events in one class have weights within this ratio, and risk sets within a ratio of 2 in size.
_WEIGHT_RATIO, _WEIGHT_LEVELS, _MOST_HALVINGS = 1.5, 8, 4
# A variance below this share of the squared weights is rounding.
_NO_VARIANCE = 1e-13
_CONSTANT = Message(
    "constant_marker", "constant: it cannot tell cases from controls here, so there is no test"
)
# Weights below this share of the largest are rounding.
_NEGLIGIBLE = 1e-10
# In six kinds of cohort, 12% of hits had limits that included ½ with all follow-up, and 0.4% with
# tau where G falls to this. The number of hits fell by 5%.
_LEAST_OBSERVED = 0.5
_LEAST_EVENTS = 10


class ByRanks:
    """The engine's estimates of an AUC or a concordance, with this test in each cell."""

    def __init__(self, measure: Measure, analysis: Analysis) -> None:
        self._measure, self.analysis = measure, analysis.using(n_jobs=1)
        self.label, self.scale, self.chance = measure.label, measure.scale, measure.chance
        self._tests = [RankTest(study) if study else None for study in analysis.cells]
        cohorts, censoring = [s.cohort for s in analysis.studies], analysis.spec.censoring._traits
        rows = sum(cohort.size for cohort in cohorts) // len(cohorts)
        # A censoring model that holds all the scores must see one marker at a time.
        refitted = censoring.scores == "together"
        self.markers_at_once = self._batch = 1 if refitted else max(_VALUES_AT_ONCE // rows, 1)
        # A bootstrap visits every cell again, so it takes one batch.
        if not (refitted or isinstance(analysis.spec.inference, Bootstrap)):
            self.markers_at_once *= _BATCHES_AT_ONCE
        # In these designs, an event need not be a random draw from its risk set.
        self._clustered = any(c.cluster and c.cluster.count < c.size for c in cohorts)
        unequal = any(not np.isin(cohort.weight, (0, 1)).all() for cohort in cohorts)
        modelled = censoring.method != "product limit" or censoring.columns
        self._needs_wald = self._clustered or unequal or modelled

    def scan(self, values: Floats) -> dict[str, Array]:
        count, cells = math.ceil(len(values) / self._batch), len(self._tests)
        # Batches must be equal, so the first few markers may fill up the last.
        markers = np.resize(np.arange(len(values)), (count, math.ceil(len(values) / count)))
        tests = np.empty((count, cells, markers.shape[1], len(self.analysis.times)))

        @lru_cache(maxsize=1)
        def tested(batch: int) -> Analysis:
            analysis, tests[batch] = self._tested(values[markers[batch]])
            return analysis

        def by_marker(array: Array) -> Array:
            return np.hstack(list(array.reshape(tests.shape)))[:, : len(values)]

        every = replace(tested(0), cells=[*tested(0).cells] * count, labels={})
        ledger = run(every, self._measure, lambda cell: tested(cell // cells).cells[cell % cells])
        deviate = tests.reshape(ledger.estimate.shape)
        undefined = np.isnan(ledger.estimate)
        constant = np.isnan(deviate) & ~undefined
        if constant.any():
            cautions, ledger.note[constant] = ledger.note.copy(), boxed(_CONSTANT)
            add_note(ledger.note, constant, cautions)
        deviate[undefined] = np.nan
        if self._needs_wald:
            deviate[:] = np.copysign(np.minimum(np.abs(deviate), _wald(ledger)), deviate)
        arrays = {name: by_marker(getattr(ledger, name)) for name in (*BLANK, "note")}
        return arrays | {"deviate": by_marker(deviate)}

    def deviates(self, values: Floats) -> Floats:
        if self._needs_wald:
            return self.scan(values)["deviate"]
        return np.hstack([self._tested(values[b])[1] for b in batches(len(values), 1, self._batch)])

    def describe(self) -> tuple[Definitions, str]:
        """The definitions, which a marker of noise serves to word, and the test."""
        noise = np.random.default_rng(0).random((1, self.analysis.study.cohort.subjects.size))
        widened = ", widened for clusters" * self._clustered
        wald = " or a Wald test on the logit scale, whichever is larger" * self._needs_wald
        test = (
            f"a rank test within risk sets (saddlepoint tail{widened}){wald}, under the null that "
            "the marker is unrelated to the outcome"
        )
        return define(self._scored(noise)), test

    def _scored(self, values: Floats) -> Analysis:
        def with_markers(study: Study) -> Study:
            own = values.take(study.cohort.order, axis=1, mode="clip")
            return study.with_scores(ScoreSet((Scores(("each marker",) * len(values), own),)))

        return self.analysis.with_studies(with_markers)

    def _tested(self, values: Floats) -> tuple[Analysis, Floats]:
        analysis = self._scored(values)
        deviate = np.full((len(self._tests), len(values), len(analysis.times)), np.nan)
        for place, (study, test) in enumerate(zip(analysis.cells, self._tests, strict=True)):
            if study and test:
                deviate[place] = test.deviates(study.scores.at(0))
        return analysis, deviate / (FOLD_VARIANCE**0.5 if analysis.study.cohort.folds else 1)


def _wald(ledger: Ledger) -> Floats:
    """The test that the logit is 0. Where the error is 0, one pair is taken as discordant."""
    share = ledger.estimate
    flat = (share == 0) | (share == 1) | (ledger.se == 0)
    # That pair's case and control each have an influence of 1 / pairs.
    pairs = 1.0 * ledger.n_cases * ledger.n_controls
    logit = np.where(flat, np.log(pairs), np.log(share / (1 - share)))
    se = np.where(flat, np.sqrt(2), ledger.se / (share * (1 - share)))
    return deviate_of(replace(ledger, estimate=logit, se=se).p_value())


class _Horizon(NamedTuple):
    """What the test at one horizon needs, whatever the marker."""

    residual: Floats  # U = Σ residual × midrank, over the subjects.
    # U's variance is Σ exposure × midrank², less Σ per_total × (a risk set's total midrank)².
    exposure: Floats
    per_total: Floats
    typical_weight: float
    least_gap: float  # Between the ranks in a typical risk set, even without ties.
    sampling_excess: float  # The share by which unequal subject weights raise the variance.
    cluster_excess: float  # Likewise for clusters, for each unit of the ranks' `_shared`.
    classes: saddlepoint.Classes


class RankTest:
    """The test in one cell, at all its horizons. Risk sets lie within folds and `within` strata."""

    @np.errstate(all="ignore")
    def __init__(self, study: Study) -> None:
        cohort = self._cohort = study.cohort
        present = cohort.weight > 0
        # Subjects without weight come last, in parts of their own that get no ranks.
        absent = None if present.all() else Factor((~present).astype(np.intp), (0, 1))
        self._parts = crossed(absent, cohort.parts)
        starts = self._parts.starts if self._parts else np.array([0, cohort.size])
        self._starts, self._present = starts[starts <= present.sum()], present.astype(np.float64)

        sets = self._sets = RiskSets.of(cohort, cohort.status, cohort.parts)
        self._at_risk, exits = np.rint(sets.at_risk(self._present)), cohort.time[present]
        self._later = len(exits) - exits.searchsorted(cohort.time[sets.failures])
        self._weights, self._times = EventWeights(study), study.times.tolist()
        few = cohort.subjects.size * len(study.times) <= _KEPT_VALUES
        self._kept = [self._at(horizon) for horizon in self._times] if few else None

    def deviates(self, scores: Scores) -> Floats:
        """For each marker and horizon, the normal deviate that has the same tail as U.

        NaN where the marker is constant in every risk set.
        """
        parts = self._parts
        ordering = scores.ordering.within(parts.codes, parts.starts) if parts else scores.ordering
        rank, gap = np.zeros(ordering.order.shape), np.empty(len(ordering.order))
        _midranks(*ordering, self._starts, rank, gap)
        tails = saddlepoint.Tails(np.ascontiguousarray(ordering.order[:, : self._starts[-1]]), rank)
        totals, shared, found = self._sets.at_risk(rank), self._shared(rank), []
        for at in self._kept or map(self._at, self._times):
            u, variance = np.empty((2, len(rank)))
            _statistics(rank, totals, (at.residual, at.exposure, at.per_total), u, variance)
            variance[variance <= _NO_VARIANCE * len(self._later) * at.typical_weight**2] = np.nan
            # Clusters never make a p-value smaller.
            u /= np.sqrt(np.fmax(1 + at.cluster_excess * shared, 1))
            step = np.fmax(gap, at.least_gap) * at.typical_weight
            noise = variance * at.sampling_excess
            found.append(tails.deviates(at.classes, u, step, variance, noise))
        return np.column_stack(found)

    @np.errstate(all="ignore")
    def _at(self, horizon: float) -> _Horizon:
        sets, at_risk = self._sets, self._at_risk
        own = self._weights.at(horizon)[sets.failures]
        residual = self._residuals(own, self._cohort.weight)
        alike = np.copysign(np.sqrt(sets.mean_of_tied(own**2)), own)
        excess = np.square(residual).sum() / np.square(self._residuals(alike, self._present)).sum()
        # A draw also moves the mean of those left, and so counts again in the later tied draws.
        outlasting = at_risk[sets.first_of_tie] - sets.tie_size
        weight = alike * outlasting.repeat(sets.tie_size) / np.maximum(at_risk - 1, 1)

        # A class stands for its events with the same sum of weights, and of squared weights.
        members = _classes(weight, self._later) * weight
        total, squares = members.sum(axis=1), np.square(members).sum(axis=1)
        chance = np.empty((len(members), self._cohort.size), np.float32)
        for k, share in enumerate(members / total[:, None]):
            chance[k] = sets.exposure(share / at_risk).clip(0)
        cubes, mates = np.abs(weight) ** 3, self._shared(self._present)
        return _Horizon(
            residual,
            sets.exposure(weight**2 / at_risk),
            (weight / at_risk) ** 2,
            cubes.sum() / np.square(weight).sum(),
            (cubes / at_risk).sum() / cubes.sum(),
            np.fmax(excess - 1, 0),
            # Ranks with correlation r within clusters raise the variance by r × `_shared` of the
            # residuals. Every cluster informs r, so this holds where a sandwich has too few cases.
            float(self._shared(residual) / mates) if mates else 0.0,
            saddlepoint.Classes(total**2 / squares, squares / total, chance),
        )

    def _residuals(self, event_weight: Floats, weight: Floats) -> Floats:
        """The c for which Σ c × rank is Σ event_weight × (its rank − the mean rank at risk)."""
        sets = self._sets
        at_risk = sets.at_risk(weight, efron=False)
        per_weight = np.nan_to_num(event_weight / at_risk, posinf=0, neginf=0)
        residual = -weight * sets.exposure(per_weight, efron=False)
        residual[sets.failures] += event_weight
        return np.asarray(residual)

    def _shared(self, values: Floats) -> Floats:
        """The sum of the products of pairs within clusters, over the sum of squares."""
        cluster = self._cohort.cluster
        if not cluster:
            return np.zeros(values.shape[:-1])
        totals = np.add.reduceat(values[..., cluster.rows], cluster.starts[:-1], axis=-1)
        return np.asarray(np.square(totals).sum(axis=-1) / np.square(values).sum(axis=-1) - 1)


@always_compiled
def _statistics(
    rank: Floats, totals: Floats, terms: tuple[Floats, ...], u: Floats, variance: Floats
) -> None:
    """Each marker's U and its variance, as `_Horizon` defines them."""
    residual, exposure, per_total = terms
    for k in range(len(rank)):
        u[k] = _sum_of_powers(rank[k], residual, 1)
        variance[k] = _sum_of_powers(rank[k], exposure, 2) - _sum_of_powers(totals[k], per_total, 2)


@summing_kernel
def _sum_of_powers(values: Floats, weight: Floats, power: int) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weight[i] * (values[i] if power == 1 else values[i] * values[i])
    return total


def _classes(weight: Floats, later: Array) -> Flags:
    """A row for each class, which marks events with like weights and like numbers of `later` exits.

    The second keeps early risk sets apart from late ones, which censoring has reshaped.
    """
    size, classes = np.abs(weight), []
    level = np.floor(np.log(size.max(initial=0) / size) / np.log(_WEIGHT_RATIO))
    key = np.where(size > 0, np.sign(weight) * np.minimum(level + 1, _WEIGHT_LEVELS), 0)
    for alike in np.unique(key[key != 0])[:, None] == key:
        halvings = np.minimum(np.floor(np.log2(later[alike].max() / later)), _MOST_HALVINGS)
        classes += [alike & (halvings == count) for count in np.unique(halvings[alike])]
    return np.array(classes, bool).reshape(len(classes), len(weight))


@kernel
def _midranks(order: Rows, last_of_tie: Flags, starts: Array, rank: Floats, gap: Floats) -> None:
    """Each marker's midranks within each part, from −½ to ½, and the typical gap between them.

    That is a mean in which each gap counts by its length and by the pairs that straddle it.
    """
    for k in range(len(order)):
        gaps = squared_gaps = 0.0
        for p in range(len(starts) - 1):
            subjects, last = order[k, starts[p] : starts[p + 1]], last_of_tie[k, starts[p] :]
            size, below, previous = len(subjects), 0, 0.0
            half = 0.5 / size
            for i in range(size):
                value = rank[k, subjects[i]] = (below + i + 1 - size) * half
                if last[i]:
                    for j in range(np.uint64(below), np.uint64(i)):
                        rank[k, subjects[j]] = value
                    straddled = below * (size - below) * half * (value - previous)
                    gaps += straddled
                    squared_gaps += straddled * (value - previous)
                    below, previous = i + 1, value
        gap[k] = squared_gaps / gaps if gaps else np.nan


class EventWeights:
    """What each event tells: its outcome's value, less the value expected had it not happened.

    The outcomes are the events of any cause, in time order, and last that of outlasting them all.
    """

    def __init__(self, study: Study) -> None:
        self._study, cohort = study, study.cohort
        sets = self._sets = RiskSets.of(cohort, cohort.status)
        at_risk = sets.at_risk(cohort.weight, efron=False)[sets.first_of_tie]
        leaving = sets.sum_of_tied(sets.own_weight)[sets.first_of_tie]
        staying = (at_risk - leaving).clip(0)
        # With delayed entry a risk set can empty, and the later events must still count.
        staying[:-1] = np.where(staying > 0, staying, leaving)[:-1]
        survival = np.append(1, product_limit(leaving, staying))
        self._survival_after = survival[1:].repeat(sets.tie_size)
        self._first = sets.first_of_tie.repeat(sets.tie_size)
        self._after = (sets.first_of_tie + sets.tie_size).repeat(sets.tie_size)
        # Aalen and Johansen's chance of each outcome.
        per_weight = (survival[:-1] / (leaving + staying)).repeat(sets.tie_size)
        self._chance = np.append(per_weight * sets.own_weight, survival[-1])
        self._time = np.append(cohort.time[sets.failures], np.inf)
        self._of_interest = np.append(cohort.status[sets.failures] == EVENT, False)

    def at(self, horizon: float) -> Floats:
        """A weight for each subject, which is 0 unless it has an event. The largest is ±1."""
        pairwise = isinstance(self._study.cases, UpToTau)
        value = self._place_in_time(horizon) if pairwise else self._case_or_control(horizon)
        later = (self._chance * value)[::-1].cumsum()[::-1][self._after]
        expected = np.nan_to_num(later / self._survival_after, posinf=0, neginf=0)
        # Uno's C gives the last few events huge weights, which would cost the test its power. So
        # it takes the weights that C has without censoring, which are Peto and Prentice's.
        size = self._sets.own_weight if pairwise else self._chance[:-1]
        weight = np.zeros(self._study.cohort.size)
        weight[self._sets.failures] = size * (value[:-1] - expected)
        weight /= np.abs(weight).max()
        return np.where(np.abs(weight) > _NEGLIGIBLE, weight, 0)

    def _case_or_control(self, horizon: float) -> Floats:
        study, subject, chance = self._study, self._sets.failures, self._chance
        is_event = np.zeros((1, study.cohort.size))
        is_event[0, subject] = self._of_interest[:-1]
        nearness, _, stop = study.cases._weigh(study.cohort, is_event, horizon)
        case = np.append(nearness[0, subject] * (subject < stop), 0)
        control = self._time > horizon
        if study.controls == "non_cases":
            control |= ~self._of_interest
        return np.asarray(case / (case * chance).sum() - control / (control * chance).sum())

    def _place_in_time(self, tau: float) -> Floats:
        """The share of subjects that each outcome is worse than, less the share that are worse."""
        case = self._of_interest & (self._time <= tau)
        incidence = np.append(0, (self._chance * case).cumsum())
        of_case = np.append(1 - incidence[self._first] - incidence[self._after], 0)
        return np.where(case, of_case, -incidence[-1])


@np.errstate(all="ignore")
def well_followed(studies: list[Study], end: float) -> float:
    """A tau for concordance: the last event before the shortest median follow-up of any cell.

    Uno's C weights a pair by 1 / G², where G is the chance of being uncensored. Late pairs then
    swing the estimate and widen its limits, while the test hardly counts them. If no cell has an
    event after its median follow-up, this gives `end`.
    """
    for study in studies:
        weights = EventWeights(study)
        # An event's chance is its weight / G. With delayed entry, G is that of being observed.
        observed = weights._sets.own_weight / weights._chance[:-1]
        followed = observed >= _LEAST_OBSERVED * np.fmax.reduce(observed, initial=0)
        last = np.flatnonzero(followed).max(initial=_LEAST_EVENTS - 1)
        if last < len(observed) - 1:
            end = min(end, float(weights._time[last]))
    return end

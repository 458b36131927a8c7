"""An end of the score's range in which nobody is followed to the horizon.

Weights cannot stand in for such subjects: their weight passes to others with milder scores. But
the highest scores often have no survivors, and a few lose theirs by chance. So a *tail*, which is
the scores beyond those of everyone still followed, counts only if it was censored far faster than
its *neighbours*, the subjects next to it. validity/tails.py gives the power and the false alarms.
"""

import math

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message, joined
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._weights.cases import UpToTau
from survroc._weights.study import Study

# A tail with fewer censored subjects, as a number or as a share of the cohort, cannot matter.
_LEAST_CENSORED, _LEAST_SHARE = 4, 0.01
# A tail has this many neighbours for each of its own subjects, and at least the second number.
_NEIGHBOURS, _LEAST_NEIGHBOURS = 4, 100
# Censoring that changes smoothly with the score makes a tail's hazard up to this many times its
# neighbours'.
_SMOOTH_TREND = 2.0
# Two faults are set against that. A study may close on the tail, whose censoring is then 30 times
# as fast again. Or the tail may stop so abruptly that for a while hardly anyone else leaves.
_CLOSING, _ABRUPT = 30.0, 1_000.0
# Sound cohorts pass either of these log-likelihood ratios at most 2% of the time.
_EVIDENCE_OF_CLOSING, _EVIDENCE_OF_ABRUPT = 8.0, 10.0
_TAIL, _NEIGHBOUR = 1, 2
_NO_STEPS = np.empty(0, np.intp), np.empty(0)
_NOTE = (
    "positivity: nobody in the {end} {share:.0%} of the scores is followed this long, so their "
    "outcomes, and the accuracy at thresholds among them, are unknown"
)


def tail_sizes(scores: Scores, cohort: Cohort, times: Floats) -> Array:
    """The subjects in each score's (lowest, highest) tail, or 0. Shaped (scores, horizons, 2)."""
    sizes = np.zeros((len(scores.names), len(times), 2), np.intp)
    if cohort.is_start_stop:  # Those rows end without being censored.
        return sizes
    steps = *_NO_STEPS, cohort.time
    if cohort.entry is not None:
        steps = cohort.timeline.row, cohort.timeline.sign, cohort.timeline.time
    splits, kind = cohort.time.searchsorted(times, "right"), np.empty(cohort.size, np.int8)
    least = max(float(_LEAST_CENSORED), _LEAST_SHARE * cohort.size)
    subjects, horizons = (cohort.weight, cohort.status), (splits, splits.argsort())
    _find_tails(*scores.ordering, subjects, steps, horizons, least, kind, sizes)
    return sizes


def note_tails(study: Study, notes: Array) -> None:
    """Fill in `notes`, which are shaped (scores, horizons), wherever there is a tail."""
    layers, times, last = study.scores.layers, study.times, study.cohort.time[-1]
    # A concordance over all follow-up needs nobody to outlast tau. Those censored at the last time
    # do so by an instant.
    if isinstance(study.cases, UpToTau) and np.nextafter(times.min(), np.inf) >= last:
        return
    if len(layers) == 1:
        sizes = tail_sizes(layers[0], study.cohort, times)
    else:
        sizes = np.hstack([tail_sizes(x, study.cohort, times[[h]]) for h, x in enumerate(layers)])
    for k, h, end in zip(*sizes.nonzero(), strict=True):
        fields = {"end": ("lowest", "highest")[end], "share": sizes[k, h, end] / study.size}
        notes[k, h] = joined([notes[k, h], Message("unfollowed_tail", _NOTE, **fields)])


def inside_tails(score: Scores, cohort: Cohort, horizon: float, thresholds: Floats) -> Flags:
    """Whether each threshold has subjects on one side, all of whom are in a tail."""
    sizes = score.kept(("tails", horizon), lambda: tail_sizes(score, cohort, np.array([horizon])))
    if not sizes.any():
        return np.zeros(len(thresholds), bool)
    ascending = score.values[0].take(score.ordering.order[0])
    below = ascending.searchsorted(score.comparable(0, thresholds), "right")
    sides = np.column_stack([below, cohort.size - below])
    return np.asarray(((sides > 0) & (sides <= sizes[0])).any(axis=1))


@kernel
def _find_tails(
    order: Rows,
    last_of_tie: Flags,
    subjects: tuple[Floats, Array],
    steps: tuple[Array, Floats, Floats],
    horizons: tuple[Array, Array],
    least: float,
    kind: Array,
    sizes: Array,
) -> None:
    """Walk in from each end of each score, up to the first subject who outlasts the horizon."""
    (weight, status), (splits, ascending), n = subjects, horizons, order.shape[1]
    for k in range(len(order)):
        for high in range(2):
            walked = censored = size = censored_in_tail = tested = 0
            found = False
            for h in ascending:
                while walked < n - 1:
                    place = n - 1 - walked if high else walked
                    i = order[k, place]
                    if weight[i] > 0 and i >= splits[h]:
                        break
                    walked += 1
                    censored += 1 if weight[i] > 0 and status[i] == CENSORED else 0
                    if last_of_tie[k, place - high]:
                        size, censored_in_tail = walked, censored
                # A test takes a pass over the cohort, so its verdict stands until the tail grows.
                if censored_in_tail >= least and size > 1.02 * tested:
                    reach, tested = size + max(_NEIGHBOURS * size, _LEAST_NEIGHBOURS), size
                    kind[:] = 0
                    for j in range(n):
                        place = n - 1 - j if high else j
                        kind[order[k, place]] = _TAIL if j < size else _NEIGHBOUR
                        if j + 1 >= reach and last_of_tie[k, place - high]:
                            break
                    for i in range(n):
                        kind[i] *= weight[i] > 0
                    closing, abrupt = _evidence(kind, status, steps)
                    found = closing > _EVIDENCE_OF_CLOSING or abrupt > _EVIDENCE_OF_ABRUPT
                sizes[k, h, high] = size if found else 0


@kernel
def _evidence(
    kind: Array, status: Array, steps: tuple[Array, Floats, Floats]
) -> tuple[float, float]:
    """The log-likelihood ratios of the two faults, each over the span of time that suits it best.

    As in the log-rank test, a censoring falls to the tail with a chance p, its share of the hazard.
    A hazard r times as high multiplies the likelihood by r / (1 + (r − 1) p) if it does, and by
    1 / (1 + (r − 1) p) if not. `steps` are those of a `Timeline`, or only the times of the exits.
    """
    row, sign, time = steps
    in_tail = beside = tied = own = closing = abrupt = most_closing = most_abrupt = 0.0
    for step in range(len(time) - 1, -1, -1):
        i, change = (row[step], sign[step]) if len(row) else (step, 1.0)
        in_tail += change * (kind[i] == _TAIL)  # Branches would often be mispredicted.
        beside += change * (kind[i] == _NEIGHBOUR)
        leaves = (kind[i] > 0) & (status[i] == CENSORED) & (change > 0) & (time[step] >= 0)
        tied += leaves
        own += leaves & (kind[i] == _TAIL)
        # Tied censorings come last at their time, and share one risk set.
        before = max(step - 1, 0)
        earlier, exits = (row[before], sign[before] > 0) if len(row) else (before, True)
        goes_on = step and time[before] == time[step] and exits and status[earlier] == CENSORED
        if goes_on or not tied:
            continue
        if in_tail:
            p = _SMOOTH_TREND * in_tail / (_SMOOTH_TREND * in_tail + beside)
            closing += own * math.log(_CLOSING) - tied * math.log(1 + (_CLOSING - 1) * p)
            abrupt += own * math.log(_ABRUPT) - tied * math.log(1 + (_ABRUPT - 1) * p)
            abrupt = max(abrupt, 0.0)  # Its span may end at any time, so it can start afresh.
            most_closing, most_abrupt = max(most_closing, closing), max(most_abrupt, abrupt)
        tied = own = 0.0
    return most_closing, most_abrupt

"""Kaplan–Meier within groups, as weight that censored subjects pass on, and its derivative.

A subject at risk has the weight W = w × m. Here w is its own weight, and m is its group's
*multiplier*, the inverse probability of being uncensored so far, which starts at 1.
When subject i is censored, its *heirs* are those still at risk in its group, and m jumps by

    J = 1 + (the weight of i) / (the weight of its heirs).

If a censoring finds fewer than `LEAST_AT_RISK` at risk in its group, or would leave no heirs, the
group first joins a neighbouring group of its stratum, for good. A censoring in joined groups is
*shared*: its heirs are those at risk in any of them, and all their multipliers jump. Joins depend
on numbers of subjects and not on their weights, so the derivative holds them fixed.

The derivative
--------------
A measure θ gives ∂θ/∂log W for each case (W at its event) and each control (W at the horizon). Its
standard error needs ∂θ/∂log w, each subject's influence. A subject's w acts in three ways:

1. It scales the subject's own W.
2. If the subject is censored, it raises the jump: ∂log J/∂log w = 1 − 1/J. The jump scales every
   later W in the group, so ∂θ/∂log J is the sum of their ∂θ/∂log W. The censoring's *gain* is
   ∂θ/∂log J × (1 − 1/J). `_gains` finds the gains, going back in time.
3. It lowers each jump that the subject is an heir to. Scaling all weights alike changes no jump, so
   the heirs lose what the censored subject gains, in proportion to their weights. `_losses` charges
   them, going forward in time.

Within one group m cancels from J, but in a shared jump it does not. There, ∂θ/∂log m of the
censored subject's group gets the gain, and that of each joined group gets its heirs' losses. Each m
is a product of earlier jumps, so these terms enter ∂θ/∂log J of those jumps.

For example, let θ be the sum of W over the cases. One group has five subjects, each with w = 1,
who leave in the order A to E. B has three heirs, so its jump is 1 + 1/3, and θ = 1 + 4/3.

                     A: event   B: censored       C: event   D: control   E: control
    W                1          0                 4/3        4/3          4/3
    1. own           1                            4/3
    2. gain                     4/3 × (1 − 3/4)
    3. loss                                       −1/9       −1/9         −1/9
    ∂θ/∂log w        1          1/3               11/9       −1/9         −1/9

Subjects are in time order. `groups[k, i]` is subject i's group under score k, and `scratch` has a
column for each group.
"""

from survroc._base.compiled import kernel, signed, unsigned
from survroc._base.types import Array, Floats, Rows
from survroc._data.surv import CENSORED

LEAST_AT_RISK = 10
_NO_NEIGHBOUR = 1 << 62

# Each score lists its shared censorings, with these fields: the subject's row, the lowest of the
# joined groups, and the one past the highest. The list ends with the row past the last.
ROW, LOW, STOP = 0, 1, 2
# For each score: each subject's group, the jump at its exit, and the list of shared censorings.
Path = tuple[Rows, Floats, Rows]
# One score's path, then w, 1 / the weight of each subject's heirs, and each group's m.
_Walk = tuple[Rows, Floats, Rows, Floats, Floats, Floats]
# ∂θ/∂log W of the cases and of the non-cases, and ∂θ/∂log J. Only concordance, whose pairs use the
# weights at every time, gives the last.
Derivatives = tuple[Floats, Floats, Floats]
# Three rows: the first non-case, the first after the horizon, and the first after the cases.
Limits = tuple[int, int, int]


@kernel
def count_tied_censorings(time: Floats, status: Array, tied: Rows) -> None:
    """At the first censoring of each time, how many there are. Elsewhere 0."""
    run, one = 0, unsigned(1)
    for back in range(1, len(time)):
        i = unsigned(len(time) - back)
        goes_on = signed((time[i - one] == time[i]) & (status[i - one] == CENSORED))
        run = (run + 1) & -signed(status[i] == CENSORED)  # Branches would often be mispredicted.
        tied[i], run = run & (goes_on - 1), run & -goes_on
    tied[0] = (run + 1) * (status[0] == CENSORED)


@kernel
def list_shared(
    groups: Rows,
    strata: Array,
    subjects: tuple[Array, Rows, Floats],
    scratch: Array,
    shared: Rows,
    size: Floats,
) -> int:
    """Fill in each group's size, and the shared censorings as far as `tied` goes.

    Gives the longest list's length.
    """
    (status, tied, weight), n, longest = subjects, groups.shape[1], 0
    # Group g is joined with those from `low[g]` up to `stop[g]`. The lowest holds their counts.
    at_risk, low, stop = scratch[0], scratch[1], scratch[2]
    leaving, open_below = scratch[3], scratch[4]
    for k in range(len(groups)):
        group, found = groups[k], 0
        for g in range(len(at_risk)):
            at_risk[g], low[g], stop[g], leaving[g], open_below[g] = 0, g, g + 1, 0, 0
        for i in range(n):
            at_risk[group[i]] += weight[i] > 0
        for g in range(size.shape[1]):
            size[k, g] = at_risk[g]
        for i in range(len(tied)):
            own = group[i]
            if (tied[i] > 1) | (at_risk[own] < LEAST_AT_RISK) | (stop[own] - low[own] > 1):
                if (tied[i] > 1) | ((tied[i] == 1) & (at_risk[low[own]] < LEAST_AT_RISK)):
                    _join(group[i : i + tied[i]], weight[i : i + tied[i]], strata[k], scratch)
                entry = shared[k, found]
                entry[ROW], entry[LOW], entry[STOP] = i, low[own], stop[own]
                found += (status[i] == CENSORED) & (weight[i] > 0) & (stop[own] - low[own] > 1)
            at_risk[low[own]] -= weight[i] > 0
        shared[k, found, ROW], longest = n, found if found > longest else longest
    return longest


@kernel
def _join(group: Rows, weight: Floats, stratum: Array, scratch: Array) -> None:
    """Before these tied censorings, join each group that is too small to its smaller neighbour.

    Joins are decided together and equal neighbours are both joined, so that neither the order of
    the rows nor the direction of the score matters.
    """
    at_risk, low, stop = scratch[0], scratch[1], scratch[2]
    leaving, open_below, touched = scratch[3], scratch[4], scratch[5]
    found = 0
    for i in range(len(group)):
        if weight[i] > 0:
            lowest = touched[found] = low[group[i]]
            found += leaving[lowest] == 0
            leaving[lowest] += 1
    joined = True
    while joined:
        joined = False
        for g in touched[:found]:
            start, end = low[g], stop[g]
            if at_risk[start] >= LEAST_AT_RISK and leaving[start] < at_risk[start]:
                continue
            below = above = _NO_NEIGHBOUR
            if start > 0 and stratum[start - 1] == stratum[g]:
                below = at_risk[low[start - 1]]
            if end < len(stratum) and stratum[end] == stratum[g]:
                above = at_risk[end]
            if below < _NO_NEIGHBOUR or above < _NO_NEIGHBOUR:
                joined = True
                open_below[start] |= below <= above
                open_below[end] |= above <= below
        for g in touched[: found if joined else 0]:
            start, end = g, g + 1
            while open_below[start]:
                start -= 1
            while open_below[end]:
                end += 1
            low[start], stop[start] = start, end
            for member in range(start + 1, end):
                at_risk[start] += at_risk[member]
                leaving[start] += leaving[member]
                low[member], stop[member], at_risk[member], leaving[member] = start, end, 0, 0
    for g in touched[:found]:
        leaving[low[g]] = 0


@kernel
def pass_weight_on(
    path: Path,
    per_range: Array,
    subjects: tuple[Array, Floats],
    scratch: Floats,
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Fill in the jumps, each event's weight, and 1 / the weight of each subject's heirs.

    The heirs' weight is Σ w, or Σ w × m at a shared censoring. At each shared censoring, `crossed`
    gets the net fraction of all weight that has by then passed to another range of the score.
    """
    (groups, jumps, lists), (status, weight), (at_exits, per_heirs, crossed) = path, subjects, out
    n, multiplier, at_risk, received = len(weight), scratch[0], scratch[1], scratch[2]
    for k in range(len(groups)):
        group, jump, at_exit, per_heir = groups[k], jumps[k], at_exits[k], per_heirs[k]
        heirs = per_heir  # Each is read before its inverse takes its place.
        for g in range(len(at_risk)):
            multiplier[g], at_risk[g], received[g] = 1.0, 0.0, 0.0
        for back in range(n):
            i = unsigned(n - 1 - back)
            later = heirs[i] = at_risk[group[i]]
            at_risk[group[i]] = later + weight[i]
        total = moved = 0.0
        for g in range(len(at_risk)):
            total += at_risk[g]

        done = 0
        for p in range(lists.shape[1]):
            shared = lists[k, p]
            for i in range(unsigned(done), shared[ROW]):
                own, later = group[i], heirs[i]
                lost = weight[i] * (status[i] == CENSORED)  # A branch would often be mispredicted.
                share = per_heir[i] = 1 / later if later > 0 else 0.0
                rise = jump[i] = 1 + lost * share
                at_exit[i] = (weight[i] - lost) * multiplier[own]
                multiplier[own], at_risk[own] = multiplier[own] * rise, later
            row = signed(shared[ROW])
            if row == n:
                break
            own, done, later = group[row], row + 1, 0.0
            at_risk[own], lost = heirs[row], weight[row] * multiplier[own]
            for g in range(shared[LOW], shared[STOP]):
                later += at_risk[g] * multiplier[g]
            per_heir[row] = 1 / later if later > 0 else 0.0
            growth = lost * per_heir[row]
            for g in range(shared[LOW], shared[STOP]):
                its_range = g // per_range[k, 0] if per_range[k, 0] > 1 else signed(g)
                before = abs(received[its_range])
                received[its_range] += growth * (at_risk[g] * multiplier[g] - later * (g == own))
                moved += abs(received[its_range]) - before
                multiplier[g] *= 1 + growth
            at_exit[row], jump[row] = 0.0, 1 + growth
            crossed[k, p] = moved / (2 * total)


@kernel
def replay(path: Path, crossed: Floats, splits: Array, out: tuple[Floats, Floats]) -> None:
    """The multipliers, and `crossed`, once each of these rising numbers of subjects has left."""
    (groups, jumps, lists), (multipliers, crossed_by) = path, out
    for k in range(len(groups)):
        group, jump, shared, done, p = groups[k], jumps[k], lists[k], 0, 0
        for h in range(len(splits)):
            multiplier = multipliers[k, h]
            for g in range(len(multiplier)):
                multiplier[g] = multipliers[k, h - 1, g] if h else 1.0
            while True:
                row = signed(shared[p, ROW])
                for i in range(unsigned(done), unsigned(row if row < splits[h] else splits[h])):
                    multiplier[group[i]] *= jump[i]
                if row >= splits[h]:
                    break
                for g in range(shared[p, LOW], shared[p, STOP]):
                    multiplier[g] *= jump[row]
                done, p = row + 1, p + 1
            done, crossed_by[k, h] = splits[h], crossed[k, p - 1] if p else 0.0


@kernel
def weigh_later(group: Rows, weight: Floats, multiplier: Floats, split: int, out: Floats) -> None:
    for k in range(len(out)):
        for i in range(split):
            out[k, i] = 0.0
        for j in range(unsigned(split), unsigned(len(weight))):
            out[k, j] = weight[j] * multiplier[k, group[k, j]]


@kernel
def carry_back(
    path: Path,
    weights: tuple[Floats, Floats, Floats],
    derivatives: Derivatives,
    spans: Limits,
    scratch: Floats,
    out: Floats,
) -> None:
    """∂θ/∂log w for each estimate θ, as derived above.

    `weights` are w, 1 / the weight of each subject's heirs, and each m after the last case.
    """
    (groups, jumps, lists), (weight, per_heirs, last_multipliers) = path, weights
    (d_case, d_non_case, d_jump), multiplier, sums = derivatives, scratch[0], scratch[1:]
    for estimate in range(len(out)):
        k = estimate if len(groups) > 1 else 0
        for g in range(len(multiplier)):
            multiplier[g] = last_multipliers[k, g]
            sums[0, g] = sums[1, g] = sums[2, g] = sums[3, g] = 0.0
        own = groups[k], jumps[k], lists[k], weight, per_heirs[k], multiplier
        given = d_case[estimate], d_non_case[estimate], d_jump
        _gains(own, given, spans, sums, out[estimate])
        _losses(own, given, spans, sums[3], out[estimate])


@kernel
def _gains(walk: _Walk, given: Derivatives, spans: Limits, sums: Floats, gain: Floats) -> None:
    """Going back from the last case, `d_multiplier` is ∂θ/∂log m of each group from now on.

    Only shared censorings need `at_risk` and `multiplier`. Once a group has joined another, all its
    jumps are shared. So dividing its last multiplier by those jumps gives m at each of them, and
    leaves it as it was before the first, where `_losses` takes it up.
    """
    (group, jump, shared, weight, per_heir, multiplier), (d_case, d_non_case, d_jump) = walk, given
    first_non_case, horizon, after_cases = spans
    d_multiplier, d_controls, at_risk = sums[0], sums[1], sums[2]
    to_come = 0  # The number of shared censorings that this pass has yet to meet.
    while shared[to_come, ROW] < after_cases:
        to_come += 1
    next_shared = signed(shared[to_come - 1, ROW]) if to_come else -1
    for i in range(unsigned(horizon), unsigned(len(group))):
        d_controls[group[i]] += d_non_case[i]
        if to_come and signed(i) >= after_cases:
            at_risk[group[i]] += weight[i]

    # Incident cases can come after the horizon, where jumps no longer scale the controls.
    for start, stop in (horizon, after_cases), (0, horizon):
        competing = first_non_case <= start < horizon  # Such non-cases have their weight at exit.
        for back in range(stop - start):
            i = unsigned(stop - 1 - back)
            own, d_this_jump = group[i], d_jump[i] if len(d_jump) else 0.0
            if signed(i) == next_shared:
                to_come -= 1
                next_shared = signed(shared[to_come - 1, ROW]) if to_come else -1
                low, high = shared[to_come, LOW], shared[to_come, STOP]
                for g in range(low, high):
                    d_this_jump += d_multiplier[g]
                undo = 1 / jump[i]
                gain[i] = d_this_jump * (1 - undo)
                loss = gain[i] * per_heir[i]
                for g in range(low, high):
                    multiplier[g] *= undo
                    d_multiplier[g] -= loss * at_risk[g] * multiplier[g]
                d_multiplier[own] += gain[i]
            else:
                later = d_multiplier[own]
                gain[i] = (later + d_this_jump) * (1 - 1 / jump[i])
                d_multiplier[own] = later + (d_case[i] + d_non_case[i] if competing else d_case[i])
            if to_come:
                at_risk[own] += weight[i]
        for g in range(len(multiplier)):
            d_multiplier[g] += d_controls[g]


@kernel
def _losses(walk: _Walk, given: Derivatives, spans: Limits, loss: Floats, result: Floats) -> None:
    """`result` comes as the gains. Going forward, `loss` is what each group's subjects have lost so
    far, for each unit of w. Each subject pays at its exit, and adds its own ∂θ/∂log W."""
    (group, jump, shared, weight, per_heir, multiplier), (d_case, d_non_case, _) = walk, given
    first_non_case, _, after_cases = spans
    p, next_shared = 0, signed(shared[0, ROW])
    for i in range(unsigned(after_cases)):
        own, gain = group[i], result[i]
        earlier, per_weight = loss[own], gain * per_heir[i]
        result[i] = d_case[i] + gain - weight[i] * earlier
        if signed(i) == next_shared:
            for g in range(shared[p, LOW], shared[p, STOP]):
                loss[g] += per_weight * multiplier[g]
                multiplier[g] *= jump[i]
            p, next_shared = p + 1, signed(shared[p + 1, ROW])
        else:
            loss[own] = earlier + per_weight
    for i in range(unsigned(first_non_case), unsigned(after_cases)):
        result[i] += d_non_case[i]
    for i in range(unsigned(after_cases), unsigned(len(group))):
        result[i] = d_non_case[i] - weight[i] * loss[group[i]]

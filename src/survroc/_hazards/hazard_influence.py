"""The two sums that carry influence through a baseline hazard. Cox models need only the first.

`rows[starts[s]:starts[s + 1]]` are the rows of stratum s in time order. Events precede censorings
at a tied time, so the risk set of a censoring is the rest of its stratum. From `cuts[s]` on, a
stratum has only event-free subjects past the horizon, so no jump there matters.
"""

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, Rows


@kernel
def hazard_gradient(
    rows: Rows,
    starts: Array,
    cuts: Array,
    first_non_case: int,
    split: int,
    risk: Floats,
    d_case: Floats,
    d_non_case: Floats,
    d_hazard: Floats,
) -> None:
    """The derivative of a statistic in the baseline hazard's jump at each row.

    A jump raises the log weight of every later event by that subject's `risk`. Up to the horizon
    (rows before `split`) it raises the log weight of every event-free subject too.
    """
    for k in range(d_case.shape[0]):
        for s in range(len(starts) - 1):
            events = event_free = 0.0
            for j in rows[cuts[s] : starts[s + 1]]:
                event_free += risk[j] * d_non_case[k, j]
            for j in rows[starts[s] : cuts[s]][::-1]:
                d_hazard[k, j] = events + event_free if j < split else events
                events += risk[j] * d_case[k, j]
                if j >= first_non_case:
                    event_free += risk[j] * d_non_case[k, j]


@kernel
def hazard_influence(
    rows: Rows,
    starts: Array,
    cuts: Array,
    first_non_case: int,
    own: Floats,
    exposure: Floats,
    at_risk: Floats,
    d_case: Floats,
    d_non_case: Floats,
    d_hazard: Floats,
) -> None:
    """Turn derivatives in the hazard's jumps into derivatives in log subject weights, in place.

    A subject raises its own jump by `own`, and lowers each jump that it was at risk for by its
    `at_risk` times that jump's `exposure`. It also scales its own case and non-case weights.
    """
    for k in range(d_hazard.shape[0]):
        for s in range(len(starts) - 1):
            exposed = 0.0
            for j in rows[starts[s] : cuts[s]]:
                exposed += d_hazard[k, j] * exposure[j]
                through_g = d_hazard[k, j] * own[j] - at_risk[j] * exposed
                direct = d_case[k, j] + (d_non_case[k, j] if j >= first_non_case else 0.0)
                d_hazard[k, j] = through_g + direct
            for j in rows[cuts[s] : starts[s + 1]]:
                d_hazard[k, j] = d_non_case[k, j] - at_risk[j] * exposed

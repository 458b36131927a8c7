"""Run every cell, then run those that miss their target again, on fresh and more cohorts."""

from collections.abc import Sequence
from typing import NamedTuple

from joblib import Parallel, delayed

from validity.design import CELLS, TARGETS
from validity.simulation import Cell, Summaries

# Among hundreds of figures some miss by chance. The second run tells those from real misses.
SECOND_RUN_FACTOR = 3


class Results(NamedTuple):
    replicates: int
    first: dict[Cell, Summaries]
    second: dict[Cell, Summaries]


def run_study(replicates: int, jobs: int) -> Results:
    first = _run(CELLS, replicates, 0, jobs)
    doubtful = [cell for cell in TARGETS if misses(cell, first[cell])]
    return Results(replicates, first, _run(doubtful, SECOND_RUN_FACTOR * replicates, 1, jobs))


def misses(cell: Cell, summaries: Summaries) -> list[str]:
    return [label for label, summary in summaries.items() if TARGETS[cell].misses(summary.rate)]


def _run(cells: Sequence[Cell], replicates: int, seed: int, jobs: int) -> dict[Cell, Summaries]:
    found = Parallel(jobs, verbose=1)(delayed(cell.run)(replicates, seed) for cell in cells)
    return dict(zip(cells, found, strict=True))

"""The work on one block of columns, and how blocks go to threads, processes or a cluster."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice

import joblib
import numpy as np

from survroc._base.messages import Message
from survroc._base.threads import thread_count
from survroc._base.types import Array, Flags, Floats, boxed
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores, ScoreSet
from survroc._data.subjects import Cell
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import BLANK, add_note
from survroc._measures.measure import batches
from survroc._weights.study import Study
from survroc._workflows.scan.hazard_ratio import ByCox
from survroc._workflows.scan.rank_test import ByRanks
from survroc._workflows.scan.readers import Block, as_rows

# A way to judge complete markers, set up once from an analysis that has no scores.
Method = ByRanks | ByCox
# The arrays of a `ScanLedger` for some markers, each shaped (cells, markers, horizons).
Scanned = dict[str, Array]

_WAVE_PER_WORKER = 4
_INCOMPLETE = ("incomplete_marker", "incomplete: {count:,} missing value{count:s}")
_DROPPED = ("marker_gaps_dropped", "without the {count:,} row{count:s} in which it is missing")


class Scanner:
    """What all blocks share. `together`, if there are groups, has them as `within` strata."""

    def __init__(
        self,
        method: Callable[[Analysis], Method],
        analysis: Analysis,
        together: Analysis | None,
        drop_missing: bool,
    ) -> None:
        self._method, self._drop_missing = method, drop_missing
        self.apart, self._together = method(analysis), method(together) if together else None
        self._subjects = analysis.study.cohort.subjects

    def blank(self, markers: int) -> Scanned:
        landmarks = len(self._together.analysis.cells) if self._together else 0
        shape = len(self.apart.analysis.cells), markers, len(self.apart.analysis.times)
        found = {name: np.full(shape, value) for name, value in BLANK.items()}
        found["deviate"], found["note"] = np.full(shape, np.nan), np.full(shape, "", object)
        return found | {"across_groups": np.full((landmarks, *shape[1:]), np.nan)}

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Scanned:
        values, unreadable = as_rows(block)
        found = self.blank(len(values))
        found["note"][:] = unreadable[:, None]
        if np.isnan(values.min()):
            self._fill_despite_gaps(found, values.copy(), unreadable == "")
        else:
            self._fill(found, values, np.flatnonzero(unreadable == ""))
        return found

    def _fill_despite_gaps(self, found: Scanned, values: Floats, usable: Flags) -> None:
        missing, groups = np.isnan(values), self._group_rows()
        gaps = np.array([missing[:, rows].sum(axis=1) for rows in groups])
        if self._drop_missing:
            self._carry_forward(values)
            missing = np.isnan(values)
            self._fill(found, values, np.flatnonzero(usable & ~missing.any(axis=1)))
            for markers in _alike(missing):
                if scanner := self._among(~missing[markers[0]]):
                    scanner._fill(found, values, markers)
        else:  # A marker is made constant in a group where it has a gap, and scanned in the rest.
            for lost, rows in zip(gaps > 0, groups, strict=True):
                values[np.ix_(lost, rows)] = 0
            self._fill(found, values, np.flatnonzero(usable & ~gaps.all(axis=0)))
            for name in "estimate", "se", "deviate", "note":
                found[name][gaps > 0] = "" if name == "note" else np.nan
        scanned = (found["n_cases"] > 0) & self._drop_missing
        for count in np.unique(gaps[gaps > 0]).tolist():
            these = (gaps == count)[..., None]
            add_note(found["note"], these & scanned, Message(*_DROPPED, count=count))
            add_note(found["note"], these & ~scanned, Message(*_INCOMPLETE, count=count))

    def _fill(self, found: Scanned, values: Floats, markers: Array) -> None:
        for batch in batches(len(markers), 1, self.apart.markers_at_once):
            some = batch if len(markers) == len(values) else markers[batch]  # A slice is no copy.
            try:
                part = self.apart.scan(values[some])
                if self._together:
                    part["across_groups"] = pooled = self._together.deviates(values[some])
                    undefined = np.isnan(part["estimate"]) & np.isnan(part["deviate"])
                    pooled[undefined.reshape(-1, *pooled.shape).all(axis=0)] = np.nan
                for name, column in part.items():
                    found[name][:, some] = column
            except ConvergenceError as error:
                reason = Message("marker_failed", "undefined: {cause}", cause=error.args[0])
                found["note"][:, some] = boxed(reason)

    def _group_rows(self) -> list[Array]:
        """The rows of each cell's group. A group's cells, one for each landmark, are adjacent."""
        by, cells = self._subjects.by, len(self.apart.analysis.cells)
        groups = np.split(by.rows, by.starts[1:-1]) if by else [np.arange(self._subjects.size)]
        return [rows for rows in groups for _ in range(cells // len(groups))]

    def _carry_forward(self, values: Floats) -> None:
        """Dropping a visit leaves the value of the subject's visit before it in force."""
        if visits := self._subjects.visits:
            order = np.lexsort((visits._from, visits.subject.codes))
            is_first = np.diff(visits.subject.codes[order], prepend=-1) != 0
            places = np.arange(len(order)) * (is_first | ~np.isnan(values[:, order]))
            latest = order[np.maximum.accumulate(places, axis=1)]
            values[:, order] = np.take_along_axis(values, latest, axis=1)

    def _among(self, present: Flags) -> "Scanner | None":
        """The same scan of some rows. None if they leave nobody to scan."""

        def part_of(study: Study) -> Study | None:
            whole = study.cohort
            rows = np.sort(whole.order[present[whole.order] & (whole.weight > 0)])
            if not len(rows):
                return None
            cell, censoring = Cell(rows, whole.landmark), study.censoring
            cohort = Cohort(whole.subjects, cell, study.times, censoring._strata)
            scores = ScoreSet((Scores((), np.empty((0, cohort.size))),))
            return Study(cohort, scores, study.times, spec.cases, study.controls, censoring)

        def narrowed(method: Method) -> Analysis:
            return replace(method.analysis, cells=[c and part_of(c) for c in method.analysis.cells])

        spec = self.apart.analysis.spec
        analysis = narrowed(self.apart)
        if not analysis.studies:
            return None
        together = narrowed(self._together) if self._together else None
        return Scanner(self._method, analysis, together, drop_missing=False)


def _alike(missing: Flags) -> list[Array]:
    """The markers that have gaps, in sets that have them in the same rows."""
    patterns = defaultdict(list)
    for marker in np.flatnonzero(missing.any(axis=1)).tolist():
        patterns[missing[marker].tobytes()].append(marker)
    return list(map(np.array, patterns.values()))


def on_joblib(scanner: Scanner, blocks: Iterator[Block], n_jobs: int | None) -> Iterator[Scanned]:
    """Threads, unless the caller chose a backend. Blocks are read only as workers come free."""
    backend, configured = joblib.parallel.get_active_backend()
    streams = backend.supports_return_generator
    parallel = joblib.Parallel(
        n_jobs or configured or thread_count(None),
        prefer="threads",
        return_as="generator" if streams else "list",
        batch_size=1,
        max_nbytes=None,
    )
    # joblib would scatter a large argument to one Dask worker, and lose it with that worker. A task
    # without arguments stays with the scheduler, which can run it again elsewhere.
    yield from parallel(joblib.delayed(partial(scanner, each))() for each in blocks)


def on_dask(scanner: Scanner, blocks: Iterator[Block], n_jobs: int | None) -> Iterator[Scanned]:
    """Slices of a Dask array are scanned by Dask's scheduler, where their chunks are.

    Given every slice at once, Dask would hold all chunks that span many columns. So go in waves.
    """
    dask = import_module("dask")
    threads = thread_count(n_jobs)
    wave = _WAVE_PER_WORKER * max(threads, _cluster_threads())
    run = dask.delayed(Scanner.__call__)
    shared = dask.delayed(scanner, traverse=False)
    while tasks := [run(shared, each) for each in islice(blocks, wave)]:
        yield from dask.compute(*tasks, num_workers=threads)


def _cluster_threads() -> int:
    if "distributed" not in sys.modules:
        return 0
    try:
        return int(sum(sys.modules["distributed"].get_client().nthreads().values()))
    except ValueError:  # There is no client.
        return 0

"""The work on one block of columns, which is the same wherever it runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed
from survroc._data.scores import Scores, ScoreSet
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import BLANK, Ledger, add_note
from survroc._measures.measure import Measure, batches
from survroc._results.definitions import Definitions, define
from survroc._weights.study import Study
from survroc._workflows.scan.blocks import read_block
from survroc._workflows.scan.rank_test import RankTest
from survroc._workflows.scan.readers import Block
from survroc._workflows.scan.significance import needs_wald, no_further_than_wald

# The engine takes this many values at a time, which keeps its tables near the CPU.
_VALUES_AT_ONCE = 262_144
_CONSTANT = Message(
    "constant_marker", "constant: it cannot tell cases from controls here, so there is no test"
)


@dataclass
class Scanned:
    """The results of some markers. Arrays end in the axes (cells, markers, horizons).

    `numbers` stacks the arrays that `BLANK` names.
    """

    numbers: Floats
    deviate: Floats
    across_groups: Floats
    note: Array
    definitions: Definitions | None = None

    def put(self, markers: slice | Array, part: "Scanned") -> None:
        for name in ("numbers", "deviate", "across_groups", "note"):
            getattr(self, name)[..., markers, :] = getattr(part, name)
        self.definitions = self.definitions or part.definitions


class _Tested(NamedTuple):
    """An analysis without scores, and the test in each of its cells."""

    analysis: Analysis
    tests: list[RankTest | None]

    @classmethod
    def of(cls, analysis: Analysis) -> "_Tested":
        tests = [RankTest(study) if study else None for study in analysis.cells]
        return cls(analysis.using(n_jobs=1), tests)

    def scored(self, values: Floats) -> tuple[Analysis, Floats]:
        """The analysis of these markers, and their deviates by row of its ledger."""
        names = ("each marker",) * len(values)

        def with_markers(study: Study) -> Study:
            scores = Scores(names, values.take(study.cohort.order, axis=1, mode="clip"))
            return study.with_scores(ScoreSet((scores,)))

        analysis = self.analysis.with_studies(with_markers)
        deviate = np.full((len(self.tests), len(values), len(analysis.times)), np.nan)
        for place, (study, test) in enumerate(zip(analysis.cells, self.tests, strict=True)):
            if study and test:
                deviate[place] = test.deviates(study.scores.at(0))
        return analysis, deviate.reshape(-1, len(analysis.times))


class Scanner:
    """What all blocks share. `together`, if there are groups, has them as `within` strata."""

    def __init__(self, analysis: Analysis, together: Analysis | None, measure: Measure) -> None:
        self._apart, self._together = _Tested.of(analysis), together and _Tested.of(together)
        self._measure, self._needs_wald = measure, needs_wald(analysis)
        self._groups = analysis.study.cohort.subjects.by
        self.rows = sum(study.cohort.size for study in analysis.studies)
        censoring = analysis.spec.censoring
        self.one_at_a_time = censoring._uses_scores and not censoring._weighs_each_score

    def blank(self, markers: int) -> Scanned:
        analysis = self._apart.analysis
        shape = len(analysis.cells), markers, len(analysis.times)
        landmarks = len(self._together.tests) if self._together else 0
        return Scanned(
            np.multiply.outer(list(BLANK.values()), np.ones(shape)),
            np.full(shape, np.nan),
            np.full((landmarks, *shape[1:]), np.nan),
            np.full(shape, "", object),
        )

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Scanned:
        values, faults = read_block(block, self._groups)
        found = self.blank(len(values))
        # A group's cells, one for each landmark, are next to each other.
        faults = faults.repeat(len(found.note) // len(faults), axis=0)
        faulty = faults != ""
        for markers in self._batches(np.flatnonzero(~faulty.all(axis=0))):
            try:
                found.put(markers, self._scan(values[markers], found.definitions))
            except ConvergenceError as error:
                reason = Message("marker_failed", "undefined: {cause}", cause=error.args[0])
                found.note[:, markers] = boxed(reason)
        found.note[faulty] = faults[faulty][:, None]
        found.numbers[:2, faulty] = np.nan
        return found

    def _batches(self, usable: Array) -> Iterator[slice | Array]:
        rows = self.rows // len(self._apart.analysis.studies)
        for some in batches(len(usable), rows, 1 if self.one_at_a_time else _VALUES_AT_ONCE):
            first, last = usable[some.start], usable[some.stop - 1]
            # A slice takes the values without a copy.
            yield slice(first, last + 1) if last - first < some.stop - some.start else usable[some]

    def _scan(self, values: Floats, definitions: Definitions | None) -> Scanned:
        analysis, deviate = self._apart.scored(values)
        ledger = analysis.run(self._measure)
        undefined = np.isnan(ledger.estimate)
        constant = np.isnan(deviate) & ~undefined
        if constant.any():
            cautions, ledger.note[constant] = ledger.note.copy(), boxed(_CONSTANT)
            add_note(ledger.note, constant, cautions)
        deviate[undefined] = np.nan
        shape = len(analysis.cells), len(values), len(analysis.times)
        across_groups = self._across_groups(values).reshape(-1, *shape[1:])
        if self._together:
            across_groups[undefined.reshape(-1, *across_groups.shape).all(axis=0)] = np.nan
        return Scanned(
            np.reshape([getattr(ledger, name) for name in BLANK], (-1, *shape)),
            self._checked(deviate, ledger).reshape(shape),
            across_groups,
            ledger.note.reshape(shape),
            definitions or define(analysis),
        )

    def _across_groups(self, values: Floats) -> Floats:
        if not self._together:
            return np.empty(0)
        analysis, deviate = self._together.scored(values)
        return self._checked(deviate, analysis.run(self._measure)) if self._needs_wald else deviate

    def _checked(self, deviate: Floats, ledger: Ledger) -> Floats:
        if ledger.analysis.spec.inference is None:
            return deviate * np.nan
        return no_further_than_wald(deviate, ledger) if self._needs_wald else deviate


@dataclass(frozen=True, eq=False)
class Task:
    """A block with all that it needs.

    joblib would scatter a large argument to one Dask worker, and lose it with that worker. A task
    without arguments stays with the scheduler, which can run it again elsewhere.
    """

    scanner: Scanner
    block: Block

    def __call__(self) -> Scanned:
        return self.scanner(self.block)

"""The work on one block of columns, which is the same wherever it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.scores import Scores, ScoreSet
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.estimation import Estimation
from survroc._inference.notes import join_notes
from survroc._measures.auc import Auc
from survroc._weights.study import Study
from survroc._workflows.scan.blocks import read_block
from survroc._workflows.scan.permutation import PermutationTest
from survroc._workflows.scan.significance import exchangeable, wald
from survroc._workflows.scan.sources import Block, part_of

# The engine takes this many values at a time, which keeps its tables near the CPU.
_VALUES_AT_ONCE = 262_144
# Tests are set up once for all markers while they hold no more than this many subjects in all.
_KEPT_TEST_ROWS = 20_000_000
_CONSTANT = "constant: it cannot tell cases from controls here, so there is no test"


class Rows(NamedTuple):
    """Results for some markers. `numbers` stacks estimate, se, lower, upper and p-value."""

    numbers: Floats
    note: Array

    @classmethod
    def empty(cls, markers: int, horizons: int) -> "Rows":
        return cls(
            np.full((5, markers, horizons), np.nan), np.full((markers, horizons), "", object)
        )

    def put(self, where: slice | Array, rows: "Rows") -> None:
        self.numbers[:, where], self.note[where] = rows


class Scanner:
    """What all blocks share. `template` is the analysis of a stand-in marker."""

    @np.errstate(all="ignore")
    def __init__(self, template: Analysis) -> None:
        self.template, study = template, template.study
        self._exchangeable = exchangeable(study)
        self._tests: list[PermutationTest] = []
        shared = not study.censoring_uses_scores
        if shared and study.cohort.size * len(study.times) <= _KEPT_TEST_ROWS:
            self._tests = [PermutationTest(study.groups(h)) for h in range(len(study.times))]
        self._width = max(1, _VALUES_AT_ONCE // study.cohort.size) if shared else 1

    @np.errstate(all="ignore")
    def __call__(self, names: Sequence[str], block: Block) -> Rows:
        study = self.template.study
        rows = Rows.empty(len(names), len(study.times))
        for start in range(0, len(names), self._width):
            stop = start + self._width
            values, faults = read_block(part_of(block, start, stop), study.cohort.order)
            rows.note[start:stop] = faults[:, None]
            usable = np.flatnonzero(faults == "")
            if len(usable):
                kept = values if len(usable) == len(values) else values[usable]
                scores = Scores(tuple(names[start + k] for k in usable.tolist()), kept)
                rows.put(start + usable, self._measure(scores))
        return rows

    def _measure(self, scores: Scores) -> Rows:
        inference, level = self.template.inference, self.template.level
        study = self.template.study.with_scores(ScoreSet((scores,)))
        rows = Rows.empty(len(scores.names), len(study.times))
        try:
            estimation = Analysis(study, inference, level, n_jobs=1).run(Auc())
        except ConvergenceError as error:
            rows.note[:] = f"undefined: {error}"
            return rows
        p = self._permutation(study, estimation)
        note = estimation.notes()
        constant = np.isnan(p) & ~np.isnan(estimation.estimate)
        note[constant] = join_notes(_CONSTANT, note[constant])
        if inference is None:
            p[:] = np.nan
        elif not self._exchangeable:
            p = np.maximum(p, wald(estimation))
        rows.numbers[:] = estimation.estimate, estimation.se, *estimation.limits(level), p
        return Rows(rows.numbers, note)

    def _permutation(self, study: Study, estimation: Estimation) -> Floats:
        p = np.full(estimation.estimate.shape, np.nan)
        for h in np.flatnonzero(~np.isnan(estimation.estimate).all(axis=0)).tolist():
            test = self._tests[h] if self._tests else PermutationTest(study.groups(h))
            p[:, h] = test.p_values(study.scores.at(h), estimation.estimate[:, h])
        return p


@dataclass(frozen=True, eq=False)
class Task:
    """A block with all that it needs.

    joblib would scatter a large argument to one Dask worker, and lose it with that worker. A task
    without arguments stays with the scheduler, which can run it again elsewhere.
    """

    scanner: Scanner
    names: Sequence[str]
    block: Block

    def __call__(self) -> Rows:
        return self.scanner(self.names, self.block)

"""What any way of judging a batch of complete markers gives, and the way that goes by ranks."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed
from survroc._data.scores import Scores, ScoreSet
from survroc._inference.analysis import Analysis
from survroc._inference.corrections import FOLD_VARIANCE
from survroc._inference.ledger import BLANK, add_note
from survroc._inference.run import run
from survroc._measures.measure import Measure
from survroc._results.definitions import Definitions, define
from survroc._weights.study import Study
from survroc._workflows.scan.rank_test import RankTest
from survroc._workflows.scan.significance import needs_wald, no_further_than_wald

# A batch has about this many values, which keeps its tables near the CPU.
_VALUES_AT_ONCE = 262_144
_CONSTANT = Message(
    "constant_marker", "constant: it cannot tell cases from controls here, so there is no test"
)


class Scanned(dict[str, Array]):
    """The arrays of a `ScanLedger` for some markers, each shaped (cells, markers, horizons)."""

    definitions: Definitions | None = None

    @classmethod
    def blank(cls, analysis: Analysis, markers: int, landmarks: int = 0) -> Self:
        shape = len(analysis.cells), markers, len(analysis.times)
        found = cls({name: np.full(shape, value) for name, value in BLANK.items()})
        found["deviate"], found["note"] = np.full(shape, np.nan), np.full(shape, "", object)
        found["across_groups"] = np.full((landmarks, *shape[1:]), np.nan)
        return found

    def put(self, markers: slice | Array, part: "Scanned") -> None:
        for name, values in part.items():
            if len(values):
                self[name][:, markers] = values
        self.definitions = self.definitions or part.definitions


class Method(ABC):
    """It is set up once, from an analysis without scores. `values` have a row for each marker."""

    analysis: Analysis
    markers_at_once: int
    label: str
    scale: str
    chance: float | None

    @abstractmethod
    def scan(self, values: Floats, stated: Definitions | None) -> Scanned:
        """The estimates and tests, with their definitions unless those are `stated` already."""

    def deviates(self, values: Floats) -> Floats:
        """The tests alone, as signed normal deviates."""
        return self.scan(values, None)["deviate"]

    @abstractmethod
    def describe(self, stated: Definitions | None) -> Definitions:
        """The definitions of the whole scan, from any that `scan` gave."""

    def _with_tests(self, limits: str, test: str) -> str:
        if self.analysis.spec.inference is None:
            return "none"
        apart = " and ".join([*self.analysis.labels, "horizon"])
        test = f"two-sided p-values from {test}; Benjamini–Hochberg q-values within each {apart}"
        return Message("scan_inference", "{limits}; {test}", limits=limits, test=test)


class ByRanks(Method):
    """The engine's estimates of an AUC or a concordance, with the rank test."""

    def __init__(self, measure: Measure, analysis: Analysis) -> None:
        self._measure, self.analysis = measure, analysis.using(n_jobs=1)
        self.label, self.scale, self.chance = measure.label, measure.scale, measure.chance
        self._tests = [RankTest(study) if study else None for study in analysis.cells]
        self._needs_wald, studies = needs_wald(analysis), analysis.studies
        rows = sum(study.cohort.size for study in studies) // len(studies)
        # A censoring model that holds all the scores must see one marker at a time.
        refitted = analysis.spec.censoring._traits.scores == "together"
        self.markers_at_once = 1 if refitted else max(_VALUES_AT_ONCE // rows, 1)

    def scan(self, values: Floats, stated: Definitions | None) -> Scanned:
        analysis, tests = self._tested(values)
        ledger, deviate = run(analysis, self._measure), tests.reshape(-1, tests.shape[2])
        undefined = np.isnan(ledger.estimate)
        constant = np.isnan(deviate) & ~undefined
        if constant.any():
            cautions, ledger.note[constant] = ledger.note.copy(), boxed(_CONSTANT)
            add_note(ledger.note, constant, cautions)
        deviate[undefined | (analysis.spec.inference is None)] = np.nan
        if self._needs_wald:
            deviate[:] = no_further_than_wald(deviate, ledger)
        arrays = {name: getattr(ledger, name).reshape(tests.shape) for name in (*BLANK, "note")}
        found = Scanned(arrays, deviate=tests)
        found.definitions = stated or define(analysis)
        return found

    def deviates(self, values: Floats) -> Floats:
        return super().deviates(values) if self._needs_wald else self._tested(values)[1]

    def describe(self, stated: Definitions | None) -> Definitions:
        stated = stated or define(self.analysis)
        widened = ", widened for clusters" if self.analysis.study.cohort.cluster else ""
        test = f"a rank test within risk sets (saddlepoint tail{widened})"
        if self._needs_wald:
            test += " or a Wald test on the logit scale, whichever is larger"
        test += ", under the null that the marker is unrelated to the outcome"
        return replace(stated, inference=self._with_tests(stated.inference, test))

    def _tested(self, values: Floats) -> tuple[Analysis, Floats]:
        def with_markers(study: Study) -> Study:
            own = values.take(study.cohort.order, axis=1, mode="clip")
            return study.with_scores(ScoreSet((Scores(("each marker",) * len(values), own),)))

        analysis = self.analysis.with_studies(with_markers)
        deviate = np.full((len(self._tests), len(values), len(analysis.times)), np.nan)
        for place, (study, test) in enumerate(zip(analysis.cells, self._tests, strict=True)):
            if study and test:
                deviate[place] = test.deviates(study.scores.at(0))
        return analysis, deviate / (FOLD_VARIANCE**0.5 if analysis.study.cohort.folds else 1)

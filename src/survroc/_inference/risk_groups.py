"""An analysis whose cells are cut into risk groups, and the comparison of those groups."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from survroc._base.limits import ANALYSES, Limit
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._data.scores import Scores, ScoreSet
from survroc._data.subjects import Cell
from survroc._hazards.by_score import ByScore
from survroc._hazards.cox_fit import ConvergenceError
from survroc._hazards.dependence import any_dependence, censoring_on_rank
from survroc._hazards.group_tests import GroupComparison
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import Ledger
from survroc._measures.brier import EventShare, event_share
from survroc._measures.measure import Measure, Value
from survroc._weights.study import Study
from survroc._weights.weights import Weights

RISK_GROUPS = Limit(20, "risk groups", "For risk along the whole score, use {@calibration}.")
# The share of cohorts with independent censoring in which the default leaves Kaplan–Meier.
_TEST_LEVEL = 0.01

_NO_RATIO = Message(
    "no_hazard_ratio",
    "undefined: this group or the lowest has no events while the other is followed; merge groups",
)


class GroupRisk(Measure):
    """With Kaplan–Meier weights it is 1 − Kaplan–Meier, or the Aalen–Johansen estimate."""

    label = "Observed risk"
    scale = "loglog"  # With few left at risk, the logit's upper limit is too low.
    compares_scores = needs_cases = needs_controls = False
    undefined = EventShare.undefined

    def at(self, scores: Scores, weights: Weights) -> Value:
        return event_share(weights).at(weights)


@dataclass(frozen=True)
class RiskGroupAnalysis(Analysis):
    """Each cell of `whole` becomes one cell for each risk group.

    `cuts` is shaped (cells of `whole`, groups − 1), and ends in NaN where ties leave fewer groups.
    `follows_score` is whether censoring was found to, or None if the user chose its model.
    """

    whole: Analysis
    cuts: Floats
    follows_score: bool | None = None

    @classmethod
    def of(cls, whole: Analysis, cuts: Floats | None, count: int) -> "RiskGroupAnalysis":
        """`whole` has one score for all horizons. Without `cuts`, take `count` quantile groups."""
        found = [
            cuts if cuts is not None else quantile_cuts(study, count) if study else np.empty(0)
            for study in whole.cells
        ]
        count = 1 + max(map(len, found))
        ANALYSES.check(count * len(found))
        table = np.array([np.append(own, [np.nan] * (count - 1 - len(own))) for own in found])
        # Strata bear on the comparison alone, so that each curve is its group's own.
        subjects = copy(whole.study.cohort.subjects)
        subjects.within = None
        score = np.empty(subjects.size)
        cells: list[Study | None] = []
        for study, own in zip(whole.cells, table, strict=True):
            if study is None:
                cells += [None] * count
                continue
            order, landmark = study.cohort.order, study.cohort.landmark
            score[order], group = study.scores.at(0).values[0], _group_of_each(study, own)
            for g in range(count):
                rows = order[(group == g) & (study.weight > 0)]
                if not len(rows):
                    cells.append(None)
                    continue
                cohort = Cohort(
                    subjects, Cell(rows, landmark), whole.times, study.censoring._strata
                )
                scores = ScoreSet((Scores(whole.names, cohort.take(score)[None]),))
                definitions = study.cases, study.controls, study.censoring
                cells.append(Study(cohort, scores, whole.times, *definitions))
        labels = {
            "subgroup" if name == "group" else name: Factor(each.codes.repeat(count), each.levels)
            for name, each in whole.labels.items()
        }
        labels["group"] = Factor(np.tile(np.arange(count), len(table)), range(1, count + 1))
        return cls(whole.spec, cells, labels, whole.names, whole.times, whole, table)

    @property
    def count(self) -> int:
        return self.labels["group"].count

    @lazy
    def comparisons(self) -> list[GroupComparison | None]:
        """One for each cell of `whole` that has subjects."""
        return [
            GroupComparison(study.cohort, _group_of_each(study, own), self.count) if study else None
            for study, own in zip(self.whole.cells, self.cuts, strict=True)
        ]

    def with_default_censoring(self) -> "RiskGroupAnalysis":
        """Kaplan–Meier stays unless it is shown to be biased. `ByScore` then serves all groups."""

        def statistics(first: int) -> Iterator[float]:
            for study in filter(None, self.cells[first : first + self.count]):
                rank = study.scores.at(0).quantile(0, study.weight)
                yield from censoring_on_rank(study.cohort, rank)

        def by_score(of: Study) -> Study:
            return Study(of.cohort, of.scores, of.times, of.cases, of.controls, ByScore())

        families = (list(statistics(first)) for first in range(0, len(self.cells), self.count))
        found = any_dependence(families, _TEST_LEVEL)
        cells = [study and by_score(study) for study in self.cells] if found else self.cells
        return replace(self, cells=cells, follows_score=found)

    @property
    def is_plain(self) -> bool:
        """Whether the risks are 1 − Kaplan–Meier, or the Aalen–Johansen estimate."""
        model = self.study.censoring
        return isinstance(model, KaplanMeier) and not model._has_columns

    def has_curve(self, cell: int) -> bool:
        if study := self.cells[cell]:
            with suppress(ConvergenceError):  # The group's risks have a note that says so.
                study.fit(0)
                return True
        return False

    def at_risk(self, cell: int, times: Floats) -> Array:
        """The number of subjects with entry < time ≤ exit."""
        if (study := self.cells[cell]) is None:
            return np.zeros(len(times), int)
        cohort = study.cohort
        count = cohort.size - cohort.time.searchsorted(times)
        if cohort.entry is not None:
            late = np.sort(cohort.entry[cohort.entry > 0])
            count -= len(late) - late.searchsorted(times)
        return count

    def risks_at(self, cell: int, times: Floats) -> Ledger:
        """One cell's risk at other times. Its limits never wait for a bootstrap."""
        study = self.cells[cell]
        if study:
            definitions = study.cases, study.controls, study.censoring
            study = Study(study.cohort, study.scores, times, *definitions)
        spec = replace(self.spec, inference=self.spec.inference and "influence")
        return Analysis(spec, [study], {}, self.names, times).run(GroupRisk())


def quantile_cuts(study: Study, count: int) -> Floats:
    """The least scores at or below which lie 1 / count, 2 / count, ... of the weight.

    Tied scores stay together, and a score with few values gets a group for each.
    """
    score = study.scores.at(0)
    weight = np.bincount(score.ranks().rank[0], study.weight)
    values, share = score.thresholds[1:][weight > 0], weight[weight > 0].cumsum() / weight.sum()
    if len(values) <= count:
        return values[:-1]
    places = share.searchsorted(np.arange(1, count) / count - 1e-10)
    return np.asarray(values[np.unique(places.clip(max=len(values) - 2))])


def _group_of_each(study: Study, cuts: Floats) -> Array:
    score = study.scores.at(0)
    return np.asarray(score.comparable(0, cuts[~np.isnan(cuts)]).searchsorted(score.values[0]))


def split_behind(risks: Ledger) -> list[RiskGroupAnalysis]:
    """The analysis of these risks, or that of each imputation."""
    analyses = [each.analysis for each in risks.members or [risks]]
    return [each for each in analyses if isinstance(each, RiskGroupAnalysis)]


def reason_for_censoring(splits: list[RiskGroupAnalysis]) -> str:
    """Why the default is what it is, as a clause to follow its name. Empty if the user chose."""
    if all(each.follows_score is None for each in splits):
        return ""
    found = sum(bool(each.follows_score) for each in splits)
    some = f" in {found} of {len(splits)} imputations, while the rest kept Kaplan–Meier"
    return (
        f", since a test found {'no clear ' * (not found)}dependence of censoring on the "
        f"score inside the groups (p {'<' if found else '≥'} {_TEST_LEVEL})"
    ) + some * (0 < found < len(splits))


def hazard_ratios(risks: Ledger) -> Ledger:
    """For `Ledger.derive`: each group but the lowest against the lowest."""
    (split,) = split_behind(risks)
    nobody = np.full((2, split.count - 1), np.nan)
    found = [each.log_hazard_ratios() if each else nobody for each in split.comparisons]
    value, se = np.concatenate(found, axis=1)[:, :, None]
    if split.spec.inference is None:
        se = se * np.nan
    rows = np.flatnonzero(risks.labels["group"].codes > 0)
    ones, counts = np.ones(value.shape), np.zeros(value.shape, int)
    return Ledger(
        analysis=split,
        labels={name: label.take(rows) for name, label in risks.labels.items()},
        times=np.array([np.inf]),
        scale=np.full(len(rows), "log"),
        estimate=np.exp(value),
        se=np.exp(value) * se,
        denominator=ones,
        note=np.where(np.isnan(value), boxed(_NO_RATIO), boxed("")),
        n_cases=counts,
        n_controls=counts,
        freedom=ones * np.inf,
        stretch=ones,
    )

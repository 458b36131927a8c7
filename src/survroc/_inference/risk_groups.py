"""An analysis whose cells are cut into risk groups, and the comparison of those groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy

from survroc._base.limits import ANALYSES, Limit
from survroc._base.messages import Message, bad_value
from survroc._base.types import Array, Floats, boxed, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._data.scores import Scores, ScoreSet
from survroc._data.subjects import Cell
from survroc._data.surv import EVENT
from survroc._hazards.by_score import ByScore
from survroc._hazards.censoring import Censoring
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._hazards.group_tests import GroupComparison, Surplus, log_rank_at_each_cut
from survroc._inference.analysis import Analysis
from survroc._inference.corrections import FOLD_VARIANCE
from survroc._inference.distributions import pooled_wald
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.run import run
from survroc._measures.measure import Measure, Value
from survroc._measures.probabilities import EventShare, event_share
from survroc._weights.study import OnDemand, Study, on_demand
from survroc._weights.weights import Weights

RISK_GROUPS = Limit(20, "risk groups", "For risk along the whole score, use {@calibration}.")
# Each side of a cut that a search tries has at least this share of the subjects.
_LEAST_SHARE = 0.1

_NO_RATIO = Message(
    "no_hazard_ratio",
    "undefined: this group or the lowest has no events while the other is followed; merge groups",
)
_PAST_CURVES = Message(
    "groups_past_curves",
    "The predicted curves end before the latest of {@times}, whose risks make the groups. "
    "Use earlier horizons, or pass one risk for each subject.",
)
OPTIMISTIC = Message(
    "searched_cut", "optimistic: the cut was chosen to make the groups differ as much as possible"
)


class GroupRisk(Measure):
    """With Kaplan–Meier weights it is 1 − Kaplan–Meier, or the Aalen–Johansen estimate."""

    label = "Observed risk"
    scale = "loglog"  # With few left at risk, the logit's upper limit is too low.
    compares_scores = needs_cases = needs_controls = False
    undefined = EventShare.undefined

    def at(self, scores: Scores, weights: Weights) -> Value:
        return event_share(weights).at(weights)


class Rule(NamedTuple):
    """How so many `groups` are cut: at the `given` scores, at the `best` cut, or at quantiles."""

    groups: int
    given: tuple[float, ...] | None = None
    best: bool = False


class Division:
    """One cell's subjects, cut into groups. `whole` is its study, or None if it has no subjects.

    Attributes
    ----------
    cuts : ndarray
        Scores or, if `in_folds`, shares of each fold. Ties can leave fewer than the rule asks for.
    tried : ndarray
        The share of the subjects below each cut that a search tried.
    n, n_events, predicted : ndarray
        For each group. `predicted` has its mean score at each horizon, or NaN if that is no risk.
    """

    def __init__(self, whole: Any, rule: Rule, horizons: int) -> None:
        self.whole, self.in_folds = whole, False
        self.cuts, self.tried = np.array(rule.given or ()), np.empty(0)
        self.n = self.n_events = np.zeros(rule.groups, int)
        self.predicted = np.full((rule.groups, horizons), np.nan)
        if whole is None:
            return
        if whole.scores.absent is not None and whole.scores.absent[0, whole.times.argmax()]:
            raise ValueError(_PAST_CURVES)
        cohort, weight = whole.cohort, whole.weight
        # Folds need not share a scale, but a score with a value for each group is a label already.
        if cohort.folds and not rule.given:
            self.in_folds = len(self.score.thresholds) - 1 > rule.groups
        if rule.best:
            self.cuts, self.tried = _best_cut(cohort, self.score)
        elif self.in_folds:
            self.cuts = np.arange(1, rule.groups) / rule.groups
        elif not rule.given:
            self.cuts = quantile_cuts(self.score, weight, rule.groups)
        total = partial(np.bincount, self.group_of_each(), minlength=rule.groups)
        self.n = total(weight > 0).astype(int)
        self.n_events = total((weight > 0) & (cohort.status == EVENT))
        risks = [layer.values[0] for layer in whole.scores.layers]
        if len(risks) == horizons and all(0 <= each.min() <= each.max() <= 1 for each in risks):
            with np.errstate(invalid="ignore"):
                self.predicted = np.transpose([total(weight * r) / total(weight) for r in risks])

    @property
    def score(self) -> Scores:
        """That at the latest horizon or, `in_folds`, each subject's mid-rank within its fold."""
        whole = self.whole
        score: Scores = whole.scores.at(int(whole.times.argmax()))

        def ranked() -> Scores:
            share = score.quantile(0, whole.weight, whole.cohort.folds)
            return Scores(score.names, share.astype(np.float32).astype(float)[None], score.names)

        return score.kept("within folds", ranked) if self.in_folds else score

    def group_of_each(self) -> Array:
        return np.asarray(self.score.comparable(0, self.cuts).searchsorted(self.score.values[0]))

    def study_of(self, group: int, censoring: Censoring) -> Study:
        whole, score = self.whole, self.score
        own = np.flatnonzero((self.group_of_each() == group) & (whole.weight > 0))
        # Strata bear on the comparison alone, so that each curve is its group's own.
        subjects = shallow_copy(whole.cohort.subjects, within=None)
        cell = Cell(whole.cohort.order[own], whole.cohort.landmark)
        cohort = Cohort(subjects, cell, whole.times, censoring._strata)
        scores = ScoreSet((Scores(score.names, score.values[:, own[cohort.place_in_cell]]),))
        return Study(cohort, scores, whole.times, whole.cases, whole.controls, censoring)

    def p_of_dependence(self) -> float:
        """The test of whether censoring follows the score inside the groups."""
        test = DependenceTest.of_leaving(self.whole.cohort)
        return test.p_value(self.score.quantile(0, self.whole.weight), within=self.group_of_each())

    @property
    def comparison(self) -> GroupComparison:
        def build() -> GroupComparison:
            return GroupComparison(self.whole.cohort, self.group_of_each(), len(self.n))

        return self.score.kept(GroupComparison, build)

    @property
    def test(self) -> str:
        if not self.whole:
            return "log-rank"
        name = "Gray" if self.whole.cohort.has_competing else "log-rank"
        return name + ", robust" * self.comparison.robust

    def surplus(self) -> Surplus:
        if not self.whole:
            return Surplus(self.n * np.nan, np.outer(self.n, self.n) * np.nan)
        difference, covariance = self.comparison.surplus()
        return Surplus(difference, covariance * (FOLD_VARIANCE if self.whole.cohort.folds else 1))


@dataclass(frozen=True)
class RiskGroupAnalysis(Analysis):
    """Each cell of `whole` has a division, and becomes one cell for each risk group.

    `follows_score` is whether censoring was found to, or None if the user chose its model.
    """

    whole: Analysis
    rule: Rule
    divisions: list[Division]
    follows_score: bool | None

    @classmethod
    def of(cls, whole: Analysis, rule: Rule, default_censoring: bool) -> "RiskGroupAnalysis":
        """By default Kaplan–Meier stays, unless it is shown to be biased in some group."""
        ANALYSES.check(rule.groups * len(whole.cells))
        divisions = [Division(study, rule, len(whole.times)) for study in whole.cells]
        if not rule.given and max(np.count_nonzero(each.n) for each in divisions) < 2:
            where = " within each fold" * bool(whole.study.cohort.folds)
            where += ", or nearly so" * rule.best
            text = "{@score} has one value{where}, so it makes no groups. Give a score that varies."
            raise bad_value(text, where=where)
        censoring, follows = whole.study.censoring, None
        if default_censoring:
            p_values = np.array([each.p_of_dependence() for each in divisions if each.whole])
            # Landmarks share their subjects, so the cells share out the level.
            if follows := bool((p_values * np.isfinite(p_values).sum() < LEVEL).any()):
                censoring = ByScore()._read(whole.study.cohort.subjects)

        count = 1 + max(len(each.cuts) for each in divisions)
        labels = {
            "subgroup" if name == "group" else name: Factor(each.codes.repeat(count), each.levels)
            for name, each in whole.labels.items()
        }
        labels["group"] = Factor(np.tile(np.arange(count), len(divisions)), range(1, count + 1))
        groups = list(product(divisions, range(count)))
        builders = [partial(each.study_of, group, censoring) for each, group in groups]
        sizes = [int(each.n[group]) for each, group in groups]
        if isinstance(whole.study, OnDemand):
            cells = on_demand(builders, sizes)
        else:
            cells = [build() if n else None for build, n in zip(builders, sizes, strict=True)]
        return cls(
            whole.spec, cells, labels, whole.names, whole.times, whole, rule, divisions, follows
        )

    @property
    def count(self) -> int:
        return self.labels["group"].count

    def of_each_group(self, field: str) -> Array:
        """A field of `Division`, for the groups of all the cells."""
        return np.concatenate([getattr(each, field)[: self.count] for each in self.divisions])

    @property
    def is_plain(self) -> bool:
        """Whether the risks are 1 − Kaplan–Meier, or the Aalen–Johansen estimate."""
        traits = self.study.censoring._traits
        stratified = traits.columns or self.study.cohort.surv._cohort is not None
        return traits.method == "product limit" and not (traits.uses_scores or stratified)


def at_risk(study: Study | None, times: Floats) -> Array:
    """The number of subjects with entry < time ≤ exit."""
    if study is None:
        return np.zeros(len(times), int)
    cohort = study.cohort
    count = cohort.size - cohort.time.searchsorted(times)
    if cohort.entry is not None:
        late = np.sort(cohort.entry[cohort.entry > 0])
        count -= len(late) - late.searchsorted(times)
    return np.asarray(count)


def risks_at(risks: Ledger, cell: int, times: Floats) -> Ledger:
    """One group's risk at other times. Its limits never wait for a bootstrap."""
    split, own = risks.analysis, risks.analysis.cells[cell]
    assert own
    study = Study(own.cohort, own.scores, times, own.cases, own.controls, own.censoring)
    spec = replace(split.spec, inference=split.spec.inference and "influence")
    return run(Analysis(spec, [study], {}, split.names, times), GroupRisk())


def quantile_cuts(score: Scores, weight: Floats, count: int) -> Floats:
    """The least scores at or below which lie 1 / count, 2 / count, ... of the weight.

    Tied scores stay together, and a score with few values gets a group for each.
    """
    tied = np.bincount(score.ranks().rank[0], weight)
    values, share = score.thresholds[1:][tied > 0], tied[tied > 0].cumsum() / tied.sum()
    if len(values) <= count:
        return values[:-1]
    places = share.searchsorted(np.arange(1, count) / count - 1e-10)
    return np.asarray(values[np.unique(places.clip(max=len(values) - 2))])


def _best_cut(cohort: Cohort, score: Scores) -> tuple[Floats, Floats]:
    """The cut, if any lies in the middle of the score, and the share below each that was tried."""
    rank = score.ranks().rank[0].astype(np.intp)
    weight = np.bincount(rank, cohort.weight)
    share = weight.cumsum() / weight.sum()
    tried = np.flatnonzero((weight > 0) & (np.abs(share - 0.5) <= 0.5 - _LEAST_SHARE + 1e-10))
    best = tried[[log_rank_at_each_cut(cohort, rank)[tried].argmax()]] if len(tried) else tried
    return score.thresholds[1:][best], share[tried]


def split_behind(risks: Ledger) -> list[RiskGroupAnalysis]:
    """The analysis of these risks, or that of each imputation."""
    analyses = [each.analysis for each in risks.members or [risks]]
    return [each for each in analyses if isinstance(each, RiskGroupAnalysis)]


def reason_for_censoring(splits: list[RiskGroupAnalysis]) -> str:
    """Why the default is what it is, as a clause to follow its name. Empty if the user chose."""
    if all(each.follows_score is None for each in splits):
        return ""
    found = sum(bool(each.follows_score) for each in splits)
    members = "repeats" if splits[0].spec.repeats > 1 else "imputations"
    some = f" in {found} of {len(splits)} {members}, while the rest kept Kaplan–Meier"
    return (
        f", since a test found {'no clear ' * (not found)}dependence of censoring on the "
        f"score inside the groups (p {'<' if found else '≥'} {LEVEL})"
    ) + some * (0 < found < len(splits))


def compare_groups(cell: Sequence[Division], repeats: bool) -> tuple[float, int, float]:
    """One cell's chi-squared statistic, df and p-value, from its data set or from each of several.

    Imputations pool the surplus itself, as they would a model's coefficients. Pooling only their
    statistics would lose its direction, and with few imputations nearly all power.
    """
    members = [each.surplus() for each in cell]
    m, directions = len(members), [each.directions() for each in members]
    if not all(each.size for each in directions):
        return np.nan, max(each.shape[1] for each in directions), np.nan
    differences = np.array([each.difference for each in members])
    if m == 1 or repeats:  # Repeats have the same subjects, and nothing is missing.
        squares = [np.square(d @ own).sum() for d, own in zip(differences, directions, strict=True)]
        statistic, df = float(np.mean(squares)), max(each.shape[1] for each in directions)
        return statistic, df, float(scipy.special.chdtrc(df, statistic))
    within = np.mean([each.covariance for each in members], axis=0)
    standard = differences @ Surplus(differences.mean(axis=0), within).directions()
    df, between = standard.shape[1], (1 + 1 / m) * np.atleast_2d(np.cov(standard.T))
    ratio, _, p_value = pooled_wald(standard.mean(axis=0), np.eye(df), between, m)
    return ratio * df, df, p_value


def hazard_ratios(risks: Ledger) -> Ledger:
    """Each group but the first, against the lowest group that has events in every data set."""
    splits = split_behind(risks)
    events = np.min([each.of_each_group("n_events") for each in splits], axis=0)
    references = (events.reshape(-1, splits[0].count) > 0).argmax(axis=1).tolist()
    return risks.derive(partial(_against, references=references))


def _against(risks: Ledger, references: list[int]) -> Ledger:
    (split,) = split_behind(risks)
    found = np.full((len(references), 2, split.rule.groups), np.nan)
    note = np.full((len(references), split.count), "", object)
    for cell, (division, reference) in enumerate(zip(split.divisions, references, strict=True)):
        if division.whole:
            found[cell] = division.comparison.log_hazard_ratios(reference)
            if division.whole.cohort.folds and split.spec.repeats == 1:
                found[cell, 1] *= np.sqrt(FOLD_VARIANCE)
        if reference:
            text = "group {group} is the reference, as no lower group has events"
            note[cell] = boxed(Message("other_reference", text, group=reference + 1))
            found[cell, 0, reference] = 0
    rows = np.flatnonzero(risks.labels["group"].codes > 0)
    value, se = found[:, :, 1 : split.count].swapaxes(0, 1).reshape(2, -1, 1)
    note = np.where(np.isnan(value), boxed(_NO_RATIO), note.reshape(-1, 1)[rows])
    add_note(note, split.rule.best & ~np.isnan(value), OPTIMISTIC)
    subjects = split.whole.study.cohort.subjects
    first_landmark = 0 if subjects.landmarks is None else subjects.landmarks.min()
    return Ledger(
        analysis=split,
        labels={name: label.take(rows) for name, label in risks.labels.items()},
        times=subjects.surv.time.max(keepdims=True) - first_landmark,
        scale=np.full(len(rows), "log"),
        estimate=np.exp(value),
        se=np.exp(value) * (se if split.spec.inference else np.nan),
        note=note,
        n_cases=risks.n_cases[rows, :1],
        n_controls=risks.n_controls[rows, :1],
    )

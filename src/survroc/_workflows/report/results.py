"""The results that make up a report, before any of them is put into words or drawn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from survroc._api.discrimination import auc, risk_groups
from survroc._api.imputations import pool_imputations
from survroc._api.prepare import Options, prepare
from survroc._api.risks import brier, calibration, net_benefit
from survroc._api.up_to_tau import concordance
from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.scores import Scores
from survroc._data.subjects import in_cohorts
from survroc._data.surv import EVENT, Surv
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.risk_groups import quantile_cuts
from survroc._measures.auc import Auc
from survroc._results.calibration import Calibration
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._results.follow_up import FollowUp
from survroc._results.risk_groups import RiskGroups
from survroc._results.thresholds import DecisionCurve
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.diagnose import diagnose
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.diagnostics.result import Diagnostics
from survroc._workflows.report.thresholds import round_equivalent, roundest, thresholds
from survroc._workflows.report.wording import Wording, defined_times

# With more scores than this, each is compared with the first alone.
_MOST_IN_ALL_PAIRS = 4
_TIMES_ON_CURVE = 24
_DECISION_STEPS = 40
# More subgroups than this get the AUC alone, as each would need regressions of its own.
_MOST_CALIBRATED = 100
# The page lists this many subgroups. A small one's row could describe one person, and its label
# could name them.
MOST_GROUPS, LEAST_SUBJECTS = 30, 10
# Each group's test of its follow-up takes a pass through the whole cohort.
_MOST_TESTED = 100
# Options that other measures do without: these two define the AUC's cases and controls, and a risk
# is judged against its own subject, whatever the strata.
_NOT_AUC: Any = {"cases": None, "controls": None}
_OF_RISKS: Any = _NOT_AUC | {"within": None}
T = TypeVar("T")


class Sample(NamedTuple):
    """One data set. A matrix among its `scores` has a column for each of the sorted horizons."""

    surv: Surv
    scores: Mapping[str, Any]
    options: Options

    def totals(self) -> list[float]:
        """Imputations are put in this order, so that their numbering can change nothing."""
        arrays = [self.surv.status, self.surv.time, *self.scores.values()]
        return [float(each.sum()) for each in arrays if isinstance(each, np.ndarray)]

    def with_own_censoring(self, horizon: float) -> "Sample":
        """If a test shows that the groups of `by` differ in follow-up, each gets its own censoring.

        Otherwise the whole cohort's figures are just those that it has without `by`.
        """
        if (by := self.options.get("by")) is None:
            return self
        marks = self.options.get("landmarks")
        apart = in_cohorts(self.surv, by, horizon + (marks.at[-1] if marks else 0))
        if apart._cohort is None:
            return self
        cohort = Cohort.of(self.surv, self.options.get("weights"))
        codes, test = cohort.take(apart._cohort), DependenceTest.of_leaving(cohort)
        tested = np.unique(codes)[:_MOST_TESTED]
        differs = (test.p_value(1.0 * (codes == each)) < LEVEL / len(tested) for each in tested)
        return self._replace(surv=apart) if any(differs) else self


def _as_one(results: list[T]) -> T:
    """The result of the only sample, or else those of the imputations pooled."""
    return pool_imputations(results) if len(results) > 1 else results[0]


@dataclass(frozen=True, eq=False)
class RiskResults:
    """How good the predicted risks for one horizon are, as probabilities.

    `threshold` is the risk at which the summary table gives the net benefit.
    """

    time: float
    brier: BrierEstimates
    calibration: Calibration
    net_benefit: DecisionCurve
    threshold: float

    @property
    def null_brier(self) -> Estimates:
        return self.brier.null()

    @property
    def ipa(self) -> Estimates:
        return self.brier.ipa()


class Results:
    """Several `samples` are imputations, which every result pools. `Report` lists the attributes.

    Higher is worse in all their scores. `risks` has the names of each horizon's risks, and `omit`
    the keys of the sections left out.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        times: Floats,
        wording: Wording,
        risks: Mapping[float, list[str]],
        threshold: float | None,
        cuts: Mapping[str, Floats],
        omit: Collection[str],
    ) -> None:
        self._wording, self._risk_names, self._cuts, self._omit = wording, risks, cuts, omit
        self._times = times
        in_order = sorted(samples, key=Sample.totals)
        self._samples = [each.with_own_censoring(times[-1]) for each in in_order]
        landmarks, self._landmark_calibration = self._break_down("landmarks")
        self._landmark = _main_landmark(landmarks[0]) if landmarks else None
        self._analyses = self._each(prepare, times)
        cohort, names = self._analyses[0].study.cohort, wording.scores
        self._follow_up = FollowUp.of(cohort.subjects)

        self.auc = area = _as_one([Estimates._of(each, Auc()) for each in self._analyses])
        self._defined = defined = defined_times(area)
        self.definitions, self.lower_is_worse = area.definitions, wording.lower_is_worse
        self.integrated = area.integrated() if len(defined) > 1 else None
        reference = names[0] if len(names) > _MOST_IN_ALL_PAIRS else None
        self.contrasts = area.contrasts(reference) if len(names) > 1 else None
        self.over_time = self._over_time() if defined and "over-time" not in omit else None
        self.concordance = self._concordances() if defined else ()
        self.risks = tuple(self._judge_risks(time, threshold) for time in risks)
        has_groups = defined and not (cohort.is_start_stop or "risk-groups" in omit)
        self.risk_groups = self._risk_groups() if has_groups else {}
        self.subgroups = () if "subgroups" in omit else self._break_down("by")[0]
        self.landmarks = () if "landmarks" in omit else landmarks
        has_cutoffs = defined and not (cohort.parts or samples[1:] or "cutoffs" in omit)
        self._thresholds = thresholds(area, self.lower_is_worse) if has_cutoffs else None
        self.cutoffs = self._thresholds.cutoffs if self._thresholds else None
        plain = self._pooled(_marginal_auc, times, censoring=KaplanMeier())
        same = np.allclose(plain.estimate, area.estimate, rtol=0, atol=1e-9, equal_nan=True)
        self._marginal = None if same else plain

        self.diagnostics, self.findings = self._check()
        main = [f for f in self.findings if f.group is None and f.landmark == self._landmark]
        self._main_findings, self._main_time = main, main_time(area, main, risks)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"A report cannot be changed, so its {name!r} cannot be set.")
        super().__setattr__(name, value)

    @property
    def _analysed(self) -> FollowUp:
        """That of the subjects behind the main results, counted from their landmark."""
        if self._landmark is None:
            return self._follow_up
        cohort = self._analyses[0].study.cohort
        surv = cohort.subjects.surv[cohort.order]
        return FollowUp(surv._with(time=surv.time - self._landmark, entry=None))

    def _each(
        self, measure: Callable[..., T], times: Any, names: Any = (), apart: str = "", **own: Any
    ) -> list[T]:
        """A function of the library in each sample, on all scores or on some `names`.

        Named scores are taken at the last of `times`, and `own` options replace the report's.
        A result is for all groups together and one landmark, unless "by" or "landmarks" is `apart`.
        """
        found, last = [], self._times.searchsorted(np.max(times))
        for surv, scores, shared in self._samples:
            options: Any = {**shared, **own}
            if apart != "by":
                options["by"] = None
            if apart != "landmarks" and self._landmark is not None:
                options["landmarks"] = replace(options["landmarks"], at=[self._landmark])
            matrices = {n: x[:, last] for n, x in scores.items() if getattr(x, "ndim", 1) == 2}
            named = {name: matrices.get(name, scores[name]) for name in names}
            found.append(measure(surv, named or scores, times, **options))
        return found

    def _pooled(self, measure: Callable[..., T], *given: Any, **own: Any) -> T:
        return _as_one(self._each(measure, *given, **own))

    def _break_down(self, option: str) -> tuple[tuple[Estimates, ...], dict[float, Calibration]]:
        """For each group or landmark: the AUC, then each horizon's O/E, slope and Brier score.

        The calibration behind those comes second.
        """
        if self._samples[0].options.get(option) is None:
            return (), {}
        found, fits = [self._pooled(auc, self._times, apart=option)], {}
        if len(found[0].names) <= _MOST_CALIBRATED * len(self._wording.scores):
            for time, names in self._risk_names.items():
                of: Any = partial(self._pooled, times=time, names=names, apart=option, **_OF_RISKS)
                fits[time] = of(calibration)
                found += [fits[time].observed_expected, fits[time].slope, of(brier)]
        return tuple(found), fits

    def _over_time(self) -> Estimates:
        """The AUC at the chosen horizons, and on a grid from when there are enough cases.

        Matrices of scores, coarse curves and given weights are known at the horizons alone.
        """
        scores, cohort = self._samples[0].scores.values(), self._analyses[0].study.cohort
        sparse = any(x._steps_assumed if isinstance(x, Curves) else x.ndim == 2 for x in scores)
        if sparse or not self._analyses[0].spec.censoring._traits.any_time:
            return self.auc
        last = self._defined[-1]
        events = cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)]
        start = min(max(events[:FEW][-1], last / _TIMES_ON_CURVE), self._defined[0])
        grid = np.linspace(max(start, events[0]), last, _TIMES_ON_CURVE)
        return self._pooled(auc, np.union1d(grid, self._defined))

    def _concordances(self) -> tuple[Estimates, ...]:
        """Uno's C takes the default weights where the chosen ones exist at the horizons alone."""

        def measure(surv: Surv, scores: Any, tau: float, **options: Any) -> Estimates:
            return concordance(surv, scores, tau=tau, **options | _NOT_AUC)

        any_time = self._analyses[0].spec.censoring._traits.any_time
        censoring = self._samples[0].options.get("censoring") if any_time else None
        of = partial(self._pooled, measure, self._defined[-1], self.auc.names)
        return of(censoring=censoring), of(method="harrell", censoring=None)

    def _judge_risks(self, time: float, threshold: float | None) -> RiskResults:
        names = self._risk_names[time]
        of: Any = partial(self._pooled, times=time, names=names, **_OF_RISKS)
        if threshold is None:
            # At the observed risk, treating everyone and treating nobody are equally good.
            risk = of(net_benefit, thresholds=[0]).treat_all[0]
            threshold = roundest(0.9 * risk, min(1.1 * risk, 1)) if 0 < risk < 1 else 0.5
        risks = np.concatenate([self._values(name, time) for name in names])
        # Above nearly all the risks nobody is treated, so the curve stops there.
        high = max(float(np.quantile(risks, 0.99)), threshold, 1e-6)
        step = roundest(high / _DECISION_STEPS, 1.5 * high / _DECISION_STEPS)
        grid = np.union1d((step * np.arange(np.ceil(high / step) + 1)).round(12), [threshold])
        curve = of(net_benefit, thresholds=grid[grid < 1])
        return RiskResults(time, of(brier), of(calibration), curve, threshold)

    def _values(self, name: str, time: float) -> Floats:
        """A score of the subjects analysed, in all the imputations together."""
        k, h = self.auc.names.index(name), int(self.auc.times.searchsorted(time))
        studies = (each.study for each in self._analyses)
        return np.concatenate([x.scores.at(h).values[k][x.cohort.weight > 0] for x in studies])

    def _risk_groups(self) -> dict[str, RiskGroups]:
        """For each score that varies. Imputations share their cuts."""
        options, spec, found = dict(_NOT_AUC), self._analyses[0].spec, {}
        if spec.inference:
            options["inference"] = "influence"  # A bootstrap of every step would take minutes.
        # The default replaces weights that exist only at the horizons, or for all scores together.
        traits = spec.censoring._traits
        joint = traits.method == "trained" and traits.uses_scores and len(self.auc.names) > 1
        if joint or not traits.any_time:
            options["censoring"] = None

        weight = np.concatenate([each.study.weight for each in self._analyses])
        for name in self.auc.names:
            score, negated = self._values(name, self._defined[-1]), name in self.lower_is_worse
            distinct, cuts = np.unique(score), None
            if name in self._cuts:
                cuts = -self._cuts[name] if negated else self._cuts[name]
            elif len(distinct) < 2:
                continue
            elif not self.definitions.folds:  # Folds need not share a scale, so each is cut alone.
                tertiles = quantile_cuts(Scores((name,), score[None]), weight[weight > 0], 3)
                cuts = np.array([round_equivalent(cut, distinct) for cut in tertiles])
            groups = self._pooled(risk_groups, self._defined, [name], cuts=cuts, **options)
            found[name] = replace(groups, _negated=negated)
        return found

    def _check(self) -> tuple[Diagnostics, tuple[Finding, ...]]:
        whole = self._each(diagnose, self._times, apart="landmarks" if self.landmarks else "")
        findings = _in_any(whole)
        if self.subgroups and (listed := listed_groups(self.subgroups[0])):
            in_groups = _in_any(self._each(diagnose, self._times, apart="by"))
            findings += (each for each in in_groups if each.group in listed)
        return whole[0], tuple(findings)


def _marginal_auc(surv: Surv, scores: Any, times: Floats, **options: Any) -> Estimates:
    """Without the strata that `with_own_censoring` may have added."""
    return auc(surv._with(_cohort=None), scores, times, **options)


def _in_any(imputations: Sequence[Diagnostics]) -> list[Finding]:
    """Each fault that any data set shows, once, in the words of one that shows it most widely."""
    if len(imputations) == 1:
        return list(imputations[0].findings)
    alike: dict[tuple[Any, ...], list[tuple[int, Finding]]] = {}
    for place, checked in enumerate(imputations):
        for f in checked.findings:
            assert isinstance(f.message, Message)
            problem = f.message.fields["problem"]
            fault = problem.code, problem.fields["variable"], f.score, f.group, f.landmark
            alike.setdefault(fault, []).append((place, f))
    merged = []
    for seen in alike.values():
        places, found = zip(*seen, strict=True)
        worst = max(found, key=lambda f: (f.serious, len(f.times), f.message))
        text = "{finding} It shows in {count:,} of {total:,} imputations."
        counts = {"count": len(set(places)), "total": len(imputations)}
        message = Message(worst.code, text, finding=worst.message, **counts)
        times = tuple(sorted({time for f in found for time in f.times}))
        only = times[0] if len(times) == 1 else None
        merged.append(replace(worst, message=message, time=only, times=times))
    return sorted(merged, key=lambda f: (not f.serious, f.message))


def listed_groups(area: Estimates) -> list[Any]:
    """The subgroups that the page may name, in their own order."""
    counts = (area.n_cases + area.n_controls).max(axis=1)
    sizes = dict(zip(area.labels["group"].tolist(), counts, strict=True))
    large = [group for group in sizes if sizes[group] >= LEAST_SUBJECTS]
    largest = set(sorted(large, key=lambda group: -sizes[group])[:MOST_GROUPS])
    return [group for group in large if group in largest]


def main_time(
    area: Estimates, findings: Collection[Finding] = (), risk_times: Collection[float] = ()
) -> float | None:
    """The horizon with the fewest warnings, then one with risks, then the best supported."""

    def weakness(time: float) -> tuple[int, bool, bool, int]:
        h = area.times.tolist().index(time)
        own = [each for each in findings if time in each.times]
        smaller_group = min(area.n_cases[0, h], area.n_controls[0, h])
        warned = bool(own) or any(area.note[:, h])
        return sum(each.serious for each in own), warned, time not in risk_times, -smaller_group

    return min(defined_times(area), key=weakness, default=None)


def _main_landmark(area: Estimates) -> float:
    """The earliest that has an AUC, or failing that, the earliest at which anyone is at risk."""
    has_auc, has_subjects = ~np.isnan(area.estimate), area.n_cases + area.n_controls > 0
    rows = next((each for each in (has_auc, has_subjects) if each.any()), ~has_auc).any(axis=1)
    return float(area.labels["landmark"][rows].min())

"""The results that make up a report, before any of them is put into words or drawn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from survroc._api.discrimination import auc, risk_groups
from survroc._api.imputations import pool_imputations
from survroc._api.prepare import Options, prepare
from survroc._api.risks import brier, calibration, net_benefit
from survroc._api.up_to_tau import concordance
from survroc._base.messages import Message
from survroc._base.types import Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.scores import Scores
from survroc._data.subjects import in_cohorts
from survroc._data.surv import EVENT, Surv
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Analysis
from survroc._inference.risk_groups import quantile_cuts
from survroc._measures.auc import Auc
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.definitions import Definitions
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._results.risk_groups import RiskGroups
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.diagnose import diagnose
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.diagnostics.result import Diagnostics
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.thresholds import Thresholds, round_equivalent, roundest, thresholds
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


@dataclass(frozen=True, eq=False)
class Sample:
    """Higher is worse in all `scores`, and a matrix has a column for each of `times`.

    Most of the page is about all groups together, and with landmarks about one `landmark`.
    """

    surv: Surv
    scores: dict[str, Floats | Curves]
    times: Floats
    options: Options
    landmark: float | None = None

    def run(
        self, measure: Callable[..., T], times: Any, names: Any = (), apart: str = "", **own: Any
    ) -> T:
        """A function of the library, on all scores or on some `names` at the last of `times`.

        Its `own` options replace the report's. With "by" or "landmarks" kept `apart`, it gives
        each group or landmark a result.
        """
        options: Any = {**self.options, **own}
        if apart != "by":
            options["by"] = None
        if apart != "landmarks" and self.landmark is not None:
            options["landmarks"] = replace(options["landmarks"], at=[self.landmark])
        scores = dict(self.scores)
        if names:
            h = self.times.searchsorted(np.max(times))
            scores = {name: _column(self.scores[name], h) for name in names}
        return measure(self.surv, scores, times, **options)

    def totals(self) -> list[float]:
        """Imputations are put in this order, so that their numbering can change nothing."""
        arrays = [self.surv.status, self.surv.time, *self.scores.values()]
        return [float(each.sum()) for each in arrays if isinstance(each, np.ndarray)]

    def with_own_censoring(self) -> "Sample":
        """If a test shows that the groups of `by` differ in follow-up, each gets its own censoring.

        Otherwise the whole cohort's figures are just those that it has without `by`.
        """
        if (by := self.options.get("by")) is None:
            return self
        marks = self.options.get("landmarks")
        apart = in_cohorts(self.surv, by, self.times[-1] + (marks.at[-1] if marks else 0))
        if apart._cohort is None:
            return self
        cohort = Cohort.of(self.surv, self.options.get("weights"))
        codes, test = cohort.take(apart._cohort), DependenceTest.of_leaving(cohort)
        tested = np.unique(codes)[:_MOST_TESTED]
        differs = (test.p_value(1.0 * (codes == each)) < LEVEL / len(tested) for each in tested)
        return replace(self, surv=apart) if any(differs) else self

    @lazy
    def analysis(self) -> Analysis:
        return self.run(prepare, self.times)

    def values(self, name: str, time: float) -> Floats:
        """The scores of the subjects analysed."""
        study, h = self.analysis.study, int(self.times.searchsorted(time))
        values = study.scores.at(h).values[self.analysis.names.index(name)]
        return np.asarray(values[study.cohort.weight > 0])


def _column(score: Any, h: int) -> Any:
    return score[:, h] if getattr(score, "ndim", 1) == 2 else score


def _pooled(samples: Sequence[Sample], measure: Callable[..., T], *given: Any, **own: Any) -> T:
    """The result of `run` on the only sample, or else those of the imputations as one."""
    return _as_one([each.run(measure, *given, **own) for each in samples])


def _as_one(results: list[T]) -> T:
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


class Choices(NamedTuple):
    """Each horizon's risks, the user's decision threshold and cuts, and sections to omit."""

    risks: Mapping[float, list[str]]
    threshold: float | None
    cuts: Mapping[str, Floats]
    omit: Collection[str]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    definitions: Definitions
    auc: Estimates
    integrated: Estimates | None
    contrasts: Estimates | None
    over_time: Estimates | None
    concordance: tuple[Estimates, ...]
    risks: tuple[RiskResults, ...]
    risk_groups: dict[str, RiskGroups]
    subgroups: tuple[Estimates, ...]
    landmarks: tuple[Estimates, ...]
    diagnostics: Diagnostics
    lower_is_worse: tuple[str, ...]
    findings: tuple[Finding, ...]
    # The AUC under plain Kaplan–Meier weights, where that differs.
    _marginal: Estimates | None
    _landmark_calibration: tuple[Calibration, ...]
    _thresholds: Thresholds | None
    _landmark: float | None
    _samples: tuple[Sample, ...]
    _choices: Choices
    _follow_up: FollowUp
    _wording: Wording

    @property
    def _defined(self) -> list[float]:
        return defined_times(self.auc)

    @property
    def _main_findings(self) -> list[Finding]:
        return [f for f in self.findings if f.group is None and f.landmark == self._landmark]

    @lazy
    def _main_time(self) -> float | None:
        """The horizon that the page leads with."""
        return main_time(self.auc, self._main_findings, self._choices.risks)

    @property
    def _analysed(self) -> FollowUp:
        """That of the subjects behind the main results, counted from their landmark."""
        cohort = self._samples[0].analysis.study.cohort
        if cohort.subjects.landmarks is None:
            return self._follow_up
        surv = cohort.subjects.surv[cohort.order]
        since = surv._with(time=surv.time - cohort.landmark, entry=None)
        return self._follow_up._replace(surv=since)


def gather(samples: Sequence[Sample], choices: Choices, wording: Wording) -> Results:
    """Several `samples` are imputations, which every result pools."""
    samples = [each.with_own_censoring() for each in sorted(samples, key=Sample.totals)]
    landmarks, calibrations = _breakdowns(samples, "landmarks", choices)
    if landmarks:
        samples = [replace(each, landmark=_main_landmark(landmarks[0])) for each in samples]
    first, omit, negated = samples[0], choices.omit, wording.lower_is_worse
    area = _as_one([Estimates._of(each.analysis, Auc()) for each in samples])
    names, defined, cohort = area.names, defined_times(area), first.analysis.study.cohort
    subgroups = () if "subgroups" in omit else _breakdowns(samples, "by", choices)[0]

    apart = "" if "landmarks" in omit else "landmarks"
    checked = [each.run(diagnose, first.times, apart=apart) for each in samples]
    findings = _in_any(checked)
    if subgroups and (listed := listed_groups(subgroups[0])):
        in_groups = _in_any([each.run(diagnose, first.times, apart="by") for each in samples])
        findings += (each for each in in_groups if each.group in listed)
    has_cutoffs = defined and not (cohort.parts or samples[1:] or "cutoffs" in omit)
    reference = names[0] if len(names) > _MOST_IN_ALL_PAIRS else None
    return Results(
        definitions=area.definitions,
        auc=area,
        integrated=area.integrated() if len(defined) > 1 else None,
        contrasts=area.contrasts(reference) if len(names) > 1 else None,
        over_time=_over_time(samples, area) if defined and "over-time" not in omit else None,
        concordance=_concordances(samples, defined[-1]) if defined else (),
        risks=tuple(_judge_risks(samples, time, choices) for time in choices.risks),
        risk_groups=_risk_groups(samples, defined, choices, negated),
        subgroups=subgroups,
        landmarks=() if "landmarks" in omit else landmarks,
        diagnostics=checked[0],
        lower_is_worse=negated,
        findings=tuple(findings),
        _marginal=_marginal(samples, area),
        _landmark_calibration=calibrations,
        _thresholds=thresholds(area, negated) if has_cutoffs else None,
        _landmark=first.landmark,
        _samples=tuple(samples),
        _choices=choices,
        _follow_up=FollowUp.of(cohort.subjects, wording),
        _wording=wording,
    )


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


def _breakdowns(
    samples: Sequence[Sample], option: str, choices: Choices
) -> tuple[tuple[Estimates, ...], tuple[Calibration, ...]]:
    """For each group or landmark: the AUC, then each horizon's O/E, slope and Brier score.

    The calibration behind those comes second.
    """
    if samples[0].options.get(option) is None:
        return (), ()
    found = [_pooled(samples, auc, samples[0].times, apart=option)]
    if len(found[0].names) > _MOST_CALIBRATED * len(samples[0].scores):
        return tuple(found), ()
    fits = []
    for time, names in choices.risks.items():
        fits.append(_pooled(samples, calibration, time, names, apart=option, **_OF_RISKS))
        errors = _pooled(samples, brier, time, names, apart=option, **_OF_RISKS)
        found += [fits[-1].observed_expected, fits[-1].slope, errors]
    return tuple(found), tuple(fits)


def _marginal(samples: Sequence[Sample], area: Estimates) -> Estimates | None:
    plain = [replace(each, surv=each.surv._with(_cohort=None)) for each in samples]
    found = _pooled(plain, auc, area.times, censoring=KaplanMeier())
    return None if np.allclose(found.estimate, area.estimate, 0, 1e-9, True) else found


def _main_landmark(area: Estimates) -> float:
    """The earliest that has an AUC, or failing that, the earliest at which anyone is at risk."""
    has_auc, has_subjects = ~np.isnan(area.estimate), area.n_cases + area.n_controls > 0
    rows = next((each for each in (has_auc, has_subjects) if each.any()), ~has_auc).any(axis=1)
    return float(area.labels["landmark"][rows].min())


def _judge_risks(samples: Sequence[Sample], time: float, choices: Choices) -> RiskResults:
    def of(measure: Callable[..., T], **own: Any) -> T:
        return _pooled(samples, measure, time, names, **_OF_RISKS, **own)

    names, threshold = choices.risks[time], choices.threshold
    if threshold is None:
        # At the observed risk, treating everyone and treating nobody are equally good.
        observed = of(net_benefit, thresholds=[0]).treat_all[0]
        threshold = roundest(0.9 * observed, min(1.1 * observed, 1)) if 0 < observed < 1 else 0.5
    risks = np.concatenate([each.values(name, time) for each in samples for name in names])
    # Above nearly all the risks nobody is treated, so the curve stops there.
    high = max(float(np.quantile(risks, 0.99)), threshold, 1e-6)
    step = roundest(high / _DECISION_STEPS, 1.5 * high / _DECISION_STEPS)
    grid = np.union1d((step * np.arange(np.ceil(high / step) + 1)).round(12), [threshold])
    curve = of(net_benefit, thresholds=grid[grid < 1])
    return RiskResults(time, of(brier), of(calibration), curve, threshold)


def _risk_groups(
    samples: Sequence[Sample], times: list[float], choices: Choices, negated: Collection[str]
) -> dict[str, RiskGroups]:
    """For each score that varies."""
    first, found = samples[0], {}
    cohort = first.analysis.study.cohort
    if not times or cohort.is_start_stop or "risk-groups" in choices.omit:
        return {}
    options, spec = dict(_NOT_AUC), first.analysis.spec
    if spec.inference:
        options["inference"] = "influence"  # A bootstrap of every step would take minutes.
    # The default steps in for weights that exist only at the horizons, or for all scores together.
    traits = spec.censoring._traits
    joint = traits.method == "trained" and traits.uses_scores and len(first.scores) > 1
    if joint or not traits.any_time:
        options["censoring"] = None

    weight = np.concatenate([each.analysis.study.weight for each in samples])
    for name in first.scores:
        # Imputations share their cuts, which come from all of them together.
        score = np.concatenate([each.values(name, times[-1]) for each in samples])
        distinct, cuts = np.unique(score), None
        if name in choices.cuts:
            cuts = -choices.cuts[name] if name in negated else choices.cuts[name]
        elif len(distinct) < 2:
            continue
        elif not cohort.folds:  # Folds need not share a scale, so each is cut on its own.
            tertiles = quantile_cuts(Scores((name,), score[None]), weight[weight > 0], 3)
            cuts = np.array([round_equivalent(cut, distinct) for cut in tertiles])
        groups = _pooled(samples, risk_groups, times, [name], cuts=cuts, **options)
        found[name] = replace(groups, _negated=name in negated)
    return found


def _concordances(samples: Sequence[Sample], tau: float) -> tuple[Estimates, ...]:
    """Uno's C takes the default weights where the chosen ones exist at the horizons alone."""

    def measure(surv: Surv, scores: Any, tau: float, **options: Any) -> Estimates:
        return concordance(surv, scores, tau=tau, **options | _NOT_AUC)

    first, names = samples[0], list(samples[0].scores)
    any_time = first.analysis.spec.censoring._traits.any_time
    censoring = first.options.get("censoring") if any_time else None
    uno = _pooled(samples, measure, tau, names, censoring=censoring)
    return uno, _pooled(samples, measure, tau, names, method="harrell", censoring=None)


def _over_time(samples: Sequence[Sample], area: Estimates) -> Estimates:
    """The AUC at the chosen horizons, and on a grid from when there are enough cases.

    Matrices of scores, coarse curves and given weights are known at the horizons alone.
    """
    first, defined = samples[0], defined_times(area)
    last, scores = defined[-1], first.scores.values()
    sparse = any(x._steps_assumed if isinstance(x, Curves) else x.ndim == 2 for x in scores)
    if sparse or not first.analysis.spec.censoring._traits.any_time:
        return area
    cohort = first.analysis.study.cohort
    events = cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)]
    start = min(max(events[:FEW][-1], last / _TIMES_ON_CURVE), defined[0])
    times = np.union1d(np.linspace(max(start, events[0]), last, _TIMES_ON_CURVE), defined)
    return _pooled(samples, auc, times)

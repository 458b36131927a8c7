"""The results that make up a report, before any of them is put into words or drawn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from survroc._api.concordance import concordance
from survroc._api.discrimination import auc
from survroc._api.prepare import Options, prepare
from survroc._api.risks import brier, calibration, net_benefit
from survroc._base.types import Floats, lazy
from survroc._data.curves import Curves
from survroc._data.surv import EVENT, Surv
from survroc._hazards.custom import CensoringProbabilities
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.views import view
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.definitions import Definitions
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._results.table import Result
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.diagnose import diagnose
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.diagnostics.result import Diagnostics
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.curves import ShownCurve, cutoff_bootstrap, roundest, shown_curves
from survroc._workflows.report.wording import Value, Wording, counted, plain, values

R = TypeVar("R", bound=Result)

# With more scores than this, each is compared with the first alone.
_MOST_IN_ALL_PAIRS = 4
_TIMES_ON_CURVE = 24
# With weights that depend on covariates, Uno's C takes one pass for each event time. This many
# rows in all take a few seconds, and starting a pass costs as much as the second number of rows.
_CONCORDANCE_WORK, _ROWS_PER_PASS = 100_000_000, 3_000
_MOST_GROUPS, _LEAST_PER_GROUP = 10, 20
_DECISION_STEPS = 40


@dataclass(frozen=True, eq=False)
class Sample:
    """One complete data set. Higher is worse in all `scores`, and a matrix follows `times`."""

    surv: Surv
    scores: dict[str, Floats | Curves]
    times: Floats
    options: Options

    def at(self, time: float, names: Collection[str] | None = None) -> dict[str, Floats]:
        def column(score: Floats | Curves) -> Floats:
            if isinstance(score, Curves):
                return score.risk_at(time)[:, 0]
            return score if score.ndim == 1 else score[:, self.times.searchsorted(time)]

        return {name: column(self.scores[name]) for name in names or self.scores}

    def without(self, *names: str) -> Any:
        """The options, less some that have no meaning for a measure."""
        return {name: value for name, value in self.options.items() if name not in names}

    def view(self, name: str, time: float) -> Analysis:
        """One score at one horizon, under the censoring model that all the scores share."""
        return view(self._analyses[int(self.times.searchsorted(time))], time, [name])

    @lazy
    def _analyses(self) -> list[Analysis]:
        if all(getattr(score, "ndim", 2) == 1 for score in self.scores.values()):
            return [prepare(self.surv, self.scores, self.times, **self.options)] * len(self.times)
        return [prepare(self.surv, self.at(time), time, **self.options) for time in self.times]


class Compared(NamedTuple):
    """A measure of each score, and how each differs from the first.

    `details` follow the measure's name. By default they say "at" the time.
    """

    aspect: str
    measure: str
    time: float
    values: dict[str, Value]
    differences: dict[str, Value]
    details: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class RiskResults:
    """How good the predicted risks for one horizon are, as probabilities.

    `threshold` is the risk at which the summary table gives the net benefit.
    """

    time: float
    brier: BrierEstimates
    null_brier: Estimates
    ipa: Estimates
    calibration: Calibration
    net_benefit: DecisionCurve
    threshold: float


class Choices(NamedTuple):
    """The horizons of each risk, and the user's decision threshold and cuts, if any."""

    risks: Mapping[str, Collection[float]]
    threshold: float | None
    cuts: Mapping[str, Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    definitions: Definitions
    auc: Estimates
    integrated: Estimates | None
    contrasts: Estimates | None
    over_time: Estimates | None
    concordance: tuple[Estimates, ...]
    risks: tuple[RiskResults, ...]
    diagnostics: Diagnostics
    lower_is_worse: tuple[str, ...]
    _compared: tuple[Compared, ...]
    # The horizon that the page leads with, and each other score's difference from the best there.
    _main_time: float | None
    _behind_best: dict[str, Value]
    _curves: tuple[ShownCurve, ...]
    _cutoff_bootstrap: Bootstrap | None
    _samples: tuple[Sample, ...]
    _choices: Choices
    _follow_up: FollowUp
    _wording: Wording

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.diagnostics.findings

    @property
    def _defined(self) -> list[float]:
        return defined_times(self.auc)

    @property
    def _options(self) -> Options:
        return self._samples[0].options

    @property
    def _has_limits(self) -> bool:
        return self._options.get("inference", "influence") is not None


def gather(samples: Sequence[Sample], choices: Choices, wording: Wording) -> Results:
    """Several `samples` are imputations. Estimates pool them, and curves show the first."""
    first = samples[0]
    follow_up = _follow_up(first, wording)
    aucs = [auc(each.surv, each.scores, each.times, **each.options) for each in samples]
    area, names = _pooled(aucs), tuple(first.scores)
    defined = defined_times(area)
    diagnostics = diagnose(first.surv, first.scores, first.times, **first.options)

    compared = compare_aucs(aucs, wording)
    concordances = []
    if defined:
        for method in ("uno", "harrell"):
            found = [_concordance(each, defined[-1], method) for each in samples]
            concordances.append(_pooled(found))
            row = compare("Discrimination", found[0].measure, found, defined[-1])
            compared.append(row._replace(details=(f"up to {wording.when(defined[-1])}",)))
    risks = []
    for time in first.times:
        if own := [name for name, times in choices.risks.items() if time in times]:
            judged = [_judge_risks(each, own, time, choices.threshold) for each in samples]
            risks.append(judged[0])
            compared += _compare_risks(judged)

    main = main_time(area, diagnostics.findings, [each.time for each in risks])
    bootstrap = cutoff_bootstrap(
        first.options.get("inference"), len(first.surv), len(names) * len(first.times)
    )
    curves = []
    for name in names if defined else ():
        sign = -1 if name in wording.lower_is_worse else 1
        curves += shown_curves([first.view(name, time) for time in defined], sign, bootstrap)
    reference = names[0] if len(names) > _MOST_IN_ALL_PAIRS else None
    return Results(
        definitions=area.definitions,
        auc=area,
        integrated=_pooled(aucs, lambda each: each.integrated()) if len(defined) > 1 else None,
        contrasts=_pooled(aucs, lambda each: each.contrasts(reference)) if names[1:] else None,
        over_time=_over_time(samples, defined, area) if defined else None,
        concordance=tuple(concordances),
        risks=tuple(risks),
        diagnostics=diagnostics,
        lower_is_worse=wording.lower_is_worse,
        _compared=tuple(compared),
        _main_time=main,
        _behind_best={} if main is None else behind_best(aucs, main),
        _curves=tuple(curves),
        _cutoff_bootstrap=bootstrap,
        _samples=tuple(samples),
        _choices=choices,
        _follow_up=follow_up,
        _wording=wording,
    )


def defined_times(estimates: Estimates) -> list[float]:
    return [float(time) for time in estimates.times[~np.isnan(estimates.estimate).any(axis=0)]]


def holds_at(finding: Finding, time: float) -> bool:
    return not finding.times or time in finding.times


def main_time(
    area: Estimates, findings: Collection[Finding], risk_times: Collection[float]
) -> float | None:
    """The horizon with the fewest warnings, then one with risks, then the best supported."""

    def weakness(time: float) -> tuple[int, int, bool, int]:
        h = area.times.tolist().index(time)
        own = [each for each in findings if holds_at(each, time)]
        smaller_group = min(area.n_cases[h], area.n_controls[h])
        warnings = len(own) + any(area.note[:, h])
        return sum(each.serious for each in own), warnings, time not in risk_times, -smaller_group

    return min(defined_times(area), key=weakness, default=None)


def behind_best(aucs: Sequence[Estimates], time: float) -> dict[str, Value]:
    found = values(_pooled(aucs), time=time)
    return _differences(aucs, max(found, key=lambda name: found[name].estimate), time)


def _pooled(results: Sequence[Any], part: Callable[[Any], Any] = lambda whole: whole) -> Any:
    return part(results[0])


def compare_aucs(aucs: Sequence[Estimates], wording: Wording) -> list[Compared]:
    """A row for each horizon, and their mean, which inherits the weakness of any of them."""
    area, rows = _pooled(aucs), []
    for time, cases, controls in zip(area.times, area.n_cases, area.n_controls, strict=True):
        counts = f"({counted(cases, 'case')}, {counted(controls, 'control')})"
        row = compare("Discrimination", "AUC", aucs, time)
        rows.append(row._replace(details=(f"at {wording.when(time)}", counts)))
    defined = sorted(defined_times(area))
    if len(defined) > 1:
        means = [each.integrated() for each in aucs]
        row = compare("Discrimination", "Time-averaged AUC", means, defined[-1])
        found = {}
        for (name, value), notes in zip(row.values.items(), area.note, strict=True):
            weak = [t for t, note in zip(area.times, notes, strict=True) if note and t in defined]
            note = f"includes {wording.when(*weak)}, where the AUC has a caution" if weak else ""
            found[name] = value._replace(note=note)
        differences = {name: value._replace(note="") for name, value in row.differences.items()}
        row = row._replace(values=found, differences=differences)
        span = f"from {plain(defined[0])} to {wording.span(defined[-1])}"
        rows.append(row._replace(details=(span,)))
    return rows


def compare(aspect: str, measure: str, results: Sequence[Estimates], time: float) -> Compared:
    found = values(_pooled(results), time=time)
    return Compared(aspect, measure, time, found, _differences(results, next(iter(found)), time))


def _differences(results: Sequence[Estimates], reference: str, time: float) -> dict[str, Value]:
    others = [name for name in results[0].names if name != reference]
    if not others:
        return {}
    found = values(_pooled(results, lambda each: each.contrasts(reference)), time=time)
    return {name: found[f"{name} - {reference}"] for name in others}


def _compare_risks(judged: Sequence[RiskResults]) -> list[Compared]:
    time, threshold, names = judged[0].time, judged[0].threshold, judged[0].brier.names
    ratio = values(_pooled(judged, lambda each: each.calibration.observed_expected))
    (null,) = values(_pooled(judged, lambda each: each.null_brier)).values()
    curve = _pooled(judged, lambda each: each.net_benefit)
    benefit = values(curve, "net_benefit", threshold=threshold)

    def against(reference: str) -> dict[str, Value]:
        table = _pooled(judged, lambda each: each.net_benefit.contrasts(reference))
        found = values(table, "net_benefit", threshold=threshold)
        return {name: found[f"{name} - {reference}"] for name in names if name != reference}

    accuracy, use = "Overall accuracy", f"Net benefit at a risk of {100 * threshold:g}%"
    return [
        Compared("Calibration", "Observed / expected", time, ratio, {}),
        compare(accuracy, "Brier score", [each.brier for each in judged], time),
        Compared(accuracy, "Brier score of one risk for all", time, dict.fromkeys(names, null), {}),
        Compared(accuracy, "IPA", time, values(_pooled(judged, lambda each: each.ipa)), {}),
        Compared("Clinical use", use, time, benefit, against(names[0])),
        Compared("Clinical use", "Gain over treating all", time, against("treat all"), {}),
    ]


def _judge_risks(
    sample: Sample, names: Sequence[str], time: float, threshold: float | None
) -> RiskResults:
    """A risk is a chance of the event by its horizon, so cases are always cumulative here."""
    surv, risks, options = sample.surv, sample.at(time, names), sample.without("cases", "controls")
    score = brier(surv, risks, time, **options)
    groups = int(np.clip(len(surv) // _LEAST_PER_GROUP, 1, _MOST_GROUPS))
    if threshold is None:
        # At the observed risk, treating everyone and treating nobody are equally good.
        everyone = options | {"inference": None}
        observed = net_benefit(surv, risks, time, thresholds=[0], **everyone).treat_all[0]
        threshold = roundest(0.9 * observed, min(1.1 * observed, 1)) if 0 < observed < 1 else 0.5
    # Above nearly all the risks nobody is treated, so the curve stops there.
    high = max(float(np.quantile(list(risks.values()), 0.99)), threshold, 1e-6)
    step = roundest(high / _DECISION_STEPS, 1.5 * high / _DECISION_STEPS)
    thresholds = np.union1d((step * np.arange(np.ceil(high / step) + 1)).round(12), [threshold])
    return RiskResults(
        time,
        score,
        score.null(),
        score.ipa(),
        calibration(surv, risks, time, groups=groups, **options),
        net_benefit(surv, risks, time, thresholds=thresholds[thresholds < 1], **options),
        threshold,
    )


def _concordance(sample: Sample, tau: float, method: str) -> Estimates:
    """Uno's C takes the default weights where the chosen ones are unknown or too slow."""
    own = method == "uno" and _weights_serve_concordance(sample, tau)
    options = sample.without("cases", "controls", *["censoring"] * (not own))
    return concordance(sample.surv, sample.at(tau), tau=tau, method=method, **options)


def _weights_serve_concordance(sample: Sample, tau: float) -> bool:
    surv, get = sample.surv, sample.options.get
    if isinstance(get("censoring"), KaplanMeier | None):
        return True
    inference = get("inference")
    runs = inference.replicates if isinstance(inference, Bootstrap) else 1
    passes = runs * len(np.unique(surv.time[surv.event & (surv.time <= tau)]))
    work = passes * (len(surv) * len(sample.scores) + _ROWS_PER_PASS)
    return not isinstance(get("censoring"), CensoringProbabilities) and work <= _CONCORDANCE_WORK


def _over_time(samples: Sequence[Sample], defined: list[float], area: Estimates) -> Estimates:
    """The AUC at the chosen horizons, and on a grid from when there are enough cases.

    Matrices of scores, and precomputed censoring probabilities, exist at the horizons alone.
    """
    first, last = samples[0], defined[-1]
    matrices = any(getattr(score, "ndim", 1) == 2 for score in first.scores.values())
    if matrices or isinstance(first.options.get("censoring"), CensoringProbabilities):
        return area
    events = np.sort(first.surv.time[first.surv.status == EVENT])
    start = min(max(events[:FEW][-1], last / _TIMES_ON_CURVE), defined[0])
    times = np.union1d(np.linspace(max(start, events[0]), last, _TIMES_ON_CURVE), defined)
    pooled: Estimates = _pooled([auc(s.surv, s.scores, times, **s.options) for s in samples])
    return pooled


def _follow_up(sample: Sample, wording: Wording) -> FollowUp:
    cohort = sample._analyses[0].study.cohort
    present = cohort.in_callers_order(cohort.weight > 0)
    return FollowUp(sample.surv[present], wording, cohort.units if cohort.cluster else 0)

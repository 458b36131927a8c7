"""The results that make up a report, before any of them is put into words or drawn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from survroc._api.concordance import concordance
from survroc._api.discrimination import auc
from survroc._api.risk_groups import risk_groups
from survroc._api.risks import brier, calibration, net_benefit
from survroc._base.types import Floats
from survroc._data.surv import EVENT, Surv
from survroc._hazards.by_score import ByScore
from survroc._hazards.custom import CensoringProbabilities
from survroc._hazards.elsewhere import Pretrained
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Specification
from survroc._inference.bootstrap import Bootstrap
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
from survroc._workflows.report.curves import (
    ShownCurve,
    cutoff_bootstrap,
    round_equivalent,
    roundest,
    shown_curves,
)
from survroc._workflows.report.sample import R, Sample, pooled
from survroc._workflows.report.summary import CALIBRATION, Compared, compare, compare_aucs
from survroc._workflows.report.wording import Reading, Wording, defined_times, percent, values

# With more scores than this, each is compared with the first alone.
_MOST_IN_ALL_PAIRS = 4
_TIMES_ON_CURVE = 24
# With weights that depend on covariates, Uno's C takes one pass for each event time. This many
# rows in all take a few seconds, and starting a pass costs as much as the second number of rows.
_CONCORDANCE_WORK, _ROWS_PER_PASS = 100_000_000, 3_000
# With censoring strata it takes a slower pass for each stratum.
_FEW_STRATA, _PASSES_PER_STRATUM = 20, 30
_MOST_GROUPS, _LEAST_PER_GROUP = 10, 20
_DECISION_STEPS = 40
# More subgroups than this get the AUC alone, as each would need regressions of its own.
_MOST_CALIBRATED = 100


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
    risk_groups: dict[str, RiskGroups]
    subgroups: tuple[Estimates, ...]
    landmarks: tuple[Estimates, ...]
    diagnostics: Diagnostics
    lower_is_worse: tuple[str, ...]
    _compared: tuple[Compared, ...]
    # The horizon that the page leads with.
    _main_time: float | None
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
    def _analysed(self) -> FollowUp:
        """That of the subjects behind the main results, counted from their landmark."""
        cohort = self._samples[0].analysis.study.cohort
        if cohort.subjects.landmarks is None:
            return self._follow_up
        surv = cohort.subjects.surv[cohort.order]
        since = Surv._of(vars(surv) | {"time": surv.time - cohort.landmark, "entry": None})
        return FollowUp(since, self._wording)

    @property
    def _other_weights_for_c(self) -> bool:
        """Whether Uno's C had to leave the chosen censoring model for the default."""
        defined = self._defined
        return bool(defined) and not _weights_serve_concordance(self._samples[0], defined[-1])

    @property
    def _spec(self) -> Specification:
        return self._samples[0].analysis.spec


def gather(samples: Sequence[Sample], choices: Choices, wording: Wording) -> Results:
    """Several `samples` are imputations. Estimates pool them, and curves show the first."""
    landmarks = _breakdowns(samples, "landmarks", choices)
    if landmarks:
        samples = [replace(each, landmark=_main_landmark(landmarks[0])) for each in samples]
    first = samples[0]
    area = pooled([Estimates._of(each.analysis, Auc()) for each in samples])
    names, defined = area.names, defined_times(area)
    diagnostics = diagnose(first.surv, first.scores, first.times, **first.options())

    concordances = [
        pooled([_concordance(each, defined[-1], method) for each in samples])
        for method in (("uno", "harrell") if defined else ())
    ]
    risks = [
        _judge_risks(samples, own, time, choices.threshold)
        for time, own in _risks_by_time(first.times, choices).items()
    ]
    compared = compare_aucs(area, wording)
    for each in concordances:
        compared.append(compare("Discrimination", each, f"up to {wording.when(defined[-1])}"))
    compared += (row for each in risks for row in _compare_risks(each, wording))

    size, inference = first.analysis.study.cohort.size, first.analysis.spec.inference
    bootstrap = cutoff_bootstrap(inference, size, len(names) * len(first.times))
    curves = []
    for name in names if defined else ():
        sign = -1 if name in wording.lower_is_worse else 1
        curves += shown_curves([first.view(name, time) for time in defined], sign, bootstrap)
    reference = names[0] if len(names) > _MOST_IN_ALL_PAIRS else None
    return Results(
        definitions=area.definitions,
        auc=area,
        integrated=area.integrated() if len(defined) > 1 else None,
        contrasts=area.contrasts(reference) if len(names) > 1 else None,
        over_time=_over_time(samples, defined, area) if defined else None,
        concordance=tuple(concordances),
        risks=tuple(risks),
        risk_groups=_risk_groups(samples, defined, choices, wording) if defined else {},
        subgroups=_breakdowns(samples, "by", choices),
        landmarks=landmarks,
        diagnostics=diagnostics,
        lower_is_worse=wording.lower_is_worse,
        _compared=tuple(compared),
        _main_time=main_time(area, diagnostics.findings, [each.time for each in risks]),
        _curves=tuple(curves),
        _cutoff_bootstrap=bootstrap,
        _samples=tuple(samples),
        _choices=choices,
        _follow_up=FollowUp.of(first.analysis.study.cohort.subjects, wording),
        _wording=wording,
    )


def holds_at(finding: Finding, time: float) -> bool:
    return not finding.times or time in finding.times


def main_time(
    area: Estimates, findings: Collection[Finding] = (), risk_times: Collection[float] = ()
) -> float | None:
    """The horizon with the fewest warnings, then one with risks, then the best supported."""

    def weakness(time: float) -> tuple[int, bool, bool, int]:
        h = area.times.tolist().index(time)
        own = [each for each in findings if time in each.times]
        smaller_group = min(area.n_cases[h], area.n_controls[h])
        warned = bool(own) or any(area.note[:, h])
        return sum(each.serious for each in own), warned, time not in risk_times, -smaller_group

    return min(defined_times(area), key=weakness, default=None)


def _risks_by_time(times: Floats, choices: Choices) -> dict[float, list[str]]:
    found = {t: [name for name, own in choices.risks.items() if t in own] for t in times.tolist()}
    return {time: names for time, names in found.items() if names}


def _breakdowns(samples: Sequence[Sample], option: str, choices: Choices) -> tuple[Estimates, ...]:
    """For each group or landmark: the AUC, then each horizon's O/E, slope and Brier score."""
    if samples[0].given_options.get(option) is None:
        return ()
    areas = [auc(s.surv, s.scores, s.times, **s.options(apart=option)) for s in samples]
    found = [pooled(areas)]
    if len(areas[0].names) > _MOST_CALIBRATED * len(samples[0].scores):
        return tuple(found)
    for time, names in _risks_by_time(samples[0].times, choices).items():
        given = [((s.surv, s.at(time, names), time), s.risk_options(option)) for s in samples]
        fit = pooled([calibration(*data, groups=1, **options) for data, options in given])
        errors = pooled([brier(*data, **options) for data, options in given])
        found += [fit.observed_expected, fit.slope, errors]
    return tuple(found)


def _main_landmark(area: Estimates) -> float:
    """The earliest that has an AUC, or failing that, the earliest at which anyone is at risk."""
    has_auc, has_subjects = ~np.isnan(area.estimate), area.n_cases + area.n_controls > 0
    rows = next((each for each in (has_auc, has_subjects) if each.any()), ~has_auc).any(axis=1)
    return float(area.labels["landmark"][rows].min())


def _judge_risks(
    samples: Sequence[Sample], names: Sequence[str], time: float, threshold: float | None
) -> RiskResults:
    def of_each(measure: Callable[..., R], **own: Any) -> list[R]:
        return [measure(s.surv, s.at(time, names), time, **s.risk_options() | own) for s in samples]

    score = pooled(of_each(brier))
    if threshold is None:
        # At the observed risk, treating everyone and treating nobody are equally good.
        observed = of_each(net_benefit, thresholds=[0], inference=None)[0].treat_all[0]
        threshold = roundest(0.9 * observed, min(1.1 * observed, 1)) if 0 < observed < 1 else 0.5
    risks = [samples[0].view(name, time).study.scores.at(0).values[0] for name in names]
    # Above nearly all the risks nobody is treated, so the curve stops there.
    high = max(float(np.quantile(risks, 0.99)), threshold, 1e-6)
    step = roundest(high / _DECISION_STEPS, 1.5 * high / _DECISION_STEPS)
    thresholds = np.union1d((step * np.arange(np.ceil(high / step) + 1)).round(12), [threshold])
    groups = int(np.clip(len(risks[0]) // _LEAST_PER_GROUP, 1, _MOST_GROUPS))
    return RiskResults(
        time,
        score,
        score.null(),
        score.ipa(),
        pooled(of_each(calibration, groups=groups)),
        pooled(of_each(net_benefit, thresholds=thresholds[thresholds < 1])),
        threshold,
    )


def _compare_risks(risks: RiskResults, wording: Wording) -> list[Compared]:
    at, names, curve = f"at {wording.when(risks.time)}", risks.brier.names, risks.net_benefit

    def benefit_against(reference: str) -> dict[str, Reading]:
        found = values(curve.contrasts(reference), "net_benefit", threshold=risks.threshold)
        return {name: found[f"{name} - {reference}"] for name in names if name != reference}

    def row(aspect: str, measure: str, found: dict[str, Reading], when: str = at) -> Compared:
        return Compared(aspect, measure, (when,), found, {})

    (null,) = values(risks.null_brier).values()
    benefit = values(curve, "net_benefit", threshold=risks.threshold)
    treated = f"{at}, treating above a risk of {percent(risks.threshold)}"
    return [
        *(
            row("Calibration", title, values(risks.calibration.summary(), measure=measure))
            for measure, title in CALIBRATION.items()
        ),
        compare("Overall accuracy", risks.brier, at),
        row("Overall accuracy", "Brier score of one risk for all", dict.fromkeys(names, null)),
        row("Overall accuracy", "IPA", values(risks.ipa)),
        Compared("Clinical use", "Net benefit", (treated,), benefit, benefit_against(names[0])),
        row("Clinical use", "Gain over treating all", benefit_against("treat all")),
    ]


def _risk_groups(
    samples: Sequence[Sample], times: list[float], choices: Choices, wording: Wording
) -> dict[str, RiskGroups]:
    """For each score that varies. Across folds, only risks are on one scale."""
    first, found = samples[0], {}
    cohort = first.analysis.study.cohort
    if cohort.is_start_stop:
        return {}

    # The default steps in for weights that exist only at the horizons, or for all scores together.
    model = first.analysis.spec.censoring
    joint = isinstance(model, Pretrained) and model._uses_scores and len(first.scores) > 1
    unfit = ["censoring"] * (joint or isinstance(model, CensoringProbabilities))

    def of(sample: Sample, name: str, cuts: Any, **own: Any) -> RiskGroups:
        options = sample.options("cases", "controls", "folds", *unfit) | own
        if options.get("inference", "influence") is not None:
            options["inference"] = "influence"  # A bootstrap of every step would take minutes.
        return risk_groups(sample.surv, sample.at(times[-1], [name]), times, cuts=cuts, **options)

    for name in choices.risks if cohort.folds else first.scores:
        score = first.view(name, times[-1]).study.scores.at(0).values[0]
        distinct = np.unique(score[cohort.weight > 0])
        if name in choices.cuts:
            cuts = choices.cuts[name] * (-1 if name in wording.lower_is_worse else 1)
        elif len(distinct) > 1:
            tertiles = of(first, name, None, censoring=KaplanMeier(), inference=None).cuts.ravel()
            cuts = np.array(
                [round_equivalent(c, distinct) for c in tertiles[np.isfinite(tertiles)]]
            )
        else:
            continue
        if len(cuts):
            found[name] = pooled([of(each, name, cuts) for each in samples])
    return found


def _concordance(sample: Sample, tau: float, method: str) -> Estimates:
    """Uno's C takes the default weights where the chosen ones are unknown or too slow."""
    own = method == "uno" and _weights_serve_concordance(sample, tau)
    options = sample.options("cases", "controls", *["censoring"] * (not own))
    return concordance(sample.surv, sample.at(tau), tau=tau, method=method, **options)


def _weights_serve_concordance(sample: Sample, tau: float) -> bool:
    cohort, spec = sample.analysis.study.cohort, sample.analysis.spec
    if isinstance(spec.censoring, CensoringProbabilities):
        return False
    if isinstance(spec.censoring, ByScore | KaplanMeier):
        strata = cohort.strata.count if cohort.strata and spec.censoring._strata is not None else 1
        passes = _PASSES_PER_STRATUM * strata * (strata > _FEW_STRATA)
    else:
        passes = len(np.unique(cohort.time[(cohort.status == EVENT) & (cohort.time <= tau)]))
    runs = spec.inference.replicates if isinstance(spec.inference, Bootstrap) else 1
    return runs * passes * (cohort.size * len(sample.scores) + _ROWS_PER_PASS) <= _CONCORDANCE_WORK


def _over_time(samples: Sequence[Sample], defined: list[float], area: Estimates) -> Estimates:
    """The AUC at the chosen horizons, and on a grid from when there are enough cases.

    Matrices of scores, and precomputed censoring probabilities, exist at the horizons alone.
    """
    first, last = samples[0], defined[-1]
    matrices = any(getattr(score, "ndim", 1) == 2 for score in first.scores.values())
    if matrices or isinstance(first.analysis.spec.censoring, CensoringProbabilities):
        return area
    cohort = first.analysis.study.cohort
    events = cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)]
    start = min(max(events[:FEW][-1], last / _TIMES_ON_CURVE), defined[0])
    times = np.union1d(np.linspace(max(start, events[0]), last, _TIMES_ON_CURVE), defined)
    return pooled([auc(each.surv, each.scores, times, **each.options()) for each in samples])

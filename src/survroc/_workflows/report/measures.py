"""The report's measures beside the AUC at the chosen horizons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from survroc._base.types import Array
from survroc._data.cohort import Cohort
from survroc._data.surv import CENSORED, COMPETING, EVENT
from survroc._hazards.censoring import Unweighted
from survroc._hazards.custom import _Precomputed
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.views import view
from survroc._measures.auc import Auc
from survroc._measures.brier import Brier
from survroc._measures.concordance import Concordance
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._weights.cases import Cumulative, UpToTau
from survroc._weights.support import FEW
from survroc._workflows.report import rounding

_TIMES_ON_CURVE = 24
# With weights that depend on covariates, Uno's C takes one pass for each event time. This many
# rows in all take a few seconds, and starting a pass costs as much as the second number of rows.
_CONCORDANCE_WORK, _ROWS_PER_PASS = 100_000_000, 3_000
_MOST_GROUPS, _LEAST_PER_GROUP, _SPAN = 10, 20, 0.4
_DECISION_STEPS = 40


@dataclass(frozen=True, eq=False)
class RiskResults:
    """How good the predicted risks for one horizon are, as probabilities."""

    time: float
    brier: BrierEstimates
    null_brier: Estimates
    ipa: Estimates
    calibration: Calibration
    net_benefit: DecisionCurve


def over_time(analysis: Analysis, last: float) -> Estimates:
    """The AUC at the chosen horizons, and on a grid from when there are enough cases to `last`."""
    cohort, chosen = analysis.study.cohort, analysis.study.times
    events = _event_times(cohort)
    first = min(max(events[:FEW][-1], last / _TIMES_ON_CURVE), chosen.min())
    times = np.union1d(np.linspace(max(first, events[0]), last, _TIMES_ON_CURVE), chosen)
    return Estimates._of(view(analysis, times[times <= last]), Auc())


def numbers_at_risk(cohort: Cohort, times: Array) -> dict[str, Array]:
    """Subjects followed for longer than each time, and how follow-up has ended for the others."""
    present = cohort.weight > 0
    exits = {"Events": EVENT, "Competing": COMPETING, "Censored": CENSORED}
    gone = {
        name: cohort.time[present & (cohort.status == status)].searchsorted(times, "right")
        for name, status in exits.items()
        if status != COMPETING or cohort.has_competing
    }
    return {"At risk": present.sum() - sum(gone.values()), **gone}


def concordance(analysis: Analysis, tau: float) -> tuple[Estimates, Estimates]:
    """Uno's C and Harrell's. Uno's takes Kaplan–Meier weights if the study's cannot serve."""
    own = None if _own_weights_serve(analysis, tau) else KaplanMeier()
    uno, harrell = (view(analysis, tau, cases=UpToTau(), censoring=g) for g in (own, Unweighted()))
    return (
        Estimates._of(uno, Concordance("Uno's C")),
        Estimates._of(harrell, Concordance("Harrell's C")),
    )


def judge_risks(analysis: Analysis, names: Sequence[str], time: float) -> RiskResults:
    """A risk is a chance of the event by its horizon, so cases are always cumulative here."""
    part = view(analysis, time, names, cases=Cumulative())
    brier = BrierEstimates._of(part, Brier())
    groups = int(np.clip(part.study.cohort.size // _LEAST_PER_GROUP, 1, _MOST_GROUPS))
    # Above nearly all the risks nobody is treated, so the curve stops there.
    high = max(float(np.quantile(part.study.scores.at(0).values, 0.99)), 1e-6)
    step = rounding.roundest(high / _DECISION_STEPS, 1.5 * high / _DECISION_STEPS)
    thresholds = (step * np.arange(np.ceil(high / step) + 1)).round(12)
    return RiskResults(
        time,
        brier,
        brier.null(),
        brier.ipa(),
        Calibration._of(part, groups, _SPAN),
        DecisionCurve._of(part, thresholds[thresholds < 1]),
    )


def known_at_all_times(analysis: Analysis) -> bool:
    """Whether G is known between the horizons. Precomputed probabilities are not."""
    return not isinstance(analysis.study.weighting(0).censoring, _Precomputed)


def _own_weights_serve(analysis: Analysis, tau: float) -> bool:
    study, inference = analysis.study, analysis.inference
    if study.weighting(0).censoring.marginal:
        return True
    events = _event_times(study.cohort)
    runs = inference.replicates if isinstance(inference, Bootstrap) else 1
    runs *= len(study.cohort.folds.levels) if study.cohort.folds else 1
    rows = study.cohort.size * len(study.scores.names) + _ROWS_PER_PASS
    work = runs * len(np.unique(events[events <= tau])) * rows
    return known_at_all_times(analysis) and work <= _CONCORDANCE_WORK


def _event_times(cohort: Cohort) -> Array:
    return np.asarray(cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)])

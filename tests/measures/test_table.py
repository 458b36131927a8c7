"""Statistic × case definition × censoring model × weights, against brute force.

Estimates are compared with literal sums, and errors with finite differences of those sums.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute, models
from tests.reference.samples import assert_close, draw

N, STEP = 44, 1e-5
# On tied times, events and censorings fall on the horizon and on both edges of the window.
HORIZON, BANDWIDTH, THRESHOLD = 3.0, 2.0, 0.5
# No corner of a curve lies on either end, where the area would have no derivative.
SPECIFICITY = (0.413, 0.937)
MEASURES = ("sensitivity", "specificity", "lr_positive", "lr_negative", "ppv", "npv")
MODELS = models.OF_THE_SCORE + models.FITTED + models.HELD_FIXED


class Design(NamedTuple):
    competing: bool = False
    kernel: str | None = None
    controls: str | None = None

    @property
    def options(self):
        cases = sr.Incident(BANDWIDTH, self.kernel) if self.kernel else sr.Cumulative()
        return {"cases": cases, "controls": self.controls}

    @property
    def brute_options(self):
        window = {"bandwidth": BANDWIDTH, "kernel": self.kernel} if self.kernel else {}
        return {"controls": self.controls, **window}


DESIGNS = {
    "cumulative": Design(),
    **{kernel: Design(kernel=kernel) for kernel in brute.KERNELS},
    "competing": Design(True),
    "competing_event_free": Design(True, controls="event_free"),
    "competing_incident": Design(True, "epanechnikov"),
    "competing_incident_non_cases": Design(True, "uniform", "non_cases"),
}


# Each statistic gives the library's estimates and errors, and the same estimates by brute force.


def _of(result):
    return result.estimate[:, 0], result.se[:, 0]


def auc(s, options, definition):
    def literal(w, G):
        return [brute.auc(s.time, s.status, s.a, w, G, HORIZON, **definition)]

    return *_of(sr.auc(s.surv, s.a, HORIZON, **options)), literal


def two_aucs(s, options, definition):
    def literal(w, G):
        return [brute.auc(s.time, s.status, x, w, G, HORIZON, **definition) for x in (s.a, s.b)]

    return *_of(sr.auc(s.surv, s.scores, HORIZON, **options)), literal


def accuracy(s, options, definition):
    names = MEASURES[: 4 if "kernel" in definition else 6]
    table = sr.roc(s.surv, s.a, HORIZON, **options).at(THRESHOLD)

    def literal(w, G):
        found = brute.at_threshold(s.time, s.status, s.a, w, G, HORIZON, THRESHOLD, **definition)
        return [found[name] for name in names]

    return [table[name] for name in names], [table[f"{name}_se"] for name in names], literal


def partial_auc(s, options, definition):
    def literal(w, G):
        area = brute.partial_auc(s.time, s.status, s.a, w, G, HORIZON, SPECIFICITY, **definition)
        return [area / np.ptp(SPECIFICITY)]

    return *_of(sr.partial_auc(s.surv, s.a, HORIZON, specificity=SPECIFICITY, **options)), literal


def average_precision(s, options, definition):
    def literal(w, G):
        return [brute.average_precision(s.time, s.status, s.a, w, G, HORIZON)]

    return *_of(sr.average_precision(s.surv, s.a, HORIZON, **options)), literal


def uno(s, options, definition):
    def literal(w, G):
        return [brute.concordance(s.time, s.status, s.a, w, G, HORIZON)]

    return *_of(sr.concordance(s.surv, s.a, tau=HORIZON, **options)), literal


def harrell(s, options, definition):
    def literal(w, G):
        return [brute.concordance(s.time, s.status, s.a, w, G, method="harrell")]

    options = options | {"censoring": None, "method": "harrell"}
    return *_of(sr.concordance(s.surv, s.a, **options)), literal


def brier(s, options, definition):
    def literal(w, G):
        own = brute.brier(s.time, s.status, s.a, w, G, HORIZON)
        null = brute.null_brier(s.time, s.status, w, G, HORIZON)
        return [own, null, brute.ipa(s.time, s.status, s.a, w, G, HORIZON)]

    result = sr.brier(s.surv, s.a, HORIZON, **options)
    return *np.hstack([_of(each) for each in (result, result.null(), result.ipa())]), literal


def calibration(s, options, definition):
    result = sr.calibration(s.surv, s.a, HORIZON, groups=3, **options)
    weight = np.ones(N) if options["weights"] is None else options["weights"]
    middle = (np.sign(s.a[:, None] - s.a) + 1) / 2 @ weight / weight.sum()
    groups = [np.floor(3 * middle) == k for k in range(3)]
    assert result.n.tolist() == [group.sum() for group in groups]
    assert_close(result.predicted, [np.average(s.a[g], weights=weight[g]) for g in groups])

    def literal(w, G):
        case, non_case = brute.ipcw(s.time, s.status, w, G, HORIZON)
        observed = [case @ group / ((case + non_case) @ group) for group in groups]
        return [*observed, brute.observed_expected(s.time, s.status, s.a, w, G, HORIZON)]

    ratio, error = _of(result.observed_expected)
    return np.r_[result.estimate, ratio], np.r_[result.se, error], literal


def net_benefit(s, options, definition):
    thresholds = [THRESHOLD, 0.2]
    result = sr.net_benefit(s.surv, s.a, HORIZON, thresholds=thresholds, **options)

    def literal(w, G):
        return [brute.net_benefit(s.time, s.status, s.a, w, G, HORIZON, p) for p in thresholds]

    return result.estimate, result.se, literal


FOR_ANY_CASES = (accuracy, partial_auc)
FOR_THE_COHORT = (average_precision, uno, harrell, brier, calibration, net_benefit)


@cache
def setting(model, tied, competing, weighted):
    """A cohort, the library's options, and (w, G) at the weights and beside them."""
    s = draw(N, 3, tied=tied, competing=competing)
    w = s.weight if weighted else np.ones(N)
    censoring, fit = model(s, w, [HORIZON])
    nudged = [[(v, fit(v)) for v in (w * by, w / by)] for by in np.exp(STEP * np.eye(N))]
    return s, {"censoring": censoring, "weights": w if weighted else None}, (w, fit(w)), nudged


def cells():
    for name, design in DESIGNS.items():
        whole_cohort = not (design.kernel or design.controls)
        for model in MODELS:
            area = auc if model in models.OF_THE_SCORE else two_aucs
            for statistic in (area, *FOR_ANY_CASES) + FOR_THE_COHORT * whole_cohort:
                if statistic is harrell and model is not models.kaplan_meier:
                    continue
                if statistic is uno and model is models.precomputed:
                    continue
                label = f"{statistic.__name__}-{name}-{model.__name__}"
                yield pytest.param(statistic, design, model, id=label)


@pytest.mark.parametrize(("statistic", "design", "model"), list(cells()))
@pytest.mark.usefixtures("uncorrected")
def test_estimates_and_errors(statistic, design, model):
    for tied, weighted in [(True, False), (True, True), (False, False), (False, True)]:
        s, options, centre, nudged = setting(model, tied, design.competing, weighted)
        estimate, se, literal = statistic(s, options | design.options, design.brute_options)
        where = f"{tied=}, {weighted=}"
        assert np.isfinite(estimate).all(), where
        assert_close(estimate, literal(*centre), 1e-10, where)
        slopes = [np.subtract(literal(*up), literal(*down)) / (2 * STEP) for up, down in nudged]
        assert_close(se, brute.standard_error(N * np.array(slopes)), 1e-8, where)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_every_point_of_the_curve(design, model):
    for weighted in (False, True):
        s, options, (w, G), _ = setting(model, True, design.competing, weighted)
        curve = sr.roc(s.surv, s.a, HORIZON, **options, **design.options)
        at = partial(brute.at_threshold, s.time, s.status, s.a, w, G, HORIZON)
        assert curve.thresholds.tolist() == [-np.inf, *np.unique(s.a)]
        rows = [at(threshold, **design.brute_options) for threshold in curve.thresholds]
        for name in ("sensitivity", "specificity", "ppv", "npv"):
            assert_close(getattr(curve, name), [row.get(name, np.nan) for row in rows], 1e-10, name)
        assert_close(curve.auc, np.trapezoid(curve.sensitivity, curve.specificity))


@pytest.mark.parametrize("statistic", FOR_THE_COHORT)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cases": sr.Incident(2)}, "not defined for incident cases. Leave out `cases`"),
        ({"controls": "event_free"}, "all non-cases. Leave out `controls`"),
    ],
)
def test_measures_of_the_whole_cohort_refuse_other_groups(statistic, options, message):
    with pytest.raises(ValueError, match=message):
        statistic(draw(N, competing=True), options, {})


def test_harrell_refuses_a_censoring_model():
    s = draw(N)
    with pytest.raises(ValueError, match="Harrell's C uses no `censoring`"):
        sr.concordance(s.surv, s.a, method="harrell", censoring=sr.KaplanMeier())


def test_concordance_refuses_probabilities_at_one_horizon():
    s, options, *_ = setting(models.precomputed, True, False, False)
    with pytest.raises(ValueError, match="G at every event time"):
        uno(s, options, {})


def test_incident_curves_have_nothing_that_needs_a_prevalence():
    s = draw(N)
    curve = sr.roc(s.surv, s.a, HORIZON, cases=sr.Incident(2))
    table = curve.at(THRESHOLD)
    assert np.isnan([table.ppv, table.npv, table.ppv_se, table.npv_lower]).all()
    assert "cumulative cases only" in table.note
    for ask in (curve.precision_recall, partial(curve.cutoff, cost_ratio=2)):
        with pytest.raises(ValueError, match="incident cases"):
            ask()

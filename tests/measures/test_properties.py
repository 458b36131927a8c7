"""What must hold on any cohort, tried on tiny ones full of ties."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import survroc as sr
from tests.reference import brute
from tests.reference.samples import Sample, assert_close, assert_same, draw

QUICK = settings(max_examples=40)
TIMES = np.array([3, 0, 1.5, 5, 2, 3])
MARGINAL = {"censoring": sr.KaplanMeier()}


@st.composite
def cohorts(draw):
    row = st.tuples(
        st.integers(0, 5),
        st.integers(0, 2),
        st.integers(0, 4),
        st.integers(0, 4),
        st.integers(0, 1),
        st.integers(1, 3),
    )
    size = draw(st.integers(2, 24))
    rows = draw(st.lists(row, min_size=size, max_size=size))
    time, status, a, b, site, weight = np.array(rows).T
    status[0] = 1
    return Sample(time * 1.0, status, a / 4, b / 4, b, site, site, weight * 1.0)


def rankings(s, surv=None, unit=1, **options):
    """Every measure that depends on the order of the scores alone."""
    surv, times = surv or s.surv, unit * TIMES
    return [
        sr.auc(surv, s.scores, times, **options),
        sr.auc(surv, s.a, times, cases=sr.Incident(unit * 1.75), **options),
        sr.partial_auc(surv, s.a, times[:1], specificity=(0.413, 0.937), **options),
        sr.average_precision(surv, s.a, times[:1], **options),
        sr.concordance(surv, s.a, **options),
    ]


def measures(s, surv=None, unit=1, **options):
    brier = sr.brier(surv or s.surv, s.a, unit * TIMES, **options)
    return [*rankings(s, surv, unit, **options), brier, brier.integrated("events")]


def assert_all_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert_same(one, other)


@settings(max_examples=150)
@given(cohorts(), st.booleans(), st.sampled_from(["non_cases", "event_free"]))
def test_brute_force_agrees_on_values_and_on_what_is_undefined(s, stratified, controls):
    strata = s.site if stratified else None
    options = {"weights": s.weight, "censoring": sr.KaplanMeier(strata)}
    literal = (
        s.time,
        s.status,
        s.a,
        s.weight,
        brute.kaplan_meier(s.time, s.status, s.weight, strata),
    )
    # Once censoring has ended follow-up, competing events alone cannot stand for the controls.
    last = s.time.max()
    ended = np.where((last < TIMES) & (s.status[s.time == last] == 0).any(), np.nan, 0)
    auc = sr.auc(s.surv, s.a, TIMES, controls=controls, **options).estimate[0]
    assert_close(auc, [brute.auc(*literal, t, controls=controls) for t in TIMES] + ended)
    brier = sr.brier(s.surv, s.a, TIMES, **options).estimate[0]
    assert_close(brier, [brute.brier(*literal, t) for t in TIMES] + ended)
    assert_close(sr.concordance(s.surv, s.a, **options).estimate, brute.concordance(*literal))


@QUICK
@given(cohorts(), st.lists(st.integers(0, 12), min_size=1, max_size=20))
def test_the_sweep_equals_one_horizon_at_a_time(s, halves):
    times, options = np.array(halves) / 2, {"weights": s.weight, "controls": "event_free"}
    swept = sr.auc(s.surv, s.scores, times, inference=None, **options)
    single = sr.auc(s.surv, s.scores, times, **options)
    assert_close(swept.estimate, single.estimate, 1e-13)
    assert swept.n_cases.tolist() == single.n_cases.tolist()
    assert swept.n_controls.tolist() == single.n_controls.tolist()
    for short, long in zip(swept.note.flat, single.note.flat, strict=True):
        assert long.startswith(short)


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 300])
def test_the_sweep_on_grids_around_a_power_of_two(count):
    s, times = draw(500), np.linspace(0.5, 12, count)
    assert_close(
        sr.time_dependent_auc(s.surv, s.a, times),
        sr.auc(s.surv, s.a, times, **MARGINAL).estimate[0],
    )
    swept = sr.auc(s.surv, s.scores, times, inference=None)
    assert_close(swept.estimate, sr.auc(s.surv, s.scores, times).estimate)


TRANSFORMS = {
    "exp": np.exp,
    "huge": lambda x: 1.7e308 * (2 * x - 1),
    "subnormal": lambda x: 5e-324 * (4 * x - 2),
    "last bit": lambda x: 1 + 4 * x * np.finfo(float).eps,
    "negative last bit": lambda x: -2 + 4 * x * np.finfo(float).eps,
    "signed zeros": lambda x: np.where(x == 0.5, np.resize([0.0, -0.0], len(x)), x - 0.5),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@settings(max_examples=10)
@given(s=cohorts())
def test_only_the_order_of_scores_matters(transform, s):
    assert_all_same(rankings(replace(s, a=transform(s.a))), rankings(s))
    assert len(sr.roc(s.surv, transform(s.a), 3).thresholds) == len(set(s.a)) + 1


@pytest.mark.parametrize("levels", [3, 40, 5000])
def test_many_scores_and_times_that_differ_in_their_last_bits(levels):
    rng, eps = np.random.default_rng(0), np.finfo(float).eps
    time, score = rng.integers(levels, size=(2, 3000))
    event, horizon = rng.random(3000) < 0.6, levels // 2
    crowded = sr.auc(sr.Surv.right(1 + eps * time, event), 1 + eps * score, 1 + eps * horizon)
    assert_same(crowded, sr.auc(sr.Surv.right(time, event), score, horizon))


@QUICK
@given(cohorts(), st.sampled_from([1 / 365.25, 86_400, 1e-200, 1e200]))
def test_the_unit_of_time(s, unit):
    assert_all_same(measures(replace(s, time=unit * s.time), unit=unit), measures(s))


@QUICK
@given(cohorts())
def test_a_time_of_minus_zero(s):
    zeros = np.where(s.time == 0, np.resize([-0.0, 0.0], len(s)), s.time)
    assert_all_same(measures(replace(s, time=zeros)), measures(s))


@QUICK
@given(cohorts(), st.randoms(use_true_random=False))
def test_the_order_of_rows(s, random):
    def run(s):
        return measures(s, weights=s.weight, censoring=sr.KaplanMeier(s.site))

    assert_all_same(run(s[random.sample(range(len(s)), len(s))]), run(s))


@QUICK
@given(cohorts(), st.sampled_from([1e-300, 0.1, 7, 1e300]))
def test_the_scale_of_weights(s, factor):
    assert_all_same(measures(s, weights=factor * s.weight), measures(s, weights=s.weight))


@QUICK
@given(cohorts())
def test_integer_weights_are_repeated_rows_in_one_cluster(s):
    rows = np.arange(len(s)).repeat(s.weight.astype(int))
    counted, copied = (
        measures(s, weights=s.weight, **MARGINAL),
        measures(s[rows], cluster=rows, **MARGINAL),
    )
    pairs = zip(counted, copied, strict=True)
    for weighted, repeated in pairs:
        assert_close([weighted.estimate, weighted.se], [repeated.estimate, repeated.se])


@QUICK
@given(cohorts(), cohorts())
def test_zero_weights_are_dropped_rows(s, absent):
    both = Sample(*(np.r_[mine, vars(absent)[name]] for name, mine in vars(s).items()))
    weights = np.r_[s.weight, np.zeros(len(absent))]
    assert_all_same(measures(both, weights=weights), measures(s, weights=s.weight))
    curve, alone = sr.roc(both.surv, both.a, 3, weights=weights), sr.roc(s.surv, s.a, 3)
    assert curve.thresholds.tolist() == alone.thresholds.tolist()


@QUICK
@given(cohorts(), st.sampled_from([(9, 0, 1, 4), ("alive", "relapse", "death", "accident")]))
def test_the_labels_of_causes(s, labels):
    codes = np.array(labels)[s.status + (s.status == 2) * s.site]
    censored = labels[0] if 0 in s.status else []
    assert_all_same(measures(s, sr.Surv.competing(s.time, codes, labels[1], censored)), measures(s))


@QUICK
@given(cohorts(), st.integers(-50, 50))
def test_a_constant_added_to_one_fold(s, shift):
    shifted = replace(s, a=s.a + shift * s.site)
    assert_all_same(rankings(shifted, folds=s.site), rankings(s, folds=s.site))


@settings(max_examples=100)
@given(cohorts(), st.booleans(), st.sampled_from([sr.Cumulative(), sr.Incident(2)]))
def test_the_auc_is_the_area_under_the_curve(s, folded, cases):
    curve = sr.roc(s.surv, s.a, 2, weights=s.weight, cases=cases, folds=s.site if folded else None)
    assert_close(np.trapezoid(curve.sensitivity, curve.specificity), curve.auc)
    assert_close(curve.partial_auc((0, 1)).estimate, curve.auc)
    assert not (np.diff(curve.sensitivity) > 1e-15).any()
    assert not (np.diff(curve.specificity) < 0).any()


@QUICK
@given(cohorts())
def test_limits_surround_the_estimate_within_0_and_1(s):
    for result in measures(s, weights=s.weight):
        ladder = np.array(
            [0 * result.se, result.lower, result.estimate, result.upper, 1 + 0 * result.se]
        )
        assert (np.diff(ladder[:, ~np.isnan(result.estimate)], axis=0) > -1e-15).all()


@settings(max_examples=100)
@given(cohorts(), st.sampled_from(list(brute.KERNELS)), st.sampled_from([0.5, 1, 2.5]))
def test_incident_cases_on_and_beyond_the_edge_of_the_window(s, kernel, bandwidth):
    literal = (s.time, s.status, s.a, s.weight, brute.kaplan_meier(s.time, s.status, s.weight))
    expected = [brute.auc(*literal, t, bandwidth=bandwidth, kernel=kernel) for t in TIMES]
    result = sr.auc(
        s.surv, s.a, TIMES, cases=sr.Incident(bandwidth, kernel), weights=s.weight, **MARGINAL
    )
    assert_close(result.estimate[0], expected)


@settings(max_examples=100)
@given(cohorts(), st.sampled_from([(0, 0.5), (0.25, 0.75), (0.5, 1), (0.8, 1)]))
def test_partial_areas_that_end_on_a_corner(s, specificity):
    w = np.ones(len(s))
    G = brute.kaplan_meier(s.time, s.status, w)
    area = brute.partial_auc(s.time, s.status, s.a, w, G, 2, specificity, controls="event_free")
    result = sr.partial_auc(
        s.surv, s.a, 2, specificity=specificity, controls="event_free", **MARGINAL
    )
    assert_close(result.estimate * np.ptp(specificity), area)


@settings(max_examples=60)
@given(cohorts())
def test_a_cox_model_on_a_tiny_cohort_answers_or_fails_by_name(s):
    try:
        results = measures(s, censoring=sr.CoxCensoring(strata=s.site), weights=s.weight)
    except sr.ConvergenceError as error:
        message = str(error)
        assert message.startswith("The censoring model failed")
        return
    for result in results:
        defined = ~np.isnan(result.estimate)
        assert np.isfinite(result.se[defined]).all()
        assert all(note.startswith("undefined: ") for note in result.note[~defined])

"""Clusters, folds, contrasts and means over horizons, against brute force and its derivative."""

from statistics import NormalDist

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute, models
from tests.reference.samples import assert_close, assert_same, draw

N, TIMES = 48, np.array([5.0, 2.0, 3.0])
FOLDS, CLUSTER = np.arange(N) % 2, np.random.default_rng(0).integers(15, size=N)
EVERY_MODEL = pytest.mark.parametrize("model", [models.kaplan_meier, models.cox])
EVERY_OUTCOME = pytest.mark.parametrize("competing", [False, True])


def check(result, literal, s, fit, cluster=None):
    assert_close(result.estimate, literal(s.weight, fit(s.weight)))
    influence = brute.influence(lambda w: literal(w, fit(w)), s.weight)
    assert_close(result.se, brute.standard_error(influence, cluster), 1e-8)


def table(statistic, s, w, G):
    """Shaped (scores, times)."""
    return np.array([[statistic(s.time, s.status, x, w, G, t) for t in TIMES] for x in (s.a, s.b)])


@EVERY_MODEL
@pytest.mark.parametrize("cluster", [None, CLUSTER], ids=["rows", "clusters"])
@pytest.mark.parametrize("name", ["auc", "brier"])
def test_contrasts_and_clusters(name, cluster, model):
    s = draw(N, 3, tied=True, competing=True)
    censoring, fit = model(s, s.weight, TIMES)
    options = {"censoring": censoring, "weights": s.weight, "cluster": cluster}
    result, statistic = getattr(sr, name)(s.surv, s.scores, TIMES, **options), getattr(brute, name)
    check(result, lambda w, G: table(statistic, s, w, G), s, fit, cluster)
    difference = result.contrasts()
    check(difference, lambda w, G: -np.diff(table(statistic, s, w, G), axis=0), s, fit, cluster)


@EVERY_MODEL
@EVERY_OUTCOME
@pytest.mark.parametrize("weighting", ["time", "events"])
def test_integrated(weighting, competing, model):
    s, order = draw(N, 3, tied=True, competing=competing), TIMES.argsort()
    censoring, fit = model(s, s.weight, TIMES)

    def literal(w, G):
        values = table(brute.auc, s, w, G)[:, order]
        if weighting == "time":
            return np.trapezoid(values, TIMES[order])[:, None] / np.ptp(TIMES)
        marginal = brute.kaplan_meier(s.time, s.status, w)
        risk = [brute.event_share(s.time, s.status, w, marginal, t) for t in TIMES[order]]
        return np.average(values, 1, np.diff(risk, prepend=0), keepdims=True)

    result = sr.auc(s.surv, s.scores, TIMES, censoring=censoring, weights=s.weight)
    check(result.integrated(weighting), literal, s, fit)
    difference = result.integrated(weighting).contrasts()
    check(difference, lambda w, G: -np.diff(literal(w, G), axis=0), s, fit)
    assert_same(result.contrasts().integrated(weighting), difference)


def mean_sensitivity(*arguments):
    return brute.partial_auc(*arguments, (0.413, 0.937)) / (0.937 - 0.413)


@EVERY_MODEL
@EVERY_OUTCOME
@pytest.mark.parametrize(
    ("run", "statistic"),
    [
        (sr.auc, brute.auc),
        (sr.average_precision, brute.average_precision),
        (lambda *a, **k: sr.partial_auc(*a, specificity=(0.413, 0.937), **k), mean_sensitivity),
        (lambda y, x, t, **k: sr.concordance(y, x, tau=t, **k), brute.concordance),
    ],
    ids=["auc", "average_precision", "partial_auc", "concordance"],
)
@pytest.mark.usefixtures("uncorrected")
def test_folds_share_g_but_no_pairs(run, statistic, competing, model):
    s = draw(N, 3, tied=True, competing=competing)
    censoring, fit = model(s, s.weight, TIMES)

    def literal(w, G):
        return np.mean([statistic(s.time, s.status, s.a, w * (f == FOLDS), G, 3) for f in (0, 1)])

    options = {"censoring": censoring, "weights": s.weight, "folds": FOLDS}
    check(run(s.surv, s.a, 3, **options), literal, s, fit)


@pytest.mark.usefixtures("uncorrected")
def test_with_one_cluster_a_fold_the_error_is_the_spread_of_the_folds():
    s, site = draw(200), np.arange(200) % 5
    y = sr.Surv.right(s.time, np.ones(200, bool))
    each = [sr.auc(y[site == k], s.a[site == k], 3).estimate.item() for k in range(5)]
    result = sr.auc(y, s.a, 3, folds=site, cluster=site)
    assert_close(result.estimate, np.mean(each))
    assert_close(result.se, np.std(each, ddof=1) / np.sqrt(5))


def test_each_horizon_fits_g_on_its_own_scores():
    s = draw(N, 3, tied=True)
    columns = [s.a, s.b, s.a * s.b]

    def fit(w):
        return [
            brute.cox_censoring(s.time, s.status, np.c_[s.age, brute.normal_scores(x, w)], w)
            for x in columns
        ]

    def literal(w, fits):
        each = zip(columns, fits, TIMES, strict=True)
        return [[brute.auc(s.time, s.status, x, w, G, t) for x, G, t in each]]

    options = {"censoring": sr.CoxCensoring(s.age), "weights": s.weight}
    check(sr.auc(s.surv, np.column_stack(columns), TIMES, **options), literal, s, fit)


@pytest.mark.parametrize("run", [sr.auc, sr.average_precision, sr.partial_auc])
@pytest.mark.parametrize("lacking", ["cases", "controls"])
def test_a_fold_without_pairs_is_noted_and_left_out(run, lacking):
    s = draw(120)
    is_case = (s.time <= 3) & (s.status == 1)
    odd = np.flatnonzero(is_case == (lacking == "controls"))[:5]
    folds = np.where(np.isin(np.arange(120), odd), "odd", "rest")
    result = run(s.surv, s.a, 3, folds=folds, censoring=sr.KaplanMeier())
    rest, censoring = s[folds == "rest"], sr.KaplanMeier().fitted_on(s.surv)
    assert_close(result.estimate, run(rest.surv, rest.a, 3, censoring=censoring).estimate)
    assert result.se.item() > 0
    assert "1 of 2 folds left out" in result.note.item()


@pytest.mark.usefixtures("uncorrected")
def test_brier_pools_the_folds():
    s = draw(N)
    pooled, plain = (
        sr.brier(s.surv, s.a, 3, folds=f, censoring=sr.KaplanMeier()) for f in (FOLDS, None)
    )
    assert_same(pooled, plain)


def test_copies_in_one_cluster_add_no_information():
    s, rows = draw(N), np.arange(N).repeat(3)
    copies = sr.auc(s[rows].surv, s.a[rows], TIMES, cluster=rows, censoring=sr.KaplanMeier())
    assert_same(copies, sr.auc(s.surv, s.a, TIMES, censoring=sr.KaplanMeier()))


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_scales_of_the_intervals(level):
    s, z = draw(200), NormalDist().inv_cdf((1 + level) / 2)
    result = sr.auc(s.surv, s.scores, TIMES, level=level, censoring=sr.KaplanMeier())
    p, difference = result.estimate, result.contrasts()
    ratio = sr.calibration(
        s.surv, s.a, 3, level=level, censoring=sr.KaplanMeier()
    ).observed_expected
    for name, reach in {"lower": -z, "upper": z}.items():
        logit = np.log(p / (1 - p)) + reach * result.se / (p * (1 - p))
        assert_close(getattr(result, name), 1 / (1 + np.exp(-logit)))
        assert_close(getattr(difference, name), difference.estimate + reach * difference.se)
        assert_close(
            np.log(getattr(ratio, name) / ratio.estimate), reach * ratio.se / ratio.estimate
        )


def test_contrasts_for_all_pairs_or_against_a_reference():
    s = draw(200)
    result = sr.auc(s.surv, s.scores | {"age": s.age}, TIMES)
    pairs, against = result.contrasts(), result.contrasts(reference="b")
    assert pairs.names == ("a - b", "a - age", "b - age")
    assert against.names == ("a - b", "age - b")
    assert_close(against.estimate, pairs.estimate[[0, 2]] * [[1], [-1]])
    assert_close(against.p_value, pairs.p_value[[0, 2]])


@pytest.mark.usefixtures("uncorrected")
def test_contrasts_of_decision_curves():
    s = draw(N, 3, tied=True)
    fit = models.kaplan_meier(s, s.weight, TIMES).fit
    curve = sr.net_benefit(
        s.surv, s.scores, 3, thresholds=[0.25, 0.5], weights=s.weight, censoring=sr.KaplanMeier()
    )

    def literal(w):
        rows = [
            [brute.net_benefit(s.time, s.status, x, w, fit(w), 3, p) for p in (0.25, 0.5)]
            for x in (s.a, s.b, np.ones(N))
        ]
        return np.subtract(rows[:2], rows[2]).ravel()

    difference = curve.contrasts("treat all")
    assert_close(difference.estimate, literal(s.weight))
    assert_close(curve.estimate - curve.treat_all, literal(s.weight))
    assert_close(difference.se, brute.standard_error(brute.influence(literal, s.weight)), 1e-8)

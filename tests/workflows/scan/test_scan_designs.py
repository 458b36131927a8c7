"""Scans of concordance, and with strata, groups, landmarks, delayed entry and imputations."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import survroc as sr
from survroc._results import plots

N = 240
rng = np.random.default_rng(0)
SITE, X = np.arange(N) % 3, rng.normal(size=(N, 5)).round(1)
EVENT, END = rng.exponential(np.exp(-X[:, 0])), rng.exponential(2, N)
TIME = np.minimum(EVENT, END)
Y = sr.Surv.right(TIME, EVENT <= END)
LATE = sr.Surv.right(TIME, EVENT <= END, entry=TIME * rng.uniform(-1, 1, N).clip(0))
NAMED = {str(j): column for j, column in enumerate(X.T)}

DESIGNS = {
    "plain": (Y, {}),
    "within": (Y, {"within": SITE}),
    "by": (Y, {"by": SITE}),
    "by, with a bootstrap": (Y, {"by": SITE, "inference": sr.Bootstrap(8)}),
    "by, with clusters": (Y, {"by": SITE, "cluster": np.arange(N) // 6}),
    "by and landmarks": (Y, {"by": SITE, "landmarks": sr.Landmarks([0.1, 0.3, 99])}),
    "entry": (LATE, {}),
    "entry, by and within": (LATE, {"by": SITE, "within": np.arange(N) % 2}),
}


def assert_same_estimates(found, expected):
    for field in ("estimate", "se", "lower", "upper"):
        assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-10)
    assert_array_equal([found.n_cases, found.n_controls], [expected.n_cases, expected.n_controls])
    assert (found.measure, found.names) == (expected.measure, expected.names)
    assert found.labels.keys() == expected.labels.keys()
    for name, values in expected.labels.items():
        assert_array_equal(found.labels[name], values)


@pytest.mark.parametrize("measure", ["auc", "concordance"])
@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_gives_the_estimates_of_its_measure(name, measure):
    y, options = DESIGNS[name]
    options = options | ({"times": [0.5, 1]} if measure == "auc" else {})
    found = sr.scan(y, X, measure=measure, **options)
    options |= {"tau": found.times[0]} if measure == "concordance" else {}
    expected = getattr(sr, measure)(y, NAMED, **options)
    assert_same_estimates(found, expected)
    assert_array_equal(np.isnan(found.p_value), np.isnan(found.estimate))
    if "by" in options:
        found = found.meta_analysis()
        assert_same_estimates(found, expected.meta_analysis())
        assert_array_equal(np.isnan(found.p_value), np.isnan(found.estimate))
    assert found.q_value[0].max() < 1e-4 < found.q_value[1:5].min()


def test_concordance_stops_at_tau():
    found = sr.scan(Y, X, measure="concordance", tau=0.5)
    assert_same_estimates(found, sr.concordance(Y, NAMED, tau=0.5))
    assert_array_equal(sr.scan(Y, X, [0.5, 1], measure="concordance").p_value[:, :1], found.p_value)
    with pytest.raises(ValueError, match="The AUC needs `times`"):
        sr.scan(Y, X)


def test_a_group_or_landmark_has_the_tests_of_its_own_subjects():
    found = sr.scan(Y, X, 0.5, by=SITE, landmarks=sr.Landmarks([0.1, 0.2]))
    rows = (SITE == 1) & (TIME > 0.2)
    alone = sr.scan(sr.Surv.right(TIME[rows] - 0.2, Y.status[rows]), X[rows], 0.5)
    own = (found.labels["group"] == 1) & (found.labels["landmark"] == 0.2)
    assert_allclose([found.p_value[own], found.q_value[own]], [alone.p_value, alone.q_value])


def test_genes_shuffled_within_cancer_type_give_no_hits():
    rng = np.random.default_rng(1)
    y = sr.Surv.right(rng.exponential(3.0**-SITE), rng.random(N) < 0.7)
    genes = rng.normal(size=(N, 500)) + SITE[:, None]
    assert np.mean(sr.scan(y, genes, 0.3).q_value < 0.05) > 0.9
    assert sr.scan(y, genes, 0.3, within=SITE).q_value.min() > 0.05


def test_the_pooled_test_compares_subjects_within_groups():
    pooled = sr.scan(Y, X, [0.5, 1], by=SITE).meta_analysis()
    assert_array_equal(pooled.p_value, sr.scan(Y, X, [0.5, 1], within=SITE).p_value)
    assert_allclose(pooled.q_value, stats.false_discovery_control(pooled.p_value))
    assert {"i_squared", "p_value", "q_value"} <= set(pooled.to_frame().columns)


def test_a_marker_that_one_cohort_lacks_is_pooled_over_the_others():
    gaps = X.copy()
    gaps[SITE == 2, 0] = np.nan
    found = sr.scan(Y, gaps, 0.5, by=SITE)
    assert found.note[10, 0] == "incomplete: 80 missing values"
    assert np.isnan([found.estimate[10], found.p_value[10]]).all()
    assert_array_equal(found.p_value[:10], sr.scan(Y, X, 0.5, by=SITE).p_value[:10])
    pooled = found.meta_analysis()
    assert pooled.n_groups[:, 0].tolist() == [2, 3, 3, 3, 3]
    assert pooled.p_value[0, 0] < 1e-4
    assert np.isnan(gaps).sum() == 80


def test_imputations_pool_their_estimates_and_their_tests():
    rng = np.random.default_rng(2)
    sets = [np.where((np.arange(N) < 60)[:, None], rng.normal(size=X.shape), X) for _ in range(4)]
    scans = [sr.scan(Y, each, 0.5, by=SITE) for each in sets]
    aucs = [sr.auc(Y, dict(zip(NAMED, each.T, strict=True)), 0.5, by=SITE) for each in sets]
    pooled = sr.pool_imputations(scans)
    assert_same_estimates(pooled, sr.pool_imputations(aucs))

    z = stats.norm.isf([each.meta_analysis().p_value[0, 0] / 2 for each in scans])
    between = 1.25 * z.var(ddof=1)
    expected = 2 * stats.t.sf(z.mean() / np.sqrt(1 + between), 3 * (1 + 1 / between) ** 2)
    assert_allclose(pooled.meta_analysis().p_value[0, 0], expected)
    same = sr.pool_imputations([scans[0]] * 3)
    assert_allclose([same.p_value, same.q_value], [scans[0].p_value, scans[0].q_value])


@pytest.mark.parametrize("measure", ["auc", "concordance", "hazard_ratio"])
@pytest.mark.parametrize("name", ["plain", "by, with clusters", "by and landmarks", "entry"])
def test_a_marker_with_gaps_is_scanned_in_the_rows_that_have_it(name, measure):
    (y, options), gaps, row = DESIGNS[name], X.copy(), np.arange(N)
    gaps[row % 7 == 0, 0] = gaps[row % 7 == 0, 3] = gaps[row < 9, 1] = gaps[:, 4] = np.nan
    found = sr.scan(y, gaps, 0.5, measure=measure, drop_missing=True, **options)
    for j in range(4):
        kept, own = ~np.isnan(gaps[:, j]), np.array(found.names) == str(j)
        design = {key: v[kept] if isinstance(v, np.ndarray) else v for key, v in options.items()}
        alone = sr.scan(y[kept], X[kept, j], 0.5, measure=measure, **design)
        for field in ("estimate", "lower", "p_value"):
            assert_allclose(getattr(found, field)[own], getattr(alone, field), rtol=1e-9)
        if "by" in options:
            assert_allclose(found.meta_analysis().p_value[j], alone.meta_analysis().p_value[0])
    assert_allclose(found.q_value[:4], stats.false_discovery_control(found.p_value[:4]))
    assert "in which it is missing" in found.note[0, 0]
    assert found.note[4, 0].startswith("incomplete")


def test_a_dropped_visit_leaves_the_visit_before_it_in_force():
    subject, measured = np.tile(np.arange(N), 2), np.repeat([0, 0.1], N)
    marker = np.r_[X[:, 1], X[:, 0]]
    kept = np.random.default_rng(3).random(2 * N) < 0.8

    def scan(rows, values):
        visits = sr.Landmarks(0.2, subject[rows], measured[rows])
        return sr.scan(Y[subject[rows]], values[rows], 0.5, landmarks=visits, drop_missing=True)

    found, dropped = scan(slice(None), np.where(kept, marker, np.nan)), scan(kept, marker)
    assert_allclose([found.estimate, found.p_value], [dropped.estimate, dropped.p_value])


def test_with_folds_the_test_allows_for_their_correlation_as_the_limits_do():
    z = [
        stats.norm.isf(sr.scan(Y, X, 0.5, **{key: SITE}).p_value / 2) for key in ("folds", "within")
    ]
    assert_allclose(z[0] * np.sqrt(2), z[1])


def test_by_default_concordance_stops_before_censoring_dominates_it():
    rng = np.random.default_rng(4)
    predictor = rng.normal(size=500)
    event, end = rng.exponential(np.exp(-0.8 * predictor)), rng.exponential(0.3, 500)
    y = sr.Surv.right(np.minimum(event, end), event <= end)
    genes = rng.normal(size=(500, 40)) + np.outer(predictor, np.linspace(0.2, 0.7, 40))

    def hits_that_include_one_half(found):
        return np.sum((found.q_value < 0.01) & (found.lower < 0.5))

    assert hits_that_include_one_half(sr.scan(y, genes, measure="concordance")) == 0
    assert (
        hits_that_include_one_half(sr.scan(y, genes, measure="concordance", tau=y.time.max())) > 0
    )
    uncensored = sr.Surv.right(event, np.ones(500, bool))
    assert sr.scan(uncensored, genes[:, 0], measure="concordance").times == event.max()


@pytest.mark.parametrize("measure", ["auc", "hazard_ratio"])
def test_the_strongest_markers_are_printed_first_and_named_in_the_volcano(measure):
    genes = np.column_stack([np.random.default_rng(5).normal(size=(N, 30)), X[:, 0]])
    names = [*(f"gene{j}" for j in range(30)), "$hit$"]
    found = sr.scan(Y, genes, [0.5, 1], measure=measure, names=names, by=SITE)
    for result, panels in (found, 6), (found.meta_analysis(), 2):
        title, _, first, *_ = repr(result).splitlines()
        assert title.endswith(f"the 20 strongest of {31 * panels} results")
        assert first.startswith("$hit$")
        assert result.names[0] == "gene0"
        drawn = plots.figure_of(partial(result.plot, top=3)).axes
        assert [len(ax.texts) for ax in drawn] == [3] * panels
        assert all(r"\$hit\$" in [text.get_text() for text in ax.texts] for ax in drawn)


def test_clusters_of_one_subject_change_no_p_value():
    assert_allclose(sr.scan(Y, X, 0.5, cluster=np.arange(N)).p_value, sr.scan(Y, X, 0.5).p_value)

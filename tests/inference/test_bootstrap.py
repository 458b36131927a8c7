"""The bootstrap, and limits over many horizons or along a curve."""

from statistics import NormalDist
from unittest.mock import patch

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute, models, score_groups
from tests.reference.samples import assert_close, assert_same, draw

TIMES, Z = [2, 4, 6], NormalDist().inv_cdf(0.975)


class Recorder(models.SiteWise):
    """Keeps the weights of every fit, in a list that copies of the model share."""

    def __init__(self, site):
        super().__init__(site)
        self.seen = []

    def __deepcopy__(self, memo):
        twin = Recorder(self.site)
        twin.seen = self.seen
        return twin

    def fit(self, surv, weights):
        self.seen.append(weights.copy())
        super().fit(surv, weights)


def replicate_weights(s, bootstrap, **options):
    recorder = Recorder(s.site)
    sr.auc(s.surv, s.a, 3, censoring=recorder, inference=bootstrap, **options)
    return np.array(recorder.seen[1:])


@pytest.mark.parametrize("model", [models.kaplan_meier, models.stratified, models.cox_stratified])
@pytest.mark.parametrize("name", ["auc", "brier", "concordance"])
def test_each_replicate_refits_g(name, model):
    s, bootstrap = draw(120, tied=True), sr.Bootstrap(30, seed=4)
    censoring, fit = model(s, s.weight, [3])
    drawn = replicate_weights(s, bootstrap, weights=s.weight)
    values = [getattr(brute, name)(s.time, s.status, s.a, w, fit(w), 3) for w in drawn]
    options = {"tau" if name == "concordance" else "times": 3, "weights": s.weight}
    result = getattr(sr, name)(s.surv, s.a, censoring=censoring, inference=bootstrap, **options)
    assert len(values) == 30
    assert_close(result.se, np.std(values, ddof=1), 1e-9)
    assert "fixed" not in result.definitions.inference


@pytest.mark.parametrize("name", ["auc", "brier", "concordance"])
@pytest.mark.usefixtures("uncorrected")
def test_each_replicate_passes_weight_on_within_the_groups_of_the_sample(name):
    s, bootstrap = draw(120, tied=True), sr.Bootstrap(20, seed=4)
    groups = np.array(score_groups.groups_of(s.a, 5))
    values = [
        getattr(brute, name)(s.time, s.status, s.a, w, within_groups(s, groups, w), 3)
        for w in replicate_weights(s, bootstrap)
    ]
    options = {"tau" if name == "concordance" else "times": 3}
    result = getattr(sr, name)(s.surv, s.a, inference=bootstrap, **options)
    assert_close(result.se, np.std(values, ddof=1), 1e-9)


def within_groups(s, groups, w):
    fixed = {"groups_of": lambda score, *_: groups[w > 0], "group_count": lambda rows, root: 5}
    with patch.multiple(score_groups, **fixed):
        return score_groups.by_score(s.time, s.status, s.a, w)


def test_clusters_are_drawn_whole():
    s, cluster = draw(120), np.arange(120) % 40
    counts = replicate_weights(s, sr.Bootstrap(50), cluster=cluster).reshape(50, 3, 40)
    assert (counts == counts[:, :1]).all()
    assert (counts.sum(axis=2) == 40).all()
    assert len(np.unique(counts, axis=0)) == 50


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.usefixtures("uncorrected")
def test_undefined_replicates_are_counted_and_left_out(competing):
    s, bootstrap = draw(40, competing=competing), sr.Bootstrap(100)
    first = s.time[s.status == 1].min()
    drawn = replicate_weights(s, bootstrap)
    fits = [brute.kaplan_meier(s.time, s.status, w) for w in drawn]
    values = [
        brute.auc(s.time, s.status, s.b, w, G, first) for w, G in zip(drawn, fits, strict=True)
    ]
    result = sr.auc(
        s.surv, s.b, [first, np.median(s.time)], inference=bootstrap, censoring=sr.KaplanMeier()
    )
    assert f"{np.isnan(values).sum()} of 100 bootstrap replicates undefined" in result.note[0, 0]
    assert "replicates" not in result.note[0, 1]
    assert_close(result.se[0, 0], np.nanstd(values, ddof=1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"censoring": sr.CoxCensoring()},
        {"cases": sr.Incident(2)},
        {"folds": np.arange(600) % 3},
        {"weights": np.arange(600) % 3 + 1, "cluster": np.arange(600) // 4},
    ],
    ids=lambda options: "-".join(options) or "default",
)
def test_it_agrees_with_the_influence_function(options):
    s = draw(600, competing=True)
    exact = sr.auc(s.surv, s.scores, [2, 4], **options)
    drawn = sr.auc(s.surv, s.scores, [2, 4], inference=sr.Bootstrap(400), **options)
    assert_close(drawn.estimate, exact.estimate)
    # With 400 replicates a standard deviation is itself uncertain by 3.5%.
    for derive in (lambda r: r, sr.Estimates.contrasts, lambda r: r.integrated("events")):
        np.testing.assert_allclose(derive(drawn).se, derive(exact).se, rtol=0.12)


@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(50, seed=3)], ids=str)
@pytest.mark.parametrize("censoring", [None, sr.CoxCensoring()], ids=["by_score", "cox"])
def test_threads_change_nothing(inference, censoring):
    s = draw(9000)
    options = {"inference": inference, "censoring": censoring}
    one, three = (sr.auc(s.surv, s.scores, TIMES, n_jobs=n, **options) for n in (1, 3))
    assert_same(one, three, 0)
    assert_same(one.contrasts().band(), three.contrasts().band(), 0)


def test_the_seed_decides_the_result():
    s = draw(100)
    errors = [sr.auc(s.surv, s.a, 3, inference=sr.Bootstrap(30, k)).se.item() for k in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def critical_value(band):
    p = band.estimate
    return np.log(band.upper / (1 - band.upper) * (1 - p) / p) * p * (1 - p) / band.se


@pytest.mark.parametrize("copies", [1, 40], ids=["few rows", "pooled rows"])
def test_a_band_covers_all_horizons_at_once(copies):
    s, times = draw(80), [1, 2, 3, 5, 7]

    def literal(w):
        G = brute.kaplan_meier(s.time, s.status, w)
        return [brute.auc(s.time, s.status, s.a, w, G, t) for t in times]

    correlation = np.corrcoef(brute.influence(literal, np.ones(80)).T)
    normal = np.random.default_rng(1).multivariate_normal(np.zeros(5), correlation, 200_000)
    copied = s[np.tile(np.arange(80), copies)]
    band = sr.auc(copied.surv, copied.a, times, censoring=sr.KaplanMeier()).band()
    assert_close(critical_value(band), critical_value(band)[0, 0])
    covered = np.abs(normal).max(axis=1) < critical_value(band)[0, 0]
    assert covered.mean() == pytest.approx(0.95, abs=0.005)
    assert "simultaneous" in band.definitions.inference
    assert "simultaneous" not in band.integrated().definitions.inference


@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(200)], ids=str)
def test_a_band_skips_undefined_horizons_and_lies_within_bonferronis(inference):
    s = draw(300)
    result = sr.auc(s.surv, s.a, [0, *TIMES, 1e6], inference=inference)
    critical = critical_value(result.band())[0]
    assert np.isnan(critical[[0, -1]]).all()
    assert Z < critical[1] < NormalDist().inv_cdf(1 - 0.025 / 3)
    assert_same(result.integrated().band(), result.integrated())


def test_a_band_needs_errors():
    s = draw(50)
    with pytest.raises(ValueError, match="`inference` was None"):
        sr.auc(s.surv, s.a, TIMES, inference=None).band()


def test_the_roc_band_follows_the_curve_and_the_spread_between_cohorts():
    specificity = [0.5, 0.7, 0.9]
    curves = [sr.roc(s.surv, s.a, 4) for s in (draw(500, seed) for seed in range(300))]
    bands = [curve.band(specificity) for curve in curves]
    heights, errors = (np.array([band[name] for band in bands]) for name in ("estimate", "se"))
    on_curve = np.interp(specificity, curves[0].specificity, curves[0].sensitivity)
    assert_close(heights[0], on_curve)
    np.testing.assert_allclose(errors.mean(axis=0), heights.std(axis=0), rtol=0.12)
    truth = heights.mean(axis=0)
    covered = np.mean([(band.lower < truth) & (truth < band.upper) for band in bands], axis=0)
    assert (covered > 0.91).all()

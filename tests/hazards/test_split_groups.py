"""`ByScore` where censoring follows another score or a covariate, or entry follows the score."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import survroc as sr
from survroc._api.prepare import prepare
from survroc._measures.auc import Auc
from survroc._measures.concordance import Concordance
from survroc._results.estimates import Estimates
from survroc._weights.cases import UpToTau
from tests.api.designs.twins import TWINS
from tests.reference import brute, score_groups
from tests.reference.samples import assert_close, assert_same, draw

pytestmark = pytest.mark.usefixtures("uncorrected")
SPLIT = "found to depend on 'true' (p < 0.01), so the groups of 'noisy' are also split"
APART = "entry is estimated in each group, where it was found to follow"


@cache
def leaving(n, effect=0.8):
    """The outcome, the same without censoring, and a score with a noisy copy."""
    rng = np.random.default_rng(0)
    true, noise = rng.normal(size=(2, n))
    event, left = rng.exponential(np.exp([2 - true, 2.3 - effect * abs(true)]))
    observed = sr.Surv.right(np.minimum(event, left), event <= left)
    return observed, sr.Surv.right(event, event > 0), {"true": true, "noisy": true + noise}


def entering(n, seed=0, effect=0.8):
    """Entry times, the sample that entered, and all who might have."""
    rng, s = np.random.default_rng(seed), draw(n, seed)
    entry = rng.exponential(np.exp(effect * np.log(s.a / (1 - s.a)))) * (rng.random(n) < 0.8)
    return entry[entry < s.time], s[entry < s.time], s


@pytest.mark.parametrize("seed", range(6))
def test_estimates_match_the_twin(seed):
    s = draw((85, 260)[seed % 2], seed, tied=seed % 3 == 0, competing=seed == 4)
    strata, index = s.site if seed in (1, 3) else None, (s.b, -s.b, s.age > 60)[seed % 3] * 1.0
    weight = s.weight * ((np.arange(len(s)) % 7 > 0) | (seed < 4))
    G = score_groups.by_score(s.time, s.status, s.a, weight, strata, index=index)
    options = {"weights": weight, "censoring": sr.ByScore(strata, index), "inference": None}
    for name in TWINS.keys() - {"uno"}:
        expected = TWINS[name].literal(s.time, s.status, s.a, weight, G, 4)
        assert_close(
            TWINS[name].library(s.surv, s.a, 4, **options).estimate, expected, message=name
        )


def test_folds_are_ranked_and_split_on_their_own():
    s, folds = draw(260), np.arange(260) % 2
    G = score_groups.by_score(s.time, s.status, s.a, s.weight, folds=folds, index=s.b)
    each = [brute.auc(s.time, s.status, s.a, s.weight * (folds == k), G, 4) for k in range(2)]
    model = sr.ByScore(covariates=s.b - 3 * folds)
    result = sr.auc(s.surv, s.a + folds, 4, weights=s.weight, folds=folds, censoring=model)
    assert_close(result.estimate, np.mean(each))


@pytest.mark.parametrize("tied", [False, True])
def test_several_covariates_act_through_a_cox_model_and_errors_are_exact(tied):
    s = draw(90, 1, tied=tied)
    index = score_groups.prognostic_index(s.time, s.status, s.a, [s.b, s.age], s.weight)
    ranges = score_groups.all_groups(s.a, s.weight, index=index)[1]

    def literal(w):
        given = s.time, s.status, s.a, w
        G = score_groups.by_score(*given, index=index)
        return [brute.auc(*given, G, 4), score_groups.concordance_of_split(*given, G, 4, ranges)]

    options = {"weights": s.weight, "censoring": sr.ByScore(covariates={"b": s.b, "age": s.age})}
    results = sr.auc(s.surv, s.a, 4, **options), sr.concordance(s.surv, s.a, tau=4, **options)
    assert_close([each.estimate.item() for each in results], literal(s.weight))
    errors = brute.standard_error(brute.influence(literal, s.weight))
    assert_close([each.se.item() for each in results], errors, 1e-7)
    assert "groups of the score, each split by 'b', 'age'" in results[0].definitions.censoring


def test_a_ranges_mean_multiplier_hardly_moves_concordance():
    y, _, scores = leaving(400)
    G = score_groups.by_score(y.time, y.status, scores["noisy"], np.ones(400), index=scores["true"])
    result = sr.concordance(y, scores["noisy"], tau=5, censoring=sr.ByScore(None, scores["true"]))
    exact = brute.concordance(y.time, y.status, scores["noisy"], np.ones(400), G, 5)
    assert abs(result.estimate - exact) < result.se / 20


def test_a_contrast_is_right_where_censoring_follows_the_other_score():
    y, uncensored, scores = leaving(20_000)
    for measure in TWINS["auc"].library, TWINS["uno"].library:
        true, result = measure(uncensored, scores, 5).estimate[1], measure(y, scores, 5)
        assert (
            abs(result.estimate[1] - true)
            < 0.005
            < abs(measure(y, scores["noisy"], 5).estimate - true)
        )
        assert_close(result.estimate[:1], measure(y, scores["true"], 5).estimate)
        assert SPLIT in result.definitions.censoring


def test_definitions_tell_of_a_split_in_any_group_or_at_any_horizon():
    y, _, scores = leaving(2000)
    rows = np.arange(4100) % 2000
    by = np.arange(4100) >= 2000  # Nobody is censored in this group, which is the larger.
    both = sr.Surv.right(y.time[rows], (y.status[rows] == 1) | by)
    result = sr.auc(both, {name: x[rows] for name, x in scores.items()}, 5, by=by)
    assert SPLIT in result.definitions.censoring
    later = {name: np.c_[np.arange(2000), x] for name, x in scores.items()}
    assert SPLIT in sr.auc(y, later, [2, 5]).definitions.censoring


def test_in_a_sound_cohort_company_changes_nothing():
    y, _, scores = leaving(2000, effect=0)
    result = sr.auc(y, scores, 5)
    assert_close(result.se[1:], sr.auc(y, scores["noisy"], 5).se, 0)
    assert result.definitions.censoring == "Kaplan–Meier in up to 13 groups of the score"


def test_a_score_is_not_split_by_a_transform_of_itself():
    y, _, scores = leaving(2000)
    result = sr.auc(y, {"a": scores["true"], "b": -np.exp(scores["true"])}, 5)
    assert "split" not in result.definitions.censoring


def test_every_route_gives_the_split_figure():
    y, _, scores = leaving(2000)
    expected = sr.auc(y, scores["noisy"], [2, 5], censoring=sr.ByScore(covariates=scores["true"]))
    noise = {f"x{k}": x for k, x in enumerate(np.random.default_rng(1).normal(size=(8, 2000)))}
    matrices = {name: np.c_[x, np.exp(x)] for name, x in scores.items()}
    for given, inference in [
        (scores, "influence"),
        (scores, None),
        (scores, sr.Bootstrap(2)),
        (scores | noise, None),
        (matrices, None),
    ]:
        result = pickle.loads(pickle.dumps(sr.auc(y, given, [2, 5], inference=inference)))
        assert_close(result.estimate[1:2], expected.estimate)
    for given in scores, matrices:
        for places in [1], [1, 0]:
            view = Estimates._of(prepare(y, given, [2, 5]).view(places, [1]), Auc())
            assert_close(
                [view.estimate[0], view.se[0]], [expected.estimate[0, 1:], expected.se[0, 1:]]
            )


def test_markers_of_a_scan_are_not_each_others_company():
    y, _, scores = leaving(2000)
    alone = [sr.auc(y, x, 5).estimate.item() for x in scores.values()]
    assert_close(np.ravel(sr.scan(y, scores, 5).estimate), alone)


def test_neither_direction_nor_row_order_changes_split_groups():
    s = draw(300, 2)
    result = sr.auc(s.surv, s.a, 5, censoring=sr.ByScore(s.site, s.b))
    assert_same(result, sr.auc(s.surv, s.a, 5, censoring=sr.ByScore(s.site == "north", -s.b)))
    reverse = sr.auc(s.surv, -s.a, 5, censoring=sr.ByScore(s.site, s.b))
    assert_close([1 - reverse.estimate, reverse.se], [result.estimate, result.se])
    other = s[np.random.default_rng(0).permutation(300)]
    assert_same(
        *(sr.auc(x.surv, x.a, 5, censoring=sr.ByScore(None, x.covariates)) for x in (s, other))
    )


@pytest.mark.parametrize("split", [False, True])
def test_entry_in_each_range_matches_the_twin(split):
    entry, s, _ = entering(110, seed=3, effect=1.5)
    entry, s = np.ceil(4 * entry) / 4, replace(s, time=np.ceil(4 * s.time) / 4 + 0.25)
    index, surv = s.b if split else None, sr.Surv.right(s.time, s.status, entry)
    options = {"censoring": sr.ByScore(covariates=index), "weights": s.weight}
    ranges = score_groups.all_groups(s.a, s.weight, index=index, taper=True)[1]

    def literal(w):
        given = s.time, s.status, s.a, w
        G = score_groups.with_entry(s.time, s.status, entry, s.a, w, index=index, apart=True)
        return [
            brute.brier(*given, G, 9),
            score_groups.concordance_of_split(*given, G, 9, ranges, entry),
        ]

    results = sr.brier(surv, s.a, 9, **options), sr.concordance(surv, s.a, tau=9, **options)
    assert APART in results[0].definitions.censoring
    assert_close([each.estimate.item() for each in results], literal(s.weight))
    errors = brute.standard_error(brute.influence(literal, s.weight))
    assert_close([each.se.item() for each in results], errors, 1e-7)


def test_the_auc_is_right_where_entry_follows_the_score():
    entry, s, everyone = entering(20_000)
    surv, true = sr.Surv.right(s.time, s.status, entry), sr.auc(everyone.surv, everyone.a, 3)
    result = sr.auc(surv, {"a": s.a, "age": s.age}, 3)
    shared = sr.auc(surv, s.a, 3, censoring=sr.KaplanMeier())
    assert abs(result.estimate[0] - true.estimate) < 0.008 < abs(shared.estimate - true.estimate)
    assert f"{APART} 'a' (p < 0.01)" in result.definitions.censoring
    assert_close(result.se[:1], sr.auc(surv, s.a, 3).se)


def test_entry_that_the_score_decides_cannot_be_allowed_for_and_is_noted():
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 10, 60)
    surv = sr.Surv.right(entry + rng.exponential(3, 60), np.ones(60), entry)
    assert "entry follows 'age', and too few" in sr.auc(surv, {"age": entry}, 6).note.item()


@pytest.mark.parametrize(("effect", "noted"), [(-1.5, False), (0.3, False), (1.5, True)])
def test_many_entrants_who_each_stand_for_many_are_noted(effect, noted):
    """Some enter at time 0 at every score, so no events precede a range's first entry."""
    rng = np.random.default_rng(0)
    score, late = rng.normal(size=100_000), rng.random(100_000) < 0.8
    entry = rng.exponential(np.exp(effect * score)) * late
    time = rng.exponential(np.exp(2 - score))
    seen = entry < time
    surv = sr.Surv.right(time[seen], np.ones(seen.sum()), entry[seen])
    for weight in 1, 50:
        result = sr.auc(surv, score[seen], 3, weights=np.full(len(surv), weight))
        assert ("too few are observed early" in result.note.item()) == noted


@pytest.mark.parametrize("seed", range(16))
def test_influences_are_derivatives_in_any_mix_of_designs(seed):
    """Along one random direction, since a reweighted study keeps its groups."""
    rng = np.random.default_rng(seed)
    entry, s, _ = entering(rng.choice([40, 150, 400]), seed, effect=1.2 if seed < 10 else -1.2)
    if seed >= 10:  # The highest scores are all censored while others are still entering.
        cut = (s.a > 0.6) & (s.time > entry + 0.5)
        s = replace(s, time=np.where(cut, entry + 0.5, s.time), status=s.status * ~cut)
    late, tied, competing, stratified, folded, absent = rng.random(6) < 0.5
    entry, time = (np.ceil(3 * entry), np.ceil(3 * s.time) + 1) if tied else (entry, s.time)
    status = s.status * (1 + (competing & (s.stage == "I")))
    surv = sr.Surv.competing(time, status, 1, entry=entry if late or seed % 2 else None)
    options = {
        "weights": s.weight * ((rng.random(len(s)) > 0.1) | ~absent),
        "censoring": sr.ByScore(s.site if stratified else None, s.b if seed % 4 < 3 else None),
        "folds": np.arange(len(s)) % 2 if folded else None,
    }
    scores = {"a": s.a.round(1) if tied else s.a, "age": s.age}
    horizon = np.quantile(time, 0.85)
    for measure, cases in (Auc(), None), (Concordance("C"), UpToTau()):
        study = prepare(surv, scores, horizon, cases=cases, **options).study
        step = 1e-6 * rng.normal(size=len(s))
        with np.errstate(all="ignore"):
            value, up, down = (
                measure.at(study.scores.at(0), study.reweighted(study.weight * x).weights(0))
                for x in np.exp([0 * step, step, -step])
            )
            slope = value.influence(slice(0, 2)) @ step
        assert np.isfinite(slope).all()
        assert_close(1e6 * slope, 1e6 * (up.estimate - down.estimate) / 2, 1e-7)


@pytest.mark.parametrize("n", [1, 2, 5, 17])
def test_tiny_and_degenerate_cohorts_give_a_figure_or_a_reason(n):
    s = draw(n, 1)
    scores = {"a": s.a, "constant": np.ones(n), "infinite": np.where(s.a > 0.5, np.inf, 0)}
    for entry in None, s.time * s.a:
        surv, model = sr.Surv.right(s.time, s.status, entry), sr.ByScore(s.site, s.covariates)
        for measure in TWINS["auc"].library, TWINS["uno"].library:
            result = measure(surv, scores, 3, censoring=model)
            assert (np.isfinite(result.estimate) | result.note.astype(bool)).all()


def test_start_stop_rows_refuse_covariates():
    surv = sr.Surv.right([1, 3, 1, 2], [0, 1, 0, 0], entry=[0, 1, 0, 1])
    with pytest.raises(ValueError, match="no groups for `covariates` to split"):
        sr.concordance(surv, [1, 2, 3, 4], censoring=sr.ByScore(covariates=[1, 1, 2, 2]))

"""`by=` analyses each group on its own. Meta-analysis and Rubin's rules pool such results."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import survroc as sr
from survroc._inference.pooling import _new_group
from tests.api.designs.twins import CENTRES, IN_R, each_twin
from tests.reference import pooling
from tests.reference.samples import assert_close, assert_same, draw

HORIZON = 4.0
MARGINAL = {"censoring": sr.KaplanMeier()}


def on_logit_scale(estimate, se):
    return logit(estimate), (se / (estimate * (1 - estimate))) ** 2


def assert_pooled(result, expected):
    assert_close(result.estimate, expit(expected.estimate), 1e-7)
    assert_close(np.ravel([result.lower, result.upper]), expit(expected.limits()), 1e-7)


@each_twin()
def test_each_group_is_analysed_alone(twin):
    s = draw(240, competing=True)
    result = twin.library(s.surv, s.a, HORIZON, by=s.stage, weights=s.weight)
    assert result.to_frame()["group"].to_list() == ["I", "II", "III"]
    for row, stage in enumerate(["I", "II", "III"]):
        group = s[s.stage == stage]
        alone = twin.library(group.surv, group.a, HORIZON, weights=group.weight)
        for name in "estimate", "se", "lower", "upper":
            assert_close(getattr(result, name)[row], getattr(alone, name)[0], message=name)


def test_groups_are_independent_and_scores_are_paired():
    s = draw(240)
    result = sr.auc(s.surv, s.a, HORIZON, by=s.site)
    difference = result.contrasts(between="group")
    assert_close(difference.estimate, np.subtract(*result.estimate).item())
    np.testing.assert_allclose(difference.se, np.hypot(*result.se).item(), rtol=0.005)
    north = s[s.site == "north"]
    paired = sr.auc(s.surv, s.scores, HORIZON, by=s.site).contrasts()
    assert_close(paired.se[0], sr.auc(north.surv, north.scores, HORIZON).contrasts().se[0])


@pytest.mark.parametrize("entry", IN_R["meta"].values(), ids=IN_R["meta"])
def test_the_twin_agrees_with_metafor(entry):
    logits = np.array(entry["value"]), np.array(entry["variance"])
    pooled = pooling.hartung_knapp(*logits, floor=False)
    assert_close(pooling.between_variance(*logits), entry["between_variance"], 1e-7)
    assert_close(pooled.limits(), [entry["lower"], entry["upper"]], 1e-7)


@pytest.mark.parametrize("entry", IN_R["meta"].values(), ids=IN_R["meta"])
def test_meta_analysis_agrees_with_score_and_metafor(entry):
    data = CENTRES.filter(CENTRES["centre"].is_in(entry["centres"]))
    surv = sr.Surv.right(data["time"], data["status"])
    result = sr.auc(surv, data["a"], entry["time"], by=data["centre"], **MARGINAL)
    assert_close(logit(result.estimate[:, 0]), entry["value"])
    pooled = result.meta_analysis()
    # Score's errors differ from ours by a term of order 1/n.
    assert_close(pooled.estimate, expit(entry["estimate"]), 1e-3)
    # metafor's error may fall below the fixed effect's, and ours stops there.
    _, variances = on_logit_scale(result.estimate[:, 0], result.se[:, 0])
    least = stats.t.ppf(0.975, len(variances) - 1) / np.sqrt(np.sum(1 / variances))
    reach = max(entry["upper"] - entry["estimate"], least) * np.array([-1, 1])
    assert_close(np.ravel([pooled.lower, pooled.upper]), expit(entry["estimate"] + reach), 1e-3)
    assert_close(pooled.i_squared, entry["i_squared"], 1e-3)
    # metafor's prediction limits take τ² as known, and ours do not.
    theirs = expit(entry["prediction_upper"]) - expit(entry["prediction_lower"])
    assert theirs < (pooled.prediction_upper - pooled.prediction_lower).item() < 3 * theirs


@pytest.mark.parametrize(("groups", "i_squared"), [(5, 0.25), (5, 0.75), (10, 0.25), (10, 0.5)])
def test_prediction_limits_cover_a_new_group(groups, i_squared):
    rng, shape = np.random.default_rng(0), (groups, 4000, 1)
    variance, between = 0.02 * rng.uniform(0.5, 1.5, shape), 0.02 * i_squared / (1 - i_squared)
    value, new = rng.normal(0, np.sqrt(variance + between)), rng.normal(0, between**0.5, shape[1:])
    lower, upper = _new_group(value, variance, np.full(new.shape, groups), variance.mean(0), 0.95)
    assert 0.93 <= np.mean((lower < new) & (new < upper)) <= 0.97


@pytest.mark.parametrize("seed", range(8))
def test_meta_analysis_agrees_with_its_twin(seed):
    s, group = draw(600, seed), np.arange(600) % (2 + seed)
    result = sr.auc(s.surv, np.where(group % 3, s.a, s.b), HORIZON, by=group)
    expected = pooling.hartung_knapp(*on_logit_scale(result.estimate[:, 0], result.se[:, 0]))
    assert_pooled(result.meta_analysis(), expected)


def imputed_results(**others):
    surv = sr.Surv.right(CENTRES["time"], CENTRES["status"])
    columns = [CENTRES[f"imputed.{k}"] for k in range(1, 5)]
    return [sr.auc(surv, {"a": column, **others}, HORIZON, **MARGINAL) for column in columns]


def test_imputations_agree_with_score_and_mice():
    entry = IN_R["imputations"]
    expected = pooling.Pooled(entry["estimate"], entry["se"], entry["freedom"])
    assert_close(pooling.rubin(entry["value"], entry["variance"]), expected)
    pooled = sr.pool_imputations(imputed_results())
    assert_close(pooled.estimate, expit(expected.estimate))
    assert_close(np.ravel([pooled.lower, pooled.upper]), expit(expected.limits()), 1e-4)


def test_imputations_agree_with_their_twin():
    results = imputed_results()
    estimates, errors = np.array([[each.estimate.item(), each.se.item()] for each in results]).T
    assert_pooled(sr.pool_imputations(results), pooling.rubin(*on_logit_scale(estimates, errors)))


def test_contrasts_are_pooled_on_the_plain_scale():
    results = imputed_results(b=CENTRES["b"])
    each = [result.contrasts() for result in results]
    expected = pooling.rubin([x.estimate.item() for x in each], [x.se.item() ** 2 for x in each])
    for pooled in sr.pool_imputations(each), sr.pool_imputations(results).contrasts():
        assert_close([pooled.estimate.item(), pooled.se.item()], expected[:2])
        assert_close([pooled.lower.item(), pooled.upper.item()], expected.limits(), 1e-7)


def test_identical_imputations_change_nothing():
    result = imputed_results()[0]
    assert_same(sr.pool_imputations([result] * 3), result)

"""The permutation test of a cross-validation, and the correction of every measure for optimism."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import survroc as sr
from survroc._data.subjects import Subjects
from survroc._workflows.validation.resampling import shuffles
from tests.reference import brute
from tests.reference.samples import assert_close, draw

S, HORIZON = draw(90, 4), 4.0
ROWS, RISK = np.arange(90), 1 / (1 + np.exp(-S.a))
MARGINAL = {"censoring": sr.KaplanMeier()}


def spied(**arguments):
    """A model that gives each row a fixed risk, and the rows of each of its fits."""
    seen = []

    def model(train, surv, test):
        seen.append((train, test))
        return RISK[test]

    options = {"cv": 2, "repeats": 1, **MARGINAL} | arguments
    return sr.cross_validate(model, ROWS, S.surv, HORIZON, **options), seen


def test_p_values_count_the_permutations_that_do_as_well():
    weak = {"measures": ["brier", "calibration"], "permutations": 12, "by": S.a > 0}
    found, seen = spied(**weak)
    folds, null = found.folds[0], {"auc": [], "brier": [], "log-rank": []}
    options = {"folds": folds, "by": weak["by"], **MARGINAL}
    for (_, first), (_, second) in zip(seen[3::2], seen[4::2], strict=True):
        risk = np.empty(90)
        risk[folds == 0], risk[folds == 1] = RISK[first], RISK[second]
        assert sorted(risk) == sorted(RISK)
        null["auc"].append(sr.auc(S.surv, risk, HORIZON, **options).estimate)
        null["brier"].append(sr.brier(S.surv, risk, HORIZON, **options).estimate)
        groups = sr.risk_groups(S.surv, risk, HORIZON, groups=2, **options)
        null["log-rank"].append(groups.test.statistic)
    groups = found.risk_groups(groups=2)
    for p, as_well in [
        (found.p_value, np.array(null["auc"]) >= found.estimate),
        (found["brier"].p_value, np.array(null["brier"]) <= found["brier"].estimate),
        (groups.p_value, np.array(null["log-rank"]) >= groups.test.statistic),
    ]:
        assert_close(p, (1 + as_well.sum(axis=0)) / 13)
    tested = found["calibration"].labels["measure"][~np.isnan(found["calibration"].p_value[:, 0])]
    assert set(tested) == {"slope"}
    assert "from 12 permutations" in repr(found)


def test_a_permutation_that_cannot_be_fitted_is_left_out_and_counted():
    def fragile(train, surv, test):
        if not np.array_equal(surv.time, S.time[train]) and train[0] % 4 == 0:
            raise ArithmeticError("no convergence")
        return RISK[test]

    found = sr.cross_validate(fragile, ROWS, S.surv, HORIZON, cv=2, repeats=1, permutations=9)
    used = int(found.note[0, 0].split("rests on the ")[1].split()[0])
    assert 0 < used < 9
    assert found.p_value.item() == found.risk_groups().p_value == 1 / (used + 1)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_shuffles_keep_clusters_and_strata_whole(seed):
    rng = np.random.default_rng(seed)
    cluster, weights = rng.integers(40, size=90), (rng.random(90) < 0.8).astype(float)
    strata = cluster % 2
    (rows,) = islice(shuffles(Subjects(S.surv, cluster=cluster, within=strata), seed), 1)
    assert sorted(rows) == list(ROWS) != list(rows)
    assert np.array_equal(strata[rows], strata)
    assert len(set(zip(cluster, cluster[rows], strict=True))) == len(set(cluster))
    (rows,) = islice(shuffles(Subjects(S.surv, weights), seed), 1)
    assert np.array_equal(weights[rows], weights)


def test_start_stop_rows_are_not_shuffled():
    y = sr.Surv.right(np.tile([1, 2], 45), ROWS % 4 == 1, np.tile([0, 1], 45), id=ROWS // 2)
    with pytest.raises(ValueError, match="cannot be shuffled"):
        sr.cross_validate(sr.CoxPH(), S.a, y, 2, cases=sr.Incident(1), permutations=5)


def brier(risk, weight):
    G = brute.kaplan_meier(S.time, S.status, weight)
    return brute.brier(S.time, S.status, risk, weight, G, HORIZON)


def test_harrells_rule_takes_away_the_mean_optimism():
    found, seen = spied(measures="brier", bootstrap=sr.Bootstrap(6), correction="harrell")
    ones = np.ones(90)
    optimism = [
        brier(RISK, np.bincount(train, ones, 90)) - brier(RISK, ones) for train, _ in seen[3:]
    ]
    assert_close(found["brier"].corrected.estimate, brier(RISK, ones) - np.mean(optimism))
    assert_close(found["brier"].corrected.se, np.std(optimism, ddof=1))
    assert "Harrell" in repr(found)


def test_the_632_plus_rule_sees_through_a_model_that_memorises():
    def memorise(train, surv, test):
        return np.where(np.isin(test, train), S.time[test] <= HORIZON, RISK[test[::-1]])

    own = {"measures": ["brier", "harrell", "net_benefit"], "thresholds": [0.3, 0.5], "repeats": 1}
    found = sr.cross_validate(memorise, ROWS, S.surv, HORIZON, bootstrap=sr.Bootstrap(15), **own)
    truths = {
        "brier": sr.brier(S.surv, RISK[::-1], HORIZON),
        "net_benefit": sr.net_benefit(S.surv, RISK[::-1], HORIZON, thresholds=[0.3, 0.5]),
    }
    for name, truth in truths.items():
        gain = found[name].apparent.estimate - truth.estimate
        left = (found[name].corrected.estimate - truth.estimate) / gain
        assert np.abs(left).max() < 0.3


def test_harrells_correction_agrees_with_rms():
    frozen = json.loads((Path(__file__).parent / "optimism_in_r/frozen.json").read_text("utf-8"))
    gbsg = sr.load_dataset("gbsg", backend="pandas")[::6]
    y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    X = gbsg[["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]]
    options = {"cv": 2, "repeats": 1, "bootstrap": sr.Bootstrap(50), "correction": "harrell"}
    found = sr.cross_validate(
        sr.CoxPH(), X, y, y.time[y.event].max(), measures=["harrell", "over_follow_up"], **options
    )
    for name, own in {"c": found["harrell"], "slope": found["over_follow_up"]}.items():
        apparent, corrected = frozen[name]
        assert own.apparent.estimate.flat[-1] == pytest.approx(apparent, abs=1e-6)
        resampling_error = own.corrected.se.flat[-1] * np.sqrt(1 / 50 + 1 / 2000)
        assert abs(own.corrected.estimate.flat[-1] - corrected) < 3 * resampling_error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"correction": "harrell"}, "needs resamples"),
        ({"correction": "efron"}, "`correction` must be"),
        ({"permutations": 0}, "`permutations` must be"),
        ({"permutations": 10**9}, "past the limit"),
        ({"thresholds": 0.2}, 'Add "net_benefit"'),
        ({"thresholds": 20, "measures": "net_benefit"}, "`thresholds` has"),
    ],
)
def test_bad_input_is_refused_before_any_fit(arguments, message):
    with pytest.raises(ValueError, match=message):
        sr.cross_validate(lambda *_: pytest.fail("fitted"), ROWS, S.surv, HORIZON, **arguments)


def test_labelled_rows_can_be_shuffled_and_resampled():
    frame = pd.DataFrame({"time": S.time, "event": S.status, "a": S.a}, [f"p{k}" for k in ROWS])
    y, options = sr.Surv.right(frame["time"], frame["event"]), {"cv": 2, "repeats": 1}
    options |= {"measures": "brier", "permutations": 3, "bootstrap": sr.Bootstrap(3)}
    labelled = sr.cross_validate(sr.CoxPH(), frame[["a"]], y, HORIZON, **options)["brier"]
    plain = sr.cross_validate(sr.CoxPH(), S.a, S.surv, HORIZON, **options)["brier"]
    assert_close(labelled.corrected.estimate, plain.corrected.estimate)
    assert labelled.p_value == plain.p_value == 1 / 4

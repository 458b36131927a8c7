"""Scores and risks are read for what they are, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import survroc as sr
from tests.reference.samples import assert_close, assert_same, draw

S = draw(200)
GRID = [2, 4, 6]
RISK = np.column_stack([S.a**3, S.b**2, S.a])
FRAMES = {
    "pandas": pd.DataFrame(RISK, columns=GRID),
    "pandas, decimals": pd.DataFrame(RISK, columns=np.array(GRID, float)),
    "polars": pl.DataFrame(RISK, ["2", "4", "6"], orient="row"),
}
EACH_FORM = pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: {"score": f}], ids=["bare", "dict"]
)


@EACH_FORM
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("measure", [sr.auc, sr.brier])
def test_columns_labelled_with_times_are_matched_by_label_or_refused(measure, frame, wrap):
    assert_same(measure(S.surv, wrap(frame), [6, 2]), measure(S.surv, RISK[:, [2, 0]], [6, 2]))
    for other in [1, 3, 5], [2, 4, 5]:
        with pytest.raises(ValueError, match="labelled with the times"):
            measure(S.surv, wrap(frame), other)


def test_times_inside_labels_are_honoured_too():
    frame = pd.DataFrame(RISK, columns=["risk_2", "risk_4", "risk_6"])
    assert_same(
        sr.brier(S.surv, {"m": frame}, [6, 4, 2]), sr.brier(S.surv, RISK[:, ::-1], [6, 4, 2])
    )


@pytest.mark.parametrize("labels", [[7157, 1956, 672], [0, 1, 2]], ids=["gene ids", "positions"])
def test_other_numbers_name_several_scores(labels):
    result = sr.auc(S.surv, pd.DataFrame(RISK, columns=labels), [1, 2, 3])
    assert result.names == tuple(map(str, labels))


def test_a_matrix_says_that_it_is_one_score():
    assert "one score, with a column for each horizon" in repr(sr.auc(S.surv, RISK, GRID))
    assert "one score" not in repr(sr.auc(S.surv, S.a, GRID))


def test_a_frame_of_times_by_subjects_points_to_curves():
    with pytest.raises(ValueError, match=r"Curves\(survival=frame\)"):
        sr.auc(S.surv, 1 - FRAMES["pandas"].T, 2)


@pytest.mark.parametrize("inference", [None, "influence"])
def test_a_reversed_score_gets_a_hint(inference):
    scores = {"median time": 1 / S.a, "risk": S.a}
    for result in (
        sr.auc(S.surv, scores, 3, inference=inference),
        sr.concordance(S.surv, scores, tau=5, inference=inference),
    ):
        assert ["reverse it" in note for note in result.note[:, 0]] == [True, False]


def test_what_models_emit():
    expected = sr.auc(S.surv, S.a, GRID)
    extremes = np.select([S.a == S.a.max(), S.a == S.a.min()], [np.inf, -np.inf], S.a)
    for score in S.a[:, None], extremes:
        assert_same(sr.auc(S.surv, score, GRID), expected)
    rounded = np.where(S.a > 0.5, 1, 0)
    assert_same(sr.brier(S.surv, rounded * (1 + 2e-7) - 1e-7, 3), sr.brier(S.surv, rounded, 3))
    assert float(sr.auc(S.surv, S.a, 2)) == expected.estimate[0, 0]
    with pytest.raises(TypeError, match="3 estimates"):
        float(expected)


def test_groups_keep_their_declared_order():
    result = sr.auc(S.surv, S.a, 3, by=pd.Categorical(S.stage, ["III", "IV", "I", "II"]))
    assert result.labels["group"].tolist() == ["III", "I", "II"]
    assert_close(result.estimate, sr.auc(S.surv, S.a, 3, by=S.stage).estimate[[2, 0, 1]])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("censoring", [None, sr.KaplanMeier()], ids=["by_score", "marginal"])
def test_large_scores_that_are_sorted_beside_the_times_give_the_same(tied, censoring):
    """A matrix takes the other path, on which scores are sorted once they are in time order."""
    s = draw(160_000, tied=tied)
    score = s.a.copy()
    results = [
        sr.auc(s.surv, score, [2, 4], censoring=censoring, inference=i) for i in (None, "influence")
    ]
    score[:] = 0  # Results must not look at the caller's array again.
    expected = sr.auc(s.surv, np.c_[s.a, s.a], [2, 4], censoring=censoring)
    assert_close(results[0].estimate, expected.estimate)
    assert_same(results[1].integrated(), expected.integrated())

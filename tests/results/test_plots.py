"""What the figures show, read back from their axes."""

import numpy as np
import pytest

import survroc as sr
from tests.reference.samples import assert_close, draw

S = draw(400)
Y = sr.Surv.right(S.time, S.status, unit="years")
EIGHT = {f"model {k}": (1 - k / 8) * S.a + k / 8 * S.b for k in range(8)}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("measure", [sr.auc, sr.roc, sr.calibration, sr.net_benefit])
def test_eight_models_get_eight_colours_and_no_bands(measure):
    ax = measure(Y, EIGHT, [1, 2, 3] if measure is sr.auc else 3).plot()
    assert [name.split(":")[0] for name in legend(ax)[:8]] == list(EIGHT)
    assert len({line.get_color() for line in ax.get_legend().get_lines()[:8]}) == 8
    assert not any(len(each.get_facecolor()) for each in ax.collections)


def test_many_contrasts_keep_their_names():
    gaps = sr.auc(Y, EIGHT, [1, 3]).contrasts()
    ax = gaps.plot()
    assert rows(ax) == list(gaps.names)
    assert legend(ax) == ["at 1 year", "at 3 years"]
    assert_close([line.get_xdata()[0] for line in ax.lines[1:-1:2]], gaps.estimate[:, 1])


def test_brier_shows_the_null_model_and_the_unit():
    result = sr.brier(Y, np.c_[S.a / 2, S.a], [1, 3])
    ax = result.plot()
    assert (legend(ax), ax.get_xlabel()) == (["score", "null model"], "Horizon (years)")
    assert_close(ax.lines[1].get_ydata(), result.null().estimate[0])
    assert rows(sr.brier(Y, S.a, 3).plot()) == ["score", "null model"]


def test_an_integral_is_labelled_with_its_span():
    assert (
        sr.auc(Y, S.a, [1, 2, 4]).integrated().plot().get_xlabel()
        == "Integrated AUC from 1 year to 4 years"
    )


def test_the_forest_of_a_meta_analysis():
    result = sr.auc(Y, S.scores, 3, by=S.stage)
    assert rows(result.plot()) == ["a", "I", "II", "III", "b", "I", "II", "III"]
    pooled = result.meta_analysis()
    ax = pooled.plot()
    assert rows(ax)[5:] == ["b", "I", "II", "III", f"Pooled (I² = {pooled.i_squared[1, 0]:.0%})"]
    assert_close(ax.lines[2].get_xydata(), np.c_[result.estimate[1::2, 0], 6:9])
    assert_close(
        ax.lines[3].get_xdata(), [pooled.prediction_lower[1, 0], pooled.prediction_upper[1, 0]]
    )
    corners = [each[1, 0] for each in (pooled.lower, pooled.estimate, pooled.upper)]
    assert_close(ax.patches[1].get_xy()[:3, 0], corners)


def test_estimates_against_the_landmark():
    result = sr.auc(Y, S.scores, 2, landmarks=sr.Landmarks([2, 0, 1]))
    ax = result.plot()
    assert (ax.get_xlabel(), ax.get_ylabel().replace("\n", " ")) == (
        "Landmark (years)",
        "AUC at 2 years after each landmark",
    )
    own = result.to_frame().filter(score="b").sort("landmark")
    assert_close(ax.lines[1].get_xydata(), own["landmark", "estimate"])
    assert len(ax.collections) == 2


def test_calibration_has_the_histogram_of_the_risks_under_its_curve():
    ax = sr.calibration(Y, S.a, 3).plot()
    assert_close(ax.lines[0].get_xdata()[[0, -1]], [S.a.min(), S.a.max()])
    heights, edges, base = ax.patches[0].get_data()
    counts = np.histogram(S.a, edges)[0]
    assert heights.max() < 0
    assert_close((heights - base) / (heights - base).sum(), counts / len(S.a))


def test_each_group_has_its_null_model_in_its_own_colour():
    ax = sr.brier(Y, np.c_[S.a / 2, S.a], [1, 3], by=S.site).plot()
    assert legend(ax)[2:] == ["null model, north", "null model, south"]
    colours = [line.get_color() for line in ax.lines]
    assert colours[:2] == colours[2:] != colours[:1] * 2

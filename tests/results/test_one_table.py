"""Every result that holds estimates is the same table, with several horizons and a caption."""

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text

import survroc as sr
from survroc._results.wording import time_text
from tests.reference.samples import assert_close, draw

S = draw(300)
Y = sr.Surv.right(S.time, S.status, unit="years")
SHARED = ["score", "time", "estimate", "se", "lower", "upper", "note"]
THRESHOLDS = [0.2, 0.4]
CALLS = {
    "auc": sr.auc,
    "brier": sr.brier,
    "concordance": lambda y, r, t, **o: sr.concordance(y, r, tau=t, **o),
    "Harrell's": lambda y, r, t, **o: sr.concordance(y, r, tau=t, method="harrell", **o),
    "accuracy": lambda *a, **o: sr.roc(*a, **o).at(THRESHOLDS),
    "cutoff": lambda *a, **o: sr.roc(*a, **o).cutoff(bootstrap=None),
    "band": lambda *a, **o: sr.roc(*a, **o).band([0.5, 0.8]),
    "partial": lambda *a, **o: sr.roc(*a, **o).partial_auc(),
    "calibration": sr.calibration,
    "summary": lambda *a, **o: sr.calibration(*a, **o).summary(),
    "net benefit": lambda *a, **o: sr.net_benefit(*a, thresholds=THRESHOLDS, **o),
    "differences": lambda *a, **o: sr.net_benefit(*a, thresholds=THRESHOLDS, **o).contrasts(),
}
EVERY_CALL = pytest.mark.parametrize("kind", CALLS)
RISKS = {"a": np.c_[S.a / 2, S.a], "b": np.c_[S.b / 2, S.b]}


def test_frames_stack():
    frames = [call(Y, S.scores, 3).to_frame() for call in CALLS.values()]
    assert pl.concat(frame.select(SHARED) for frame in frames).height == sum(map(len, frames))


@EVERY_CALL
@pytest.mark.parametrize("by", [None, S.site], ids=["whole", "by site"])
def test_several_horizons_give_what_each_gives_alone(kind, by):
    result = CALLS[kind](Y, RISKS, [2, 4], by=by)
    assert isinstance(result, sr.Estimates)
    for h, time in enumerate([2, 4]):
        alone = CALLS[kind](Y, {name: risk[:, h] for name, risk in RISKS.items()}, time, by=by)
        own, expected = result.to_frame().filter(time=time), alone.to_frame()
        assert own.columns == expected.columns
        for column in expected.select(pl.selectors.numeric()):
            assert_close(own[column.name], column, 1e-9, column.name)


@EVERY_CALL
def test_groups_add_a_label_and_change_no_shape(kind):
    whole, split = (CALLS[kind](Y, S.scores, 3, by=by) for by in (None, S.site))
    assert split.columns == ("score", "group", *whole.columns[1:])
    for name in set(whole.columns) - {"score"}:
        assert np.shape(split[name])[1:] == np.shape(whole[name])[1:]


def test_one_curve_and_several_have_the_same_methods():
    one, several = sr.roc(Y, S.a, 3), sr.roc(Y, {"score": S.a, "b": S.b}, 3)
    assert {name for name in dir(several) if name[0] != "_"} <= set(dir(one))
    assert list(one) == [one]
    assert several.to_frame().filter(score="score").equals(one.to_frame())
    both = several.precision_recall()
    assert both.to_frame().filter(score="score").equals(one.precision_recall().to_frame())
    assert len(both.plot().lines) == 2


def test_the_curve_of_imputations_is_their_mean_in_any_order():
    curves = [sr.roc(Y, S.a + S.b * share, 3) for share in (0, 0.3, 0.6)]
    pooled = sr.pool_imputations(curves)
    area = -np.trapezoid(pooled.sensitivity, 1 - pooled.specificity)
    assert area == pytest.approx(np.mean([curve.auc for curve in curves]))
    assert pooled.auc == float(sr.pool_imputations([curve.area for curve in curves]))
    assert_close(pooled.sensitivity, sr.pool_imputations(curves[::-1]).sensitivity)
    assert pooled.at(0.5).ppv == sr.pool_imputations([curve.at(0.5) for curve in curves]).ppv
    assert (pooled.band().lower < pooled.band().upper).all()
    with pytest.raises(ValueError, match="its own cutoff"):
        pooled.cutoff()


def test_a_caption_says_what_is_shown():
    limits = "Any brackets, bars or shading give 95% pointwise confidence limits."
    result = sr.auc(Y, S.scores, [1, 2], by=S.site, landmarks=sr.Landmarks([0, 1]))
    assert result.caption == f"AUC at 1 and 2 years after each landmark. {limits}"
    assert result._where(score="b", time=2, landmark=1, group="north").caption == (
        f"AUC of b at 2 years after the landmark at 1 year in group north. {limits}"
    )
    assert "95% simultaneous" in result.band().caption
    assert sr.concordance(Y, S.a, tau=3, inference=None).caption == "Uno's C up to 3 years."
    pooled = sr.pool_imputations([sr.brier(Y, risk, 3) for risk in (S.a, S.b)])
    assert pooled.caption.endswith("Pooling: 2 imputations, by Rubin's rules.")


def test_the_caption_of_a_grid_gives_its_size_and_end():
    result = sr.auc(Y, S.a, np.linspace(1 / 24, 1, 24), inference=None)
    assert result.caption == "AUC at 24 horizons up to 1 year."


def test_the_caption_of_a_validated_band_names_its_kind():
    result = sr.cross_validate(sr.CoxPH(), S.a[:, None], Y, [2, 4], repeats=2)
    assert "95% pointwise" in result.caption
    assert "95% simultaneous" in result.band().caption


@pytest.mark.parametrize(
    ("times", "unit", "text"),
    [
        (1095.75, "days", "3 years"),
        ([182.625, 365.25], "days", "6 months and 1 year"),
        ([365.25, 730.5], "days", "1 and 2 years"),
        ([191, 300, 400, 500, 1826.25], "days", "191 days to 5 years"),
        ([730, 1826], "days", "730 and 1826 days"),
        (1, "years", "1 year"),
        (5, "Year", "5 years"),
        (0, "days", "0 days"),
        (5, None, "time 5"),
    ],
)
def test_horizons_in_words(times, unit, text):
    assert time_text(times, unit) == text


LONG = {f"University Hospitals of the {side} Valley NHS Trust": S.scores[name] for side, name in
        (("Northern", "a"), ("Southern", "b"))}  # fmt: skip


@pytest.mark.parametrize("measure", [sr.auc, sr.roc, sr.calibration, sr.net_benefit, sr.brier])
@pytest.mark.parametrize("times", [3, [1, 2, 3]], ids=["one horizon", "three"])
def test_text_stays_on_the_canvas_and_legends_off_the_data(measure, times):
    figure = measure(Y, LONG, times).plot().figure
    figure.draw_without_rendering()
    assert figure.get_tightbbox().padded(-0.01).transformed(figure.dpi_scale_trans).min.min() >= 0
    assert (figure.get_tightbbox().max <= figure.get_size_inches() + 0.01).all()
    words = " ".join(text.get_text() for text in figure.findobj(Text))
    assert "Northern" in words
    assert "Southern" in words
    for ax in figure.axes:
        assert not (ax.get_legend() and ax.get_legend().get_window_extent().overlaps(ax.bbox))


def test_an_axis_of_aucs_stays_within_0_and_1():
    assert sr.auc(Y, -S.time, [1, 2]).plot().get_ylim()[1] <= 1
    assert sr.auc(Y, -S.time, 1).plot().get_xlim()[1] <= 1


def test_a_second_result_on_the_same_axes_is_shown_whole():
    second = sr.auc(Y, -S.a, [1, 2])
    ax = second.plot(sr.auc(Y, S.a, [1, 2]).plot())
    assert ax.get_ylim()[0] < second.lower.min()


CURVES = sr.predict(sr.CoxPH().fit(Y, S.a[:, None]), S.a[:, None])
SIDE_TABLES = {
    "risk groups": lambda **o: sr.risk_groups(Y, S.a, [2, 4], **o).test,
    "D-calibration": lambda **o: sr.d_calibration(Y, CURVES, **o).test,
    "pairs": lambda **o: sr.concordance(Y, S.a, tau=3, **o).pairs(),
}


@pytest.mark.parametrize("kind", SIDE_TABLES)
@pytest.mark.parametrize("by", [S.site, np.full(len(S), "north")], ids=["two groups", "one"])
def test_the_call_decides_what_reads_as_one_value_and_the_data_do_not(kind, by):
    whole, split = SIDE_TABLES[kind](), SIDE_TABLES[kind](by=by)
    assert (
        split.to_frame().drop("group", "subgroup", strict=False).schema == whole.to_frame().schema
    )
    for name in whole.columns:
        assert np.shape(whole[name]) == ()
        assert np.shape(split[name]) == (len(set(by)),)

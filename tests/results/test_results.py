"""Results are immutable and picklable, and print, plot and become frames."""

import io
import pickle
import re
import subprocess
import sys
from functools import cache
from html import escape

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from sksurv.ensemble import RandomSurvivalForest

import survroc as sr
from survroc._io.text import cell
from tests.reference import models
from tests.reference.samples import assert_close, assert_same, draw

S = draw(150, competing=True)
NAME = r"_cost $\notacommand$ <b>&"
COLUMNS = ["score", "time", "estimate", "se", "lower", "upper", "n_cases", "n_controls", "note"]


def areas(time):
    return sr.auc(S.surv, {NAME: S.a, "b": S.b}, [time, 2 * time])


def curve(time):
    return sr.roc(S.surv, {NAME: S.a}, time)


RESULTS = {
    "auc": areas,
    "contrasts": lambda t: areas(t).contrasts(),
    "band": lambda t: areas(t).band(),
    "integrated": lambda t: areas(t).integrated(),
    "concordance": lambda t: sr.concordance(S.surv, {NAME: S.a}, tau=t),
    "brier": lambda t: sr.brier(S.surv, {NAME: S.a}, t, inference=None),
    "roc": curve,
    "roc curves": lambda t: sr.roc(S.surv, {NAME: S.a, "b": S.b}, t),
    "at": lambda t: curve(t).at([0.3, 0.5]),
    "cutoff": lambda t: curve(t).cutoff(bootstrap=sr.Bootstrap(5)),
    "roc band": lambda t: curve(t).band(),
    "precision_recall": lambda t: curve(t).precision_recall(),
    "calibration": lambda t: sr.calibration(S.surv, {NAME: S.a}, t),
    "summary": lambda t: sr.calibration(S.surv, {NAME: S.a}, t).summary(),
    "net_benefit": lambda t: sr.net_benefit(S.surv, {NAME: S.a}, t),
}
PLOTTED = [name for name in RESULTS if name not in ("at", "cutoff", "roc band", "summary")]
NO_THRESHOLDS = ("concordance", "brier", "calibration", "summary")
EVERY_RESULT = pytest.mark.parametrize("kind", RESULTS)
DEFINED_OR_NOT = pytest.mark.parametrize("time", [3, 0], ids=["defined", "undefined"])


@cache
def make(kind, time=3):
    return RESULTS[kind](time)


@EVERY_RESULT
def test_results_and_their_copies_are_immutable(kind):
    for result in (make(kind), pickle.loads(pickle.dumps(make(kind)))):
        assert repr(result) == repr(make(kind))
        for name in ("definitions", "brand_new"):
            with pytest.raises(AttributeError):
                setattr(result, name, None)
        public = [getattr(result, name) for name in dir(result) if not name.startswith("_")]
        assert not any(isinstance(value, list | dict | set) for value in public)
        assert not any(value.flags.writeable for value in public if isinstance(value, np.ndarray))


def test_outcomes_are_immutable():
    for y in (S.surv, S.surv[[0, 1]], pickle.loads(pickle.dumps(S.surv))):
        with pytest.raises(ValueError, match="read-only"):
            y.time[0] = 1


def forest(s, w, times):
    return [sr.CrossFitted(RandomSurvivalForest(2, max_depth=1), folds=2)]


@pytest.mark.parametrize("model", [*models.FITTED, *models.HELD_FIXED, forest])
@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(3)], ids=str)
def test_a_pickled_result_still_answers_under_every_model(model, inference):
    censoring = pickle.loads(pickle.dumps(model(S, S.weight, [2, 4])[0]))
    result = sr.auc(S.surv, S.scores, [2, 4], censoring=censoring, inference=inference)
    for original in (result, result.integrated("events")):
        assert_same(pickle.loads(pickle.dumps(original)).contrasts(), original.contrasts(), 0)


@EVERY_RESULT
@DEFINED_OR_NOT
def test_printing_states_the_definitions_and_keeps_names_as_text(kind, time):
    text, html = repr(make(kind, time)), make(kind, time)._repr_html_()
    assert ("above the threshold" in text) == (kind not in NO_THRESHOLDS)
    for phrase in ("Horizons: ", "(cause 1)", "(cause 2)", "Kaplan–Meier"):
        assert phrase in text
        assert phrase in html
    assert NAME in text
    assert escape(NAME) in html
    assert NAME not in html
    assert ("undefined: " in text) == (time == 0 and kind != "brier")
    assert len(text.splitlines()) < 65


def test_a_printed_row():
    frame = sr.load_dataset("gbsg")
    result = sr.auc(sr.Surv.right(frame["rfstime"], frame["status"]), frame["nodes"], 730)
    title, header, row = repr(result).splitlines()[:3]
    assert (title, header.split()) == ("AUC", COLUMNS[:-1])
    assert row.split()[:4] == ["nodes", "730", "0.673", "0.025"]
    assert len(header) == len(row)


def test_a_p_value_is_never_printed_as_zero():
    assert [cell("p_value", p) for p in (0.0, 4e-4, 0.02)] == ["<1e-300", "4.0e-04", "0.020"]


def test_control_characters_are_spelled_out():
    odd = "a\x1b[2J\nb"
    y = sr.Surv.competing(S.time, np.array(["-", odd, odd + "2"])[S.status], odd, "-")
    result = sr.auc(y, {odd: S.a}, 3, censoring=sr.CoxCensoring({odd: S.age}))
    model = sr.CoxPH().fit(draw(150).surv, {odd: S.age, odd + "2": S.age})
    for text in (repr(result), repr(sr.roc(y, {odd: S.a}, 3).at(0.5)), repr(model)):
        assert "\x1b" not in text
        assert r"a\x1b[2J\nb" in text


@EVERY_RESULT
@DEFINED_OR_NOT
def test_both_backends_give_the_same_frame(kind, time):
    polars, pandas = make(kind, time).to_frame(), make(kind, time).to_frame("pandas")
    assert polars.columns == list(pandas.columns)
    for column in polars:
        assert column.dtype.to_python() in (int, float, str)
        np.testing.assert_array_equal(column.to_numpy(), pandas[column.name])


@pytest.mark.parametrize("backend", ["polars", "pandas"])
def test_columns_of_frames(backend):
    result = make("auc")
    frame = result.to_frame(backend)
    assert list(frame.columns) == COLUMNS
    assert list(frame["score"]) == [NAME, NAME, "b", "b"]
    assert list(frame["time"]) == [3, 6, 3, 6]
    assert list(frame["se"]) == result.se.ravel().tolist()
    assert frame["n_cases"][0] == ((S.time <= 3) & (S.status == 1)).sum()
    assert frame["n_controls"][0] == ((S.time > 3) | (S.status == 2)).sum()
    assert list(make("contrasts").to_frame(backend).columns) == [*COLUMNS, "p_value"]
    points = ["score", "time", "threshold", "sensitivity", "specificity", "ppv", "npv"]
    assert list(make("roc").to_frame(backend).columns) == points


@pytest.mark.parametrize("kind", PLOTTED)
@DEFINED_OR_NOT
def test_plots_draw_names_as_text(kind, time):
    ax, svg = make(kind, time).plot(), io.StringIO()
    ax.figure.set_layout_engine("none")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert any(escape(NAME) in text for text in re.findall("<text.*</text>", svg.getvalue()))


def test_curves_share_axes_and_show_their_own_points():
    ax, first = pyplot.subplots()[1], make("roc")
    assert first.plot(ax) is sr.roc(S.surv, S.b, 3).plot(ax) is ax
    assert_close(ax.lines[0].get_xydata(), np.c_[1 - first.specificity, first.sensitivity])
    assert len({line.get_color() for line in ax.get_legend().get_lines()}) == 2
    assert len(pyplot.get_fignums()) == 1


def test_plots_put_horizons_in_order():
    result = sr.auc(S.surv, S.a, [4, 2, 3])
    assert_close(
        result.plot().lines[0].get_xydata(), np.c_[[2, 3, 4], result.estimate[0, [1, 2, 0]]]
    )


def test_computing_and_printing_import_no_heavy_library():
    script = (
        "import sys, survroc as sr\n"
        "repr(sr.auc(sr.Surv.right([1, 2, 3], [1, 0, 1]), [3, 2, 1], 1))\n"
        "print(*{'matplotlib', 'pandas', 'polars', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_long_curve_is_drawn_with_fewer_points_and_the_same_area():
    s = draw(20_000)
    result = sr.roc(s.surv, s.a, 3)
    x, y = result.plot(band=False).lines[0].get_data()
    assert len(x) < 2000
    assert -np.trapezoid(y, x) == pytest.approx(result.auc, abs=1e-4)


def test_many_scores_print_in_part_and_plot_as_a_histogram():
    noise = np.random.default_rng(0).normal(size=(130, 150))
    result = sr.auc(S.surv, dict(enumerate(noise)), [0, 3])
    assert "40 of 260 rows are shown" in repr(result)
    assert [line.get_ydata().sum() / 2 for line in result.plot().lines] == [0, 130]

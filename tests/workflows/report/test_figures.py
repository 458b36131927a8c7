"""No text of any figure is cut off, hidden or outside its canvas."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import survroc as sr
from survroc._results import plots
from tests.workflows.report.test_report import DATA, Y, evaluate

LONG = "Predicted five-year risk of recurrence, from the updated model"
HOSPITALS = [
    f"University Hospitals of {town} NHS Foundation Trust" for town in ("Aby", "Ely", "Ewe")
]
CENTRE = np.array(HOSPITALS)[np.arange(300) % 3]
RISKS = {f"{LONG} {k}": DATA["risk"] ** (1 + k / 4) for k in range(8)}
TWO = dict(list(RISKS.items())[:2])


def faults(figure):
    """Each text that leaves the canvas, loses words or covers another, and each covered plot."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    unused = set()
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        ticks = (*axis.majorTicks, *axis.minorTicks)
        unused |= {tick.label1 for tick in ticks if not low <= tick.get_loc() <= high}
        unused |= {tick.label1 for tick in axis.majorTicks[len(axis.get_majorticklocs()) :]}
    texts = [t for t in figure.findobj(Text) if t.get_visible() and t.get_text().strip()]
    boxes = {t: t.get_window_extent(canvas.get_renderer()) for t in set(texts) - unused}
    page = figure.bbox.padded(0.5)
    for text, box in boxes.items():
        if not (page.contains(*box.min) and page.contains(*box.max)):
            yield f"outside: {text.get_text()!r}"
        if "…" in text.get_text():
            yield f"shortened: {text.get_text()!r}"
    for one, other in combinations(boxes, 2):
        if boxes[one].padded(-1).overlaps(boxes[other].padded(-1)):
            yield f"overlap: {one.get_text()!r} and {other.get_text()!r}"
    for ax in figure.axes:
        legend = ax.get_legend()
        if legend and any(legend.get_window_extent().overlaps(each.bbox) for each in figure.axes):
            yield "a legend lies on the data"
        if min(ax.bbox.size) < 0.6 * figure.dpi:
            yield "the text leaves no room for the plot"
        for label, (low, high) in (
            (ax.get_xlabel(), ax.get_xlim()),
            (ax.get_ylabel(), ax.get_ylim()),
        ):
            if label.startswith(("AUC", "Pooled AUC")) and not -0.011 <= low < high <= 1.011:
                yield f"the AUC runs from {low:.2f} to {high:.2f}"


PAGES = {
    "subgroups": lambda: evaluate(
        DATA | TWO, scores=[], risks=list(TWO), by=CENTRE, omit="cutoffs"
    ),
    "eight scores": lambda: evaluate(
        DATA | RISKS, scores=[], risks=list(RISKS), omit=["cutoffs", "risk-groups"]
    ),
    "landmarks": lambda: evaluate(
        risks="risk", landmarks=sr.Landmarks([0.1, 1]), omit=["cutoffs", "checks"], unit="years"
    ),
    "validation": lambda: sr.cross_validate(
        {LONG: sr.CoxPH()}, DATA["x"][:, None], Y, 1, measures=["calibration"], repeats=2
    ).report(),
}


@pytest.mark.parametrize("name", PAGES)
def test_the_figures_of_a_page(name):
    blocks = [block for section in PAGES[name]()._sections() for block in section.blocks]
    charts = [chart for block in blocks if isinstance(block, list) for chart in block]
    assert len(charts) >= 2
    assert {chart.key: found for chart in charts if (found := list(faults(chart.figure)))} == {}


RESULTS = {
    "lines": lambda: sr.auc(Y, TWO, [0.05, 0.5, 3]),
    "forest": lambda: sr.auc(Y, TWO, 0.05, by=CENTRE),
    "contrasts": lambda: sr.auc(Y, TWO, 1).contrasts(),
    "meta-analysis": lambda: sr.auc(Y, TWO, 1, by=CENTRE).meta_analysis(),
    "brier": lambda: sr.brier(Y, TWO, 1),
    "roc": lambda: sr.roc(Y, TWO, 1, by=CENTRE),
    "precision and recall": lambda: sr.roc(Y, {LONG: DATA["x"]}, 1).precision_recall(),
    "calibration": lambda: sr.calibration(Y, TWO, 1, by=CENTRE),
    "net benefit": lambda: sr.net_benefit(Y, TWO, 1, by=CENTRE),
    "risk groups": lambda: sr.risk_groups(Y, {LONG: DATA["x"]}, 1, by=CENTRE),
}


@pytest.mark.parametrize("name", RESULTS)
def test_the_plot_of_a_result(name):
    assert list(faults(plots.figure_of(RESULTS[name]().plot))) == []


def test_each_kind_of_fault_is_seen():
    def spoil(ax):
        ax.plot([0, 1], [0, 2], label="a…b")
        ax.set_ylabel("AUC")
        ax.legend(loc="center")
        ax.figure.text(0.99, 0.5, "beyond the edge")
        ax.figure.text(0.99, 0.5, "twice")

    found = " ".join(faults(plots.figure_of(spoil)))
    assert all(each in found for each in ("outside", "shortened", "overlap", "legend", "AUC runs"))

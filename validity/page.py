"""The figure and the tables of docs/validity.md, made from the study's CSV file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from validity.parts import RESULTS
from validity.settings import CENSORING

PAGE, FIGURE = RESULTS.with_suffix(".md"), RESULTS.with_suffix(".png")
MODELS = {"ByScore": "o", "CoxCensoring": "s", "KaplanMeier": "^"}


def draw(results: pl.DataFrame, path: Path = FIGURE) -> None:
    """The bias and coverage of the AUC under each censoring model."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = [("bias", 2000, 1), ("coverage", 300, 100), ("coverage", 2000, 100)]
    all_axes = figure.subplots(1, 3, sharey=True)
    for axes, (statistic, subjects, scale) in zip(all_axes, panels, strict=True):
        shown = results.filter(part="censoring", measure="AUC", statistic=statistic, subjects=subjects)
        for offset, (model, marker) in enumerate(MODELS.items(), -1):
            values = [scale * shown.filter(method=model, setting=name)["value"].item() for name in CENSORING]
            heights = [row + 0.2 * offset for row in range(len(CENSORING))]
            axes.plot(values, heights, marker, label=model + " (default)" * (model == "ByScore"))
        axes.axvspan(*((-0.005, 0.005) if statistic == "bias" else (93, 97)), color="0.88", zorder=0)
        axes.set_xlabel(f"{'Bias' if statistic == 'bias' else 'Coverage (%)'}, {subjects:,} subjects")
        axes.set_yticks([row + 0.5 for row in range(len(CENSORING) - 1)], minor=True)
        axes.tick_params(axis="y", which="both", length=0)
        axes.grid(axis="y", which="minor", color="0.93")
    all_axes[0].set_yticks(range(len(CENSORING)), CENSORING)
    all_axes[0].invert_yaxis()
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def fill(page: str, results: pl.DataFrame) -> str:
    """Replace the text between each `<!-- name -->` and `<!-- end -->`."""
    tables = {"measures": _measures, "designs": _designs, "incident": _incident, "failures": _failures}
    return re.sub(
        r"<!-- (.+?) -->.*?<!-- end -->",
        lambda place: f"<!-- {place[1]} -->\n\n{tables[place[1]](results)}\n\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )

"""The figure and the tables of docs/validity.md, made from the study's CSV file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from survroc._io.output import write_atomically
from validity.incident import PERCENTILES
from validity.parts import RESULTS
from validity.settings import CENSORING

PAGE, FIGURE = RESULTS.with_suffix(".md"), RESULTS.with_suffix(".png")
MODELS = {"ByScore": "o", "CoxCensoring": "s", "KaplanMeier": "^"}
_MEASURES = (
    "AUC",
    "Difference in AUC",
    "Sensitivity",
    "Uno's C",
    "Brier",
    "O/E",
    "Net benefit at 0.5",
)


def draw(results: pl.DataFrame, path: Path = FIGURE) -> None:
    """The bias and coverage of the AUC under each censoring model."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = [("bias", 2000, 1), ("coverage", 300, 100), ("coverage", 2000, 100)]
    all_axes = figure.subplots(1, 3, sharey=True)
    for axes, (statistic, subjects, scale) in zip(all_axes, panels, strict=True):
        shown = results.filter(
            part="censoring", measure="AUC", statistic=statistic, subjects=subjects
        )
        for offset, (model, marker) in enumerate(MODELS.items(), -1):
            own = pl.concat(shown.filter(method=model, setting=name) for name in CENSORING)
            values, errors = scale * own["value", "error"].to_numpy().T
            heights = [row + 0.2 * offset for row in range(len(CENSORING))]
            label = model + " (default)" * (model == "ByScore")
            axes.errorbar(values, heights, xerr=2 * errors, fmt=marker, markersize=5, label=label)
        axes.axvspan(
            *((-0.005, 0.005) if statistic == "bias" else (93, 97)), color="0.88", zorder=0
        )
        axes.set_xlabel(
            f"{'Bias' if statistic == 'bias' else 'Coverage (%)'}, {subjects:,} subjects"
        )
        axes.set_yticks([row + 0.5 for row in range(len(CENSORING) - 1)], minor=True)
        axes.tick_params(axis="y", which="both", length=0)
        axes.grid(axis="y", which="minor", color="0.93")
    all_axes[0].set_yticks(range(len(CENSORING)), CENSORING)
    all_axes[0].invert_yaxis()
    figure.legend(
        *all_axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=110)


def fill(page: str, results: pl.DataFrame) -> str:
    """Replace the text between each `<!-- name -->` and `<!-- end -->`."""
    tables = {
        "measures": _measures,
        "split groups": _split_groups,
        "designs": _designs,
        "incident": _incident,
        "false alarms": _false_alarms,
        "tails": _tails,
        "corrections": _corrections,
        "failures": _failures,
    }
    return re.sub(
        r"<!-- (.+?) -->.*?<!-- end -->",
        lambda place: f"<!-- {place[1]} -->\n\n{tables[place[1]](results)}\n\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def _measures(results: pl.DataFrame) -> str:
    results = results.filter(pl.col("setting").is_in(list(CENSORING)), part="censoring")
    rows = []
    for measure in _MEASURES:
        own = results.filter(measure=measure)
        coverage = own.filter(method="ByScore", statistic="coverage")
        widths = own.filter(setting="Independent", statistic="width", subjects=300)
        ours, theirs = (widths.filter(method=name)["value"] for name in ("ByScore", "KaplanMeier"))
        ratio = f"{ours.item() / theirs.item():.2f}" if len(theirs) else ""
        rows.append(
            [measure, *(_mean_with_error(coverage.filter(subjects=n)) for n in (300, 2000)), ratio]
        )
    return _table(["Coverage (%)", "300 subjects", "2,000 subjects", "Relative width"], rows)


def _split_groups(results: pl.DataFrame) -> str:
    found, sizes = results.filter(part="split_groups", statistic="coverage"), (300, 2000, 20_000)
    with_entry = pl.col("setting").str.contains("(?i)ent(er|ry)")
    kinds = {
        "Difference in AUC": pl.col("measure") == "Difference in AUC",
        "Difference in Uno's C": pl.col("measure") == "Difference in Uno's C",
        "AUC with two `covariates`": pl.col("method").str.contains("covariates"),
        "AUC with delayed entry": with_entry & (pl.col("measure") == "AUC"),
        "Uno's C with delayed entry": with_entry & (pl.col("measure") == "Uno's C"),
    }
    rows = (
        [name, *(_range(found.filter(kind, subjects=n)) for n in sizes)]
        for name, kind in kinds.items()
    )
    return _table(["Coverage (%)", *(f"{n:,} subjects" for n in sizes)], rows)


def _designs(results: pl.DataFrame) -> str:
    coverage = results.filter(
        pl.col("method") != "KaplanMeier", part="designs", statistic="coverage"
    )
    rows = (
        [
            setting,
            f"{subjects:,}",
            "; ".join(f"{m} **{100 * v:.0f}**" for m, v in own["measure", "value"].rows()),
        ]
        for (setting, subjects), own in coverage.group_by(
            "setting", "subjects", maintain_order=True
        )
    )
    return _table(["Design", "Subjects", "Coverage (%)"], rows)


def _incident(results: pl.DataFrame) -> str:
    coverage = results.filter(part="incident", method="epanechnikov", statistic="coverage")
    rows = []
    for subjects in 800, 5000:
        horizons = coverage.filter(subjects=subjects).partition_by("measure")
        rows.append([f"{subjects:,}", *(f"{100 * each['value'].min():.0f}" for each in horizons)])
    return _table(["Subjects", *(f"{share}%" for share in PERCENTILES)], rows)


def _false_alarms(results: pl.DataFrame) -> str:
    rejected = results.filter(~pl.col("setting").str.contains("real"), statistic="rejected")
    groups = rejected.filter(part="group_tests")
    tests = {
        "Any measure with `folds=`": rejected.filter(part="folds"),
        "Risk groups with `folds=`": groups.filter(pl.col("method").str.starts_with("folds")),
        'Risk groups with `cuts="best"`': groups.filter(pl.col("method").str.starts_with("cuts")),
        "A pipeline's permutation test": rejected.filter(method="Permutation"),
    }
    return _table(["Test", "p < 0.05 (%)"], ([name, _range(own)] for name, own in tests.items()))


def _tails(results: pl.DataFrame) -> str:
    found = results.filter(part="tails").with_columns(
        pl.col("setting").str.replace("Sound.*", "No such tail")
    )
    rows = (
        [setting, *(_range(own.filter(subjects=n)) for n in (200, 500))]
        for (setting,), own in found.group_by("setting", maintain_order=True)
    )
    return _table(["Noted (%)", "15% of 200", "10% of 500"], rows)


def _corrections(results: pl.DataFrame) -> str:
    found = results.filter(part="corrections", statistic="coverage")
    rows = (
        [name, setting, *(_range(own.filter(method=m)) for m in ("Default", "Without it"))]
        for (name, setting), own in found.group_by("measure", "setting", maintain_order=True)
    )
    return _table(["Correction", "Setting", "With it", "Without"], rows)


def _range(shares: pl.DataFrame) -> str:
    """In percent."""
    ends = np.quantile(100 * shares["value"].to_numpy(), [0, 1])
    return "–".join(dict.fromkeys(f"{end:.0f}" for end in ends))


def _failures(results: pl.DataFrame) -> str:
    found = results.filter(part="failures", method="ByScore", subjects=2000)
    rows = []
    for (setting,), own in found.group_by("setting", maintain_order=True):
        value = dict(own["statistic", "value"].rows())
        bias = f"{value['bias']:+.3f}".replace("-", "−")
        rows.append(
            [setting, bias, *(f"{100 * value[name]:.0f}" for name in ("coverage", "noted"))]
        )
    return _table(["2,000 subjects", "Bias", "Coverage (%)", "With a note (%)"], rows)


def _mean_with_error(coverage: pl.DataFrame) -> str:
    error = (coverage["error"] ** 2).sum() ** 0.5 / len(coverage)
    return f"{100 * coverage['value'].mean():.1f} ± {100 * error:.1f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def refresh() -> None:
    results = pl.read_csv(RESULTS, infer_schema_length=None)
    write_atomically(PAGE, fill(PAGE.read_text("utf-8"), results).encode())
    draw(results)

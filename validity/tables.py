"""The study's Markdown tables, and their places in a page."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from validity import design
from validity.measures import FINDINGS, Window
from validity.simulation import Cell, Summaries, Summary
from validity.study import SECOND_RUN_FACTOR, Results, misses

# Rarer findings are left out of the table of failures.
_LEAST_LISTED = 0.05


def fill(page: str, results: Results) -> str:
    """Replace the text between each `<!-- name -->` and `<!-- end -->`."""
    tables = {
        **{f"size {size}": _sound(results, size) for size in design.SIZES},
        "bandwidths": _bandwidths(results),
        "shapes": _shapes(results),
        "second run": _second_run(results),
        "failures": _failures(results),
    }
    return re.sub(
        r"<!-- (.+?) -->.*?<!-- end -->",
        lambda place: f"<!-- {place[1]} -->\n\n{tables[place[1]]}\n\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def _sound(results: Results, size: int) -> str:
    columns = [
        {
            label: summary
            for cell in design.sound_cells(setting, size)
            for label, summary in results.first[cell].items()
        }
        for setting in design.SETTINGS
    ]
    rows = ([label, *(_both(column[label]) for column in columns)] for label in columns[0])
    return _table([f"{size:,} subjects", *(each.name for each in design.SETTINGS)], rows)


def _bandwidths(results: Results) -> str:
    rows = []
    for window, size in (*design.DEFAULT_WINDOWS, *design.OTHER_WINDOWS):
        found = [results.first[cell] for cell in design.window_cells((window, size))]
        rates = 100 * np.array([[each.rate for each in shape.values()] for shape in found])
        undefined = np.mean([each.undefined for shape in found for each in shape.values()])
        cells = (f"{column.mean():.0f} / {column.min():.0f}" for column in rates.T)
        rows.append([str(window), f"{size:,}", *cells, f"{undefined:.1%}"])
    return _table(["Bandwidth", "Subjects", *found[0], "Undefined"], rows)


def _shapes(results: Results) -> str:
    found = {c.setting.name: results.first[c] for c in design.window_cells((Window(), 800))}
    rows = ([name, *map(_both, shape.values())] for name, shape in found.items())
    return _table(["800 subjects", *next(iter(found.values()))], rows)


def _second_run(results: Results) -> str:
    rows, doubtful = [], 0
    for cell, second in results.second.items():
        first = misses(cell, results.first[cell])
        doubtful += len(first)
        again = {label: second[label] for label in misses(cell, second) if label in first}
        if again:
            figures = (f"{label}: {_rate(summary)}" for label, summary in again.items())
            rows.append([_name(cell), f"{cell.size:,}", "; ".join(figures)])
    judged = sum(len(results.first[cell]) for cell in design.TARGETS)
    return (
        f"Of {judged:,} figures with a target, {doubtful:,} missed it in {results.replicates:,} "
        f"cohorts. These missed it again in {SECOND_RUN_FACTOR * results.replicates:,} fresh ones."
        f"\n\n{_table(['Setting', 'Subjects', 'Coverage'], rows)}"
    )


def _failures(results: Results) -> str:
    rows = []
    for cell in design.BROKEN:
        found = results.first[cell]
        row = [cell.setting.name, f"{cell.size:,}", _bias(found["AUC"])]
        rows.append(row + (_warnings(found) if "note" in found else ["–"] * 4))
    return _table(["Setting", "Subjects", "Bias", "Coverage", "Note", "Finding", "Codes"], rows)


def _warnings(found: Summaries) -> list[str]:
    common = [code for code in FINDINGS if found[code].rate >= _LEAST_LISTED]
    codes = ", ".join(f"`{code}` {100 * found[code].rate:.0f}" for code in common)
    return [*(_rate(found[label]) for label in ("AUC", "note", "finding")), codes]


def _name(cell: Cell) -> str:
    window = f"; {cell.measure.kernel.capitalize()}" if isinstance(cell.measure, Window) else ""
    return cell.setting.name + window


def _rate(summary: Summary) -> str:
    return f"{100 * summary.rate:.1f}±{100 * summary.rate_error:.1f}"


def _bias(summary: Summary) -> str:
    return f"{100 * summary.bias:+.2f}±{100 * summary.bias_error:.2f}".replace("-", "−")


def _both(summary: Summary) -> str:
    """Coverage, with the bias and any share of undefined answers under it."""
    details = [] if np.isnan(summary.bias) else [_bias(summary)]
    if summary.undefined >= 0.005:
        details.append(f"{summary.undefined:.0%} undefined")
    return "<br>".join([f"**{100 * summary.rate:.1f}**", *details])


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))

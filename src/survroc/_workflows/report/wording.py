"""Numbers, horizons and the library's messages, in words for a reader who has only the page."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from survroc._base.messages import Message, Voice, joined, parts
from survroc._results import captions
from survroc._results.estimates import Estimates
from survroc._results.table import Result, rows_where
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report.page import PageTable, TableCell, Text

_MOST_DECIMALS = 9
# One row of a result's frame, by the names of its columns.
Row = dict[str, Any]
# The header of each column of a page's table, and how to make its cell from a row.
Layout = dict[str, Callable[[Row], TableCell | str]]


def rows(result: Result, **where: Any) -> list[Row]:
    """Those with these labels, as in `time=5`."""
    columns = result._columns()
    chosen = np.flatnonzero(rows_where(columns, where))
    return [{name: column[k] for name, column in columns.items()} for k in chosen]


def by_score(result: Result, **where: Any) -> dict[str, Row]:
    return {row["score"]: row for row in rows(result, **where)}


def defined_times(estimates: Estimates) -> list[float]:
    """The horizons at which every score has an estimate, in ascending order."""
    return sorted(estimates.times[~np.isnan(estimates.estimate).any(axis=0)].tolist())


@dataclass(frozen=True)
class Wording(Voice):
    """The page's voice, with the user's own words. Each of those may be empty.

    `causes` names the event codes. `left_out` counts rows by the reason, and
    `column_names` says which column an option such as `by` was given.
    """

    title: str
    unit: str
    notes: tuple[str, ...]
    lower_is_worse: tuple[str, ...]
    causes: Mapping[str, str]
    left_out: Mapping[str, int]
    column_names: Mapping[str, str]

    templates = MappingProxyType(
        {
            "reverse_score": (
                "Higher must mean higher risk: if this is a survival probability or a protective "
                "marker, declare it as lower-is-worse."
            ),
            "at_landmark": "From the landmark at {landmark:time}: ",
            "at_horizons": "at {times:horizons} (at {worst:time}, {figures})",
            "in_group": "In subgroup {group}: ",
            "in_group_at_landmark": "In subgroup {group}: ",
            "use_by_score": "Use the default censoring model, which allows for the score.",
            "use_cox": "Use a Cox model of censoring on all the scores.",
            "check_records": (
                "Check that record (the full diagnostics list it, but this page names no "
                "subjects), and report the AUC with and without it."
            ),
            "ease_weights": "Use an earlier horizon or a simpler censoring model.",
            "narrow_window": "Prefer a narrower window, and report the table of bandwidths.",
            "g_fixed": "the errors treat the censoring model as known",
        }
    )

    def argument(self, name: str) -> str:
        return name.replace("_", " ")

    def rows(self, rows: Sequence[int]) -> str:
        return "rows that this page does not name"

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in ("time", "horizons"):
            return self.when(*np.ravel(value))
        return super().format_field(value, format_spec)

    def sentence(self, message: str) -> str:
        text = self.say(message)
        return text and f"{text[0].upper()}{text[1:].removesuffix('.')}."

    def finding(self, finding: Finding) -> Text:
        style = "serious" if finding.serious else "caution"
        message = finding.message
        if finding.code == "reversed_score" and finding.score in self.lower_is_worse:
            assert isinstance(message, Message)
            advice = {"advice": "Here it was declared as lower-is-worse, so take that back."}
            message = Message(message.code, message.template, **message.fields | advice)
        return Text(self.say(message), style, f"{style.capitalize()}.")

    @property
    def strata(self) -> str:
        """Those of `within`, to follow that word."""
        column = self.column_names.get("within")
        return f"each level of {column}" if column else "each stratum"

    def label(self, name: str) -> str:
        return f"{name} (lower is worse)" if name in self.lower_is_worse else name

    def when(self, *times: float) -> str:
        """Horizons, to follow "at" or "by"."""
        return captions.time_text(times, self.unit)

    def span(self, *times: float) -> str:
        """Such as "1 year", or without a unit "1"."""
        return self.when(*times) if self.unit else and_list(map(plain, times))

    def at(self, result: Result) -> str:
        """The result's own words for its horizons, and for any landmark that they count from."""
        return captions.when(result._columns(), replace(result.definitions, unit=self.unit))

    def caption(self, title: str, result: Result) -> str:
        """That of a table. The result says when it holds, what its limits are and what it pools."""
        text, stated = f"{title} {self.at(result)}", result.definitions
        if isinstance(result, Estimates) and has_limits(result):
            text += f", with {percent(stated.level)} confidence intervals in brackets"
        return text + f". Pooling: {stated.pooling}" * bool(stated.pooling)

    def table(self, key: str, caption: str, shown: list[Row], layout: Layout) -> PageTable:
        """A line for each row. Those of a score at a horizon go under that horizon."""
        table = PageTable(key, caption, list(layout))
        for row in shown:
            part = f"At {self.when(row['time'])}" if "score" in row else ""
            table.add(*(cell(row) for cell in layout.values()), part=part)
        return replace(table, part_header="Horizon" * any(table.parts))

    def cell(self, row: Row, decimals: int = 3) -> TableCell:
        """Such as "0.676 (0.625 to 0.723)", with any p-value and note that the row has."""
        limits, p = interval(row, decimals), row.get("p_value", math.nan)
        details = (limits and f"({limits})", "" if math.isnan(p) else p_value(p, "p "))
        # A difference has the cautions of both its sides, and one of each kind is enough.
        kinds: dict[str, str] = {}
        for part in parts(row.get("note", "")):
            kinds.setdefault(getattr(part, "code", part), part)
        note = self.sentence(joined(kinds.values()))
        return TableCell(number(row["estimate"], decimals), details, note)

    def line(
        self, heading: TableCell, found: Iterable[Row | None], decimals: int = 3
    ) -> list[TableCell]:
        """None leaves a cell blank. A note that all the values carry moves to the heading."""
        cells = [self.cell(row, decimals) if row else TableCell("") for row in found]
        notes = {cell.note for cell in cells if cell.value}
        if len(notes) != 1:
            return [heading, *cells]
        return [heading._replace(note=notes.pop()), *(cell._replace(note="") for cell in cells)]


def has_limits(result: Result) -> bool:
    return result.definitions.inference != "none"


def number(value: float, decimals: int = 3) -> str:
    return "–" if math.isnan(value) else _signs(f"{value:z.{decimals}f}")


def plain(value: float) -> str:
    """A horizon or another number of the user's own."""
    return _signs(f"{value + 0.0:.7g}")


def exact(value: float) -> str:
    """Every digit that a threshold needs, and no more."""
    return _signs(repr(float(value) + 0.0).removesuffix(".0"))


def significant(estimates: Iterable[float]) -> int:
    """The decimals that give the largest of these three significant digits.

    Under 0.01 it is four, since the Brier scores of rare events differ only there.
    """
    largest = max((abs(each) for each in estimates if math.isfinite(each)), default=0)
    if largest < 10**-_MOST_DECIMALS:
        return 3
    return min(max(3, 2 - math.floor(math.log10(largest)) + (largest < 0.01)), _MOST_DECIMALS)


def interval(row: Row, decimals: int = 3, prefix: str = "") -> str:
    """Of the columns `lower` and `upper`, whose names may have a `prefix`."""
    ends = [row.get(prefix + end, math.nan) for end in ("lower", "upper")]
    return "" if np.isnan(ends).any() else " to ".join(number(end, decimals) for end in ends)


def with_interval(row: Row, level: float) -> str:
    """Such as "0.676 (95% CI 0.630 to 0.718)"."""
    limits = interval(row)
    return number(row["estimate"]) + (limits and f" ({percent(level)} CI {limits})")


def p_value(p: float, name: str = "") -> str:
    return f"{name}< 0.001" if p < 0.001 else f"{name}{name and '= '}{number(p)}"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def and_list(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _signs(text: str) -> str:
    return text.replace("-", "−").replace("inf", "∞")

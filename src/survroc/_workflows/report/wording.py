"""Numbers, horizons and the library's messages, in words for a reader who has only the page."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import Message, Voice, joined, parts
from survroc._results.captions import time_text
from survroc._results.estimates import Estimates
from survroc._results.table import Result
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report.page import Row, TableCell, Text

_MOST_DECIMALS = 9


class Reading(NamedTuple):
    """One row of a result."""

    estimate: float
    lower: float = math.nan
    upper: float = math.nan
    note: str = ""
    p_value: float = math.nan


def values(
    result: Result, column: str = "estimate", *, key: str = "score", **where: object
) -> dict[Any, Reading]:
    """A result's rows by their `key`, or else their place, where its columns have these labels."""
    table = result._columns()
    chosen = np.ones(len(table[column]), bool)
    for name, label in where.items():
        chosen &= table[name] == label
    present = [name for name in Reading._fields[1:] if name in table]
    labels = table[key] if key else range(len(chosen))
    return {
        labels[row]: Reading(table[column][row], **{name: table[name][row] for name in present})
        for row in np.flatnonzero(chosen)
    }


def defined_times(estimates: Estimates) -> list[float]:
    """The horizons at which every score has an estimate, in ascending order."""
    return sorted(estimates.times[~np.isnan(estimates.estimate).any(axis=0)].tolist())


@dataclass(frozen=True)
class Wording(Voice):
    """The page's voice, with the user's own words. Each of those may be empty.

    `causes` names the event codes. `left_out` counts rows by the reason, and
    `column_names` says which column an option such as `by` was given. `level` is that of the
    intervals, such as "95%", and `landmark` is the one that most of the page is about.
    """

    title: str = ""
    unit: str = ""
    notes: tuple[str, ...] = ()
    lower_is_worse: tuple[str, ...] = ()
    causes: Mapping[str, str] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    column_names: Mapping[str, str] = field(default_factory=dict)
    level: str = ""
    landmark: float | None = None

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
        return (
            self.when(value) if format_spec == "time" else super().format_field(value, format_spec)
        )

    def horizons(self, times: Sequence[float]) -> str:
        return self.when(*times)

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

    @property
    def brackets(self) -> str:
        """To end a table's caption."""
        return self.level and f", with {self.level} confidence intervals in brackets"

    @property
    def after_landmark(self) -> str:
        """To follow a horizon."""
        return "" if self.landmark is None else f" after the landmark at {self.when(self.landmark)}"

    def label(self, name: str) -> str:
        return f"{name} (lower is worse)" if name in self.lower_is_worse else name

    def when(self, *times: float) -> str:
        """Horizons, to follow "at" or "by"."""
        return time_text(times, self.unit)

    def span(self, *times: float) -> str:
        """Such as "1 year", or without a unit "1"."""
        return self.when(*times) if self.unit else and_list(map(plain, times))

    def cell(self, value: Reading | None, decimals: int = 3) -> TableCell:
        """Such as "0.676 (0.625 to 0.723)". None, for a measure that does not apply, is blank."""
        if value is None:
            return TableCell("")
        limits = interval(value, decimals)
        test = "" if math.isnan(value.p_value) else p_value(value.p_value, "p ")
        details = (limits and f"({limits})", test)
        # A difference has the cautions of both its sides, and one of each kind is enough.
        kinds = {getattr(part, "code", part): part for part in reversed(parts(value.note))}
        note = joined(reversed(kinds.values()))
        return TableCell(number(value.estimate, decimals), details, self.sentence(note))

    def row(self, heading: TableCell, found: Iterable[Reading | None], decimals: int = 3) -> Row:
        return with_shared_note([heading, *(self.cell(each, decimals) for each in found)])


def with_shared_note(row: Row) -> Row:
    """A note that all of a row's values carry moves to its heading."""
    heading, *cells = row
    notes = {cell.note for cell in cells if cell.value}
    if len(notes) != 1 or heading.note:
        return row
    return [heading._replace(note=notes.pop()), *(cell._replace(note="") for cell in cells)]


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


def interval(value: Reading, decimals: int = 3) -> str:
    if math.isnan(value.lower) or math.isnan(value.upper):
        return ""
    return f"{number(value.lower, decimals)} to {number(value.upper, decimals)}"


def with_interval(value: Reading, level: float, decimals: int = 3) -> str:
    """Such as "0.676 (95% CI 0.630 to 0.718)"."""
    limits = interval(value, decimals)
    return number(value.estimate, decimals) + (limits and f" ({percent(level)} CI {limits})")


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

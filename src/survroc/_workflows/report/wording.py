"""The user's own words, and numbers, horizons and messages for a reader who has only the page."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from survroc._base.messages import SHOWN, Message, Voice, bad_value
from survroc._data import columns
from survroc._data.surv import Surv
from survroc._results.estimates import Estimates
from survroc._results.table import Result
from survroc._results.wording import time_text, when
from survroc._workflows.diagnostics.findings import Finding

_MOST_DECIMALS = 9
Names = str | Iterable[str]


def defined_times(estimates: Estimates) -> list[float]:
    """The horizons at which every score has an estimate, in ascending order."""
    return sorted(estimates.times[~np.isnan(estimates.estimate).any(axis=0)].tolist())


class Wording(Voice):
    """The page's voice. It takes the names of the `scores`, and the words that `evaluate` does.

    `column_names` says which column an option such as `by` was given.
    """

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

    def __init__(
        self,
        surv: Surv,
        scores: Iterable[str],
        title: str | None = None,
        unit: str | None = None,
        notes: Names = (),
        causes: str | Mapping[Any, str] | None = None,
        left_out: int | Mapping[str, int] = 0,
        lower_is_worse: Names = (),
        column_names: Mapping[str, str] | None = None,
    ) -> None:
        self.scores, self.lower_is_worse = tuple(scores), texts(lower_is_worse, "lower_is_worse")
        for name in self.lower_is_worse:
            columns.one_of(name, "lower_is_worse", self.scores)
        self.title, self.notes = _text(title, "title"), texts(notes, "notes")
        self.unit = _text(unit, "unit") or surv.unit or ""
        self.event, self.competing = _name_events(causes, surv)
        self.column_names = dict(column_names or {})
        counts = left_out if isinstance(left_out, Mapping) else {"": left_out}
        self.left_out = {
            _text(reason, "left_out"): columns.whole_number(count, "left_out", 0)
            for reason, count in counts.items()
        }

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

    def finding(self, finding: Finding) -> str:
        message = finding.message
        if finding.code == "reversed_score" and finding.score in self.lower_is_worse:
            assert isinstance(message, Message)
            advice = {"advice": "Here it was declared as lower-is-worse, so take that back."}
            message = Message(message.code, message.template, **message.fields | advice)
        return self.say(message)

    @property
    def strata(self) -> str:
        """Those of `within`, to follow that word."""
        column = self.column_names.get("within")
        return f"each level of {column}" if column else "each stratum"

    def label(self, name: str) -> str:
        return f"{name} (lower is worse)" if name in self.lower_is_worse else name

    def when(self, *times: float) -> str:
        """Horizons, to follow "at" or "by"."""
        return time_text(times, self.unit)

    def span(self, *times: float) -> str:
        """Such as "1 year", or without a unit "1"."""
        return self.when(*times) if self.unit else and_list(map(plain, times))

    def at(self, result: Result) -> str:
        """The result's own words for its horizons, and for any landmark that they count from."""
        return when(result._columns(), replace(result.definitions, unit=self.unit))

    def caption(self, title: str, result: Result) -> str:
        """That of a table. The result says when it holds, what its limits are and what it pools."""
        text, stated = f"{title} {self.at(result)}", result.definitions
        if isinstance(result, Estimates) and has_limits(result):
            text += f", with {percent(stated.level)} confidence intervals in brackets"
        return text + f". Pooling: {stated.pooling}" * bool(stated.pooling)


def _name_events(causes: str | Mapping[Any, str] | None, surv: Surv) -> tuple[str, str]:
    """The event of interest, and the competing ones. A single name is that of the former."""
    own, others = event_codes(surv), [as_typed(code) for code in surv.competing_causes]
    causes = causes if isinstance(causes, Mapping) else dict.fromkeys(own, causes or "")
    if unknown := [code for code in causes if as_typed(code) not in own + others]:
        template = (
            "{@causes} names {unknown:list}, but the events have the code{count:s} {codes:list}. "
            "Name only those."
        )
        raise bad_value(template, unknown=unknown, codes=own + others, count=len(own + others))
    given = {as_typed(code): _text(name, "causes") for code, name in causes.items()}

    def name(code: str) -> str:
        """A code in words is its own name. Any other is mentioned only to tell events apart."""
        in_words = any(map(str.isalpha, code)) and code.lower() not in ("true", "yes", "y")
        unnamed = f"the event coded {code}" if others or any(given.values()) else "the event"
        return given.get(code) or (code if in_words else unnamed)

    competing = map(name, others) if 0 < len(others) <= SHOWN else [f"{len(others):,} other causes"]
    return " or ".join(dict.fromkeys(map(name, own))), and_list(competing)


def event_codes(surv: Surv) -> list[str]:
    """The codes that make up the event of interest. A flag counts as the code 1."""
    return ["1"] if surv.cause is None else [as_typed(c) for c in str(surv.cause).split(" or ")]


def as_typed(code: object) -> str:
    """So that 2, 2.0 and "2" are one code, as are 1 and True."""
    return "1" if code is True else str(code).removesuffix(".0")


def texts(given: Any, argument: str) -> tuple[str, ...]:
    several = np.iterable(given) and not isinstance(given, str)
    return tuple(_text(each, argument) for each in (given if several else [given]))


def _text(given: Any, argument: str) -> str:
    if not isinstance(given, str | None):
        raise TypeError(f"`{argument}` must be text, got a {type(given).__name__}.")
    return given or ""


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


def interval(row: Mapping[str, Any], decimals: int = 3, prefix: str = "") -> str:
    """Of the columns `lower` and `upper`, whose names may have a `prefix`."""
    ends = [row.get(prefix + end, math.nan) for end in ("lower", "upper")]
    return "" if np.isnan(ends).any() else " to ".join(number(end, decimals) for end in ends)


def with_interval(row: Mapping[str, Any], level: float) -> str:
    """Such as "0.676 (95% CI 0.630 to 0.718)"."""
    limits = interval(row)
    return number(row["estimate"]) + (limits and f" ({percent(level)} CI {limits})")


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def and_list(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _signs(text: str) -> str:
    return text.replace("-", "−").replace("inf", "∞")

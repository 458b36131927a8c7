"""Numbers and lists as a reader expects them."""

import math
from collections.abc import Iterable

from survroc._results.estimates import Estimates


def number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:z.3f}".replace("-", "−").replace("inf", "∞")


def span(lower: float, upper: float) -> str:
    return "" if math.isnan(lower + upper) else f"{number(lower)} to {number(upper)}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def confidence(level: float) -> str:
    return f"{100 * level:g}% CI"


def estimate(of: Estimates, k: int, h: int) -> str:
    """Such as "0.676 (95% CI 0.630 to 0.718)"."""
    limits = span(of.lower[k, h], of.upper[k, h])
    return number(of.estimate[k, h]) + (limits and f" ({confidence(of.level)} {limits})")


def joined(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(phrase: str) -> str:
    return f"{phrase[:1].upper()}{phrase[1:]}."

"""Verdicts, and how the rows that show one fault become one finding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from survroc._base.messages import Message

# A row's verdict is one of these, or else the code of the finding that it led to.
PASSED, NEGLIGIBLE, ALLOWED_FOR, NOT_TESTED = "passed", "negligible", "allowed_for", "not_tested"

_CELLS = {
    ("group",): ("in_group", "In group {group!r}: "),
    ("landmark",): ("at_landmark", "From landmark {landmark:g}: "),
    ("group", "landmark"): (
        "in_group_at_landmark",
        "In group {group!r}, from landmark {landmark:g}: ",
    ),
}


@dataclass(frozen=True)
class Finding:
    """One thing that `diagnose` found. Its `str` is its message.

    Attributes
    ----------
    code : str
        One of `few_cases`, `few_controls`, `large_weights`, `positivity`, `influential_subject`,
        `censoring_depends_on_score`, `censoring_misfit`, `reversed_score`, `bandwidth_sensitive`,
        `thin_risk_sets`, `gap`, `entry_depends_on_score` and `undefined`.
    message : str
        What was found and what to do. It holds no subject's row number or score.
    serious : bool
        Whether to settle this before reporting the AUC, rather than mention it alongside.
    score : str or None
        The score whose AUC it concerns, if it concerns one.
    time : float or None
        The horizon at which it holds, if it holds at only one.
    times : tuple of float
        All the horizons at which it holds. Empty if it is not tied to any.
    group, landmark : optional
        Where it holds, in an analysis with `by` or `landmarks`.
    """

    code: str
    message: str
    serious: bool
    score: str | None = None
    time: float | None = None
    times: tuple[float, ...] = ()
    group: Any = None
    landmark: float | None = None

    def __str__(self) -> str:
        return self.message


class Fault(NamedTuple):
    """One kind of thing that can be wrong. Several kinds may share a finding's `code`.

    `problem` is a template, in which a sign's `score` and `variable` are fields. `advice` is a
    template too, or a `Message` where the command or the page has words of its own for it.
    """

    code: str
    problem: str
    advice: str


class Sign(NamedTuple):
    """A fault as one row shows it. Among signs of one fault, the highest `severity` is quoted."""

    fault: Fault
    time: float | None
    severity: float
    serious: bool
    figures: str
    score: str | None = None
    variable: str | None = None


def gather(signs: Iterable[Sign], cell: Mapping[str, Any]) -> Iterator[Finding]:
    """One finding for each fault of each score, at however many horizons it shows."""
    alike: dict[tuple[Fault, str | None, str | None], list[Sign]] = defaultdict(list)
    for sign in signs:
        alike[sign.fault, sign.score, sign.variable].append(sign)
    for (fault, score, variable), own in alike.items():
        worst = max(own, key=lambda sign: (sign.serious, sign.severity))
        times = tuple(sorted({float(sign.time) for sign in own if sign.time is not None}))
        fields = {"score": score, "variable": variable, "detail": _detail(worst, times)}
        # The report tells the faults of one `code` apart by the code of this part.
        problem = Message(fault.problem, fault.problem + " {detail}.", **fields)
        advice = fault.advice
        message = Message(
            fault.code,
            "{cell}{problem} {advice}",
            cell=Message(*_CELLS[tuple(cell)], **cell) if cell else "",
            problem=problem,
            advice=advice if isinstance(advice, Message) else Message("advice", advice),
        )
        only = times[0] if len(times) == 1 else None
        yield Finding(fault.code, message, bool(worst.serious), score, only, times, **cell)


def _detail(worst: Sign, times: tuple[float, ...]) -> Message:
    if len(times) > 1:
        text = "at {times:horizons} (at {worst:g}, {figures})"
        return Message("at_horizons", text, times=times, worst=worst.time, figures=worst.figures)
    text = "at {times:horizons} ({figures})" if times else "({figures})"
    return Message("detail", text, times=times, figures=worst.figures)

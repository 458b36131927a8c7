"""What each code of a status column means. A code whose meaning is unclear is never guessed."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import Message, quoted
from survroc._data import columns

CENSORED, EVENT, COMPETING = 0, 1, 2

# Names under which 1 often means no event, such as CDISC's CNSR.
_FLAGS_NO_EVENT = re.compile(r"(?i)cnsr|(?<!un)cens(?![aeiu])|alive|living|survived|survivor")
_NO_EVENT = re.compile(r"(?i)alive|living|surviv|cens|(no|not|none|never|without)\b|[^,]*free\b")
_AN_EVENT = re.compile(r"(?i)dead|death|died|deceas|expired|relaps|recur|progress|fail|event")


class Arguments(NamedTuple):
    """What the caller calls the column, the event's code and the censoring code."""

    column: str = "event"
    event: str = "event_value"
    censored: str = "censored_value"


def as_list(codes: Any, name: str) -> list[Any]:
    """One code or several. A missing value, or a list within the list, equals no code."""
    listed = [codes] if columns.is_single(codes) else list(codes)
    for code in listed:
        if not (columns.is_single(code) and isinstance(code, Hashable)) or columns.is_null(code):
            template = "{name:argument} must hold codes, as numbers or text, got {got}."
            raise ValueError(Message("not_a_code", template, name=name, got=columns.brief(code)))
    # NumPy's own scalars, such as its timedeltas, warn when compared with plain numbers.
    return [code.item() if isinstance(code, np.generic) else code for code in listed]


def confirm_one_is_the_event(column: str, zero: str = "", one: str = "") -> None:
    """For a 0/1 column whose codes the user has not named. `zero` and `one` are their labels.

    A doubtful column is never flipped, since some files do use Censor = 1 for a death.
    """
    if _AN_EVENT.match(one) and not _NO_EVENT.match(one):
        return
    labels_reversed = _NO_EVENT.match(one) or (_AN_EVENT.match(zero) and not _NO_EVENT.match(zero))
    if labels_reversed or _FLAGS_NO_EVENT.search(column):
        doubt = "has a name under which 1 often means no event"
        if labels_reversed:
            doubt = f"labels 0 as {quoted(zero)} and 1 as {quoted(one)}"
        template = (
            "Column {column} {doubt}, so it is not clear which code is the event. Give "
            "{@event_value} 0 if 1 means censored, or {@event_value} 1 if 1 is the event."
        )
        raise ValueError(Message("doubtful_event", template, column=quoted(column), doubt=doubt))


def event_source(column: str, codes: Sequence[Any]) -> str:
    """Which column and value is the event, in words, such as "CNSR = 0"."""
    return f"{column} = {' or '.join(map(str, codes))}"


def meanings(
    found: list[Any], events: list[Any] | None, censored: list[Any] | None, names: Arguments
) -> list[int]:
    """`CENSORED`, `EVENT` or `COMPETING` for each code that was `found`.

    None stands for codes that were not named. One code left over is then of that kind.
    """

    def refusal(code: str, template: str, **fields: Any) -> ValueError:
        known = names._asdict() | {"found": found}
        return ValueError(Message(code, template, **known, **fields))

    for argument, codes in ((names.event, events), (names.censored, censored)):
        absent = [c for c in codes or () if c not in found]
        if absent:
            raise refusal(
                "absent_code",
                "{argument:argument} is {absent}, which does not occur. {column:column} has the "
                "codes {found:list}. Name one of them.",
                argument=argument,
                absent=columns.brief(absent[0]),
            )
    if both := [code for code in events or () if code in (censored or ())]:
        raise refusal(
            "code_named_twice",
            "{event:argument} and {censored:argument} both name {both:list}. "
            "Give each code one meaning.",
            both=both,
        )
    rest = [code for code in found if code not in (*(events or ()), *(censored or ()))]
    if events is None and censored is None and set(found) <= {0, 1}:
        events, censored = [1], [0]
    if events is None and censored is not None and len(rest) == 1:
        events = rest
    if not events:
        raise refusal(
            "event_not_named",
            "{column:column} has the codes {found:list}. "
            "Name the code of the event of interest with {event:argument}.",
        )
    if censored is None and len(rest) > 1:
        raise refusal(
            "censoring_not_named",
            "{column:column} also has the codes {rest:list}. Name each that means censored with "
            "{censored:argument}, and the rest are competing events.",
            rest=rest,
        )
    censored = rest if censored is None else censored
    return [EVENT if c in events else CENSORED if c in censored else COMPETING for c in found]

"""What each code of a status column means. A code whose meaning is unclear is never guessed."""

import re
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from survroc._base.messages import bad_value, quoted
from survroc._base.types import Array
from survroc._data import columns

CENSORED, EVENT, COMPETING = 0, 1, 2

# Names under which 1 often means no event, such as CDISC's CNSR.
_FLAGS_NO_EVENT = re.compile(r"(?i)cnsr|(?<!un)cens(?![aeiu])|alive|living|survived|survivor")
_NO_EVENT = re.compile(r"(?i)alive|living|surviv|cens|(no|not|none|never|without)\b|[^,]*free\b")
_AN_EVENT = re.compile(r"(?i)dead|death|died|deceas|expired|relaps|recur|progress|fail|event")
# What `evaluate` and the command call the column, the event's code and the censoring code.
_ARGUMENTS = "event", "event_value", "censored_value"


def as_list(codes: Any, name: str) -> list[Any]:
    """One code or several. A missing value, or a list within the list, equals no code."""
    listed = list(columns.listed(codes))
    for code in listed:
        if not (columns.is_single(code) and isinstance(code, Hashable)) or columns.is_null(code):
            text = "{name:argument} must hold codes, as numbers or text, got {got}."
            raise bad_value(text, name=name, got=columns.brief(code))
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
        raise bad_value(template, column=quoted(column), doubt=doubt)


def event_source(column: str, codes: Sequence[Any]) -> str:
    """Which column and value is the event, in words, such as "CNSR = 0"."""
    return f"{column} = {' or '.join(map(str, codes))}"


def meanings(
    found: list[Any], events: list[Any] | None, censored: list[Any] | None, names: Any = _ARGUMENTS
) -> list[int]:
    """`CENSORED`, `EVENT` or `COMPETING` for each code that was `found`.

    None stands for codes that were not named. One code left over is then of that kind.
    """
    column, event_name, censored_name = names
    refusal = partial(
        bad_value, found=found, column=column, event=event_name, censored=censored_name
    )
    for argument, codes in (event_name, events), (censored_name, censored):
        if absent := [code for code in codes or () if code not in found]:
            text = (
                "{argument:argument} is {absent}, which does not occur. {column:column} has the "
                "codes {found:list}. Name one of them."
            )
            raise refusal(text, argument=argument, absent=columns.brief(absent[0]))
    if both := [code for code in events or () if code in (censored or ())]:
        text = "{event:argument} and {censored:argument} both name {both:list}."
        raise refusal(text + " Give each code one meaning.", both=both)
    rest = [code for code in found if code not in (*(events or ()), *(censored or ()))]
    if events is None and censored is None and set(found) <= {0, 1}:
        events, censored = [1], [0]
    if events is None and censored is not None and len(rest) == 1:
        events = rest
    if not events:
        raise refusal(
            "{column:column} has the codes {found:list}. "
            "Name the code of the event of interest with {event:argument}."
        )
    if censored is None and len(rest) > 1:
        text = (
            "{column:column} also has the codes {rest:list}. Name each that means censored with "
            "{censored:argument}, and the rest are competing events."
        )
        raise refusal(text, rest=rest)
    censored = rest if censored is None else censored
    return [EVENT if c in events else CENSORED if c in censored else COMPETING for c in found]


def binary_status(event: Array) -> Array:
    """The status of a column that must hold only True and False, or 1 and 0."""
    if event.dtype == bool:
        return event.astype(np.int8)
    other = np.ones(len(event), bool)
    if columns.kind_of(event) == "numbers":
        event = event if event.dtype.kind in "iu" else columns.numbers(event, "event")
        if not (other := (event != 0) & (event != 1)).any():
            return event.astype(np.int8)
    found = columns.labels(event, "event")[1]
    raise bad_value(
        "{@event} must be boolean or 0/1, but has {fault}; its codes are {found:list}. Name the "
        "event, as in `event=(status == {code})`, or use `Surv.competing` if there are several "
        "kinds of event.",
        fault=columns.at_fault(other, "other"),
        found=[int(x) if isinstance(x, float) and x.is_integer() else x for x in found],
        # Only R's coding says which is the event. A wrong guess would invert the outcome.
        code=2 if found == [1, 2] else "code_of_the_event",
    )


def censoring_that_occurs(found: list[Any], cause: Any, censoring: list[Any]) -> list[Any]:
    """A sample may lack some censoring codes. One that lacks all was probably given a wrong one."""
    occurring = [code for code in censoring if code in found]
    # Numbers without a 0 are an uncensored cohort, unless they are R's 1 = censored, 2 = event.
    in_numbers = censoring == [0] and not isinstance(cause, str)
    uncensored = not censoring or (in_numbers and (found, cause) != ([1, 2], 2))
    mistyped = [code for code in censoring if code not in found and str(code) in map(str, found)]
    if cause in found and (mistyped or not (occurring or uncensored)):
        text = (
            "{@censored} is {absent:list}, which does not occur. The codes in {@status} are "
            "{found:list}. Name the censoring code, or pass `censored=[]` if nobody was censored."
        )
        raise bad_value(text, absent=mistyped or censoring, found=found)
    return occurring

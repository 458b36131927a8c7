"""The time and event columns become a `Surv`, by the codes that the user named."""

from collections.abc import Sequence

import numpy as np

from survroc._base.messages import listing, quoted
from survroc._base.types import Flags
from survroc._cli.settings import Settings
from survroc._data.surv import Surv
from survroc._io.table import Table


def read_outcome(table: Table, settings: Settings) -> tuple[Surv, list[str]]:
    """The outcome, and a note that says how named codes were read."""
    name, time = settings.event, table.numbers(settings.time)
    if not settings.event_value and not settings.censored_value:
        return Surv.right(time, table.events(name)), []
    event, censored = _kinds(table, settings)
    competing = ~(event | censored)
    kinds = {"the event": event, "a competing event": competing, "censoring": censored}
    meanings = [
        f"{kind} is {listing(table.codes(name, rows))} (n = {rows.sum():,})"
        for kind, rows in kinds.items()
        if rows.any()
    ]
    notes = [f"In {quoted(name)}, {'; '.join(meanings)}."]
    if not competing.any():
        return Surv.right(time, event), notes
    status, cause = table.labels(name).copy(), " or ".join(table.codes(name, event))
    status[event], status[censored] = cause, ""
    return Surv.competing(time, status, cause, [""] if censored.any() else []), notes


def _kinds(table: Table, settings: Settings) -> tuple[Flags, Flags]:
    """Who had the event and who was censored. One code left over is the kind not named."""
    name = settings.event
    event = _with_codes(table, name, settings.event_value)
    censored = _with_codes(table, name, settings.censored_value)
    if (both := event & censored).any():
        raise ValueError(
            f"--event-value and --censored-value both name {listing(table.codes(name, both))}. "
            "Give each code one meaning."
        )
    if settings.event_value and settings.censored_value:
        return event, censored
    rest = ~(event | censored)
    others = table.codes(name, rest)
    if len(others) > 1:
        fix = "Name the event with --event-value"
        if settings.event_value:
            fix = "Name each that means censored with --censored-value"
        raise ValueError(
            f"Column {quoted(name)} also has the codes {listing(others)}. {fix}, and the rest "
            "are competing events."
        )
    return (event, rest) if settings.event_value else (rest, censored)


def _with_codes(table: Table, name: str, given: Sequence[str]) -> Flags:
    """A list such as 0,1 is several codes, unless the column has that very code."""
    found = np.zeros(len(table), bool)
    for text in given:
        whole = "," not in text or text.strip().lower() in map(str.lower, table.codes(name))
        for code in [text] if whole else text.split(","):
            found |= table.matches(name, code)
    return found

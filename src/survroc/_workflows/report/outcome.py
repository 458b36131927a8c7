"""Event codes become an outcome. A code whose meaning is unclear is never guessed."""

from typing import Any

from survroc._base.messages import listing
from survroc._data import columns
from survroc._data.surv import Surv


def read_outcome(time: Any, status: Any, event_value: Any, censored_value: Any) -> Surv:
    """Codes that are neither the event nor censoring are competing events."""
    codes = columns.labels(status, "event")[1]
    found = f"`event` has the codes {listing(codes)}."
    if event_value is None:
        if censored_value is None and set(codes) <= {0, 1}:
            return Surv.right(time, status)
        raise ValueError(f"{found} Name the code of the event of interest in `event_value`.")
    if not columns.is_single(event_value) or event_value not in codes:
        raise ValueError(f"{found} `event_value` must be one of them, got {event_value!r}.")
    others = [code for code in codes if code != event_value]
    if censored_value is None:
        if len(others) > 1:
            raise ValueError(
                f"{found} Name those that mean censoring in `censored_value`. "
                "The rest are then competing events."
            )
        return Surv.competing(time, status, event_value, others)
    censoring = [censored_value] if columns.is_single(censored_value) else list(censored_value)
    if any(code not in others for code in censoring):
        raise ValueError(
            f"{found} `censored_value` must be among them and differ from `event_value`, "
            f"got {censored_value!r}. Pass [] if nobody was censored."
        )
    return Surv.competing(time, status, event_value, censoring)

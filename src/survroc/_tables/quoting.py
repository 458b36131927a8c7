"""Text from a file, short enough for a message."""

from collections.abc import Collection
from itertools import islice

_SHOWN = 8
_LONGEST = 60


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def listing(texts: Collection[str]) -> str:
    more = f" and {len(texts) - _SHOWN:,} more" if len(texts) > _SHOWN else ""
    return ", ".join(map(quoted, islice(texts, _SHOWN))) + more

"""The one gateway from columns to a Polars or pandas frame."""

from importlib import import_module
from typing import Any

from survroc._base.messages import LIBRARY, Voice
from survroc._io.text import Columns, as_column


def to_frame(columns: Columns, backend: str, voice: Voice = LIBRARY) -> Any:
    """A frame that owns its data, so changing it leaves the result as it was."""
    plain = {name: _plain(values, voice) for name, values in columns.items()}
    return frame_library(backend).DataFrame(plain)


def _plain(values: Any, voice: Voice) -> Any:
    """Messages become plain text, and so do labels of several types, which Polars refuses."""
    array = as_column(values)
    if array.dtype != object:
        return array.copy()
    cells = array.tolist()
    kinds = set(map(type, cells))
    if kinds == {str} or not any(issubclass(kind, str) for kind in kinds):
        return cells
    worded = {each: None if each is None else voice.say(each) for each in set(cells)}
    return [worded[each] for each in cells]


def frame_library(backend: str) -> Any:
    if not isinstance(backend, str) or backend not in ("polars", "pandas"):
        raise ValueError(f"`backend` must be 'polars' or 'pandas', got {backend!r}.")
    try:
        return import_module(backend)
    except ImportError as error:
        raise ImportError(f"`backend={backend!r}` needs `pip install {backend}`.") from error

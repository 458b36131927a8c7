"""The one gateway from columns to a Polars or pandas frame."""

from importlib import import_module
from typing import Any

import numpy as np

from survroc._io.text import Columns


def to_frame(columns: Columns, backend: str) -> Any:
    """A frame that owns its data, so changing it leaves the result as it was."""
    arrays = {name: np.array(values) for name, values in columns.items()}
    plain = {name: a.tolist() if a.dtype == object else a for name, a in arrays.items()}
    return frame_library(backend).DataFrame(plain)


def frame_library(backend: str) -> Any:
    if not isinstance(backend, str) or backend not in ("polars", "pandas"):
        raise ValueError(f"`backend` must be 'polars' or 'pandas', got {backend!r}.")
    try:
        return import_module(backend)
    except ImportError as error:
        raise ImportError(f"`backend={backend!r}` needs `pip install {backend}`.") from error

"""Five public cohorts from the R package survival. README.md, beside them, gives the credit."""

from importlib.resources import files
from typing import Any

from survroc._io.frames import frame_library

NAMES = ("lung", "pbc", "mgus2", "gbsg", "rotterdam")


def load_dataset(name: str, backend: str = "polars") -> Any:
    """A cohort from the R package survival (Terry Therneau and others, LGPL ≥ 2), unchanged.

    Parameters
    ----------
    name : str
        "lung", "pbc", "mgus2", "gbsg" or "rotterdam".
    backend : {"polars", "pandas"}
        The kind of frame.

    Examples
    --------
    >>> load_dataset("lung").shape
    (228, 10)
    """
    if not isinstance(name, str) or name not in NAMES:
        raise ValueError(f"`name` must be one of {', '.join(NAMES)}, got {name!r}.")
    whole_file = {"infer_schema_length": None} if backend == "polars" else {}
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return frame_library(backend).read_csv(file, **whole_file)

"""Public cohorts from the R package survival. README.md, beside them, gives the credit."""

from importlib.resources import files
from typing import Any

from survroc._data.columns import one_of
from survroc._io.text import frame_library

NAMES = ("lung", "pbc", "mgus2", "gbsg", "rotterdam", "pbcseq", "myeloma")


def load_dataset(name: str, backend: str = "polars") -> Any:
    """A cohort from the R package survival (Terry Therneau and others, LGPL ≥ 2), unchanged.

    Parameters
    ----------
    name : str
        "lung", "pbc", "mgus2", "gbsg", "rotterdam", "pbcseq" (a row for each visit) or
        "myeloma" (with delayed entry). R's help page of that name explains the columns. In "lung"
        and "pbc", a `status` of 2 is death.
    backend : {"polars", "pandas"}
        The kind of frame.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> load_dataset("lung").shape
    (228, 10)
    """
    one_of(name, "name", NAMES)
    whole_file = {"infer_schema_length": None} if backend == "polars" else {}
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return frame_library(backend).read_csv(file, **whole_file)

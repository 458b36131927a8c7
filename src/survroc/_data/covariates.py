"""Covariates become a numeric matrix, with an indicator for each level of a categorical."""

from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import Argument, Message, bad_value
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.features import columns_of, is_anndata

# A Cox fit holds about six copies of the matrix, at 8 bytes a cell.
_CELLS = limits.Limit(
    50_000_000,
    "rows × covariate columns",
    "Each level of a text column counts as one: merge rare levels, or give them as {@strata}.",
)
# Text with more distinct numbers than this is a measurement, and not a grade or a stage.
_MOST_NUMERIC_LEVELS = 12


class Encoding:
    """How some covariates, or None, become the columns of a matrix.

    `levels` has each covariate's (None if numeric), the first being the reference. Each column of
    the matrix has a name in `names`, and in `sources` the covariate that it comes from.
    """

    def __init__(self, covariates: Any, name: str) -> None:
        found = {} if covariates is None else columns_of(covariates, name)
        limits.COVARIATES.check(len(found))
        self.levels = {key: _levels(values, Argument(name, key)) for key, values in found.items()}
        self.names: list[str] = []
        self.sources: list[str] = []
        for key, levels in self.levels.items():
            own = [f"{key}[{level}]" for level in levels[1:]] if levels else [key]
            self.names += own
            self.sources += [key] * len(own)
        limits.COVARIATES.check(len(self.names))

    def matrix(self, covariates: Any, name: str, length: int | None = None) -> Floats:
        """Encode these or new covariates."""
        if not self.levels:
            return np.empty((length or 0, 0))
        found = fitted_columns(covariates, list(self.levels), name)
        blocks: list[Array] = []
        for (key, values), levels in zip(found.items(), self.levels.values(), strict=True):
            argument = Argument(name, key)
            column = columns.as_array(values, argument, length)
            length = len(column)
            _CELLS.check(length * len(self.names))
            if levels:
                codes = recode(*columns.labels(column, argument), levels, argument)
                blocks.append(np.arange(1, len(levels))[:, None] == codes)
            else:
                blocks.append(columns.numbers(column, argument)[None])
        return np.concatenate(blocks, dtype=np.float64).T


def fitted_columns(covariates: Any, used: list[str], name: str) -> dict[str, Any]:
    """The columns that a model `used`: by name, or by position if either side has no names."""
    found = columns_of(covariates, name)
    has_names = is_anndata(covariates) or columns.named_columns(covariates, name) is not None
    had_names = used != [f"x{j}" for j in range(len(used))]
    if has_names and found.keys() >= set(used):
        return {key: found[key] for key in used}
    if len(found) == len(used) and not (has_names and had_names):
        return found
    fault = "lacks {absent:list}" if has_names else "has {count} column{count:s}"
    text = "The model was fitted on {used:list}, but {name:argument} " + fault
    text += ". Pass the same columns, with a row for each subject, or fit a new model."
    absent = [key for key in used if key not in found]
    raise bad_value(text, name=name, used=used, absent=absent, count=len(found))


def recode(codes: Array, found: list[Any], known: list[Any], name: str) -> Array:
    """Turn codes into `found` into codes into `known`."""
    place = {level: index for index, level in enumerate(known)}
    recoded = np.array([place.get(level, -1) for level in found])[codes]
    fix = "The model was fitted without {unseen:list}. Merge rare levels, or refit."
    columns.refuse(recoded < 0, "unseen", name, fix, unseen=[x for x in found if x not in place])
    return np.asarray(recoded)


def _levels(values: Any, name: str) -> list[Any] | None:
    declared = columns.declared_levels(values)
    array = columns.as_array(values, name)
    if not declared and (array.dtype.kind in "mM" or columns.kind_of(array) == "numbers"):
        return None
    present = columns.labels(array, name)[1]
    if not declared and all(map(_looks_numeric, present)) and len(present) > _MOST_NUMERIC_LEVELS:
        text = (
            "{name:column} holds numbers as text, such as {example!r}. "
            "Convert it to numbers, or declare it categorical."
        )
        raise TypeError(Message("numbers_as_text", text, name=name, example=present[0]))
    seen = set(present)
    return [level for level in declared if level in seen] or present


def _looks_numeric(level: Any) -> bool:
    return isinstance(level, str) and level.strip().lstrip("+-").replace(".", "", 1).isdigit()

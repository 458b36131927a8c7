"""Covariates become a numeric matrix, with an indicator for each level of a categorical."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import Argument, Message, bad_value
from survroc._base.types import Array, Floats
from survroc._data import columns

# A Cox fit holds about six copies of the matrix, at 8 bytes a cell.
_CELLS = limits.Limit(
    50_000_000,
    "rows × covariate columns",
    "Each level of a text column counts as one: merge rare levels, or give them as {@strata}.",
)
# Text with more distinct numbers than this is a measurement, and not a grade or a stage.
_MOST_NUMERIC_LEVELS = 12


@dataclass(frozen=True)
class Encoding:
    """Each column's levels (None if numeric), the first being the reference."""

    levels: dict[str, list[Any] | None]

    @classmethod
    def learn(cls, covariates: Any, name: str) -> "Encoding":
        found = _columns(covariates, name)
        limits.COVARIATES.check(len(found))
        levels = {key: _levels(values, Argument(name, key)) for key, values in found.items()}
        limits.COVARIATES.check(sum(len(each) - 1 if each else 1 for each in levels.values()))
        return cls(levels)

    @property
    def names(self) -> list[str]:
        """The names of the matrix's columns."""
        names = []
        for key, levels in self.levels.items():
            names += [f"{key}[{level}]" for level in levels[1:]] if levels else [key]
        return names

    @property
    def sources(self) -> list[str]:
        """The covariate that each of the matrix's columns comes from."""
        return [key for key, each in self.levels.items() for _ in (each[1:] if each else [key])]

    def matrix(self, covariates: Any, name: str, length: int | None = None) -> Floats:
        """Encode these or new covariates. Frames are matched by name, and arrays by position."""
        if not self.levels:
            return np.empty((length or 0, 0))
        found = columns.named_columns(covariates, name) or self._by_position(covariates, name)
        if absent := [key for key in self.levels if key not in found]:
            text = "{name:argument} lacks {absent:list}, which the model uses."
            raise bad_value(text, name=name, absent=absent)
        first = next(iter(self.levels))
        _CELLS.check(len(columns.as_array(found[first], Argument(name, first))) * len(self.names))
        blocks: list[Array] = []
        for key, levels in self.levels.items():
            argument = Argument(name, key)
            if levels:
                codes = recode(*columns.labels(found[key], argument, length), levels, argument)
                blocks.append(np.arange(1, len(levels))[:, None] == codes)
            else:
                blocks.append(columns.numbers(found[key], argument, length)[None])
            length = blocks[-1].shape[1]
        return np.concatenate(blocks, dtype=np.float64).T

    def _by_position(self, covariates: Any, name: str) -> dict[str, Any]:
        found, used = _columns(covariates, name), list(self.levels)
        if len(found) != len(used):
            text = (
                "{name:argument} has {given} columns, but the model has {count}: {used:list}. "
                "Pass those, with one row for each subject."
            )
            raise bad_value(text, name=name, given=len(found), count=len(used), used=used)
        return dict(zip(used, found.values(), strict=True))


def fitted_columns(covariates: Any, used: list[str], name: str) -> Any:
    """Those of the covariates that a model `used` before. Unnamed ones go by position."""
    found = _columns(covariates, name)
    named = columns.named_columns(covariates, name) is not None
    if named and found.keys() >= set(used):
        return {key: found[key] for key in used}
    had_names = used != [f"x{j}" for j in range(len(used))]
    if len(found) == len(used) and not (named and had_names):
        return covariates
    text = (
        "The model was fitted on {used:list}, which cannot all be found in {name:argument}. "
        "Pass the same columns, or a model that is not fitted yet."
    )
    raise bad_value(text, name=name, used=used)


def recode(codes: Array, found: list[Any], known: list[Any], name: str) -> Array:
    """Turn codes into `found` into codes into `known`."""
    place = {level: index for index, level in enumerate(known)}
    recoded = np.array([place.get(level, -1) for level in found])[codes]
    fix = "The model was fitted without {unseen:list}. Merge rare levels, or refit."
    columns.refuse(recoded < 0, "unseen", name, fix, unseen=[x for x in found if x not in place])
    return np.asarray(recoded)


def _columns(covariates: Any, name: str) -> dict[str, Any]:
    if named := columns.named_columns(covariates, name):
        return named
    array = columns.as_array(covariates, name, matrix=True)
    if array.ndim == 1:
        return {str(getattr(covariates, "name", None) or "x0"): covariates}
    return {f"x{j}": column for j, column in enumerate(array.T)}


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

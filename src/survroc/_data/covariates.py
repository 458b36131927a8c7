"""Covariates become a numeric matrix, with an indicator for each level of a categorical."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import listing
from survroc._base.types import Array, Floats
from survroc._data import columns


@dataclass(frozen=True)
class Encoding:
    """Each column's levels (None if numeric), the first being the reference."""

    levels: dict[str, list[Any] | None]

    @classmethod
    def learn(cls, covariates: Any, name: str) -> "Encoding":
        found = _columns(covariates, name)
        limits.COVARIATES.check(len(found))
        levels = {key: _levels(values, f"{name}[{key!r}]") for key, values in found.items()}
        limits.COVARIATES.check(sum(len(each) - 1 if each else 1 for each in levels.values()))
        return cls(levels)

    @property
    def names(self) -> list[str]:
        """The names of the matrix's columns."""
        return [
            name
            for key, levels in self.levels.items()
            for name in ([f"{key}[{level}]" for level in levels[1:]] if levels else [key])
        ]

    @property
    def sources(self) -> list[str]:
        """The covariate that each of the matrix's columns comes from."""
        return [key for key, each in self.levels.items() for _ in (each[1:] if each else [key])]

    def matrix(self, covariates: Any, name: str, length: int | None = None) -> Floats:
        """Encode these or new covariates. Frames are matched by name, and arrays by position."""
        found = columns.named_columns(covariates, name) or self._by_position(covariates, name)
        absent = [key for key in self.levels if key not in found]
        if absent:
            raise ValueError(f"`{name}` lacks {listing(absent)}, which the model uses.")
        blocks: list[Array] = []
        for key, levels in self.levels.items():
            argument = f"{name}[{key!r}]"
            if levels:
                codes = recode(*columns.labels(found[key], argument, length), levels, argument)
                blocks.append(np.arange(1, len(levels))[:, None] == codes)
            else:
                blocks.append(columns.numbers(found[key], argument, length)[None])
            length = blocks[-1].shape[1]
        return np.concatenate(blocks, dtype=np.float64).T

    def _by_position(self, covariates: Any, name: str) -> dict[str, Any]:
        found = _columns(covariates, name)
        if len(found) != len(self.levels):
            raise ValueError(
                f"`{name}` has {len(found)} columns, but the model has {len(self.levels)}: "
                f"{listing(self.levels)}. Pass those, with one row for each subject."
            )
        return dict(zip(self.levels, found.values(), strict=True))


def recode(codes: Array, found: list[Any], known: list[Any], name: str) -> Array:
    """Turn codes into `found` into codes into `known`."""
    place = {level: index for index, level in enumerate(known)}
    recoded = np.array([place.get(level, -1) for level in found])[codes]
    if recoded.min() < 0:
        unseen = [level for level in found if level not in place]
        raise ValueError(
            f"`{name}` has {columns.at_fault(recoded < 0, 'unseen')}: the model was fitted without "
            f"{listing(unseen)}. Merge rare levels, or refit."
        )
    return np.asarray(recoded)


def _columns(covariates: Any, name: str) -> dict[str, Any]:
    named = columns.named_columns(covariates, name)
    if named:
        return named
    array = columns.as_array(covariates, name, matrix=True)
    if array.ndim == 1:
        return {str(getattr(covariates, "name", None) or "x0"): covariates}
    return {f"x{j}": column for j, column in enumerate(array.T)}


def _levels(values: Any, name: str) -> list[Any] | None:
    dtype = getattr(values, "dtype", None)
    declared = list(dtype.categories) if type(dtype).__name__ in _DECLARING else []  # type: ignore[union-attr]
    array = columns.as_array(values, name)
    if not declared and (array.dtype.kind in "mM" or columns.holds_numbers(array)):
        return None
    present = columns.labels(array, name)[1]
    if not declared and all(map(_looks_numeric, present)) and len(present) > _MOST_NUMERIC_LEVELS:
        raise TypeError(
            f"`{name}` holds numbers as text, such as {present[0]!r}. "
            "Convert it to numbers, or declare it categorical."
        )
    return [level for level in declared if level in set(present)] or present


# pandas' categoricals and Polars' enums state the order of their levels.
_DECLARING = ("CategoricalDtype", "Enum")
_MOST_NUMERIC_LEVELS = 12


def _looks_numeric(level: Any) -> bool:
    return isinstance(level, str) and level.strip().lstrip("+-").replace(".", "", 1).isdigit()

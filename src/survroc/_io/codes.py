"""The codes of a status column, and the ways in which a user may type each."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import listing, quoted
from survroc._base.types import Array
from survroc._io.cells import TRUTH, Values, typed_label
from survroc._io.numerals import Pointer

_CODES = Limit(1_000, "codes in the event column", "Name the column that says how follow-up ended.")
# cBioPortal's 1:DECEASED, and Stata's "1. Dead".
_NUMBERED = re.compile(r"(-?[0-9]{1,9}) ?(?::|=|\. |- ) ?(\D.*)")


@dataclass(frozen=True)
class Codes:
    """`labels[index]` is each row's code, where -1 is missing. Letter case makes no difference."""

    column: str
    labels: list[str]
    index: Array

    @classmethod
    def of(cls, values: Values, column: str) -> "Codes":
        cells = values.cells.drop_nulls().unique()
        _CODES.check(len(cells))
        distinct = values.of_cells(cells)
        text = distinct.labels()
        if values.meanings:
            text = (text + ":" + distinct.words()).fill_null(text)
        spelling = {code.lower(): code for code in sorted(text)}
        recoded = [list(spelling).index(code.lower()) for code in text]
        index = values.cells.replace_strict(cells, recoded, default=-1, return_dtype=pl.Int16)
        return cls(column, list(spelling.values()), index.fill_null(-1).to_numpy())

    def binary(self, point: Pointer) -> tuple[list[str], list[str]]:
        """The codes for 1 and for 0, if there are no others."""
        ones, zeros = ([code for code in self.labels if _number(code) == n] for n in (1, 0))
        if odd := [at for at, code in enumerate(self.labels) if code not in (*ones, *zeros)]:
            raise ValueError(
                f"{point(int((self.index == odd[0]).argmax()))}, but events are 0/1, TRUE/FALSE "
                f"or yes/no. Its codes are {listing(self.labels)}: name the one that means an "
                "event with --event-value."
            )
        return ones, zeros

    def named(self, typed: str) -> list[str]:
        """The codes that a user means. 0,1 is two, unless the column has that very code."""
        pieces = [typed] if self._like(typed) else typed.split(",")
        for piece in pieces:
            if not self._like(piece):
                raise ValueError(
                    f"Column {quoted(self.column)} has no code {quoted(piece)}. "
                    f"Its codes are {listing(self.labels)}."
                )
        return [code for piece in pieces for code in self._like(piece)]

    def count(self, codes: list[str]) -> int:
        return int(np.isin(self.index, [self.labels.index(code) for code in codes]).sum())

    def _like(self, typed: str) -> list[str]:
        typed = typed_label(typed)
        exact = [code for code in self.labels if typed in (code.lower(), word_of(code).lower())]
        number = None if _NUMBERED.fullmatch(typed) else _number(typed)
        same = [code for code in self.labels if number is not None and _number(code) == number]
        return exact if exact and not set(exact) <= set(same) else same


def word_of(code: str) -> str:
    """DECEASED for 1:DECEASED, and any other code as it is."""
    numbered = _NUMBERED.fullmatch(code)
    return numbered[2] if numbered else code


def _number(code: str) -> float | None:
    numbered = _NUMBERED.fullmatch(code)
    try:
        return float(numbered[1] if numbered else TRUTH.get(code.lower(), code))
    except ValueError:
        return None

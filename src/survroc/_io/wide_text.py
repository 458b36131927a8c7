"""A wide matrix of delimited text, parsed straight into one array.

Polars pays for each column, so thousands of them are given to it as one: the separator serves as
the line end. Anything irregular is left to the general reader, which can name the fault.
"""

import numpy as np
import polars as pl

from survroc._base.types import Array, Floats
from survroc._io.grid import MATRIX_CELLS, NumericCells
from survroc._io.records import Records

_BYTES_AT_ONCE = 1 << 23
# Put after each line, this number shows whether every line had the same number of fields.
_END_OF_LINE = b"-7e307"


class WideText:
    def __init__(self, records: Records) -> None:
        self._data, self._separator = records.text, records.separator.encode()
        self._places, self._width, self._starts = records.places, records.width, [records.start]
        MATRIX_CELLS.check(len(self._places.numbers) * self._width)
        while end := self._data.find(b"\n", self._starts[-1]) + 1:
            self._starts.append(end)

    def parse(self) -> NumericCells | None:
        """None if the text is irregular."""
        height, width = len(self._starts) - 1, self._width
        if not height or any(self._data.startswith(b"#", start) for start in self._starts):
            return None
        values, odd, texts = np.empty((height, width)), [], []
        step = max(1, _BYTES_AT_ONCE * height // len(self._data))
        for first in range(0, height, step):
            last = min(first + step, height)
            numbers = self._numbers(first, last)
            if numbers is None:
                return None
            values[first:last] = numbers
            at = np.flatnonzero(np.isnan(values[first:last])) + first * width
            odd.append(at)
            texts.append(self._texts(at))
        cells, text = np.concatenate(odd), pl.concat(texts, rechunk=True)
        has_empty_row = np.bincount((cells // width)[(text == "").to_numpy()]) == width
        if has_empty_row.any() or text.str.contains('"', literal=True).any():
            return None
        return NumericCells(values, cells, text, self._places)

    def column(self, position: int) -> pl.Series:
        return self._texts(np.arange(len(self._starts) - 1) * self._width + position)

    def _numbers(self, first: int, last: int) -> Floats | None:
        view, mark = memoryview(self._data), self._separator
        lines = [view[self._starts[at] : self._starts[at + 1] - 1] for at in range(first, last)]
        # Polars would skip empty fields at the very start, so a number leads.
        text = (mark + _END_OF_LINE + mark).join([b"0", *lines, b""])
        try:
            fields = pl.read_csv(
                text,
                has_header=False,
                separator="\n",
                eol_char=mark.decode(),
                quote_char=None,
                schema={"field": pl.Float64},
                ignore_errors=True,
            ).to_series()[2:]
        except pl.exceptions.PolarsError:
            return None
        if len(fields) != len(lines) * (self._width + 1):
            return None
        numbers = fields.to_numpy().reshape(len(lines), -1)
        return numbers[:, :-1] if (numbers[:, -1] == float(_END_OF_LINE)).all() else None

    def _texts(self, cells: Array) -> pl.Series:
        """The text of these cells, which are in rising order, without enclosing quotes."""
        rows, columns = np.divmod(cells, self._width)
        bounds = np.flatnonzero(np.diff(rows, prepend=-1, append=-1)).tolist()
        wanted, found = columns.tolist(), list[bytes]()
        for start, stop, row in zip(bounds, bounds[1:], rows[bounds[:-1]].tolist(), strict=False):
            line = self._data[self._starts[row] : self._starts[row + 1] - 1]
            fields = line.split(self._separator, wanted[stop - 1] + 1)
            found += map(fields.__getitem__, wanted[start:stop])
        text = pl.Series(found, dtype=pl.Binary).cast(pl.String)
        return text.str.replace(r'^ *"(.*)"$', "${1}")

"""Parquet, read by column and by range of rows."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from survroc._io.grid import (
    Cells,
    Grid,
    NumericCells,
    Places,
    damage_reported,
    holds_numbers,
    split_text,
)


class Parquet(Grid):
    def __init__(self, content: Path | bytes, file: str) -> None:
        self.file = file
        self._content = content
        with self._scan() as scan:
            self._schema = scan.collect_schema()
            self.height: int = scan.select(pl.len()).collect().item()
            # An open file, since Polars would take a name such as a[1] for a pattern.
            with _opened(content) as file_object:
                pandas = json.loads(pl.read_parquet_metadata(file_object).get("pandas", "{}"))
        self.header = [name.strip() for name in self._schema]
        index = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
        self.annotations = {at for at, name in enumerate(self._schema) if name in index}
        self._ordered = {
            each.get("field_name")
            for each in pandas.get("columns", ())
            if (each.get("metadata") or {}).get("ordered")
        }

    def read(self, positions: Sequence[int], start: int = 0, length: int | None = None) -> Cells:
        with self._scan() as scan:
            # By position, since Polars reads a name such as ^a$ as a pattern.
            frame = scan.select(pl.nth(list(positions))).slice(start, length).collect()
        rows = np.arange(frame.height) + start + 1
        columns = [self._in_order(c) if c.name in self._ordered else c for c in frame]
        return Cells(columns, Places(self.file, "row", rows))

    def as_numbers(self) -> NumericCells:
        """Only the columns that are not stored as numbers are read."""
        dtypes = self._schema.dtypes()
        others = [at for at, dtype in enumerate(dtypes) if not holds_numbers(dtype)]
        text = dict(zip(others, self.read(others).columns if others else (), strict=True))
        _, odd, odd_text = split_text(text, self.height, len(dtypes))
        places = Places(self.file, "row", np.arange(self.height) + 1)
        return NumericCells(None, odd, odd_text, places)

    def _in_order(self, column: pl.Series) -> pl.Series:
        """Polars forgets the order of pandas' categories. Whoever wrote them has PyArrow."""
        if column.dtype != pl.Categorical or not find_spec("pyarrow"):
            return column
        from pyarrow import parquet

        with self._scan(), _opened(self._content) as file_object:
            stored = parquet.read_table(file_object, columns=[column.name])
            return column.cast(pl.Enum(stored[0].combine_chunks().dictionary.to_pylist()))

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        problem = f"{self.file} is a damaged or truncated Parquet file. Copy it again."
        with damage_reported(problem):
            yield pl.scan_parquet(self._content, glob=False, hive_partitioning=False)


def _opened(content: Path | bytes) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

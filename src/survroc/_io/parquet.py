"""Parquet, read by column and by range of rows."""

import io
import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from survroc._base.types import Array
from survroc._io.grid import Grid, Numbers, damage_reported, holds_numbers


class Parquet(Grid):
    def __init__(self, content: Path | bytes, file: str) -> None:
        self._content = content
        with damage_reported(file, "Parquet"), self._opened() as stream:
            self._schema = self._scan().collect_schema()
            super().__init__(file, self._schema)
            self.height = self._scan().select(pl.len()).collect().item()
            # An open file, since Polars would take a name such as a[1] for a pattern.
            pandas = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
        index = pandas.get("index_columns", ())
        self.annotations = {at for at, name in enumerate(self._schema) if name in index}
        ordered = [c for c in pandas.get("columns", ()) if (c.get("metadata") or {}).get("ordered")]
        self._ordered = {each.get("field_name") for each in ordered}

    def read(self, positions: Sequence[int], rows: slice = slice(None)) -> list[pl.Series]:
        with damage_reported(self.file, "Parquet"):
            # By position, since Polars reads a name such as ^a$ as a pattern.
            frame = self._scan().select(pl.nth(list(positions)))[rows].collect()
            return [self._in_order(c) if c.name in self._ordered else c for c in frame]

    def read_rows(self, positions: Sequence[int], rows: Array) -> list[pl.Series]:
        first = int(rows.min())
        span = self.read(positions, slice(first, int(rows.max()) + 1))
        return pl.DataFrame(span)[rows - first].get_columns()

    def as_numbers(self) -> Numbers:
        """Only the columns that are not stored as numbers are read."""
        others = np.flatnonzero([not holds_numbers(each) for each in self._schema.dtypes()])
        _, row, column, text = Numbers.of(self.read(others.tolist()), self.height)
        return Numbers(None, row, others[column], text)

    def _in_order(self, column: pl.Series) -> pl.Series:
        """Polars forgets the order of pandas' categories. Whoever wrote them has PyArrow."""
        if column.dtype != pl.Categorical or not find_spec("pyarrow"):
            return column
        from pyarrow import parquet

        with self._opened() as stream:
            stored = parquet.read_table(stream, columns=[column.name])
        return column.cast(pl.Enum(stored[0].combine_chunks().dictionary.to_pylist()))

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._content, glob=False, hive_partitioning=False)

    def _opened(self) -> BinaryIO:
        content = self._content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

"""Parquet, read by column and by range of rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from survroc._io.grid import Cells, Places


class Parquet:
    semicolons = False

    def __init__(self, content: Path | bytes, file: str) -> None:
        self.file = file
        self._content = content
        with self._scan() as scan:
            schema = scan.collect_schema()
        self.header = [name.strip() for name in schema]
        self.numeric = [dtype.is_numeric() for dtype in schema.values()]

    def read(self, positions: Sequence[int], start: int = 0, length: int | None = None) -> Cells:
        with self._scan() as scan:
            # By position, since Polars reads a name such as ^a$ as a pattern.
            frame = scan.select(pl.nth(list(positions))).slice(start, length).collect()
        rows = np.arange(frame.height) + start + 1
        return Cells(frame.get_columns(), Places(self.file, "row", rows))

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        try:
            yield pl.scan_parquet(self._content, glob=False, hive_partitioning=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(
                f"{self.file} is a damaged or truncated Parquet file. Copy it again."
            ) from error

"""The parts of the study, and the one CSV file that holds their rows."""

import importlib
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from survroc._io.output import write_atomically
from validity.simulation import Row

RESULTS = Path(__file__).parents[1] / "docs" / "validity.csv"


def find_parts() -> list[str]:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return [file.stem for file in files if "\ndef rows(" in file.read_text("utf-8")]


def run(part: str, effort: float) -> list[Row]:
    return list(importlib.import_module(f"validity.{part}").rows(effort))


def save(part: str, rows: Iterable[Row], path: Path = RESULTS) -> None:
    """Replace the rows of one part."""
    table = pl.DataFrame([{"part": part, **row._asdict()} for row in rows]).with_columns(
        pl.col("value").cast(float).round_sig_figs(4), pl.col("error").cast(float).round_sig_figs(2)
    )
    if path.exists():
        others = pl.read_csv(path, schema=table.schema).filter(pl.col("part") != part)
        table = pl.concat([others, table]).sort("part", maintain_order=True)
    write_atomically(path, table.write_csv().encode())

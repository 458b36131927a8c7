"""The parts of the study, and the one CSV file that holds their rows."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from survroc._io.output import write_atomically
from validity.simulation import Row

RESULTS = Path(__file__).parents[1] / "docs" / "validity.csv"


def find_parts() -> dict[str, Callable[[float], Iterable[Row]]]:
    names = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {n: importlib.import_module(f"validity.{n}") for n in names if n != "__main__"}
    return {name: module.rows for name, module in modules.items() if hasattr(module, "rows")}


def save(part: str, rows: Iterable[Row], path: Path = RESULTS) -> None:
    """Replace the rows of one part."""
    table = pl.DataFrame([{"part": part, **row._asdict()} for row in rows]).with_columns(
        pl.col("value").cast(float).round_sig_figs(4), pl.col("error").cast(float).round_sig_figs(2)
    )
    if path.exists():
        others = pl.read_csv(path, schema=table.schema).filter(pl.col("part") != part)
        table = pl.concat([others, table]).sort("part", maintain_order=True)
    write_atomically(path, table.write_csv().encode())

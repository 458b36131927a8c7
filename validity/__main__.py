"""Rerun the validity study."""

from pathlib import Path

import click

from survroc._io.output import write_atomically
from validity.study import run_study
from validity.tables import fill

PAGE = Path(__file__).parents[1] / "docs" / "validity.md"


@click.command()
@click.option("--replicates", type=click.IntRange(min=2), default=1000, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), default=1, show_default=True)
def main(replicates: int, jobs: int) -> None:
    """Rerun the validity study, and rewrite the tables of docs/validity.md."""
    results = run_study(replicates, jobs)
    write_atomically(PAGE, fill(PAGE.read_text("utf-8"), results).encode())


if __name__ == "__main__":
    main()

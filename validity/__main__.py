"""Rerun the validity study."""

import time

import click

from validity.page import refresh
from validity.parts import find_parts, run, save

PARTS = find_parts()


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--effort",
    type=click.FloatRange(min=0),
    default=1,
    help="Multiply the number of cohorts by this.",
)
def main(parts: tuple[str, ...], effort: float) -> None:
    """Rerun these parts of the validity study, or all, and update its results and its page."""
    for part in parts or PARTS:
        start = time.process_time()
        save(part, run(part, effort))
        click.echo(f"{part}: {time.process_time() - start:.0f} s of CPU time")
    refresh()


if __name__ == "__main__":
    main()

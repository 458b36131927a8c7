"""What the declarations of the commands have in common."""

from collections.abc import Callable
from typing import Any

import click

from survroc._cli import options
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

FILE = click.Argument(["file"])
COHORT = [FILE, *options.data(options.score())]
EXAMPLE = "cohort.csv --time days --event died --score risk"


def command(
    parameters: list[click.Parameter], *examples: str
) -> Callable[[Callable[..., None]], click.Command]:
    epilog = "\n".join(["\b", "Examples:", *(f"  survroc {each}" for each in examples)])
    return click.command(cls=options.Command, params=parameters, epilog=epilog)


def take_shared(given: dict[str, Any], *other_inputs: str) -> tuple[Settings, Destination]:
    """Take the shared options out of `given`, which leaves the command's own."""
    settings = take_settings(given)
    where = (given.pop(name) for name in ("format", "output", "plot"))
    return settings, Destination.checked([settings.file, *other_inputs], *where)


def take_settings(given: dict[str, Any]) -> Settings:
    return Settings(**{name: given.pop(name) for name in Settings.__dataclass_fields__})

"""Which columns hold the scores and the risks, and how they are read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from click import UsageError

from survroc._base.messages import listing, quoted
from survroc._base.types import Floats
from survroc._cli.horizons import parse_time
from survroc._cli.options import Settings
from survroc._cli.table import NamedColumns, items_of
from survroc._io.cells import Column, as_labels, typed_label
from survroc._io.header import key


@dataclass(frozen=True)
class ScoreColumns:
    """`sources` gives each name's column, or its columns in the order of the horizons.

    `risks` gives the horizon of each name that is a risk, or None if it has a column for each.
    """

    sources: dict[str, list[str]]
    risks: dict[str, float | None]
    orders: dict[str, list[str]]
    reversed: list[str]
    survival: list[str]

    @classmethod
    def of(cls, settings: Settings, header: Sequence[str], *, keep_apart: bool) -> "ScoreColumns":
        """Unless they are to `keep_apart`, risks given as COL=TIME are gathered into models."""
        sources, risks = {name: [name] for name in settings.score}, dict[str, float | None]()
        columns_of = defaultdict[str, list[str]](list)
        for option, given in ("--risk", settings.risk), ("--survival", settings.survival):
            for typed in given:
                name, columns, risks[name] = _risk(option, typed, settings, header)
                columns_of[option] += columns
                if sources.setdefault(name, columns) != columns:
                    raise ValueError(f"{option} {quoted(name)} has two meanings. Rename one.")
        survival = columns_of["--survival"]
        if both := set(survival).intersection(columns_of["--risk"]):
            raise UsageError(f"--risk and --survival both name {quoted(min(both))}. Keep one.")
        if not keep_apart:
            options = " and ".join(option for option, own in columns_of.items() if own)
            _gather(sources, risks, settings.numbers(settings.at), options)
        orders = dict(_order(typed, settings.score) for typed in settings.order)
        reverse = [one_of(list(sources), x, "--lower-is-worse") for x in settings.lower_is_worse]
        for name in (name for name in reverse if name in risks):
            option = "--survival" if sources[name][0] in survival else "--risk"
            raise ValueError(
                f"{option} and --lower-is-worse both name {quoted(name)}. Leave out the latter, "
                "and give a probability of the event with --risk or of survival with --survival."
            )
        return cls(sources, risks, orders, list(dict.fromkeys(reverse)), survival)

    @property
    def columns(self) -> dict[str, list[str]]:
        """Each column, with any labels that --order lists for it."""
        return {name: self.orders.get(name, []) for own in self.sources.values() for name in own}

    def order_of(self, columns: NamedColumns, name: str) -> Sequence[str]:
        """The order of a score's labels, as given or as the file stores it."""
        values = columns[name]
        return self.orders.get(name, () if values.all_plain else values.order)

    def read(self, columns: NamedColumns) -> dict[str, Floats]:
        def one(name: str) -> Floats:
            order = self.order_of(columns, name)
            values = _ranks(columns[name], order) if order else columns.numbers(name)
            if name not in self.survival:
                return values
            if (outside := (values < 0) | (values > 1)).any():
                cell = columns[name].point(outside.argmax())
                raise ValueError(f"{cell}. Give --survival probabilities between 0 and 1.")
            return 1 - values

        return {
            name: one(each[0]) if len(each) == 1 else np.column_stack(list(map(one, each)))
            for name, each in self.sources.items()
        }

    def notes(self, columns: NamedColumns) -> list[str]:
        flipped = f"Risks are one minus the probabilities of survival in {listing(self.survival)}."
        return [flipped] * bool(self.survival) + [
            f"The labels of {quoted(name)} count as 1 to {len(order):,}: {listing(order)}."
            for name in self.columns
            if (order := self.order_of(columns, name))
        ]


def _ranks(column: Column, order: Sequence[str]) -> Floats:
    """Each row's place in `order`, from 1, by its value label or else by its cell."""
    place = {typed_label(label): float(at) for at, label in enumerate(order, 1)}

    def ranked(cells: pl.Series) -> pl.Series:
        return as_labels(cells).str.to_lowercase().replace_strict(place, default=None)

    ranks = ranked(column.value_labels()).fill_null(ranked(column.cells))
    if len(unranked := (ranks.is_null() & column.cells.is_not_null()).arg_true()):
        absent = column.words().gather(unranked).unique().sort()
        raise ValueError(
            f"{column.point(unranked[0])}, which --order does not list. "
            f"Add {listing(absent)}, or leave those cells empty."
        )
    return ranks.to_numpy()


def one_of(scores: Sequence[str], typed: str, option: str) -> str:
    """The score that an option names, in any letter case."""
    alike = [typed] if typed in scores else [name for name in scores if key(name) == key(typed)]
    if len(alike) != 1:
        raise ValueError(f"{option} {quoted(typed)} must be one of the scores: {listing(scores)}.")
    return alike[0]


def named_list(typed: str, scores: Sequence[str], option: str, form: str) -> tuple[str, list[str]]:
    """COL=A,B,C, where the name and the items may hold an equals sign, and quoted items a comma."""
    names = [typed[:at] for at, character in enumerate(typed) if character == "="]
    if not names:
        raise ValueError(f"{option} {quoted(typed)} must have the form {form}.")
    name = next((each for each in names if key(each) in map(key, scores)), names[0])
    return one_of(list(dict.fromkeys(scores)), name, option), items_of(typed[len(name) + 1 :])


def read_cuts(given: Sequence[str], scores: Sequence[str]) -> dict[str, Any]:
    """Each score's bounds, or "best". Those given without a name serve every score."""
    listed: dict[str, list[str]] = defaultdict(list)
    for typed in given:
        names, items = list(scores), typed.split(",")
        if "=" in typed:
            name, items = named_list(typed, scores, "--cuts", "COL=X,...")
            names = [name]
        for name in names:
            listed[name] += map(key, items)
    try:
        return {
            k: "best" if set(x) == {"best"} else sorted(set(map(float, x)))
            for k, x in listed.items()
        }
    except ValueError:
        raise ValueError("--cuts must list numbers, as in 0.1,0.3, or be the word best.") from None


def _order(typed: str, scores: Sequence[str]) -> tuple[str, list[str]]:
    name, labels = named_list(typed, scores, "--order", "COL=LOW,...,HIGH")
    if len(set(map(key, labels))) < max(len(labels), 2) or not all(labels):
        raise ValueError(f"--order {quoted(typed)} must list two or more labels, each once.")
    return name, labels


def _risk(
    option: str, typed: str, settings: Settings, header: Sequence[str]
) -> tuple[str, list[str], float | None]:
    """A name, its columns and its horizon. The text may also be one column's very name."""
    horizons = settings.numbers(settings.at)
    if key(typed) not in map(key, header):
        name, _, rest = typed.rpartition("=")
        if name and (time := parse_time(rest)):
            return name, [name], time.in_unit(settings.known_unit)
        if name or "," in rest:
            columns = [each.strip() for each in rest.split(",")]
            if len(columns) != len(horizons) or horizons != sorted(set(horizons)):
                raise ValueError(
                    f"{option} {quoted(typed)} must have a column for each of the "
                    f"{len(horizons):,} horizons of --at, and both must ascend."
                )
            return name or "/".join(columns), columns, None if len(columns) > 1 else horizons[0]
    if len(set(horizons)) > 1:
        raise ValueError(
            f"{option} gives a probability at one horizon, but --at has several. Say which, "
            f"as in {option} {quoted(f'{typed}={max(horizons):g}')}, or give one for each."
        )
    return typed, [typed], horizons[0]


def _gather(
    sources: dict[str, list[str]],
    risks: dict[str, float | None],
    horizons: list[float],
    options: str,
) -> None:
    """The first risk given for each horizon makes the first model, and so on."""
    at = defaultdict(list)
    for name, horizon in risks.items():
        if horizon is not None:
            at[horizon].append(name)
    if at and (set(at) != set(horizons) or len(set(map(len, at.values()))) > 1):
        raise ValueError(
            "Each horizon of --at needs as many probabilities as the others, and none may have "
            f"another. Those of {options} are for {listing([float(f'{h:g}') for h in at])}."
        )
    if len(at) > 1:
        for columns in zip(*(at[horizon] for horizon in horizons), strict=True):
            for column in dict.fromkeys(columns):
                del sources[column], risks[column]
            sources["/".join(columns)], risks["/".join(columns)] = list(columns), None

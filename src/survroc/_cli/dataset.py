"""A file and the shared options become the library's arguments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

import survroc as sr
from survroc._base.messages import Argument, Message, quoted
from survroc._base.types import Array, Floats, lazy
from survroc._cli import outcome, repeats, table
from survroc._cli.options import Settings
from survroc._cli.predictions import ScoreColumns
from survroc._cli.table import NamedColumns
from survroc._cli.voice import CommandVoice
from survroc._data.event_codes import COMPETING
from survroc._data.subjects import imputed_sets
from survroc._io.cells import Column, folded
from survroc._io.grid import Grid, located

T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    """The rows to analyse: complete, and with no subject counted twice."""

    settings: Settings
    columns: NamedColumns
    predictions: ScoreColumns
    endings: outcome.Endings
    # Where rows of one id were merged: the place of each, and of the row that now stands for it.
    merged: tuple[Array, Array] | None

    def take(self, rows: Array) -> "Dataset":
        return replace(self, columns=self.columns.take(rows))

    @lazy
    def surv(self) -> "sr.Surv":
        start_stop = self.settings.entry is not None and self.settings.measured is None
        return self.endings.surv(self.columns, self._subjects() if start_stop else None)

    @lazy
    def horizons(self) -> list[float]:
        return self.settings.numbers(self.settings.at)

    @lazy
    def scores(self) -> dict[str, Floats]:
        """On the file's own scale."""
        return self.predictions.read(self.columns)

    @property
    def reversed(self) -> list[str]:
        return self.predictions.reversed

    @property
    def oriented(self) -> dict[str, Floats]:
        """The scores, with higher meaning higher risk in all of them."""
        return {name: -x if name in self.reversed else x for name, x in self.scores.items()}

    def curves(self) -> dict[str, "sr.Curves"]:
        grid, size = self.horizons, len(self.columns)
        return {k: sr.Curves(times=grid, risk=x.reshape(size, -1)) for k, x in self.scores.items()}

    @property
    def notes(self) -> list[str]:
        settings, columns = self.settings, self.columns
        on_codes = self.endings.note(self.imputations[0].columns)
        notes = [*columns.notes, on_codes, *self.predictions.notes(columns)]
        if settings.survival and COMPETING in self.endings.kinds:
            notes.append("One minus survival overstates the risk of an event that has competitors.")
        if settings.known_unit and not settings.unit and settings.start is None:
            notes.append(f"By its name, {quoted(settings.time)} is in {settings.known_unit}.")
        for name in dict.fromkeys([*settings.groupings, *filter(None, [settings.id])]):
            if name not in settings.covariate or not columns[name].is_quantity():
                notes += _slips(columns[name])
        return notes

    @lazy
    def imputations(self) -> list["Dataset"]:
        settings, columns = self.settings, self.columns
        if settings.imputation is None:
            return [self]
        ids = None if settings.id is None else columns.labels(settings.id)
        return [self.take(rows) for rows in imputed_sets(columns.labels(settings.imputation), ids)]

    def each(self, analyse: Callable[["Dataset"], T]) -> list[T]:
        """Analyse each imputation, or else all the rows."""
        results = []
        for part in self.imputations:
            with in_file_terms(part.settings, part.columns):
                results.append(analyse(part))
        return results

    def pooled(self, analyse: Callable[["Dataset"], T]) -> T:
        """The one result, or those of the imputations as one."""
        results = self.each(analyse)
        return results[0] if len(results) == 1 else sr.pool_imputations(results)

    def options(self, *, across_groups: bool = True) -> dict[str, Any]:
        """The keyword arguments that the library's functions share.

        Groups such as end points may share their subjects, which matters `across_groups` alone.
        """
        settings, columns = self.settings, self.columns
        options: dict[str, Any] = {"level": settings.level, "n_jobs": settings.jobs}
        if settings.is_incident:
            options["cases"] = sr.Incident(settings.bandwidth, settings.kernel or "epanechnikov")
        if settings.controls:
            options["controls"] = settings.controls.replace("-", "_")
        if settings.censoring or settings.covariates or settings.strata:
            options["censoring"] = self._censoring()
        if settings.bootstrap:
            options["inference"] = sr.Bootstrap(settings.bootstrap, settings.seed)
        if settings.no_intervals:
            options["inference"] = None
        if settings.weights is not None:
            options["weights"] = columns.numbers(settings.weights)
        for argument in ("cluster", "folds", "by", "within"):
            if (name := getattr(settings, argument)) is not None:
                options[argument] = columns.labels(name)
        if settings.landmark:
            measured = settings.measured
            visits = () if measured is None else (self._subjects(), columns.numbers(measured))
            options["landmarks"] = sr.Landmarks(settings.numbers(settings.landmark), *visits)
        if across_groups and settings.id is not None and self._ids_recur_in_groups:
            options.setdefault("cluster", columns.labels(settings.id))
        return options

    @lazy
    def _ids_recur_in_groups(self) -> bool:
        """Whether only --by tells some rows of one id apart."""
        by, across = self.settings.by, replace(self.settings, by=None)
        return by is not None and repeats.first_rows(self.columns, across) is not None

    def _subjects(self) -> Any:
        """Whose visit or interval each row is."""
        settings = self.settings
        if settings.id is None:
            return None
        names = [settings.id, settings.by or ""] if self._ids_recur_in_groups else [settings.id]
        return self._combined(names)

    def _censoring(self) -> Any:
        settings, strata = self.settings, self._combined(self.settings.strata)
        covariates = self.covariates(settings.covariates, settings.categorical)
        if settings.uses_cox:
            scores, common_end = not settings.covariates_only, settings.common_end is not False
            return sr.CoxCensoring(covariates, scores, strata=strata, common_end=common_end)
        if settings.censoring == "km":
            return sr.KaplanMeier(strata)
        return sr.ByScore(strata, covariates)

    def covariates(self, names: Sequence[str], categorical: Sequence[str]) -> dict[str, Any] | None:
        def categories(name: str) -> pl.Series:
            labels = self.columns[name].words()
            return labels.cast(pl.Enum(labels.unique().sort()))

        read = self.columns.covariate
        return {name: (categories if name in categorical else read)(name) for name in names} or None

    def _combined(self, names: Sequence[str]) -> Any:
        """A label for each combination of these columns' labels."""
        columns = [self.columns.labels(name) for name in names]
        if len(columns) < 2:
            return columns[0] if columns else None
        # Quoting keeps the pairs ("a, b", "c") and ("a", "b, c") apart.
        return [", ".join(map(repr, labels)) for labels in zip(*columns, strict=True)]


def read_dataset(
    settings: Settings,
    groupings: Sequence[str] = (),
    *,
    covariates: Sequence[str] = (),
    grid: Grid | None = None,
    risks_apart: bool = False,
    every_sample: bool = False,
) -> Dataset:
    """`groupings` and `covariates` are the command's own further columns.

    `grid` is the only table to read. `every_sample` keeps all of a TCGA patient's samples.
    """
    seconds = (False, True)[: len(settings.files)]
    grids = [grid] if grid else [table.open_file(settings, groupings, second=s)[0] for s in seconds]
    header = [name for each in grids for name in each.header]
    settings = outcome.with_surv_column(settings, header)
    predictions = ScoreColumns.of(settings, header, keep_apart=risks_apart)
    columns = table.read_table(grids, settings, predictions.columns, groupings, covariates)
    columns = _without_the_unimputed(columns, settings)
    if settings.by is not None and columns[settings.by].gaps().any():
        across_groups = repeats.first_rows(columns, replace(settings, by=None))
        columns = repeats.filled_in(columns, across_groups, [settings.by])
    first = repeats.first_rows(columns, settings)
    columns = repeats.filled_in(columns, first, columns.named)
    with in_file_terms(settings, columns):
        endings = outcome.Endings.of(columns, settings)
    coded = replace(endings.codes.column, cells=pl.Series(endings.codes.index), meanings={})
    columns = columns.with_column(outcome.CODE, coded)
    outcome.refuse_one_sided_gaps(columns, settings, endings.status(columns))
    for name, rows in endings.unneeded_times(columns).items():
        columns = columns.with_column(name, columns[name].emptied(rows))
    merged = None
    if first is not None and settings.id is not None:
        merged = columns.places.numbers, columns.places.numbers[first.to_numpy()]
        columns = repeats.one_row_each(grids, columns, settings.id, first)
    columns = columns.complete(drop=settings.drop_missing, unneeded=endings.unneeded_times(columns))
    columns = outcome.with_times_read(columns, settings)
    if settings.id is not None:
        columns = columns if every_sample else table.one_sample_each(columns, settings.id)
    elif not settings.rows_are_subjects:
        status = endings.status(columns)
        repeats.refuse_repeated_subjects(grids[0], columns, settings, predictions.columns, status)
    return Dataset(settings, columns, predictions, endings, merged)


@contextmanager
def in_file_terms(settings: Settings, columns: NamedColumns) -> Iterator[None]:
    """Within the block, the library's errors name columns and lines of the file."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not (error.args and isinstance(error.args[0], Message)):
            raise
        # The library's arguments that stand for a column have options of the same names.
        named = {option: x for option, x in vars(settings).items() if isinstance(x, str)}
        argument = error.args[0].fields.get("name", "")
        column = argument.key if isinstance(argument, Argument) else named.get(argument, "")
        places = columns.named.get(column, columns).places
        raise ValueError(CommandVoice(named, places.of).say(error)) from error


def _slips(column: Column) -> list[str]:
    """A note if labels seem to differ by a slip, since they count as different groups."""
    labels = column.labels()
    if not labels.str.contains(r"[^!-`]|\.$").any():  # Most ids, and quick to see.
        return []
    distinct = labels.drop_nulls().unique(maintain_order=True)
    lower = folded(distinct)
    if not len(alike := lower.filter(lower.is_duplicated())):
        return []
    # The note gives lines, since labels may be ids.
    rows = [(labels == each).arg_true()[0] for each in distinct.filter(lower == alike[0])[:2]]
    slips = "letter case, width or a full stop"
    what = f"Labels in {quoted(column.name)} that differ only in {slips} count as different"
    return [located(what, column.places.of(*rows))]


def _without_the_unimputed(columns: NamedColumns, settings: Settings) -> NamedColumns:
    """mice, Stata and SPSS keep the data as collected, gaps and all, as imputation 0."""
    if settings.imputation is None:
        return columns
    zero = (columns[settings.imputation].plain == 0).fill_null(False).to_numpy()
    sizes = columns[settings.imputation].labels().filter(~zero).unique_counts().to_list()
    if sizes and max(sizes) < zero.sum():
        raise ValueError(
            f"Imputation 0 has {zero.sum():,} rows and the others at most {max(sizes):,}. This is "
            "Stata's mlong layout, which repeats only the subjects with gaps. In Stata, run "
            "'mi convert flong' and save the data again."
        )
    gaps = (column.gaps() for column in columns.named.values())
    if zero.all() or not any(each[zero].any() and not each[~zero].any() for each in gaps):
        return columns
    note = "Imputation 0 has missing values, so it is taken for the original data and left out."
    return columns.take(np.flatnonzero(~zero)).noting(note)

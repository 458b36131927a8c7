"""Sampling variation in one form, so that contrasts, integrals and bands are written once.

A cell's *draws* are its subjects' influences, or its bootstrap replicates. Every other estimate is
close to linear in the cells' estimates, so its draws are the same combination of theirs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from survroc._base.compiled import summing_kernel
from survroc._base.types import Array, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._measures.measure import Measure, batches
from survroc._weights.study import Study

# Draws are kept for reuse up to the first number of values, and combined in batches of the second.
_VALUES_KEPT, _VALUES_AT_ONCE = 64_000_000, 2_000_000
# So few are always kept, as picking their slopes one horizon at a time would take longer.
_FEW_VALUES = 100_000


@dataclass(frozen=True)
class Influences:
    """The draws of one cell's estimates, whose `shape` is (rows, horizons).

    They are computed again on demand, so that no array of subjects × horizons is ever kept.
    `study` is None where nothing is defined.
    """

    study: Study | None
    measure: Measure
    shape: tuple[int, int]

    @lazy
    def units(self) -> Array:
        """What the columns stand for. Draws of different cells are paired by these numbers."""
        if self.study is None:
            return np.zeros(1, np.intp)
        cohort = self.study.cohort
        unit = cohort.take(cohort.subjects.unit.codes)
        return np.unique(unit) if cohort.cluster else unit

    def at(self, h: int, rows: Array) -> Iterator[Floats]:
        """The draws of these ascending rows at one horizon, a few rows at a time."""
        if (study := self.study) is None:
            yield np.full((len(rows), 1), np.nan)
            return
        value = self.measure.at(study.scores.at(h), self.measure.weigh(study.weights(h)))
        for batch in batches(self.shape[0], study.cohort.size):
            own = rows[slice(*rows.searchsorted([batch.start, batch.stop]))]
            if len(own):
                span = value.influence(slice(int(own[0]), int(own[-1]) + 1))
                influence = span if len(own) == len(span) else span[own - own[0]]
                yield deviations(study.cohort, influence)

    def deviations(self, draws: Floats) -> Floats:
        """Rows whose inner products are the covariances of the estimates."""
        return draws


def deviations(cohort: Cohort, influence: Floats) -> Floats:
    return by_unit(cohort, influence) * correction(cohort)


def by_unit(cohort: Cohort, influence: Floats) -> Floats:
    if cohort.cluster:
        return np.array([np.bincount(cohort.cluster.codes, row) for row in influence])
    return influence


def correction(cohort: Cohort) -> float:
    """For sd(n × influence, ddof=1) / √n. Influences have mean 0, since only ratios matter."""
    return math.sqrt(cohort.units / (cohort.units - 1)) if cohort.units > 1 else math.nan


@dataclass(frozen=True)
class Replicates:
    """A bootstrap's draws, shaped (rows, horizons, replicates), with NaN where undefined."""

    values: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def units(self) -> Array:
        return np.arange(self.values.shape[2])

    def at(self, h: int, rows: Array) -> Iterator[Floats]:
        yield self.values[rows, h]

    def deviations(self, draws: Floats) -> Floats:
        defined = ~np.isnan(draws)
        count = defined.sum(axis=-1, keepdims=True)
        centred = np.where(defined, draws - np.nansum(draws, axis=-1, keepdims=True) / count, 0)
        return np.asarray(centred / np.sqrt(count - 1))


@dataclass(frozen=True)
class Sampling:
    """The draws of a table of estimates, whose *entries* are numbered row by row.

    `slopes` is a sparse matrix of each entry's derivatives in the entries of `cells`, laid end to
    end. None means that the entries are the cells' own. Each entry's draws are then multiplied by
    its `factor`.
    """

    cells: tuple[Influences | Replicates, ...]
    slopes: Any = None
    factor: Floats | float = 1.0

    def scaled(self, factor: Floats) -> "Sampling":
        return Sampling(self.cells, self.slopes, self.factor * factor.ravel())

    def then(self, slopes: Any) -> "Sampling":
        """That of new entries, with these derivatives in the present ones."""
        return Sampling(self.cells, slopes @ self._matrix)

    def beside(self, other: "Sampling") -> "Sampling":
        """These entries followed by the other's."""
        slopes = scipy.sparse.block_diag([self._matrix, other._matrix], format="csr")
        return Sampling(self.cells + other.cells, slopes)

    def reduce(
        self, summary: Callable[[Floats, Array], Floats], each: Callable[..., Any]
    ) -> Floats:
        """`summary(deviations, units)` of every entry. It gives a row for each row that it gets.

        `each(function, count)` maps over the sets of entries that share their sources.
        """
        slopes, sources = self._matrix, self._source_of_entry
        # Two different sets of sources have the same sum of random 64-bit tags only by a fluke.
        tags = np.random.default_rng(0).integers(2**63, size=sources.max() + 1, dtype=np.uint64)
        row = np.arange(slopes.shape[0]).repeat(np.diff(slopes.indptr))
        row, source = np.divmod(np.unique(row * len(tags) + sources[slopes.indices]), len(tags))
        key = np.zeros(slopes.shape[0], np.uint64)
        np.add.at(key, row, tags[source])
        distinct, codes = np.unique(key, return_inverse=True)
        alike = Factor(codes, distinct.tolist())

        def of_set(s: int) -> Floats:
            own = slopes[alike.rows[alike.starts[s] : alike.starts[s + 1]].astype(np.intp)]
            return np.concatenate([summary(*found) for found in self._deviations(own)])

        found = np.concatenate(each(of_set, alike.count))
        return np.asarray(found[alike.rows.argsort()])

    def errors(self, each: Callable[..., Any]) -> Floats:
        return self.reduce(lambda deviations, units: lengths(deviations), each)

    def _deviations(self, slopes: Any) -> Iterator[tuple[Floats, Array]]:
        """Those of some entries, in batches, each with the units that its columns stand for."""
        used = np.unique(slopes.indices)
        if not len(used):
            yield np.full((slopes.shape[0], 1), np.nan), np.zeros(1, np.intp)
            return
        cells = np.unique(self._starts.searchsorted(used, "right") - 1).tolist()
        units, places = _union([self.cells[cell].units for cell in cells])
        place = dict(zip(cells, places, strict=True))
        several = slopes.shape[0] * len(units) > _VALUES_AT_ONCE and slopes.shape[0] > 1
        if len(used) * len(units) <= (_VALUES_KEPT if several else _FEW_VALUES):
            kept = np.zeros((len(used), len(units)))
            for cell, entries, draws in self._draws(used):
                kept[_block(used.searchsorted(entries), place[cell])] = draws
            columns = used.searchsorted(slopes.indices)
            own = type(slopes)((slopes.data, columns, slopes.indptr), (slopes.shape[0], len(used)))
            for rows in batches(slopes.shape[0], len(units), _VALUES_AT_ONCE):
                yield self.cells[0].deviations((own[rows] if several else own) @ kept), units
            return
        for rows in batches(slopes.shape[0], len(units), _VALUES_KEPT // 4):
            own = slopes[rows].tocsc()
            total = np.zeros((own.shape[0], len(units)))
            for cell, entries, draws in self._draws(np.flatnonzero(np.diff(own.indptr))):
                part = own[:, entries].tocsr()
                touched = np.flatnonzero(np.diff(part.indptr))
                if len(touched) == len(total) and isinstance(place[cell], slice):
                    total += part @ draws
                else:
                    total[_block(touched, place[cell])] += part[touched] @ draws
            yield self.cells[0].deviations(total), units

    def _draws(self, entries: Array) -> Iterator[tuple[int, Array, Floats]]:
        """For the cells' own entries: the cell, some of those entries, and their draws."""
        source = Factor.of_codes(self._source_of_entry[entries], len(self._source_of_entry))
        for own in np.split(entries[source.rows], source.starts[1:-1]):
            cell = int(self._starts.searchsorted(own[0], "right")) - 1
            rows, horizons = np.divmod(own - self._starts[cell], self.cells[cell].shape[1])
            done = 0
            for draws in self.cells[cell].at(int(horizons[0]), rows):
                yield cell, own[done : done + len(draws)], draws
                done += len(draws)

    @lazy
    def _starts(self) -> Array:
        return np.cumsum([0, *(math.prod(cell.shape) for cell in self.cells)])

    @lazy
    def _source_of_entry(self) -> Array:
        """A number for each cell and horizon, since one evaluation gives all of its rows."""
        firsts = np.cumsum([0, *(cell.shape[1] for cell in self.cells)])
        pairs = zip(firsts, (cell.shape for cell in self.cells), strict=False)
        return np.concatenate([np.tile(first + np.arange(h), rows) for first, (rows, h) in pairs])

    @lazy
    def _matrix(self) -> Any:
        count = self._starts[-1] if self.slopes is None else self.slopes.shape[0]
        entries = np.arange(count)
        factors = sparse_slopes(entries, entries, self.factor * np.ones(count), (count, count))
        return factors if self.slopes is None else factors @ self.slopes


def sparse_slopes(new: Array, old: Array, slope: Floats, shape: tuple[int, int]) -> Any:
    """For `Sampling.then`: entry `new[i]` has the derivative `slope[i]` in entry `old[i]`."""
    used = slope != 0
    return scipy.sparse.csr_array((slope[used], (new[used], old[used])), shape)


def _union(units: Sequence[Array]) -> tuple[Array, list[Array | slice]]:
    """All the units of some cells, and where each cell's own lie among them."""
    if all(np.array_equal(each, units[0]) for each in units[1:]):
        return units[0], [slice(None)] * len(units)
    every = np.concatenate(units)
    union = Factor.of_codes(every, int(every.max()) + 1)
    ends = np.cumsum([len(each) for each in units])[:-1]
    return np.array(union.levels), list(np.split(union.codes, ends))


def _block(rows: Array, columns: Array | slice) -> Any:
    return rows if isinstance(columns, slice) else np.ix_(rows, columns)


def lengths(rows: Floats) -> Floats:
    out = np.empty(len(rows))
    _lengths(np.ascontiguousarray(rows), out)
    return out


@summing_kernel
def _lengths(rows: Floats, out: Floats) -> None:
    """Four sums run side by side, as each addition to one of them must wait for the last."""
    for k in range(len(rows)):
        row, a, b, c, d = rows[k], 0.0, 0.0, 0.0, 0.0
        for i in range(len(row) // 4):
            w, x, y, z = row[4 * i], row[4 * i + 1], row[4 * i + 2], row[4 * i + 3]
            a, b, c, d = a + w * w, b + x * x, c + y * y, d + z * z
        for x in row[len(row) // 4 * 4 :]:
            a += x * x
        out[k] = math.sqrt(a + b + c + d)

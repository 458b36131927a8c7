"""Start–stop rows: one subject's follow-up, cut into several rows.

An outcome with ids says whose rows are whose. Without them the rows must still be recognised,
because taking each for a subject gives a wrong figure and no other sign of it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import bad_value
from survroc._base.types import Array, Flags, Floats

# Two rows meet if the gap or overlap between them is under this share of their whole span.
_SEAM = 0.05
# Unrelated rows meet now and then. With fewer links than this, rows must meet exactly.
_ENOUGH_LINKS = 10
# Rows with gaps between them are one subject's if unrelated rows would look so this seldom.
_BY_CHANCE = 1e-3
# Without ids, this share of the late rows may start where no row stops, as slips in the data do.
_SLIPS = 0.05


class Links(NamedTuple):
    """Row `later[i]` is the next of the same subject after row `earlier[i]`."""

    earlier: Array
    later: Array

    @classmethod
    def of(cls, subject: Array, time: Floats) -> "Links":
        order = np.lexsort((time, subject))
        same = np.diff(subject[order]) == 0
        return cls(order[:-1][same], order[1:][same])

    def refuse(self, bad: Flags, fault: str, fix: str, **fields: Any) -> None:
        """Raise if any link is bad, with the two rows of the first."""
        if len(found := np.flatnonzero(bad)):
            rows = sorted([int(self.earlier[found[0]]), int(self.later[found[0]])])
            more = f", the first of {len(found):,} such pairs" * (len(found) > 1)
            raise bad_value(fault + " ({rows:rows})" + more + ". " + fix, rows=rows, **fields)

    def differ(self, column: Array) -> Flags:
        return np.not_equal(column[self.earlier], column[self.later])

    def refuse_overlaps(self, entry: Floats | None, time: Floats, name: str) -> None:
        overlaps = time[self.earlier] > (-1 if entry is None else entry[self.later])
        fix = (
            "Start each row of a subject no earlier than the one before it stops. For rows that "
            "are followed side by side, such as two eyes, give each an {@id} of its own and name "
            "the subject as the {@cluster}."
        )
        self.refuse(overlaps, "Two rows of one {name:argument} overlap in time", fix, name=name)

    def look_like_subjects(self, entry: Floats, time: Floats, censored: Flags) -> bool:
        """Whether the rows of each cluster follow one another more than chance can explain.

        A subject's row is censored where its next starts. Failing that, as when visits are left
        out, no rows of a cluster may overlap or follow an event, though other rows often do.
        """
        stop, start, alive = time[self.earlier], entry[self.later], censored[self.earlier]
        if len(stop) < _ENOUGH_LINKS:
            meet = alive & np.isclose(start, stop, rtol=1e-6, atol=0)
        else:
            meet = np.abs(start - stop) <= _SEAM * (time[self.later] - entry[self.earlier])
        if not len(meet) or meet.mean() > 0.5:  # With no links, each row is its own subject.
            return True
        if not (alive & (start >= stop)).all():
            return False
        pairs_in_sequence = np.sort(time[censored]).searchsorted(entry, "right").sum()
        return bool((pairs_in_sequence / math.comb(len(time), 2)) ** len(stop) < _BY_CHANCE)


def guess_later_rows(entry: Floats, time: Floats, censored: Flags) -> Flags:
    """Without ids: the rows that start where a censored row stops, if chance cannot explain them.

    Most censored rows must be continued in that way. Whole-number ages match that often by chance,
    so nearly every late row must match too, or else most must have only one possible partner.
    """
    late, stops = entry > 0, np.sort(time[censored])
    starts, start_of_row, starting = np.unique(entry[late], return_inverse=True, return_counts=True)
    stopping = stops.searchsorted(starts, "right") - stops.searchsorted(starts)
    matched = np.minimum(starting, stopping).sum()
    slips = min(np.ceil(_SLIPS * starting.sum()), np.count_nonzero(~late) // 2)
    one_to_one = np.count_nonzero((starting == 1) & (stopping == 1))
    later = np.zeros(len(entry), bool)
    beyond_chance = starting.sum() - matched <= slips or 2 * one_to_one > len(stops)
    if 2 * matched > len(stops) and beyond_chance:
        later[late] = stopping[start_of_row] > 0
    return later

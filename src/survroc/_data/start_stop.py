"""Start–stop rows: one subject's follow-up, cut into several rows.

An outcome with ids says whose rows are whose. Without them the rows must still be recognised,
because taking each for a subject gives a wrong figure and no other sign of it.
"""

from typing import NamedTuple

import numpy as np

from survroc._base.messages import bad_value
from survroc._base.types import Array, Flags, Floats

# Two rows meet if the gap or overlap between them is under this share of their whole span.
_SEAM = 0.05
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

    def refuse_overlaps(self, entry: Floats | None, time: Floats, name: str) -> None:
        overlaps = time[self.earlier] > (-1 if entry is None else entry[self.later])
        if len(found := np.flatnonzero(overlaps)):
            text = (
                "Two rows of one {name:argument} overlap in time ({rows:rows}){more}. Start each "
                "row of a subject no earlier than the one before it stops. For rows that are "
                "followed side by side, such as two eyes, give each an {@id} of its own and name "
                "the subject as the {@cluster}."
            )
            rows = sorted(int(each[found[0]]) for each in self)
            more = f", as do {len(found) - 1:,} more pairs" * (len(found) > 1)
            raise bad_value(text, name=name, rows=rows, more=more)

    def look_like_subjects(self, entry: Floats, time: Floats) -> bool:
        """Whether the rows of each cluster follow one another, as a site's rows would not."""
        seam = entry[self.later] - time[self.earlier]
        meet = np.abs(seam) <= _SEAM * (time[self.later] - entry[self.earlier])
        return bool((seam >= 0).all() or meet.mean() > 0.5)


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

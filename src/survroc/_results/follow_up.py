"""Who was analysed, and for how long they were followed."""

from typing import NamedTuple, Self

import numpy as np

from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED, COMPETING, Surv
from survroc._hazards.kaplan_meier import product_limit


class FollowUp(NamedTuple):
    """The outcome of the subjects who have any weight. `weightless` counts the other rows.

    `clusters` is 0 if there are none, and `rows` is 0 unless subjects have several.
    """

    surv: Surv
    weightless: int = 0
    clusters: int = 0
    rows: int = 0

    @classmethod
    def of(cls, subjects: Subjects) -> Self:
        """Visits, and start–stop rows, count once for each subject."""
        surv, cluster, person = subjects.surv, subjects.cluster, subjects.person
        rows = np.arange(len(surv)) if subjects.weight is None else np.flatnonzero(subjects.weight)
        weightless = len(surv) - len(rows)
        clusters = len(np.unique(cluster.codes[rows])) if cluster and cluster is not person else 0
        if not person:
            return cls(surv[rows], weightless, clusters)
        rows = rows[np.lexsort((surv.time[rows], person.codes[rows]))]
        starts = np.flatnonzero(np.diff(person.codes[rows], prepend=-1))
        first, last = surv[rows[starts]], surv[rows[np.append(starts[1:], len(rows)) - 1]]
        entry = first.entry if first.entry is not None and first.entry.any() else None
        return cls(last._with(entry=entry), weightless, clusters, len(rows))

    @property
    def has_competing(self) -> bool:
        return bool((self.surv.status == COMPETING).any())

    def is_censored_by(self, time: float) -> bool:
        """Whether anyone needs standing in for: censored before this time, or entering late."""
        surv = self.surv
        return surv.entry is not None or bool((surv.time[surv.status == CENSORED] < time).any())

    def counts(self, time: float) -> dict[str, int]:
        """Those at risk just after this time, and how follow-up had ended by then for others."""
        surv = self.surv
        censored, events, competing = np.bincount(surv.status[surv.time <= time], minlength=3)
        entered = len(surv) if surv.entry is None else np.count_nonzero(surv.entry <= time)
        counts = {"At risk": entered - censored - events - competing, "Events": events}
        if self.has_competing:
            counts["Competing events"] = competing
        return counts | {"Censored": censored}

    def quartiles(self) -> list[float]:
        """Of follow-up since entry, by reverse Kaplan–Meier. NaN where not reached.

        Each is some subject's own time, so it is rounded to four digits.
        """
        surv = self.surv
        followed = surv.time if surv.entry is None else surv.time - surv.entry
        times, leaving = np.unique(followed[surv.status == CENSORED], return_counts=True)
        at_risk = len(surv) - np.sort(followed).searchsorted(times)
        ended = 1 - product_limit(leaving.astype(float), (at_risk - leaving).astype(float))
        reached = ended.searchsorted(np.array([0.25, 0.5, 0.75]) - 1e-9)
        return [float(f"{time:.4g}") for time in np.append(times, np.nan)[reached]]

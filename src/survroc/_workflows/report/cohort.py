"""Who was analysed, and for how long they were followed."""

from typing import NamedTuple

import numpy as np

from survroc._base.messages import SHOWN
from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED, COMPETING, Surv
from survroc._hazards.kaplan_meier import product_limit
from survroc._workflows.report.blocks import Cell, Section
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    as_typed,
    counted,
    event_codes,
    plain,
)

_UNNAMED = "the event coded"


class FollowUp(NamedTuple):
    """The outcome of the subjects who have any weight.

    `left_out` counts other rows by the reason. `clusters` is 0 if there are none, and `rows` is 0
    unless subjects have several.
    """

    surv: Surv
    wording: Wording
    left_out: dict[str, int]
    clusters: int = 0
    rows: int = 0

    @classmethod
    def of(cls, subjects: Subjects, wording: Wording) -> "FollowUp":
        """Visits, and start–stop rows, count once for each subject."""
        surv, cluster, person = subjects.surv, subjects.cluster, subjects.person
        rows = np.arange(len(surv)) if subjects.weight is None else np.flatnonzero(subjects.weight)
        weightless = len(surv) - len(rows)
        left_out = wording.left_out | ({"a weight of 0": weightless} if weightless else {})
        clusters = len(np.unique(cluster.codes[rows])) if cluster and cluster is not person else 0
        if not person:
            return cls(surv[rows], wording, left_out, clusters)
        rows = rows[np.lexsort((surv.time[rows], person.codes[rows]))]
        starts = np.flatnonzero(np.diff(person.codes[rows], prepend=-1))
        first, last = surv[rows[starts]], surv[rows[np.append(starts[1:], len(rows)) - 1]]
        entry = first.entry if first.entry is not None and first.entry.any() else None
        return cls(last._with(entry=entry), wording, left_out, clusters, len(rows))

    @property
    def has_competing(self) -> bool:
        return bool((self.surv.status == COMPETING).any())

    def is_censored_by(self, time: float) -> bool:
        """Whether anyone needs standing in for: censored before this time, or entering late."""
        surv = self.surv
        return surv.entry is not None or bool((surv.time[surv.status == CENSORED] < time).any())

    @property
    def event(self) -> str:
        """The event of interest. Its code is mentioned only to tell it from competing events."""
        names = dict.fromkeys(map(self._name, event_codes(self.surv)))
        unnamed = all(name.startswith(_UNNAMED) for name in names)
        return "the event" if unnamed and not self.has_competing else " or ".join(names)

    @property
    def competing_events(self) -> str:
        names = [self._name(as_typed(code)) for code in self.surv.competing_causes]
        return and_list(names) if len(names) <= SHOWN else f"{len(names):,} other causes"

    def _name(self, code: str) -> str:
        """The user's name for a code. A code in words is its own name."""
        in_words = any(map(str.isalpha, code)) and code.lower() not in ("true", "yes", "y")
        return self.wording.causes.get(code) or (code if in_words else f"{_UNNAMED} {code}")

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

    def median(self) -> str:
        median = self.quartiles()[1]
        if np.isnan(median):
            return "not reached"
        span = f"{plain(median)} {self.wording.unit}".rstrip()
        return span + " from entry" * (self.surv.entry is not None)

    def subjects(self) -> str:
        """Such as "686 subjects (299 events, 387 censored)"."""
        censored, events, competing = np.bincount(self.surv.status, minlength=3)
        parts = [counted(events, "event"), f"{censored:,} censored"]
        if competing:
            parts.insert(1, counted(competing, "competing event"))
        clusters = f" in {self.clusters:,} clusters" if self.clusters else ""
        return f"{counted(len(self.surv), 'subject')}{clusters} ({', '.join(parts)})"

    def exclusions(self) -> list[str]:
        return [
            f"{counted(count, 'row')} {'was' if count == 1 else 'were'} left out"
            f"{reason and f' for {self.wording.say(reason)}'}."
            for reason, count in self.left_out.items()
        ]

    def opening(self, section: Section) -> None:
        """The cohort in a line, and the user's notes."""
        about = [f"{self.subjects()}. Median follow-up: {self.median()}.", *self.exclusions()]
        about += [f"The event is where {self.surv._event_source}."] * bool(self.surv._event_source)
        section.text(" ".join(about), "quiet")
        for note in self.wording.notes:
            section.text(self.wording.say(note), "note")

    def fill(self, section: Section) -> None:
        surv, say = self.surv, self.wording.say
        censored, events, competing = np.bincount(surv.status, minlength=3)

        def share(count: int) -> Cell:
            decimals = 2 if count < len(surv) / 100 else 1
            return Cell(f"{count:,}", (f"({count / len(surv):.{decimals}%})",))

        caption = "Subjects, and follow-up by reverse Kaplan–Meier"
        table = section.table("cohort", caption, None, ["Cohort", "Number"])
        for reason, count in (self.left_out or {"": 0}).items():
            table.add(f"Rows left out{reason and f' for {say(reason)}'}", f"{count:,}")
        table.add("Subjects analysed", f"{len(surv):,}")
        if self.rows:
            table.add("Rows of those subjects", f"{self.rows:,}")
        if self.clusters:
            table.add("Clusters", f"{self.clusters:,}")
        if surv.entry is not None:
            table.add("Entered after time 0", share(int(np.count_nonzero(surv.entry))))
        table.add("Events" + f": {self.event}" * (self.event != "the event"), share(events))
        if competing:
            table.add(f"Competing events: {self.competing_events}", share(competing))
        table.add("Censored", share(censored))
        first, _, third = map(plain, self.quartiles())
        spread = "" if "nan" in (first, third) else f"(quartiles {first} and {third})"
        table.add("Median follow-up", Cell(self.median(), (spread,)))

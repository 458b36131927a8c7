"""The cohort in words, and its table."""

import numpy as np

from survroc._results.follow_up import FollowUp
from survroc._workflows.report.blocks import Cell, Section
from survroc._workflows.report.wording import Wording, counted, plain


def subjects(follow_up: FollowUp) -> str:
    """Such as "686 subjects (299 events, 387 censored)"."""
    censored, events, competing = np.bincount(follow_up.surv.status, minlength=3)
    others = f"{counted(competing, 'competing event')}, " if competing else ""
    clusters = f" in {follow_up.clusters:,} clusters" if follow_up.clusters else ""
    endings = f"{counted(events, 'event')}, {others}{censored:,} censored"
    return f"{counted(len(follow_up.surv), 'subject')}{clusters} ({endings})"


def median(follow_up: FollowUp, wording: Wording) -> str:
    if np.isnan(time := follow_up.quartiles()[1]):
        return "not reached"
    span = f"{plain(time)} {wording.unit}".rstrip()
    return span + " from entry" * (follow_up.surv.entry is not None)


def exclusions(follow_up: FollowUp, wording: Wording) -> list[str]:
    return [
        f"{counted(count, 'row')} {'was' if count == 1 else 'were'} left out{reason}."
        for reason, count in _left_out(follow_up, wording).items()
    ]


def _left_out(follow_up: FollowUp, wording: Wording) -> dict[str, int]:
    """The number of rows for each reason, which is worded to follow "left out"."""
    counts = [*wording.left_out.items(), ("a weight of 0", follow_up.weightless)]
    return {why and f" for {wording.say(why)}": count for why, count in counts if count}


def opening(follow_up: FollowUp, section: Section) -> None:
    """The cohort in a line, and the user's notes."""
    wording, source = section.wording, follow_up.surv._event_source
    about = f"{subjects(follow_up)}. Median follow-up: {median(follow_up, wording)}."
    event = [f"The event is where {source}."] if source else []
    section.text(" ".join([about, *exclusions(follow_up, wording), *event]), "quiet")
    for note in wording.notes:
        section.text(wording.say(note), "note")


def fill(follow_up: FollowUp, section: Section) -> None:
    surv, wording = follow_up.surv, section.wording
    censored, events, competing = np.bincount(surv.status, minlength=3)

    def share(count: int) -> Cell:
        decimals = 2 if count < len(surv) / 100 else 1
        return Cell(f"{count:,}", (f"({count / len(surv):.{decimals}%})",))

    caption = "Subjects, and follow-up by reverse Kaplan–Meier"
    table = section.table("cohort", caption, None, ["Cohort", "Number"])
    for reason, count in (_left_out(follow_up, wording) or {"": 0}).items():
        table.add(f"Rows left out{reason}", f"{count:,}")
    table.add("Subjects analysed", f"{len(surv):,}")
    if follow_up.rows:
        table.add("Rows of those subjects", f"{follow_up.rows:,}")
    if follow_up.clusters:
        table.add("Clusters", f"{follow_up.clusters:,}")
    if surv.entry is not None:
        table.add("Entered after time 0", share(int(np.count_nonzero(surv.entry))))
    table.add(f"Events: {wording.event}".removesuffix(": the event"), share(events))
    if competing:
        table.add(f"Competing events: {wording.competing}", share(competing))
    table.add("Censored", share(censored))
    first, _, third = map(plain, follow_up.quartiles())
    spread = "" if "nan" in (first, third) else f"(quartiles {first} and {third})"
    table.add("Median follow-up", Cell(median(follow_up, wording), (spread,)))

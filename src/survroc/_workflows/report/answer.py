"""The sentences that open the page."""

import numpy as np

from survroc._workflows.report import phrases
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.measures import numbers_at_risk


def cohort(report: Contents) -> str:
    """Such as "686 subjects: 299 events and 387 censored"."""
    subjects = report._analysis.study.cohort
    ends = {name: int(n[0]) for name, n in numbers_at_risk(subjects, np.array([np.inf])).items()}
    parts = [phrases.counted(ends["Events"], "event"), f"{ends['Censored']:,} censored"]
    if "Competing" in ends:
        parts.insert(1, phrases.counted(ends["Competing"], "competing event"))
    clusters = f" in {subjects.units:,} clusters" if subjects.cluster else ""
    everyone = phrases.counted(sum(ends.values()), "subject")
    return f"{everyone}{clusters} ({', '.join(parts)})"


def headline(report: Contents) -> str:
    """The answer at the last horizon that has one."""
    auc = report.auc
    if not len(report._defined):
        return "The data support none of these horizons, so there is no AUC."
    h = int(auc.times.searchsorted(report._defined[-1]))
    best, *others = map(int, np.argsort(-auc.estimate[:, h], kind="stable"))
    top = [auc.names[k] for k in np.flatnonzero(auc.estimate[:, h] == auc.estimate[best, h])]
    start = f"At {report._when(auc.times[h])}, {phrases.joined(map(report._label, top))}"
    value = phrases.estimate(auc, best, h)
    if not others:
        return f"{start} has an AUC of {value}."
    if len(top) > 1:
        return f"{start} share the highest AUC, {phrases.number(auc.estimate[best, h])}."
    return f"{start} has the highest AUC, {value}. {_lead(report, best, others[0], h)}"


def _lead(report: Contents, best: int, second: int, h: int) -> str:
    auc, contrasts = report.auc, report.contrasts
    assert contrasts
    first, other = auc.names[best], auc.names[second]
    start = f"Next is {report._label(other)}, with {phrases.number(auc.estimate[second, h])}"
    pair = (f"{first} - {other}", f"{other} - {first}")
    rows = [k for k, name in enumerate(contrasts.names) if name in pair]
    if len(rows) != 1 or np.isnan(contrasts.lower[rows[0], h]):
        return f"{start}."
    includes = contrasts.lower[rows[0], h] <= 0 <= contrasts.upper[rows[0], h]
    verdict = "includes" if includes else "excludes"
    return f"{start}; the {phrases.confidence(auc.level)} of their difference {verdict} 0."

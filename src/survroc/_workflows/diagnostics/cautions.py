"""Findings on counts and weights: the cautions in every result's note, with what to do."""

from collections.abc import Iterator

import numpy as np

from survroc._base.messages import by_code
from survroc._weights.cases import Windows
from survroc._weights.support import Support
from survroc._workflows.diagnostics.evidence import Evidence
from survroc._workflows.diagnostics.findings import Finding, Where

# docs/diagnostics.md gives the reason for each threshold.
_VERY_FEW = 5
_VERY_LARGE_SHARE = 0.25
_LEAST_PER_FOLD = 2


def _first(evidence: Evidence) -> Support:
    return Support(evidence.support.table[:, 0], ())


def cautions(evidence: Evidence) -> Iterator[Finding]:
    support, times = _first(evidence), evidence.study.times
    incident = isinstance(evidence.study.cases, Windows)
    phrases = _phrases(evidence)
    share = np.fmax(support.cases.largest_share, support.controls.largest_share)
    # For each code: what is wrong, what to do, how bad each horizon is, and what is serious.
    kinds = {
        "few_cases": (
            "There are too few cases for a reliable AUC",
            "Use a wider `bandwidth` or a horizon with more events nearby."
            if incident
            else "Use a later horizon, by which more events have happened.",
            -support.cases.effective,
            -_VERY_FEW,
        ),
        "few_controls": (
            "There are too few controls for a reliable AUC",
            "Use an earlier horizon, at which more subjects are still followed.",
            -support.controls.effective,
            -_VERY_FEW,
        ),
        "large_weights": (
            "A few subjects carry much of the weight",
            "See the `influence` table, and use an earlier horizon or a simpler censoring model.",
            share,
            _VERY_LARGE_SHARE,
        ),
        "positivity": (
            "Follow-up is almost never long enough",
            "No weight can stand in for subjects who are never observed, so use an earlier "
            "horizon, or restrict the cohort to those who can be followed that long.",
            support.near_zero,
            0,
        ),
    }
    for code, (problem, advice, badness, serious_above) in kinds.items():
        holds = np.flatnonzero([code in each for each in phrases])
        if len(holds):
            undefined = evidence.support.undefined[0][holds]
            worst = holds[np.where(undefined, np.inf, badness[holds]).argmax()]
            where = Where(times[holds], times[worst])
            message = f"{problem} at {where} {where.detail(phrases[worst][code])}. {advice}"
            serious = bool(undefined.any() or badness[worst] > serious_above)
            yield Finding(code, message, serious, None, where.only, where.times)


def thin_folds(evidence: Evidence) -> Iterator[Finding]:
    """Pairs are compared within folds, which can be too small however large the cohort is."""
    support, times, folds = _first(evidence), evidence.study.times, evidence.study.cohort.folds
    if not folds:
        return
    per_fold = np.minimum(support.cases.size, support.controls.size) / len(folds.levels)
    no_pairs = np.asarray(np.isnan(evidence.auc.estimate).all(axis=0))
    holds = np.flatnonzero(
        ~evidence.support.undefined[0] & (no_pairs | (per_fold < _LEAST_PER_FOLD))
    )
    if len(holds):
        worst = holds[np.where(no_pairs, 0, per_fold)[holds].argmin()]
        where = Where(times[holds], times[worst])
        detail = f"the smaller group has {per_fold[worst]:.1f} subjects to a fold"
        if no_pairs[worst]:
            detail = "no fold has both, so the AUC is undefined"
        message = (
            f"The folds hold too few cases or controls at {where} {where.detail(detail)}. "
            "Use fewer, larger folds."
        )
        yield Finding("few_cases", message, True, None, where.only, where.times)


def _phrases(evidence: Evidence) -> list[dict[str, str]]:
    """Each horizon's figures by code. An undefined horizon goes under the code of its cause."""
    support = _first(evidence)
    phrases = [
        {code: phrase.partition(": ")[2] for code, phrase in by_code(each).items()}
        for each in evidence.support.notes(evidence.study)[0]
    ]
    for h in np.flatnonzero(evidence.support.undefined[0]):
        empty = {"few_cases": support.cases, "few_controls": support.controls}
        phrases[h] = {
            code: "none, so the AUC is undefined"
            for code, group in empty.items()
            if not group.size[h]
        } or {"positivity": "G is 0 for a subject who is needed, so the AUC is undefined"}
    return phrases

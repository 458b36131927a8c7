"""The library's findings and notes, in words for a reader who has only the page."""

from collections.abc import Collection

from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.diagnostics.rules import REVERSE_IT

_PHRASES = {
    "`bandwidth`": "bandwidth",
    "`bandwidths` table": "table of bandwidths",
    "`strata`": "strata",
    "`CoxCensoring()`": "a Cox model of censoring",
    "`CoxCensoring(common_end=True)`": "a Cox model of censoring with a common end of follow-up",
    "set `common_end=True`": "declare a common end of follow-up",
    "See the `influence` table": "Check their records",
    "Check the records listed in the `influence` table": (
        "Check the record (the full diagnostics list it, but this page names no subjects)"
    ),
    "pass its negative": "declare it as lower-is-worse",
}


def plain(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return message


def explained(finding: Finding, lower_is_worse: Collection[str]) -> str:
    """The diagnostics saw the scores in `lower_is_worse` negated, which changes what they mean."""
    message = plain(finding.message)
    if finding.score not in lower_is_worse:
        return message
    if finding.code == "reversed_score":
        advice = "Here it was declared as lower-is-worse, so take that back."
        return finding.message.replace(REVERSE_IT, advice)
    if finding.code.startswith("censoring"):
        return f"{message} Lower is worse for this score, so ratios and groups count downwards."
    return message

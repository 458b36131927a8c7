"""The library's messages, in terms of options, columns and file lines."""

import re
from collections.abc import Callable, Mapping

_PHRASES = {
    "horizons in `times`": "horizons in --at",
    "bootstrap `replicates`": "replicates in --bootstrap",
    "Pass one, as in `Incident(bandwidth=30)`": "Give one, as in --bandwidth 30",
    "The default `bandwidth`": "The default bandwidth",
    "call `roc` without `folds`": "leave out --folds",
    "Leave out `cases`": "Use --cases cumulative",
    "Name a `reference` score": "Name a --reference score",
    "Read the whole curve from `to_frame()`": "Leave out --threshold for the whole curve",
    "Pass them as a dict or a frame": "Give --score again",
    "`CoxCensoring()`": "--censoring cox",
    "`CoxCensoring(common_end=True)`": "--censoring cox --common-end",
    "set `common_end=True`": "give --common-end",
    "pass its negative": "name it with --lower-is-worse",
    "Add it as `strata` or a covariate": "Add it with --strata or --covariate",
    "the `influence` table": "`survroc diagnose --table influence`",
    "`bandwidths` table": "table of bandwidths",
    "`scores` in a report": "scores in a report",
    "`scores` to diagnose": "scores to diagnose",
    "Pass the probability": "Give the probability",
    "or declare it categorical": "or give it with --categorical",
}
_OPTIONS = {
    "times": "--at",
    "scores": "--score",
    "risks": "--risk",
    "groups": "--group",
    "lower_is_worse": "--lower-is-worse",
    "auc": "`survroc auc`",
    "scan": "`survroc scan`",
    "n_jobs": "--jobs",
    "covariates": "--covariate",
    "cost_ratio": "--cost-ratio",
    **{
        name: f"--{name}"
        for name in (
            *("bandwidth", "cases", "censoring", "cluster", "controls", "folds", "kernel", "level"),
            *("reference", "sensitivity", "specificity", "strata", "threshold", "weights"),
        )
    },
}
_ROWS = re.compile(r"\(rows? ([\d, ]+?)(, \.\.\.)?, counting from 0\)")
_ARGUMENT = re.compile(r"`(\w+)(?:\[(.+?)\])?`")


def in_command_terms(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _ARGUMENT.sub(lambda found: _OPTIONS.get(found[1], found[0]), message)


def in_file_terms(message: str, columns: Mapping[str, str], places: Callable[..., str]) -> str:
    """`columns` gives the column behind an argument, and `places` says where rows are."""

    def column(found: re.Match[str]) -> str:
        if found[2]:
            return f"Column {found[2]}"
        return f"Column {columns[found[1]]!r}" if found[1] in columns else found[0]

    def lines(found: re.Match[str]) -> str:
        rows = [int(row) for row in found[1].split(",")]
        return f"({places(*rows)}{', and more' if found[2] else ''})"

    # Only as a sentence's subject does an argument stand for its column's values.
    subject = _ARGUMENT.match(message)
    if subject and message[subject.end() :].startswith((" has ", " holds ")):
        message = column(subject) + message[subject.end() :]
    return _ROWS.sub(lines, message)

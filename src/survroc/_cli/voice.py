"""The library's messages, in terms of options, columns and lines of a file."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from survroc._base.messages import SHOWN, Argument, Voice, quoted

# Any other argument has an option of its own name.
_TERMS = {
    "times": "--at",
    "time": "--at",
    "scores": "--score",
    "risks": "--risk",
    "groups": "--group",
    "n_jobs": "--jobs",
    "covariates": "--covariate",
    "replicates": "--bootstrap",
    "thresholds": "--threshold",
    "landmarks": "--landmark",
    "causes": "--cause",
    "inference": "--bootstrap",
    "widths": "--width",
    "X": "the matrix",
    **{name: f"`survroc {name}`" for name in ("auc", "scan", "calibration")},
}


class CommandVoice(Voice):
    """`columns` gives the column behind an argument, and `places` says where rows are."""

    # Messages whose advice is Python, by their codes.
    templates = MappingProxyType(
        {
            "numbers_as_text": "{name:column} holds numbers as text, such as {example!r}. "
            "Correct it, or give it with --categorical.",
            "unlike_results": "The data sets of --imputation have different {what}. Each must "
            "be a copy of the same cohort.",
            "reverse_score": "If lower is worse, name it with --lower-is-worse. If you did name "
            "it there, leave it out.",
            "use_by_score": "Use the default, --censoring by-score, which allows for that.",
            "use_cox": "Use a model of all the scores, such as --censoring cox.",
            "check_records": "Check the lines that `survroc diagnose --table influence` lists, and "
            "report the AUC with and without that subject.",
            "ease_weights": "See `survroc diagnose --table influence`, and use an earlier horizon "
            "or a simpler censoring model.",
            "narrow_window": "It changes quickly over time there: prefer a narrower window, and "
            "report the table of bandwidths with it.",
        }
    )

    def __init__(
        self, columns: Mapping[str, str] | None = None, places: Callable[..., str] | None = None
    ) -> None:
        self._columns, self._places = columns or {}, places

    def argument(self, name: str) -> str:
        if isinstance(name, Argument):
            return f"{self.argument(name.name)} {quoted(name.key)}"
        return _TERMS.get(name, "--" + name.replace("_", "-"))

    def column(self, name: str) -> str:
        column = name.key if isinstance(name, Argument) else self._columns.get(name)
        return self.argument(name) if column is None else f"Column {quoted(column)}"

    def rows(self, rows: Sequence[int]) -> str:
        if self._places is None:
            return "in some rows"
        return self._places(*rows[:SHOWN]) + ", and more" * (len(rows) > SHOWN)


COMMAND = CommandVoice()

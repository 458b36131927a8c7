"""A finding, and how one is worded when it holds at many horizons."""

from collections.abc import Iterable
from dataclasses import dataclass

_HORIZONS_LISTED = 4


@dataclass(frozen=True)
class Finding:
    """One thing that `diagnose` found. Its `str` is its message.

    Attributes
    ----------
    code : str
        One of `few_cases`, `few_controls`, `large_weights`, `positivity`, `influential_subject`,
        `censoring_depends_on_score`, `censoring_misfit`, `reversed_score`, `bandwidth_sensitive`.
    message : str
        What was found and what to do. It holds no subject's row number or values.
    serious : bool
        Whether to settle this before reporting the AUC, rather than mention it alongside.
    score : str or None
        The score that it concerns, if it concerns one.
    time : float or None
        The horizon at which it holds, if it holds at only one.
    times : tuple of float
        All the horizons at which it holds. Empty if it is not tied to any.
    """

    code: str
    message: str
    serious: bool
    score: str | None = None
    time: float | None = None
    times: tuple[float, ...] = ()

    def __str__(self) -> str:
        return self.message


class Where:
    """The horizons at which a finding holds, and the one at which it is worst."""

    def __init__(self, times: Iterable[float], worst: float) -> None:
        self.times = tuple(sorted(set(map(float, times))))
        self.only = self.times[0] if len(self.times) == 1 else None
        self._worst = worst

    def __str__(self) -> str:
        *first, last = (f"{time:g}" for time in self.times)
        if not first:
            return f"horizon {last}"
        if len(first) < _HORIZONS_LISTED:
            return f"horizons {', '.join(first)} and {last}"
        return f"{len(self.times):,} horizons from {first[0]} to {last}"

    def detail(self, text: str) -> str:
        """Figures in brackets, with their horizon if there are several."""
        return f"({text})" if self.only is not None else f"(at {self._worst:g}, {text})"

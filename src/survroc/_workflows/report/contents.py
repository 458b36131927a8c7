"""The results that make up a report, before any of them is put into words or drawn."""

from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._measures.auc import Auc
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.diagnostics.result import Diagnostics
from survroc._workflows.report import measures
from survroc._workflows.report.measures import RiskResults
from survroc._workflows.report.panels import Panel, cutoff_bootstrap, panels

# With more scores than this, each is compared with the first alone.
_MOST_IN_ALL_PAIRS = 4


class Wording(NamedTuple):
    """The user's own words. Each may be empty."""

    title: str
    unit: str
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    definitions: Definitions
    auc: Estimates
    integrated: Estimates | None
    contrasts: Estimates | None
    over_time: Estimates | None
    concordance: tuple[Estimates, ...]
    risks: tuple[RiskResults, ...]
    diagnostics: Diagnostics
    lower_is_worse: tuple[str, ...]
    _panels: tuple[Panel, ...]
    _cutoff_bootstrap: Bootstrap | None
    _wording: Wording
    _versions: str
    _analysis: Analysis

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.diagnostics.findings

    @property
    def _defined(self) -> Floats:
        return _defined_times(self.auc)

    def _when(self, time: float) -> str:
        """A horizon with its unit, to follow "at"."""
        return f"{time:g} {self._wording.unit}" if self._wording.unit else f"time {time:g}"

    def _label(self, name: str) -> str:
        return f"{name} (lower is worse)" if name in self.lower_is_worse else name


def gather(
    analysis: Analysis,
    diagnostics: Diagnostics,
    lower_is_worse: tuple[str, ...],
    risks: dict[str, float],
    wording: Wording,
) -> Contents:
    """`risks` gives each risk's horizon."""
    auc = Estimates._of(analysis, Auc())
    names, defined, bootstrap = auc.names, _defined_times(auc), cutoff_bootstrap(analysis)
    reference = names[0] if len(names) > _MOST_IN_ALL_PAIRS else None
    over_time = None
    if len(defined):
        anywhere = measures.known_at_all_times(analysis)
        over_time = measures.over_time(analysis, defined[-1]) if anywhere else auc
    return Contents(
        definitions=auc.definitions,
        auc=auc,
        integrated=auc.integrated() if len(defined) > 1 else None,
        contrasts=auc.contrasts(reference) if len(names) > 1 else None,
        over_time=over_time,
        concordance=measures.concordance(analysis, defined[-1]) if len(defined) else (),
        risks=tuple(
            measures.judge_risks(analysis, [name for name in risks if risks[name] == time], time)
            for time in sorted(set(risks.values()))
        ),
        diagnostics=diagnostics,
        lower_is_worse=lower_is_worse,
        _panels=panels(analysis, defined, lower_is_worse, bootstrap),
        _cutoff_bootstrap=bootstrap,
        _wording=wording,
        _versions=(
            f"survroc {version('survroc')} (Python {python_version()}, "
            f"NumPy {version('numpy')}, Numba {version('numba')})"
        ),
        _analysis=analysis,
    )


def _defined_times(auc: Estimates) -> Floats:
    return np.asarray(auc.times[~np.isnan(auc.estimate).any(axis=0)])

"""The measures that `cross_validate` offers, and the options that each of them takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from survroc._api.prepare import Options, prepare
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.surv import Surv
from survroc._inference.analysis import Analysis
from survroc._measures.auc import Auc
from survroc._measures.brier import Brier
from survroc._measures.calibration import CalibrationSummary
from survroc._measures.concordance import Concordance
from survroc._measures.measure import Measure
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._weights.cases import UpToTau
from survroc._workflows.validation.calibration import CalibrationEstimates


class Criterion(NamedTuple):
    """A measure, the kind of result that it gives, and the options that it sets for itself."""

    title: str
    measure: Measure
    result: type[Estimates]
    own: Options

    @property
    def needs_risks(self) -> bool:
        return not self.measure.compares_scores

    def analysis(
        self, surv: Surv, predictions: Mapping[str, Any], times: Floats, options: Options
    ) -> Analysis:
        given = options | self.own
        return prepare(
            surv, predictions, times, "predictions", probabilities=self.needs_risks, **given
        )

    def measured(self, kind: str, analysis: Analysis) -> Estimates:
        return replace(self.result._of(analysis, self.measure), title=f"{kind} {self.title}")


_OF_RISKS = Options(cases=None, controls=None, within=None)
_UP_TO_TAU = Options(cases=UpToTau(), controls=None)
CRITERIA = {
    "auc": Criterion("AUC", Auc(), Estimates, Options()),
    "concordance": Criterion("Uno's C", Concordance("Uno's C"), Estimates, _UP_TO_TAU),
    "brier": Criterion("Brier score", Brier(), BrierEstimates, _OF_RISKS),
    "calibration": Criterion("calibration", CalibrationSummary(), CalibrationEstimates, _OF_RISKS),
}


def read_measures(measures: Any) -> dict[str, Criterion]:
    """The AUC always comes first."""
    names = [measures] if columns.is_single(measures) else measures
    chosen = ["auc", *(columns.one_of(name, "measures", CRITERIA) for name in names)]
    return {name: CRITERIA[name] for name in chosen}

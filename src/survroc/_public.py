"""Every public name. None of these imports loads matplotlib, a frame library or an extra."""

from survroc._api.bare import UndefinedWarning, integrated_auc, time_dependent_auc
from survroc._api.discrimination import auc, average_precision, concordance, partial_auc, roc
from survroc._api.risks import brier, calibration, net_benefit
from survroc._censoring.cox import CoxCensoring
from survroc._censoring.cross_fitted import CrossFitted
from survroc._censoring.custom import CensoringModel, CensoringProbabilities
from survroc._censoring.kaplan_meier import KaplanMeier
from survroc._cox.fit import ConvergenceError, SeparationError
from survroc._cox.model import CoxPH
from survroc._data.surv import Surv
from survroc._datasets import load_dataset
from survroc._inference.bootstrap import Bootstrap
from survroc._results.accuracy import AccuracyTable
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.definitions import Definitions
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._results.precision_recall import PrecisionRecall
from survroc._results.roc import RocCurve
from survroc._results.table import Table
from survroc._weights.cases import Cumulative, Incident

__all__ = [
    "AccuracyTable",
    "Bootstrap",
    "BrierEstimates",
    "Calibration",
    "CensoringModel",
    "CensoringProbabilities",
    "ConvergenceError",
    "CoxCensoring",
    "CoxPH",
    "CrossFitted",
    "Cumulative",
    "DecisionCurve",
    "Definitions",
    "Estimates",
    "Incident",
    "KaplanMeier",
    "PrecisionRecall",
    "RocCurve",
    "SeparationError",
    "Surv",
    "Table",
    "UndefinedWarning",
    "auc",
    "average_precision",
    "brier",
    "calibration",
    "concordance",
    "integrated_auc",
    "load_dataset",
    "net_benefit",
    "partial_auc",
    "roc",
    "time_dependent_auc",
]

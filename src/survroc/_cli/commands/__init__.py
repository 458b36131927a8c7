"""A file for each command: its options, its help and its work."""

from importlib import import_module

_IN_HELP = (
    *("auc", "roc", "concordance", "brier", "calibration", "net_benefit", "risk_groups"),
    *("diagnose", "scan", "report", "sample_size", "demo"),
)
ALL = [getattr(import_module(f"{__name__}.{name}"), name) for name in _IN_HELP]

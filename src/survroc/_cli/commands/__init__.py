"""A file for each command: its options, its help and its work."""

from survroc._cli.commands import (
    auc,
    brier,
    calibration,
    concordance,
    demo,
    diagnose,
    net_benefit,
    report,
    risk_groups,
    roc,
    sample_size,
    scan,
)

ALL = [
    *(auc.auc, roc.roc, concordance.concordance, brier.brier, calibration.calibration),
    *(net_benefit.net_benefit, risk_groups.risk_groups, diagnose.diagnose, scan.scan),
    *(report.report, sample_size.sample_size, demo.demo),
]

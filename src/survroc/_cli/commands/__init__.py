"""Each command's own options and help. Its work, under `run`, is imported only when it is due."""

from survroc._cli.commands import auc, demo, diagnose, report, roc, scan

ALL = [auc.auc, roc.roc, diagnose.diagnose, scan.scan, report.report, demo.demo]

"""The commands, in the order of help. Each has its options, its help and its work together."""

from survroc._cli.commands.demo import demo
from survroc._cli.commands.diagnose import diagnose
from survroc._cli.commands.estimates import auc, brier, calibration, concordance, net_benefit
from survroc._cli.commands.report import report
from survroc._cli.commands.risk_groups import risk_groups
from survroc._cli.commands.roc import roc
from survroc._cli.commands.sample_size import sample_size
from survroc._cli.commands.scan import scan

_MEASURES = [auc, roc, concordance, brier, calibration, net_benefit, risk_groups]
ALL = [*_MEASURES, diagnose, scan, report, sample_size, demo]

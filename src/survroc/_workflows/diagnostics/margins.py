"""Confidence limits for the diagnostic tables, which hold standard errors alone."""

import numpy as np

from survroc._base.types import Floats
from survroc._inference.freedom import normal_quantile
from survroc._results.table import Table


def margins(table: Table) -> Floats:
    """How far each row's limits lie from its estimate."""
    # From the lower tail, since 1 + level rounds to 2 for a level very near 1.
    return np.asarray(table.se * normal_quantile(table.definitions.level))

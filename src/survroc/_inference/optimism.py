"""The bootstrap of a chosen cutoff.

A large cohort is first summed into a table of random bundles of subjects by ranges of the score.
Resampling the bundles is as valid as resampling their subjects, and its cost does not grow with
the cohort. The censoring weights are then held fixed, which at that size hardly moves a cutoff.
"""

import numpy as np

from survroc._base.types import Floats
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._measures.cutoffs import Optimism
from survroc._measures.measure import batches
from survroc._measures.points import Tails

BUNDLED_FROM = 10_000
_BUNDLES = 512
# Ranges of the score start at these distances from the sample's cutoff, as shares of all the
# thresholds. They are narrowest close to it, where the replicates' cutoffs fall.
_OFFSETS = np.linspace(-1, 1, 1025) ** 3


@np.errstate(all="ignore")
def cutoff_replicates(
    analysis: Analysis, whole: Tails, optimism: Optimism, bootstrap: Bootstrap
) -> Floats:
    """The values of `optimism` for one score and horizon, with a column for each replicate."""
    study, rule, curve = analysis.study, optimism.rule, optimism.original
    if np.isnan(curve.sensitivity[0]):
        return np.full((len(curve), bootstrap.replicates), np.nan)
    if study.cohort.size < BUNDLED_FROM:
        found = replicate([study], optimism, len(curve), bootstrap, analysis.threads)
        return np.asarray(found[0, :, 0])

    cohort, score, weights = study.cohort, study.scores.at(0), study.weights(0)
    count = len(whole.thresholds) - 1
    edges = np.unique((rule.choose(whole) + count * _OFFSETS).round().clip(0, count).astype(int))
    ranges = len(edges) - 1
    range_of_rank = np.arange(ranges).repeat(np.diff(edges))

    rng, bundles = np.random.default_rng(bootstrap.seed), min(cohort.units, _BUNDLES)
    bundle = rng.permutation(cohort.units) % bundles
    if cohort.place_among_units is not None:
        bundle = bundle.take(cohort.place_among_units)
    place = bundle * ranges + range_of_rank.take(score.ranks().rank[0])
    roles = [weights.case, weights.control]
    roles += [weights.non_case] * (weights.non_case is not weights.control)
    tables = [np.bincount(place, role[0], bundles * ranges).reshape(bundles, -1) for role in roles]

    values, thresholds = [], whole.thresholds[edges]
    for rows in batches(bootstrap.replicates, ranges):
        drawn = rng.multinomial(bundles, np.full(bundles, 1 / bundles), rows.stop - rows.start)
        for masses in zip(*(drawn.astype(float) @ table for table in tables), strict=True):
            values.append(optimism.of(Tails(thresholds, *masses)))
    return np.column_stack(values)

"""Trees of several levels, which the cohorts of the other tests are too small to grow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import survroc as sr
from survroc._measures.risk_set_pairs import RankTrees, Trees


@pytest.mark.parametrize("ranks", [3, 32, 33, 1024, 1025, 40_000])
def test_both_directions_against_the_matrix_of_pairs(ranks):
    rng, n = np.random.default_rng(ranks), 400
    rank = rng.choice(np.append(rng.integers(ranks, size=300), [0, ranks - 1]), n)
    cut = ranks // 3
    # The first reading has one tree. The second has two, with an empty one between them.
    first_rank, width = np.array([[0, 0, cut, cut], [ranks, cut, 0, ranks - cut]])
    reads = np.array([0 * rank, np.where(rank < cut, 1, 3)], np.uint32)
    adds_to = reads[rng.integers(2, size=n), np.arange(n)]
    tied = np.append(False, rng.random(n - 1) < 0.4)
    layout = Trees(np.array([0, 1, 1, 1]), first_rank, width)
    trees = RankTrees((rank.astype(np.uint32), adds_to, reads, tied), layout, threads=1)

    run = np.cumsum(~tied)
    outranks = (1 + np.sign(rank[:, None] - rank)) / 2
    pairs = (run[:, None] < run) * outranks * (reads[:, :, None] == adds_to)
    weight = rng.normal(size=(2, n))
    assert_allclose(trees.below(weight[0]), pairs @ weight[0], rtol=0, atol=1e-12)
    assert_allclose(trees.above(weight), np.einsum("kij,ki->j", pairs, weight), rtol=0, atol=1e-12)


def test_threads_change_nothing():
    rng, n = np.random.default_rng(0), 150_000
    surv, score = sr.Surv.right(rng.exponential(size=n), rng.random(n) < 0.6), rng.normal(size=n)
    model = sr.ByScore(rng.integers(2, size=n))
    one, two = (sr.concordance(surv, score, tau=2, censoring=model, n_jobs=j) for j in (1, 2))
    assert_array_equal([one.estimate, one.se], [two.estimate, two.se])

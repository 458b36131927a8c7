"""Sorting by packed keys gives NumPy's stable order, even where many values share a key."""

import numpy as np
import pytest

from survroc._data.ordering import sort_rows

SHAPES = {
    "normal": lambda x: x,
    "tied": lambda x: x.round(1),
    "constant": np.zeros_like,
    "sparse": lambda x: np.maximum(x - 2, 0).round(1),
    "skewed": lambda x: np.exp(40 * x),
    "far from zero": lambda x: 1e9 + x * 1e-5,
    "tiny": lambda x: x * 1e-310,
    "huge": lambda x: x * 1e307,
    "infinite": lambda x: np.where(abs(x) > 1, np.copysign(np.inf, x), x),
    "signed zeros": lambda x: x * 0,
    "one outlier": lambda x: np.where(np.arange(x.shape[1]), x, 1e100),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1, 2, 33, 1_000, 16_384])
def test_rows_are_sorted_stably(shape, size):
    rng = np.random.default_rng(size)
    values = SHAPES[shape](rng.normal(size=(2, size)))
    tiebreak = rng.integers(4, size=size).astype(np.int8)
    order, ranked = sort_rows(values)
    np.testing.assert_array_equal(order, values.argsort(kind="stable"))
    np.testing.assert_array_equal(ranked, np.sort(values))
    expected = [np.lexsort((tiebreak, row)) for row in values]
    np.testing.assert_array_equal(sort_rows(values, tiebreak)[0], expected)

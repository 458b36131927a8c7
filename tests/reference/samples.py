"""Seeded cohorts, and the comparisons that the tests of the core share."""

from dataclasses import dataclass, fields

import numpy as np

import survroc as sr


@dataclass(frozen=True, eq=False)
class Sample:
    """`a` and `b` lie in (0, 1), so they serve both as scores and as predicted risks."""

    time: np.ndarray
    status: np.ndarray
    a: np.ndarray
    b: np.ndarray
    age: np.ndarray
    stage: np.ndarray
    site: np.ndarray
    weight: np.ndarray

    @property
    def surv(self):
        return outcome(self.time, self.status)

    @property
    def scores(self):
        return {"a": self.a, "b": self.b}

    @property
    def covariates(self):
        return {"age": self.age, "stage": self.stage}

    def __len__(self):
        return len(self.time)

    def __getitem__(self, rows):
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))


def outcome(time, status):
    if 2 in status and 1 in status:
        return sr.Surv.competing(time, status, cause=1)
    return sr.Surv.right(time, status == 1)


def draw(n, seed=0, *, tied=False, competing=False):
    """Censoring depends on the score. Tied cohorts have 8 distinct times and 7 distinct scores."""
    rng = np.random.default_rng(seed)
    x, noise, age = rng.normal(size=(3, n))
    rates = [0.10 * np.exp(0.3 * x), 0.14 * np.exp(0.7 * x), np.full(n, 0.06)]
    latent = rng.exponential(1 / np.array(rates[: 2 + competing]))
    time, status = latent.min(axis=0), latent.argmin(axis=0)
    a, b = (1 / (1 + np.exp(0.3 - each)) for each in (x, 0.5 * x + noise))
    if tied:
        time = np.ceil(time).clip(max=8)
        a, b = (np.round(8 * each).clip(1, 7) / 8 for each in (a, b))
    stage, site = rng.choice(["I", "II", "III"], n), rng.choice(["north", "south"], n)
    return Sample(time, status, a, b, 60 + 10 * age, stage, site, rng.uniform(0.3, 3, n))


def assert_close(actual, expected, tolerance=1e-10, message=""):
    """Equal in shape and, to within the tolerance, in value. NaN equals only NaN."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert not expected.ndim or actual.shape == expected.shape, message
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=message)


def assert_same(first, second, tolerance=1e-10):
    """Two `Estimates` agree in their values, errors and limits."""
    for name in ("estimate", "se", "lower", "upper"):
        assert_close(getattr(first, name), getattr(second, name), tolerance, name)

"""Seeded generators of odd arguments."""

import datetime
import os
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import survroc as sr

CASES = int(os.environ.get("SURVROC_ODD_CASES", "100"))

JUNK = [
    *(None, "", "text", b"bytes", True, -1, 0, 2.5, 10**30, 10**400, 1j, np.nan, np.inf),
    *([], [[]], [[1, 2], [3]], [None], (), {}, {1, 2}, {"a": 1}, object(), len, range(3)),
    *(datetime.date(2020, 1, 1), np.timedelta64(3, "D"), np.zeros((2, 2, 2)), np.array(1.0)),
    *(pl.DataFrame(), pl.LazyFrame({"a": [1]}), pd.DataFrame(), pd.NA, sr.KaplanMeier),
]


class Draw:
    """Arguments for one cohort. They are odd, but most are valid and suit each other.

    A `careless` draw may pair options that do not go together, and each of its arguments is junk
    with the chance `junk`.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.careless = self.rng.random() < 0.2
        self.junk = self.pick(0, 0.15) * self.careless
        self.size = self.pick(*self.if_careless(1, 2, 3), 5, 8, 20, 20, 60, 60)
        self.late = self.rng.random() < 0.2
        self.unit = self.pick(1, 1, 1, 1, 1e-300, 1e300, 5e-324)
        ticks = self.rng.integers(0, self.pick(1, 3, 10, 10, 1000, 1000), self.size)
        self.time = ticks * float(self.unit)
        causes = self.pick([0], [1], [1, 2], [0, 0, 0, 1], *[[0, 1], [0, 1, 1], [0, 1, 2]] * 3)
        self.status = self.rng.choice(causes, self.size)

    def if_careless(self, *choices):
        return choices if self.careless else ()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def value(self, *choices):
        return self.pick(*JUNK) if self.rng.random() < self.junk else self.pick(*choices)

    def column(self, values):
        if self.rng.random() < self.junk:
            return self._damaged(values)
        return self.pick(np.array, np.ndarray.tolist, pd.Series, pl.Series, pa.array)(values)

    def _damaged(self, values):
        cells = values.tolist()
        cells[self.rng.integers(self.size)] = self.pick(*JUNK[:13], Decimal("NaN"), pd.NA, [1])
        return self.pick(
            *(cells, pd.Series(cells, dtype=object), self.pick(*JUNK), values[:-1]),
            *(values.astype(str), np.c_[values, values], np.ma.masked_equal(values, values[0])),
        )

    def numbers(self):
        normal = self.rng.normal(size=self.size)
        with np.errstate(all="ignore"):
            return self.pick(
                *(normal, normal, normal.round(), normal > 0, normal.astype(np.float32)),
                *(normal * 0, normal * 1e307, normal * 1e-320, 1 + normal * 1e-16),
                *(-self.time, self.status, np.exp(50 * normal)),
            )

    def probabilities(self):
        uniform = self.rng.random(self.size)
        return self.pick(uniform, uniform.round(), uniform * 0, uniform * 0 + 1, uniform**200)

    def labels(self):
        codes = self.rng.integers(self.pick(*self.if_careless(1), 2, 3, 100), size=self.size)
        return self.column(self.pick(codes, np.char.add("<b>$", codes.astype(str))))

    def several(self, make):
        if self.rng.random() < 0.5:
            return self.column(make())
        return {"_a $x$": self.column(make()), "<b>\n": self.column(make())}

    def curves(self):
        grid = np.unique([self.pick(*self.time), self.time.max(), self.time.max() / 2])
        risk = np.sort([self.probabilities() for _ in grid], axis=0).T
        return sr.Curves(self.value(grid), risk=risk, interpolate=self.value("step", "linear"))

    def risks(self):
        return self.pick(self.several, self.several, lambda make: self.curves())(self.probabilities)

    def surv(self):
        columns, entry = (self.column(self.time), self.column(self.status)), None
        if self.late:
            entry = self.column(self.time * self.rng.choice([0, 0, 0.25, 0.5], self.size))
        if self.status.max() == 2:
            return self.value(sr.Surv.competing(*columns, self.value(1), entry=entry))
        return self.value(sr.Surv.right(*columns, entry=entry))

    def landmarks(self):
        at = self.value(0, np.unique([0, self.pick(*self.time), self.time.max() / 4]))
        if self.rng.random() < 0.5:
            return sr.Landmarks(at)
        subject = np.unique(np.c_[self.time, self.status], axis=0, return_inverse=True)[1].ravel()
        measured = self.time.max() / self.size * (self.rng.permutation(self.size) - 1)
        return sr.Landmarks(at, self.column(subject), self.column(measured))

    def horizon(self):
        middle = np.sort(self.time)[self.size // 2]
        return self.value(middle, middle, middle, self.pick(*self.time), 0, 1e304)

    def horizons(self):
        return self.value([self.horizon() for _ in range(self.pick(1, 2, 4))], self.horizon())

    def censoring(self, landmarks=False):
        def cox_on_sites():
            return sr.CoxCensoring({"site": self.labels()}, include_scores=self.value(False))

        chance = self.probabilities()
        makers = [lambda: sr.KaplanMeier(self.labels()), lambda: sr.ByScore(self.labels())]
        if self.careless or not self.late:
            makers += [
                sr.CoxCensoring,
                cox_on_sites,
                lambda: sr.CoxCensoring(self.several(self.numbers), strata=self.labels()),
            ]
        if self.careless or not (self.late or landmarks):
            makers += [
                lambda: sr.KaplanMeier().fitted_on(Draw(self.rng.integers(10**6)).surv()),
                lambda: sr.CensoringProbabilities(self.column(chance), self.column(chance)),
            ]
        makers += self.if_careless(
            lambda: sr.CoxCensoring().fitted_on(self.surv(), scores=self.column(self.numbers()))
        )
        return self.pick(*makers)()

    def weights(self):
        uniform = self.rng.random(self.size)
        return self.column(self.pick(uniform, uniform.round(), uniform * 1e300, uniform**20))

    def options(self, *unsuitable):
        """Some of the options that all measures share."""
        kernel = self.pick("epanechnikov", "gaussian", "uniform")
        makers = {
            "cases": lambda: sr.Incident(self.value(None, self.unit, 1e-308, 1e304), kernel),
            "controls": lambda: self.pick("event_free", "non_cases"),
            "censoring": lambda: self.censoring("landmarks" in chosen),
            "inference": lambda: self.pick(None, sr.Bootstrap(self.value(2, 8), self.value(0))),
            "weights": self.weights,
            "cluster": self.labels,
            "folds": self.labels,
            "within": self.labels,
            "by": self.labels,
            "landmarks": self.landmarks,
            "level": lambda: self.pick(0.5, 1e-20, 1 - 1e-16),
            "n_jobs": lambda: self.pick(1, 2, -1),
        }
        chosen = [
            name
            for name in makers
            if self.rng.random() < (0.4 if name == "censoring" else 0.17)
            and (self.careless or name not in unsuitable)
        ]
        return {name: self.value(makers[name]()) for name in chosen}

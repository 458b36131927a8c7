"""Null p-values and power of `scan`. `python -m validity.scan_null` prints the tables in its docs.

Every cohort has 200 subjects and 20,000 markers that are unrelated to the outcome. A cell is the
number of p-values at or below a level, divided by the number that the level allows.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import survroc as sr
from survroc._base.types import Array, Floats
from survroc._inference.estimation import two_sided

SUBJECTS, MARKERS = 200, 20_000
LEVELS = (0.05, 1e-2, 1e-3, 1e-4, 1e-5)
POWER_LEVEL, NULL_MARKERS = 1e-3, 100_000

Rng = np.random.Generator
# Each draws a matrix of the given shape, in which `shift` raises each subject's values.
KINDS: dict[str, Callable[[Rng, tuple[int, int], Any], Array]] = {
    "Normal": lambda rng, shape, shift: rng.normal(shift, size=shape),
    "Poisson, mean 1": lambda rng, shape, shift: rng.poisson(np.exp(0.7 * shift), shape),
    "80% zeros": lambda rng, shape, shift: np.maximum(rng.normal(shift - 0.84, size=shape), 0),
    "Binary, 5% ones": lambda rng, shape, shift: rng.normal(shift, size=shape) > 1.645,
}


class Design(NamedTuple):
    """`rate` is the rate of censoring over that of the event. `size` is that of a cluster."""

    cases: int
    rate: float = 1.0
    option: str = ""
    size: int = 1


DESIGNS = {
    "5 cases": Design(5),
    "10 cases": Design(10),
    "20 cases": Design(20),
    "10 cases, heavy censoring": Design(10, rate=15),
    "Incident, 20 events before": Design(20, option="incident"),
    "20 cases, 4 folds": Design(20, option="folds"),
    "20 cases, strata": Design(20, rate=4, option="strata"),
    "20 cases, weights": Design(20, option="weights"),
    "20 cases, clusters of 2": Design(20, option="cluster", size=2),
    "60 cases, clusters of 4": Design(60, option="cluster", size=4),
}


def cohort(design: Design, rng: Rng) -> tuple[Any, float, dict[str, Any]]:
    """Outcomes, the horizon that gives the design its cases, and the options."""
    cluster = np.arange(SUBJECTS) // design.size
    site = np.arange(SUBJECTS) % 4
    while True:
        event = rng.exponential(size=SUBJECTS)[cluster] * rng.uniform(0.8, 1.2, SUBJECTS)
        censoring = rng.exponential(1 / design.rate, SUBJECTS)
        censoring *= (0.4 + 0.6 * site) if design.option == "strata" else 1
        time, seen = np.minimum(event, censoring), event <= censoring
        horizons = np.sort(time[seen])[design.cases - 1 :]
        if len(horizons) and (time > horizons[0]).sum() >= 10:
            break
    options = {
        "incident": {"cases": sr.Incident(horizons[0] / 2)},
        "folds": {"folds": site},
        "strata": {"censoring": sr.KaplanMeier(strata=site)},
        "weights": {"weights": np.where(seen, 1, rng.uniform(1, 5, SUBJECTS))},
        "cluster": {"cluster": cluster},
    }
    return sr.Surv.right(time, seen), horizons[0], options.get(design.option, {})


def null_p_values(design: Design, kind: str, rng: Rng, markers: int = MARKERS) -> Floats:
    """The p-values of one cohort, above those of a Wald test on the logit scale."""
    y, horizon, options = cohort(design, rng)
    X = KINDS[kind](rng, (SUBJECTS, markers), 0.0)
    if design.size > 1:  # Most rows repeat a value that their cluster shares.
        shared = KINDS[kind](rng, X.shape, 0.0)[options["cluster"]]
        X = np.where(rng.random(X.shape) < 0.7, shared, X)
    found = sr.scan(y, X, horizon, **options)
    assert found.p_value is not None
    auc = found.estimate[:, 0]
    with np.errstate(all="ignore"):
        wald = two_sided(np.log(auc / (1 - auc)) * auc * (1 - auc) / found.se[:, 0])
    return np.stack([found.p_value[:, 0], wald])


def level_rows(cohorts: int) -> Iterator[list[str]]:
    yield ["Design", "Markers", *(f"{level:g}" for level in LEVELS), f"Wald, {LEVELS[-1]:g}"]
    pooled: dict[str, list[Floats]] = {kind: [] for kind in KINDS}
    for seed, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(seed)
        for kind in KINDS:
            ratios = np.mean(
                [_ratios(*null_p_values(design, kind, rng)) for _ in range(cohorts)], 0
            )
            pooled[kind].append(ratios)
            yield [name, kind, *_cells(ratios)]
    for kind, rows in pooled.items():
        yield ["All designs", kind, *_cells(np.mean(rows, axis=0))]


def _ratios(p: Floats, wald: Floats) -> list[float]:
    pairs = [*((p, level) for level in LEVELS), (wald, LEVELS[-1])]
    return [np.count_nonzero(values <= level) / len(values) / level for values, level in pairs]


def _cells(ratios: Floats) -> list[str]:
    return [*(f"{ratio:.2f}" for ratio in ratios[:-1]), f"{ratios[-1]:,.0f}"]


def power_rows(rng: Rng) -> Iterator[list[str]]:
    """Against the AUC itself, with critical values simulated from the true null distribution."""
    yield ["Design", "Markers", "Power of `scan`", "With the null known"]
    for name, design in list(DESIGNS.items())[:3:2]:
        y, horizon, _ = cohort(design, rng)
        shift = ((y.time <= horizon) & (y.status == 1))[:, None] * 4 / np.sqrt(design.cases)
        for kind, draw in KINDS.items():
            null = sr.scan(y, draw(rng, (SUBJECTS, NULL_MARKERS), 0.0), horizon, inference=None)
            critical = np.quantile(null.estimate, 1 - POWER_LEVEL / 2)
            found = sr.scan(y, draw(rng, (SUBJECTS, MARKERS), shift), horizon)
            assert found.p_value is not None
            powers = np.mean(found.p_value <= POWER_LEVEL), np.mean(found.estimate > critical)
            yield [name, kind, *(f"{power:.2f}" for power in powers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=10, help="cohorts in each row")
    cohorts = parser.parse_args().cohorts
    for rows in level_rows(cohorts), power_rows(np.random.default_rng(1)):
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

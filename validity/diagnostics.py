"""How often `diagnose` raises each finding, in cohorts that have its fault and in sound ones.

The score R is standard normal, the event has hazard exp(R) / 8, and the horizons are 2 and 5.
A second score has correlation 0.5 with R and nothing else to say, and there are three sites.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity.simulation import Reading, Row, simulate

TIMES = (2, 5)
CODES = (
    "censoring_depends_on_score",
    "censoring_misfit",
    "entry_depends_on_score",
    "positivity",
    "reversed_score",
    "influential_subject",
    "thin_risk_sets",
)
# Small cohorts do have few cases or controls, so these are no false alarms.
_COUNTS = {"few_cases", "few_controls"}


@dataclass(frozen=True)
class Setting:
    """`hazard` gives that of censoring from R, the second score and the site.

    A share `unfollowed` of the subjects, who have the highest R, leave before the last horizon.
    With `entry`, 70% enter late, at times whose hazard is exp(entry × R).
    """

    hazard: Callable[[Floats, Floats, Floats], Floats | float] = lambda r, other, site: 1 / 8
    unfollowed: float = 0
    entry: float | None = None
    marginal: bool = False


SETTINGS = {
    "Sound: independent censoring": Setting(),
    "Sound: censoring on the score": Setting(lambda r, other, site: np.exp(0.6 * r) / 8),
    "Sound: delayed entry": Setting(lambda r, other, site: np.exp(0.6 * r) / 8, entry=0),
    "Sound: independent censoring, marginal weights": Setting(marginal=True),
    "Censoring on the score, marginal weights": Setting(
        lambda r, other, site: np.exp(0.6 * r) / 8, marginal=True
    ),
    "Censoring on both tails, marginal weights": Setting(
        lambda r, other, site: np.exp(0.8 * abs(r)) / 14, marginal=True
    ),
    "Censoring on the other score": Setting(lambda r, other, site: np.exp(0.6 * other) / 8),
    "One site censors three times as fast": Setting(
        lambda r, other, site: (1 + 2 * (site == 0)) / 12
    ),
    "A fifth of the scores never followed": Setting(lambda r, other, site: 1 / 30, unfollowed=0.2),
    "A third of the scores never followed": Setting(
        lambda r, other, site: 1 / 30, unfollowed=1 / 3
    ),
    "Entry on the score": Setting(entry=-0.6),
}


def rows(effort: float) -> Iterator[Row]:
    for name, setting in SETTINGS.items():
        for subjects in 100, 300, 2000:
            yield from simulate(partial(trial, setting), name, subjects, 200 * effort)


def trial(setting: Setting, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    surv, scores, site = draw(setting, subjects, rng)
    censoring = sr.KaplanMeier() if setting.marginal else sr.ByScore()
    result = sr.diagnose(surv, scores, TIMES, groups=site, censoring=censoring)
    # The second score's weights do leave out R, so findings that name it are not counted.
    found = {each.code for each in result.findings if each.score != "other"}
    method = type(censoring).__name__
    yield Reading(method, "any finding but small counts", "rate", bool(found - _COUNTS))
    for code in CODES:
        yield Reading(method, code, "rate", code in found)


def draw(
    setting: Setting, subjects: int, rng: np.random.Generator
) -> tuple[sr.Surv, dict[str, Floats], Floats]:
    n = 3 * subjects  # Enough that so many live to enter.
    r, noise = rng.normal(size=(2, n))
    other, site = 0.5 * r + 0.75**0.5 * noise, rng.integers(3, size=n) * 1.0
    event = rng.exponential(8 * np.exp(-r * (0.4 if setting.unfollowed else 1)))
    entry = np.zeros(n)
    if setting.entry is not None:
        entry = rng.exponential(np.exp(-setting.entry * r)) * (rng.random(n) < 0.7)
    censoring = entry + rng.exponential(size=n) / setting.hazard(r, other, site)
    if setting.unfollowed:  # As when the score is the date of enrolment, and the study closes.
        later = r.argsort().argsort() / n - (1 - setting.unfollowed)
        censoring = np.minimum(censoring, TIMES[-1] - 10 * later)
    kept = np.flatnonzero(entry < event)[:subjects]
    late = None if setting.entry is None else entry[kept]
    surv = sr.Surv.right(np.minimum(event, censoring)[kept], (event <= censoring)[kept], late)
    return surv, {"R": r[kept], "other": other[kept]}, site[kept]

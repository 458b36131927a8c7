"""Every cell of the study, and the coverage that is asked of it."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from validity import measures
from validity.measures import Window
from validity.population import Hazard, Population
from validity.simulation import Cell, Setting

SIZES = (100, 300, 2000)
_HEAVY = Population((Hazard(8, effect=1),), dropout=Hazard(5))
_DEPENDENT = replace(_HEAVY, dropout=Hazard(6, effect=0.6))
_SECOND_CAUSE = (Hazard(12, effect=0.3),)

LIGHT = Setting("Light", replace(_HEAVY, dropout=Hazard(30), end=6))
HEAVY = Setting("Heavy", _HEAVY)
DEPENDENT = Setting("Dependent, Cox", _DEPENDENT, cox=True)
VISITS = Setting("Heavy, visits", replace(_HEAVY, rounding="visits"))
DEPENDENT_VISITS = Setting("Dependent, visits, Cox", replace(_DEPENDENT, rounding="visits"), True)
SETTINGS = (LIGHT, HEAVY, DEPENDENT, VISITS, DEPENDENT_VISITS)


def sound_cells(setting: Setting, size: int) -> list[Cell]:
    """Every measure, in a setting where the assumptions hold."""
    two_causes = replace(setting, population=replace(setting.population, competing=_SECOND_CAUSE))
    one_cause = (
        measures.cumulative,
        measures.band,
        measures.contrasts,
        measures.curve,
        measures.concordance,
        measures.brier,
        measures.incident,
    )
    cells = [Cell(setting, size, measure) for measure in one_cause]
    return [*cells, Cell(two_causes, size, measures.competing)]


SOUND = [cell for pair in product(SETTINGS, SIZES) for cell in sound_cells(*pair)]

_SHAPES = {
    "Flat": (Hazard(6, effect=0.4),),
    "Decaying": (Hazard(6, effect=1.5),),
    "Steep early": (Hazard(60, effect=1.8, shape=0.7), Hazard(7, effect=0.2, shape=1.3)),
    "Late events": (Hazard(5, effect=1, shape=2.5),),
}
SHAPES = [
    setting
    for name, events in _SHAPES.items()
    for setting in (
        Setting(f"{name}, light", Population(events, Hazard(50), end=5)),
        Setting(f"{name}, open-ended", Population(events, Hazard(5))),
        Setting(f"{name}, Cox", Population(events, Hazard(4, effect=0.3, shape=2)), cox=True),
    )
]
DEFAULT_WINDOWS = [
    (Window(), 800),
    (Window(), 5000),
    *((Window(kernel), 800) for kernel in ("triangular", "uniform", "gaussian")),
]
OTHER_WINDOWS = [
    (Window(multiple=0.5), 800),
    (Window(multiple=2), 800),
    (Window(silverman=True), 800),
]


def window_cells(*windows: tuple[Window, int]) -> list[Cell]:
    return [Cell(setting, size, window) for window, size in windows for setting in SHAPES]


IGNORED = Setting("Dependent, Kaplan–Meier", _DEPENDENT)
NO_POSITIVITY = Setting(
    "Lost positivity, Cox", replace(_HEAVY, dropout=Hazard(6, effect=2)), cox=True
)
SQUARED = Cell(replace(HEAVY, name="Heavy, `case_weight_power=2`"), 2000, measures.squared_weights)
CLOSING_DATE = Setting("Dependent, closing date, Cox", replace(_DEPENDENT, end=6), cox=True)
_OTHER_FAULTS = (
    Setting("Dependent, visits, Kaplan–Meier", DEPENDENT_VISITS.population),
    DEPENDENT_VISITS,
    Setting("Dependent, rounded afterwards, Cox", replace(_DEPENDENT, rounding="afterwards"), True),
    CLOSING_DATE,
    replace(CLOSING_DATE, name="Dependent, closing date, `common_end=True`", common_end=True),
)
BROKEN = [
    *(Cell(HEAVY, size, measures.diagnosed) for size in (300, 800)),
    *(Cell(IGNORED, size, measures.diagnosed) for size in (300, 800, 2000)),
    *(Cell(setting, 2000, measures.diagnosed) for setting in (DEPENDENT, *_OTHER_FAULTS)),
    *(Cell(NO_POSITIVITY, size, measures.diagnosed) for size in (300, 2000)),
    SQUARED,
]

CELLS = [*SOUND, *window_cells(*DEFAULT_WINDOWS, *OTHER_WINDOWS), *BROKEN]


class Target(NamedTuple):
    least: float
    most: float

    def misses(self, coverage: float) -> bool:
        return not self.least <= coverage <= self.most


_USUAL, _INCIDENT = Target(0.93, 0.97), Target(0.92, 1)
TARGETS = {
    **{c: _USUAL for c in SOUND if c.size >= 300 and c.measure is not measures.incident},
    **{c: _INCIDENT for c in SOUND if c.size >= 800 and c.measure is measures.incident},
    **dict.fromkeys(window_cells(*DEFAULT_WINDOWS), _INCIDENT),
}

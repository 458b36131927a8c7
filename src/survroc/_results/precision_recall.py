"""The precision–recall curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.estimates import Estimates
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionRecall(Table):
    """Columns `threshold`, `recall` and `precision`. `area` is the average precision."""

    area: Estimates

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax = plots.axes(ax, "Recall (sensitivity)", "Precision (PPV)", square=True)
        area = self.area
        value = plots.with_interval(
            area.estimate.item(), area.lower.item(), area.upper.item(), area.level
        )
        time = plots.time_text(area.times[0], self.definitions.unit)
        label = f"{area.names[0]} at {time}: area {value}"
        # Each threshold's precision holds until recall falls to that of the next.
        plots.series(ax, self.recall.repeat(2)[1:-1], self.precision[:-1].repeat(2), label)
        plots.guide(ax, [0, 1], [self.precision[0]] * 2)
        return plots.legend(ax)

    def _shown(self) -> list[Columns]:
        return self.area._shown()

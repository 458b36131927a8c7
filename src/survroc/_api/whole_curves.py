"""For measures that read predicted curves at more times than their horizons."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from survroc._api.prepare import Options
from survroc._data.curves import Curves, as_curves
from survroc._data.subjects import Landmarks, read_horizons
from survroc._data.surv import Surv


def curves_in(scores: Any) -> tuple[Any, list[Curves | None]]:
    """The scores with any step functions made `Curves`, and for each its `Curves` or None."""
    if not isinstance(scores, Mapping):
        curves = as_curves(scores)
        return curves or scores, [curves]
    found = {name: as_curves(values) for name, values in scores.items()}
    return {name: found[name] or scores[name] for name in scores}, list(found.values())


def curves_end(curves: list[Curves | None], surv: Surv, options: Options) -> float:
    """The latest horizon that all the curves reach, from every landmark that they reach."""
    ends = [float(each._for(surv, "curves").times[-1]) for each in curves if each]
    end = min(ends, default=np.inf)
    landmarks = options.get("landmarks")
    if not isinstance(landmarks, Landmarks) or landmarks.id is not None:
        return end
    starts = read_horizons(surv.in_own_unit(landmarks.at, "landmarks"), "landmarks")
    return end - float(starts.max(initial=0, where=starts < end))

"""How well a score puts the times of events in order."""

from typing import Any, Unpack

from survroc._api.prepare import Options, prepare
from survroc._base.messages import Message
from survroc._data import columns
from survroc._data.curves import as_curves
from survroc._data.surv import as_surv
from survroc._hazards.censoring import Unweighted
from survroc._measures.concordance import Concordance
from survroc._results.estimates import Estimates
from survroc._weights.cases import UpToTau, require_cumulative


def concordance(
    surv: Any, scores: Any, *, tau: Any = None, method: str = "uno", **options: Unpack[Options]
) -> Estimates:
    """The chance that a subject with an event outranks one who outlasts that event.

    Under competing risks, an event is also compared with earlier competing events (Wolbers).
    With weights that depend on covariates, the time grows as subjects × distinct event times.

    Parameters
    ----------
    tau : float, optional
        Only events at or before this time count. By default all do.
    method : {"uno", "harrell"}
        Uno's weights each pair by the inverse chance of observing it. Harrell's does not, so it
        depends on the pattern of censoring.
    **options
        Those of `auc`.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.concordance(y, gbsg["nodes"], tau=1826).estimate.round(3)
    array([[0.63]])
    """
    require_cumulative(options.get("cases"), "Concordance", options.get("controls"))
    if columns.one_of(method, "method", ("uno", "harrell")) == "harrell":
        if options.get("censoring") is not None:
            text = "Harrell's C uses no {@censoring} model. Leave it out, or use Uno's."
            raise ValueError(Message("harrell_unweighted", text))
        options["censoring"] = Unweighted()
    options["cases"] = UpToTau()
    surv = as_surv(surv)
    if tau is None:
        given = scores.values() if isinstance(scores, dict) else [scores]
        ends = [curves.times[-1] for curves in map(as_curves, given) if curves is not None]
        surv, tau = surv._numeric(), min([surv.time.max(), *ends])
    analysis = prepare(surv, scores, tau, time_name="tau", **options)
    return Estimates._of(analysis, Concordance(f"{method.capitalize()}'s C"))

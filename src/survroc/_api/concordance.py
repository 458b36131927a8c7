"""How well a score puts the times of events in order."""

from typing import Any, Unpack

from survroc._api.prepare import Options, prepare
from survroc._api.whole_curves import curves_end, curves_in
from survroc._base.messages import Message
from survroc._data import columns
from survroc._data.surv import as_surv
from survroc._hazards.censoring import Unweighted
from survroc._measures.antolini import Antolini
from survroc._measures.concordance import Concordance
from survroc._results.concordance import ConcordanceEstimates
from survroc._weights.cases import UpToTau, require_cumulative


def concordance(
    surv: Any, scores: Any, *, tau: Any = None, method: str = "uno", **options: Unpack[Options]
) -> ConcordanceEstimates:
    """The chance that a subject with an event outranks one who outlasts that event.

    It is Σ wᵢⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / Σ wᵢⱼ, over the pairs in which i has the event at a
    time Uᵢ ≤ tau and j outlasts it. Under competing risks, j may also have had a competing event by
    then (Wolbers). With weights that depend on covariates, the time grows as subjects × distinct
    event times.

    Parameters
    ----------
    tau : number or sequence, optional
        Only events at or before this time count. By default all do, up to the end of any `Curves`.
        With several, a matrix of scores has one column for each.
    method : {"uno", "harrell", "antolini"}
        Uno's weights each pair by the inverse chance of observing it. Harrell's does not, so it
        depends on the pattern of censoring. Both read `Curves` at `tau`. Antolini's is Harrell's
        with R the predicted risk by Uᵢ, so it follows `Curves` that cross.
    **options
        Those of `auc`.

    Returns
    -------
    ConcordanceEstimates
        `Estimates`, whose `pairs()` counts the concordant, discordant and tied pairs.

    References
    ----------
    Uno, Cai, Pencina, D'Agostino and Wei (2011). On the C-statistics for evaluating overall
    adequacy of risk prediction procedures with censored survival data. *Statistics in Medicine*
    30, 1105–1117.

    Antolini, Boracchi and Biganzoli (2005). A time-dependent discrimination index for survival
    data. *Statistics in Medicine* 24, 3927–3944.

    Wolbers, Blanche, Koller, Witteman and Gerds (2014). Concordance for prognostic models with
    competing risks. *Biostatistics* 15, 526–539.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.concordance(y, gbsg["nodes"], tau=1826).estimate.round(3)
    array([[0.628]])
    """
    require_cumulative(options.get("cases"), "Concordance", options.get("controls"))
    label = f"{columns.one_of(method, 'method', ('uno', 'harrell', 'antolini')).capitalize()}'s C"
    if method != "uno":
        if options.get("censoring") is not None:
            text = "{measure} uses no {@censoring} model. Leave it out, or use Uno's."
            raise ValueError(Message("harrell_unweighted", text, measure=label))
        options["censoring"] = Unweighted()
    options["cases"] = UpToTau()
    surv, (scores, curves) = as_surv(surv), curves_in(scores)
    if method == "antolini" and not any(curves):
        text = (
            "Antolini's C compares risks over time, so {@scores} must hold `Curves`, as `predict` "
            "gives. For one score at all times it is Harrell's C: use that {@method}."
        )
        raise ValueError(Message("antolini_needs_curves", text))
    if tau is None:
        surv, tau = surv._numeric(), min(surv.time.max(), curves_end(curves, surv, options))
    analysis = prepare(surv, scores, tau, time_name="tau", **options)
    if method != "antolini":
        return ConcordanceEstimates._of(analysis, Concordance(label, analysis.threads))
    followed = analysis.curves
    return ConcordanceEstimates._of(analysis, Antolini(followed))._following(followed)

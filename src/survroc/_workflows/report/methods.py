"""The methods paragraph. It describes only what was run and gave a result, and cites only that."""

from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version

import numpy as np

from survroc._inference.bootstrap import Bootstrap
from survroc._results.definitions import Definitions
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.page import Section, Text
from survroc._workflows.report.results import Results
from survroc._workflows.report.wording import and_list, percent

_REFERENCES = {
    "follow-up": "Schemper M, Smith TL. A note on quantifying follow-up in studies of failure "
    "time. Control Clin Trials. 1996;17:343–346.",
    "cumulative": "Heagerty PJ, Lumley T, Pepe MS. Time-dependent ROC curves for censored "
    "survival data and a diagnostic marker. Biometrics. 2000;56:337–344.",
    "incident": "Heagerty PJ, Zheng Y. Survival model predictive accuracy and ROC curves. "
    "Biometrics. 2005;61:92–105.",
    "ipcw": "Uno H, Cai T, Tian L, Wei LJ. Evaluating prediction rules for t-year survivors with "
    "censored regression models. J Am Stat Assoc. 2007;102:527–537.",
    "competing": "Blanche P, Dartigues JF, Jacqmin-Gadda H. Estimating and comparing "
    "time-dependent areas under receiver operating characteristic curves for censored event "
    "times with competing risks. Stat Med. 2013;32:5381–5397.",
    "youden": "Youden WJ. Index for rating diagnostic tests. Cancer. 1950;3:32–35.",
    "concordance": "Uno H, Cai T, Pencina MJ, D'Agostino RB, Wei LJ. On the C-statistics for "
    "evaluating overall adequacy of risk prediction procedures with censored survival data. "
    "Stat Med. 2011;30:1105–1117.",
    "brier": "Graf E, Schmoor C, Sauerbrei W, Schumacher M. Assessment and comparison of "
    "prognostic classification schemes for survival data. Stat Med. 1999;18:2529–2545.",
    "ici": "Austin PC, Harrell FE, van Klaveren D. Graphical calibration curves and the "
    "integrated calibration index (ICI) for survival models. Stat Med. 2020;39:2714–2742.",
    "decision": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Med Decis Making. 2006;26:565–574.",
    "within": "Janes H, Pepe MS. Adjusting for covariate effects on classification accuracy "
    "using the covariate-adjusted receiver operating characteristic curve. Biometrika. "
    "2009;96:371–382.",
    "meta-analysis": "Hartung J, Knapp G. On tests of the overall treatment effect in "
    "meta-analysis with normally distributed responses. Stat Med. 2001;20:1771–1782.",
    "landmarks": "van Houwelingen HC. Dynamic prediction by landmarking in event history "
    "analysis. Scand J Stat. 2007;34:70–85.",
    "imputation": "Rubin DB. Multiple Imputation for Nonresponse in Surveys. Wiley; 1987.",
}


class Methods:
    """Sentences, and references that are numbered in the order of their first use."""

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self._cited: list[str] = []

    def cite(self, key: str) -> str:
        if key not in self._cited:
            self._cited.append(key)
        return f"[{self._cited.index(key) + 1}]"

    def as_text(self) -> str:
        return "\n".join([self._paragraph(), "", *self._references()])

    def section(self) -> Section:
        """The numbers are text, since those of an HTML list are lost when it is pasted."""
        references = [Text(each, "reference") for each in self._references()]
        return Section("methods", "Methods", [Text(self._paragraph(), "paste"), *references])

    def _paragraph(self) -> str:
        software = (
            f"Analyses used survroc {version('survroc')} (Python {python_version()}, "
            f"NumPy {version('numpy')}, Numba {version('numba')})."
        )
        return " ".join([*self.sentences, software])

    def _references(self) -> list[str]:
        return [f"[{place}] {_REFERENCES[key]}" for place, key in enumerate(self._cited, 1)]


def of_report(report: Results) -> Methods:
    methods = Methods()
    methods.sentences += on_cohort(report._follow_up, report.auc.names, methods)
    methods.sentences += on_horizons(report._follow_up, report.auc.times.tolist(), report._defined)
    if report._defined:
        for part in (_auc, _concordance, _risks, _cutoffs, _inference):
            methods.sentences += part(report, methods)
    return methods


def on_cohort(follow_up: FollowUp, names: tuple[str, ...], methods: Methods) -> Iterator[str]:
    yield f"We assessed {and_list(names)} in {follow_up.subjects()}."
    yield from follow_up.left_out()
    if follow_up.has_competing:
        yield (
            f"The event of interest was {follow_up.event}, with {follow_up.competing_events} "
            "competing."
        )
    yield (
        f"Median follow-up, by the reverse Kaplan–Meier method {methods.cite('follow-up')}, was "
        f"{follow_up.median()}."
    )


def on_horizons(follow_up: FollowUp, asked: list[float], defined: list[float]) -> Iterator[str]:
    if not defined:
        yield "The data supported none of the horizons, so no AUC was estimated."
        return
    yield (
        "Discrimination was measured by the area under the time-dependent ROC curve (AUC) at "
        f"{follow_up.wording.when(*defined)}."
    )


def on_cases(
    follow_up: FollowUp, stated: Definitions, event_free: bool, methods: Methods
) -> Iterator[str]:
    if stated.kernel:
        width = "a bandwidth chosen for each horizon"
        if stated.bandwidth:
            width = f"bandwidth {follow_up.wording.span(stated.bandwidth)}"
        yield (
            f"Cases were incident {methods.cite('incident')}: subjects with {follow_up.event} near "
            f"the horizon, weighted by their distance from it ({stated.kernel.capitalize()} "
            f"kernel, {width})."
        )
    else:
        yield (
            f"Cases were cumulative {methods.cite('cumulative')}: subjects with {follow_up.event} "
            "at or before the horizon."
        )
    others = ""
    if follow_up.has_competing:
        others = (
            "; those with a competing event by then were left out"
            if event_free
            else ", or had a competing event by then"
        ) + f" {methods.cite('competing')}"
    yield f"Controls were event-free at the horizon{others}."


def on_censoring(follow_up: FollowUp, stated: Definitions, methods: Methods) -> Iterator[str]:
    yield (
        f"Censoring was handled by inverse probability of censoring weighting "
        f"{methods.cite('ipcw')} (censoring model: {stated.censoring})."
    )


def _auc(report: Results, methods: Methods) -> Iterator[str]:
    stated, options, follow_up = report.definitions, report._options, report._follow_up
    event_free = options.get("controls", None) == "event_free" or (
        bool(stated.kernel) and options.get("controls") is None
    )
    yield from on_cases(follow_up, stated, event_free, methods)
    reverse = report.lower_is_worse
    below = f" (below it for {and_list(reverse)}, where lower is worse)" if reverse else ""
    yield (
        f"A subject was positive if the score was strictly above the threshold{below}, "
        "and tied pairs counted one half."
    )
    yield from on_censoring(follow_up, stated, methods)
    if options.get("weights") is not None:
        yield "Subjects also carried sampling weights."
    if (folds := options.get("folds")) is not None:
        count = len(np.unique(folds))
        yield f"Pairs were compared within each of {count:,} folds, and the folds were averaged."
    if report.integrated:
        yield "The time-averaged AUC is the trapezoidal mean over those horizons."


def _concordance(report: Results, methods: Methods) -> Iterator[str]:
    uno = report.concordance[0]
    model = uno.definitions.censoring
    own = "" if model == report.definitions.censoring else f" (censoring model: {model})"
    yield (
        f"Concordance up to {report._wording.when(uno.times[0])} was measured by Uno's C "
        f"{methods.cite('concordance')}{own} and by Harrell's C."
    )


def _risks(report: Results, methods: Methods) -> Iterator[str]:
    judged = [each for each in report.risks if each.time in report._defined]
    if not judged:
        return
    horizons: dict[tuple[str, ...], list[float]] = {}
    for each in judged:
        horizons.setdefault(each.brier.names, []).append(each.time)
    which = "; ".join(
        f"{and_list(names)} at {report._wording.when(*times)}" for names, times in horizons.items()
    )
    yield (
        f"Predicted risks ({which}) were assessed by the Brier score {methods.cite('brier')}, "
        f"calibration and decision curves {methods.cite('decision')}."
    )


def _cutoffs(report: Results, methods: Methods) -> Iterator[str]:
    if not any(each.cutoff and np.isfinite(each.cutoff.threshold) for each in report._curves):
        return
    correction = "was not corrected for that choice"
    if bootstrap := report._cutoff_bootstrap:
        correction = (
            f"was corrected for optimism by choosing again in {bootstrap.replicates:,} bootstrap "
            f"resamples (seed {bootstrap.seed})"
        )
    yield f"Cutoffs maximised Youden's index {methods.cite('youden')}; their accuracy {correction}."


def _inference(report: Results, methods: Methods) -> Iterator[str]:
    if not report._has_limits:
        yield "No confidence intervals or tests were computed."
        return
    inference, clustered = report._options.get("inference"), bool(report._follow_up.clusters)
    source = "influence functions" + ", summed within clusters" * clustered
    if isinstance(inference, Bootstrap):
        source = (
            f"{inference.replicates:,} bootstrap resamples of "
            f"{'clusters' if clustered else 'subjects'} (seed {inference.seed})"
        )
    yield (
        f"Standard errors came from {source}; {percent(report.auc.level)} confidence "
        "intervals are pointwise, on the logit scale for quantities between 0 and 1."
    )
    if report.contrasts:
        yield (
            "Scores were compared by paired two-sided Wald tests, with no adjustment for "
            "multiplicity."
        )

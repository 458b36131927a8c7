"""The methods paragraph. It describes only what was run and gave a result, and cites only that."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from platform import python_version

import numpy as np

from survroc import __version__
from survroc._base.messages import Message
from survroc._hazards.passing_on import LEAST_AT_RISK
from survroc._inference.bootstrap import Bootstrap
from survroc._results.estimates import Estimates
from survroc._workflows.report import breakdowns, sections
from survroc._workflows.report.blocks import Text
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.results import Results
from survroc._workflows.report.wording import and_list, counted, defined_times, percent

_REFERENCES = {
    "follow-up": "Schemper M, Smith TL. A note on quantifying follow-up in studies of failure "
    "time. Control Clin Trials. 1996;17:343–346.",
    "cumulative": "Heagerty PJ, Lumley T, Pepe MS. Time-dependent ROC curves for censored "
    "survival data and a diagnostic marker. Biometrics. 2000;56:337–344.",
    "incident": "Heagerty PJ, Zheng Y. Survival model predictive accuracy and ROC curves. "
    "Biometrics. 2005;61:92–105.",
    "ipcw": "Uno H, Cai T, Tian L, Wei LJ. Evaluating prediction rules for t-year survivors with "
    "censored regression models. J Am Stat Assoc. 2007;102:527–537.",
    "conditional": "Blanche P, Dartigues JF, Jacqmin-Gadda H. Review and comparison of ROC curve "
    "estimators for a time-dependent outcome with marker-dependent censoring. Biom J. "
    "2013;55:687–704.",
    "grouped": "Murray S, Tsiatis AA. Nonparametric survival estimation using prognostic "
    "longitudinal covariates. Biometrics. 1996;52:137–151.",
    "wolbers": "Wolbers M, Blanche P, Koller MT, Witteman JCM, Gerds TA. Concordance for "
    "prognostic models with competing risks. Biostatistics. 2014;15:526–539.",
    "permutation": "Simon RM, Subramanian J, Li MC, Menezes S. Using cross-validation to evaluate "
    "predictive accuracy of survival risk classifiers based on high-dimensional data. Brief "
    "Bioinform. 2011;12:203–214.",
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
    """What the sentences are about, and their references, numbered in the order of first use."""

    def __init__(self, area: Estimates, follow_up: FollowUp) -> None:
        self.area, self.follow_up, self.analysis = area, follow_up, area._ledger.analysis
        self._cited: list[str] = []

    def cite(self, *keys: str) -> str:
        self._cited += [key for key in keys if key not in self._cited]
        return f"[{', '.join(str(self._cited.index(key) + 1) for key in keys)}]"

    def paragraphs(self, sentences: Iterable[str]) -> list[Text]:
        """The references' numbers are text, since those of an HTML list are lost when pasted."""
        software = (
            f"Analyses used survroc {__version__} (Python {python_version()}, "
            f"NumPy {version('numpy')}, Numba {version('numba')})."
        )
        paragraph = Text(" ".join([*sentences, software]), "paste")
        references = (f"[{k}] {_REFERENCES[key]}" for k, key in enumerate(self._cited, 1))
        return [paragraph, *(Text(each, "reference") for each in references)]

    @property
    def needs_weights(self) -> bool:
        last = np.inf if self.area.definitions.landmarks else defined_times(self.area)[-1]
        return self.follow_up.is_censored_by(last)


def of_report(report: Results) -> list[Text]:
    methods = Methods(report.auc, report._follow_up)
    sentences = [*on_cohort(methods), *on_auc(methods)]
    if report._defined:
        for part in (_design, _concordance, _risks, _risk_groups, _breakdowns, _cutoffs):
            sentences += part(report, methods)
        shown = [report.auc, *report.concordance, *report.subgroups, *report.landmarks]
        shown += (x for r in report.risks for x in (r.brier, r.calibration, r.net_benefit))
        sentences += on_inference(methods, shown)
    return methods.paragraphs(sentences)


def on_cohort(methods: Methods) -> Iterator[str]:
    follow_up = methods.follow_up
    yield f"We assessed {and_list(methods.area.names)} in {follow_up.subjects()}."
    yield from follow_up.exclusions()
    if follow_up.has_competing:
        others = follow_up.competing_events
        yield f"The event of interest was {follow_up.event}, with {others} competing."
    method = f"the reverse Kaplan–Meier method {methods.cite('follow-up')}"
    yield f"Median follow-up, by {method}, was {follow_up.median()}."


def on_auc(methods: Methods) -> Iterator[str]:
    area, follow_up = methods.area, methods.follow_up
    stated, defined = area.definitions, defined_times(area)
    if not defined:
        yield "The data supported none of the horizons, so no AUC was estimated."
        return
    yield (
        "Discrimination was measured by the area under the time-dependent ROC curve (AUC) at "
        f"{follow_up.wording.when(*defined)}"
        + ", and by its trapezoidal mean over those horizons" * (len(defined) > 1)
        + "."
    )
    if stated.kernel:
        widths = np.broadcast_to(np.array(stated.bandwidth, float), area.times.shape)
        used = dict.fromkeys(float(f"{w:.4g}") for w in widths[np.isin(area.times, defined)])
        width = f"bandwidth{'s' * (len(used) > 1)} {follow_up.wording.span(*used)}"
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
    controls = "Controls were event-free at the horizon"
    if not follow_up.has_competing:
        yield f"{controls}."
    elif methods.analysis.spec.controls != "event_free":
        yield f"{controls}, or had a competing event by then {methods.cite('competing')}."
    else:
        yield (
            f"{controls}; those with a competing event by then were left out "
            f"{methods.cite('competing')}. That choice affects only the AUC, ROC curves and "
            "accuracy at thresholds: all other measures count subjects with a competing event as "
            "non-cases."
        )
    if follow_up.surv.entry is not None:
        yield "Entry was delayed: subjects counted as at risk only after they had entered."
    if methods.needs_weights:
        yield from _censoring(methods)
    else:
        yield "Nobody was censored before the horizons, so censoring needed no weights."


def _censoring(methods: Methods) -> Iterator[str]:
    """Uno's estimator has one curve for everyone, so conditional weights cite other work."""
    analysis, model = methods.analysis, methods.area.definitions.censoring
    traits = analysis.spec.censoring._traits
    if traits.scores != "each" or analysis.study.cohort.is_start_stop:
        work = "conditional" if traits.scores == "together" else "ipcw"
        yield (
            "Censoring was handled by inverse probability of censoring weighting "
            f"{methods.cite(work)} (censoring model: {model})."
        )
        return
    adapted = analysis.study.censoring._adapted()
    model = model.removesuffix(adapted)
    yield (
        "Censoring was handled by inverse probability of censoring weights conditional on the "
        f"score {methods.cite('conditional', 'grouped')}: {model}. Each score had its own groups, "
        "in which a censored subject's weight passed to those still at risk, and a group with "
        f"fewer than {LEAST_AT_RISK} at risk joined its smaller neighbour, by a rule that is "
        "survroc's own."
    )
    found = adapted.fields if isinstance(adapted, Message) else {}
    if found.get("split"):
        by = "that score" if len(found["followed"]) == 1 else "another of those scores"
        yield (
            f"Censoring was found to depend on {and_list(found['followed'])} "
            f"(p < {found['level']}), so the groups of {and_list(found['split'])} were also split "
            f"by {by}."
        )
    if found.get("what"):
        yield (
            f"Entry was found to follow {found['what']} (p < {found['level']}), so it was "
            "estimated in each group."
        )


def _design(report: Results, methods: Methods) -> Iterator[str]:
    if report._samples[0].surv._cohort is not None:
        yield "Subgroups were strata of the censoring model, since their follow-up differed."
    if report._marginal:
        yield f"We also give the AUC under marginal Kaplan–Meier weights {methods.cite('ipcw')}."
    reverse = report.lower_is_worse
    lower = f", except for {and_list(reverse)}" if reverse else ""
    yield f"Higher scores meant higher risk{lower}, and tied pairs counted one half."
    yield from on_design(methods)
    if len(report._samples) > 1:
        yield (
            f"Each of {len(report._samples):,} imputed data sets was analysed on its own, and "
            f"estimates were pooled by Rubin's rules {methods.cite('imputation')}."
        )


def on_design(methods: Methods) -> Iterator[str]:
    subjects = methods.analysis.study.cohort.subjects
    if subjects.weight is not None:
        yield "Estimates were weighted by sampling weights, and counts and follow-up were not."
    if subjects.folds:
        count = subjects.folds.count
        yield f"Pairs were compared within each of {count:,} folds, and the folds were averaged."
    if subjects.within:
        yield (
            f"Subjects were compared only within {methods.follow_up.wording.strata} "
            f"({subjects.within.count:,} in all); the AUC averaged these by their cases "
            f"{methods.cite('within')}, while concordance pools their pairs."
        )


def _breakdowns(report: Results, methods: Methods) -> Iterator[str]:
    wording = report._wording

    def measures(results: tuple[Estimates, ...]) -> str:
        return "The AUC, calibration and the Brier score were" if results[1:] else "The AUC was"

    if report._landmark is not None:
        at = breakdowns.with_result(report.landmarks[0], "landmark") if report.landmarks else []
        visits = methods.analysis.study.cohort.subjects.visits
        yield (
            f"Horizons counted from a landmark {methods.cite('landmarks')} at "
            f"{wording.when(report._landmark)}, which took the subjects still at risk with their "
            f"{'last score measured by then' if visits else 'baseline score'}."
        )
        if at[1:]:
            yield f"{measures(report.landmarks)} estimated at landmarks of {wording.span(*at)}."
    if report.subgroups and (groups := breakdowns.with_result(report.subgroups[0], "group")):
        column = wording.column_names.get("by")
        subgroups = counted(len(groups), "subgroup") + (f" of {column}" if column else "")
        yield f"{measures(report.subgroups)} also estimated in {subgroups}."
        if breakdowns.is_pooled(report):
            yield (
                "Subgroups were pooled by random-effects meta-analysis, with restricted maximum "
                f"likelihood and Hartung–Knapp intervals {methods.cite('meta-analysis')}."
            )


def _other_model(report: Results, result: Estimates) -> str:
    """A result's censoring model, unless the AUC's description covers it."""
    model = result.definitions.censoring
    return "" if report.definitions.censoring.startswith(model) else f" (censoring model: {model})"


def _concordance(report: Results, methods: Methods) -> Iterator[str]:
    uno = report.concordance[0]
    yield (
        f"Concordance up to {report._wording.when(uno.times[0])} was measured by Uno's C "
        f"{methods.cite('concordance')}{_other_model(report, uno)} and by Harrell's C"
        f"{on_competing_pairs(report._analysed, methods)}."
    )


def on_competing_pairs(follow_up: FollowUp, methods: Methods) -> str:
    """A clause to follow the name of a concordance."""
    if not follow_up.has_competing:
        return ""
    return f", in Wolbers' form for competing risks {methods.cite('wolbers')}"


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
    own = _other_model(report, judged[0].brier)
    thresholds = and_list(dict.fromkeys(percent(each.threshold) for each in judged))
    yield (
        f"Predicted risks ({which}) were assessed by the Brier score {methods.cite('brier')}, by "
        f"calibration, and by decision curves {methods.cite('decision')} with net benefit "
        f"reported at a risk of {thresholds}{own}."
    )
    yield on_calibration(methods)


def on_calibration(methods: Methods) -> str:
    return (
        "The calibration intercept and slope came from censoring-weighted regressions of the "
        "outcome on the complementary log-log of the risk. The ICI, E50 and E90 follow the "
        f"definitions of Austin and others {methods.cite('ici')}, but our smooth curve was the "
        "same regression on a restricted cubic spline with three knots."
    )


def _risk_groups(report: Results, methods: Methods) -> Iterator[str]:
    if not report.risk_groups:
        return
    yield sections.how_groups_were_made(report)
    competing, spec = report._analysed.has_competing, methods.analysis.spec
    groups = report.risk_groups.values()
    compared = []
    if spec.inference and any(np.isfinite(each.p_value).any() for each in groups):
        compared.append("Gray's test" if competing else "the log-rank test")
    if any(np.isfinite(each.hazard_ratios.estimate).any() for each in groups):
        compared.append(f"{'cause-specific ' * competing}Cox regression")
    if spec.inference:
        yield "Intervals for these risks are on the log-log scale."
    if compared:
        yield (
            f"The groups were compared by {and_list(compared)}"
            + ", within strata" * bool(report.definitions.within)
            + ", with twice the variance for the folds" * bool(report.definitions.folds)
            + ", without the bootstrap" * isinstance(spec.inference, Bootstrap)
            + "."
        )


def _cutoffs(report: Results, methods: Methods) -> Iterator[str]:
    found = report._thresholds
    if not found or not np.isfinite(found.cutoffs.threshold).any():
        return
    correction = "was not corrected for that choice"
    if bootstrap := found.bootstrap:
        correction = (
            f"was corrected for optimism by choosing again in {bootstrap.replicates:,} bootstrap "
            f"resamples (seed {bootstrap.seed})"
        )
    yield (
        f"Cutoffs maximised Youden's index {methods.cite('youden')}, with a score strictly beyond "
        f"the cutoff as positive; their accuracy {correction}."
    )


def on_inference(methods: Methods, shown: list[Estimates]) -> Iterator[str]:
    area, analysis = methods.area, methods.analysis
    inference, clustered = analysis.spec.inference, bool(analysis.study.cohort.subjects.cluster)
    if inference is None:
        yield "No confidence intervals or tests were computed."
        return
    unit = "clusters" if methods.follow_up.clusters else "subjects"
    source = "influence functions" + f", summed within {unit}" * clustered
    if isinstance(inference, Bootstrap):
        source = f"{inference.replicates:,} bootstrap resamples of {unit} (seed {inference.seed})"
    fixed = analysis.holds_g_fixed(analysis.study.fit(0))
    model = "treat the censoring model as known" if fixed else "allow for estimating the weights"
    source += f", and {model}" * methods.needs_weights
    yield (
        f"Standard errors came from {source}; {percent(area.level)} confidence "
        "intervals for the AUC are on the logit scale."
    )
    used = dict.fromkeys(name for each in shown for name in each._data_for("methods").corrections())
    if used:
        yield f"Intervals had these small-sample corrections: {'; '.join(used)}."
    if len(area.names) > 1:
        yield (
            "Scores were compared by paired two-sided Wald tests, with no adjustment for "
            "multiplicity."
        )

"""The methods paragraph. It describes only what was run and gave a result, and cites only that."""

from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version

import numpy as np

from survroc._inference.analysis import Analysis, Specification
from survroc._inference.bootstrap import Bootstrap
from survroc._results.estimates import Estimates
from survroc._workflows.report import breakdowns, risk_groups
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.page import Section, Text
from survroc._workflows.report.results import Results
from survroc._workflows.report.wording import Wording, and_list, counted, defined_times, percent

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
    methods, follow_up = Methods(), report._follow_up
    methods.sentences += on_cohort(follow_up, report.auc.names, methods)
    methods.sentences += on_auc(follow_up, report.auc, report._spec, methods)
    if report._defined:
        for part in (_design, _concordance, _risks, _risk_groups, _breakdowns, _cutoffs):
            methods.sentences += part(report, methods)
        methods.sentences += on_inference(report._samples[0].analysis, follow_up, report.auc)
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


def on_auc(
    follow_up: FollowUp, area: Estimates, spec: Specification, methods: Methods
) -> Iterator[str]:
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
    others = ""
    if follow_up.has_competing:
        others = (
            "; those with a competing event by then were left out"
            if spec.controls == "event_free"
            else ", or had a competing event by then"
        ) + f" {methods.cite('competing')}"
    yield f"Controls were event-free at the horizon{others}."
    yield (
        f"Censoring was handled by inverse probability of censoring weighting "
        f"{methods.cite('ipcw')} (censoring model: {stated.censoring})."
    )
    if follow_up.surv.entry is not None:
        yield "Entry was delayed: subjects counted as at risk only after they had entered."


def _design(report: Results, methods: Methods) -> Iterator[str]:
    reverse = report.lower_is_worse
    below = f" (below it for {and_list(reverse)}, where lower is worse)" if reverse else ""
    yield (
        f"A subject was positive if the score was strictly above the threshold{below}, "
        "and tied pairs counted one half."
    )
    yield from on_design(report._samples[0].analysis, report._wording, methods)
    if len(report._samples) > 1:
        yield (
            f"Each of {len(report._samples):,} imputed data sets was analysed on its own, and "
            f"estimates were pooled by Rubin's rules {methods.cite('imputation')}; ROC curves "
            "and cutoffs are those of the first."
        )


def on_design(analysis: Analysis, wording: Wording, methods: Methods) -> Iterator[str]:
    subjects = analysis.study.cohort.subjects
    if subjects.weight is not None:
        yield "Estimates were weighted by sampling weights, and counts and follow-up were not."
    if subjects.folds:
        count = subjects.folds.count
        yield f"Pairs were compared within each of {count:,} folds, and the folds were averaged."
    if subjects.within:
        yield (
            f"Subjects were compared only within {wording.strata} "
            f"({subjects.within.count:,} in all); the AUC averaged these by their cases "
            f"{methods.cite('within')}, while concordance pools their pairs."
        )


def _breakdowns(report: Results, methods: Methods) -> Iterator[str]:
    wording, first = report._wording, report._samples[0]

    def measures(results: tuple[Estimates, ...]) -> str:
        return "The AUC, calibration and the Brier score were" if results[1:] else "The AUC was"

    if report.landmarks and first.landmark is not None:
        at = breakdowns.with_result(report.landmarks[0], "landmark")
        visits = first.analysis.study.cohort.subjects.visits
        score = "last score measured by then" if visits else "baseline score"
        yield (
            f"{measures(report.landmarks)} estimated at landmarks {methods.cite('landmarks')} of "
            f"{wording.span(*at)}, each taking "
            f"the subjects still at risk with their {score}. Horizons counted from the landmark, "
            f"and all other results are for the one at {wording.when(first.landmark)}."
        )
    if report.subgroups and (groups := breakdowns.with_result(report.subgroups[0], "group")):
        column = wording.column_names.get("by")
        subgroups = counted(len(groups), "subgroup") + (f" of {column}" if column else "")
        yield f"{measures(report.subgroups)} also estimated in {subgroups}."
        if breakdowns.is_pooled(report):
            yield (
                "Subgroups were pooled by random-effects meta-analysis, with restricted maximum "
                f"likelihood and Hartung–Knapp intervals {methods.cite('meta-analysis')}."
            )


def _concordance(report: Results, methods: Methods) -> Iterator[str]:
    uno = report.concordance[0]
    model = uno.definitions.censoring
    own = f" (censoring model: {model})" if report._other_weights_for_c else ""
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
    model = judged[0].brier.definitions.censoring
    own = "" if model == report.definitions.censoring else f" (censoring model: {model})"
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
        "outcome on the complementary log-log of the risk, and the ICI, E50 and E90 "
        f"{methods.cite('ici')} from a restricted cubic spline of it."
    )


def _risk_groups(report: Results, methods: Methods) -> Iterator[str]:
    if not report.risk_groups:
        return
    yield risk_groups.cut_rule(report)
    yield risk_groups.risk_rule(report)
    test, ratios = "the log-rank test", "Cox regression"
    if report._analysed.has_competing:
        test, ratios = "Gray's test", "cause-specific Cox regression"
    ratios += ", within strata" * bool(report.definitions.within)
    spec = report._spec
    ratios += ", without the bootstrap" * isinstance(spec.inference, Bootstrap)
    compared = f"{test} and {ratios}" if spec.inference else ratios
    if spec.inference:
        yield "Intervals for these risks are on the log-log scale."
    yield f"The groups were compared by {compared}."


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


def on_inference(analysis: Analysis, follow_up: FollowUp, area: Estimates) -> Iterator[str]:
    inference, clustered = analysis.spec.inference, bool(analysis.study.cohort.subjects.cluster)
    if inference is None:
        yield "No confidence intervals or tests were computed."
        return
    unit = "clusters" if follow_up.clusters else "subjects"
    source = "influence functions" + f", summed within {unit}" * clustered
    if isinstance(inference, Bootstrap):
        source = f"{inference.replicates:,} bootstrap resamples of {unit} (seed {inference.seed})"
    fixed = analysis.holds_g_fixed(analysis.study.fit(0))
    model = "treat the censoring model as known" if fixed else "allow for estimating the weights"
    yield (
        f"Standard errors came from {source}, and {model}; {percent(area.level)} confidence "
        "intervals for the AUC are on the logit scale."
    )
    freedom = area._data_for("methods").freedom[:, np.isin(area.times, defined_times(area))]
    if (noisy := freedom < np.inf).any():
        where = "" if noisy.all() else " at some horizons"
        yield f"Intervals and tests for the AUC used Student's t{where}."
    if len(area.names) > 1:
        yield (
            "Scores were compared by paired two-sided Wald tests, with no adjustment for "
            "multiplicity."
        )

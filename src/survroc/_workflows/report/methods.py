"""The methods paragraph. It describes only what was run and gave a result, and cites only that."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from platform import python_version

import numpy as np

from survroc import __version__
from survroc._hazards.passing_on import LEAST_AT_RISK
from survroc._inference.bootstrap import Bootstrap
from survroc._results.estimates import Estimates
from survroc._results.follow_up import FollowUp
from survroc._workflows.report import breakdowns, cohort, sections
from survroc._workflows.report.blocks import Text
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
    """The sentences that all pages share. References are numbered in the order of first use."""

    def __init__(self, area: Estimates, follow_up: FollowUp, wording: Wording) -> None:
        self.area, self.follow_up, self.wording = area, follow_up, wording
        self.analysis, self.defined = area._ledger.analysis, defined_times(area)
        self.subjects = self.analysis.study.cohort.subjects
        self._cited: list[str] = []

    def paragraphs(self, sentences: Iterable[str]) -> list[Text]:
        """The references' numbers are text, since those of an HTML list are lost when pasted."""
        software = (
            f"Analyses used survroc {__version__} (Python {python_version()}, "
            f"NumPy {version('numpy')}, Numba {version('numba')})."
        )
        paragraph = Text(" ".join([*self._on_cohort(), *sentences, software]), "paste")
        references = (f"[{k}] {_REFERENCES[key]}" for k, key in enumerate(self._cited, 1))
        return [paragraph, *(Text(each, "reference") for each in references)]

    def cite(self, *keys: str) -> str:
        self._cited += [key for key in keys if key not in self._cited]
        return f"[{', '.join(str(self._cited.index(key) + 1) for key in keys)}]"

    @property
    def needs_weights(self) -> bool:
        last = np.inf if self.area.definitions.landmarks else self.defined[-1]
        return self.follow_up.is_censored_by(last)

    def _on_cohort(self) -> Iterator[str]:
        follow_up, wording = self.follow_up, self.wording
        yield f"We assessed {and_list(self.area.names)} in {cohort.subjects(follow_up)}."
        yield from cohort.exclusions(follow_up, wording)
        if follow_up.has_competing:
            yield f"The event of interest was {wording.event}, with {wording.competing} competing."
        method = f"the reverse Kaplan–Meier method {self.cite('follow-up')}"
        yield f"Median follow-up, by {method}, was {cohort.median(follow_up, wording)}."

    def on_auc(self) -> Iterator[str]:
        area, wording, defined = self.area, self.wording, self.defined
        if not defined:
            yield "The data supported none of the horizons, so no AUC was estimated."
            return
        mean = ", and by its trapezoidal mean over those horizons" * (len(defined) > 1)
        yield (
            "Discrimination was measured by the area under the time-dependent ROC curve (AUC) at "
            f"{wording.when(*defined)}{mean}."
        )
        kind, timing = "cumulative", "at or before the horizon"
        if area.kernel:
            widths = np.broadcast_to(np.array(area.bandwidth, float), area.times.shape)
            used = dict.fromkeys(float(f"{w:.4g}") for w in widths[np.isin(area.times, defined)])
            width = f"bandwidth{'s' * (len(used) > 1)} {wording.span(*used)}"
            window = f"{area.kernel.capitalize()} kernel, {width}"
            kind, timing = "incident", f"near the horizon, weighted by their distance ({window})"
        yield f"Cases were {kind} {self.cite(kind)}: subjects with {wording.event} {timing}."
        controls = "Controls were event-free at the horizon"
        if not self.follow_up.has_competing:
            yield f"{controls}."
        elif self.analysis.spec.controls != "event_free":
            yield f"{controls}, or had a competing event by then {self.cite('competing')}."
        else:
            yield (
                f"{controls}; those with a competing event by then were left out "
                f"{self.cite('competing')}. That choice affects only the AUC, ROC curves and "
                "accuracy at thresholds: all other measures count subjects with a competing event "
                "as non-cases."
            )
        if self.follow_up.surv.entry is not None:
            yield "Entry was delayed: subjects counted as at risk only after they had entered."
        yield self._on_censoring()
        yield from self._on_design()

    def _on_censoring(self) -> str:
        """Uno's estimator has one curve for everyone, so conditional weights cite other work."""
        model, scores = self.area.definitions.censoring, self.analysis.spec.censoring._traits.scores
        if not self.needs_weights:
            return "Nobody was censored before the horizons, so censoring needed no weights."
        opening = "Censoring was handled by inverse probability of censoring weights"
        if scores != "each" or self.analysis.study.cohort.is_start_stop:
            work = "conditional" if scores == "together" else "ipcw"
            return f"{opening} {self.cite(work)} (censoring model: {model})."
        adapted = self.analysis.study.censoring._adapted()
        return (
            f"{opening} conditional on the score {self.cite('conditional', 'grouped')}: "
            f"{model.removesuffix(adapted)}. Each score had its own groups, in which a censored "
            "subject's weight passed to those still at risk, and a group with fewer than "
            f"{LEAST_AT_RISK} at risk joined its smaller neighbour, by a rule that is survroc's "
            f"own. {self.wording.sentence(adapted.removeprefix('; '))}"
        ).rstrip()

    def _on_design(self) -> Iterator[str]:
        reverse = self.wording.lower_is_worse
        lower = f", except for {and_list(reverse)}" if reverse else ""
        yield f"Higher scores meant higher risk{lower}, and tied pairs counted one half."
        if self.subjects.weight is not None:
            yield "Estimates were weighted by sampling weights, and counts and follow-up were not."
        if folds := self.subjects.folds:
            yield f"Pairs were compared within each of {folds.count:,} folds, which were averaged."
        if within := self.subjects.within:
            yield (
                f"Subjects were compared only within {self.wording.strata} ({within.count:,} in "
                f"all); the AUC averaged these by their cases {self.cite('within')}, while "
                "concordance pools their pairs."
            )

    def on_concordance(self, results: Mapping[str, Estimates], *times: float) -> str:
        names = and_list(
            f"{name} {self.cite('concordance')}{self.other_model(each)}" if "Uno" in name else name
            for name, each in results.items()
        )
        if self.follow_up.has_competing:
            names += f", in Wolbers' form for competing risks {self.cite('wolbers')}"
        return f"Concordance up to {self.wording.when(*times)} was measured by {names}."

    def other_model(self, result: Estimates) -> str:
        """A result's censoring model, unless the AUC's description covers it."""
        model, stated = result.definitions.censoring, self.area.definitions.censoring
        return "" if stated.startswith(model) else f" (censoring model: {model})"

    def on_calibration(self) -> str:
        return (
            "The calibration intercept and slope came from censoring-weighted regressions of the "
            "outcome on the complementary log-log of the risk. The ICI, E50 and E90 follow the "
            f"definitions of Austin and others {self.cite('ici')}, but our smooth curve was the "
            "same regression on a restricted cubic spline with three knots."
        )

    def on_inference(self, shown: list[Estimates]) -> Iterator[str]:
        analysis, inference = self.analysis, self.analysis.spec.inference
        if inference is None:
            yield "No confidence intervals or tests were computed."
            return
        unit = "clusters" if self.follow_up.clusters else "subjects"
        source = "influence functions" + f", summed within {unit}" * bool(self.subjects.cluster)
        if isinstance(inference, Bootstrap):
            source = f"{inference.replicates:,} bootstrap resamples of {unit}"
            source += f" (seed {inference.seed})"
        if self.needs_weights and analysis.holds_g_fixed(analysis.study.fit(0)):
            source += ", and treat the censoring model as known"
        elif self.needs_weights:
            source += ", and allow for estimating the weights"
        yield (
            f"Standard errors came from {source}; {percent(self.area.level)} confidence "
            "intervals for the AUC are on the logit scale."
        )
        used = dict.fromkeys(name for x in shown for name in x._data_for("methods").corrections())
        if used:
            yield f"Intervals had these small-sample corrections: {'; '.join(used)}."
        if len(self.area.names) > 1:
            tests = "paired two-sided Wald tests, with no adjustment for multiplicity"
            yield f"Scores were compared by {tests}."


class ReportMethods(Methods):
    """Those, and the sentences on a report's other sections."""

    def __init__(self, report: Results) -> None:
        super().__init__(report.auc, report._follow_up, report._wording)
        self.report = report

    def sentences(self) -> Iterator[str]:
        report = self.report
        yield from self.on_auc()
        if not self.defined:
            return
        if report._samples[0].surv._cohort is not None:
            yield "Subgroups were strata of the censoring model, since their follow-up differed."
        if report._marginal:
            yield f"We also give the AUC under marginal Kaplan–Meier weights {self.cite('ipcw')}."
        if len(report._samples) > 1:
            yield (
                f"Each of {len(report._samples):,} imputed data sets was analysed on its own, and "
                f"estimates were pooled by Rubin's rules {self.cite('imputation')}."
            )
        yield self.on_concordance({x.measure: x for x in report.concordance}, self.defined[-1])
        for part in (self._on_risks, self._on_risk_groups, self._on_breakdowns, self._on_cutoffs):
            yield from part()
        shown = [report.auc, *report.concordance, *report.subgroups, *report.landmarks]
        shown += (x for r in report.risks for x in (r.brier, r.calibration, r.net_benefit))
        yield from self.on_inference(shown)

    def _on_risks(self) -> Iterator[str]:
        judged = [each for each in self.report.risks if each.time in self.defined]
        if not judged:
            return
        horizons: dict[str, list[float]] = {}
        for each in judged:
            horizons.setdefault(and_list(each.brier.names), []).append(each.time)
        which = "; ".join(f"{names} at {self.wording.when(*at)}" for names, at in horizons.items())
        thresholds = and_list(dict.fromkeys(percent(each.threshold) for each in judged))
        yield (
            f"Predicted risks ({which}) were assessed by the Brier score {self.cite('brier')}, by "
            f"calibration, and by decision curves {self.cite('decision')} with net benefit "
            f"reported at a risk of {thresholds}{self.other_model(judged[0].brier)}."
        )
        yield self.on_calibration()

    def _on_risk_groups(self) -> Iterator[str]:
        report, inference = self.report, self.analysis.spec.inference
        if not (groups := report.risk_groups.values()):
            return
        yield sections.how_groups_were_made(report)
        competing, compared = report._analysed.has_competing, []
        if inference and any(np.isfinite(each.p_value).any() for each in groups):
            compared.append("Gray's test" if competing else "the log-rank test")
        if any(np.isfinite(each.hazard_ratios.estimate).any() for each in groups):
            compared.append(f"{'cause-specific ' * competing}Cox regression")
        if inference:
            yield "Intervals for these risks are on the log-log scale."
        if compared:
            how = ", within strata" * bool(report.definitions.within)
            how += ", with twice the variance for the folds" * bool(report.definitions.folds)
            how += ", without the bootstrap" * isinstance(inference, Bootstrap)
            yield f"The groups were compared by {and_list(compared)}{how}."

    def _on_breakdowns(self) -> Iterator[str]:
        report, wording = self.report, self.wording

        def measures(found: tuple[Estimates, ...]) -> str:
            return "The AUC, calibration and the Brier score were" if found[1:] else "The AUC was"

        if report._landmark is not None:
            score = "last score measured by then" if self.subjects.visits else "baseline score"
            yield (
                f"Horizons counted from a landmark {self.cite('landmarks')} at "
                f"{wording.when(report._landmark)}, which took the subjects still at risk with "
                f"their {score}."
            )
        if len(at := breakdowns.with_result(report.landmarks, "landmark")) > 1:
            yield f"{measures(report.landmarks)} estimated at landmarks of {wording.span(*at)}."
        if groups := breakdowns.with_result(report.subgroups, "group"):
            column = wording.column_names.get("by")
            subgroups = counted(len(groups), "subgroup") + (f" of {column}" if column else "")
            yield f"{measures(report.subgroups)} also estimated in {subgroups}."
        if breakdowns.is_pooled(report):
            yield (
                "Subgroups were pooled by random-effects meta-analysis, with restricted maximum "
                f"likelihood and Hartung–Knapp intervals {self.cite('meta-analysis')}."
            )

    def _on_cutoffs(self) -> Iterator[str]:
        found = self.report._thresholds
        if not found or not np.isfinite(found.cutoffs.threshold).any():
            return
        correction = "was not corrected for that choice"
        if bootstrap := found.bootstrap:
            resamples = f"{bootstrap.replicates:,} bootstrap resamples (seed {bootstrap.seed})"
            correction = f"was corrected for optimism by choosing again in {resamples}"
        yield (
            f"Cutoffs maximised Youden's index {self.cite('youden')}, with a score strictly beyond "
            f"the cutoff as positive; their accuracy {correction}."
        )

"""The methods paragraph. It describes only what this report did, and cites only that."""

import numpy as np

from survroc._inference.bootstrap import Bootstrap
from survroc._inference.reference import Student, uses_student
from survroc._workflows.report import answer, phrases
from survroc._workflows.report.contents import Contents

_REFERENCES = {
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
    "decision": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Med Decis Making. 2006;26:565–574.",
}


class _Citations(list[str]):
    """References, numbered in the order of their first use."""

    def __call__(self, key: str) -> str:
        if _REFERENCES[key] not in self:
            self.append(_REFERENCES[key])
        return f"[{self.index(_REFERENCES[key]) + 1}]"


def compose(report: Contents) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    cite = _Citations()
    parts = (_design, _weights, _inference, _cutoffs, _concordance, _risks)
    sentences = [each for part in parts for each in part(report, cite)]
    return " ".join([*sentences, f"Analyses used {report._versions}."]), list(cite)


def as_text(report: Contents) -> str:
    paragraph, references = compose(report)
    return "\n".join([paragraph, "", *(f"[{n}] {each}" for n, each in enumerate(references, 1))])


def _design(report: Contents, cite: _Citations) -> list[str]:
    stated, auc, unit = report.definitions, report.auc, report._wording.unit
    times = phrases.joined(f"{time:g}" for time in auc.times)
    horizons = "horizons of" if len(auc.times) > 1 else "a horizon of"
    sentences = [
        f"We assessed {phrases.joined(auc.names)} in {answer.cohort(report)} by time-dependent "
        f"ROC curves and the area under them (AUC) at {horizons} {f'{times} {unit}'.strip()}.",
        f"Cases were {stated.cases} {cite('incident' if stated.kernel else 'cumulative')}.",
    ]
    if stated.kernel:
        sentences.append(
            f"They were weighted by their distance from it ({stated.kernel.capitalize()} kernel, "
            f"bandwidth {f'{stated.bandwidth:.6g} {unit}'.strip()})."
        )
    source = f" {cite('competing')}" if report._analysis.study.cohort.has_competing else ""
    sentences.append(f"Controls were {stated.controls}{source}.")
    return [*sentences, _threshold_rule(report)]


def _threshold_rule(report: Contents) -> str:
    reverse = report.lower_is_worse
    below = reverse and f" (below it for {phrases.joined(reverse)}, where lower is worse)"
    return (
        f"A subject was positive if the score was strictly above the threshold{below or ''}, "
        "and tied pairs counted one half."
    )


def _weights(report: Contents, cite: _Citations) -> list[str]:
    stated, cohort = report.definitions, report._analysis.study.cohort
    sentences = [
        f"Censoring was handled by inverse probability of censoring weighting {cite('ipcw')} "
        f"(censoring model: {stated.censoring})."
    ]
    if cohort.weighted:
        sentences.append("Subjects also carried sampling weights.")
    if cohort.folds:
        sentences.append(
            f"Pairs were compared within each of {len(cohort.folds.levels)} folds, and the folds "
            "were averaged."
        )
    if report.integrated:
        sentences.append("The time-averaged AUC is the trapezoidal mean over the defined horizons.")
    return sentences


def _inference(report: Contents, cite: _Citations) -> list[str]:
    analysis = report._analysis
    inference, clustered = analysis.inference, analysis.study.cohort.cluster
    if inference is None:
        return ["No confidence intervals or tests were computed."]
    source = "influence functions" + ", summed within clusters" * bool(clustered)
    if isinstance(inference, Bootstrap):
        source = (
            f"{inference.replicates:,} bootstrap resamples of "
            f"{'clusters' if clustered else 'subjects'} (seed {inference.seed})"
        )
    fixed = analysis.holds_g_fixed(analysis.study.weighting(0).censoring)
    model = "treat the censoring model as known" if fixed else "allow for estimating the weights"
    sentences = [
        f"Standard errors came from {source}, and {model}; {100 * analysis.level:g}% confidence "
        "intervals are pointwise, on the logit scale for quantities between 0 and 1."
    ]
    if uses_student(analysis.study, compares_scores=True):
        sentences.append(
            "Intervals and tests used Student's t, with degrees of freedom from the effective "
            "number of cases or controls, less the number of any folds, or from that of clusters."
        )
    elif _student_somewhere(report):
        sentences.append("At horizons with very few cases or controls, they used Student's t.")
    if report.contrasts:
        sentences.append(
            "Scores were compared by paired two-sided Wald tests, with no adjustment for "
            "multiplicity."
        )
    return sentences


def _student_somewhere(report: Contents) -> bool:
    """Where the normal law serves, the degrees of freedom are more than any cohort could give."""
    assert report.auc._source
    analysis, estimation = report.auc._source
    law, defined = estimation.reference, np.isin(report.auc.times, report._defined)
    size = analysis.study.cohort.size
    return isinstance(law, Student) and bool((law.freedom[defined] <= size).any())


def _cutoffs(report: Contents, cite: _Citations) -> list[str]:
    if not any(panel.cutoff for panel in report._panels):
        return []
    bootstrap = report._cutoff_bootstrap
    correction = "was not corrected for that choice"
    if bootstrap:
        correction = (
            f"was corrected for optimism by choosing again in {bootstrap.replicates:,} bootstrap "
            f"resamples (seed {bootstrap.seed})"
        )
    return [f"Cutoffs maximised Youden's index {cite('youden')}; their accuracy {correction}."]


def _concordance(report: Contents, cite: _Citations) -> list[str]:
    if not report.concordance:
        return []
    uno = report.concordance[0]
    model = uno.definitions.censoring
    own = "" if model == report.definitions.censoring else f" with {model} weights"
    return [
        f"Concordance up to {report._when(uno.times[0])} was measured by Uno's C "
        f"{cite('concordance')}{own} and by Harrell's C."
    ]


def _risks(report: Contents, cite: _Citations) -> list[str]:
    if not report.risks:
        return []
    which = "; ".join(
        f"{phrases.joined(each.brier.names)} at {report._when(each.time)}" for each in report.risks
    )
    return [
        f"Predicted risks ({which}) were compared with the cumulative incidence by the Brier "
        f"score {cite('brier')}, calibration plots and decision curves {cite('decision')}, under "
        "the same censoring model."
    ]

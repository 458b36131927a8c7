"""The page of a `cross_validate` result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._inference.analysis import Analysis
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._workflows.report import build, charts, methods, summary
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.curves import shown_curves
from survroc._workflows.report.methods import Methods
from survroc._workflows.report.page import (
    Block,
    Chart,
    Gallery,
    Page,
    PageTable,
    Section,
    TableCell,
    Text,
)
from survroc._workflows.report.results import main_time
from survroc._workflows.report.summary import Compared, compare
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    defined_times,
    number,
    percent,
    values,
)
from survroc._workflows.validation.calibration import CalibrationEstimates

if TYPE_CHECKING:
    from survroc._workflows.validation.result import CrossValidation

# More folds than this are too small to be judged one by one, and could describe single subjects.
_MOST_FOLDS, _LEAST_PER_FOLD = 20, 10


@dataclass(frozen=True, eq=False, repr=False)
class ValidationReport(Page):
    """The page of a cross-validation, with `save`, `to_html`, `export` and `methods`."""

    _result: "CrossValidation"
    _follow_up: FollowUp

    @classmethod
    def _of(cls, result: "CrossValidation", *words: Any) -> Self:
        """`words` are the user's own, as `read_wording` takes them."""
        if "auc" not in result.measures:
            raise ValueError("Call `report` on the whole result, and not on one of its measures.")
        analysis = _first_repeat(result)
        if analysis.labels:
            text = (
                "The page is about one whole cohort. Leave out {@by}, or print this result for "
                "each group's figures."
            )
            raise ValueError(Message("page_of_groups", text))
        build.check_size(len(analysis.names), len(analysis.times))
        subjects = analysis.study.cohort.subjects
        return cls(result, FollowUp.of(subjects, build.read_wording(subjects.surv, *words)))

    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""
        return self._methods().as_text()

    def __repr__(self) -> str:
        return f"ValidationReport({self._title()!r}): write it with save(path) or export(directory)"

    @property
    def _wording(self) -> Wording:
        return self._follow_up.wording

    @property
    def _area(self) -> Estimates:
        return self._result.out_of_fold

    @property
    def _level(self) -> str:
        return percent(self._area.level) if _first_repeat(self._result).spec.inference else ""

    def _title(self) -> str:
        return self._wording.title or "Cross-validation"

    def _sections(self) -> list[Section]:
        table = summary.table(list(self._compared()), self._area.names, self._wording, self._level)
        out_of_fold = Text("Every figure here is for subjects that the model was not fitted on.")
        found = [
            Section("answer", "", self._opening()),
            self._follow_up.section(),
            Section("summary", "Summary", [out_of_fold, *table]),
        ]
        if defined_times(self._area):
            found += [self._optimism(), *self._folds(), self._roc(), *self._calibration()]
        return [*found, self._methods().section()]

    def _opening(self) -> list[Text]:
        area, wording, blocks = self._area, self._wording, self._follow_up.opening()
        time = main_time(area)
        if time is None:
            return [*blocks, Text(summary.NO_AUC, "headline")]
        blocks += summary.cautions([values(area, time=time)], wording)
        if self._level and len(self._result.folds) == 1:
            text = (
                "With one repeat, the intervals leave out the sampling of training sets, so they "
                "are too narrow for a model that changes much between folds."
            )
            blocks.append(Text(text, "caution", "Caution."))
        start = f"Out of fold at {wording.when(time)}"
        return [*blocks, Text(summary.headline(start, area, time, wording), "headline")]

    def _compared(self) -> Iterator[Compared]:
        result, wording = self._result, self._wording
        yield from (
            row._replace(measure="AUC") if row.measure == self._area.measure else row
            for row in summary.compare_aucs(self._area, wording)
        )
        for time in defined_times(self._area):
            when = wording.when(time)
            if "concordance" in result:
                row = compare(
                    "Discrimination", result["concordance"].out_of_fold, f"up to {when}", time=time
                )
                yield row._replace(measure="Uno's C")
            if "calibration" in result:
                for measure, title in summary.CALIBRATION.items():
                    found = values(result["calibration"].out_of_fold, time=time, measure=measure)
                    yield Compared("Calibration", title, (f"at {when}",), found, {})
            if "brier" in result:
                brier = result["brier"].out_of_fold
                assert isinstance(brier, BrierEstimates)
                row = compare("Overall accuracy", brier, f"at {when}", time=time)
                yield row._replace(measure="Brier score")
                yield row._replace(
                    measure="IPA", values=values(brier.ipa(), time=time), differences={}
                )
        if "brier" in result:
            brier_scores = result["brier"].out_of_fold
            yield from summary.time_average(
                "Overall accuracy", "Integrated Brier score", brier_scores, wording
            )

    def _optimism(self) -> Section:
        result, wording = self._result, self._wording
        shown = {"Out of fold": self._area, "Apparent": result.apparent}
        shown |= {"Bootstrap-corrected": result.corrected} if result.corrected else {}
        plain = {"Optimism": result.optimism}
        plain |= {"SD over repeats": result.spread} if len(result.folds) > 1 else {}
        parts = {}
        for time in defined_times(self._area):
            h = result.times.tolist().index(time)
            found = [values(each, time=time) for each in shown.values()]
            parts[f"At {wording.when(time)}"] = [
                summary.with_shared_note(
                    [
                        TableCell(name),
                        *(wording.cell(each[name]) for each in found),
                        *(TableCell(number(each[k, h])) for each in plain.values()),
                    ]
                )
                for k, name in enumerate(self._area.names)
            ]
        about = Text(
            "The apparent AUC is that of each model fitted on all subjects and judged on the same "
            "ones. Optimism is how far it exceeds the out-of-fold AUC, which is the one to report."
        )
        caption = "Out-of-fold against apparent AUC"
        table = PageTable("optimism", caption, ["Model", *shown, *plain], parts, "Horizon")
        return Section("optimism", "Optimism", [about, table])

    def _folds(self) -> list[Section]:
        sizes, time = np.bincount(self._result.folds[0]), main_time(self._area)
        if len(sizes) > _MOST_FOLDS or sizes.min() < _LEAST_PER_FOLD or time is None:
            return []
        per_fold, wording, names = self._result.per_fold(), self._wording, self._area.names
        found = [values(per_fold, key="group", score=name, time=time) for name in names]
        rows = [
            summary.with_shared_note(
                [TableCell(f"Fold {fold}"), *(wording.cell(each[fold]) for each in found)]
            )
            for fold in found[0]
        ]
        caption = f"AUC at {wording.when(time)} in each fold{self._of_first_repeat}"
        return [
            Section("folds", "Folds", [PageTable("folds", caption, ["Fold", *names], {"": rows})])
        ]

    @property
    def _of_first_repeat(self) -> str:
        return " of the first repeat" * (len(self._result.folds) > 1)

    def _roc(self) -> Section:
        analysis, wording, figures = _first_repeat(self._result), self._wording, []
        for time in defined_times(self._area):
            h = analysis.times.tolist().index(time)
            views = (analysis.view([k], [h]) for k in range(len(analysis.names)))
            curves = [shown_curves([view.using(inference=None)], 1, None)[0] for view in views]
            title = f"Out-of-fold AUC at {wording.when(time)}"
            figure = charts.roc(curves, values(self._area, time=time), title)
            figures.append(Chart(f"roc-{time:.7g}", f"ROC at {wording.when(time)}", figure))
        about = (
            f"Each curve is the mean over the folds{self._of_first_repeat}, and the dotted "
            "diagonal is chance. The AUCs are those of the summary."
        )
        return Section("roc", "ROC curves", [Text(about), Gallery(figures)])

    def _calibration(self) -> list[Section]:
        if "calibration" not in self._result:
            return []
        fits = self._result["calibration"].out_of_fold
        assert isinstance(fits, CalibrationEstimates)
        figures = [
            charts.calibration(fits.at(time), time, self._area.names, self._wording)
            for time in defined_times(self._area)
        ]
        about = (
            "These are the out-of-fold risks. Dots are groups of subjects by "
            "predicted risk, the line is a smooth, and the diagonal is perfect."
        )
        blocks: list[Block] = [Text(about), Gallery(figures)]
        return [Section("risks", "Calibration", blocks)]

    def _methods(self) -> Methods:
        result, wording, text = self._result, self._wording, Methods()
        analysis, repeats = _first_repeat(result), len(result.folds)
        text.sentences += methods.on_cohort(self._follow_up, self._area.names, text)
        splits = result._plan.description
        count, groups, seed = map(splits.fields.get, ("count", "groups", "seed"))
        drawn = "given beforehand"
        if splits.code == "drawn_folds":
            whole = f", with each of {groups:,} groups kept whole" if groups else ""
            drawn = f"stratified by event status{whole} (seed {seed})"
        text.sentences.append(
            f"Each model was refitted in {count}-fold cross-validation"
            f"{f', repeated {repeats:,} times,' * (repeats > 1)} and judged on the subjects held "
            f"out. Folds were {drawn}."
        )
        text.sentences += map(wording.sentence, getattr(self._area.definitions, "fitting", ()))
        text.sentences += methods.on_auc(self._follow_up, self._area, analysis.spec, text)
        if not defined_times(self._area):
            return text
        text.sentences += methods.on_design(analysis, wording, text)
        others = {"concordance": "Uno's C", "brier": "the Brier score"}
        if also := [f"{others[m]} {text.cite(m)}" for m in others if m in result]:
            text.sentences.append(f"The same fits gave {and_list(also)} at those horizons.")
        if "calibration" in result:
            text.sentences.append(methods.on_calibration(text))
        text.sentences += methods.on_inference(analysis, self._follow_up, self._area)
        if repeats > 1:
            factor = result._plan.between_factor
            added = (
                f", and their variances added {factor:.2g} times that between repeats; upper "
                "limits for discrimination were raised to allow for the smaller training sets"
            )
            text.sentences.append(
                f"Estimates were averaged over the repeats{added * bool(self._level)}."
            )
        if result.corrected:
            text.sentences.append("The apparent AUC was also corrected by the .632+ bootstrap.")
        return text


def _first_repeat(result: "CrossValidation") -> Analysis:
    return result._repeats[0].analysis

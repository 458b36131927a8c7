"""The page of a `cross_validate` result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from survroc._base.messages import bad_value
from survroc._results.roc import RocCurves
from survroc._workflows.report import build, methods, summary
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.page import (
    Blocks,
    Chart,
    Gallery,
    Page,
    PageTable,
    Section,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import main_time
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    defined_times,
    has_limits,
    number,
    p_value,
    percent,
    rows,
)

_CONCORDANCES = {"concordance": "Uno's C", "harrell": "Harrell's C", "antolini": "Antolini's C"}
_TITLES = {"auc": "AUC", **_CONCORDANCES, "brier": "Brier score", **summary.CALIBRATION}
# More folds than this are too small to be judged one by one, and could describe single subjects.
_MOST_FOLDS, _LEAST_PER_FOLD = 20, 10


@dataclass(frozen=True, eq=False, repr=False)
class ValidationReport(Page):
    """The page of a cross-validation, with `save`, `to_html`, `export` and `methods`."""

    _result: Any  # A `CrossValidation`, whose module imports this one.
    # Each measure's out-of-fold result, with the unit of time that the page was given.
    _measures: dict[str, Any]
    _follow_up: FollowUp
    _wording: Wording

    @classmethod
    def _of(cls, result: Any, *words: Any) -> Self:
        """`words` are the user's own, as `read_wording` takes them."""
        if "auc" not in result.measures:
            raise ValueError("Call `report` on the whole result, and not on one of its measures.")
        analysis = result.out_of_fold._ledger.analysis
        if analysis.labels:
            raise bad_value(
                "The page is about one whole cohort. Leave out {@by}, or print this result for "
                "each group's figures."
            )
        build.check_size(len(analysis.names), len(analysis.times))
        subjects, measures = analysis.study.cohort.subjects, {}
        wording = build.read_wording(subjects.surv, *words)
        for name in result.measures:
            own = result[name].out_of_fold
            stated = replace(own.definitions, unit=wording.unit or None)
            measures[name] = replace(own, definitions=stated)
        return cls(result, measures, FollowUp.of(subjects, wording), wording)

    def __repr__(self) -> str:
        return f"ValidationReport({self._title()!r}): write it with save(path) or export(directory)"

    def _title(self) -> str:
        return self._wording.title or "Cross-validation"

    def _sections(self) -> list[Section]:
        area, wording = self._measures["auc"], self._wording
        top, details = [summary.NO_AUC], []
        if (time := main_time(area)) is not None:
            headline = summary.headline(f"Out of fold at {wording.when(time)}", area, time, wording)
            top = [*summary.cautions(rows(area, time=time), wording), Text(headline, "headline")]
            details = [
                Section("optimism", "Optimism", self._optimism(defined_times(area))),
                Section("folds", "Folds", self._folds(time)),
                Section("roc", "Curves", self._curves()),
            ]
        return [
            Section("answer", "", [*self._follow_up.opening(), *top]),
            Section("cohort", "Cohort", self._follow_up.section()),
            Section("summary", "Summary", self._summary()),
            *details,
            Section("methods", "Methods", self._methods()),
        ]

    def _summary(self) -> Blocks:
        found = self._measures
        table = summary.Summary("Out-of-fold performance", found["auc"], self._wording)
        for time in defined_times(found["auc"]):
            for name in filter(found.__contains__, _CONCORDANCES):
                table.compare(summary.DISCRIMINATION, _TITLES[name], found[name], time)
            if "calibration" in found:
                table.calibration(found["calibration"], time)
            if "brier" in found:
                table.brier(found["brier"], time)
        if "brier" in found:
            table.time_average(summary.ACCURACY, "Integrated Brier score", found["brier"])
        return table.blocks()

    def _optimism(self, times: list[float]) -> Blocks:
        result, wording = self._result, self._wording
        # Each column's header, and the attribute of a measure's result that fills it.
        estimates = {"Out of fold": "out_of_fold", "Apparent": "apparent"}
        numbers = {"Optimism": "optimism"}
        optimism = "Optimism is that minus the out-of-fold value, which is the one to report."
        if result.corrected:
            estimates["Bootstrap-corrected"] = "corrected"
            numbers = {"Cross-validation optimism": "optimism"}
            numbers["Bootstrap optimism"] = "bootstrap_optimism"
            optimism = (
                "Cross-validation optimism is that minus the out-of-fold value, which is the one "
                "to report. Bootstrap optimism is the apparent minus the bootstrap-corrected value."
            )
        if len(result.folds) > 1:
            numbers["SD over repeats"] = "spread"
        yield Text(
            "An apparent value is that of each model fitted on all subjects and judged on the same "
            f"ones. {optimism}"
        )
        area = result.apparent._where(time=times)
        caption = wording.caption("Out-of-fold against apparent performance", area)
        header = [
            "Measure",
            *estimates,
            *numbers,
            *["Permutation p-value"] * bool(result.permutations),
        ]
        table = PageTable("optimism", caption, header, "Horizon")
        for measure in result.measures:
            own = result[measure]
            # A decision curve shows every threshold, so about ten are enough here.
            thresholds = np.unique(own.labels.get("threshold", []))
            step = 1 + len(thresholds) // 10
            wanted = {"time": times, "threshold": thresholds[step - 1 :: step]}
            columns = (rows(getattr(own, name), **wanted) for name in estimates.values())
            for row, *found in zip(rows(own, **wanted), *columns, strict=True):
                title = _TITLES.get(row.get("measure", measure))
                title = title or f"Net benefit at a risk of {percent(row['threshold'])}"
                title += " over follow-up" * (measure == "over_follow_up")
                cells = wording.line(TableCell(title, (f"({row['score']})",)), found)
                plain = [number(row[name]) for name in numbers.values()]
                if result.permutations:
                    plain.append(p_value(row["p_value"]))
                table.add(*cells, *plain, part=f"At {wording.when(row['time'])}")
        yield table

    def _folds(self, time: float) -> Blocks:
        result, wording = self._result, self._wording
        sizes = np.bincount(result.folds[0])
        if len(sizes) > _MOST_FOLDS or sizes.min() < _LEAST_PER_FOLD:
            needs = f"at most {_MOST_FOLDS} folds, of {_LEAST_PER_FOLD} subjects or more"
            return [absent(f"a table needs {needs}")]
        per_fold = result.per_fold()._where(time=time)
        title = "AUC in each fold" + " of the first repeat" * (len(result.folds) > 1)
        table = PageTable("folds", wording.caption(title, per_fold), ["Held out", *result.names])
        for fold in dict.fromkeys(per_fold.labels["group"]):
            heading = TableCell(str(fold) if result._plan.names else f"Fold {fold}")
            table.add(*wording.line(heading, rows(per_fold, group=fold)))
        return [table]

    def _curves(self) -> Blocks:
        found, area = self._measures, self._measures["auc"]
        figures: list[Chart] = []
        for time in defined_times(area):
            curves = {"roc": RocCurves._from(area)._where(time=time)}
            if "calibration" in found:
                curves["calibration"] = found["calibration"].at(time)
            if "net_benefit" in found:
                curves["decision-curve"] = found["net_benefit"]._where(time=time)
            figures += (chart(f"{key}-{time:.7g}", x, area.names) for key, x in curves.items())
        about = "These are of the out-of-fold predictions, over all folds and repeats."
        return [Text(about), Gallery(figures)]

    def _methods(self) -> list[Text]:
        text = methods.Methods(self._measures["auc"], self._follow_up)
        return text.paragraphs(self._sentences(text))

    def _sentences(self, text: methods.Methods) -> Iterator[str]:
        result, area, repeats = self._result, text.area, len(self._result.folds)
        yield from methods.on_cohort(text)
        splits = result._plan.description
        count, groups, seed = map(splits.fields.get, ("count", "groups", "seed"))
        drawn = "given beforehand"
        if result._plan.names:
            drawn = "the groups, each left out in turn"
        elif splits.code == "drawn_folds":
            whole = f", with each of {groups:,} groups kept whole" if groups else ""
            drawn = f"stratified by event status{whole} (seed {seed})"
        yield (
            f"Each model was refitted in {count}-fold cross-validation"
            f"{f', repeated {repeats:,} times,' * (repeats > 1)} and judged on the subjects held "
            f"out. Folds were {drawn}."
        )
        yield from map(self._wording.sentence, getattr(area.definitions, "fitting", ()))
        yield from methods.on_auc(text)
        if not defined_times(area):
            return
        yield from methods.on_design(text)
        if names := [_TITLES[name] for name in _CONCORDANCES if name in result]:
            source = f" {text.cite('concordance')}" if "concordance" in result else ""
            pairs = methods.on_competing_pairs(self._follow_up, text)
            yield f"Concordance was measured by {and_list(names)}{source}{pairs}."
        others = {"brier": ("the Brier score", "brier"), "net_benefit": ("net benefit", "decision")}
        if also := [f"{name} {text.cite(key)}" for m, (name, key) in others.items() if m in result]:
            yield f"The same fits gave {and_list(also)} at those horizons."
        if "calibration" in result:
            yield methods.on_calibration(text)
        yield from methods.on_inference(text, list(self._measures.values()))
        if result._plan.distinct > 1:
            factor = result._plan.between_factor
            added = (
                f", and their variances added {factor:.2g} times that between repeats; upper "
                "limits for discrimination were raised to allow for the smaller training sets"
            )
            yield f"Estimates were averaged over the repeats{added * has_limits(area)}."
        if result.corrected:
            rule = "Harrell's" if result.correction == "harrell" else "the .632+"
            yield f"Apparent values were also corrected by {rule} bootstrap."
        if result.permutations:
            yield (
                f"A permutation test {text.cite('permutation')} repeated the whole "
                f"cross-validation on {result.permutations:,} shuffles of the outcomes."
            )

"""The page of a `cross_validate` result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from survroc._base.messages import bad_value
from survroc._results.follow_up import FollowUp
from survroc._results.roc import RocCurves
from survroc._workflows.report import cohort, summary
from survroc._workflows.report.blocks import Cell, Section, Text, rows
from survroc._workflows.report.evaluate import check_size
from survroc._workflows.report.methods import Methods
from survroc._workflows.report.page import Contents, Page
from survroc._workflows.report.results import main_time
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    defined_times,
    has_limits,
    number,
    p_value,
    percent,
)

_CONCORDANCES = {"concordance": "Uno's C", "harrell": "Harrell's C", "antolini": "Antolini's C"}
_TITLES = {"auc": "AUC", **_CONCORDANCES, "brier": "Brier score", **summary.CALIBRATION}
# More folds than this are too small to be judged one by one, and could describe single subjects.
_MOST_FOLDS, _LEAST_PER_FOLD = 20, 10


class ValidationReport(Page):
    """The page of a cross-validation, with `save`, `to_html`, `export` and `methods`."""

    _default_title = "Cross-validation"

    def __init__(self, result: Any, *words: Any) -> None:
        """`result` is a `CrossValidation`, and `words` are the user's own, for `Wording`."""
        if "auc" not in result.measures:
            raise ValueError("Call `report` on the whole result, and not on one of its measures.")
        analysis = result.out_of_fold._ledger.analysis
        if analysis.labels:
            raise bad_value(
                "The page is about one whole cohort. Leave out {@by}, or print this result for "
                "each group's figures."
            )
        check_size(len(analysis.names), len(analysis.times))
        self._result, subjects = result, analysis.study.cohort.subjects
        self._wording = Wording(subjects.surv, analysis.names, *words)
        self._follow_up = FollowUp.of(subjects)
        # Each measure's out-of-fold result, with the unit of time that the page was given.
        self._measures = {}
        for name in result.measures:
            own = result[name].out_of_fold
            stated = replace(own.definitions, unit=self._wording.unit or None)
            self._measures[name] = replace(own, definitions=stated)

    def __repr__(self) -> str:
        return f"ValidationReport({self._title()!r}): write it with save(path) or export(directory)"

    def _contents(self) -> Contents:
        details = [
            ("optimism", "Optimism", self._optimism),
            ("folds", "Folds", self._folds),
            ("roc", "Curves", self._curves),
        ]
        return [
            ("answer", "", self._answer),
            ("cohort", "Cohort", partial(cohort.fill, self._follow_up)),
            ("summary", "Summary", self._summary),
            *(details if defined_times(self._measures["auc"]) else ()),
            ("methods", "Methods", lambda section: section.blocks.extend(self._methods())),
        ]

    def _answer(self, section: Section) -> None:
        cohort.opening(self._follow_up, section)
        area = self._measures["auc"]
        if (time := main_time(area)) is None:
            return section.text(summary.NO_AUC, "headline")
        summary.cautions(section, rows(area, time=time))
        start = f"Out of fold at {self._wording.when(time)}"
        section.text(summary.headline(start, area, time, self._wording), "headline")

    def _summary(self, section: Section) -> None:
        found = self._measures
        table = summary.Summary(section, "Out-of-fold performance", found["auc"])
        for time in defined_times(found["auc"]):
            for name in filter(found.__contains__, _CONCORDANCES):
                table.compare(summary.DISCRIMINATION, _TITLES[name], found[name], time)
            if "calibration" in found:
                table.calibration(found["calibration"], time)
            if "brier" in found:
                table.brier(found["brier"], time)
        if "brier" in found:
            table.time_average(summary.ACCURACY, "Integrated Brier score", found["brier"])
        section.text(table.key(), "quiet")

    def _optimism(self, section: Section) -> None:
        result, times = self._result, defined_times(self._measures["auc"])
        # Each column's header, and the attribute of a measure's result that fills it.
        estimates = {"Out of fold": "out_of_fold", "Apparent": "apparent"}
        numbers = {"Cross-validation optimism": "optimism"}
        about = (
            "An apparent value is that of each model fitted on all subjects and judged on the same "
            "ones. Cross-validation optimism is that minus the out-of-fold value, which is the one "
            "to report."
        )
        if result.corrected:
            estimates["Bootstrap-corrected"] = "corrected"
            numbers["Bootstrap optimism"] = "bootstrap_optimism"
            about += " Bootstrap optimism is the apparent minus the bootstrap-corrected value."
        if len(result.folds) > 1:
            numbers["SD over repeats"] = "spread"
        section.text(about)
        header = ["Measure", *estimates, *numbers]
        header += ["Permutation p-value"] * bool(result.permutations)
        title = "Out-of-fold against apparent performance"
        table = section.table("optimism", title, result.apparent._where(time=times), header)
        for time, measure in product(times, result.measures):
            own = result[measure]
            # A decision curve shows every threshold, so about ten are enough here.
            thresholds = np.unique(own.labels.get("threshold", []))
            step = 1 + len(thresholds) // 10
            wanted = {"time": time, "threshold": thresholds[step - 1 :: step]}
            columns = (rows(getattr(own, name), **wanted) for name in estimates.values())
            for row, *found in zip(rows(own, **wanted), *columns, strict=True):
                title = _TITLES.get(row.get("measure", measure), "")
                title = title or f"Net benefit at a risk of {percent(row['threshold'])}"
                title += " over follow-up" * (measure == "over_follow_up")
                decimals = summary.decimals_for(title, (each["estimate"] for each in found))
                plain = [number(row[name], decimals) for name in numbers.values()]
                if result.permutations:
                    plain.append(p_value(row["p_value"]))
                heading = Cell(title, (f"({row['score']})",))
                table.add(heading, *found, *plain, under=time, decimals=decimals)

    def _folds(self, section: Section) -> None:
        result, sizes = self._result, np.bincount(self._result.folds[0])
        if len(sizes) > _MOST_FOLDS or sizes.min() < _LEAST_PER_FOLD:
            needs = f"at most {_MOST_FOLDS} folds, of {_LEAST_PER_FOLD} subjects or more"
            return section.absent(f"a table needs {needs}")
        per_fold = result.per_fold()._where(time=main_time(result.out_of_fold))
        title = "AUC in each fold" + " of the first repeat" * (len(result.folds) > 1)
        table = section.table("folds", title, per_fold, ["Held out", *result.names])
        for fold in dict.fromkeys(per_fold.labels["group"]):
            name = str(fold) if result._plan.names else f"Fold {fold}"
            table.add(name, *rows(per_fold, group=fold))

    def _curves(self, section: Section) -> None:
        section.text("These are of the out-of-fold predictions, over all folds and repeats.")
        found = self._measures
        for time in defined_times(found["auc"]):
            section.plot(f"roc-{time:.7g}", RocCurves._from(found["auc"]), time=time)
            if "calibration" in found:
                section.plot(f"calibration-{time:.7g}", found["calibration"].at(time))
            if "net_benefit" in found:
                section.plot(f"decision-curve-{time:.7g}", found["net_benefit"], time=time)

    def _methods(self) -> list[Text]:
        text = Methods(self._measures["auc"], self._follow_up, self._wording)
        return text.paragraphs(self._sentences(text))

    def _sentences(self, text: Methods) -> Iterator[str]:
        result, plan, repeats = self._result, self._result._plan, len(self._result.folds)
        count, groups, seed = map(plan.description.fields.get, ("count", "groups", "seed"))
        drawn = "given beforehand"
        if plan.names:
            drawn = "the groups, each left out in turn"
        elif plan.description.code == "drawn_folds":
            whole = f", with each of {groups:,} groups kept whole" if groups else ""
            drawn = f"stratified by event status{whole} (seed {seed})"
        yield (
            f"Each model was refitted in {count}-fold cross-validation"
            f"{f', repeated {repeats:,} times,' * (repeats > 1)} and judged on the subjects held "
            f"out. Folds were {drawn}."
        )
        yield from map(text.wording.sentence, result.definitions.fitting)
        yield from text.on_auc()
        if not text.defined:
            return
        if pairs := {title: result[m] for m, title in _CONCORDANCES.items() if m in result}:
            yield text.on_concordance(pairs, *text.defined)
        others = {"brier": ("the Brier score", "brier"), "net_benefit": ("net benefit", "decision")}
        if also := [f"{name} {text.cite(key)}" for m, (name, key) in others.items() if m in result]:
            yield f"The same fits gave {and_list(also)} at those horizons."
        if "calibration" in result:
            yield text.on_calibration()
        yield from text.on_inference(list(self._measures.values()))
        if plan.distinct > 1:
            pooling = result.definitions.pooling if has_limits(result) else "the repeats' mean"
            yield f"Estimates were {pooling}."
        if result.corrected:
            rule = "Harrell's" if result.correction == "harrell" else "the .632+"
            yield f"Apparent values were also corrected by {rule} bootstrap."
        if result.permutations:
            yield (
                f"A permutation test {text.cite('permutation')} repeated the whole "
                f"cross-validation on {result.permutations:,} shuffles of the outcomes."
            )

"""`survroc demo`."""

import os
from itertools import count
from pathlib import Path

import click

import survroc as sr
from survroc._cli.options import OUTPUT_FOLDER, command, option

_HORIZONS = (180, 365, 540)
_SCREEN_DPI = 150
_ABOUT = (
    "Survival of 228 people with advanced lung cancer (North Central Cancer Treatment Group, from "
    "the R package survival). The score is a Cox model on age and sex, fitted to the same people."
)


@command("demo", "demo --out example", heading="Output", files=None, groups=())
@option(
    "--out DIR",
    "The folder for the figure and the report, by default the working one.",
    type=OUTPUT_FOLDER,
    default=".",
)
def demo(out: Path) -> None:
    """A worked example, with a figure and a report.

    The data are the lung cancer cohort. No file is replaced: a name that is taken gets a number.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"Cannot make --out {str(out)!r}: {error.strerror}.") from error

    from survroc._cli import output
    from survroc._results import plots
    from survroc._workflows.report.evaluate import build_report
    from survroc._workflows.report.wording import Wording

    lung = sr.load_dataset("lung")
    surv = sr.Surv.right(lung["time"], lung["status"] == 2, unit="days")
    scores = {"age and sex": sr.CoxPH().fit(surv, lung[["age", "sex"]]).predict(type="lp")}
    result = sr.auc(surv, scores, _HORIZONS)
    table = output.result(result, "AUC at horizons in days")
    output.show([output.paragraph([_ABOUT], wrap=True), table, output.definitions(result)])

    curves = plots.figure_of(sr.roc(surv, scores, _HORIZONS).plot)
    title = "Age and sex in advanced lung cancer"
    wording = Wording(surv, scores, title, notes=_ABOUT, causes="death")
    report = build_report([(surv, scores, {})], _HORIZONS, wording, risks={})
    click.echo()
    for what, name, content in (
        ("ROC curves", "survroc-demo-roc.png", plots.to_bytes(curves, "png", _SCREEN_DPI)),
        ("report", "survroc-demo-report.html", report.to_html().encode()),
    ):
        path = _free_name(out / name, content)
        if not path.exists():
            output.write(path, content)
        output.show([output.paragraph([f"Saved the {what} as {path}"])])


def _free_name(wanted: Path, content: bytes) -> Path:
    """The first name that is free, or whose file is already this very one."""
    paths = (wanted.with_stem(f"{wanted.stem}-{k}") if k > 1 else wanted for k in count(1))
    return next(each for each in paths if not os.path.lexists(each) or _holds(each, content))


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content

"""`survroc report`."""

from collections.abc import Sequence
from pathlib import Path

from survroc._base.messages import quoted
from survroc._cli.dataset import open_dataset
from survroc._cli.output import show, tell, write
from survroc._cli.page import Page
from survroc._cli.run.diagnose import add_findings
from survroc._cli.settings import Settings
from survroc._workflows.report.build import build_report


def run(
    settings: Settings,
    path: Path | None,
    *,
    score: Sequence[str],
    risk: Sequence[str],
    title: str | None,
    unit: str | None,
) -> None:
    risks = dict(_with_horizon(each, settings.at) for each in risk)
    with open_dataset(settings, [*score, *risks]) as data:
        # People pass the page on, so it does not say where the file lies or what it is called.
        notes = [note.replace(data.table.places.file, "the file") for note in data.notes]
        report = build_report(
            data.surv,
            data.scores,
            settings.at,
            risks=risks,
            lower_is_worse=data.reversed,
            notes=notes,
            title=title,
            unit=unit,
            **data.options(),
        )
    write(path, report.to_html().encode())
    if path is None:
        tell(data.notes)
        return
    page = Page()
    page.table(report.auc.measure, report.auc._columns())
    add_findings(page, report.findings, data.reversed)
    page.paragraph([f"Saved the report as {path}"])
    show(page, data.notes)


def _with_horizon(risk: str, horizons: Sequence[float]) -> tuple[str, float]:
    """COL=TIME, or COL if there is one horizon. A name may itself hold an equals sign."""
    name, _, time = risk.rpartition("=")
    if name and time.strip().replace(".", "", 1).isdecimal():
        return name, float(time)
    if len(set(horizons)) > 1:
        raise ValueError(
            f"A risk is the probability of the event by one horizon, but --at has several. "
            f"Say which, as in --risk {quoted(f'{risk}={max(horizons):g}')}."
        )
    return risk, horizons[0]

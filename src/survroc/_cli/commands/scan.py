"""`survroc scan`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._base.messages import by_code
from survroc._cli import options
from survroc._cli.commands.estimates import Results
from survroc._cli.options import Settings, command, option, plot_option

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset

_TOP = 20


@command(
    "scan clinical.tsv genes.tsv.gz --id patient --time months --event died --at 36",
    "scan cohort.csv --time days --event died --measure concordance --within batch -o all.csv",
    "scan cohort.csv --time days --event died --measure hazard-ratio --adjust age --plot hits.png",
    heading="Markers",
    files="OUTCOMES [MATRIX]",
    without=("score", "order", "measured", *options.RISKS),
)
@option("--at TIMES", options.HORIZONS, heading="Data", **options.TIMES)
@option(
    "--measure",
    "The AUC at each horizon (the default), concordance, or the hazard ratio.",
    type=options.choice("auc", "concordance", "hazard-ratio"),
    default="auc",
)
@option(
    "--adjust COL",
    "A covariate of each hazard ratio, in OUTCOMES. If its numbers are labels, add --categorical.",
    multiple=True,
)
@option("--meta-analysis", "Pool each marker's estimates and tests over --by.")
@option("--exclude NAME", "This is not a marker.", multiple=True)
@option("--matrix-id COL", "MATRIX's ids or marker names, if not its first text.")
@option(
    "--sample-type CODE",
    "The type of TCGA sample to use, such as 06. By default the primary tumour.",
    multiple=True,
)
@option(
    "--top N",
    f"Keep the N results with the smallest p-values. A table shows {_TOP} by default.",
    type=click.IntRange(1),
)
@plot_option("a volcano plot")
def scan(
    measure: str,
    adjust: Sequence[str],
    meta_analysis: bool,
    exclude: Sequence[str],
    matrix_id: str | None,
    sample_type: Sequence[str],
    top: int | None,
    **given: Any,
) -> None:
    """The AUC, concordance or hazard ratio of every marker, with p-values and q-values.

    OUTCOMES has one row for each subject. MATRIX has subjects in rows or in columns, and is joined
    by --id. Without it, the markers are the other columns of OUTCOMES. An AUC under 0.5 means
    that lower values go with higher risk.
    """
    reverse = given.pop("lower_is_worse")
    labelled = [name for name in given["categorical"] if name in adjust]
    given["categorical"] = [name for name in given["categorical"] if name not in adjust]
    settings = Settings.taken_from(given)
    Results(meta_analysis=meta_analysis).check(settings)
    if measure == "auc" and not settings.at:
        raise click.UsageError("The AUC needs horizons. Give --at, or --measure concordance.")

    from survroc._cli import scanning
    from survroc._cli.output import definitions, deliver, table
    from survroc._cli.predictions import one_of

    types = [each.strip().zfill(2) for typed in sample_type for each in typed.split(",")]
    data, markers, notes = scanning.read_markers(settings, adjust, matrix_id, exclude, types)
    reverse = [one_of(markers.names, name, "--lower-is-worse") for name in reverse]
    markers = replace(markers, negated=frozenset(reverse))

    def one(part: "Dataset") -> "sr.Estimates":
        own = data.columns.places.numbers.searchsorted(part.columns.places.numbers)
        return sr.scan(
            part.surv,
            replace(markers, subjects=markers.subjects[own]),
            part.horizons or None,
            measure=measure.replace("-", "_"),
            adjust=part.covariates(adjust, labelled),
            drop_missing=settings.drop_missing,
            **part.options(across_groups=False),
        )

    result: Any = data.pooled(one)
    if any("incomplete_marker" in by_code(note) for note in set(result._columns()["note"])):
        notes.append("Markers with missing values have no result. --drop-missing gives them one.")
    result = result.meta_analysis() if meta_analysis else result
    columns, strongest = result._columns(), result._top(top or _TOP)
    counts = f"the {len(strongest['score']):,} strongest of {len(columns['score']):,} results"
    blocks = [table(f"{result.title}: {counts}", strongest), definitions(result, reverse)]
    deliver(settings.destination, blocks, [strongest if top else columns], notes, result.plot)

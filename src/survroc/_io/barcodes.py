"""TCGA and TARGET barcodes: a patient, then a sample's type and vial, then ever finer parts."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from survroc._base.types import Array

# R turns the hyphens of column names into dots.
_PATIENT = r"(?i)^(TCGA[-._]\w\w[-._]\w{4}|TARGET[-._]\d\d[-._][a-z0-9]{6,})"
_BARCODE = re.compile(_PATIENT + r"(?:[-._](\d\d).*)?$")
# A solid tumour, and a blood cancer from peripheral blood and from bone marrow.
_PRIMARY = ("01", "03", "09")
_FIRST_NORMAL = "10"


def patients(ids: pl.Series) -> pl.Series:
    """Each barcode's patient, and null for other ids."""
    return ids.str.extract(_BARCODE.pattern).str.to_uppercase().str.replace_all("[._]", "-")


def owners(ids: pl.Series) -> pl.Series:
    """Each barcode's patient, and other ids as they are."""
    return patients(ids).fill_null(ids) if ids.str.contains("^(?i)T(CGA|ARGET)").any() else ids


def sample_type(barcode: str) -> str:
    found = _BARCODE.fullmatch(barcode)
    return (found and found[2]) or ""


def match(subjects: pl.Series, samples: pl.Series, types: Sequence[str] = ()) -> Array:
    """Each subject's position among `samples`, or -1. Ids that are no barcodes must be equal.

    A patient gets one sample, of the earliest of `types`. Without them, primary tumours come first,
    and other samples serve only if the outcome file names them. Normal tissue then serves only if
    there is no tumour at all.
    """
    by_patient, pairs = defaultdict(list), []
    for at, sample, patient in _barcodes(samples):
        by_patient[patient].append((at, sample))
    for row, subject, patient in _barcodes(subjects.unique(maintain_order=True)):
        for at, sample in by_patient[patient]:
            shorter, longer = sorted(map(_spelt, (subject, sample)), key=len)
            kind = sample_type(longer)
            named = not types and bool(sample_type(subject) or not kind)
            if longer.startswith(shorter) and (kind in (types or _PRIMARY) or named):
                rank = [*(types or _PRIMARY), kind].index(kind)
                pairs.append((rank, longer, kind, row, at, subject, patient))
    if not types and any(pair[2] < _FIRST_NORMAL for pair in pairs):
        pairs = [pair for pair in pairs if pair[2] < _FIRST_NORMAL]
    # Of replicates, the first in barcode order: vial A before vial B.
    best = {patient: (subject, at) for *_, at, subject, patient in sorted(pairs, reverse=True)}
    plain = (patients(samples).is_null() & (samples != "")).arg_true()
    positions = dict([*zip(samples.gather(plain), plain, strict=True), *best.values()])
    return subjects.replace_strict(positions, default=-1, return_dtype=pl.Int64).to_numpy()


def _barcodes(ids: pl.Series) -> list[tuple[int, str, str]]:
    """The position, text and patient of each id that is a barcode."""
    return pl.DataFrame({"id": ids, "patient": patients(ids)}).with_row_index().drop_nulls().rows()


def _spelt(barcode: str) -> str:
    return re.sub("[._]", "-", barcode.upper())

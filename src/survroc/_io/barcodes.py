"""TCGA and TARGET barcodes: a patient, then a sample's type and vial, then ever finer parts."""

import re
from collections import defaultdict
from collections.abc import Sequence

# R turns the hyphens of column names into dots.
PATIENT = r"(?i)^(TCGA[-._]\w\w[-._]\w{4}|TARGET[-._]\d\d[-._]\w{6})"
_BARCODE = re.compile(PATIENT + r"(?:[-._](\d\d).*)?")
# A solid tumour, and a blood cancer from peripheral blood and from bone marrow.
PRIMARY = ("01", "03", "09")
_FIRST_NORMAL = "10"


def patient_of(barcode: str) -> str | None:
    found = _BARCODE.fullmatch(barcode)
    return _spelt(found[1]) if found else None


def sample_type(barcode: str) -> str:
    found = _BARCODE.fullmatch(barcode)
    return (found and found[2]) or ""


def match(subjects: Sequence[str], samples: Sequence[str], types: Sequence[str]) -> dict[int, int]:
    """One subject's position and one sample's for each patient, the earliest of `types` first.

    Without `types`, primary tumours come first, and other samples serve only if the outcome file
    names them. Normal tissue then serves only if there is no tumour at all.
    """
    by_patient, pairs = defaultdict(list), []
    for at, sample in enumerate(samples):
        by_patient[patient_of(sample)].append(at)
    by_patient.pop(None, None)
    for row, subject in enumerate(subjects):
        for at in by_patient.get(patient_of(subject), ()):
            shorter, longer = sorted(map(_spelt, (subject, samples[at])), key=len)
            kind = sample_type(longer)
            named = not types and bool(sample_type(subject) or not kind)
            if longer.startswith(shorter) and (kind in (types or PRIMARY) or named):
                rank = [*(types or PRIMARY), kind].index(kind)
                pairs.append((rank, longer, kind, row, at))
    if not types and any(kind < _FIRST_NORMAL for _, _, kind, _, _ in pairs):
        pairs = [pair for pair in pairs if pair[2] < _FIRST_NORMAL]
    # Of replicates, the first in barcode order: vial A before vial B.
    best = {patient_of(longer): (row, at) for _, longer, _, row, at in sorted(pairs, reverse=True)}
    return dict(best.values())


def _spelt(barcode: str) -> str:
    return re.sub("[._]", "-", barcode.upper())

"""R's kinds of column, in files that `serialised` writes as saveRDS does."""

import struct
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_cli import rows
from tests.cli.test_exports import (
    AUC,
    ENDS,
    EVENT,
    LINE,
    OTHER,
    SCORE,
    STARTS,
    TIME,
    WITHOUT_THE_SIXTH,
    auc,
    refused,
)

pytest.importorskip("rdata")

_TYPES = {int: 13, float: 14, str: 16, bytes: 19}
_IS_OBJECT, _HAS_ATTRIBUTES, _TAGGED_PAIR, _SYMBOL, _TEXT, _NULL = 256, 512, 1026, 1, 0x40009, 254


def integers(*values):
    return struct.pack(f">{len(values)}i", *values)


def text(value):
    return integers(_TEXT, len(value)) + value.encode()


def serialised(values, **attributes):
    """A vector of integers, floats or text, or a list of serialised objects."""
    kind = type(values[0])
    pack = {int: integers, float: struct.Struct(">d").pack, str: text, bytes: bytes}[kind]
    flags = (
        _TYPES[kind] + _HAS_ATTRIBUTES * bool(attributes) + _IS_OBJECT * ("class_" in attributes)
    )
    body = integers(flags, len(values)) + b"".join(map(pack, values))
    for name, value in attributes.items():
        name = {"class_": "class", "row_names": "row.names"}.get(name, name)
        value = value if isinstance(value, bytes) else serialised(value)
        body += integers(_TAGGED_PAIR, _SYMBOL) + text(name) + value
    return body + integers(_NULL) * bool(attributes)


def rds(*more, **columns):
    given = {"time": TIME, "event": EVENT, "score": SCORE} | columns
    names, columns = zip(*given.items(), *more, strict=True)
    cells = [each if isinstance(each, bytes) else serialised(each) for each in columns]
    frame = serialised(cells, names=names, class_=["data.frame"], row_names=range(1, 17))
    return b"X\n" + integers(2, 0x40300, 0x20300) + frame


def matrix(columns, **attributes):
    names = serialised([integers(_NULL), serialised(list(columns))])
    cells = [float(cell) for column in columns.values() for cell in column]
    return serialised(cells, dim=[16, len(columns)], dimnames=names, **attributes)


def test_integer64():
    values = np.array(SCORE) - 60
    values[5] = np.iinfo(np.int64).min
    score = serialised(values.astype(np.int64).view(float).tolist(), class_=["integer64"])
    assert auc(rds(score=score), "--drop-missing") == WITHOUT_THE_SIXTH


@pytest.mark.parametrize("declared", [{"na_values": [9.0]}, {"na_range": [8.0, np.inf]}])
def test_labels_and_missing_codes_from_haven(declared):
    codes = [1.0 - each for each in EVENT]
    codes[5] = 9.0
    labels = serialised([0.0, 1.0], names=["Died", "Survived"])
    classes = ["haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"]
    content = rds(event=serialised(codes, labels=labels, class_=classes, **declared))
    assert "0 as 'Died'" in refused(content, "--drop-missing")
    assert auc(content, "--event-value died --drop-missing") == WITHOUT_THE_SIXTH


def test_two_columns_with_one_name():
    assert "more than one column" in refused(rds(("score", OTHER)))
    assert auc(rds(("score", SCORE))) == AUC


def test_a_scaled_column():
    assert auc(rds(score=serialised([each / 9 for each in SCORE], dim=[16, 1]))) == AUC


def test_surv_columns():
    line = LINE.replace("--time time --event event", "--time y --event y")

    def surv(kind, **columns):
        return rds(y=matrix(columns, type=[kind], class_=["Surv"]))

    assert auc(surv("right", time=TIME, status=EVENT), line=line) == AUC
    assert "no column 'y'" in refused(surv("left", time=TIME, status=EVENT), line=line)
    entry = [each // 2 for each in TIME]
    late = rows(line, surv("counting", start=entry, stop=TIME, status=EVENT))
    assert late == rows(f"{LINE} --entry entry", rds(entry=entry))


def test_posixlt():
    def column(dates):
        parts = {"sec": [0.0] * 16, "min": [0] * 16, "hour": [0] * 16}
        parts["mday"], parts["mon"] = [d.day for d in dates], [d.month - 1 for d in dates]
        parts["year"] = [d.year - 1900 for d in dates]
        cells = list(map(serialised, parts.values()))
        return serialised(cells, names=list(parts), class_=["POSIXlt", "POSIXt"])

    assert auc(rds(start=column(STARTS), time=column(ENDS)), "--start start") == AUC


def test_posixct_follows_its_zones_clock():
    def column(days):
        local = [datetime(2021, 3, 27) + timedelta(each) for each in days]
        seconds = [pd.Timestamp(each, tz="Europe/Berlin").timestamp() for each in local]
        return serialised(seconds, class_=["POSIXct", "POSIXt"], tzone=["Europe/Berlin"])

    # Summer time began the next day. An hour less would put day 190's death before 189.99.
    content = rds(start=column([0] * 16), time=column(TIME))
    assert rows(f"{LINE} --start start --at 189.99", content) == rows(f"{LINE} --at 189.99", rds())

"""What an export holds, and what it may replace."""

import csv
from pathlib import Path

import pytest

from survroc._workflows.report.page import MANIFEST, write_export
from tests.workflows.report.test_report import DATA, Page, evaluate

FIRST, SECOND = {"cohort.csv": b"1", "roc-1.svg": b"1"}, {"cohort.csv": b"2", "roc-2.svg": b"2"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_second_export_replaces_the_first_and_nothing_else(tmp_path):
    (tmp_path / "trial.csv").write_bytes(b"mine")
    write_export(tmp_path, FIRST)
    paths = write_export(tmp_path, SECOND)
    found = contents(tmp_path)
    assert [line.split()[1] for line in found.pop(MANIFEST).decode().splitlines()[1:]] == [*SECOND]
    assert found == SECOND | {"trial.csv": b"mine"}
    assert [path.name for path in paths] == [*SECOND, MANIFEST]


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        ({}, "cohort.csv"),
        ({}, MANIFEST),
        (FIRST, "cohort.csv"),
        (FIRST, "roc-1.svg"),
        (FIRST, "roc-2.svg"),
    ],
)
def test_a_users_own_or_edited_file_stops_the_export(tmp_path, earlier, name):
    if earlier:
        write_export(tmp_path, earlier)
    (tmp_path / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=f"{name}.* Name another folder"):
        write_export(tmp_path, SECOND)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("step", "at"), [("write_bytes", 1), *(("replace", at) for at in range(6))]
)
def test_a_failure_at_any_step_leaves_the_earlier_export(tmp_path, monkeypatch, step, at):
    write_export(tmp_path, FIRST)
    before, real, calls = contents(tmp_path), getattr(Path, step), iter(range(99))

    def failing(*arguments):
        if next(calls) == at:
            raise OSError("The disk is full.")
        return real(*arguments)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(OSError, match="disk is full"):
        write_export(tmp_path, SECOND)
    assert contents(tmp_path) == before


def test_a_failed_first_export_leaves_no_folder(tmp_path):
    with pytest.raises(TypeError):
        write_export(tmp_path / "new", {"a.txt": b"", "b.txt": None})
    with pytest.raises(OSError, match="no-such"):
        write_export(tmp_path / "new", {"a.txt": b"", "no-such/b.txt": b""})
    assert not any(tmp_path.iterdir())


def test_an_export_has_every_figure_table_caption_and_finding(tmp_path):
    name = "=HYPERLINK(1)/../x"
    frame = DATA | {name: -DATA["x"]}
    report = evaluate(frame, scores=["x", name], times=[1, 99], omit=["cutoffs", "over-time"])
    folder, page = tmp_path / "new" / "folder", Page(report)
    assert sorted(report.export(folder)) == sorted(folder.iterdir())
    files = contents(folder)
    named = [value for attribute, value in page.attributes if attribute == "data-name"]
    texts = {"methods", "captions", "findings", Path(MANIFEST).stem}
    assert {Path(each).stem for each in files} == {*named, *texts}
    assert files["roc-1.png"].startswith(b"\x89PNG")
    assert files["methods.txt"].decode() == report.methods() + "\n"
    captions = files["captions.txt"].decode()
    assert all(each in captions for each in files if not each.endswith(".txt"))
    assert "The AUC is the chance" in captions
    assert "ranks controls above cases" in files["findings.txt"].decode()

    tables = {
        each: list(csv.reader(content.decode("utf-8-sig").splitlines()))
        for each, content in files.items()
        if each.endswith(".csv")
    }
    assert not any(cell.startswith("=") for t in tables.values() for row in t for cell in row)
    _, first, *rows, caption = tables["summary.csv"]
    auc = report.auc
    assert first[2] == f"{auc.estimate[0, 0]:.3f} ({auc.lower[0, 0]:.3f} to {auc.upper[0, 0]:.3f})"
    assert first[-1].startswith(f"'{name}: Below one half")
    assert any(row[-1].startswith("x: Undefined") for row in rows)
    assert caption[-1] == "Performance at times 1 and 99, with 95% confidence intervals in brackets"
    with pytest.raises(NotADirectoryError, match="is a file"):
        report.export(folder / "methods.txt")

"""Files that parse well but mean something else, and the advice that each stop gives."""

import io
import re
import shlex
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import survroc as sr
from tests.cli.test_cli import column, refusal, rows, succeed
from tests.cli.test_exports import (
    AUC,
    COHORT,
    DATED,
    DIED,
    EVENT,
    GENES,
    IDS,
    LINE,
    OTHER,
    OTHER_AUC,
    OUTCOME,
    SCAN,
    SCORE,
    TIME,
    WITHOUT_THE_SIXTH,
    auc,
    refused,
    scanned,
    sixth,
)
from tests.io.test_tables import parquet, workbook

RELAPSES = COHORT.with_columns(pl.col("time") // 2)
RELAPSE_AUC = sr.auc(sr.Surv(RELAPSES["time"], EVENT), SCORE, 365, censoring=sr.KaplanMeier())
END_POINTS = pl.concat(
    [COHORT.with_columns(end=pl.lit("death")), RELAPSES.with_columns(end=pl.lit("relapse"))]
)


def advice(message, option):
    """Every use of this option that a message spells out, as a user would paste it."""
    return " ".join(re.findall(rf"{option} (?:'[^']*'|\S*[^\s,.])", message))


def notes(content, options=""):
    return succeed(f"{LINE} {options} --format csv", content.write_csv()).stderr


@pytest.mark.parametrize("name", ["CNSR", "censorship", "is_censored", "OS.cens", "alive"])
def test_a_flag_of_censoring_is_queried_and_never_flipped(name):
    line = LINE.replace("event event", f"event {name}")
    flags = COHORT.with_columns((1 - pl.col("event")).alias(name))
    assert advice(refused(flags, line=line), "--event-value") == "--event-value 0 --event-value 1"
    assert auc(flags, "--event-value 0", line) == AUC
    assert auc(COHORT.rename({"event": name}), "--event-value 1", line) == AUC


@pytest.mark.parametrize("name", ["uncensored", "survival_status", "licensed", "census_death"])
def test_other_names_are_not_queried(name):
    line = LINE.replace("event event", f"event {name}")
    assert auc(COHORT.rename({"event": name}), line=line) == AUC


@pytest.mark.parametrize(
    ("zero", "one"),
    [("Died", "Survived"), ("DECEASED", "LIVING"), ("Yes", "No"), ("Relapse", "In remission")],
)
def test_labels_that_put_the_event_at_0_are_queried(exported, zero, one):
    labels = {"variable_value_labels": {"event": {0: zero, 1: one}}}
    content = exported("write_dta", COHORT.with_columns(event=1 - pl.col("event")), **labels)
    assert "--event-value 0" in refused(content)
    assert auc(content, f"--event-value {zero}") == AUC


@pytest.mark.parametrize(
    ("zero", "one"),
    [
        ("DiseaseFree", "Recurred/Progressed"),
        ("ALIVE OR DEAD TUMOR FREE", "DEAD WITH TUMOR"),
        ("Event-free", "Stroke"),
        ("Died of another cause", "Died of cancer"),
        ("No", "Yes"),
    ],
)
def test_labels_that_put_the_event_at_1_are_not(zero, one):
    codes = pl.col("event").replace_strict({0: f"0:{zero}", 1: f"1:{one}"})
    assert auc(COHORT.with_columns(codes)) == AUC


def test_the_event_is_named_beside_csv():
    assert "event = 1" in notes(COHORT)
    assert "the event is '0' (n = 8)" in notes(COHORT, "--event-value 0")


@pytest.mark.parametrize("name", ["id", "USUBJID", "cases.submitter_id", "Patient ID"])
@pytest.mark.parametrize("options", ["", "--cluster site"])
def test_a_row_for_each_end_point(name, options):
    long = END_POINTS.rename({"id": name}).with_columns(site=pl.int_range(32) % 4)
    message = refused(long, options)
    assert auc(long, f"{options} {advice(message, '--where')}") == AUC
    found = rows(f"{LINE} {options} {advice(message, '--by')}", long.write_csv())
    assert column(found, "estimate") == pytest.approx([AUC, RELAPSE_AUC.estimate.item()])
    with_id = f"{options} --id {shlex.quote(name)}"
    assert auc(long, f"{with_id} {advice(refused(long, with_id), '--where')}") == AUC


@pytest.mark.parametrize("name", ["site_id", "family_id", "STUDYID", "SiteID", "case", "sample"])
def test_the_id_of_a_site_or_family_is_no_reason_to_stop(name):
    assert auc(COHORT.drop("id").with_columns((pl.int_range(16) // 2).alias(name))) == AUC


def test_subject_numbers_may_start_again_at_each_site():
    assert auc(COHORT.rename({"id": "USUBJID"}).with_columns(SUBJID=pl.int_range(16) % 4)) == AUC


def test_groups_that_share_subjects_are_paired():
    surv = sr.Surv(END_POINTS["time"], END_POINTS["event"])
    design = {"by": END_POINTS["end"], "cluster": END_POINTS["id"], "censoring": sr.KaplanMeier()}
    paired = sr.auc(surv, END_POINTS["score"], 365, **design).contrasts(between="group")
    (found,) = rows(f"{LINE} --id id --by end --differences group", END_POINTS.write_csv())
    assert found["se"] == pytest.approx(paired.se.item())
    alone, with_ids = (
        rows(f"{LINE} --by end {o}", END_POINTS.write_csv()) for o in ("", "--id id")
    )
    assert column(with_ids, "se") == pytest.approx(column(alone, "se"))


def test_where():
    frame = COHORT.with_columns(site=pl.Series(["a", "b, c"] * 8).scatter(5, "NA"), h=365.0)
    assert auc(frame, """--where 'site=A,"b, c"' --where h=365""") == WITHOUT_THE_SIXTH
    assert auc(frame, """--where 'site=a,"b, c",NA'""") == AUC
    assert "Dropped 9 of 16 rows" in notes(frame, "--where 'site=b, c'")
    assert "'a', 'b, c'" in refused(frame, "--where site=a,x")
    for typed in ("site", "'h>=3'", "site!=a"):
        assert "must list values" in refused(frame, f"--where {typed}")


@pytest.mark.parametrize("slip", ["Death", "death.", "\uff44eath"])
def test_a_slip_in_a_label_loses_no_row_in_silence(slip):
    long = sixth("end", slip, END_POINTS)
    assert auc(long, "--where end=death") == AUC
    assert "count as different (lines 2, 7" in notes(long, "--by end")


@pytest.mark.parametrize("slip", ["ALIVE", "Alive.", "\uff21live"])
def test_a_slip_in_a_code_makes_no_competing_event(slip):
    coded = COHORT.with_columns(pl.col("event").replace_strict({0: "Alive", 1: "Dead"}))
    for typed in ("alive", slip):
        options = f"--event-value dead --censored-value {typed}"
        assert auc(sixth("event", slip, coded), options) == AUC


def test_rows_that_where_leaves_out_may_hold_anything():
    junk = RELAPSES.with_columns(end=pl.lit("x"), event=pl.lit(7), score=None)
    assert (
        auc(pl.concat([END_POINTS[:16], junk], how="vertical_relaxed"), "--where end=death") == AUC
    )


def test_the_page_counts_what_where_left_out():
    line = f"report - {OUTCOME} --score score --at 365 --where end=death -o -"
    page = succeed(line, END_POINTS.write_csv()).stdout
    assert re.search("16 (rows|subjects) were left out for having end other than death", page)


@pytest.fixture
def with_second(tmp_path):
    def line(content, command="auc", prediction="--score score"):
        data = content.write_csv().encode() if isinstance(content, pl.DataFrame) else content
        (file := tmp_path / "second").write_bytes(data)
        return f"{command} - {shlex.quote(str(file))} --id id {OUTCOME} {prediction} --at 365"

    return line


@pytest.mark.parametrize(
    "command",
    ["auc", "roc", "concordance", "brier", "calibration", "net-benefit", "risk-groups", "diagnose"],
)
def test_every_command_joins_a_second_file(with_second, command, tmp_path):
    whole = COHORT.with_columns(pl.col("score") / 100)
    prediction = "--score score" if command in ("roc", "diagnose") else "--risk score"
    line = with_second(whole["id", "score"].reverse(), command, prediction)
    alone = rows(f"{command} - {OUTCOME} {prediction} --at 365", whole.write_csv())
    assert rows(line, whole.drop("score").write_csv()) == alone
    assert "is an input" in refusal(f"{line} --format csv -o '{tmp_path / 'second'}'", "")


def test_ids_in_only_one_file_are_counted(with_second):
    line = with_second(sixth("id", "X")["id", "score"])
    assert auc(COHORT.drop("score"), line=line) == WITHOUT_THE_SIXTH
    told = succeed(line, COHORT.drop("score").write_csv()).stderr
    assert re.search("1 of 16.*standard input.*'S06'.*\n.*1 of 16.*second.*'X'", told)
    units = COHORT["id", "score"].write_csv().replace("\n", "\n,points\n", 1)
    assert auc(COHORT.drop("score"), line=with_second(units.encode())) == AUC
    assert "--id" in refused(COHORT, line=line.replace("--id id", ""))
    assert "No id" in refused(COHORT, line=with_second(COHORT.select(id="time")))


def test_a_fault_in_the_second_file_is_placed_there(with_second):
    line = with_second(sixth("score", "high")["id", "score"].reverse())
    assert re.search("'high' on line 12 of .*second", refused(COHORT.drop("score"), line=line))
    risks = sixth("score", "7", COHORT.select("id", score=0.5)).reverse()
    line = with_second(risks, "brier", "--risk score")
    assert re.search("line 12 of .*second", refused(COHORT.drop("score"), line=line))
    assert "no column 'score'" in refused(COHORT.drop("score"), line=with_second(COHORT[:, :1]))


def test_a_column_in_both_files_must_agree(with_second):
    assert auc(COHORT.drop("score"), line=with_second(parquet(COHORT))) == AUC
    assert "Rename" in refused(COHORT, line=with_second(sixth("time", "1")))


def test_long_tables_join(with_second):
    models = pl.concat(
        COHORT.select("id", model=pl.lit(name), score=pl.Series(values))
        for name, values in (("a", SCORE), ("b", OTHER))
    )
    line, outcomes = with_second(models), END_POINTS.drop("score")
    assert auc(outcomes, "--where end=death --where model=b", line) == OTHER_AUC
    message = refused(outcomes, "--where end=death", line)
    assert auc(outcomes, f"--where end=death {advice(message, '--where')}", line) == AUC
    both = with_second(END_POINTS["id", "end", "score"].reverse())
    assert auc(outcomes, "--where end=death", both) == AUC


def test_a_second_workbook_has_its_own_sheet(with_second):
    sheet = [["id", "score"], *COHORT["id", "score"].rows()]
    line = with_second(workbook(a=sheet[:3], b=sheet))
    assert "--second-sheet" in refused(COHORT.drop("score"), line=line)
    assert auc(COHORT.drop("score"), "--second-sheet b", line) == AUC


@pytest.mark.parametrize("patient", ["TCGA-AA-0", "TARGET-15-SJMPAL043"])
def test_samples_join_their_patients(with_second, patient):
    outcomes = COHORT.with_columns(id=patient + pl.col("id"))
    samples = outcomes.select(pl.col("id") + "-09B-01R", "score").reverse()
    assert auc(outcomes.drop("score"), line=with_second(samples)) == AUC
    line = with_second(samples, "scan", "")
    assert auc(outcomes.drop("score"), line=line) == AUC


def test_codes_for_missing():
    coded = sixth("score", "98")
    for typed in ("98", "97,98,99", "SCORE=98"):
        assert "--drop-missing" in refused(coded, f"--missing {typed}")
        assert auc(coded, f"--missing {typed} --drop-missing") == WITHOUT_THE_SIXTH
    assert auc(sixth("score", "?"), "--missing ? --drop-missing") == WITHOUT_THE_SIXTH
    assert "no other option" in refused(coded, "--missing scor=98")


def test_a_code_within_follow_up_is_a_real_time():
    assert auc(COHORT, "--missing 230 --drop-missing") == AUC
    assert auc(COHORT, "--missing time=230 --drop-missing") == WITHOUT_THE_SIXTH
    for code in ("9999", "-9"):
        assert auc(sixth("time", code), f"--missing={code} --drop-missing") == WITHOUT_THE_SIXTH


def test_survival_is_one_minus_the_risk():
    frame = COHORT.with_columns(p=pl.col("score") / 128, s=1 - pl.col("score") / 128)
    line = f"brier - {OUTCOME} --at 365"
    risk, survival = (rows(f"{line} {o}", frame.write_csv()) for o in ("--risk p", "--survival s"))
    assert column(survival, "estimate") == column(risk, "estimate")
    assert auc(frame, line=LINE.replace("--score score", "--survival s=365")) == AUC
    assert "between 0 and 1" in refused(frame, "--survival score", line)
    assert "--risk or --survival" in refused(frame, line=line)


def test_rows_that_complete_each_other():
    redcap = pl.concat([COHORT["id", "score"], COHORT.drop("score")], how="diagonal")
    assert "--id" in refused(redcap, "--drop-missing")
    assert auc(redcap, "--id id") == AUC
    assert auc(redcap.with_columns(site=pl.col("score") * 0), "--id id --by site") == AUC
    assert "Dropped 1 of 16" in notes(sixth("score", None, redcap), "--id id --drop-missing")
    assert "line 23 " in refused(
        redcap.with_columns(redcap["time"].cast(str).scatter(21, "x")), "--id id"
    )
    markers = pl.concat([GENES.drop("B"), GENES["id", "B"]], how="diagonal")
    assert scanned("- --id id", markers) == {"A": AUC, "B": OTHER_AUC}


def test_rows_without_an_id_are_not_one_subject():
    frame = COHORT.with_columns(pl.col("id").replace({"S01": None, "S02": None}))
    assert "2 in 'id'" in refused(frame, "--id id")


DEATH_ALONE = "auc - --start start --time died --censored-time time --score score --at 365"


def test_a_date_of_death_as_the_only_sign():
    frame = DATED.with_columns(died=pl.when(DIED).then("time")).drop("event")
    assert auc(frame, "--censoring km", DEATH_ALONE) == AUC
    empty = frame.with_columns(time=pl.lit(None, pl.Date))
    assert "would bias" in refused(empty, "--drop-missing", DEATH_ALONE)
    assert "not a date" in refused(sixth("died", "Unknown", frame), line=DEATH_ALONE)
    assert "--event" in refused(frame, line=DEATH_ALONE.replace("--censored-time time", ""))


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, parquet])
@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime])
def test_a_placeholder_date_is_no_follow_up(write, kind):
    died = pl.when(DIED).then("time").otherwise(pl.date(9999, 12, 31))
    content = write(DATED.with_columns(died=died.cast(kind)))
    line = "auc - --start start --time died --event event --score score --at 365 --censoring km"
    code = advice(refused(content, line=line), "--missing")
    assert code == "--missing 9999-12-31"
    assert "--censored-time" in refused(content, code, line)
    assert auc(content, f"{code} --censored-time time", line) == AUC


def test_library_and_command_read_zoned_dates_alike():
    starts = pl.Series(pd.date_range("2020-10-20", periods=16, tz="Europe/Berlin"))
    starts = starts.dt.offset_by("158d")  # Across the start of summer time.
    days = pl.Series(TIME).clip(0, 365)
    ends = starts.dt.offset_by(days.cast(str) + "d")
    frame = COHORT.with_columns(start=starts, time=ends, event=DIED & (days < 365))
    assert sr.Surv(ends, frame["event"], start=starts).time.tolist() == days.to_list()
    for content in (parquet(frame), frame):
        assert auc(content, "--start start") == AUC


def test_an_id_that_is_there_twice_with_the_same_cells():
    long = pl.concat([COHORT, COHORT[:9]]).with_columns(again="id")
    text = long.write_csv().replace("id,", "case_id,").replace("again", "case_id")
    assert auc(text, advice(refused(text), "--id")) == AUC


def test_imputations_must_have_the_same_subjects():
    def stack(*sets):
        return pl.concat(each.with_columns(m=m) for m, each in enumerate(sets))

    for options in ("--imputation m", "--imputation m --id id"):
        assert "mlong" in refused(stack(COHORT, COHORT[:9], COHORT[:9]), options)
        assert "different subjects" in refused(stack(COHORT[:9], COHORT, COHORT), options)
    shifted = stack(COHORT[1:], COHORT[:-1])
    assert "different subjects" in refused(shifted, "--imputation m --id id")
    gaps = stack(*[sixth("score", None)] * 3)
    assert "1 of 16 rows of each" in notes(gaps, "--imputation m --drop-missing")


def test_start_stop_rows_keep_their_guard():
    first = COHORT.with_columns(start=0, time=pl.lit(20, pl.Int64), event=pl.lit(0, pl.Int64))
    frame = pl.concat([first, COHORT.with_columns(start=20)]).with_columns(
        site=pl.int_range(32) % 4
    )
    for options in ("", "--cluster site"):
        assert "start–stop rows" in refused(frame, f"--entry start --id id {options}")
        assert "--id id" in refused(frame, f"--entry start {options}")
    assert "lines 7, 23" in refused(sixth("time", "21", frame), "--entry start --id id")


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def test_a_zip_of_one_file():
    text, sheet = COHORT.write_csv(), workbook(a=[COHORT.columns, *COHORT.rows()])
    assert auc(zipped(**{"data/": "", "data/a.csv": text, "__MACOSX/data/._a.csv": "x"})) == AUC
    assert auc(zipped(a=sheet)) == AUC
    assert "'a', 'b'. Unpack" in refused(zipped(a=text, b=text))
    assert "damaged" in refused(zipped(a=text)[:-9])


@pytest.mark.parametrize(
    ("writer", "form", "per_day"),
    [
        ("write_dta", "%tdDD/NN/CCYY", 1),
        ("write_dta", "%-tdMonth_dd,_CCYY", 1),
        ("write_dta", "%tcDDmonCCYY_HH:MM", 86_400_000),
        ("write_xport", "E8601DA10.", 1),
        ("write_xport", "WORDDATX18.", 1),
        ("write_xport", "NLDATM20.", 86_400),
    ],
)
def test_dates_in_any_display_format(exported, writer, form, per_day):
    counts = DATED.with_columns((pl.col(pl.Date).cast(float) + 3653) * per_day)
    content = exported(writer, counts, variable_format={"start": form, "time": form})
    assert auc(content, "--start start") == AUC


def test_a_transport_file_cut_inside_a_row(exported):
    content = exported("write_xport", COHORT)
    for lost in (80, 160, 100):
        assert "truncated" in refused(content[:-lost])


def geo(**lines):
    """A series matrix. Each keyword is a field, with the cells of one or more lines."""
    lines = {"geo_accession": [IDS], "status": [["Public"] * 16]} | lines
    top = ["\t".join([f"!Sample_{name}", *cells]) for name in lines for cells in lines[name]]
    table = ["\t".join(["ID_REF", *IDS]), "\t".join(["g", *map(str, SCORE)])]
    return "\n".join([*top, "!series_matrix_table_begin", *table, "!series_matrix_table_end\n"])


def traits(**columns):
    return [[f"{name}: {cell}" for cell in cells] for name, cells in columns.items()]


def test_geo_keeps_channels_and_fields_apart():
    text = geo(
        characteristics_ch1=traits(time=TIME, score=SCORE),
        characteristics_ch2=traits(time=TIME, score=OTHER, status=EVENT),
    )
    line = LINE.replace("event event", "event status")
    assert "'score:ch1' or 'score:ch2'" in refused(text, line=line)
    assert auc(text, line=line.replace("e score", "e score:ch1")) == AUC
    assert auc(text, line=line.replace("e score", "e score:ch2")) == OTHER_AUC


def test_a_batch_with_dots_is_no_marker():
    frame = GENES.with_columns(batch=pl.Series(["10.40.0", "7.12.1"] * 8))
    assert scanned("-", frame) == {"A": AUC, "B": OTHER_AUC}


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, parquet])
def test_every_mixed_marker_is_named_at_once(write):
    frame = sixth("the dose", "<5", sixth("B", "?", GENES.with_columns(**{"the dose": "B"})))
    message = refusal(f"scan - {SCAN}", write(frame))
    assert scanned(f"- {advice(message, '--exclude')}", write(frame)) == {"A": AUC}
    for code in ("?", "98"):
        content = write(sixth("A", code, GENES))
        found = scanned(f"- --missing {code} --drop-missing", content)
        assert found == {"A": WITHOUT_THE_SIXTH, "B": OTHER_AUC}


def test_a_scan_of_one_end_point(with_second):
    long = END_POINTS.rename({"score": "A"})
    assert scanned("- --where end=death", long) == {"A": AUC}
    assert scanned("- --where end=death --id id", pl.concat([long, long])) == {"A": AUC}
    line = with_second(GENES["id", "A"], "scan", "--by end")
    found = column(rows(line, long.drop("A").write_csv()), "estimate")
    assert found == pytest.approx([AUC, RELAPSE_AUC.estimate.item()])


def test_a_sparse_matrix_stays_sparse(tmp_path, monkeypatch):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    obs = COHORT.to_pandas().set_index("id")
    values = sparse.csr_matrix(np.c_[SCORE, np.array(OTHER) - 1].astype("f4"))
    anndata.AnnData(values, obs, pd.DataFrame(index=["A", "B"])).write_h5ad(file := tmp_path / "a")
    monkeypatch.setattr("survroc._io.packages.MATRIX_CELLS", sr._base.limits.Limit(1, "cells", ""))
    assert auc(file.read_bytes()) == AUC
    blocks, scan = [], sr.scan

    def watched(surv, markers, *arguments, **options):
        blocks.append(markers[:, :])
        return scan(surv, markers, *arguments, **options)

    monkeypatch.setattr(sr, "scan", watched)
    assert scanned("- --lower-is-worse B", file.read_bytes()) == {"A": AUC, "B": 1 - OTHER_AUC}
    assert sparse.issparse(blocks[0])


@pytest.mark.parametrize("title", [[], [["Cohort"], []]])
def test_sheets_join_by_their_first_column_wherever_the_header_is(title, tmp_path):
    """A row that is left out must not shift the others against their ids."""
    outcomes = pl.concat([COHORT, COHORT[:1].with_columns(id=pl.lit("X"), time=None)])
    markers = COHORT["id", "score"].reverse()
    book = workbook(
        outcomes=[*title, outcomes.columns, *outcomes.rows()],
        markers=[["id", "gene"], *markers.rows()],
    )
    (path := tmp_path / "book.xlsx").write_bytes(book)
    assert scanned(f"'{path}' --matrix-sheet markers --drop-missing", "") == {"gene": AUC}
    assert "path" in refusal(f"scan - --matrix-sheet markers {SCAN}", book)


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_an_accountants_negatives_do_not_make_a_marker_a_label(form):
    cells = [f"{x / 10}" if x > 60 else form.format(x / 10) for x in SCORE]
    content = COHORT.with_columns(gene=pl.Series(cells)).write_csv()
    assert advice(refusal(f"scan - {SCAN}", content), "--exclude") == "--exclude gene"


def test_an_id_that_where_leaves_out_needs_no_partner(with_second):
    others = COHORT.with_columns(id="B" + pl.col("id"), site=pl.lit("b"))
    outcomes = pl.concat([COHORT.with_columns(site=pl.lit("a")), others]).drop("score")
    line = with_second(COHORT["id", "score"])
    assert auc(outcomes, "--where site=a", line) == AUC
    assert "only one file" not in succeed(f"{line} --where site=a", outcomes.write_csv()).stderr
    assert "16 ids" in succeed(line, outcomes.write_csv()).stderr


@pytest.mark.parametrize("last", ["S01", " S01", "S01\u00a0"])
def test_one_id_that_repeats_but_for_spaces_is_found(last):
    assert "15 subjects on 16 rows" in refused(COHORT.with_columns(id=pl.Series([*IDS[:15], last])))


def test_a_list_that_ends_in_zero_is_not_a_decimal_number():
    codes = pl.when(~DIED & (pl.col("time") < 200)).then(2).otherwise("event")
    frame = COHORT.with_columns(event=codes, arm=pl.int_range(16) % 2)
    assert auc(frame, "--event-value 1 --censored-value 2,0") == AUC
    assert auc(frame, "--event-value 1 --censored-value 2,0 --where arm=1,0") == AUC
    commas = COHORT.with_columns(pl.col("event").cast(str) + ",0").write_csv(separator=";")
    assert auc(commas, "--event-value 1,0") == AUC


def test_tau_takes_its_unit_from_the_name_of_the_time():
    content = COHORT.rename({"time": "days"}).write_csv()
    line = "concordance - --time days --event event --score score --tau"
    assert rows(f"{line} 1y", content) == rows(f"{line} 365.25", content)

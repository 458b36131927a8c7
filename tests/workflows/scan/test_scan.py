"""Each column of a scan equals `auc` on that column alone, whatever the input is."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import survroc as sr
from survroc._io.grid import ReadOptions
from survroc._io.markers import Markers
from survroc._workflows.scan import rank_test, readers
from survroc._workflows.scan import scan as scan_module

N, MARKERS, TIMES = 90, 7, [0.8, 0.3, 50.0]
NAMES = tuple("abcdefg")
FIELDS = ("estimate", "se", "lower", "upper")

rng = np.random.default_rng(0)
TIME, STATUS = rng.exponential(size=N).round(2), rng.choice(3, N, p=[0.3, 0.55, 0.15])
Y = sr.Surv.right(TIME, STATUS > 0)
COUNTS = rng.poisson(np.geomspace(0.2, 500, MARKERS), (N, MARKERS))
MIXED = np.column_stack([COUNTS[:, :3], rng.normal(size=(N, 3)), rng.normal(-TIME, 0.3)])
AGE, SITE = rng.normal(size=N), rng.integers(3, size=N)


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(scan_module, "_VALUES_PER_BLOCK", 3 * N)
    monkeypatch.setattr(rank_test, "_VALUES_AT_ONCE", 2 * N)
    monkeypatch.setattr(readers, "_VALUES_PER_READ", 6 * N)


def assert_equals_auc(found, X, y=Y, **options):
    for j, column in enumerate(X.T):
        alone = sr.auc(y, {found.names[j]: column}, TIMES, **options)
        for field in FIELDS:
            assert_allclose(getattr(found, field)[j], getattr(alone, field)[0], rtol=1e-12)
        assert_array_equal(found.note[j], alone.note[0])
        assert_array_equal(found.n_cases[j], alone.n_cases[0])
        assert_array_equal(found.n_controls[j], alone.n_controls[0])


def assert_same(first, second):
    for field in (*FIELDS, "p_value", "q_value", "note"):
        assert_array_equal(getattr(first, field), getattr(second, field))


def named(X):
    return dict(zip(NAMES, X.T, strict=True))


def mapped(X, folder, mode="r"):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode=mode)


def parquet(X, folder):
    pl.DataFrame(named(X)).write_parquet(folder / "x.parquet", row_group_size=40)
    return folder / "x.parquet"


def parquet_from_pandas(X, folder):
    pd.DataFrame(named(X), index=rng.permutation(N)).to_parquet(folder / "x.parquet")
    return folder / "x.parquet"


def annotated(X, _=None):
    rows, genes = (pd.Index(each, dtype=object) for each in ([f"s{i}" for i in range(N)], NAMES))
    return pytest.importorskip("anndata").AnnData(
        X, obs=pd.DataFrame(index=rows), var=pd.DataFrame(index=genes)
    )


def backed(X, folder):
    annotated(X).write_h5ad(folder / "x.h5ad")
    return pytest.importorskip("anndata").read_h5ad(folder / "x.h5ad", backed="r")


def dask_array(X, chunks):
    return pytest.importorskip("dask.array").from_array(X, chunks=chunks)


INPUTS = {
    "integers": lambda X, _: X,
    "bytes": lambda X, _: X.astype(np.uint16),
    "float32": lambda X, _: X.astype(np.float32),
    "by column": lambda X, _: np.asfortranarray(X, float),
    "objects": lambda X, _: X.astype(object),
    "lists": lambda X, _: X.tolist(),
    "mapped": mapped,
    "mapped by column": lambda X, folder: mapped(X.T.copy(), folder).T,
    "mapped view": lambda X, folder: mapped(X[::-1].repeat(2, axis=1), folder)[::-1, ::2],
    "copy of a map": lambda X, folder: mapped(X, folder).copy(),
    "dict": lambda X, _: named(X),
    "pandas": lambda X, _: pd.DataFrame(named(X), index=np.arange(N)[::-1]),
    "nullable pandas": lambda X, _: pd.DataFrame(named(X)).convert_dtypes(),
    "polars": lambda X, _: pl.DataFrame(named(X)),
    "arrow": lambda X, _: pa.table(named(X)),
    "csr": lambda X, _: sparse.csr_matrix(X),
    "coo": lambda X, _: sparse.coo_array(X),
    "parquet": parquet,
    "parquet with pandas' index": parquet_from_pandas,
    "anndata": annotated,
    "anndata, sparse": lambda X, _: annotated(sparse.csr_matrix(X)),
    "anndata, backed": backed,
    "anndata, backed by rows": lambda X, folder: backed(sparse.csr_matrix(X), folder),
    "anndata, backed by columns": lambda X, folder: backed(sparse.csc_matrix(X), folder),
    "parquet by name": lambda X, folder: str(parquet(X, folder)),
    "markers": lambda X, _: Markers(
        NAMES, np.arange(N), np.arange(MARKERS), X.T.astype(float), ReadOptions()
    ),
    "dask by rows": lambda X, _: dask_array(X, (25, -1)),
    "dask in tiles": lambda X, _: dask_array(X, (40, 2)),
    "dask, sparse": lambda X, _: dask_array(X, (-1, 3)).map_blocks(sparse.csr_matrix),
}


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("kind", INPUTS)
def test_every_input_equals_auc(kind, tmp_path):
    found = sr.scan(Y, INPUTS[kind](COUNTS, tmp_path), TIMES)
    assert found.names in (NAMES, tuple("0123456"))
    assert_equals_auc(found, COUNTS)
    assert_same(found, sr.scan(Y, COUNTS, TIMES))


OPTIONS = {
    "default": {},
    "strata": {"censoring": sr.KaplanMeier(strata=SITE)},
    "cox with the marker": {"censoring": sr.CoxCensoring({"age": AGE})},
    "cox without it": {"censoring": sr.CoxCensoring({"age": AGE}, include_scores=False)},
    "pretrained": {"censoring": sr.KaplanMeier().fitted_on(Y)},
    "incident": {"cases": sr.Incident(0.3)},
    "event-free": {"controls": "event_free", "level": 0.9},
    "weights": {"weights": SITE},
    "clusters": {"cluster": np.arange(N) // 2},
    "clusters and folds": {"cluster": np.arange(N) // 2, "folds": SITE},
    "folds": {"folds": SITE},
    "marginal": {"censoring": sr.KaplanMeier()},
    "within": {"within": SITE},
    "bootstrap": {"inference": sr.Bootstrap(12)},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_every_design_equals_auc_in_blocks_of_any_size(name, request):
    y, options = sr.Surv.competing(TIME, STATUS, cause=1), OPTIONS[name]
    found = sr.scan(y, MIXED, TIMES, **options)
    assert_equals_auc(found, MIXED, y, **options)
    assert_array_equal(np.isnan(found.p_value), np.isnan(found.estimate))
    assert stats.norm.isf(found.p_value[-1, 0] / 2) * np.sqrt(1 + ("folds" in name)) > 2.576
    request.getfixturevalue("_small_blocks")
    assert_same(found, sr.scan(y, MIXED, TIMES, n_jobs=2, **options))


@pytest.mark.parametrize("name", OPTIONS)
def test_every_design_equals_auc_where_groups_are_joined_after_the_last_horizon(name):
    y, options = sr.Surv.competing(TIME, STATUS, cause=1), OPTIONS[name]
    found = sr.scan(y, MIXED, 0.6, **options)
    for j, column in enumerate(MIXED.T):
        alone = sr.auc(y, column, 0.6, **options)
        for field in FIELDS:
            assert_allclose(getattr(found, field)[j], getattr(alone, field)[0], rtol=1e-12)


def test_without_inference_there_are_no_tests():
    found = sr.scan(Y, MIXED, TIMES, inference=None)
    assert_equals_auc(found, MIXED, inference=None)
    assert np.isnan([found.p_value, found.q_value]).all()


FAULTY = {
    "constant": [3.0] * N,
    "incomplete: 1 missing value": [None, *range(1, N)],
    "non-numeric": ["high", "low"] * (N // 2),
    "too large": [2**53 + k for k in range(N)],
}


@pytest.mark.parametrize("censoring", [None, sr.CoxCensoring()])
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table, "parquet"])
def test_faulty_columns_get_a_note_and_stay_out_of_the_q_values(frame, censoring, tmp_path):
    X = FAULTY | named(MIXED)
    if frame == "parquet":
        pl.DataFrame(X).write_parquet(tmp_path / "x")
    X = tmp_path / "x" if frame == "parquet" else frame(X)
    found, sound = (sr.scan(Y, each, TIMES[:2], censoring=censoring) for each in (X, MIXED))
    for name, notes in zip(FAULTY, found.note, strict=False):
        assert all(note.startswith(name) for note in notes)
    assert_array_equal(found.estimate[:4, 0], [0.5, np.nan, np.nan, np.nan])
    assert np.isnan([found.p_value[:4], found.q_value[:4]]).all()
    assert_array_equal(found.q_value[4:], sound.q_value)


def test_infinite_values_are_ranked():
    infinite, finite = (np.r_[end, -end, end, AGE[3:]] for end in (np.inf, 99))
    assert_same(sr.scan(Y, infinite, TIMES), sr.scan(Y, finite, TIMES))


def test_repeated_column_names_are_numbered():
    found = sr.scan(Y, pd.DataFrame(MIXED, columns=list("aabcdef")), TIMES)
    assert found.names[:3] == ("a", "a (2)", "b")
    assert_same(found, sr.scan(Y, MIXED, TIMES))


@pytest.mark.parametrize("wrap", [lambda data: data.to_df(), lambda data: data])
def test_row_labels_that_disagree_are_refused(wrap):
    data = annotated(MIXED)
    y = sr.Surv.right(pd.Series(TIME, data.obs_names), STATUS > 0)
    assert_same(sr.scan(y, wrap(data), TIMES), sr.scan(Y, MIXED, TIMES))
    with pytest.raises(ValueError, match="in another order"):
        sr.scan(y, wrap(data[::-1]), TIMES)


def test_a_constant_column_keeps_what_auc_says_of_it():
    found, alone = sr.scan(Y, np.ones(N), TIMES), sr.auc(Y, np.ones(N), TIMES)
    for field in FIELDS:
        assert_array_equal(getattr(found, field), getattr(alone, field))
    assert all(map(str.endswith, found.note[0], alone.note[0]))


def test_masked_values_dates_and_structs_are_not_read_as_numbers():
    masked = np.ma.masked_array(COUNTS, COUNTS > 500)
    assert sr.scan(Y, masked, 0.8).note[-1, 0].startswith("incomplete")
    dated = pl.DataFrame({"age": AGE, "day": pl.Series(SITE).cast(pl.Date)})
    for frame in (dated, dated["day",], dated.select(pl.struct("age", again="age"))):
        assert sr.scan(Y, frame, 0.8).note[-1, 0].startswith("non-numeric")


def test_a_censoring_model_that_fails_for_one_marker_does_not_stop_the_scan():
    X, cox = {"age": AGE, "time": -TIME, "site": SITE}, sr.CoxCensoring()
    with pytest.raises(sr.ConvergenceError):
        sr.auc(Y, X["time"], 0.8, censoring=cox)
    found = sr.scan(Y, X, 0.8, censoring=cox)
    assert_array_equal(np.isnan(found.estimate[:, 0]), [False, True, False])
    assert found.note[1, 0].startswith("undefined: The censoring model failed")


def test_q_values_are_benjamini_hochberg_within_each_horizon():
    found = sr.scan(Y, MIXED.repeat(2, axis=1), TIMES)
    assert_allclose(found.q_value[:, :2], stats.false_discovery_control(found.p_value[:, :2]))
    assert np.isnan(found.q_value[:, 2]).all()


def test_changes_to_a_copy_on_write_map_are_read_and_kept(tmp_path):
    X = mapped(COUNTS, tmp_path, "c")
    X += COUNTS[::-1]
    assert_equals_auc(sr.scan(Y, X, TIMES), COUNTS + COUNTS[::-1])
    assert_array_equal(X, COUNTS + COUNTS[::-1])


def test_the_result_is_named_and_states_its_test_but_keeps_no_data():
    found = pickle.loads(pickle.dumps(sr.scan(Y, MIXED, TIMES, names=list("aabcdef"))))
    assert found.names == ("a", "a (2)", *"bcdef")
    assert "rank test within risk sets" in repr(found)
    assert found.to_frame().columns[-2:] == ["p_value", "q_value"]
    assert not found.p_value.flags.writeable
    with pytest.raises(ValueError, match="does not keep"):
        found.contrasts()


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (MIXED.T, {}, ValueError, "7 rows, but there are 90 subjects. Transpose it"),
        (MIXED[:, :0], {}, ValueError, "a column for each marker"),
        (MIXED[:, :, None], {}, ValueError, "a column for each marker"),
        ({"a": AGE, "b": AGE[1:]}, {}, ValueError, r"X\['b'\]` has 89 rows"),
        (pl.DataFrame({"a": AGE[1:]}), {}, ValueError, "89 rows"),
        (pl.LazyFrame({"a": AGE}), {}, TypeError, "Collect it"),
        (None, {}, TypeError, "`X` must hold"),
        ("absent.parquet", {}, ValueError, "does not exist"),
        (__file__, {}, ValueError, "not a Parquet file"),
        (MIXED, {"names": ["a"]}, ValueError, "1 values, but `X` has 7 columns"),
        (MIXED, {"names": "abcdefg"}, TypeError, "`names` must be a list"),
        (MIXED, {"measure": "brier"}, ValueError, "'auc'"),
        (MIXED, {"tau": 1}, ValueError, "takes no `tau`"),
        (MIXED, {"tau": 1, "measure": "concordance"}, ValueError, "Give one of them"),
        (MIXED, {"measure": "concordance", "cases": sr.Incident()}, ValueError, "not defined"),
        (MIXED, {"jobs": 2}, TypeError, "no argument `jobs`"),
        (np.broadcast_to(0.0, (N, 10**9)), {}, ValueError, "past the limit of 50,000,000"),
    ],
)
def test_bad_input_is_refused_with_the_fix(X, options, error, message):
    with pytest.raises(error, match=message):
        sr.scan(Y, X, TIMES, **options)

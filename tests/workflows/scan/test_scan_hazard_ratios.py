"""Scans of hazard ratios, beside R's coxph and `CoxPH`. in_r/freeze.R made R's values."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import survroc as sr

R = json.loads((Path(__file__).with_name("in_r") / "frozen.json").read_text())
GBSG = sr.load_dataset("gbsg")
ROW, STATUS = np.arange(len(GBSG)), GBSG["status"].to_numpy()
MONTHS = np.ceil(GBSG["rfstime"].to_numpy() / 30)
Y = sr.Surv.right(MONTHS, STATUS)
X = GBSG["size", "nodes", "pgr", "er", "hormon"].with_columns(
    gappy=np.where(ROW % 5 == 0, np.nan, GBSG["pgr"]), spared=(STATUS == 0) & (ROW % 40 == 0)
)
COMPLETE = X.to_numpy()[:, :5]
ADJUST = {"age": GBSG["age"], "grade": GBSG["grade"].cast(str)}


def scan(X, y=Y, adjust=ADJUST, **options):
    return sr.scan(y, X, measure="hazard_ratio", adjust=adjust, **options)


def figures(found):
    return np.hstack([found.estimate, found.lower, found.upper, found.p_value])


DESIGNS = {
    "alone": {"adjust": None},
    "adjusted": {},
    "within": {"within": GBSG["meno"]},
    "by": {"by": GBSG["meno"]},
    "tau": {"tau": 24},
    "competing": {"y": sr.Surv.competing(MONTHS, STATUS * np.where(ROW % 3, 1, 2), cause=1)},
    "landmark": {"landmarks": sr.Landmarks(12)},
    "weights": {"weights": 1 + ROW % 3},
    "cluster": {"cluster": ROW // 4},
}


@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_equals_coxph(name):
    found = scan(X, drop_missing=True, **DESIGNS[name])
    expected, finite = np.array(R[name], float), np.array(found.names) != "spared"
    assert_allclose(figures(found)[finite], expected[finite], rtol=1e-5)
    assert_allclose(found.estimate[finite, 0], expected[finite, 0], rtol=1e-9)
    assert np.isnan(figures(found)[~finite, :3]).all()
    assert all(note.startswith("separates") for note in found.note[~finite, 0])
    assert_allclose(found.p_value[~finite, 0], expected[~finite, 3], rtol=1e-5)
    p = found.p_value.reshape(-1, X.width)
    assert_allclose(found.q_value.reshape(p.shape), stats.false_discovery_control(p, axis=1))


def test_start_stop_rows_in_strata_equal_coxph():
    heart = pl.read_csv(
        Path(__file__).parents[2] / "api/cox_in_r/heart.csv", infer_schema_length=None
    )
    y = sr.Surv.right(heart["stop"], heart["event"], entry=heart["start"])
    options = {"within": heart["surgery"], "cluster": heart["id"]}
    found = scan(heart.select("transplant"), y, heart["age"], **options)
    assert_allclose(figures(found), R["entry"], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": 1 + ROW % 3, "cluster": ROW // 4}])
def test_each_marker_equals_its_own_coxph(options):
    found, smaller = scan(COMPLETE, **options), sr.CoxPH().fit(Y, ADJUST, **options)
    for j, marker in enumerate(COMPLETE.T):
        model = sr.CoxPH().fit(Y, ADJUST | {"marker": marker}, **options)
        limits = model.hazard_ratios[-1], model.lower[-1], model.upper[-1]
        assert_allclose(figures(found)[j, :3], limits, rtol=1e-7)
        if not options:
            assert found.p_value[j, 0] == pytest.approx(model.compare(smaller).p_value)


def test_every_input_and_backend_gives_the_same():
    expected = figures(scan(COMPLETE, n_jobs=1))
    array = pytest.importorskip("dask.array").from_array(COMPLETE, chunks=(200, 2))
    for given in sparse.csr_array(COMPLETE), array, COMPLETE.astype(np.float32):
        assert_allclose(figures(scan(given, n_jobs=2)), expected, rtol=1e-12)
    assert_array_equal(figures(pickle.loads(pickle.dumps(scan(COMPLETE)))), figures(scan(COMPLETE)))


def test_markers_without_a_hazard_ratio_say_why():
    age, nodes = GBSG["age"].to_numpy(), COMPLETE[:, 1]
    markers = {
        "constant": np.ones(len(age)),
        "aliased": 2 * age + (GBSG["grade"] == 3).to_numpy(),
        "aliased by strata": GBSG["meno"],
        "too extreme": nodes * 1e-9,
        "incomplete": X["gappy"],
        "infinite": np.where(ROW == 9, -np.inf, nodes),
        "non-numeric": ADJUST["grade"] + "th",
    }
    found = scan(markers | {"nodes": nodes}, within=GBSG["meno"])
    for name, note in zip(markers, found.note[:, 0], strict=False):
        assert note.startswith(name.removesuffix(" by strata") + ":")
    assert np.isnan(found.estimate[:-1]).all()
    assert np.isfinite(found.p_value[:, 0]).tolist() == [False] * 3 + [True] + [False] * 3 + [True]
    assert found.p_value[3, 0] == pytest.approx(found.p_value[-1, 0])


def test_a_scan_in_which_no_marker_varies_has_only_notes():
    assert scan(np.ones((len(ROW), 2)), cluster=ROW // 2).note[1, 0].startswith("constant")


def test_a_tiny_hazard_ratio_keeps_its_limits():
    found = scan({"pgr": COMPLETE[:, 2], "scaled": COMPLETE[:, 2] / 20_000})
    assert found.estimate[1, 0] < 1e-15
    assert_allclose(np.log(figures(found)[1, :3]), 20_000 * np.log(figures(found)[0, :3]))


def test_a_level_without_events_leaves_the_others_hazard_ratios():
    spared = X["spared"].to_numpy()
    found = scan(COMPLETE, adjust={"spared": spared})
    assert_allclose(figures(found), figures(scan(COMPLETE[~spared], Y[~spared], None)), rtol=1e-5)
    assert "spared is infinite" in found.note[0, 0]


def test_a_group_without_events_has_a_note_and_the_others_are_pooled():
    group = np.where(X["spared"], 2, GBSG["meno"])
    found = scan(COMPLETE, by=group)
    assert "no events" in found.note[-1, 0]
    pooled = found.meta_analysis()
    assert_allclose(pooled.p_value, scan(COMPLETE, within=group).p_value)
    assert (pooled.n_groups == 2).all()


def test_imputations_are_pooled_on_the_log_scale():
    scans = [scan(COMPLETE, adjust={"age": np.roll(GBSG["age"], k)}) for k in range(3)]
    pooled = sr.pool_imputations(scans)
    assert_allclose(pooled.estimate, stats.gmean([each.estimate for each in scans]))
    assert_allclose(pooled.q_value, stats.false_discovery_control(pooled.p_value))
    with pytest.raises(ValueError, match="different"):
        sr.pool_imputations([scans[0], scan(COMPLETE)])


def test_genes_that_only_track_a_clinical_score_are_no_hits():
    rng = np.random.default_rng(0)
    clinical, own = rng.normal(size=500), rng.normal(size=(500, 200))
    event, end = (
        rng.exponential(np.exp(-clinical - 0.4 * own[:, :3].sum(1))),
        rng.exponential(2, 500),
    )
    y, genes = sr.Surv.right(np.minimum(event, end), event <= end), own + 2 * clinical[:, None]
    assert np.flatnonzero(scan(genes, y, clinical).q_value < 0.01).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censoring": sr.KaplanMeier()}, "no use for this `censoring`"),
        ({"inference": sr.Bootstrap(10)}, "no use for this `inference`"),
        ({"folds": ROW % 2}, "no use for this `folds`"),
        ({"adjust": X["gappy"]}, "adjust.*missing"),
        ({"adjust": ROW[1:]}, "adjust.*685"),
    ],
)
def test_what_a_cox_model_cannot_use_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        scan(COMPLETE, **options)


def test_only_a_hazard_ratio_is_adjusted():
    with pytest.raises(ValueError, match="Only a hazard ratio can take `adjust`"):
        sr.scan(Y, COMPLETE, 24, adjust=ADJUST)
    assert "adjusted for age, grade[2], grade[3]" in repr(scan(COMPLETE))
    assert np.isnan(figures(scan(COMPLETE, inference=None))[:, 1:]).all()


def test_three_imputations_give_a_p_value_that_agrees_with_the_limits():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 300))
    y = sr.Surv.right(rng.exponential(np.exp(-0.8 * x - 0.6 * z)), rng.random(300) < 0.7)
    marker, imputed = {"marker": 0.8 * x + 0.6 * z}, z + rng.normal(0, 0.3, (3, 300))

    def scans(**options):
        return [sr.scan(y, marker, measure="hazard_ratio", adjust=a, **options) for a in imputed]

    model = sr.pool_imputations([sr.CoxPH().fit(y, marker | {"z": a}) for a in imputed])
    pooled, by_site = (
        sr.pool_imputations(scans()),
        sr.pool_imputations(scans(by=np.arange(300) % 2)),
    )
    assert_allclose(pooled.lower[0, 0], model.lower[0], 1e-6)
    for p in pooled.p_value, by_site.meta_analysis().p_value:
        assert_allclose(stats.norm.isf(p), stats.norm.isf(model.p_values[0]), 0.1)
    assert_allclose(sr.pool_imputations(scans()[:1] * 3).p_value, scans()[0].p_value, 1e-6)

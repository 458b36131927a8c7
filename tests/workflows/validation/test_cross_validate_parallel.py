"""The same call gives the same result in threads, in processes and on a Dask cluster."""

import os

import joblib
import numpy as np
import pytest
import sklearn
from distributed import Client, LocalCluster
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv.ensemble import RandomSurvivalForest

import survroc as sr

LUNG = sr.load_dataset("lung", "pandas")
X, Y = LUNG[["age", "sex"]], sr.Surv.right(LUNG["time"], LUNG["status"] == 2)
MODELS = {"cox": sr.CoxPH(), "forest": RandomSurvivalForest(3, max_depth=2)}


def numbers(models=MODELS, X=X, **arguments):
    found = sr.cross_validate(
        models, X, Y, [180, 365], cv=3, repeats=2, bootstrap=sr.Bootstrap(6), **arguments
    )
    parts = [found.predictions, found.apparent.se, found.out_of_fold.se, found.corrected.lower]
    return np.concatenate([part.ravel() for part in parts])


@pytest.fixture(scope="module")
def client():
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_local_backends(backend):
    models = MODELS | {"age": lambda X, surv, new: new["age"]}
    with joblib.parallel_config(backend=backend):
        found = numbers(models, n_jobs=2)
    assert found == pytest.approx(numbers(models), abs=1e-12)


def test_workers_see_scikit_learns_settings():
    by_name = FunctionTransformer(lambda frame: frame[["age"]])
    model = make_pipeline(StandardScaler(), by_name, MODELS["forest"])
    with sklearn.config_context(transform_output="pandas"):
        expected = numbers(model)
        with joblib.parallel_config(backend="threading"):
            assert np.array_equal(numbers(model, n_jobs=2), expected)


def test_dask(client):
    with joblib.parallel_config(backend="dask"):
        found = numbers()
    assert found == pytest.approx(numbers(), abs=1e-12)


def test_dask_survives_the_loss_of_a_worker(client, tmp_path):
    caller, lost = os.getpid(), tmp_path / "lost"

    def mortal(X, surv, new):
        if os.getpid() != caller and len(X) < len(Y) and not lost.exists():
            lost.touch()
            os._exit(1)
        return sr.CoxPH().fit(surv, X).predict(new)

    with joblib.parallel_config(backend="dask"):
        found = numbers(mortal, X.to_numpy())
    assert lost.exists()
    assert found == pytest.approx(numbers(sr.CoxPH()), abs=1e-12)

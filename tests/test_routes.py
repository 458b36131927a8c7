"""Every route gives the library's figure under every design, or else refuses that design."""

import io
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import survroc as sr
from survroc._cli.main import main
from tests.reference.samples import assert_close, draw

S, HORIZON = draw(240, competing=True), 3
ROWS = np.arange(len(S))
COHORT = pl.DataFrame(
    {
        "time": S.time,
        "died": (S.status > 0).astype(int),
        "cause": S.status,
        "entry": S.time * np.random.default_rng(1).uniform(-1, 0.8, len(S)).clip(0),
        "x": np.log(S.a),
        "age": S.age,
        "site": S.site,
        "weight": S.weight,
        "family": ROWS // 2,
        "fold": ROWS % 3,
        "patient": ROWS,
    }
)
HALVES = pl.concat(
    [
        COHORT.with_columns(entry=0.0, time=pl.col("time") / 2, died=0 * pl.col("died")),
        COHORT.with_columns(entry=pl.col("time") / 2, x=pl.col("x") + pl.col("died") / 4),
    ]
)


@dataclass(frozen=True, eq=False)
class Design:
    """`columns` are options that name a column, and `outcome` those that go into `Surv`."""

    flags: str = ""
    columns: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    outcome: dict = field(default_factory=dict)
    event: str = "died"
    rows: pl.DataFrame = field(default_factory=lambda: COHORT)

    @property
    def surv(self):
        own = {name: self.rows[column] for name, column in self.outcome.items()}
        if self.event == "cause":
            return sr.Surv.competing(self.rows["time"], self.rows["cause"], cause=1, **own)
        return sr.Surv.right(self.rows["time"], self.rows["died"], **own)

    @property
    def arguments(self):
        return {name: self.rows[column] for name, column in self.columns.items()} | self.options


COMPETING = "--event-value 1 --censored-value 0"
DESIGNS = {
    "plain": Design(),
    "Kaplan–Meier": Design("--censoring km", options={"censoring": sr.KaplanMeier()}),
    "covariates": Design(
        "--censoring by-score --covariate age",
        options={"censoring": sr.ByScore(covariates=COHORT[["age"]])},
    ),
    "competing": Design(COMPETING, event="cause"),
    "event-free": Design(
        f"{COMPETING} --controls event-free", options={"controls": "event_free"}, event="cause"
    ),
    "incident": Design("--cases incident", options={"cases": sr.Incident()}),
    "bootstrap": Design("--bootstrap 10", options={"inference": sr.Bootstrap(10)}),
    "weights": Design("--weights weight", {"weights": "weight"}),
    "cluster": Design("--cluster family", {"cluster": "family"}),
    "within": Design("--within site", {"within": "site"}),
    "by": Design("--by site", {"by": "site"}),
    "folds": Design("--folds fold", {"folds": "fold"}),
    "entry": Design("--entry entry", outcome={"entry": "entry"}),
    "landmarks": Design("--landmark 0,1", options={"landmarks": sr.Landmarks([0, 1])}),
    "start–stop": Design(
        "--entry entry --id patient --cluster site",
        {"cluster": "site"},
        outcome={"entry": "entry", "id": "patient"},
        rows=HALVES,
    ),
}
MEASURES = "auc", "concordance", "brier"
# Designs in which a measure has no meaning. Every route must refuse these.
MEANINGLESS = {
    "auc": {"start–stop"},
    "concordance": {"incident", "event-free"},
    "brier": {"incident", "event-free", "within", "start–stop"},
}
# A scorer is not told which rows it has, and a cross-validation makes its own folds.
UNSUPPORTED = {
    "scorer": {"covariates", "bootstrap", "cluster", "within", "by", "folds", "landmarks"}
    | {"start–stop"},
    "cross_validate": {"folds", "landmarks", "start–stop"},
    "report": {"start–stop"},
}
# These two always give the AUC, so they take its options, and other measures do without them.
FOR_THE_AUC_ALONE = {
    ("concordance", "incident"): "plain",
    ("concordance", "event-free"): "competing",
    ("brier", "incident"): "plain",
    ("brier", "event-free"): "competing",
    ("brier", "within"): "plain",
}


@cache
def model_and_risk(design):
    outcome = design.surv if design.rows is COHORT else DESIGNS["plain"].surv
    model = sr.CoxPH().fit(outcome, COHORT[["x"]])
    return model, sr.predict(model, design.rows[["x"]]).risk_at(HORIZON)[:, 0]


def figures(frame):
    return frame.select("estimate", "lower", "upper").to_numpy()


@cache
def library(measure, design):
    horizon = {"tau" if measure == "concordance" else "times": HORIZON}
    risk = model_and_risk(design)[1]
    return figures(
        getattr(sr, measure)(design.surv, risk, **horizon, **design.arguments).to_frame()
    )


def run(measure, rows, event, flags):
    line = (
        f"{measure} - --time time --event {event} --risk risk --at {HORIZON} --format csv {flags}"
    )
    found = CliRunner().invoke(main, line.split(), input=rows.write_csv())
    if found.exit_code:
        assert isinstance(found.exception, SystemExit)
        raise ValueError(found.stderr)
    return figures(pl.read_csv(io.StringIO(found.stdout)))


def command(measure, design):
    rows = design.rows.with_columns(risk=model_and_risk(design)[1])
    return run(measure, rows, design.event, design.flags)


def scorer(measure, design):
    arguments = design.arguments
    weights = {"sample_weight": arguments.pop("weights")} if "weights" in arguments else {}
    scoring = sr.scorer(HORIZON, metric=measure, **arguments)
    return [[abs(scoring(model_and_risk(design)[0], design.rows[["x"]], design.surv, **weights))]]


def cross_validate(measure, design):
    """A model that ignores its training rows has the library's figure as its apparent one."""
    model = model_and_risk(design)[0]

    def fixed(X, y, new):
        return sr.predict(model, new)

    own = {"measures": [measure], "cv": 2, "repeats": 1} | design.arguments
    result = sr.cross_validate(fixed, design.rows[["x"]], design.surv, HORIZON, **own)
    return figures(result[measure].apparent.to_frame())


@cache
def evaluated(design):
    frame = design.rows.with_columns(risk=model_and_risk(design)[1])
    codes = {"event_value": 1, "censored_value": 0} if design.event == "cause" else {}
    given = design.columns | design.options | design.outcome | codes
    return sr.evaluate(frame, time="time", event=design.event, risks="risk", times=HORIZON, **given)


def report(measure, design):
    found = evaluated(design)
    if measure == "concordance":
        return figures(found.concordance[0].to_frame())
    parts = found.subgroups or found.landmarks or (found.auc, found.risks[0].brier)
    return figures(parts[0 if measure == "auc" else -1].to_frame())


@pytest.mark.parametrize("route", [library, command, scorer, cross_validate, report])
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("name", DESIGNS)
def test_the_same_figure_or_a_refusal(name, measure, route):
    if route in (cross_validate, report) and (measure, name) in FOR_THE_AUC_ALONE:
        without = DESIGNS[FOR_THE_AUC_ALONE[measure, name]]
        assert_close(route(measure, DESIGNS[name]), library(measure, without), 1e-9)
        return
    if name in MEANINGLESS[measure] | UNSUPPORTED.get(route.__name__, set()):
        with pytest.raises((ValueError, TypeError)):
            route(measure, DESIGNS[name])
        return
    expected, found = library(measure, DESIGNS[name]), np.array(route(measure, DESIGNS[name]))
    if (route, measure) == (report, "concordance"):
        # The page gives it at the first landmark, and for all groups together.
        expected = library(measure, DESIGNS["plain"]) if name == "by" else expected[:1]
    assert np.isfinite(expected).all()
    assert_close(found, expected[:, : found.shape[1]], 1e-9)


def test_imputations_are_pooled_alike():
    risks = [S.a * (1 - share) + S.b * share for share in (0, 0.2, 0.5)]
    rows = pl.concat(COHORT.with_columns(risk=risk, set=k) for k, risk in enumerate(risks, 1))
    page = sr.evaluate(rows, time="time", event="died", risks="risk", times=3, imputation="set")
    shown = {"auc": page.auc, "brier": page.risks[0].brier}
    for measure, on_page in shown.items():
        each = [getattr(sr, measure)(DESIGNS["plain"].surv, risk, HORIZON) for risk in risks]
        expected = figures(sr.pool_imputations(each).to_frame())
        assert_close(figures(on_page.to_frame()), expected, 1e-9)
        assert_close(run(measure, rows, "died", "--imputation set"), expected, 1e-9)

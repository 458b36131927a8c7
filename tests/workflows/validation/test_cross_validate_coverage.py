"""Simulations with a known truth. Run as a module, this prints the table in docs/validation.md."""

import numpy as np

import survroc as sr

HORIZON, SUBJECTS = 0.7, 200


def ten_best(X, surv, new):
    """Keep the ten markers that covary most with an exponential model's residuals."""
    residual = surv.event - surv.time * surv.event.sum() / surv.time.sum()
    strength = residual @ X
    best = np.argsort(-np.abs(strength))[:10]
    return new[:, best] @ strength[best]


def cox(X, surv, new):
    return sr.CoxPH().fit(surv, X).predict(new)


# The model, the number of markers, and the log hazard ratios of the first few.
SCENARIOS = {
    "noise": (ten_best, 500, [0.0]),
    "sparse": (ten_best, 500, [0.4] * 5),
    "small": (cox, 3, [0.5] * 3),
}


def draw(rng, size, markers, effects):
    X = rng.standard_normal((size, markers))
    return X, rng.exponential(np.exp(-X[:, : len(effects)] @ effects))


def simulate(scenario, runs, **arguments):
    """Each run's result, and the AUC on new subjects of the model fitted on all its rows."""
    model, markers, effects = SCENARIOS[scenario]
    new, new_time = draw(np.random.default_rng(10**6), 20_000, markers, effects)
    uncensored = sr.Surv.right(new_time, np.ones(len(new), bool))
    results, truths = [], []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        X, time = draw(rng, SUBJECTS, markers, effects)
        censoring = rng.exponential(2, SUBJECTS)
        y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
        results.append(sr.cross_validate(model, X, y, HORIZON, seed=seed, **arguments))
        scores = model(X, y, new)
        truths.append(
            sr.time_dependent_auc(uncensored, scores, HORIZON)[0] if any(effects) else 0.5
        )
    return results, np.array(truths)


def judge(results, truths, kind):
    """The bias, the coverage, the mean standard error and the deviation of the errors."""
    estimate, se, lower, upper = (
        np.array([getattr(getattr(result, kind), field).item() for result in results])
        for field in ("estimate", "se", "lower", "upper")
    )
    covered = (lower <= truths) & (truths <= upper)
    return (estimate - truths).mean(), covered.mean(), se.mean(), (estimate - truths).std(ddof=1)


def test_selection_from_noise_fools_only_the_apparent_auc():
    runs = simulate("noise", 150)
    assert judge(*runs, "apparent")[0] > 0.2
    bias, coverage, _, deviation = judge(*runs, "out_of_fold")
    assert abs(bias) < 3 * deviation / np.sqrt(150)
    # Short of 95%, as the manual says: the errors leave out the sampling of training sets.
    assert coverage > 0.8


def test_limits_of_a_stable_model_cover():
    assert judge(*simulate("small", 100), "out_of_fold")[1] >= 0.9


def test_bootstrap_removes_the_optimism_of_selection():
    bias, coverage, _, _ = judge(*simulate("noise", 30, bootstrap=sr.Bootstrap(30)), "corrected")
    assert abs(bias) < 0.025
    assert coverage >= 0.9


if __name__ == "__main__":
    print("scenario estimate: bias, coverage, mean se, deviation of the errors")
    for scenario in SCENARIOS:
        once = simulate(scenario, 500, bootstrap=sr.Bootstrap(50))
        for kind in ("apparent", "out_of_fold", "corrected"):
            print(scenario, kind, np.round(judge(*once, kind), 3), flush=True)
        repeated = simulate(scenario, 500, repeats=10)
        print(scenario, "10 repeats", np.round(judge(*repeated, "out_of_fold"), 3), flush=True)

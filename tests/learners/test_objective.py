import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy import stats
from scipy.optimize import minimize

import coarse_pp as cp

pytestmark = pytest.mark.filterwarnings("error")
XGB = {"max_depth": 2, "learning_rate": 0.3, "n_jobs": 1}
LGB = {"num_leaves": 4, "learning_rate": 0.3, "n_jobs": 1, "verbose": -1, "metric": "None"}
ROUNDS = 40


def simulate(n, seed, level=0.0, unit=1.0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    mu = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2
    z = mu + 0.5 * rng.normal(size=n)
    ends = np.array([np.minimum(np.floor(z), 1), np.where(z < 1, np.ceil(z), np.inf)])
    return X, level + unit * mu, cp.Intervals(*(level + unit * ends))


def log_masses(y, mu, sigma):
    return np.log(stats.norm.sf(y.lower, mu, sigma) - stats.norm.sf(y.upper, mu, sigma))


# Each trains a booster, and returns its predictor and the metric's last value.
def xgboost_native(loss, X, weights, held, metric):
    log, options = {}, XGB | {"disable_default_eval_metric": True}
    more = {"evals": [(xgb.DMatrix(held), "held")], "evals_result": log, "verbose_eval": False}
    data = xgb.DMatrix(X, weight=weights)
    booster = xgb.train(options, data, ROUNDS, obj=loss, custom_metric=metric, **more)
    return booster.inplace_predict, log["held"]["interval_log_loss"][-1]


def xgboost_class(loss, X, weights, held, metric):
    model = xgb.XGBRegressor(objective=loss, eval_metric=metric, n_estimators=ROUNDS, **XGB)
    more = {"eval_set": [(held, np.zeros(len(held)))], "verbose": False}
    model.fit(X, np.zeros(len(X)), sample_weight=weights, **more)
    return model.predict, model.evals_result()["validation_0"]["interval_log_loss"][-1]


def lightgbm_native(loss, X, weights, held, metric):
    data, options = lgb.Dataset(X, weight=weights), LGB | {"objective": loss}
    booster = lgb.train(options, data, ROUNDS, [lgb.Dataset(held)], feval=metric)
    return booster.predict, booster.best_score["valid_0"]["interval_log_loss"]


def lightgbm_class(loss, X, weights, held, metric):
    model = lgb.LGBMRegressor(objective=loss, n_estimators=ROUNDS, **LGB)
    more = {"eval_X": held, "eval_y": np.zeros(len(held)), "eval_metric": metric}
    model.fit(X, np.zeros(len(X)), sample_weight=weights, **more)
    return model.booster_.predict, model.best_score_["valid_0"]["interval_log_loss"]


interfaces = pytest.mark.parametrize(
    "train", [xgboost_native, xgboost_class, lightgbm_native, lightgbm_class]
)


@interfaces
@pytest.mark.parametrize("units", [(0, 1), pytest.param((5e4, 1e3), marks=pytest.mark.slow)])
def test_a_booster_learns_the_mean_and_its_metric_is_the_likelihood(train, units):
    (X, _, y), (held, mu, held_y) = simulate(1000, 0, *units), simulate(800, 1, *units)
    loss = cp.objective("normal", y)
    predict, last = train(loss, X, None, held, loss.metric(held_y))
    scores = predict(held)
    assert np.sqrt(np.mean((scores - mu) ** 2)) < 0.35 * mu.std()
    outcome = loss.calibrate(scores, held_y)
    assert outcome.parameters["sigma"] == pytest.approx(0.52 * units[1], rel=0.15)
    expected = log_masses(held_y, outcome.predict(scores), outcome.parameters["sigma"]).mean()
    assert outcome.log_score(scores, held_y) == pytest.approx(expected)
    assert -last == pytest.approx(expected, abs=0.006)


@pytest.mark.slow
@interfaces
def test_weights_may_go_to_the_booster_or_to_the_objective(train):
    X, _, y = simulate(400, 0)
    weights = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
    plain, weighted = cp.objective("normal", y), cp.objective("normal", y, weights=weights)
    found = [
        train(loss, X, given, X[:50], loss.metric(y[:50]))[0](X)
        for loss, given in [(plain, weights), (weighted, weights), (plain, None)]
    ]
    np.testing.assert_allclose(found[0], found[1], atol=0.01)
    assert np.abs(found[0] - found[2]).max() > 0.1


def test_the_derivatives_are_the_likelihoods_times_the_variance():
    _, mu, y = simulate(200, 0)
    gradient, hessian = cp.objective("normal", y, fixed={"sigma": 0.5})(mu)
    below, at, above = (-log_masses(y, mu + step, 0.5) / 4 for step in (-1e-3, 0, 1e-3))
    np.testing.assert_allclose(gradient, (above - below) / 2e-3, atol=1e-5)
    exact = (above - 2 * at + below) / 1e-6
    # The curvature is raised where it is slight, or would ask for a step of over 3 sigma.
    is_plain = (exact > 0.2) & (np.abs(gradient) < 1.5 * exact)
    np.testing.assert_allclose(hessian[is_plain], exact[is_plain], rtol=1e-3)
    assert np.all(hessian > np.maximum(exact - 1e-3, 0))


def test_the_start_is_the_best_constant():
    *_, y = simulate(200, 0)
    best = minimize(lambda p: -log_masses(y, *p).mean(), [0, 1]).x
    assert cp.objective("normal", y).start == pytest.approx(best[0], abs=1e-3)


def test_rows_and_weights_that_do_not_match_are_refused():
    X, mu, y = simulate(50, 0)
    with pytest.raises(cp.DataError, match="40 rows, but 50"):
        xgb.train(XGB, xgb.DMatrix(X[:40]), 1, obj=cp.objective("normal", y))
    with pytest.raises(cp.DataError, match="weights differ"):
        cp.objective("normal", y, weights=2)(mu, xgb.DMatrix(X, weight=np.ones(50)))


@pytest.mark.slow
def test_both_routes_match_xgboosts_tuned_aft_objective(monkeypatch):
    for name in ("OMP", "OPENBLAS", "MKL"):  # The benchmark sets these as it loads.
        monkeypatch.setenv(f"{name}_NUM_THREADS", "1")
    from benchmarks.regressor import TASKS, measure

    found = measure(TASKS["lognormal, right-censored"], rows=3000, seed=10)
    assert min(found["objective"], found["regressor"]) > found["aft"] - 0.005


def test_xgboost_learns_an_outcome_in_tiny_units():
    X, mu, y = simulate(500, 0, unit=1e-6)
    booster = xgb.train(XGB, xgb.DMatrix(X), ROUNDS, obj=cp.objective("normal", y))
    assert np.sqrt(np.mean((booster.inplace_predict(X) - mu) ** 2)) < 0.4 * mu.std()


def test_the_metric_tells_training_rows_from_as_many_validation_rows():
    (_, mu, y), (_, held_mu, held_y) = simulate(200, 0), simulate(200, 1)
    loss = cp.objective("normal", y)
    metric = loss.metric(held_y)
    for scores, seen in [(mu, y), (held_mu, held_y), (0 * mu, held_y)]:
        best = minimize(
            lambda p, m, s: -log_masses(s, m + p[0], p[1]).mean(), [0, 1], (scores, seen)
        )
        assert metric(None, scores) == pytest.approx(best.fun, abs=1e-3)


def test_a_linear_booster_reaches_the_maximum_likelihood():
    _, mu, y = simulate(200, 0)
    loss, scores = cp.objective("normal", y), 0 * mu
    for _ in range(60):
        gradient, hessian = loss(scores)
        scores = scores - 0.5 * np.polyval(
            np.polyfit(mu, gradient / hessian, 1, w=hessian**0.5), mu
        )
    best = minimize(lambda p: -log_masses(y, p[0] + p[1] * mu, p[2]).mean(), [0, 1, 1]).x
    np.testing.assert_allclose(scores, best[0] + best[1] * mu, atol=0.01)

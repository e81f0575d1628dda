import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import coarse_pp as cp

slow = pytest.mark.slow


def simulate(n=300, seed=0):
    """Bins of width 1, and a third of the values below a limit."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    z = 0.5 + X @ [1, -0.5] + 0.7 * rng.normal(size=n)
    return X, z, cp.Intervals(np.where(z < 0, -np.inf, np.floor(z)), np.maximum(np.ceil(z), 0))


def log_masses(y, mu, sigma):
    return np.log(stats.norm.cdf(y.upper, mu, sigma) - stats.norm.cdf(y.lower, mu, sigma))


def test_a_linear_regressor_reaches_the_maximum_likelihood():
    X, _, y = simulate(1000)
    model = cp.CoarseRegressor(LinearRegression()).fit(X, y)
    best = minimize(lambda p: -log_masses(y, p[0] + X @ p[1:3], p[3]).mean(), [0, 1, 0, 1]).x
    np.testing.assert_allclose(model.predict(X), best[0] + X @ best[1:3], atol=0.02)
    assert model.parameters_["sigma"] == pytest.approx(best[3], rel=0.02)


@slow
@pytest.mark.parametrize(
    "family", ["weibull", "gamma", "student_t", "poisson", "gompertz", "spline_hazard"]
)
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_other_families_agree_with_a_formula_and_survive_pickling(family):
    X, z, _ = simulate(600)
    lower = np.floor(np.exp(1 + z / 2))
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "lower": lower, "upper": lower + 1})
    y = cp.Intervals(table.lower, table.upper)
    model = pickle.loads(pickle.dumps(cp.CoarseRegressor(LinearRegression(), family).fit(X, y)))
    fit = cp.fit("interval(lower, upper) ~ a + b", table, family=family)
    assert model.score(X, y) == pytest.approx(fit.score(table), abs=0.01)


def test_exact_normal_values_give_the_regressors_own_fit():
    X, z, _ = simulate()
    model, plain = cp.CoarseRegressor(Ridge(50)).fit(X, z), Ridge(50).fit(X, z)
    np.testing.assert_allclose(model.predict(X), plain.predict(X), atol=1e-6)
    assert model.score(X, z) == pytest.approx(plain.score(X, z))


@pytest.mark.parametrize("learner", [DecisionTreeRegressor(), KNeighborsRegressor(1)])
def test_a_learner_that_memorises_still_gets_intervals_that_cover(learner):
    X, _, y = simulate(600)
    new_X, z, _ = simulate(3000, seed=1)
    low, high = cp.CoarseRegressor(learner).fit(X, y).predict(new_X, "quantile", [0.1, 0.9]).T
    assert np.mean((low < z) & (z < high)) == pytest.approx(0.8, abs=0.06)


def test_the_score_and_the_predictions_are_those_of_the_lognormal():
    X, z, _ = simulate()
    y = cp.Intervals(np.exp(np.minimum(z, 1)), np.where(z < 1, np.exp(z), np.inf))
    model = cp.CoarseRegressor(Ridge(), "lognormal").fit(X, y)
    law = stats.lognorm(model.parameters_["sigma"], scale=np.exp(model.predict(X, "linear")))
    logs, weights = np.where(z < 1, law.logpdf(y.lower), law.logsf(y.lower)), np.arange(len(z))
    assert cp.interval_log_score(model, X, y, weights) == pytest.approx(
        np.average(logs, weights=weights)
    )
    np.testing.assert_allclose(model.predict(X), law.median())
    np.testing.assert_allclose(model.predict(X, "mean"), law.mean())
    np.testing.assert_allclose(model.predict(X, "survival", 2), law.sf(2))


@pytest.mark.parametrize("learner", [Ridge(10), pytest.param(None, marks=slow)])
def test_weights_are_rows_and_neither_order_nor_units_matter(learner):
    X, _, y = simulate(150)
    rng, model = np.random.default_rng(1), cp.CoarseRegressor(learner)
    weights = rng.integers(0, 4, len(y))
    expected = model.fit(X, y, weights).predict(X)
    rows = rng.permutation(np.repeat(np.arange(len(y)), weights))
    model.fit(X[rows], cp.Intervals(*(1e6 * np.asarray(y[rows]).T + 5e7)))
    np.testing.assert_allclose((model.predict(X) - 5e7) / 1e6, expected, atol=1e-4)


def test_pipelines_searches_and_splitters_take_intervals():
    X, _, y = simulate(150)
    X, new_X, y, new_y = train_test_split(X, y, random_state=0)
    pipeline = make_pipeline(StandardScaler(), cp.CoarseRegressor(Ridge(), cv=2))
    grid = {"coarseregressor__estimator__alpha": [1e4, 1]}
    search = GridSearchCV(pipeline, grid, scoring=cp.interval_log_score, cv=2).fit(X, y)
    assert list(search.best_params_.values()) == [1]
    assert cross_val_score(pipeline, X, y, cv=2).mean() == pytest.approx(search.best_score_)
    sigma = search.best_estimator_[-1].parameters_["sigma"]
    expected = log_masses(new_y, search.predict(new_X), sigma).mean()
    assert cp.interval_log_score(search, new_X, new_y) == pytest.approx(expected)


def test_a_known_scale_lets_signs_alone_be_fitted():
    X, z, _ = simulate(1000)
    signs = cp.Intervals(np.where(z > 0, 0, -np.inf), np.where(z > 0, np.inf, 0))
    with pytest.raises(cp.NoEstimateError, match="fixed="):
        cp.CoarseRegressor(Ridge()).fit(X, signs)
    model = cp.CoarseRegressor(LinearRegression(), fixed={"sigma": 0.7}).fit(X, signs)
    np.testing.assert_allclose(model.unit_ * model.estimator_.coef_, [1, -0.5], atol=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "lognormal"}, "only positive"),
        ({"family": "ordinal"}, "CoarseClassifier"),
        ({"fixed": {"sigm": 1}}, "sigma"),
        ({"estimator": LogisticRegression()}, "must be a regressor"),
        ({"max_iter": 0}, "max_iter"),
        ({"cv": 1}, "cv"),
    ],
)
def test_bad_options_are_refused(options, message):
    X, _, y = simulate(30)
    with pytest.raises(cp.DataError, match=message):
        cp.CoarseRegressor(**options).fit(X, y)


def test_bad_outcomes_are_refused():
    X, z, y = simulate(30)
    with pytest.raises(cp.NoEstimateError, match="only from below"):
        cp.CoarseRegressor().fit(X, cp.Intervals(z, np.inf))
    with pytest.raises(cp.DataError, match="30 rows"):
        cp.CoarseRegressor().fit(X, y[:20])
    with pytest.raises(cp.DataError, match="no distribution"):
        cp.interval_log_score(Ridge().fit(X, z), X, y)


@slow
@pytest.mark.parametrize(
    "model",
    [
        cp.CoarseRegressor(Ridge()),
        cp.CoarseRegressor(Ridge(), "lognormal"),
        cp.CoarseRegressor(),
    ],
    ids=["ridge", "lognormal", "default"],
)
def test_scikit_learns_estimator_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@slow
def test_the_default_trees_take_text_as_categories():
    X, _, y = simulate(60)
    table = pd.DataFrame({"side": np.where(X[:, 0] > 0, "high", "low"), "x": X[:, 1]})
    table["sign"] = pd.Categorical(np.sign(X[:, 1]))
    found = [
        cp.CoarseRegressor(cv=2, max_iter=1).fit(each, y).predict(each)
        for each in (table, table.astype({"side": "category"}))
    ]
    np.testing.assert_allclose(*found)
    assert np.corrcoef(found[0], X[:, 0])[0, 1] > 0.4

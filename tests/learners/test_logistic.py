import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import coarse_pp as cp
from coarse_pp.learners.classifier.training import INTERCEPT_RIDGE
from coarse_pp.learners.folds import DistinctRows

pytestmark = pytest.mark.filterwarnings("error")
Classifier = cp.CoarseLogisticRegression
PAIRINGS = [[[0, 1], [2, 3]], [[0, 2], [1, 3]], [[0, 3], [1, 2]]]
SLOPES = np.array([[2.0, 0, -2, 0], [0, 2, 0, -2]])


def simulate(n=200, partitions=PAIRINGS, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    z = (X @ SLOPES + rng.gumbel(size=(n, 4))).argmax(axis=1)
    return X, z, cp.Coarsening(partitions).coarsen(z, seed=seed + 1)


@pytest.mark.parametrize("method", ["likelihood", "sq"])
def test_the_fit_minimises_the_objective_written_out(method):
    X, _, sets = simulate()
    design = np.column_stack([(X - X.mean(0)) / X.std(0), np.ones(len(X))])
    estimated = cp.sq.Oracle(X, sets, check=False).label_weights()

    def loss(point):
        W = point.reshape(3, 4)
        log_p = log_softmax(design @ W, axis=1)
        fit = estimated * log_p if method == "sq" else logsumexp(log_p, b=sets.mask(), axis=1)
        return -fit.sum() + 3 / 2 * (np.sum(W[:2] ** 2) + INTERCEPT_RIDGE * np.sum(W[2] ** 2))

    expected = softmax(design @ minimize(loss, np.zeros(12)).x.reshape(3, 4), axis=1)
    model = Classifier(3, method=method).fit(X, sets)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-4)


def test_ordinary_labels_give_scikit_learns_fit():
    X, z, _ = simulate()
    X, names = (X - X.mean(0)) / X.std(0), np.array(list("abcd"))[z]
    ours, theirs = Classifier(1).fit(X, names), LogisticRegression(tol=1e-10).fit(X, names)
    # The trace of ridge on our intercepts is the only difference.
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    assert ours.score(X, names) == theirs.score(X, names)
    assert cp.set_log_score(theirs, X, names) == pytest.approx(
        -log_loss(names, theirs.predict_proba(X))
    )


@pytest.mark.parametrize("method", ["likelihood", "sq"])
def test_the_true_probabilities_are_recovered(method):
    X, _, sets = simulate(4000)
    fitted = Classifier(method=method).fit(X, sets).predict_proba(X)
    assert np.abs(fitted - softmax(X @ SLOPES, axis=1)).mean() < 0.025


def test_units_order_and_idle_columns_change_nothing():
    X, _, sets = simulate(100)
    order = np.random.default_rng(0).permutation(100)
    other = np.column_stack([X * [1e9, 1e-9] + [0, 1e-3], np.full(100, 0.1)])
    plain, changed = Classifier().fit(X, sets), Classifier().fit(other[order], sets[order])
    assert changed.ridge_ == plain.ridge_
    assert changed.predict_proba(other) == pytest.approx(plain.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("unit", [0.37, 1e6])
def test_the_sq_fit_follows_weights_of_any_size(unit):
    X, _, sets = simulate()
    weights = np.where(sets.mask()[:, 0], 3, 1)
    counted = Classifier(5, method="sq").fit(X, sets, weights)
    scaled = Classifier(5 * unit, method="sq").fit(X, sets, weights * unit)
    assert scaled.coef_ == pytest.approx(counted.coef_, abs=1e-3)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_features_give_the_dense_fit(form):
    X, _, sets = simulate(100)
    X = np.column_stack([np.where(abs(X) > 0.5, X, 0) * [1e6, 1], np.zeros(100), np.ones(100)])
    weights = np.arange(100) % 3
    dense, found = (Classifier([1, 10]).fit(each, sets, weights) for each in (X, form(X)))
    assert found.cv_scores_.tolist() == pytest.approx(dense.cv_scores_.tolist(), abs=2e-3)
    assert found.predict_proba(form(X)) == pytest.approx(dense.predict_proba(X), abs=1e-5)


def test_a_large_table_needs_fewer_folds():
    x = np.arange(30_000)
    rows = DistinctRows.of(x[:, None], x % 2, np.ones(len(x)))
    assert len(rows.enough_folds(5, 0)) == 2
    assert len(rows.enough_folds(5, 0, x % 10)) == 5


def test_a_weight_is_that_many_rows():
    X, _, sets = simulate(80)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    rows = np.repeat(np.arange(80), counts)
    weighted, repeated = Classifier().fit(X, sets, counts), Classifier().fit(X[rows], sets[rows])
    assert weighted.coef_ == pytest.approx(repeated.coef_)
    assert weighted.score(X, sets, counts) == pytest.approx(weighted.score(X[rows], sets[rows]))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=20), st.integers(2, 6), st.booleans())
def test_folds_hold_out_all_weight_once(counts, count, whole):
    weights, rows = np.array(counts) + (0 if whole else 0.25), np.arange(len(counts))
    sample = DistinctRows.of(rows[:, None] * 1.0, rows % 3, weights)
    training, held = np.swapaxes(sample._dealt(count, np.random.RandomState(0)), 0, 1)
    assert held.sum(axis=0) == pytest.approx(sample.weights)
    assert np.allclose(training + held, sample.weights)
    is_table = len(counts) <= 2 * count
    cards = np.round(sample.weights) if is_table else 1
    assert np.ptp(np.round(held / sample.weights * cards).sum(axis=1)) <= 1
    assert is_table or not np.any(training * held)


def test_copies_of_a_row_are_not_held_out_against_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 40))
    z = X[:, 0] + rng.logistic(size=2100) > 0

    def loss(weight):
        model = Classifier().fit(X[:100], z[:100], np.full(100, weight))
        return log_loss(z[100:], model.predict_proba(X[100:]))

    assert loss(3) == pytest.approx(loss(3.0001), abs=1e-3)
    assert loss(3) == pytest.approx(loss(1), abs=0.05)


@pytest.mark.parametrize("extra", [0, 1e-4])
def test_a_table_of_counts_gives_its_shares(extra):
    shares = np.linspace(0.05, 0.95, 12)
    X, z = np.repeat(np.eye(12), 2, axis=0), np.tile([0, 1], 12)
    counts = np.round(1000 * np.c_[1 - shares, shares]).ravel() + extra
    fitted = Classifier().fit(X, z, counts).predict_proba(np.eye(12))
    assert fitted[:, 1] == pytest.approx(shares, abs=0.01)


def test_groups_stay_in_one_fold():
    X, _, sets = simulate(90)
    groups = np.arange(90) // 6
    expected = Classifier([1, 100], cv=list(GroupKFold(3).split(X, groups=groups))).fit(X, sets)
    for cv in (GroupKFold(3), 3):
        found = Classifier([1, 100], cv=cv).fit(X, sets, groups=groups)
        pd.testing.assert_series_equal(found.cv_scores_, expected.cv_scores_)
    with pytest.raises(cp.DataError, match=r"fit\(X, y, groups="):
        Classifier(cv=GroupKFold()).fit(X, sets)


def test_cross_validation_scores_are_the_held_out_likelihood():
    X, _, sets = simulate(300)
    splits = list(StratifiedKFold(3).split(X, sets.merged()[2]))
    model = Classifier([1e-2, 100], cv=splits).fit(X, sets)
    search = GridSearchCV(Classifier(), {"ridge": [1e-2]}, cv=splits, scoring=cp.set_log_score)
    assert model.ridge_ == 1e-2
    assert model.cv_scores_[1e-2] == pytest.approx(search.fit(X, sets).best_score_, abs=2e-3)


def test_noise_gets_a_stronger_ridge_than_signal():
    X, _, sets = simulate()
    noise = np.random.default_rng(5).normal(size=(200, 10))
    assert Classifier().fit(noise, sets).ridge_ >= 10 * Classifier().fit(X, sets).ridge_


TRAP = [[[0, 2], [4, 5], [1, 3]], [[1, 2, 3], [0, 4, 5]], [[2, 3], [0, 5], [1, 4]]]
TRAP_X, TRAP_SHARES = np.array([[-4.0], [0], [2], [3], [4], [6]]), [0.2, 0.5, 0.3]


def test_local_optima_are_escaped():
    rows = [
        (z, cell, 1000 * share)
        for partition, share in zip(TRAP, TRAP_SHARES, strict=True)
        for cell in partition
        for z in cell
    ]
    z, sets, counts = map(list, zip(*rows, strict=True))
    assert Classifier().fit(TRAP_X[z], sets, counts).predict(TRAP_X).tolist() == list(range(6))

    # In that order, standardising the feature is enough. In this one, only the SQ start escapes.
    X = TRAP_X[[3, 4, 2, 1, 0, 5]]
    model = Classifier().fit(X[z], sets, counts)
    assert model.start_losses_["sq"] < model.start_losses_["zero"] - 0.1
    assert model.predict(X).tolist() == list(range(6))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_local_optimum_is_escaped_on_samples(seed):
    z = np.random.default_rng(seed).integers(0, 6, 600)
    sets = cp.Coarsening(TRAP, TRAP_SHARES).coarsen(z, seed=seed + 100)
    assert Classifier().fit(TRAP_X[z], sets).predict(TRAP_X).tolist() == list(range(6))


def test_the_likelihood_learns_where_the_rank_is_too_low_for_sq():
    X, _, sets = simulate(600, PAIRINGS[:2])
    model = Classifier().fit(X, sets)
    assert "sq" not in model.start_losses_
    assert model.score(X, (X @ SLOPES).argmax(axis=1)) > 0.85
    with pytest.raises(cp.NoEstimateError):
        Classifier(method="sq").fit(X, sets)


@pytest.mark.parametrize(
    "form", [lambda sets: sets, list, np.asarray, lambda s: pd.Series(list(s))]
)
@pytest.mark.parametrize("scoring", [None, cp.set_log_score])
def test_a_grid_search_over_a_pipeline_needs_only_sets(form, scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 1))
    sets = cp.Coarsening(PAIRINGS).coarsen(np.digitize(abs(X[:, 0]), [0.3, 0.7, 1.2]), seed=1)
    pipeline = make_pipeline(PolynomialFeatures(), Classifier(3))
    grid = {"polynomialfeatures__degree": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=scoring, error_score="raise")
    assert search.fit(X, form(sets)).best_params_ == {"polynomialfeatures__degree": 2}


def test_labels_keep_their_order_and_are_matched_by_name():
    X, z, _ = simulate()
    model = Classifier(1).fit(X, cp.LabelSets(z, labels=[3, 9, 1, 0, 2]))
    assert model.classes_.tolist() == [3, 9, 1, 0, 2]
    assert model.predict_proba(X)[:, 1].mean() < 1e-3
    assert model.score(X, [{label, 7} for label in z]) == np.mean(model.predict(X) == z)
    with pytest.raises(cp.DataError, match="none of the classifier's labels"):
        model.score(X, z.astype(str))


def test_doubtful_fits_warn():
    X, _, sets = simulate(60, PAIRINGS[:1])
    with pytest.warns(cp.FitWarning, match=r"\(0 and 1\) and \(2 and 3\)"):
        Classifier(1).fit(X, sets)
    with pytest.warns(cp.FitWarning, match="Raise max_iter"):
        Classifier(1, max_iter=1).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("options", "y", "weights", "message"),
    [
        ({}, ["a", [], "b"], None, "row 1.*empty"),
        ({}, ["a", "b", None], None, "row 2.*missing"),
        ({}, ["a", "a|b", "b"], None, "LabelSets.parse"),
        ({}, np.eye(3), None, "from_mask"),
        ({}, np.eye(3).tolist(), None, "from_mask"),
        ({}, ["a", "b"], None, "3 rows, but y has 2"),
        ({}, [{0, 1}] * 3, None, "nothing to learn"),
        ({}, [0, 1, 0], [1, -1, 1], "row 1.*negative"),
        ({"ridge": 0}, [0, 1, 0], None, "ridge must be"),
        ({"ridge": "auto"}, [0, 1, 0], None, "ridge must be"),
        ({"method": "sqq"}, [0, 1, 0], None, "Did you mean 'sq'"),
        ({"cv": 1}, [0, 1, 0], None, "from 2 up"),
    ],
)
def test_bad_input_is_named(options, y, weights, message):
    with pytest.raises((cp.DataError, cp.NoEstimateError), match=message):
        Classifier(**options).fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize("ridge", [1.0, pytest.param(None, marks=pytest.mark.slow)])
def test_scikit_learns_estimator_checks(ridge):
    results = check_estimator(Classifier(ridge), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50


@pytest.mark.slow
def test_digits_from_three_pairings_in_the_model_collection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = runpy.run_path(str(Path(__file__).parents[2] / "models/coarse_classifier/model.py"))
    assert run["model"].score(run["test_X"], run["test_digit"]) >= 0.95
    assert (tmp_path / "coarse_classifier.png").exists()


@pytest.mark.slow
def test_digits_from_random_halves():
    X, y = load_digits(return_X_y=True)
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    halves = [half for half in combinations(range(10), 5) if 0 in half]
    design = cp.Coarsening([[list(h), sorted(set(range(10)) - set(h))] for h in halves])
    fits = [Classifier().fit(X, design.coarsen(y, seed=seed)) for seed in range(3)]
    assert np.mean([fit.score(test_X, test_y) for fit in fits]) >= 0.945

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import coarse_pp as cp
from coarse_pp.learners.classifier.crossfit import Lesson
from tests.learners.test_logistic import PAIRINGS, simulate

Classifier = cp.CoarseClassifier


def spy(log):
    """Return a classifier that logs the first feature of the rows it is fitted to or asked."""

    class Spy(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            self.seen_ = set(X[:, 0])
            log.append(("fit", len(self.seen_)))
            return super().fit(X, y, sample_weight)

        def predict_proba(self, X):
            log.append(("seen before", len(self.seen_ & set(X[:, 0]))))
            return super().predict_proba(X)

    return Spy()


def test_exact_labels_cost_one_fit_which_is_the_estimators_own():
    X, z, _ = simulate()
    log = []
    model = Classifier(spy(log)).fit(X, cp.LabelSets(z))
    assert log == [("fit", 200)]
    assert model.predict_proba(X) == pytest.approx(GaussianNB().fit(X, z).predict_proba(X))


def test_no_rows_weights_come_from_a_fit_to_that_row():
    X, _, sets = simulate()
    log = []
    model = Classifier(spy(log), cv=4).fit(X, sets)
    rounds = len(model.cv_scores_) - 1
    assert log == [("fit", 150), ("seen before", 0)] * 4 * rounds + [("fit", 200)]
    assert model.label_weights_.sum(axis=1) == pytest.approx(1)
    assert not model.label_weights_[~sets.mask()].any()


def test_a_tree_that_memorises_noise_gains_no_confidence():
    X, _, sets = simulate(400)
    model = Classifier(DecisionTreeClassifier()).fit(X[::-1], sets)
    assert model.label_weights_.max(axis=1).mean() < 0.62
    assert model.cv_scores_.iloc[-1] == pytest.approx(np.log(0.5), abs=0.02)


@pytest.mark.slow
def test_a_wrapped_logistic_regression_reaches_the_maximum_likelihood():
    X, _, sets = simulate(1500)
    direct = cp.CoarseLogisticRegression(1).fit(X, sets).predict_proba(X)
    wrapped = Classifier(LogisticRegression()).fit(X, sets).predict_proba(X)
    assert np.abs(wrapped - direct).mean() < 0.005


def test_a_table_of_counts_gives_its_shares():
    shares = np.array([[0.1, 0.2, 0.3, 0.4], [0.7, 0.1, 0.15, 0.05]])
    cells = [cell for partition in PAIRINGS for cell in partition]
    counts = [1000 * row[cell].sum() for row in shares for cell in cells]
    model = Classifier(DecisionTreeClassifier(min_samples_leaf=20))
    model.fit(np.repeat([[0], [1]], 6, axis=0), cells * 2, counts)
    assert model.predict_proba([[0], [1]]) == pytest.approx(shares, abs=0.01)
    model.fit(np.repeat([[0], [1]], 4, axis=0), [0, 1, 2, 3] * 2, np.round(100 * shares.ravel()))
    assert model.predict_proba([[0], [1]]) == pytest.approx(shares)


@pytest.mark.slow
def test_what_no_linear_model_sees_is_learned():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    z = 2 * (X.prod(axis=1) > 0) + (np.hypot(*X.T) > 1.2)
    sets = cp.Coarsening(PAIRINGS).coarsen(z[:1000], seed=1)
    model = Classifier(ExtraTreesClassifier(30)).fit(X[:1000], sets)
    assert model.cv_scores_[0] < -0.6
    assert model.score(X[1000:], z[1000:]) > 0.93


@pytest.mark.parametrize(
    ("shares", "is_rounded"),
    [
        ([[0.99, 0.01, 0], [0.01, 0.99, 0]], True),
        ([[0.95, 0.05, 0], [0.05, 0.95, 0]], False),
        ([[0.99, 0, 0.01], [0.01, 0.99, 0]], False),  # The rare label would vanish.
        ([[0.6, 0.4, 0], *[[1, 0, 0], [0, 1, 0]] * 50], False),  # Exact rows settle no doubt.
    ],
)
def test_shares_are_rounded_only_if_that_changes_little(shares, is_rounded):
    shares = np.array(shares)
    lesson = Lesson(None, cp.LabelSets.from_mask(shares > 0), np.arange(3), shares)
    found = lesson.rounded_if_clear(np.ones(len(shares))).shares
    assert found == pytest.approx(shares.round() if is_rounded else shares)


def test_weights_are_rows_and_order_changes_nothing():
    X, _, sets = simulate(80)
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, 80)
    rows = rng.permutation(np.repeat(np.arange(80), counts))
    model = Classifier(DecisionTreeClassifier(min_samples_leaf=8, splitter="random"))
    weighted = model.fit(X, sets, counts).predict_proba(X)
    assert model.fit(X[rows], sets[rows]).predict_proba(X) == pytest.approx(weighted)


@pytest.mark.slow
def test_tables_text_and_sparse_features_reach_the_estimator():
    z = np.arange(120) % 4
    names = np.array(["ash", "elm", "fir", "oak"])
    sets = cp.LabelSets.from_mask(cp.Coarsening(PAIRINGS).coarsen(z, seed=0).mask(), names)
    texts = [f"{names[label]} tree{i % 7}" for i, label in enumerate(z)]
    table = pd.DataFrame({"kind": names[z], "age": np.where(z % 3, np.nan, np.arange(120))})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]))
    for X, estimator in [
        (texts, make_pipeline(CountVectorizer(), MultinomialNB())),
        (table, make_pipeline(encoder, MultinomialNB())),
        (sparse.coo_array(np.eye(4)[z]), MultinomialNB()),
    ]:
        model = pickle.loads(pickle.dumps(Classifier(estimator, cv=2).fit(X, sets)))
        assert model.score(X, names[z]) == 1


def test_labels_keep_their_order_and_an_unseen_one_has_no_probability():
    X, z, sets = simulate()
    plain = Classifier(GaussianNB()).fit(X, sets)
    model = Classifier(GaussianNB()).fit(X, cp.LabelSets(list(sets), labels=[3, 9, 1, 0, 2]))
    assert model.classes_.tolist() == [3, 9, 1, 0, 2]
    assert not model.predict_proba(X)[:, 1].any()
    assert model.score(X, z) == pytest.approx(plain.score(X, z), abs=0.03)


@pytest.mark.parametrize("model", [Classifier(GaussianNB(), cv=2), cp.CoarseLogisticRegression(1)])
def test_splitters_and_searches_take_sets(model):
    X, _, sets = simulate(160)
    strata = sets.merged()[2]
    X, _, sets, test_sets = train_test_split(X, sets, random_state=0, stratify=strata)
    assert isinstance(test_sets, cp.LabelSets)
    by_hand = clone(model).fit(X[60:], sets[60:])
    assert cross_val_score(model, X, sets, cv=2)[0] == by_hand.score(X[:60], sets[:60])
    assert np.all(cross_val_predict(model, X, sets, cv=2)[:60] == by_hand.predict(X[:60]))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model),
        {"standardscaler__with_mean": [True]},
        cv=2,
        scoring=cp.set_log_score,
        error_score="raise",
    )
    found = search.fit(X, sets).cv_results_["split0_test_score"]
    assert found == pytest.approx(cp.set_log_score(by_hand, X[:60], sets[:60]), abs=1e-3)


def test_groups_stay_in_one_fold():
    X, _, sets = simulate(90)
    groups = np.arange(90) // 6
    expected = Classifier(GaussianNB(), cv=list(GroupKFold(3).split(X, groups=groups))).fit(X, sets)
    found = Classifier(GaussianNB(), cv=GroupKFold(3)).fit(X, sets, groups=groups)
    assert found.label_weights_ == pytest.approx(expected.label_weights_)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.sets(st.integers(0, 3), min_size=1)), max_size=6))
def test_tiny_samples_give_probabilities(rows):
    x, sets = map(list, zip((0, {0}), (1, {1, 2}), *rows, strict=True))
    X = np.array(x)[:, None]
    p = Classifier(LogisticRegression(), cv=2, max_iter=2).fit(X, sets).predict_proba(X)
    assert p.min() >= 0
    assert p.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (LinearSVC(), {}, "predict_proba"),
        (GaussianNB, {}, "predict_proba"),
        (KNeighborsClassifier(), {}, "sample_weight"),
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), {}, "KNeighbors"),
        (GaussianNB(), {"cv": ShuffleSplit(2, random_state=0)}, "hold out every row"),
        (GaussianNB(), {"tol": 0}, "tol must be"),
        (GaussianNB(), {"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_options_are_named(estimator, options, message):
    X, _, sets = simulate(30)
    with pytest.raises(cp.DataError, match=message):
        Classifier(estimator, **options).fit(X, sets)


def test_running_out_of_rounds_warns():
    X, z, _ = simulate()
    X = np.where(np.arange(200)[:, None] % 2, 1, -1) * np.eye(4)[z]
    sets = cp.Coarsening(PAIRINGS).coarsen(z, seed=0)
    with pytest.warns(cp.FitWarning, match="Raise max_iter"):
        Classifier(DecisionTreeClassifier(), max_iter=1).fit(X, sets)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), DecisionTreeClassifier(), HistGradientBoostingClassifier(max_iter=5)],
    ids=repr,
)
def test_scikit_learns_estimator_checks(estimator):
    results = check_estimator(Classifier(estimator), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "options"),
    [("xgboost", "XGBClassifier", {}), ("lightgbm", "LGBMClassifier", {"verbose": -1})],
)
def test_other_libraries_boosters(module, name, options):
    booster = getattr(pytest.importorskip(module), name)(n_estimators=30, max_depth=2, n_jobs=1)
    X, z, sets = simulate(600)
    names = np.array(list("dcba"))
    sets = cp.LabelSets.from_mask(sets.mask(), names)
    model = Classifier(booster.set_params(**options)).fit(X, sets)
    assert model.score(X, names[z]) > booster.fit(X, z).score(X, z) - 0.06


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.skipif(
    not has_fit_parameter(MLPClassifier(), "sample_weight"), reason="needs scikit-learn 1.7"
)
def test_a_network_reads_digits_within_two_points_of_fine_labels():
    X, y = load_digits(return_X_y=True)
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    typed = ["01 23 45 67 89", "12 34 56 78 90", "02 13 46 58 79"]
    pairings = [[list(map(int, cell)) for cell in each.split()] for each in typed]
    network = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    model = Classifier(network).fit(X, cp.Coarsening(pairings).coarsen(y, seed=0))
    assert model.score(test_X, test_y) >= network.fit(X, y).score(test_X, test_y) - 0.02


@pytest.mark.slow
def test_boosting_in_the_collection_is_within_two_points_of_fine_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = runpy.run_path(str(Path(__file__).parents[2] / "models/boosted_classifier/model.py"))
    ours, fine = (run[name].score(run["test_X"], run["test_digit"]) for name in ("model", "fine"))
    assert ours >= fine - 0.02
    assert (tmp_path / "boosted_classifier.png").exists()


def test_a_rare_label_does_not_break_an_estimators_early_stopping():
    X = np.linspace(0, 1, 60)[:, None]
    y = ["rare"] * 2 + ["a", {"a", "b"}] * 14 + ["b"] * 30
    boosting = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5, early_stopping=True)
    model = Classifier(boosting, cv=2, tol=1).fit(X, y)
    assert model.predict([[0.25], [0.9]]).tolist() == ["a", "b"]

"""Measure the classifiers' accuracy on fine labels, after training them on sets of labels.

Usage: python benchmarks/classifier.py [logistic | wrapped] [--seeds 3] [--partial-labels FOLDER]
       python benchmarks/classifier.py sparse

`logistic` compares the methods of CoarseLogisticRegression. `wrapped` compares CoarseClassifier
with the same estimator trained in other ways. `sparse` measures time and memory on word counts.

The digits are those of Alpaydin and Kaynak, as shipped with scikit-learn; their coarse labels are
simulated. With a FOLDER that holds bird-song.mat and msrc-v2.mat, those data are used instead:
BirdSong and MSRCv2 have real candidate sets, and Min-Ling Zhang provides them for academic use.
"""

import os

# The BLAS libraries read these when they load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.io import loadmat
from sklearn import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import coarse_pp as cp

# A name, the training features and sets, their fine labels, and the test features and fine labels.
type Task = tuple[str, NDArray, cp.LabelSets, NDArray, NDArray, NDArray]

DIGITS = set(range(10))
TYPED = {
    "three pairings": ["01 23 45 67 89", "12 34 56 78 90", "02 13 46 58 79"],
    "halves and pairs": ["01234 56789", "05 16 27 38 49"],
}
DESIGNS = {
    name: [[list(map(int, cell)) for cell in partition.split()] for partition in partitions]
    for name, partitions in TYPED.items()
}
DESIGNS["random halves"] = [
    [list(half), sorted(DIGITS - set(half))] for half in combinations(range(10), 5) if 0 in half
]


def digits(seeds: int) -> Iterator[Task]:
    """Yield one stratified 70/30 split, coarsened afresh for each design and seed."""
    X, y = load_digits(return_X_y=True)
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    yield "fine labels", X, cp.LabelSets(y), y, test_X, test_y
    for name, partitions in DESIGNS.items():
        for seed in range(seeds):
            yield name, X, cp.Coarsening(partitions).coarsen(y, seed=seed), y, test_X, test_y


def partial_labels(folder: Path) -> Iterator[Task]:
    """Yield five folds of each data set, with row i in fold i mod 5."""
    for name in ["bird-song", "msrc-v2"]:
        data = loadmat(folder / f"{name}.mat", spmatrix=False)
        X, y = data["data"], data["target"].toarray().argmax(axis=0)
        sets = cp.LabelSets.from_mask(data["partial_target"].toarray().T)
        for fold in range(5):
            held = np.arange(len(X)) % 5 == fold
            yield name, X[~held], sets[~held], y[~held], X[held], y[held]


def logistic(task: Task) -> dict:
    """Return the test accuracy of each method, and the time of the default one."""
    name, X, sets, _, test_X, test_y = task
    began = time.process_time()
    model = cp.CoarseLogisticRegression().fit(X, sets)
    row = {"data": name, "seconds": time.process_time() - began}
    row["likelihood"] = 100 * model.score(test_X, test_y)
    try:
        row["sq"] = 100 * model.set_params(method="sq").fit(X, sets).score(test_X, test_y)
    except cp.NoEstimateError:
        row["sq"] = np.nan
    # The usual shortcut: a copy of the row for each of its labels, sharing its weight.
    copies, shares = np.repeat(X, sets.sizes, axis=0), np.repeat(1 / sets.sizes, sets.sizes)
    folds = GroupKFold().split(copies, groups=np.repeat(np.arange(len(X)), sets.sizes))
    spread = cp.CoarseLogisticRegression(cv=list(folds)).fit(copies, sets.members, shares)
    return row | {"even spread": 100 * spread.score(test_X, test_y)}


def self_trained(estimator: Any, X: NDArray, sets: cp.LabelSets, rounds: int) -> Iterator[Any]:
    """Yield the fits of plain EM, whose weights are the last fit's guesses at its own rows."""
    rows, labels = np.nonzero(sets.mask())
    guesses = np.ones(len(rows))
    for _ in range(rounds):
        shares = guesses / np.bincount(rows, guesses)[rows]
        yield (fitted := clone(estimator).fit(X[rows], labels, sample_weight=shares))
        guesses = fitted.predict_proba(X)[rows, np.searchsorted(fitted.classes_, labels)] + 1e-12


def wrapped(task: Task, estimators: dict[str, Any]) -> Iterator[dict]:
    """Yield each estimator's test accuracy, by the way in which it was trained."""
    name, X, sets, y, test_X, test_y = task
    X, test_X = map(StandardScaler().fit(X).transform, (X, test_X))
    for kind, estimator in estimators.items():
        began = time.process_time()
        if isinstance(estimator, cp.CoarseLogisticRegression):
            fits = {"sets": clone(estimator).fit(X, sets)}
        else:
            fits = {"sets": cp.CoarseClassifier(estimator).fit(X, sets)}
        row = {"data": name, "estimator": kind, "seconds": time.process_time() - began}
        if isinstance(fits["sets"], cp.CoarseClassifier):
            fits["fine labels"] = clone(estimator).fit(X, y)
            fits["even spread"], *_, fits["plain EM"] = self_trained(estimator, X, sets, 5)
        row |= {way: 100 * fitted.score(test_X, test_y) for way, fitted in fits.items()}
        yield row | {"log score": cp.set_log_score(fits["sets"], test_X, test_y)}


def word_counts(rows: int = 100_000, words: int = 50_000, length: int = 40) -> None:
    """Fit simulated texts of ten topics, in which a fifth of the words depend on the topic."""
    rng = np.random.default_rng(0)
    topic = rng.integers(10, size=rows + 10_000)
    drawn = (words ** rng.random((len(topic), length))).astype(np.int32) - 1  # Zipf's law
    drawn = np.where(rng.random(drawn.shape) < 0.2, drawn // 10 * 10 + topic[:, None], drawn)
    places = np.repeat(np.arange(len(topic)), length), drawn.ravel()
    X = sparse.csr_array((np.ones(drawn.size), places), shape=(len(topic), words))
    sets = cp.Coarsening(DESIGNS["three pairings"]).coarsen(topic[:rows], seed=1)
    began = time.process_time()
    model = cp.CoarseLogisticRegression().fit(X[:rows], sets)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{time.process_time() - began:.0f} s, with a peak of {peak / 1e9:.2f} GB")
    print(f"Ridge {model.ridge_:.3g}, test accuracy {model.score(X[rows:], topic[rows:]):.1%}")


DIGIT_READERS = {
    "boosting": HistGradientBoostingClassifier(random_state=0),
    "MLP": MLPClassifier(random_state=0),
}
REAL_SET_READERS = {
    "logistic": cp.CoarseLogisticRegression(),
    "logistic, ridge 1": cp.CoarseLogisticRegression(1),
    "small boosting": HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_depth=4, l2_regularization=1, random_state=0
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["logistic", "wrapped", "sparse"]
    parser.add_argument("part", nargs="?", choices=parts, default="logistic")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--partial-labels", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    folder = options.partial_labels
    tasks = partial_labels(folder) if folder else digits(options.seeds)
    if options.part == "sparse":
        word_counts()
    elif options.part == "logistic":
        runs = pd.DataFrame(map(logistic, tasks)).groupby("data", sort=False)
        print(runs.mean().assign(worst=runs["likelihood"].min()).round(1).to_string())
    else:
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimators = REAL_SET_READERS if folder else DIGIT_READERS
        tasks = (task for task in tasks if folder or task[0] == "three pairings")
        runs = pd.DataFrame(row for task in tasks for row in wrapped(task, estimators))
        runs = runs.groupby(["data", "estimator"], sort=False)
        print(runs.mean().assign(worst=runs["sets"].min()).round(2).to_string())

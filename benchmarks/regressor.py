"""Measure held-out likelihood and time against XGBoost's survival:aft with its scale tuned.

Usage: python benchmarks/regressor.py [--rows 4000] [--seeds 3]

Both XGBoost runs have the same trees. Each chooses its scale and its number of trees on a fifth of
the rows, and then trains on all of them. SciPy scores every method on the same new rows.
"""

import os

# The OpenMP and BLAS libraries read these when they load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost as xgb
from numpy.typing import NDArray
from scipy import stats

import coarse_pp as cp

TEST_ROWS = 20_000
TREES = {"max_depth": 3, "eta": 0.1, "nthread": 1}
STOPPING = {"num_boost_round": 2000, "early_stopping_rounds": 20, "verbose_eval": False}
SCALES = np.geomspace(0.25, 2, 13)
# The noise of each family's logarithm, by XGBoost's name and in SciPy.
NOISE = {
    "lognormal": ("normal", stats.norm),
    "weibull": ("extreme", stats.gumbel_l),
    "loglogistic": ("logistic", stats.logistic),
}

# A function from features to locations, and the scale.
type Model = tuple[Callable[[NDArray], NDArray], float]


class Task(NamedTuple):
    """A family with its location and scale, and the way in which its values are seen."""

    family: str
    location: Callable[[NDArray], NDArray]
    sigma: float
    seen: Callable[[NDArray, np.random.Generator], tuple[NDArray, NDArray]]

    def simulate(self, rows: int, rng: np.random.Generator) -> tuple[NDArray, cp.Intervals]:
        """Draw six features and the coarse outcome."""
        X = rng.uniform(-2, 2, (rows, 6))
        noise = NOISE[self.family][1].rvs(size=rows, random_state=rng)
        return X, cp.Intervals(*np.exp(self.seen(self.location(X) + self.sigma * noise, rng)))


def waves(X: NDArray) -> NDArray:
    """Add a sine, a square and three lines."""
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + X[:, 2:5] @ [0.25, 0.5, -0.25] - 0.7


def saddle(X: NDArray) -> NDArray:
    """Add an interaction, a kink and a step."""
    return X[:, 0] * X[:, 1] / 2 + np.abs(X[:, 2]) + (X[:, 3] > 0) - 1.5


def followed(logs: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Censor about two values in five on the right."""
    end = rng.normal(0.3, 1, len(logs))
    return np.minimum(logs, end), np.where(logs < end, logs, np.inf)


def visited(logs: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """See only whether each value lies before, between or after two visits."""
    first = rng.normal(-0.5, 1, len(logs))
    ends = np.array([first - np.inf, first, first + rng.uniform(0, 2, len(logs)), first + np.inf])
    cell, rows = np.sum(logs > ends, axis=0), np.arange(len(logs))
    return ends[cell - 1, rows], ends[cell, rows]


def binned(logs: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Put the logarithms in bins of width 1."""
    return np.floor(logs), np.floor(logs) + 1


def detected(logs: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Hide about two values in three below a detection limit."""
    return np.where(logs > 0.5, logs, -np.inf), np.maximum(logs, 0.5)


TASKS = {
    "lognormal, right-censored": Task("lognormal", waves, 0.5, followed),
    "Weibull, right-censored": Task("weibull", saddle, 0.6, followed),
    "log-logistic, two visits": Task("loglogistic", waves, 0.4, visited),
    "lognormal, binned": Task("lognormal", waves, 1.0, binned),
    "lognormal, non-detects": Task("lognormal", saddle, 0.5, detected),
}


def aft(family: str, X: NDArray, y: cp.Intervals) -> Model:
    """Tune survival:aft over a grid of scales."""
    cut = len(y) * 4 // 5
    training, held, whole = (
        xgb.DMatrix(X[rows], label_lower_bound=y.lower[rows], label_upper_bound=y.upper[rows])
        for rows in (slice(cut), slice(cut, None), slice(None))
    )
    shared = TREES | {"objective": "survival:aft", "aft_loss_distribution": NOISE[family][0]}
    runs = []
    for scale in SCALES:
        options = shared | {"aft_loss_distribution_scale": scale}
        stopped = xgb.train(options, training, evals=[(held, "held")], **STOPPING)
        trees = stopped.best_iteration + 1
        # XGBoost's own metric did not follow the scale when tested, so it could not choose one.
        score = log_score(family, (_locations(stopped[:trees]), scale), X[cut:], y[cut:])
        runs.append((score, scale, trees, options))
    _, scale, trees, options = max(runs)
    return _locations(xgb.train(options, whole, trees)), scale


def objective(family: str, X: NDArray, y: cp.Intervals) -> Model:
    """Train the same booster on `cp.objective`."""
    cut = len(y) * 4 // 5
    loss, held = cp.objective(family, y[:cut]), xgb.DMatrix(X[cut:])
    options = TREES | {"base_score": loss.start, "disable_default_eval_metric": True}
    stopping = STOPPING | {"evals": [(held, "held")], "custom_metric": loss.metric(y[cut:])}
    best = xgb.train(options, xgb.DMatrix(X[:cut]), obj=loss, **stopping)
    trees = best.best_iteration + 1
    sigma = loss.calibrate(best[:trees].predict(held), y[cut:]).parameters["sigma"]
    return _locations(xgb.train(options, xgb.DMatrix(X), trees, obj=cp.objective(family, y))), sigma


def regressor(family: str, X: NDArray, y: cp.Intervals) -> Model:
    """Fit `cp.CoarseRegressor` with its defaults."""
    model = cp.CoarseRegressor(family=family).fit(X, y)
    return lambda X: model.predict(X, "linear"), model.parameters_["sigma"]


def _locations(booster: xgb.Booster) -> Callable[[NDArray], NDArray]:
    return lambda X: booster.predict(xgb.DMatrix(X), output_margin=True)


@np.errstate(all="ignore")
def log_score(family: str, model: Model, X: NDArray, y: cp.Intervals) -> float:
    """Return the mean log-likelihood, without any of the library's code."""
    noise, (locations, sigma) = NOISE[family][1], model
    low, high = (np.log([y.lower.clip(0), y.upper]) - locations(X)) / sigma
    masses = np.where(low > 0, noise.sf(low) - noise.sf(high), noise.cdf(high) - noise.cdf(low))
    densities = noise.logpdf(low) - np.log(sigma * y.lower)
    return float(np.where(y.is_exact, densities, np.log(masses)).mean())


def measure(task: Task, rows: int, seed: int) -> dict[str, float]:
    """Return each method's log-likelihood per new row and its CPU seconds."""
    rng = np.random.default_rng(seed)
    training, test = task.simulate(rows, rng), task.simulate(TEST_ROWS, rng)
    found = {"truth": log_score(task.family, (task.location, task.sigma), *test)}
    cp.objective(task.family, training[1])  # Loads the compiled kernels.
    for method in (aft, objective, regressor):
        began = time.process_time()
        model = method(task.family, *training)
        found[f"{method.__name__} s"] = time.process_time() - began
        found[method.__name__] = log_score(task.family, model, *test)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    runs = {
        name: pd.DataFrame(measure(task, given.rows, seed) for seed in range(given.seeds)).mean()
        for name, task in TASKS.items()
    }
    table = pd.DataFrame(runs).T
    ratios = {
        f"{name} / aft": table[f"{name} s"] / table["aft s"] for name in ("objective", "regressor")
    }
    print(table[["truth", "aft", "objective", "regressor"]].round(4).to_string(), end="\n\n")
    print(table[["aft s"]].assign(**ratios).round(2).to_string())

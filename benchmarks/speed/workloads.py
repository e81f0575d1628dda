"""Simulated data that the speed benchmarks share.

In workloads A and B, a table has four covariates and the columns ``lower`` and ``upper``: an
interval whose width is U(0.3, 1.5), placed uniformly around a true value with N(0, 1) noise.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.calibration.coarsening import visits
from benchmarks.npmle import two_visits

ENDS = ["lower", "upper"]


def workload_a(rows: int, seed: int = 0) -> pd.DataFrame:
    """Independent N(0, 1) covariates ``x1`` to ``x4``."""
    rng = np.random.default_rng(seed)
    covariates = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x1", "x2", "x3", "x4"])
    return _with_intervals(covariates, [0.5, -0.3, 0.2, 0], rng)


def workload_b(rows: int, seed: int = 0) -> pd.DataFrame:
    """Raw, collinear covariates: ``age``, ``age2`` (its square over 100), ``sex`` and ``bmi``."""
    rng = np.random.default_rng(seed)
    age = rng.normal(55, 10, rows)
    sex, bmi = rng.integers(2, size=rows), rng.normal(25, 4, rows)
    covariates = pd.DataFrame({"age": age, "age2": age**2 / 100, "sex": sex, "bmi": bmi})
    return _with_intervals(covariates, [0.05, -0.03, 0.4, 0.02], rng)


def workload_c(rows: int, seed: int = 0) -> pd.DataFrame:
    """Weibull times with shape 2 and scale 2, seen through two visits."""
    rng = np.random.default_rng(seed)
    observed = two_visits(2 * rng.weibull(2, rows), rng)[0]
    return pd.DataFrame({"lower": observed.lower, "upper": observed.upper})


def workload_d(rows: int, dimension: int, seed: int = 0) -> np.ndarray:
    """The lower corners of unit cells, under unit variances and all correlations 0.5."""
    rng = np.random.default_rng(seed)
    return np.floor((rng.normal(size=(rows, 1)) + rng.normal(size=(rows, dimension))) / np.sqrt(2))


def workload_e(rows: int, seed: int = 0) -> pd.DataFrame:
    """Weibull times with proportional hazards in ``x1`` to ``x5``, censored at U(0, 3)."""
    rng = np.random.default_rng(seed)
    table, times = _weibull_times(rows, rng)
    return _followed(table, times, rng.uniform(0, 3, rows))


def workload_f(rows: int, seed: int = 0) -> pd.DataFrame:
    """The times of E, seen through a visit at U(0, 1) and another U(0, 1) later."""
    rng = np.random.default_rng(seed)
    table, times = _weibull_times(rows, rng)
    lower, upper = visits(1)(times, rng)
    return table.assign(lower=lower, upper=upper)


def workload_g(rows: int, seed: int = 0) -> pd.DataFrame:
    """The times of E, censored at U(0, 6), with a cured share that depends on ``x1`` and ``x4``."""
    rng = np.random.default_rng(seed)
    table, times = _weibull_times(rows, rng)
    is_cured = rng.random(rows) < expit(-1 + 0.5 * table["x1"] - 0.5 * table["x4"])
    return _followed(table, np.where(is_cured, np.inf, times), rng.uniform(0, 6, rows))


def workload_groups(rows: int, seed: int = 0) -> pd.DataFrame:
    """Workload A, shifted by an N(0, 0.5²) effect for each ``group`` of 200."""
    table, rng = workload_a(rows, seed), np.random.default_rng([seed, 1])
    group = np.arange(rows) % 200
    table[["lower", "upper"]] += rng.normal(0, 0.5, 200)[group, None]
    return table.assign(group=group)


def formula_for(table: pd.DataFrame) -> str:
    """Regress the interval on every other column."""
    terms = ["(1 | group)" if name == "group" else name for name in table.columns.drop(ENDS)]
    return "interval(lower, upper) ~ " + " + ".join(terms)


def _with_intervals(
    covariates: pd.DataFrame, slopes: list[float], rng: np.random.Generator
) -> pd.DataFrame:
    rows = len(covariates)
    true = 1 + covariates.to_numpy() @ slopes + rng.normal(size=rows)
    width = rng.uniform(0.3, 1.5, rows)
    lower = true - width * rng.uniform(size=rows)
    return covariates.assign(lower=lower, upper=lower + width)


def _weibull_times(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    covariates = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(2, size=(rows, 2))])
    rates = np.exp(covariates @ [0.5, -0.5, 0.25, 0.5, -0.25])
    table = pd.DataFrame(covariates, columns=["x1", "x2", "x3", "x4", "x5"])
    return table, (rng.exponential(size=rows) / rates) ** (1 / 1.5)


def _followed(table: pd.DataFrame, times: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    return table.assign(time=np.minimum(times, ends), event=(times <= ends).astype(int))

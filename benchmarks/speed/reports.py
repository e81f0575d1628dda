"""The time of a report, and the size of a saved fit."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import coarse_pp as cp
from benchmarks.speed.measure import Measured, timed
from benchmarks.speed.workloads import formula_for, workload_a


def beside_a_small_one(rows: int, kind: str) -> Measured:
    """Time the report of a new fit, beside that on 300 rows, which is mostly its pictures."""
    small = min(_report(kind, 300)[0] for _ in range(2))
    ours, (fit, page) = _report(kind, rows)
    [score] = re.findall(r"\(elpd\) is <b>(.*?)</b>", page)
    found = float(score.replace("−", "-").replace(",", ""))
    np.testing.assert_allclose(found, fit.loo().elpd, rtol=0, atol=1)
    return Measured(ours, small)


def saved_groups(rows: int) -> Measured:
    """Weigh the file of an MLE with groups of 10 rows, beside the table in memory."""
    table, group = workload_a(rows), np.arange(rows) // 10
    table[["lower", "upper"]] += np.random.default_rng(1).normal(0, 0.5, rows)[group, None]
    table["group"] = group
    fit = cp.fit(formula_for(table), table, family="normal", method="mle")
    with TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.nc"))
        size, loaded = path.stat().st_size, cp.load(path)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    return Measured(size / 1e6, table.memory_usage().sum() / 1e6, "MB")


def _report(kind: str, rows: int) -> tuple[float, tuple[Any, str]]:
    fit = {"labels": _labels, "mixture": _mixture, "gaussian": _gaussian}[kind](
        rows, np.random.default_rng(0)
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        return timed(lambda: fit.report(path))[0], (fit, path.read_text(encoding="utf-8"))


def _labels(rows: int, rng: np.random.Generator) -> Any:
    """Ten labels on two covariates. Each wrong label joins a row's set with probability 0.15."""
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x1", "x2"])
    utilities = table.to_numpy() @ rng.normal(0, 0.5, (2, 10)) + rng.gumbel(size=(rows, 10))
    sets = (rng.random((rows, 10)) < 0.15) | (utilities.argmax(axis=1)[:, None] == np.arange(10))
    table["answer"] = ["|".join(np.array(list("abcdefghij"))[each]) for each in sets]
    return cp.fit("labels(answer) ~ x1 + x2", table, family="categorical", method="mle")


def _mixture(rows: int, rng: np.random.Generator) -> Any:
    ends = _intervals(rng.normal(size=rows) + 4 * (rng.random(rows) < 0.4), rng)
    return cp.fit_mixture(cp.Intervals(*ends), 2, method="mle", seed=0)


def _gaussian(rows: int, rng: np.random.Generator) -> Any:
    true = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], rows)
    return cp.fit_gaussian(cp.Boxes(*_intervals(true, rng)), method="mle")


def _intervals(true: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    width = rng.uniform(0.3, 1.5, true.shape)
    lower = true - width * rng.random(true.shape)
    return lower, lower + width

"""Simulated inputs of ``n`` rows. A row or another input asks for one by a parameter's name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import coarse_pp as cp

BINNED = "interval(lower, upper) ~ x + z + site"
JOINT = "joint(typed, other=censored(other, lower=2)) ~ x + site"
GROUPED = BINNED + " + (1 | clinic)"
SMOOTH = "interval(lower, upper) ~ s(x) + z + site"
FOLLOWED = "surv(y, event) ~ x + z + site"
LABELLED = "labels(answer) ~ x + z + site"
COV = (np.eye(3) + 1) / 2
QUESTIONS = [[[0, 1], [2, 3]], [[0, 2], [1, 3]], [[0], [1, 2], [3]]]
SITES = np.random.default_rng(0).normal(size=(12, 3))


def rng(stream: int) -> np.random.Generator:
    """Return a generator that starts alike in every checkout."""
    return np.random.default_rng(stream)


def settings(method: str) -> dict[str, Any]:
    """Return the options of a repeatable fit on one core. NUTS gets one short chain."""
    short = {"draws": 200, "chains": 1} if method == "nuts" else {}
    return {"method": method, "seed": 0, "cores": 1, "progressbar": False, **short}


def fit(
    data: Any, formula: str = BINNED, family: Any = "lognormal", method: str = "mle", **options: Any
) -> Any:
    """Call `cp.fit` with those options."""
    return cp.fit(formula, data, family=family, **settings(method), **options)


def fit_clinics(table: pd.DataFrame) -> Any:
    """Fit each clinic's 20 rows apart."""
    return cp.fit_each("typed ~ x", table, "clinic", family="lognormal", **settings("mle"))


def table(n: int) -> pd.DataFrame:
    """Lognormal values recorded in each way that a response can read, with groups of 20."""
    draw = rng(0)
    x, z, noise = draw.normal(size=(3, n))
    clinic, site = np.arange(n) // 20, draw.integers(3, size=n)
    y = np.exp(1 + 0.3 * x - 0.2 * z + 0.3 * draw.normal(size=n)[clinic] + 0.5 * noise)
    width = draw.uniform(0.1, 0.5, n)
    lower = y * np.exp(-width * draw.random(n))
    upper, count = lower * np.exp(width), draw.poisson(y)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(draw.integers(900, size=n), "D")
    columns = {"x": x, "z": z, "site": np.array(["a", "b", "c"])[site], "clinic": clinic}
    columns |= {"y": y, "lower": lower, "upper": upper, "entry": lower * draw.random(n)}
    columns |= {"people": draw.integers(1, 4, n), "event": draw.random(n) < 0.7}
    columns |= {"least": count // 2 * 2, "most": count // 2 * 2 + 1}
    columns |= {"typed": np.where(y < 1.5, "<1.5", y.round(2).astype(str))}
    columns |= {"mic": 2 ** np.ceil(np.log2(y)), "whole": y.round()}
    columns |= {"start": start, "end": start + pd.to_timedelta(np.ceil(30 * y), "D")}
    columns |= {"cover": np.floor(5 * expit(0.3 * x + noise)) / 5}
    return pd.DataFrame(columns)


def poll(table: pd.DataFrame, answers: list[str]) -> pd.DataFrame:
    """The table, with a response of partly known labels."""
    return table.assign(answer=answers)


def surveyed(table: pd.DataFrame) -> Any:
    """A fit with sampling weights and clusters."""
    return fit(table, survey=cp.Survey(weights=1 + table.z**2, cluster="clinic"))


def exposed(table: pd.DataFrame) -> Any:
    """A fit with a predictor that is sometimes below its limit."""
    options = {"family": "normal", "method": "mle", "coarse": {"typed": "lognormal"}}
    return cp.fit("x ~ log(typed) + z", table, **options)


def partitioned(table: pd.DataFrame) -> Any:
    """The table's numbers as a Dask DataFrame."""
    import dask.dataframe as dd

    return dd.from_pandas(table[["lower", "upper", "x", "z", "site"]], npartitions=4)


def written(extension: str, table: pd.DataFrame) -> str:
    """Write some of the table to a file in the working folder, and return its name."""
    path, part = f"table{len(table)}.{extension}", table[["lower", "upper", "x", "z", "site"]]
    part = part.assign(typed=table.typed, start=table.start)
    getattr(part, {"xlsx": "to_excel", "dta": "to_stata"}.get(extension, f"to_{extension}"))(path)
    return path


def saved(fitted: Any, name: str) -> str:
    """Save a fit in the working folder, and return the file's name."""
    fitted.save(path := f"{name}.nc")
    return path


def gradient(observe: Callable[[Any], Any], order: int = 1, mode: str | None = None) -> Callable:
    """Compile a log density with its gradient, or its Hessian, in three parameters.

    `observe` takes the parameters, and either adds to the model or returns each row's log-mass.
    """
    with pm.Model() as model:
        result = observe(pm.Flat("theta", shape=3))
        if not model.observed_RVs and not model.potentials:
            pm.Potential("rows", result.sum())
    density, (theta,) = model.logp(), model.value_vars
    slope = pytensor.grad(density, theta)
    if order == 2:
        slope = pt.stack([pytensor.grad(slope[each], theta) for each in range(3)])
    function = pm.compile([theta], [density, slope], mode=mode)
    return lambda: [np.asarray(each) for each in function(np.array([0.9, 0.1, -0.3]))]


def data(values: Any) -> Any:
    """Hold values outside the graph, so that both sizes share its compiled code."""
    return pytensor.shared(np.asarray(values, dtype=float))


INPUTS: dict[str, Callable] = {
    "table": table,
    "poll": poll,
    "exposed": exposed,
    "rated": lambda table: table.assign(
        rating=table.whole.clip(1, 5).astype(str).mask(table.y.between(2, 3), "2|3")
    ),
    "flags": lambda table: table.assign(y=table.y.clip(1.5), flag=np.where(table.y < 1.5, "<", "")),
    "partitioned": partitioned,
    **{each: partial(written, each) for each in ("csv", "xlsx", "parquet", "dta")},
    "points": lambda n: rng(1).multivariate_normal(np.zeros(3), COV, n),
    "intervals": lambda table: cp.Intervals(table.lower, table.upper),
    "boxes": lambda points: cp.Boxes(points - rng(2).random(points.shape), points + 0.5),
    "pairs": lambda points: cp.ByAxis([cp.Limits(0), cp.Limits(-1)]).coarsen(points[:, :2]),
    "polytopes": lambda points: cp.Voronoi(SITES).coarsen(points),
    "faces": lambda points: [(np.r_[np.eye(3), -np.ones((1, 3))], [*p + 1, 9]) for p in points],
    "classes": lambda points: (np.c_[points, 0 * points[:, 0]] + gumbel(points)).argmax(axis=1),
    "questions": lambda: cp.Coarsening(QUESTIONS),
    "sets": lambda questions, classes: questions.coarsen(classes, seed=0),
    "answers": lambda sets: ["|".join(np.array(list("pqrs"))[row]) for row in sets.mask()],
    "law": lambda: cp.GaussianMixture([0.6, 0.4], [-2, 3], [1, 2]),
    "values": lambda law, n: law.rvs(n, random_state=0),
    "cells": lambda values: cp.Rounding(0.25).coarsen(values),
    "candidates": lambda: [stats.norm(mean, 3) for mean in np.linspace(-2, 2, 10)],
    "graph": lambda n: np.roll(np.eye(n), 1, axis=1) + np.roll(np.eye(n), -1, axis=1),
    "reduction": lambda graph: cp.hardness.Reduction(graph),
    "samples": lambda reduction: reduction.simulate(cut=4, seed=0),
    "oracle": lambda points, sets, questions: cp.sq.Oracle(points, sets, questions),
    "answer": lambda oracle: oracle.query([1, 0, 0, 0]),
    "classifier": lambda points, sets: cp.CoarseLogisticRegression(1.0).fit(points, sets),
    "wrapped_classifier": lambda points, sets: cp.CoarseClassifier(GaussianNB()).fit(points, sets),
    "features": lambda table: table[["x", "z"]].to_numpy(),
    "regressor": lambda features, intervals: cp.CoarseRegressor(Ridge()).fit(features, intervals),
    "loss": lambda intervals: cp.objective("lognormal", intervals),
    "scores": lambda table: 1 + 0.3 * table.x.to_numpy(),
    "calibrated": lambda loss, scores, intervals: loss.calibrate(scores, intervals),
    "curve": lambda intervals: cp.npmle(intervals),
    "times": lambda table: cp.curves("surv(y, event) ~ site", table),
    "stratified": lambda table: cp.curves("surv(y, event) ~ site + strata(clinic)", table),
    "visits": lambda table: cp.curves("interval(lower, upper) ~ site", table),
    "failures": lambda table: table.assign(mode=np.array(["a", "b", "a", "a|b"])[table.index % 4]),
    "competing": lambda failures: fit(failures, "surv(y, event, cause=mode) ~ x + site", "weibull"),
    "incidences": lambda failures: cp.curves("surv(y, event, cause=mode) ~ site", failures),
    "reports": lambda table: table.assign(
        y=(step := np.array([0.1, 0.5, 1])[table.index % 3]) * (table.y / step).round()
    ),
    "heaped": lambda reports: fit(reports, "heaped(y, 0.1, 0.5, 1) ~ x + site"),
    "shares": lambda sets: cp.npmle(sets),
    "winner": lambda candidates, values: cp.tournament(candidates, values, seed=0),
    "guarantee": lambda winner: winner.guarantee(),
    "regression": lambda table: fit(table),
    "surveyed": surveyed,
    "rival": lambda table: fit(table, family="weibull"),
    "steps": lambda table: fit(table, FOLLOWED, "cox"),
    "visit_steps": lambda table: fit(table, family="cox"),
    "posterior": lambda table: fit(table, method="nuts"),
    "grouped": lambda table: fit(table, GROUPED),
    "hierarchy": lambda table: fit(table, GROUPED, method="nuts"),
    "curved": lambda table: fit(table, SMOOTH),
    "clinics": fit_clinics,
    "binned": lambda table: fit(table, "rounded(whole, 1) ~ x"),
    "binned_steps": lambda table: fit(table, "rounded(whole, 1) ~ x", "cox"),
    "ordinal": lambda rated: fit(rated, "rating ~ x + z + site", "ordinal"),
    "categorical": lambda poll: fit(poll, LABELLED, None),
    "distributed": lambda partitioned: fit(partitioned),
    "gaussian": lambda pairs: cp.fit_gaussian(pairs, **settings("mle")),
    "metals": lambda table: table.assign(other=table.y * np.exp(rng(4).normal(size=len(table)))),
    "joint": lambda metals: fit(metals, JOINT),
    "mixture": lambda cells: cp.fit_mixture(cells, 2, n_jobs=1, **settings("mle")),
    "learned": lambda values: cp.fit_mixture(
        values, 2, learner=lambda x: stats.norm(x.mean(), x.std()), seed=0
    ),
    "modes": lambda: cp.FamilyMixture("lognormal", [0.6, 0.4], [[-1, 0.6], [2.3, 0.9]]),
    "mics": lambda modes, n: {"mic": 2 ** np.ceil(np.log2(modes.rvs(n, random_state=0)))},
    "strains": lambda mics: cp.fit_mixture("dilution(mic)", mics, 2, n_jobs=1, **settings("mle")),
    "convex": lambda points: fit_balls(points),
    "idata": lambda posterior: posterior.idata,
    "file": lambda regression, n: saved(regression, f"regression{n}"),
    "cox_file": lambda steps, n: saved(steps, f"steps{n}"),
    "rival_file": lambda rival, n: saved(rival, f"rival{n}"),
}


def gumbel(points: np.ndarray) -> np.ndarray:
    """The noise of a choice among four labels."""
    return rng(3).gumbel(size=(len(points), 4))


def fit_balls(centres: np.ndarray) -> Any:
    """Fit a mean to balls that are known only by a membership test."""

    def contains(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.linalg.norm(z - centres[rows], axis=1) <= 1

    return cp.fit_convex(contains, centres, cov=COV, tolerance=0.2, seed=0)

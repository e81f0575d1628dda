"""A model's log density and gradient, with cp.Coarse and with plain PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

import coarse_pp as cp
from benchmarks.speed.measure import Measured, timed
from benchmarks.speed.workloads import ENDS, workload_a

# Each family's distribution, from the linear predictor and its one other parameter.
ON_THE_LINE = {
    "normal": pm.Normal.dist,
    "logistic": pm.Logistic.dist,
    "student_t": lambda mu, sigma: pm.StudentT.dist(_shape(), mu, sigma=sigma),
}
POSITIVE = {
    "lognormal": pm.LogNormal.dist,
    "loglogistic": lambda mu, sigma: pm.math.exp(pm.Logistic.dist(mu, sigma)),
    "weibull": lambda mu, sigma: pm.Weibull.dist(1 / sigma, pm.math.exp(mu)),
    "gamma": lambda mu, shape: pm.Gamma.dist(shape, shape * pm.math.exp(-mu)),
}


def beside_pymc(rows: int, family: str) -> Measured:
    """Time the two in turn, so that a busy spell falls on both."""
    table = workload_a(rows)
    sides = [compile_model(table, family, plain=plain) for plain in (False, True)]
    ours, plain = (np.hstack(side()) for side in sides)
    np.testing.assert_allclose(ours, plain, rtol=1e-6, equal_nan=False)
    # Ten in a row, as in a sampler: the first few only refill the cache that the other emptied.
    rounds = [[timed(side, runs=10)[0] for side in sides] for _ in range(3)]
    return Measured(*np.min(rounds, axis=0) * 1e9 / rows, "ns a row")


def plain_likelihood(dist: Any, bounds: np.ndarray) -> None:
    """Add intervals to the current model, as one would without coarse_pp."""
    below, above = (pm.logcdf(dist, end.copy(), warn_rvs=False) for end in bounds.T)
    pm.Potential("y", pm.math.logdiffexp(above, below))


def compile_model(table: pd.DataFrame, family: str, *, plain: bool) -> Callable:
    """Return a function that evaluates the log density and its gradient, as NUTS does."""
    bounds = table[ENDS].to_numpy()
    if family in POSITIVE:
        # Halved, since plain PyMC loses the far upper tail of a Weibull or a gamma.
        bounds = np.exp(bounds / 2)
    if plain and family == "loglogistic":
        # PyMC has no such distribution, so it is given the logistic of the logarithms.
        family, bounds = "logistic", np.log(bounds)
    covariates = table.drop(columns=ENDS).to_numpy()
    with pm.Model() as model:
        design = pm.Data("design", np.column_stack([np.ones(len(table)), covariates]))
        mu = design @ pm.Normal("beta", shape=5, initval=[0.9, 0.4, -0.2, 0.1, 0.05])
        other = _shape() if family == "gamma" else pm.HalfNormal("sigma", initval=1.1)
        dist = (ON_THE_LINE | POSITIVE)[family](mu, other)
        if plain:
            plain_likelihood(dist, bounds)
        else:
            cp.Coarse("y", dist, observed=bounds)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    return lambda: function(point)


def _shape() -> Any:
    return pm.HalfNormal("shape", 5, initval=2.5)

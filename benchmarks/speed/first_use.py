"""The time to a model's first gradient, with empty caches, on the general path of cp.Coarse."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import numpy as np
import pymc as pm

import coarse_pp as cp
from benchmarks.speed.gradient import plain_likelihood
from benchmarks.speed.measure import Measured, timed

DISTRIBUTIONS = {
    "gumbel": pm.Gumbel.dist,
    "beta": lambda mu, sigma: pm.Beta.dist(pm.math.exp(mu), sigma),
    "mixture": lambda mu, sigma: pm.NormalMixture.dist([0.3, 0.7], pm.math.stack([mu, -mu]), sigma),
}


def beside_pymc(rows: int, name: str) -> Measured:
    """Time each side in a process of its own, without its imports."""
    found = []
    for side in ("ours", "plain"):
        with TemporaryDirectory() as folder:
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-m", __name__, str(rows), name, side]
            printed = subprocess.check_output(command, env=os.environ | caches, text=True)
        found.append(np.array(printed.split(), float))
    np.testing.assert_allclose(found[0][1:], found[1][1:], rtol=1e-6)
    return Measured(float(found[0][0]), float(found[1][0]))


def _first_gradient(rows: int, name: str, *, plain: bool) -> np.ndarray:
    lower = np.random.default_rng(0).uniform(0.1, 0.6, rows)
    bounds = np.column_stack([lower, lower + 0.2])
    with pm.Model() as model:
        dist = DISTRIBUTIONS[name](pm.Normal("mu"), pm.HalfNormal("sigma"))
        if plain:
            plain_likelihood(dist, bounds)
        else:
            cp.Coarse("y", dist, observed=bounds)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    return np.hstack(function(np.full(2, 0.1)))


if __name__ == "__main__":
    count, chosen, who = sys.argv[1:]
    seconds, values = timed(lambda: _first_gradient(int(count), chosen, plain=who == "plain"))
    print(seconds, *values)

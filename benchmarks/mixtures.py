"""Total variation distance of the tournament's mixture to the truth, beside scikit-learn's.

Run as ``python benchmarks/mixtures.py [set-up ...] [--seeds 20] [--first 0]``. The data are
simulated. The distance is to the law without the contamination.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from sklearn.mixture import GaussianMixture

import coarse_pp as cp

type Density = Callable[[np.ndarray], np.ndarray]

ROWS, MOST_COMPONENTS = 2000, 3
WEIGHTS, MEANS, DEVIATIONS = np.array([[0.5, 0.3, 0.2], [-4, 0, 5], [1, 0.5, 1.5]])
CENTRES = 5 * np.eye(3, 5, k=-1)
BINS = cp.RuleMixture([cp.Rounding(2, origin) for origin in (0, 0.5, 1, 1.5)])


@dataclass(frozen=True)
class SetUp:
    """A law, a share of uniform noise in its place, and whether only bins are seen."""

    noise: float = 0.0
    heavy: bool = False
    binned: bool = False
    dimension: int = 1

    def draw(self, rng: np.random.Generator, rows: int, noise: float) -> np.ndarray:
        """Return true values, of shape (rows, dimension)."""
        member = rng.choice(3, rows, p=WEIGHTS)
        if self.dimension == 1:
            errors = rng.standard_t(2, rows) if self.heavy else rng.normal(size=rows)
            points, reach = (MEANS[member] + DEVIATIONS[member] * errors)[:, None], 50
        else:
            points, reach = CENTRES[member] + rng.normal(size=(rows, self.dimension)), 20
        replaced = rng.random((rows, 1)) < noise
        return np.where(replaced, rng.uniform(-reach, reach, points.shape), points)

    def density(self, points: np.ndarray) -> np.ndarray:
        """Return the density without the noise."""
        if self.dimension > 1:
            return _density(WEIGHTS, CENTRES, [np.eye(self.dimension)] * 3, points)
        family = partial(stats.t, 2) if self.heavy else stats.norm
        return family(MEANS, DEVIATIONS).pdf(points) @ WEIGHTS

    def distance(self, fitted: Density) -> float:
        """Integrate the truth's excess over the fit: on a grid, or by Monte Carlo."""
        if self.dimension > 1:
            points = self.draw(np.random.default_rng(0), 50_000, noise=0)
            return float(np.mean((1 - fitted(points) / self.density(points)).clip(0)))
        grid = np.linspace(-100, 100, 40_001)[:, None]
        return float(1 - np.trapezoid(np.minimum(self.density(grid), fitted(grid)), grid[:, 0]))


SET_UPS = {
    "clean": SetUp(),
    "contaminated": SetUp(noise=0.05),
    "heavy": SetUp(heavy=True),
    "clean-bins": SetUp(binned=True),
    "contaminated-bins": SetUp(noise=0.05, binned=True),
    "heavy-bins": SetUp(heavy=True, binned=True),
    "clean-5d": SetUp(dimension=5),
    "contaminated-5d": SetUp(noise=0.05, dimension=5),
}
TARGETS = {
    ("clean", "tournament"): 0.027,
    ("contaminated", "tournament"): 0.05,
    ("contaminated-bins", "tournament, rule given"): 0.08,
    ("contaminated-bins", "tournament"): 0.09,
    # These are scikit-learn's best.
    ("heavy", "tournament, Student t"): 0.067,
    ("heavy-bins", "tournament, Student t"): 0.112,
}


def _density(weights: Any, means: Any, covariances: Any, points: np.ndarray) -> np.ndarray:
    parts = zip(weights, means, covariances, strict=True)
    return sum(w * stats.multivariate_normal(mean, cov).pdf(points) for w, mean, cov in parts)


def ours(observed: Any, seed: int, method: str = "tournament", **options: Any) -> Density:
    """Fit up to the true number of components."""
    counts = range(1, MOST_COMPONENTS + 1)
    fit = cp.fit_mixture(observed, counts, method=method, seed=seed, **options)
    if "family" in options:
        mu, sigma, nu = fit.law.values.T
        return lambda points: stats.t(nu, mu, sigma).pdf(points) @ fit.weights
    return partial(_density, fit.weights, fit.means, fit.covariances)


def theirs(points: np.ndarray, seed: int) -> dict[str, Density]:
    """Fit by scikit-learn, choosing the number of components by BIC under two caps."""
    fits = [GaussianMixture(k, n_init=3, random_state=seed).fit(points) for k in range(1, 9)]
    best = {most: min(fits[:most], key=lambda f: f.bic(points)) for most in (MOST_COMPONENTS, 8)}
    return {
        f"scikit-learn, up to {most}": partial(_density, f.weights_, f.means_, f.covariances_)
        for most, f in best.items()
    }


def trial(set_up: SetUp, seed: int, peer: bool = True) -> dict[str, float]:
    """Return each method's distance on one sample. scikit-learn is given the bins' midpoints."""
    rng = np.random.default_rng(seed)
    points = set_up.draw(rng, ROWS, set_up.noise)
    observed = BINS.coarsen(points[:, 0], seed=rng) if set_up.binned else points
    fits = {"tournament": ours(observed, seed)}
    if set_up.binned:
        points = np.asarray(observed).mean(axis=1, keepdims=True)
        fits["tournament, rule given"] = ours(observed, seed, coarsening=BINS)
    if set_up.heavy:
        fits["tournament, Student t"] = ours(observed, seed, family="student_t")
        fits["mle, Student t"] = ours(observed, seed, "mle", family="student_t")
    if peer:
        fits |= theirs(points, seed)
    return {method: set_up.distance(fitted) for method, fitted in fits.items()}


def main() -> None:
    """Print the mean distance and its standard error, for each set-up and method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set_ups", nargs="*", choices=list(SET_UPS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="leave scikit-learn out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cp.FitWarning)
    for name in options.set_ups or SET_UPS:
        seeds = range(options.first, options.first + options.seeds)
        trials = [trial(SET_UPS[name], seed, peer=not options.alone) for seed in seeds]
        for method in trials[0]:
            distances = [each[method] for each in trials]
            line = f"{name:19}{method:24}{np.mean(distances):.3f} ± {stats.sem(distances):.3f}"
            if target := TARGETS.get((name, method)):
                line += f"  target {target}: {'met' if np.mean(distances) <= target else 'missed'}"
            print(line, flush=True)


if __name__ == "__main__":
    main()

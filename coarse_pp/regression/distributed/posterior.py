"""A posterior from one pass over the partitions, or from NUTS where that is not enough.

Draws from the normal approximation are weighted by Pareto-smoothed importance sampling (Vehtari
et al., 2024), and then resampled so that they count alike.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from coarse_pp.data.types import Floats
from coarse_pp.inference.bounds import Unbounded
from coarse_pp.inference.estimate import MethodResult, rival_problems
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.inference.normal_points import canonical
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Sum
from coarse_pp.regression.distributed.likelihood import Summed, values_at
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.results.draws import generator
from coarse_pp.results.smoothing import pareto_smooth

# The weights are trusted up to this Pareto k, if they leave this share of the draws effective.
MOST_K, LEAST_SHARE = 0.7, 0.4
# Fewer draws would say too little of the weights' tail.
LEAST_PROPOSALS = 2_000
# The approximation's variance grows by this over the root of its dimension, which costs about a
# tenth of the draws. Otherwise the weights of a posterior that is all but normal would be nearly
# equal, and k, which ignores their size, would judge the shape of mere noise.
WIDENING = 0.5


class Weighted(NamedTuple):
    """Points with their log-likelihoods and smoothed weights, and the Pareto k of those."""

    points: Floats
    log_likelihood: Floats
    weights: Floats
    pareto_k: float

    @property
    def effective_share(self) -> float:
        """The effective sample size of the weights, as a share of the points."""
        return float(1 / (self.weights @ self.weights) / len(self.weights))


class OnePassProblem(PooledProblem):
    """A regression for which each evaluation of the likelihood is a pass over a large table."""

    def posterior(self, priors: Priors, starts: list[Floats]) -> MethodResult:
        """Find the mode, or draw by importance sampling, or if that fails by NUTS."""
        if self.request.method != "nuts":
            return super().posterior(priors, starts)
        target, rng = self.surface.target, generator(self.request.sampling.seed)
        density = replace(priors, jacobian=True)
        free = Unbounded(Sum(target, density), priors.parameters, priors.support, jacobian=True)
        modes = distinct_modes(free, map(free.enter, starts + priors.starts_near(starts[0])))
        found = self._weighted(free, density, modes[0], rng)
        # Draws around one mode cannot show how much another holds.
        is_alone = not any(m.converged for m in modes) or not rival_problems(
            modes, priors.parameters
        )
        checks = {"pareto_k": found.pareto_k, "effective_share": found.effective_share}
        if is_alone and found.pareto_k < MOST_K and found.effective_share > LEAST_SHARE:
            return self._resampled(found, rng, checks)
        drawn = super().posterior(priors, starts)
        assert drawn.statistics is not None
        totals = self._log_likelihood(np.vstack(list(drawn.points))).reshape(drawn.points.shape[:2])
        statistics = drawn.statistics.assign(total_log_likelihood=(("chain", "draw"), totals))
        return replace(drawn, statistics=statistics.assign_attrs(route="nuts", **checks))

    def _weighted(
        self, free: Unbounded, density: Priors, mode: Mode, rng: np.random.Generator
    ) -> Weighted:
        """Draw around a mode in the `free` coordinates, and score every draw in one pass."""
        sampling, size = self.request.sampling, len(mode.point)
        white = rng.standard_normal((max(sampling.chains * sampling.draws, LEAST_PROPOSALS), size))
        root = canonical(mode.covariance_root(), np.eye(size))
        proposals = mode.point + white @ root.T * np.sqrt(1 + WIDENING / np.sqrt(size))
        prior = Unbounded(density, density.parameters, density.support, jacobian=True)
        with np.errstate(all="ignore"):
            totals = self._log_likelihood(points := free.leave(proposals))
            ratios = totals + [prior(each)[0] for each in proposals] + np.sum(white**2, axis=1) / 2
        if not (is_possible := np.isfinite(ratios)).any():
            return Weighted(points, totals, np.full(len(points), 1 / len(points)), np.inf)
        weights, (logs, k) = np.zeros(len(points)), pareto_smooth(ratios[None, is_possible], 1.0)
        weights[is_possible] = softmax(logs[0])
        return Weighted(points, totals, weights, float(k[0]))

    def _resampled(self, found: Weighted, rng: np.random.Generator, checks: dict) -> MethodResult:
        """Take each point about as often as its weight says.

        Its copies stay side by side, so that the usual effective sample size allows for them.
        """
        chains, draws = self.request.sampling.chains, self.request.sampling.draws
        steps = (np.arange(chains * draws) + rng.random()) / (chains * draws)
        ends = np.cumsum(found.weights)
        chosen = np.searchsorted(ends, steps * ends[-1], "right").reshape(chains, draws)
        never = np.zeros(chosen.shape, bool)
        columns = {"diverging": never, "maxdepth_reached": never}
        columns["total_log_likelihood"] = found.log_likelihood[chosen]
        statistics = xr.Dataset(
            {name: (("chain", "draw"), each) for name, each in columns.items()},
            {"chain": np.arange(chains), "draw": np.arange(draws)},
            {"route": "importance sampling", **checks},
        )
        return MethodResult(found.points[chosen], None, statistics)

    def _log_likelihood(self, points: Floats) -> Floats:
        target: Any = self.surface.target
        if isinstance(target, Summed):
            return target.at_each(points)
        blocks = target.parts if self.regression.whole else [target]
        return np.sum([values_at(each, points) for each in blocks], axis=0)

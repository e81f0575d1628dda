"""The search for the top of a Gaussian's likelihood."""

import numpy as np
from scipy.optimize import minimize

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.gaussian.existence import direction, unsigned
from coarse_pp.gaussian.likelihood import ROUGH_POINTS, GaussianLikelihood
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.inference.target import Sum, Target
from coarse_pp.kernels.covariance import sds_and_correlations

MOST_NEWTON_STEPS = 25
# How far the first search may take a log sd or a partial correlation from the rough fit.
REACH = 8.0
# A standard error this large on the log scale is no estimate.
VAGUE = 10.0
# A search that failed with an eigenvalue of the correlations below this was on its way to 0.
THIN = 1e-3


def approach(
    likelihood: GaussianLikelihood, priors: Target | None = None
) -> tuple[GaussianLikelihood, Floats]:
    """Get near the top without second derivatives, and plan the integrals there."""
    coordinates, point = likelihood.coordinates, likelihood.anchor
    if not coordinates.size:
        return likelihood, point
    means, total = coordinates.parts[-1].start, likelihood.sample.weights.sum()
    rough = GaussianLikelihood(likelihood.sample, coordinates, point, ROUGH_POINTS)
    point = _climb(Sum(rough, priors) if priors else rough, point, means, total, 1e-4)
    near = likelihood.planned_at(point)
    if near.has_cheap_hessian:
        return near, point
    return near, _climb(Sum(near, priors) if priors else near, point, means, total, 1e-7)


def _climb(target: Target, start: Floats, means: int, total: float, tolerance: float) -> Floats:
    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = target(point)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return np.inf, np.zeros(len(point))
        return -value / total, -gradient / total

    bounds = [(None, None)] * means + [(-REACH, REACH)] * (len(start) - means)
    options = {"gtol": tolerance, "ftol": 1e-15, "maxfun": 60 + 4 * len(start), "maxcor": 30}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def gaussian_maximum(likelihood: GaussianLikelihood) -> tuple[GaussianLikelihood, Mode]:
    """Maximise a likelihood that has passed the exact tests, or say what the covariance does."""
    likelihood, start = approach(likelihood)
    mode, sample = maximise(likelihood, start, MOST_NEWTON_STEPS), likelihood.sample
    if not np.isfinite(mode.value):
        raise ConvergenceError("The data have probability 0 at the start. Check the fixed values.")
    if likelihood.coordinates.covariance.free.any():
        curvatures, axes = np.linalg.eigh(mode.precision)
        people = max(sample.weights.sum(), len(sample.weights))
        flat = axes[:, curvatures * people / sample.weights.sum() < max(VAGUE**-2, 1e-8 * people)]
        if (flat.size or not mode.converged) and (reason := _failure(likelihood, mode, flat)):
            raise NoEstimateError(reason)
    if not mode.converged:
        raise ConvergenceError("The search for the maximum likelihood did not converge.")
    return likelihood, mode


def _failure(likelihood: GaussianLikelihood, mode: Mode, flat: Floats) -> str | None:
    """Explain a search that found no clear maximum, from where it ended and what is flat there."""
    coordinates, layout = likelihood.coordinates, likelihood.sample.layout
    basis, own = coordinates.covariance, mode.point[coordinates.parts[-1]]
    sds, correlations = sds_and_correlations(basis.root(own))
    growth = np.log(sds / np.linalg.norm(basis.root(0 * own), axis=1))
    if growth.max() > np.log(20):
        return (
            f"{layout.sds[growth.argmax()]} runs to infinity: the cells are open on one side, and "
            "the likelihood keeps rising as the standard deviation grows."
        )
    sizes, axes = np.linalg.eigh(correlations)
    if sizes[0] < THIN:
        names = [f"outcome {name}" for name in layout.outcomes]
        normal = unsigned(np.where(np.abs(axes[:, 0]) > 0.01, axes[:, 0], 0) / sds, 1 / sds)
        involved = np.flatnonzero(normal).tolist()
        pair = layout.correlations[involved[0], involved[1]] if len(involved) == 2 else None
        limit = f", and {pair} runs to {np.sign(correlations[*involved]):+.0f}" if pair else ""
        return (
            f"The covariance collapses along the direction {direction(names, normal, 1 / sds)}"
            f"{limit}: the cells show no variation in that direction."
        )
    if growth.min() < -np.log(20):
        return f"{layout.sds[growth.argmin()]} runs to 0: the cells show no variation in it."
    # Shares of a few cells fix only so many numbers, and the search wanders among the rest.
    if not flat.size and len(likelihood.sample.weights) <= len(mode.point):
        flat = np.eye(len(mode.point))
    if flat.size:
        return (
            f"The likelihood is flat in {listing(coordinates.parameters.moved_by(flat, 0.02), 12)}"
            ": the cells are too wide, or too much alike, to determine the covariance. Give cov=, "
            "or hold some of these still with fixed=."
        )
    return None

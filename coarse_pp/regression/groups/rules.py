"""Ever finer rules for an integral over all of space, whose integrand is near a standard normal."""

from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp, ndtri

from coarse_pp.data.types import Floats

# One node is Laplace's rule, and four are the fewest that see both of its leading errors.
GAUSS_NODES = (1, 4, 7, 12)
# A group that is censored throughout has a sharp edge beside a wide tail. That suits the trapezoid
# rule, with these steps and reaches, on a scale that is even so far out and then stretches.
TRAPEZOIDS = ((0.7, 7), (0.45, 10), (0.25, 14), (0.125, 18), (1 / 16, 22), (1 / 32, 26))
EVEN_REACH = 3.0
MOST_NODES = 15_000
# Past so many dimensions a product of those is too large, and Sobol' nets of these sizes serve.
MOST_FOR_PRODUCTS, NETS = 4, (128, 512, 2048, 8192)
GRADES = len(GAUSS_NODES) + len(TRAPEZOIDS)


@cache
def rule(grade: int, size: int) -> tuple[Floats, Floats] | None:
    """Return a rule's nodes and log weights, which give a standard normal's kernel the sum 1."""
    if grade and size > MOST_FOR_PRODUCTS:
        return _net(NETS[grade - 1], size) if grade <= len(NETS) else None
    if grade < len(GAUSS_NODES):
        nodes, weights = hermegauss(GAUSS_NODES[grade])
        logs = np.log(weights) + nodes**2 / 2
    else:
        step, reach = TRAPEZOIDS[grade - len(GAUSS_NODES)]
        even = step * np.arange(-(reach // step), reach // step + 1) / EVEN_REACH
        nodes, logs = EVEN_REACH * np.sinh(even), np.log(step * np.cosh(even))
    if len(nodes) ** size > MOST_NODES:
        return None
    places = np.arange(len(nodes) ** size)[:, None] // len(nodes) ** np.arange(size) % len(nodes)
    return nodes[places], np.sum(logs[places] - np.log(2 * np.pi) / 2, axis=1)


def _net(count: int, size: int) -> tuple[Floats, Floats]:
    """Return normal points with their mirror images, spread a little wider to reach the tails."""
    from scipy.stats import qmc  # slow to import

    half = ndtri(qmc.Sobol(size, rng=np.random.default_rng(count)).random(count // 2))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    white = np.vstack([half, -half])
    nodes, logs = (1 + 0.7 / size**0.5) * white, np.sum(white**2, axis=1) / 2
    return nodes, logs - logsumexp(logs - np.sum(nodes**2, axis=1) / 2)

"""log P(lower < y <= upper) and its gradient, for whole arrays of intervals."""

import math
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numba
from numpy.typing import NDArray

from coarse_pp.kernels.counts import count_row
from coarse_pp.kernels.jit import VECTOR, kernel, source_hash
from coarse_pp.kernels.mass import NO_MASS, careful_row, ordinary_mass
from coarse_pp.kernels.special import log, prefer_wide_vectors
from coarse_pp.kernels.tables import LEAST_ROWS, fill_from_table

LARGEST = sys.float_info.max
SIGNATURE = (*[VECTOR] * 5, numba.float64[:, ::1])


class Recipe(NamedTuple):
    """What a family's kernel is compiled from: a law of y or of log y, and its parameters."""

    law: ModuleType
    log_scale: bool
    has_sigma: bool
    has_shape: bool
    allows_infinite_shape: bool
    discrete: bool

    @property
    def fingerprint(self) -> str:
        """Text that changes with the recipe and with the source of its law."""
        module, switches = self.law.__name__, "".join(f"{each:d}" for each in self[1:])
        return f"{module.rpartition('.')[2]}_{switches}_{source_hash(module)}"


@cache
def family_kernel(recipe: Recipe) -> Callable[..., int]:
    """Compile a family's loops, or load them from disk.

    The kernel fills `out` with the log masses and their derivatives in mu, sigma and shape, and
    returns the number of rows that needed the careful pass. Each parameter has one value, or one
    for each row. An invalid row gives -inf with zero derivatives.
    """
    law, log_scale, has_sigma, has_shape, allows_infinite_shape, discrete = recipe
    row, vectorised = count_row if discrete else careful_row, hasattr(law, "bulk")
    tabulated = has_shape and not discrete
    largest_shape = math.inf if allows_infinite_shape else LARGEST
    least_shape = getattr(law, "LEAST_SHAPE", 0.0)

    @kernel(SIGNATURE, variant=recipe.fingerprint)
    def fill(
        lower: NDArray, upper: NDArray, mu: NDArray, sigma: NDArray, shape: NDArray, out: NDArray
    ) -> int:
        prefer_wide_vectors()
        n = len(lower)
        many_mu, many_sigma, many_shape = len(mu) != 1, len(sigma) != 1, len(shape) != 1
        if (
            len(upper) != n
            or (many_mu and len(mu) != n)
            or (many_sigma and len(sigma) != n)
            or (many_shape and len(shape) != n)
        ):
            raise ValueError("The bounds and the parameters have different lengths.")
        if n == 0:
            return 0
        first_mu, first_sigma = mu[0], sigma[0] if has_sigma else 1.0
        many_sigma &= has_sigma

        prepared = shape[0] if has_shape else 1.0
        constants = law.prepare(prepared)

        # A first pass finds masses, with 0 and then NaN in the rows that it leaves to the last.
        left, is_marked = n, vectorised
        if tabulated:
            is_shared = not many_shape and least_shape < prepared <= largest_shape
            if is_marked := is_shared and n >= LEAST_ROWS:
                rows = lower, upper, mu, sigma
                left = fill_from_table(law, log_scale, has_sigma, constants, rows, out)
        if vectorised:
            for i in range(n):
                m, s = mu[i] if many_mu else first_mu, sigma[i] if many_sigma else first_sigma
                done, mass, d_mu, d_sigma = ordinary_mass(law, log_scale, lower[i], upper[i], m, s)
                out[0, i], out[1, i] = mass if done else 0.0, d_mu
                out[2, i], out[3, i] = d_sigma if has_sigma else 0.0, 0.0
                left -= done
        # In a loop of its own, the logarithm does not wait on the long chain of steps before it.
        for i in range(n if is_marked else 0):
            logp = log(out[0, i])
            out[0, i] = logp if out[0, i] > 0 else math.nan

        for i in range(n if left else 0):
            if is_marked and not math.isnan(out[0, i]):
                continue
            m, s = mu[i] if many_mu else first_mu, sigma[i] if many_sigma else first_sigma
            if has_shape and many_shape and shape[i] != prepared:
                prepared = shape[i]
                constants = law.prepare(prepared)
            result = NO_MASS
            valid = (
                abs(m) < math.inf and 0 < s < math.inf and least_shape < prepared <= largest_shape
            )
            if valid and lower[i] <= upper[i]:
                result = row(law, log_scale, lower[i], upper[i], m, s, constants)
            if not abs(result[0]) < math.inf:
                result = NO_MASS
            for k in range(4):  # An infinite derivative would turn into NaN in the chain rule.
                value = 0.0 if math.isnan(result[k]) or (k == 2 and not has_sigma) else result[k]
                out[k, i] = min(max(value, -LARGEST), LARGEST) if k else value
        return left

    return fill

"""One interface over the kinds of distribution that may enter a tournament."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable
from scipy import stats

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.mixed import mix
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.labels.npmle.turnbull import IntervalEstimate
from coarse_pp.mixtures.data import read_cells
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.masses import ComponentMasses
from coarse_pp.mixtures.tournament.lognormal import JointLognormal
from coarse_pp.mixtures.tournament.univariate import FARTHEST, MassFunction, of_npmle
from coarse_pp.regression.answers.fitted import law_of
from coarse_pp.regression.result import RegressionFit

_FROZEN_NORMAL = type(stats.multivariate_normal())
# Few points integrate a box well enough, since the simulation of the sets' masses errs by more.
_BOX_POINTS = 64
_VARIES = "its distribution differs from row to row. Fit it without predictors, offsets or groups."


class Candidate:
    """A distribution's draws, densities and masses. Ranges of counts include both ends."""

    def __init__(self, given: Any, name: str) -> None:
        self.given, self.name = given, name
        what = f"{self.name}, a {type(given).__name__},"
        try:
            law = self.law = _distribution(given)
            self._is_new_style = hasattr(law, "ccdf")
            self.probe = self.draw(8, np.random.default_rng(0))
            self.dimension = self.probe.shape[1]
            has_pmf = hasattr(law, "pmf") and bool(np.any(law.pmf(self._flat(self.probe)) > 0))
            self._log_density = law.logpmf if has_pmf else law.logpdf
        except DataError as error:
            raise DataError(f"{what} cannot be judged: {error}") from None
        except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
            raise DataError(
                f"{what} is not one distribution with valid parameters, such as "
                f"scipy.stats.norm(0, 1), pm.Weibull.dist(2, 5) or a fit: {error}"
            ) from None
        if not np.isfinite(self.probe).all():
            raise DataError(f"{self.name} has invalid parameters: its draws are not finite.")
        self.is_discrete = getattr(law, "is_discrete", has_pmf)
        if isinstance(law, FamilyMixture):
            self.is_discrete = law.family.discrete

    @property
    def is_on_line(self) -> bool:
        """Whether the values are single numbers, and if discrete, whole ones."""
        listed = getattr(getattr(self.law, "dist", self.law), "xk", 0)
        is_whole = not np.any(np.append(listed, self.probe) % 1)
        return self.dimension == 1 and (is_whole or not self.is_discrete)

    def _flat(self, points: Floats) -> Floats:
        return points[:, 0] if self.dimension == 1 else points

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Return points of the shape (size, d)."""
        if self._is_new_style:
            points = self.law.sample(size, rng=rng)
        else:
            points = self.law.rvs(size=size, random_state=rng)
        if isinstance(self.law, FamilyMixture):  # Those who are cured have an infinite time.
            points = points.clip(-FARTHEST, FARTHEST)
        return np.asarray(points, dtype=float).reshape(size, -1)

    def log_density(self, points: Floats) -> Floats:
        """Return the log density, or the log mass if discrete, at points of the shape (n, d)."""
        return np.ravel(self._log_density(self._flat(points)))

    def cdf(self, values: Floats) -> Floats:
        """Return the mass at or below each value."""
        levels = self.law.cdf(values)
        if not (abs(levels - 0.5) < 0.5 + 1e-6).all():
            raise DataError(f"{self.name} is not a distribution: its cdf goes outside 0 to 1.")
        return levels

    def sf(self, values: Floats) -> Floats:
        """Return the mass above each value."""
        return self.law.ccdf(values) if self._is_new_style else self.law.sf(values)

    def between(self, lower: Floats, upper: Floats) -> Floats:
        """Return the mass of each (lower, upper], from the tail in which it is accurate."""
        below = self.cdf(lower)
        masses = self.cdf(upper) - below
        if (far := below > 0.99).any():
            masses[far] = self.sf(lower[far]) - self.sf(upper[far])
        return np.maximum(masses, 0)

    def log_masses(self, cells: Boxes) -> Floats:
        """Return each cell's log mass, which is a density along its exact coordinates."""
        exact = cells.is_exact.all(axis=1)
        if exact.all():
            return self.log_density(cells.lower)
        if isinstance(self.law, GaussianMixture):
            moments = self.law.means, self.law.covariances
            masses = ComponentMasses(cells, *moments, self.law.is_diagonal, _BOX_POINTS)
            return mix(masses(*moments).logp, self.law.weights)[0]
        if isinstance(self.law, MassFunction):
            return self.law.log_mass(cells.lower[:, 0], cells.upper[:, 0])
        if self.dimension > 1 and hasattr(self.law, "log_masses"):
            return self.law.log_masses(cells)
        if self.dimension > 1:
            raise DataError(
                f"{self.name} cannot be judged on boxes: above one dimension, coarse data need "
                "Gaussians or their mixtures."
            )
        logs = np.empty(len(cells))
        logs[exact] = self.log_density(cells.lower[exact])
        lower, upper = cells.lower[~exact, 0] - self.is_discrete, cells.upper[~exact, 0]
        logs[~exact] = np.log(self.between(lower, upper))
        return logs


def _distribution(given: Any) -> Any:
    """Return an object with SciPy's methods. A fit stands for the distribution at its estimates."""
    given = getattr(given, "_outline", given)  # A fit to a Dask DataFrame keeps its model there.
    if isinstance(given, TensorVariable):
        from coarse_pp.mixtures.tournament.from_pymc import of_pymc  # loads PyMC

        return of_pymc(given)
    if isinstance(given, RegressionFit):
        if given.dataset.columns:
            raise DataError(_VARIES)
        if given.family.has_free_baseline:
            raise DataError("its baseline is a step function. Ask for a spline, with knots=.")
        one_row = given.dataset.apply(pd.DataFrame(index=[0]))
        law = law_of(given, given.parameter_estimates, designs=one_row)
        return MassFunction(lambda *ends: law.rows(*ends)[0, 0], given.family.discrete)
    if isinstance(given, GaussianFit) and given.slopes.size:
        raise DataError(_VARIES)
    if isinstance(given, GaussianFit | _FROZEN_NORMAL):
        normal = GaussianMixture(np.ones(1), given.mean[None], given.cov[None])
        is_of_logs = isinstance(given, JointFit) and given.family.log_link
        return JointLognormal(normal) if is_of_logs else normal
    return of_npmle(given) if isinstance(given, IntervalEstimate) else getattr(given, "law", given)


def read_candidates(given: Sequence[Any]) -> list[Candidate]:
    """Check that the candidates describe the same kind of value."""
    candidates = [Candidate(each, f"Candidate {at}") for at, each in enumerate(given)]
    for candidate in candidates:
        if candidate.dimension != candidates[0].dimension:
            raise DataError(
                f"{candidate.name} has dimension {candidate.dimension}, "
                f"but candidate 0 has dimension {candidates[0].dimension}."
            )
        if candidate.is_discrete != candidates[0].is_discrete:
            raise DataError(
                f"{candidate.name} and candidate 0 cannot be compared: "
                "one is discrete and the other continuous."
            )
    return candidates


def read_observed(observed: Any, candidates: Sequence[Candidate]) -> Boxes:
    """Return the rows as boxes. For discrete candidates, a range has both of its ends included."""
    cells = read_cells(observed)
    if cells.dimension != (size := candidates[0].dimension):
        raise DataError(
            f"{candidates[0].name} has dimension {size}, "
            f"but the data have dimension {cells.dimension}."
        )
    if not candidates[0].is_discrete or cells.is_exact.all():
        return cells
    if not all(each.is_on_line for each in candidates):
        raise DataError("On coarse data, discrete candidates must be distributions of one integer.")
    if not isinstance(observed, Intervals):
        observed = Intervals(cells.lower[:, 0], cells.upper[:, 0])
    return Boxes.of(observed.as_counts())


def score_candidates(candidates: Iterable[Candidate], cells: Any) -> Floats:
    """Return the log masses, with a row for each candidate and a column for each cell."""
    rows = []
    for candidate in candidates:
        rows.append(candidate.log_masses(cells))
        if np.isnan(rows[-1]).any():
            raise DataError(f"{candidate.name} gives a density or a mass that is not a number.")
    return np.array(rows)

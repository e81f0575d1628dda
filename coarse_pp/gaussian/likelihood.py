"""The log-likelihood of a Gaussian on convex cells, and where the search for its top starts."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.gaussian.cells import FactoredPlan, Mass, mass_of, rough_scale
from coarse_pp.gaussian.coordinates import GaussianCoordinates, mean_bases
from coarse_pp.gaussian.margins import margins
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.ops.boxes import default_points, is_coarse, is_integrated
from coarse_pp.regression.leverage import least_trust
from coarse_pp.regression.start import Start

# EM only finds a start for Newton's method, so few steps and few integration points are enough.
MOST_EM_STEPS, ROUGH_POINTS = 15, 64
# The least eigenvalue of a correlation matrix that the integrals are trusted with.
SINGULAR = 1e-12
# A sketch has up to so many times fewer points, and slopes that are off by at most this share.
THINNINGS, SKETCHED = (64, 16, 4), 2e-4
# With its least curvature below this share of its greatest, a Hessian needs all its digits.
DELICATE = 1e-3


class Sketch(NamedTuple):
    """Quick integrals, with the value and the slopes by which they fall short at the anchor.

    Once those are added, only the curvature is off, by a few parts in 1,000 at worst. `error` is
    what the rows' values were off by, which is well above the error of the full integrals.
    """

    mass: Mass
    value: float = 0.0
    slopes: Floats | float = 0.0
    error: float = np.inf


class GaussianLikelihood:
    """A target over the coordinates. Its integrals are planned at `anchor`, and so are smooth.

    Parameters
    ----------
    sample : GaussianSample
        Distinct rows with weights above 0.
    points : int or None
        The number of quasi-random points in each integral.
    """

    def __init__(
        self,
        sample: GaussianSample,
        coordinates: GaussianCoordinates,
        anchor: Floats,
        points: int | None,
    ) -> None:
        self.sample, self.coordinates = sample, coordinates
        self.anchor, self.points = anchor, points
        self._last: tuple[Floats, Floats] | None = None

    @classmethod
    def of(
        cls,
        sample: GaussianSample,
        fixed: Mapping[str, float],
        chosen: Collection[str],
        points: int | None,
    ) -> "GaussianLikelihood":
        """Merge repeated rows, and put the coordinates' zero at a rough fit."""
        sample = sample.counted.merged
        coordinates = _rough_fit(sample, fixed, chosen)
        return cls(sample, coordinates, np.zeros(coordinates.size), points)

    @cached_property
    def mass(self) -> Mass:
        """The integrals over the cells."""
        return mass_of(self.sample.observed, *self.coordinates.moments(self.anchor), self.points)

    @cached_property
    def sketch(self) -> Sketch:
        """The integrals on the fewest points that leave the slopes nearly as they are."""
        cells, weights, count = self.sample.observed, self.sample.weights, 0
        if isinstance(cells, Boxes) and is_integrated(cells).any():
            count = self.points or default_points(int(is_coarse(cells).sum(axis=1).max()))
        mean, cov = self.coordinates.moments(self.anchor)
        if count <= ROUGH_POINTS or isinstance(self.mass, FactoredPlan):
            return Sketch(self.mass)
        full = self.mass.evaluate(mean, cov, weights)
        allowed = SKETCHED**2 * weights @ full[1] ** 2 @ np.diag(cov)
        for points in sorted({max(count // each, ROUGH_POINTS) for each in THINNINGS}):
            mass = mass_of(cells, mean, cov, points)
            logp, d_mean, d_cov = map(np.subtract, full, mass.evaluate(mean, cov, weights))
            if weights @ d_mean**2 @ np.diag(cov) < allowed:
                slopes = self.coordinates.pull_back(self.anchor, d_mean * weights[:, None], d_cov)
                gaps = weights * logp
                return Sketch(mass, float(gaps.sum()), slopes, float(np.linalg.norm(gaps)))
        return Sketch(self.mass)

    def planned_at(self, point: Floats) -> "GaussianLikelihood":
        """Return the same likelihood, at its most accurate near this point."""
        return GaussianLikelihood(self.sample, self.coordinates, point, self.points)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        weights = self.sample.weights
        with np.errstate(all="ignore"):
            mean, cov = self.coordinates.moments(point)
            if self.sample.layout.known is None and not _is_usable(cov):
                return -np.inf, np.full(len(point), np.nan)
            mass, value, tilt, _ = self.sketch
            logp, d_mean, d_cov = mass.evaluate(mean, cov, weights)
            slopes = self.coordinates.pull_back(point, d_mean * weights[:, None], d_cov)
            value += np.sum(tilt * (point - self.anchor))
            return float(weights @ logp + value), slopes + tilt

    @property
    def has_cheap_hessian(self) -> bool:
        """Whether second derivatives cost no more than a gradient."""
        return self.sample.layout.known is not None and not self.sample.layout.covariates

    def hessian(self, point: Floats) -> Floats:
        """Return second derivatives, which are kept over a negligible step."""
        if self._last is None or np.abs(point - self._last[0]).max() > 1e-5:
            if self.has_cheap_hessian:
                self._last = point.copy(), self._hessian_of_shared_mean(point)
            else:
                self._last = point.copy(), self._differenced(point)
        return self._last[1]

    def _differenced(self, point: Floats, step: float = 1e-6) -> Floats:
        """Take one-sided differences, unless some direction is nearly flat."""
        slopes = np.array([self(point + each)[1] for each in step * np.eye(len(point))])
        found = (slopes - self(point)[1]) / step
        if np.isfinite(found).all():
            sizes = np.abs(np.linalg.eigvalsh(found := (found + found.T) / 2))
            if sizes.min() > DELICATE * sizes.max():
                return found
        return differenced_hessian(self, point)

    def _hessian_of_shared_mean(self, point: Floats) -> Floats:
        """Use the heat equation: a mass curves in the mean twice as fast as it slopes in cov."""
        weights = self.sample.weights
        _, d_mean, d_cov = self.sketch.mass.evaluate(*self.coordinates.moments(point), weights)
        moves = block_diag(*(basis.columns for basis in self.coordinates.means))
        return moves.T @ (2 * d_cov - d_mean.T * weights @ d_mean) @ moves

    def default_priors(self, chosen: Collection[str]) -> Priors:
        """Return priors scaled to each outcome's spread over all rows, in the rough fit."""
        mean, cov = self.coordinates.moments(np.zeros(self.coordinates.size))
        mean, shares = np.atleast_2d(mean), np.array([b.shares for b in self.coordinates.means]).T
        centre = np.sum(shares * mean, axis=0)
        spread = np.sqrt(np.diag(cov) + np.sum(shares * (mean - centre) ** 2, axis=0))
        return self.coordinates.default_priors(centre, spread, chosen)


def _is_usable(cov: Floats) -> bool:
    sds = np.sqrt(np.diag(cov))
    correlations = cov / sds / sds[:, None]
    return bool(np.isfinite(correlations).all() and np.linalg.eigvalsh(correlations)[0] > SINGULAR)


def _rough_fit(
    sample: GaussianSample, fixed: Mapping[str, float], chosen: Collection[str]
) -> GaussianCoordinates:
    """Take a few steps of EM, which needs no step length and so no knowledge of the units.

    A cell's first two moments follow from the slopes of its log-mass.
    """
    layout, shares = sample.layout, sample.weights / sample.weights.sum()
    is_skewed = least_trust(sample.design, sample.weights).min() < 1
    if is_skewed and len(starts := margins(sample)) == len(layout.outcomes):
        return _from_margins(sample, starts, fixed, chosen)
    bases = mean_bases(layout, sample.design, sample.weights, fixed)
    mean, spread = rough_scale(sample.observed, sample.weights)
    cov = np.diag(spread**2) if layout.known is None else layout.known
    found = GaussianCoordinates.around(layout, bases, mean, cov, fixed, chosen)
    for _ in range(MOST_EM_STEPS):
        mean, cov = found.moments(np.zeros(found.size))
        mass = mass_of(sample.observed, mean, cov, ROUGH_POINTS)
        _, d_mean, d_cov = mass.evaluate(mean, cov, shares)
        moves, sds, wider = d_mean @ cov, np.sqrt(np.diag(cov)), cov
        wanted = moves if layout.covariates else shares[None] @ moves
        pairs = zip(bases, wanted.T, strict=True)
        step = np.column_stack([basis.columns @ basis.project(each) for basis, each in pairs])
        step = np.broadcast_to(step, moves.shape)
        if layout.known is None:
            cross = moves.T * shares @ step
            wider = cov + 2 * cov @ d_cov @ cov - cross - cross.T + step.T * shares @ step
            wider = _regular(wider, sds, mean)
        if not np.isfinite(step).all() or not _is_usable(wider):
            break
        moved = mean + step[: len(sample.design)]
        found = GaussianCoordinates.around(layout, bases, moved, wider, fixed, chosen)
        if max(np.abs(step / sds).max(), np.abs((wider - cov) / sds / sds[:, None]).max()) < 0.05:
            break
    return found


def _from_margins(
    sample: GaussianSample,
    starts: dict[int, Start],
    fixed: Mapping[str, float],
    chosen: Collection[str],
) -> GaussianCoordinates:
    """Start from each outcome's own regression. EM would crawl where extreme rows are censored."""
    layout, bases, means, sds = sample.layout, [], [], []
    for at, start in starts.items():
        mean, log_sd = start.likelihood.predictors(start.points[0])
        bases.append(mean_bases(layout, sample.design, start.likelihood.bases[0].shares, fixed)[at])
        bases[-1].resistant_weights = start.likelihood.bases[0].resistant_weights
        means.append(mean)
        sds.append(np.exp(log_sd[0]))
    cov = np.diag(np.square(sds)) if layout.known is None else layout.known
    return GaussianCoordinates.around(layout, bases, np.column_stack(means), cov, fixed, chosen)


def _regular(cov: Floats, last_sds: Floats, mean: Floats) -> Floats:
    """Keep a covariance invertible, and an outcome that has no spread left at its last one."""
    variances = np.diag(cov)
    rounding = (1e-14 * np.abs(np.atleast_2d(mean)).max(axis=0)) ** 2
    alive = variances > np.maximum(1e-13 * last_sds**2, rounding)
    regular = 0.999 * cov * np.outer(alive, alive)
    np.fill_diagonal(regular, np.where(alive, variances, last_sds**2))
    return regular

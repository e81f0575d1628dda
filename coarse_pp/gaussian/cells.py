"""Boxes and polytopes, seen alike."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.types import Floats, Indices
from coarse_pp.ops.boxes import BoxPlan, check_size
from coarse_pp.ops.interval import INTERVAL_OPS
from coarse_pp.ops.polytopes import PolytopeLogp

type Cells = Boxes | Polytopes
type Mass = BoxPlan | FactoredPlan | PolytopeLogp


class Facets(NamedTuple):
    """Constraints ``normals @ z[outcomes] <= limits``, each from the cell in one of `rows`."""

    outcomes: list[int]
    normals: Floats
    limits: Floats
    rows: Indices


class FactoredPlan:
    """A `BoxPlan` that is an exact, quick product of intervals while the covariance is diagonal."""

    def __init__(self, boxes: Boxes, mean: Floats, cov: Floats, points: int | None) -> None:
        check_size(boxes.dimension, points)
        self._boxes, self._plan = boxes, (mean, cov, points)

    @cached_property
    def _joint(self) -> BoxPlan:
        return BoxPlan(self._boxes.lower, self._boxes.upper, *self._plan)

    def evaluate(self, mean: Floats, cov: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's log mass and its slopes in the mean, and the weighted slope in cov."""
        if not _is_diagonal(cov):
            return self._joint.evaluate(mean, cov, weights)
        sds = np.sqrt(np.diag(cov))
        (logp,), (d_mean,), (d_sds,) = product_masses(self._boxes, mean[None], sds[None])
        d_cov = d_mean.T * weights @ d_mean / 2
        np.fill_diagonal(d_cov, d_sds @ weights / (2 * sds))
        return logp, d_mean, d_cov

    def error(self, mean: Floats, cov: Floats) -> Floats:
        """Estimate the error of each log mass."""
        return np.zeros(len(self._boxes)) if _is_diagonal(cov) else self._joint.error(mean, cov)

    def draw(self, mean: Floats, cov: Floats, rng: np.random.Generator) -> Floats:
        """Draw the true point inside each box."""
        return self._joint.draw(mean, cov, rng)


def product_masses(boxes: Boxes, means: Floats, sds: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the log masses (k, n) under k Gaussians whose coordinates are independent.

    Their slopes follow: (k, n, d) in the means, which may differ by row, and (k, d, n) in `sds`.
    """
    found, op = np.empty((3, *sds.shape, len(boxes))), INTERVAL_OPS["normal"]
    for at, j in np.ndindex(sds.shape):
        ends = boxes.lower[:, j], boxes.upper[:, j]
        found[:, at, j] = op.evaluate(*ends, means[at, ..., j], sds[at, j])[:3]
    return found[0].sum(axis=1), found[1].mT, found[2]


def _is_diagonal(cov: Floats) -> bool:
    return not np.triu(cov, 1).any()


def mass_of(cells: Cells, mean: Floats, cov: Floats, points: int | None = None) -> Mass:
    """Plan the integrals over the cells, to be most accurate near this mean and covariance."""
    if isinstance(cells, Polytopes):
        return PolytopeLogp.plan(cells, mean, cov, points)
    if _is_diagonal(cov):
        return FactoredPlan(cells, mean, cov, points)
    return BoxPlan(cells.lower, cells.upper, mean, cov, points)


def facets_of(cells: Cells) -> list[Facets]:
    """Return every finite bound, in groups that share no outcome."""
    if isinstance(cells, Boxes):
        signs = np.repeat([[-1.0], [1.0]], len(cells), axis=0)
        rows, limits = np.tile(np.arange(len(cells)), 2), np.vstack([-cells.lower, cells.upper])
        groups = [Facets([at], signs, limits[:, at], rows) for at in range(cells.dimension)]
    else:
        normals, ends = zip(*cells.cells, strict=True)
        rows = np.repeat(np.arange(len(cells)), [len(each) for each in ends])
        everything = list(range(cells.dimension))
        groups = [Facets(everything, np.vstack(normals), np.concatenate(ends), rows)]
    return [_binding(group) for group in groups]


def _binding(facets: Facets) -> Facets:
    kept = np.isfinite(facets.limits) & facets.normals.any(axis=1)
    return Facets(facets.outcomes, facets.normals[kept], facets.limits[kept], facets.rows[kept])


def rough_scale(cells: Cells, weights: Floats) -> tuple[Floats, Floats]:
    """Guess each outcome's centre and spread from where the bounds lie.

    Medians are used, since a bound may be a huge number that stands for no bound at all.
    """
    centre, spread = np.zeros(cells.dimension), np.ones(cells.dimension)
    for outcomes, normals, limits, rows in facets_of(cells):
        if not len(rows):
            continue
        if len(outcomes) == 1:
            centre[outcomes] = _median(limits / normals[:, 0], weights[rows])
        else:
            centre[outcomes] = _nearest_point(normals, limits, weights[rows])
        distances = np.abs(limits - normals @ centre[outcomes])
        apart = distances > 1e-13 * np.abs(limits)
        for at, column in zip(outcomes, np.abs(normals.T), strict=True):
            if (used := apart & (column > 0)).any():
                spread[at] = _median(distances[used] / column[used], weights[rows[used]])
            else:
                spread[at] = abs(centre[at]) or 1.0
    return centre, spread


def _nearest_point(normals: Floats, limits: Floats, weights: Floats) -> Floats:
    """Find the point with about the least total distance from the facets."""
    sizes = np.linalg.norm(normals, axis=0)
    sizes[sizes == 0] = 1
    lengths = np.linalg.norm(normals / sizes, axis=1)
    normals, limits = normals / sizes / lengths[:, None], limits / lengths
    roots = np.sqrt(weights)
    for _ in range(20):
        point = np.linalg.lstsq(normals * roots[:, None], limits * roots)[0]
        distances = np.abs(limits - normals @ point)
        roots = np.sqrt(weights / np.maximum(distances, np.median(distances) or 1.0))
    return point / sizes


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

"""The error of polytope probabilities. Run with ``python benchmarks/polytopes.py``."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

import coarse_pp as cp
from coarse_pp.kernels.polytopes import PolytopeMass

BOXES = Path(__file__).parents[1] / "tests" / "reference" / "box_logp.json"


def sheared_box_error(box: dict, rng: np.random.Generator) -> float:
    """Shear a box of known mass together with its normal, which leaves the mass as it was."""
    d, ends = box["d"], cp.Boxes([box["lower"]], [box["upper"]])
    shear = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
    A, b = np.vstack([np.eye(d), -np.eye(d)]), np.r_[ends.upper[0], -ends.lower[0]]
    A, b = A[b < np.inf] @ np.linalg.inv(shear), b[b < np.inf]
    # With facets that cut nothing off, the second cell is no longer computed as a box.
    blend = np.vstack([np.eye(len(b)), rng.random((4, len(b)))])
    cells = cp.Polytopes([(A, b), (blend @ A, blend @ b)])
    normal = shear @ box["mean"], shear @ box["cov"] @ shear.T
    return np.abs(PolytopeMass(cells, *normal)(*normal)[0] - box["logp"]).max()


def voronoi_errors(d: int, sites: int, rng: np.random.Generator) -> NDArray:
    """Sum the masses of cells that fill space, at the reference parameters and away from them."""
    root = rng.normal(size=(d, d))
    mean, cov = rng.normal(size=d) / 2, root @ root.T / d + 0.3 * np.eye(d)
    mass = PolytopeMass(cp.Voronoi(rng.normal(size=(sites, d))).cells(), mean, cov)
    reach = rng.random()
    moved = rng.multivariate_normal(mean, reach**2 * cov), cov * 2 ** rng.uniform(-reach, reach)
    return np.abs([logsumexp(mass(*normal)[0]) for normal in [(mean, cov), moved]])


def show(check: str, errors: NDArray) -> None:
    """Print a row of the table in the manual."""
    print(f"| {check} | {len(errors)} | {np.median(errors):.0e} | {errors.max():.0e} |")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    show("Boxes", np.array([sheared_box_error(box, rng) for box in json.loads(BOXES.read_text())]))
    for d, trials in (2, 500), (5, 20):
        errors = np.array([voronoi_errors(d, rng.integers(6, 31), rng) for _ in range(trials)])
        show(f"Voronoi cells in {d} dimensions", errors[:, 0])
        show("The same, moved", errors[:, 1])

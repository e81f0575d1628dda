import numpy as np
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.mixtures.data import read_cells
from coarse_pp.mixtures.em import expectation_maximisation
from coarse_pp.mixtures.likelihood import MixtureLikelihood
from coarse_pp.mixtures.starts import starts

PLANE = cp.GaussianMixture([0.4, 0.6], [[0, 0], [3, 1]], [np.eye(2), [[1, 0.6], [0.6, 2]]])
Z = PLANE.rvs(150, random_state=0)
KINDS = {"points": cp.Boxes(Z, Z), "boxes": cp.Boxes(np.floor(Z), np.floor(Z) + 1)}


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_em_climbs_to_where_the_gradient_vanishes(kind, diagonal):
    cells, weights, _ = KINDS[kind].merged()
    [start] = starts(cells, weights, 2, 1, np.random.default_rng(0))
    climbs = [
        expectation_maximisation(cells, weights, start, diagonal=diagonal, steps=n, tolerance=1e-13)
        for n in (0, 1, 2, 3, 2000)
    ]
    assert np.all(np.diff([climb.loglik for climb in climbs]) > 0)
    likelihood = MixtureLikelihood(cells, weights, climbs[-1].law, diagonal)
    assert_allclose(likelihood(likelihood.origin)[1], 0, atol=1e-3)
    point = np.random.default_rng(1).normal(0, 0.2, len(likelihood.origin))
    steps = 1e-5 * np.eye(len(point))
    slopes = [(likelihood(point + h)[0] - likelihood(point - h)[0]) / 2e-5 for h in steps]
    assert_allclose(likelihood(point)[1], slopes, atol=1e-5)


def test_trimming_drops_far_cells_rather_than_narrow_or_open_ones():
    cells = read_cells(cp.Intervals([None, -1, 0, 0.001, 1, 30], [-1, 0, 0.001, 1, None, 40]))
    weights, start = np.array([16.0, 34, 1, 33, 16, 4]), cp.GaussianMixture([1], [0], [4])
    climb = expectation_maximisation(cells, weights, start, trim=4 / 104)
    assert_allclose(climb.kept, [16, 34, 1, 33, 16, 0], atol=1e-9)


@pytest.mark.parametrize("cell", [(9, 9), (9, 10)])
def test_a_component_that_shrinks_onto_one_cell_is_flagged(cell):
    edges = np.arange(-3.0, 3)
    cells = read_cells(cp.Intervals([*edges, cell[0]], [*edges + 1, cell[1]]))
    start = cp.GaussianMixture([0.8, 0.2], [0, 9], [1, 1])
    assert expectation_maximisation(cells, np.array([2.0, 14, 34, 34, 14, 2, 30]), start).collapsed

import numpy as np
from scipy.special import logsumexp, softmax

from coarse_pp.inference.newton import distinct_modes


class TwoPeaks:
    """A mixture of two narrow normals, at 1 and at -1 in each of 12 coordinates."""

    hessians = 0

    def __call__(self, point):
        gaps = point - np.array([[1], [-1]])
        logs = np.array([0, -3]) - 50 * np.sum(gaps**2, axis=1)
        return logsumexp(logs), -100 * softmax(logs) @ gaps

    def hessian(self, point):
        self.hessians += 1
        return -100 * np.eye(len(point))


def test_starts_that_climb_to_a_known_mode_cost_no_hessian_and_a_rival_is_found():
    starts = 1 + np.random.default_rng(0).normal(0, 0.5, (6, 12))
    alone, together = TwoPeaks(), TwoPeaks()
    distinct_modes(alone, starts[:1])
    assert len(distinct_modes(together, starts)) == 1
    assert together.hessians == alone.hessians
    modes = distinct_modes(TwoPeaks(), [*starts, -starts[0]])
    np.testing.assert_allclose([mode.point for mode in modes], [[1] * 12, [-1] * 12])

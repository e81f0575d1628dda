import numpy as np
import pytest
from scipy.stats import norm

import coarse_pp as cp
from coarse_pp.data.seeds import read_seed

USES = {
    "tournament": lambda seed: cp.tournament([norm(), norm(1)], [0.1, 0.2], seed=seed),
    "hyperplanes": lambda seed: cp.Hyperplanes.random(2, 2, seed=seed),
    "rules": lambda seed: cp.RuleMixture([cp.Rounding(1)]).coarsen([0.2], seed),
    "labels": lambda seed: cp.Coarsening([[["a"], ["b"]]]).coarsen(["a"], seed),
    "law": lambda seed: cp.GaussianMixture([1], [0], [1]).rvs(1, seed),
    "classifier": lambda seed: cp.CoarseLogisticRegression(random_state=seed).fit([[0]], ["a"]),
}


@pytest.mark.parametrize("seed", [-1, 1.5, "one"])
@pytest.mark.parametrize("use", USES)
def test_a_bad_seed_is_refused(use, seed):
    with pytest.raises(cp.DataError, match="must be a whole number from 0 up"):
        USES[use](seed)


def test_a_good_seed_gives_numpys_own_stream():
    rng = np.random.default_rng(3)
    assert read_seed(rng) is rng
    assert read_seed(3).random() == rng.random()

import numba
import numpy as np
import pytest

from coarse_pp.kernels.interval import family_kernel
from coarse_pp.ops.interval import INTERVAL_OPS
from coarse_pp.ops.linking import by_name


def test_a_kernel_called_by_name_gives_its_results_and_its_errors_without_a_copy():
    op = INTERVAL_OPS["normal"]
    fill = by_name(family_kernel(op.recipe))
    call = numba.njit(lambda lower, upper, one, out: fill(lower, upper, one, one, one, out))
    lower, upper, out = np.array([0.0, 60.0]), np.array([1.0, 61.0]), np.empty((4, 2))
    assert call(lower, upper, np.ones(1), out) == 1
    np.testing.assert_array_equal(out, op.evaluate(lower, upper, 1))
    with pytest.raises(ValueError, match="different lengths"):
        call(lower, upper[:1], np.ones(1), out)
    assert "careful_row" not in next(iter(call.inspect_llvm().values()))

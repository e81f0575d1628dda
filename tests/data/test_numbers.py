import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import coarse_pp as cp
from coarse_pp.data.numbers import as_floats

MASKED = np.ma.array([1, 999], mask=[False, True])
SETS = cp.Intervals([0, 1], [2, 3])


@pytest.mark.parametrize(
    "values",
    [MASKED, [MASKED], [1, None], pd.Series([1, pd.NA]), pd.DataFrame([1, None], dtype="Int64")],
    ids=["masked", "masked rows", "None", "Series", "DataFrame"],
)
def test_every_way_to_leave_a_number_out_gives_nan(values):
    found = as_floats(values, "x")
    assert type(found) is np.ndarray
    assert_array_equal(found.ravel(), [1, np.nan])


def test_a_masked_end_is_open():
    assert_array_equal(cp.Intervals(MASKED, 2000).lower, [1, -np.inf])
    assert_array_equal(cp.Intervals(0, MASKED).upper, [1, np.inf])
    assert_array_equal(cp.Limits(lower=MASKED).lower, [1, -np.inf])
    assert_array_equal(cp.Boxes([MASKED], 2000).lower, [[1, -np.inf]])


@pytest.mark.parametrize(
    "use",
    [
        lambda: cp.npmle(SETS, weights=MASKED),
        lambda: cp.npmle(SETS).cdf(MASKED),
        lambda: cp.bounds(SETS, MASKED),
        lambda: cp.Rounding(1).coarsen(MASKED),
        lambda: cp.Grid().coarsen([MASKED]),
        lambda: cp.Polytopes([(np.eye(2), MASKED)]),
        lambda: cp.Coarsening([[["a"], ["b"]], [["a", "b"]]], MASKED),
        lambda: cp.GaussianMixture([0.5, 0.5], MASKED, [1, 1]),
        lambda: cp.fit_gaussian(cp.Boxes([[0], [1]], 3), covariates=MASKED, method="mle"),
    ],
)
def test_a_masked_number_that_is_needed_is_refused(use):
    with pytest.raises(cp.DataError, match=r"missing|finite|NaN"):
        use()


def test_the_callers_arrays_are_neither_frozen_nor_shared():
    given = np.array([0.5, 0.5])
    law, grid = cp.GaussianMixture(given, given, given), cp.Grid(given)
    given[:] = 9
    assert_array_equal([law.means.ravel(), grid.step], 0.5)

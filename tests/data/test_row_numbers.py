import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from coarse_pp.data.row_numbers import first_rows, number_rows, sorted_numbers


@pytest.mark.parametrize("rows", [0, 1, 5, 300])
def test_numbers_agree_with_numpy(rows):
    table = np.random.default_rng(rows).choice([-np.inf, -1.5, 0, 2, np.inf], (rows, 3))
    _, firsts, ranks = np.unique(table, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(sorted_numbers(table.T, rows), ranks.ravel())
    numbers = number_rows(list(table.T))
    assert_array_equal(numbers, pd.factorize(ranks.ravel())[0])
    assert_array_equal(first_rows(numbers), np.sort(firsts))


def test_a_blank_is_a_value_of_its_own():
    columns = [np.array([0.0, 1, 1, 1]), np.array([5, np.nan, 5, np.nan])]
    assert_array_equal(number_rows(columns), [0, 1, 2, 1])
    assert_array_equal(sorted_numbers(columns, 4), [0, 1, 2, 1])

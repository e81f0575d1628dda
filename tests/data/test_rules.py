import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_array_equal

from coarse_pp import Bins, DataError, Intervals, Limits, Rounding
from coarse_pp.data.rules import evident_rule

RULES = [
    rule
    for counts in (False, True)
    for rule in (
        Limits(2, 9, counts),
        Rounding(5, counts=counts),
        Rounding(4, 1, counts),
        Bins([0, 2, 5], counts),
    )
]


@pytest.mark.parametrize("rule", RULES, ids=repr)
@given(st.lists(st.integers(0, 30), min_size=1))
def test_a_value_is_in_its_set_and_a_rebuilt_rule_agrees(rule, values):
    sets = rule.coarsen(values)
    assert ((sets.lower <= values) & (values <= sets.upper)).all()
    assert_array_equal(type(rule)(**rule.arguments()).coarsen(values), sets)


@pytest.mark.parametrize("rule", RULES[4:], ids=repr)
def test_sets_of_counts_form_a_partition(rule):
    sets = np.unique(rule.coarsen(np.arange(40)), axis=0)
    assert_array_equal(sets[:, 0], np.r_[0, sets[:-1, 1] + 1])


def test_a_rule_for_some_rows():
    rule = Limits([1, 2, 3], 9)
    assert rule.describe() == "censored at or below each row's limit and at or above 9"
    assert_array_equal(rule.rows([2, 0]).coarsen([2, 2]), [[-inf, 3], [2, 2]])
    with pytest.raises(DataError, match="for 3 rows, not 2"):
        rule.coarsen([1, 2])


@pytest.mark.parametrize(
    ("cells", "counts", "values", "expected"),
    [
        (["1", "2"], False, [7.5], [[7.5, 7.5]]),
        (["<1", "2"], False, [0.5, 3], [[-inf, 1], [3, 3]]),
        (["<1", "1-5", ">5"], False, [0, 2, 9], [[-inf, 1], [1, 5], [5, inf]]),
        (["0", "3", "10+"], True, [7, 12], [[7, 7], [10, inf]]),
        (["0", "3", "4-6", "7+"], True, [1, 2, 5, 9], [[1, 1], [2, 2], [4, 6], [7, inf]]),
    ],
)
def test_the_rule_that_sets_show(cells, counts, values, expected):
    rule = evident_rule(Intervals.parse(cells, counts=counts), counts)
    assert_array_equal(rule.coarsen(values), expected)


@pytest.mark.parametrize("cells", [["<1", "<2", "3"], ["<2", "1"], ["1-5", "3-8"], ["1-5", "7"]])
def test_sets_that_share_no_rule(cells):
    assert evident_rule(Intervals.parse(cells)) is None


@pytest.mark.parametrize(
    "build",
    [lambda: Bins([2, 1]), lambda: Rounding(-1), lambda: Limits(2, 1)],
)
def test_bad_rules_are_refused(build):
    with pytest.raises(DataError):
        build()

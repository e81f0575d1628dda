import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")

DATA = pd.DataFrame({"y": range(8), "x": np.arange(8.0) ** 2, "a": [*"qqqqpppp"], "b": [10, 2] * 4})


@pytest.mark.parametrize(
    ("right", "fixed", "groups"),
    [
        ("(1 | a)", ["Intercept"], [("a", ["Intercept"], True)]),
        ("(x | a) + x - 1", ["x"], [("a", ["Intercept", "x"], True)]),
        ("0 + x + (0 + x || a)", ["x"], [("a", ["x"], False)]),
        ("(1 | a/b)", ["Intercept"], [("a", ["Intercept"], True), ("a:b", ["Intercept"], True)]),
        (". + (1 | a:b)", ["Intercept", "x"], [("a:b", ["Intercept"], True)]),
        ("(1|a) + (x-1|a)", ["Intercept"], [("a", ["Intercept"], True), ("a", ["x"], True)]),
    ],
)
def test_terms(right, fixed, groups):
    found = read_dataset(f"y ~ {right}", DATA)
    assert found.mean.names == fixed
    assert [(each.name, each.design.names, each.correlated) for each in found.groups] == groups


def test_levels_of_fitted_and_new_rows():
    (grouping,) = read_dataset("y ~ (1 | a:b)", DATA).groups
    assert grouping.levels == ["p:2", "p:10", "q:2", "q:10"]
    assert_array_equal(grouping.index, [3, 2, 3, 2, 1, 0, 1, 0])
    assert_array_equal(grouping.apply({"a": [" q", "z"], "b": [2.0, 2.0]}).index, [2, 4])
    assert_array_equal(grouping.apply({"x": [1, 2]}).index, [4, 4])
    with pytest.raises(DataError, match=r"row 0, .*letter case"):
        grouping.apply({"a": ["Q"], "b": [2]})


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(1 | twins)", "row 7, .*letter case"),
        ("(twins | b)", "letter case"),
        ("(1 | x)", "one row"),
        ("(1 | same)", "nothing can vary"),
        ("(1 | a) + (x | a)", "Two terms let Intercept vary"),
        ("(0 | a)", "effects that vary"),
        ("(1 | log(b))", "grouping columns"),
        ("x * (1 | a)", "group term"),
        ("x + 1 | a", "group term"),
        ("(1 | )", "grouping columns"),
        ("(1 | nope)", "no column"),
    ],
)
def test_bad_terms(right, message):
    with pytest.raises(DataError, match=message):
        read_dataset(f"y ~ {right}", DATA.assign(twins=[*"PPPPQQQp"], same=1))


def test_a_group_per_row_suits_counts_and_weighted_rows():
    for options in ({"counts": True}, {"weights": "b"}):
        assert len(read_dataset("y ~ (1 | x)", DATA, **options).groups[0].levels) == 8


def test_too_many_groups():
    rows = np.arange(limits.GROUP_EFFECTS + 1)
    with pytest.raises(DataError, match="identifier"):
        read_dataset("y ~ (1 | id)", {"y": rows, "id": rows})

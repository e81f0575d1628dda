import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from coarse_pp.errors import DataError
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = {
    "y": [1.0, 2.0, 3.0, 4.0, 5.0],
    "x": [1, None, 3, 4, 6],
    "g": ["m", "other", "f", "m", "f"],
    "flag": [True, False, True, False, None],
}


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS, dtype=object),
        pd.DataFrame(COLUMNS, index=[7] * 5),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS).astype({"g": "category", "x": "float32"}),
        COLUMNS | {"g": ["m ", "other", " f", "m", "f"]},
        COLUMNS | {"x": [Decimal(1), None, Decimal(3), Decimal(4), Decimal(6)]},
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    ],
)
def test_every_kind_of_table_reads_alike(data):
    found = read_dataset("y ~ x + g + flag", data, formulas={"sigma": "g"})
    assert found.mean.names == ["Intercept", "x", "g[T.m]", "flag[T.True]"]
    assert_array_equal(found.mean.matrix, [[1, 1, 1, 1], [1, 3, 0, 1], [1, 4, 1, 0]])
    assert_array_equal(found.others["sigma"].matrix, [[1, 1], [1, 0], [1, 1]])
    assert_array_equal(found.kept, [True, False, True, True, False])
    assert_array_equal(found.observed.lower, [1, 3, 4])
    assert_array_equal(found.weights, [1, 1, 1])
    assert_array_equal(found.mean.recipe.apply(found.frame).matrix, found.mean.matrix)
    assert found.notes[0].startswith("2 of 5 rows were left out because x or flag is missing")


def test_categories_keep_their_order():
    order = ["other", "unused", "m", "f"]
    for data in (
        COLUMNS | {"g": pd.Categorical(COLUMNS["g"], order)},
        pl.DataFrame(COLUMNS).cast({"g": pl.Enum(order)}),
    ):
        assert read_dataset("y ~ g", data).mean.names == ["Intercept", "g[T.m]", "g[T.f]"]


def test_weights_of_zero_drop_rows_without_a_note():
    data = pd.DataFrame({"y": [1, 2, 3, 4], "x": [1, None, 3, 5], "n": [2, 0, 3, None]})
    for weights in ("n", data.n, list(data.n)):
        found = read_dataset("y ~ x", data, weights=weights)
        assert_array_equal(found.weights, [2, 3])
        assert list(found.frame.index) == [0, 2]
        assert found.notes[0].startswith("1 of 4 rows") and found.notes[0].endswith("(row 3).")
    assert read_dataset("y ~ .", data, weights="n").mean.names == ["Intercept", "x"]


def test_later_edits_change_nothing():
    values = np.array([1.0, 2.0, 4.0])
    found = read_dataset("y ~ 0 + y + offset(y)", {"y": values}, weights=values)
    values[:] = 0
    for kept in (found.frame.y, found.weights, found.mean.matrix[:, 0], found.mean.offset):
        assert_array_equal(kept, [1, 2, 4])


def test_names_that_are_not_strings_or_not_unique():
    data = pd.DataFrame(np.arange(8.0).reshape(2, 4), columns=[0, 1, "twin", "twin"])
    assert read_dataset("`0` ~ `1`", data).mean.names == ["Intercept", "1"]
    with pytest.raises(DataError, match="2 columns named 'twin'"):
        read_dataset("`0` ~ twin", data)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.5, "n/a", 2.5], "row b, x holds 'n/a', but its other cells are numbers"),
        (["1.5", "2", "3"], "numbers stored as text"),
        (["1,5", "2", "3"], "row a, x holds '1,5'"),
        (["Male", "male", "male"], "letter case.*see row a"),
        ([datetime.time(9, 30)] * 3, "holds times of day"),
        ([[1], [2], [3]], "one value in each cell"),
        ([1, np.inf, 2], "row b, x is not a finite number"),
        ([None] * 3, "No rows are left, because x is missing"),
    ],
)
def test_bad_predictors_name_the_cause(x, message):
    with pytest.raises(DataError, match=message):
        read_dataset("y ~ x", pd.DataFrame({"y": [1, 2, 3], "x": x}, index=list("abc")))


def test_doubtful_factors():
    data = {"y": [1, 2, 3], "stage": ["1", "2", "2b"], "code": ["1", "2", "2"], "one": ["a"] * 3}
    assert read_dataset("y ~ C(stage)", data).mean.names[-1] == "C(stage)[T.2b]"
    assert "used as a factor" in read_dataset("y ~ code", data).notes[0]
    constant = read_dataset("y ~ one", data)
    assert constant.mean.names == ["Intercept"]
    assert "one is 'a' in every row" in constant.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "~ y"}, "needs a response"),
        ({"formula": None}, "must be a string"),
        ({"formula": "y ~ log(y - 1)"}, r"row 0, log\(y - 1\) is not a finite number"),
        ({"formula": "y ~ I(log(y - 2) > 0)"}, r"row 0, log\(y - 2\) is undefined"),
        ({"formula": "y ~ .", "data": {"y": [1], "Intercept": [1]}}, "Two coefficients"),
        ({"data": {"y": []}}, "no rows"),
        ({"data": {"y": [1], "x": [1, 2]}}, "one length"),
        ({"data": "table.csv"}, "not str"),
        ({"formulas": {"sigma": 2.0}}, "fixed="),
        ({"weights": [1, -1]}, "row 1, the weight is negative"),
        ({"weights": [0, 0]}, "every weight is 0"),
        ({"weights": [1]}, "each of the 2 rows"),
        ({"weights": np.ones((2, 2))}, "each of the 2 rows"),
        ({"weights": pd.Series([1, 2], index=[1, 0])}, "index differs"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    with pytest.raises(DataError, match=message):
        read_dataset(**{"formula": "y ~ 1", "data": pd.DataFrame({"y": [1, 2]})} | arguments)

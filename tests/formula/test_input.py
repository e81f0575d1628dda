import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import coarse_pp as cp
from coarse_pp.data.tables import read_table
from coarse_pp.formula.reader import read_dataset
from tests.cases import assert_matches, case

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["nh4_lognormal", "income_binned"])
def test_references_from_text_alone(name):
    table, expected = case(name)
    table = table.drop(columns=["lower", "upper"])
    fit = cp.fit(f"text ~ {expected['rhs']}", table, family="lognormal", method="mle")
    assert_matches(fit, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_nondetects_and_refusals(frame):
    data = frame({"y": ["ND", "Refused", "3", None, "nd"], "limit": [1, 1, 1, 1, 2]})
    found = read_dataset("y ~ .", data, nondetect="limit", missing="refused")
    assert_array_equal(found.observed, [[-inf, 1], [3, 3], [-inf, 2]])
    assert_array_equal(found.rule.lower, [1, 1, 2])
    assert found.mean.names == ["Intercept"]
    assert found.notes == ["2 of 5 rows were left out because y is missing (rows 1 and 3)."]


def test_missing_codes_in_other_responses_and_repeated_labels():
    data = pd.DataFrame({"t": [1, -99, 3], "e": ["Y", "n", "?"]}, index=[0, 0, 1])
    found = read_dataset("surv(t, e) ~ 1", data, missing=["-99", "?"])
    assert_array_equal(found.observed, [[1, 1]])


def test_a_column_of_pandas_intervals():
    bins = pd.cut(pd.Series([1, 7]), [0, 5, 10])
    for column in (bins, bins.astype("interval")):
        assert_array_equal(read_dataset("y ~ 1", {"y": column}).observed, [[0, 5], [5, 10]])


@pytest.mark.parametrize(
    ("text", "options", "limit"),
    [
        ("y;x\n<0,05;1\n2;2\n", {}, 0.05),
        ("y;x\n<1,500;1,5\n2;2\n", {}, 1.5),
        ("y;x\n<1.500;1,5\n2;2\n", {}, 1500),
        ("y;x\n<1,500;1\n2;2\n", {"decimal": "."}, 1500),
        ("y,x\n<1.500,1\n2,2\n", {}, 1.5),
        ("y\n<0,05\n0,25\n1,5\n", {}, 0.05),
    ],
)
def test_a_file_passes_on_its_decimal_mark(tmp_path, text, options, limit):
    (path := tmp_path / "lab.csv").write_text(text)
    assert read_dataset("y ~ 1", read_table(path, **options)).observed.upper[0] == limit


def test_sets_are_cut_to_their_windows():
    data = {"a": [nan, 2, 1, 3], "b": [4, nan, 1, 3], "entry": [1, 2, 1, -inf]}
    found = read_dataset("interval(a, b) ~ .", data, truncation=("entry", 9))
    assert_array_equal(found.observed, [[1, 4], [2, 9], [1, 1], [3, 3]])
    assert_array_equal(found.window, [[1, 9], [2, 9], [1, 9], [-inf, 9]])


@pytest.mark.parametrize(
    ("response", "y", "expected"),
    [
        ("y", ["<3", "≤3", "3-5", "10+"], [[1, 2], [1, 3], [3, 5], [10, inf]]),
        ("surv(y, y < 5)", [2, 5], [[2, 2], [6, inf]]),
        ("censored(y, 2, 5)", [1, 3, 7], [[1, 2], [3, 3], [5, inf]]),
        ("rounded(y, 10)", [0, 10], [[1, 4], [5, 14]]),
    ],
)
def test_zero_truncated_counts(response, y, expected):
    found = read_dataset(f"{response} ~ 1", {"y": y}, counts=True, truncation=(1, None))
    assert_array_equal(found.observed, expected)
    assert_array_equal(np.unique(found.window, axis=0), [[1, inf]])


@pytest.mark.parametrize(
    ("response", "y", "options", "message"),
    [
        ("y", [3, 1], {"truncation": (2, None)}, "row 1, .*outside"),
        ("y", ["3", "1-2"], {"truncation": (2, None)}, "row 1, .*outside"),
        ("surv(y, y > 2)", [3, 1], {"truncation": (2, None)}, "row 1, y is before"),
        ("y", [3], {"truncation": (4, 2)}, "holds no values"),
        ("y", [3], {"truncation": "y"}, "a pair"),
        ("y", [3, -1], {"counts": True}, "row 1, the count is negative"),
        ("y", [3, 1.5], {"counts": True}, "row 1, .*whole number"),
        ("y", ["3", "<0"], {"counts": True}, "row 1, .*no count"),
        ("y", [3], {"gaps": "ceil"}, "gaps must be"),
    ],
)
def test_bad_rows_and_options(response, y, options, message):
    with pytest.raises(cp.DataError, match=message):
        read_dataset(f"{response} ~ 1", {"y": y}, **options)


@pytest.mark.parametrize("twin", ["Café b.", "Cafe\u0301 b", "\uff23afé b", "Café  b"])
@pytest.mark.parametrize("right", ["g", "(1 | g)"])
def test_levels_that_differ_by_a_slip(twin, right):
    with pytest.raises(cp.DataError, match="only in letter case, spacing"):
        read_dataset(f"y ~ {right}", {"y": [1, 2, 3], "g": ["Café b", "Café b", twin]})


def test_headings_above_the_names(tmp_path):
    (path := tmp_path / "survey.csv").write_text("Details,,Values\ny,g,x\n1-2,a,3\n2-4,b,5\n")
    assert list(read_table(path)) == ["y", "g", "x"]

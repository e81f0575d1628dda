"""``coalesce``, and the blank exposure starts that call for it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.formula.reader import read_dataset
from tests.formula.test_meaning import estimates, observed, refusal

pytestmark = pytest.mark.filterwarnings("error")
NUMBERS = {"a": [1, nan, nan], "b": [5, 6, nan], "e": [1, None, 1]}
CASES = pd.DataFrame(
    {
        "EL": [None, "2020-01-03", None, "2020-01-02", None, None],
        "ER": ["2020-01-05", "2020-01-04", "2020-01-03", "2020-01-02", "2020-01-02", "2020-01-06"],
        "S": ["2020-01-09", "2020-01-06", "2020-01-19", "2020-01-12", "2020-01-05", "2020-01-10"],
    }
)


@pytest.mark.parametrize(
    ("response", "wanted"),
    [
        ("coalesce(a, b)", [[1, 1], [6, 6]]),
        ("2 * coalesce(a, b + 1, 9)", [[2, 2], [14, 14], [18, 18]]),
        ("maximum(coalesce(a, b), 2)", [[2, 2], [6, 6]]),
        ("interval(sqrt(coalesce(a, 4)), b)", [[1, 5], [2, 6], [2, inf]]),
        ("interval(coalesce(a, 0), b)", [[1, 5], [0, 6], [0, inf]]),
        ("interval(a, coalesce(b, 9))", [[1, 5], [-inf, 6], [-inf, 9]]),
        ("surv(coalesce(a, b), coalesce(e, 0))", [[1, 1], [6, inf]]),
        ("flagged(coalesce(a, b), coalesce(e, 0) == 0)", [[1, 1], [-inf, 6]]),
    ],
)
def test_the_first_number_that_is_not_blank(response, wanted):
    assert_allclose(observed(response, NUMBERS), wanted)


def test_a_truncation_end_may_be_filled():
    found = read_dataset("b ~ 1", NUMBERS, truncation=("coalesce(a, 0)", None))
    assert_allclose(found.window.lower, [1, 0])
    assert found.notes == ["1 of 3 rows was left out because b is missing (row 2)."]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_are_filled_from_a_column_or_a_fixed_date(zone):
    table = CASES.apply(lambda cells: pd.to_datetime(cells).dt.tz_localize(zone))
    table.index = [7, 7, 3, 2, 1, 0]
    assert_allclose(observed("S - coalesce(EL, ER)", table)[:3, 0], [4, 3, 16])
    assert_allclose(observed("S - coalesce(EL, '2020-01-01')", table)[:3, 0], [8, 3, 18])


def test_a_blank_exposure_start_stops_the_fit_and_the_advice_is_right():
    assert "In rows 0, 2, 4 and 5, EL is blank" in refusal("delay(EL, ER, S, S)", CASES)
    assert "coalesce(EL, ...)" in refusal("delay(EL, ER, S, S)", CASES)
    call = "delay(coalesce(EL, '2020-01-01'), ER, S, S)"
    wanted = estimates("delay(EL, ER, S, S)", CASES.fillna("2020-01-01"))
    for table in (CASES, dd.from_pandas(CASES, npartitions=3)):
        assert_allclose(estimates(call, table), wanted, rtol=1e-5)
    filled = observed("delay(EL, ER, S, S)", CASES.assign(EL="2020-01-01"))
    assert_allclose(observed(call, CASES.assign(EL=np.nan)), filled)


@pytest.mark.parametrize(("name", "cause"), [("ER", "ER"), ("S", "each end of the onset")])
def test_a_row_with_no_exposure_or_no_onset_is_left_out(name, cause):
    table = CASES.assign(**{name: CASES[name].where(CASES.EL.notna())})
    [note] = read_dataset("delay(EL, ER, S, S) ~ 1", table).notes
    assert f"because EL or {cause} is missing" in note


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("S - coalesce(EL, 0) ~ 1", "mixes a date with a number"),
        ("S - coalesce(EL, 'soon') ~ 1", "not plainly one date"),
        ("S - coalesce(EL) ~ 1", "wrong arguments"),
        ("S - ER ~ coalesce(EL, ER)", "only in the response"),
    ],
)
def test_misuse_names_the_cause(formula, message):
    with pytest.raises(cp.DataError, match=message):
        read_dataset(formula, CASES)

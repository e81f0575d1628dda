"""Observations that are made from durations, or split as arrays are."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

import coarse_pp as cp

pytestmark = pytest.mark.filterwarnings("error")
WAITS = [timedelta(hours=36), None, timedelta(days=3)]


@pytest.mark.parametrize(
    "waits",
    [
        WAITS,
        pd.Series(WAITS),
        pd.Series(WAITS, dtype=object),
        pd.Series(WAITS, dtype="timedelta64[ns]"),
        pd.Series(WAITS, dtype="duration[s][pyarrow]"),
        pd.to_timedelta(WAITS),
        list(pd.to_timedelta(WAITS)),
        np.array([36, "NaT", 72], "timedelta64[h]"),
        [np.timedelta64(36, "h"), None, np.timedelta64(3, "D")],
        np.ma.array(np.array([36, 1, 72], "timedelta64[h]"), mask=[0, 1, 0]),
        pl.Series(WAITS),
    ],
)
def test_durations_are_days(waits):
    assert_array_equal(cp.Intervals(0, waits).upper, [1.5, np.inf, 3])


def test_durations_are_days_wherever_numbers_are_read():
    table = pd.DataFrame({"wait": WAITS, "dose": [1, 2, 3]})
    assert_array_equal(cp.Boxes(0, table).upper, [[1.5, 1], [np.inf, 2], [3, 3]])
    waits = table.wait.dropna()
    curve = cp.npmle(cp.Intervals(waits, waits), truncation=(timedelta(days=1), None))
    assert_allclose(curve.survival([timedelta(hours=48), 2]), 0.5)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("form", [pd.Series, np.asarray, list])
def test_dates_are_not_numbers(form, zone):
    with pytest.raises(cp.DataError, match="subtract a starting date"):
        cp.Intervals(form(pd.date_range("2020", periods=2, tz=zone)), None)


ROWS = np.arange(8)


@pytest.mark.parametrize(
    ("observed", "contents"),
    [
        (cp.Intervals(ROWS, ROWS + 2, includes_upper=ROWS > 3), lambda s: s.included_ends()),
        (cp.Boxes(np.c_[ROWS, -ROWS], 9), np.asarray),
        (cp.LabelSets([{row, 9} for row in range(8)]), lambda sets: sets.mask()),
        (cp.Polytopes([([[1, 0]], [row]) for row in ROWS]), lambda s: [b for _, b in s.cells]),
    ],
)
def test_scikit_learn_splits_observations_into_their_own_kind(observed, contents):
    *rows, training, test = train_test_split(ROWS, observed, random_state=0)
    for chosen, part in zip(rows, (training, test), strict=True):
        assert type(part) is type(observed)
        assert_array_equal(contents(part), contents(observed[chosen]))

"""Dates, durations and typed amounts in responses, truncation and predictors."""

import re
from datetime import date, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import coarse_pp as cp
from coarse_pp.data.dates import read_dates
from coarse_pp.formula.reader import read_dataset
from tests.formula.test_meaning import estimates, field, observed, refusal

pytestmark = pytest.mark.filterwarnings("error")
INCUBATION = "interval(onset - exposed_to, onset - exposed_from)"
MLE = {"family": "normal", "method": "mle", "seed": 1}
SPELLINGS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"),
    *("%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%b-%d"),
]
CLOCKS = ["", " %H:%M", "T%H:%M:%S", "  %I:%M %p", ":%H:%M:%S"]


def respelled(how):
    table = field("exposure_dates")
    return table.assign(**{name: how(pd.to_datetime(table[name])) for name in table.columns[1:]})


@pytest.mark.parametrize(
    "how",
    [
        lambda days: days,
        lambda days: days.dt.date,
        lambda days: days.dt.tz_localize("Asia/Tokyo"),
        lambda days: days.astype("date32[pyarrow]"),
        lambda days: days.dt.strftime("%Y%m%d").astype(int),
        lambda days: days.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda days: days.dt.strftime("%d %b %Y").astype("category"),
        *(lambda days, each=each: days.dt.strftime(each) for each in SPELLINGS[:6]),
    ],
)
def test_incubation_periods_from_dates_of_every_type(how):
    table = respelled(how)
    lazy = dd.from_pandas(table, npartitions=7)
    for each in (table, lazy, pl.from_pandas(table)):
        with pytest.warns(cp.FitWarning, match="Write the response as delay"):
            assert_allclose(estimates(INCUBATION, each), [2.05506, 0.30165], atol=1e-5)


@pytest.mark.parametrize("seed", range(150))
def test_a_date_is_read_as_itself_or_refused(seed):
    rng = np.random.default_rng(seed)
    spelling, clock = rng.choice(SPELLINGS), rng.choice(CLOCKS)
    start = datetime(1975, 1, 1) + timedelta(days=int(rng.integers(15_000)))
    minutes = rng.integers(0, 1440 * rng.choice([3, 40, 3000]), rng.choice([1, 3, 40]))
    days = [start + timedelta(minutes=int(each)) for each in minutes]
    days = days if clock else [each.replace(hour=0, minute=0) for each in days]
    cells = pd.Series([each.strftime(spelling + clock) for each in days] + [None, "NA"], name="day")
    try:
        found = read_dates(cells.str.upper() if seed % 2 else cells)
    except cp.DataError as error:
        assert "date_order=" in str(error)
        assert re.match(r"%[dm]\W%[dm]", spelling)
        found = read_dates(cells, "dmy" if spelling.startswith("%d") else "mdy")
    assert found[:-2].tolist() == days
    assert found[-2:].isna().all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["03/04/2021", "05/05/2021"],
            "'03/04/2021' in row 0.*date_order='dmy' or date_order='mdy'",
        ),
        (["21/03/24", "21/03/15", "21/04/30"], "date_order='dmy' or date_order='ymd'"),
        (["25/03/2021", "03/25/2021"], "row 0, with the day first, and '03/25/2021' in row 1"),
        (["25/03/2021", "31/02/2021"], "'31/02/2021' in row 1, which is not a date"),
        (["2021-03-04", "2021-13-04"], "'2021-13-04' in row 1, which is not a date"),
        (["2021-03-04", "2021-03-05", "March 2021"], "'March 2021' in row 2, which is not"),
        (["2021-03-04", "2021-03-05", "today"], "'today' in row 2, which is not a date"),
        (["4. März 2021", "5. März 2021"], "row 0, which is not a date"),
        (["2021-03-04 10:00Z", "2021-03-04 11:00"], "row 1, with no time zone"),
        (["10-10-10", "20-10-10"], "could be a date or a code"),
        (["2021-03-04 25:61"], "time of day cannot be read"),
        ([datetime(2021, 4, 3), "25/03/2021"], "swapped their days and months"),
    ],
)
def test_doubtful_dates_name_the_cell(cells, message):
    with pytest.raises(cp.DataError, match=message):
        read_dataset("y ~ day", {"y": np.arange(len(cells)), "day": cells})


def test_years_of_two_digits_lie_in_the_past():
    year = date.today().year
    cells = pd.Series([f"25/12/{each % 100:02}" for each in (year - 80, year - 30, year)])
    assert read_dates(cells, "dmy").dt.year.tolist() == [year - 80, year - 30, year]
    with pytest.raises(cp.DataError, match="century is in doubt"):
        read_dates(pd.Series([f"25/12/{each % 100:02}" for each in (year, year + 3)]), "dmy")


def test_the_order_comes_from_the_option_or_another_column():
    table = {"a": ["03/04/2021"], "b": ["05/06/2021"], "c": ["25/06/2021"]}
    assert observed("b - a", table, date_order="DMY")[0, 0] == 63
    assert observed("b - a", table, date_order="mdy")[0, 0] == 63
    assert observed("b - '2021-05-01'", table, date_order="mdy")[0, 0] == 5
    assert observed("c - a", table)[0, 0] == 83
    assert "in the order mdy" in refusal("c - a", table, date_order="mdy")


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta([36, 48], "h"),
        [timedelta(hours=36), timedelta(days=2)],
        ["1 days 12:00:00", "2 days"],
        ["1 day, 12:00:00", "2 days, 0:00:00"],
    ],
)
def test_durations_are_days_everywhere(cells):
    table = {"t": cells, "entry": pd.to_timedelta([6, 0], "h")}
    dataset = read_dataset("t ~ 0 + t + years(t)", table, truncation=("entry", timedelta(9)))
    assert_array_equal(dataset.observed.lower, [1.5, 2])
    assert_allclose(dataset.mean.matrix, np.outer([1.5, 2], [1, 1 / 365.25]))
    assert_array_equal(dataset.window, [[0.25, 9], [0, 9]])


def cohort():
    rng = np.random.default_rng(0)
    birth = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 9000, 80), "D")
    ages = {"entered": rng.integers(9000, 12000, 80)}
    ages["left"] = ages["entered"] + rng.integers(1, 5000, 80)
    dates = {f"{name}_on": birth + pd.to_timedelta(each, "D") for name, each in ages.items()}
    return pd.DataFrame({"birth": birth, "died": rng.random(80) < 0.7} | ages | dates)


@pytest.mark.parametrize(
    ("time", "entry", "unit"),
    [
        ("left_on - birth", "entered_on", 1),
        ("left_on - birth", "entered_on - birth", 1),
        ("years(left_on - birth)", "entered_on", 365.25),
        ("(minimum(left_on, '2100-01-01') - birth) / 7", "entered_on", 7),
        ("years(left_on + 1 - birth - 1)", "years(entered)", 365.25),
    ],
)
def test_entry_on_the_calendar_is_on_the_scale_of_the_response(time, entry, unit):
    table = cohort()
    dataset = read_dataset(f"surv({time}, died) ~ 1", table, truncation=(entry, None))
    assert_allclose(dataset.observed.lower, table.left / unit)
    assert_allclose(dataset.window.lower, table.entered / unit)


@pytest.mark.parametrize("cutoff", ["2030-01-01", "1 Jan 2030", date(2030, 1, 1)])
def test_a_fixed_date_truncates(cutoff):
    table = cohort()
    dataset = read_dataset("left_on - birth ~ 1", table, truncation=(None, cutoff))
    assert_array_equal(dataset.window.upper, (pd.Timestamp("2030") - table.birth).dt.days)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("surv(left_on, died)", {}, "left_on holds dates.*Subtract the start"),
        ("left_on - 1950 - 10 - 11", {}, "holds dates"),
        ("minimum(left_on, 5) - birth", {}, "mixes a date with a number"),
        ("left_on - '03/04/1950'", {}, "not plainly one date"),
        ("left_on - '1950-01-01' + 1e300 + birth - birth", {}, "too far"),
        ("left", {"truncation": ("entered_on", None)}, "does not count from one starting date"),
        (
            "interval(left_on - entered_on, left_on - birth)",
            {"truncation": (None, "2030-01-01")},
            "does not count from one",
        ),
        ("left", {"weights": "birth"}, "birth holds dates"),
        ("left", {"date_order": "uk"}, "no date_order 'uk'"),
    ],
)
def test_misused_dates(response, options, message):
    assert re.search(message, refusal(response, cohort(), **options))


def test_a_blank_date_opens_an_end():
    table = {"start": ["2021-01-01"] * 2, "a": [None, "2021-01-03"], "b": ["2021-01-05", ""]}
    assert_array_equal(
        observed("interval(a - start, b - start)", table), [[-np.inf, 4], [2, np.inf]]
    )


@pytest.mark.parametrize("parts", [0, 4])
def test_a_date_predictor_counts_from_the_earliest_fitted_day(parts, tmp_path):
    table = cohort().assign(days=lambda t: (t.birth - t.birth.min()).dt.days)
    typed = table.assign(birth=table.birth.dt.strftime("%d/%m/%Y"))
    given = dd.from_pandas(typed, npartitions=parts) if parts else typed
    terms = "{0} + I(years({0}) ** 2) + I({0} >= {1})"
    fit = cp.fit(f"left ~ {terms.format('birth', repr('1960-01-01'))}", given, **MLE)
    cut = (pd.Timestamp("1960") - table.birth.min()).days
    wanted = cp.fit(f"left ~ {terms.format('days', cut)}", table, **MLE)
    assert_allclose(fit.summary()["estimate"], wanted.summary()["estimate"], rtol=1e-6)

    fit.save(tmp_path / "fit.nc")
    rows = (table.birth.dt.day <= 12) & (table.days > 0)
    american = table[rows].assign(birth=table.birth.dt.strftime("%m/%d/%Y"))
    for new, order in ((typed[rows], None), (table[rows], None), (american, "mdy")):
        found = cp.load(tmp_path / "fit.nc").predict(new, date_order=order)
        assert_allclose(found["estimate"], wanted.predict(table[rows])["estimate"], rtol=1e-6)


def test_dates_stay_labels_where_the_formula_says_so():
    days = ["03/04/2021", "05/06/2021"] * 2
    dataset = read_dataset("y ~ C(day) + (1 | day)", {"y": [1, 2, 3, 5], "day": days})
    assert dataset.groups[0].levels == days[:2]
    table = {"y": [1, 2, 3, 5], "day": ["2021-04-03", "2021-04-05"] * 2}
    dataset = read_dataset("y ~ day + (1 | day)", table)
    assert dataset.groups[0].levels == table["day"][:2]
    assert_array_equal(dataset.mean.matrix[:, 1], [0, 2, 0, 2])


def test_amounts_as_ends_weights_and_predictors():
    table = {
        "low": ["$10,000", "$20,000", ""],
        "high": ["$20,000", "N/A", "$10,000"],
        "rate": ["5%", "7.5 %", "10%"],
        "dose": ["10 mg", "20 mg", "10 mg"],
        "n": ["1,200", "3", "1.2 x 10^3"],
    }
    dataset = read_dataset("interval(low, high) ~ rate + dose", table, weights="n", decimal=".")
    assert_array_equal(dataset.observed, [[1e4, 2e4], [2e4, np.inf], [-np.inf, 1e4]])
    assert dataset.mean.names == ["Intercept", "rate", "dose[T.20 mg]"]
    assert_array_equal(dataset.mean.matrix[:, 1], [5, 7.5, 10])
    assert_array_equal(dataset.weights, [1200, 3, 1200])


def test_labels_take_dates_and_amounts_too():
    table = cohort().assign(
        rate=lambda t: t.entered % 7, days=lambda t: (t.birth - t.birth.min()).dt.days
    )
    typed = table.assign(birth=table.birth.astype(str), rate=table.rate.astype(str) + "%")
    found = cp.fit("labels(died) ~ birth + rate", typed, method="mle")
    wanted = cp.fit("labels(died) ~ days + rate", table, method="mle")
    assert_allclose(found.predict(typed[:5])["estimate"], wanted.predict(table[:5])["estimate"])


def test_windows_of_exposure_and_onset_may_overlap():
    table = {"first": [None], "last": ["2021-01-05"], "onset": ["2021-01-03"]}
    found = observed("interval(onset - last, onset - first)", table, positive=True)
    assert_array_equal(found, [[-2, np.inf]])

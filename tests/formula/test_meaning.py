"""A response means what its author meant, or is refused with a call that does."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import coarse_pp as cp
from coarse_pp.data.tables import read_table
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")
FIELD = Path(__file__).parents[1] / "reference" / "field"
NONDETECTS = [-0.01987, 0.71888]  # the lognormal's intercept and sigma


def field(name):
    return read_table(FIELD / f"{name}.csv")


def estimates(response, table, family="lognormal"):
    fit = cp.fit(f"{response} ~ 1", table, family=family, method="mle")
    return fit.summary(intervals="wald")["estimate"]


def observed(response, table, **options):
    return np.asarray(read_dataset(f"{response} ~ 1", table, **options).observed)


def refusal(response, table, **options):
    with pytest.raises(cp.DataError) as caught:
        observed(response, table, **options)
    return str(caught.value)


@pytest.mark.parametrize("call", ["censored(lead, below)", "censored(lead, lower=below)"])
@pytest.mark.parametrize("codes", [(0, 1), (False, True), ("none", "left"), ("=", "<")])
def test_a_flag_is_not_a_limit_and_the_advice_is_right(call, codes):
    table = field("flag_as_limit")
    table["below"] = table.below.map(dict(enumerate(codes)))
    advised = re.search(r"write (flagged\(.*?\))\.", refusal(call, table))[1]
    assert_allclose(estimates(advised, table), NONDETECTS, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        "lead, d_lead",
        "log(lead), below",
        "lead, -below",
        "lead, below + 1 > 1",
        "10 * lead, below + 1",
        "lead, upper=below == 1",
    ],
)
def test_other_flags(arguments):
    assert "censoring flag" in refusal(f"censored({arguments})", field("flag_as_limit"))


@pytest.mark.parametrize("seed", range(30))
def test_true_limits_are_never_refused(seed):
    rng = np.random.default_rng(seed)
    limits = rng.choice([[0, 1], [1, 2], [-1, 0], [0.5, 2], [0.05, 1]][seed % 5], 200)
    true = rng.normal(1, 1.5, 200).round(seed % 3 + 1)
    below = true <= limits
    expected = np.c_[np.where(below, -inf, true), np.maximum(true, limits)]
    stored = np.maximum(true, limits)
    for call, y, limit in [
        ("y, limit", stored, limits),
        ("y, lower=limit", true, limits),
        ("y, lower=limit", stored, np.where(below, limits, nan)),
    ]:
        assert_array_equal(observed(f"censored({call})", {"y": y, "limit": limit}), expected)


@pytest.mark.parametrize("spellings", [["<"], ["<", " < ", "\uff1c"], ["ND", "nd", "Nd."]])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_blank_remark_is_no_remark_and_slips_do_not_matter(spellings, dtype):
    table = field("remark_column").astype({"remark": object})
    below = table.remark == "<"
    table.loc[below, "remark"] = np.resize(spellings, below.sum())
    table, measured = table.astype({"remark": dtype}), f"remark != {spellings[0]!r}"
    found = estimates(f"interval(nitrite * ({measured}), nitrite)", table)
    assert_allclose(found, NONDETECTS, atol=1e-5)
    assert_array_equal(np.isinf(observed(f"surv(nitrite, {measured})", table)[:, 1]), below)


@pytest.mark.parametrize("lower", ["y * (flag == 0)", "y * (1 - flag)", "y * (note != 'low')"])
def test_an_unknown_flag_leaves_the_row_out(lower):
    table = {"y": [1, 2, 3], "flag": [1, None, 0], "note": ["low", "lost", None]}
    found = read_dataset(f"interval({lower}, y) ~ 1", table, missing="lost")
    assert_array_equal(found.observed, [[0, 1], [3, 3]])
    assert "(row 1)" in found.notes[0]


def test_a_status_as_people_type_it():
    table = {"t": [1, 2, 3, 4], "s": ["Dead", "dead", "alive", None], "mark": ["x", "", "x", ""]}
    assert_array_equal(observed("surv(t, s == 'dead')", table)[:, 1], [1, 2, inf])
    assert_array_equal(observed("surv(t, C(s) == 'dead')", table)[:, 1], [inf, 2, inf])
    assert "blank in rows 1 and 3" in refusal("surv(t, mark == 'x')", table)
    assert_array_equal(observed("surv(t, mark != '')", table)[:, 1], [1, inf, 3, inf])


def test_slips_in_a_predictor_that_is_compared():
    table = pd.DataFrame({"y": [1, 2, 3], "g": ["AA", "aa", "Ab"]})
    with pytest.raises(cp.DataError, match=r"row 1, .*letter case.*C\(g\)"):
        read_dataset("y ~ I(g == 'AA')", table)
    assert_array_equal(read_dataset("y ~ I(C(g) == 'AA')", table).mean.matrix[:, 1], [1, 0, 0])
    recipe = DesignRecipe.from_json(
        read_dataset("y ~ I(g == 'AA')", table[::2]).mean.recipe.to_json()
    )
    with pytest.raises(cp.DataError, match="row 1, "):
        recipe.apply(table)
    recipe.state.clear()  # as release 0.1.0 saved it
    assert_array_equal(recipe.apply(table).matrix[:, 1], [1, 0, 0])


LOGS = np.random.default_rng(0).normal(2.2, 1, 400)


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize(
    ("y", "limit"),
    [
        (np.maximum(LOGS, np.log10(50)).round(2), "log10(50)"),
        (np.maximum(LOGS, np.log10(50)).round(1), "log10(50)"),
        (np.where(np.log10(50) > LOGS, 1.7, LOGS), "log10(fifty)"),
        (np.maximum(LOGS, np.log10(50)), "1.69"),
        (np.maximum(LOGS, 1.7).astype("float32"), "1.7"),
        (np.maximum(LOGS - 1.7, 0.001), "0"),
    ],
)
def test_rows_piled_just_inside_a_limit(y, limit, side):
    sign = 1 if side == "lower" else -1
    call, table = f"censored(y, {side}={sign} * {limit})", {"y": sign * y, "fifty": 50}
    pile = pd.Series(y).value_counts()
    assert f"in {pile.max()} of the rows" in refusal(call, table)
    counted = {"y": sign * pile.index.to_numpy(), "fifty": 50, "n": pile.to_numpy()}
    assert f"in {pile.max()} of the rows" in refusal(call, counted, weights="n")


@pytest.mark.parametrize(
    ("y", "limit"),
    [
        (np.repeat([1, 2, 3, 500], [90, 20, 5, 1]), 0),
        (np.repeat([1, 2, 3], [90, 20, 5]), 0.5),
        (LOGS[LOGS > 1.7].round(2), np.log10(50)),
        (np.maximum(LOGS, 1.7), -5),
    ],
)
def test_a_limit_may_censor_no_row(y, limit):
    assert_array_equal(observed(f"censored(y, lower={limit})", {"y": y}), np.c_[y, y])


def test_a_stray_value_does_not_hide_a_pile():
    y = np.append(np.maximum(LOGS, 1.7), 1.4)
    assert "censors far fewer" in refusal("censored(y, lower=log10(50))", {"y": y})


def test_codes_that_lie_among_the_values_are_still_flags():
    rng = np.random.default_rng(0)
    years = {"time": rng.exponential(2, 200), "status": rng.integers(1, 3, 200)}
    assert "censoring flag" in refusal("censored(time, status)", years)
    true, limits = rng.lognormal(1, 1, 200), rng.choice([1, 5], 200)
    table = {"y": np.maximum(true, limits), "below": (true < limits) * 1}
    assert "censoring flag" in refusal("censored(y, lower=below)", table)


def test_a_blank_limit_on_rows_piled_at_the_limit_of_others():
    table = pd.DataFrame({"y": np.maximum(LOGS, 1.7), "limit": np.resize([1.7, nan], 400)})
    assert "whose limit is blank" in refusal("censored(y, lower=limit)", table)
    found = observed("censored(y, lower=limit)", table.fillna(-inf))
    assert np.isinf(found[:, 0]).sum() == (LOGS[::2] < 1.7).sum()


def test_a_difference_that_falls_just_short_of_a_limit_is_censored():
    table = {"start": [60.1, 55.3, 50.0], "end": [60.4, 55.6, 50.1]}
    assert_array_equal(observed("censored(end - start, upper=0.3)", table)[:2], [[0.3, inf]] * 2)


@pytest.mark.parametrize("truncation", [("edge", None), (None, "edge")])
def test_a_blank_end_of_truncation_is_missing(truncation):
    table = {"y": [2, 2, 2], "edge": [2, None, inf if truncation[1] else -inf]}
    found = read_dataset("y ~ 1", table, truncation=truncation)
    assert found.notes == ["1 of 3 rows was left out because edge is missing (row 1)."]
    with pytest.raises(cp.DataError, match=r"row 1, .*truncation is missing"):
        cp.npmle(cp.Intervals(table["y"], 2), truncation=[end and table[end] for end in truncation])


def test_the_advice_for_failures_and_suspensions_is_right():
    table = field("failed_suspended")
    (advised,) = re.findall(r"surv\(.*?\)", refusal("surv(hours, state)", table))
    assert_allclose(estimates(advised, table, "weibull")[:2], [6.88900, 0.46894], atol=1e-5)


@pytest.mark.parametrize(
    ("states", "event"),
    [(["dead", "lost"], "'dead'"), (["a", "b"], "..."), ([0, 1, 2], "..."), ([1, 2], "2")],
)
def test_an_event_is_not_guessed(states, event):
    assert f"surv(t, s == {event})" in refusal("surv(t, s)", {"t": 1, "s": states})


@pytest.mark.parametrize("option", ["positive", "counts"])
def test_negative_censored_times(option):
    table = field("negative_time")
    assert "rows 4 and 9" in refusal("surv(days, event)", table, **{option: True})
    assert len(observed("surv(days, event)", table)) == len(table)
    assert len(observed("surv(maximum(days, 0), event)", table, **{option: True})) == len(table)


def test_a_positive_family_refuses_negative_censored_times():
    with pytest.raises(cp.DataError, match="rows 4 and 9"):
        estimates("surv(days, event)", field("negative_time"), "weibull")


def test_near_ties_are_ties():
    table = field("near_ties")
    years = table.age_out - table.age_in
    curve = cp.npmle(cp.Intervals(years, years.where(table.died == 1)))
    assert_allclose(curve.survival([0.3, 0.5, 0.9, 1.3]), [0.9, 0.9, 0.6, 0.4])


@pytest.mark.parametrize("seed", range(5))
def test_differences_give_the_curve_of_whole_numbers(seed):
    rng = np.random.default_rng(seed)
    entry, stay = rng.integers(0, 4, 150), rng.integers(1, 12, 150)
    died, origin = rng.random(150) < 0.6, rng.integers(19_000, 20_200, 150)

    def curve(scale, origin=0, shift=0):
        low, time = ((origin + t) * scale - origin * scale + shift for t in (entry, entry + stay))
        found = cp.npmle(cp.Intervals(time, np.where(died, time, inf)), truncation=(low, None))
        return found.survival(np.arange(16) * scale + shift)

    for same in (curve(0.1, origin), curve(1e-20), curve(1, shift=1.7e12)):
        assert_allclose(same, curve(1), atol=1e-8)


IDS = [10**17 + at // 2 for at in range(40)] + [None]


@pytest.mark.parametrize("form", ["polars", "parquet", "decimals", "csv", "dict", "objects"])
@pytest.mark.parametrize("term", ["(1 | g)", "C(g)"])
def test_long_identifiers_beside_a_blank(form, term, tmp_path):
    ids = [each and Decimal(each) for each in IDS] if form == "decimals" else IDS
    columns = {"y": np.arange(41.0), "g": ids}
    table = pl.DataFrame(columns)
    table.write_parquet(tmp_path / "ids.parquet")
    table.write_csv(tmp_path / "ids.csv")
    tables = {"polars": table, "dict": columns, "objects": pd.DataFrame(columns, dtype=object)}
    tables["parquet"] = tables["decimals"] = read_table(tmp_path / "ids.parquet")
    tables["csv"] = read_table(tmp_path / "ids.csv")
    found = read_dataset(f"y ~ {term}", tables[form])
    levels = found.groups[0].levels if found.groups else found.mean.recipe.levels[term]
    assert list(map(int, levels)) == IDS[:-1:2]


def test_long_identifiers_written_with_a_point(tmp_path):
    (path := tmp_path / "ids.csv").write_text(f"g,y\n{IDS[2]}.0,1\n,2\n")
    assert read_table(path).g.tolist() == [IDS[2], pd.NA]


@pytest.mark.parametrize("term", ["(1 | g)", "C(g)"])
def test_identifiers_that_floats_have_merged(term):
    with pytest.raises(cp.DataError, match="lost their last digits"):
        read_dataset(f"y ~ {term}", pd.DataFrame({"y": 1, "g": np.array(IDS, float)}))
    read_dataset(f"y ~ {term}", {"y": 1, "g": [1e16, 1e17, 2.5e18] * 2})

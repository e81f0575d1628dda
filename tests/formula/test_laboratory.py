"""Flagged results, MICs and titres, and the flags that a formula must not ignore."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import coarse_pp as cp
from coarse_pp.formula.reader import read_dataset
from tests.formula.test_meaning import NONDETECTS, estimates, field, observed, refusal

pytestmark = pytest.mark.filterwarnings("error")
MICS = [0.72827, 1.38186]


@pytest.mark.parametrize(
    ("name", "response", "wanted"),
    [
        ("remark_column", "flagged(nitrite, remark)", NONDETECTS),
        ("remark_column", "flagged(nitrite, remark == '<')", NONDETECTS),
        ("flag_as_limit", "flagged(lead, below)", NONDETECTS),
        ("flag_as_limit", "flagged(lead, below == 0, below=[False])", NONDETECTS),
        ("portal_blank_result", "flagged(result, condition, limit=limit)", NONDETECTS),
        ("mic_dilutions", "dilution(mic)", MICS),
        ("mic_dilutions", "dilution(combination)", MICS),
        ("mic_dilutions", "dilution(flagged(value, sign))", MICS),
        ("mic_dilutions", "flagged(dilution(value), sign)", MICS),
        ("mic_dilutions", "dilution(flagged(combination, sign))", MICS),
    ],
)
def test_exports_give_the_reference_estimates_from_every_kind_of_table(name, response, wanted):
    table = field(name)
    for each in (table, pl.from_pandas(table), dd.from_pandas(table, npartitions=5)):
        assert_allclose(estimates(response, each), wanted, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_any_spelling_of_the_flags_gives_the_sets_that_they_stand_for(seed):
    rng = np.random.default_rng(seed)
    words = {
        -1: ["<", "<=", "U", "uj", " ND ", "Not Detected", "U, J", "≤"],
        0: [None, "", "=", "==", "J", "e", "NA"],
        1: [">", ">="],
    }
    sides, values = rng.integers(-1, 2, 12), rng.lognormal(0, 3, 12)
    is_blank = (sides != 0) & (rng.random(12) < 0.5)
    table = {
        "y": np.where(is_blank, nan, values),
        "q": [words[side][rng.integers(len(words[side]))] for side in sides],
        "dl": np.where(is_blank, values, rng.choice([nan, 1e9], 12)),
    }
    wanted = [np.where(sides < 0, -inf, values), np.where(sides > 0, inf, values)]
    assert_array_equal(observed("flagged(y, q, limit=dl)", table).T, wanted)


@pytest.mark.parametrize(
    ("y", "q", "arguments", "wanted"),
    [
        (["<2", "ND", "3"], ["U", "U", ""], "limit=1", [[-inf, 2], [-inf, 1], [3, 3]]),
        ([0, 3], ["U", ""], "limit=0.5", [[-inf, 0.5], [3, 3]]),
        ([1, 2, 3], ["K", "L", "B"], "below='k', above=['L'], measured=['B']", None),
        ([1, 2, 3], [-1, 1, 0], "below=[-1], above=[1], measured=[0]", None),
        ([1, 2, 3], ["left", "right", "none"], "limit=None", None),
        ([1, 2], [1, 0], "above=[1]", [[1, inf], [2, 2]]),
        ([1, 2, 3], [True, False, None], "", [[-inf, 1], [2, 2], [3, 3]]),
        ([1, 2], ["N", "Y"], "below=['N']", [[-inf, 1], [2, 2]]),
        ([1, 2], [nan, nan], "", [[1, 1], [2, 2]]),
    ],
)
def test_options_of_flagged(y, q, arguments, wanted):
    found = observed(f"flagged(y, q, {arguments})", {"y": y, "q": q})
    assert_array_equal(found, wanted or [[-inf, 1], [2, inf], [3, 3]])


def test_signs_keep_their_strictness_for_counts():
    table = {"y": [3, 3, 3, 3], "q": ["<", "<=", ">", ">="]}
    wanted = [[0, 2], [0, 3], [4, inf], [3, inf]]
    assert_array_equal(observed("flagged(y, q)", table, counts=True), wanted)


def test_a_flag_that_is_listed_as_missing_leaves_its_row_out():
    table = {"y": [1, 2, 3, nan], "q": ["<", "R", "", ""]}
    dataset = read_dataset("flagged(y, q) ~ 1", table, missing="R")
    assert_array_equal(dataset.kept, [True, False, True, False])


@pytest.mark.parametrize(
    ("response", "table", "message"),
    [
        ("flagged(y, q)", {"y": [1, 2], "q": ["<", "R"]}, "row 1, q holds the unknown flag 'R'"),
        ("flagged(y, q)", {"y": [1, 2], "q": ["U, >", ""]}, "unknown flag"),
        ("flagged(y, q)", {"y": [1, 2], "q": [2, 0]}, "unknown flag"),
        ("flagged(y, q)", {"y": [nan, 2], "q": ["ND", ""]}, "row 0.*no limit= column"),
        ("flagged(y, q, limit=y)", {"y": [nan, 2], "q": ["ND", ""]}, "row 0.*limit is too"),
        ("flagged(y, q)", {"y": [">1", "2"], "q": ["<", ""]}, "row 0.*contradicts"),
        ("flagged(y, N_det)", {"y": [1, 2], "N_det": [False, True]}, r"add below=\[False\]"),
        ("flagged(y, q, below=q)", {"y": [1], "q": ["<"]}, "lists flags in quotes"),
        ("flagged(y, q, below='a', above='A')", {"y": [1], "q": ["<"]}, "two meanings"),
        ("log(flagged(y, q))", {"y": [1], "q": ["<"]}, "whole left side"),
        ("dilution(y, q)", {"y": [1], "q": ["<"]}, r"dilution\(flagged\(y, q\)\)"),
        ("dilution(titre(y))", {"y": [1]}, "same thing twice"),
        ("dilution(y, 1)", {"y": [1]}, "must be above 1"),
        ("dilution(y)", {"y": [1, 2, 4, 5]}, "row 3, y is 5, which is not in one series"),
        ("dilution(y)", {"y": [1, 0]}, "row 1, y is not above 0"),
        ("dilution(y)", {"y": ["1/2", "1/4", "1"]}, "not pairs of drugs"),
        ("dilution(y)", {"y": ["1:20", "1:40"]}, r"titre\(y\)"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(response, table, message):
    assert re.search(message, refusal(response, table))


@pytest.mark.parametrize(
    ("response", "cells", "wanted"),
    [
        ("dilution(y)", [0.12, 0.06, 0.015, 0.016], 2.0 ** np.add.outer([-3, -4, -6, -6], [-1, 0])),
        (
            "dilution(y)",
            ["<0.12", "≥ 32", ">16", "2-8"],
            [[-inf, 1 / 8], [16, inf], [16, inf], [1, 8]],
        ),
        ("dilution(y)", ["0.12/2.38", "4/76", ">4/76"], [[1 / 16, 1 / 8], [2, 4], [4, inf]]),
        ("dilution(y)", ["3.12", "100", ">150"], [[1.5625, 3.125], [50, 100], [150, inf]]),
        ("dilution(y)", [62.5, 1000], [[31.25, 62.5], [500, 1000]]),
        ("dilution(y)", ["0,5 mg/L", "2 mg/L"], [[0.25, 0.5], [1, 2]]),
        ("dilution(y, sqrt(2))", [0.19, 1.5, 12], 2 ** np.add.outer([-2.5, 0.5, 3.5], [-0.5, 0])),
        ("titre(y)", ["1:40", "1/80", "160", "1 : 1,280"], np.outer([40, 80, 160, 1280], [1, 2])),
        ("titre(y)", ["<1:10", "<=1:10", ">1:640"], [[-inf, 10], [-inf, 20], [640, inf]]),
        ("titer(y, factor=3)", [50, 450], [[50, 150], [450, 1350]]),
    ],
)
def test_dilutions(response, cells, wanted):
    assert_allclose(observed(response, {"y": cells}), wanted, rtol=1e-12)


def test_a_fit_to_mics_knows_its_bins_and_recovers_the_truth():
    truth = np.random.default_rng(0).lognormal(-1, 1.2, 4000)
    steps = 2.0 ** np.ceil(np.log2(truth))
    cells = np.select([steps <= 1 / 16, steps > 4], ["<=0.06", ">4"], [f"{s:.2g}" for s in steps])
    fit = cp.fit("dilution(mic) ~ 1", {"mic": cells}, family="lognormal", method="mle")
    table = fit.summary()
    assert (abs(table["estimate"] - [-1, 1.2]) < 3 * table["std_error"]).all()
    assert_array_equal(fit.dataset.rule.edges, 2.0 ** np.arange(-4, 3))


@pytest.mark.parametrize(
    ("name", "response", "options", "wanted"),
    [
        ("remark_column", "nitrite", {}, NONDETECTS),
        ("remark_column", "censored(nitrite, lower=0.5)", {}, NONDETECTS),
        ("portal_blank_result", "result", {"nondetect": "limit"}, NONDETECTS),
        ("flag_as_limit", "lead", {}, NONDETECTS),
        ("mic_dilutions", "dilution(value)", {}, MICS),
    ],
)
def test_ignored_flags_stop_the_fit_and_the_advice_is_right(name, response, options, wanted):
    table = field(name).filter(regex="^(?!d_lead|mic$|combination)")
    for each in (table, pl.from_pandas(table), dd.from_pandas(table, npartitions=3)):
        with pytest.raises(cp.DataError, match="would ignore that") as caught:
            cp.fit(f"{response} ~ 1", each, family="lognormal", method="mle", **options)
        advised = re.search(r"Write the response (.*?)\. If", str(caught.value))[1]
        assert_allclose(estimates(advised, table), wanted, atol=1e-5)


def test_flags_that_only_a_later_partition_holds_stop_the_fit():
    table = field("remark_column").sort_values("remark", na_position="first").reset_index(drop=True)
    with pytest.raises(cp.DataError, match="flagged"):
        estimates("nitrite", dd.from_pandas(table, npartitions=3))


@pytest.mark.parametrize(
    "names", [("remark", "nitrite"), ("r00613", "p00613"), ("NO2 Qual", "NO2")]
)
def test_flags_stop_only_the_fit_of_their_own_column(names):
    table = field("remark_column").set_axis(["day", *names], axis=1)
    table.insert(1, "depth", np.random.default_rng(1).lognormal(size=len(table)))
    assert len(observed("depth", table)) == len(table)
    assert "flagged(" in refusal(f"`{names[1]}`", table)
    assert len(observed(f"interval(`{names[1]}`, `{names[1]}`)", table)) == len(table)


def test_columns_that_only_resemble_flags_stop_nothing():
    rng = np.random.default_rng(2)
    y = rng.normal(size=60)
    table = {
        "y": y,
        "sex": rng.choice(["M", "F", "U"], 60),
        "state": rng.choice(["ND", "SD", "MN"], 60),
        "swab": rng.choice(["Detected", "Not detected"], 60),
        "censored": y < -0.5,
        "copper": rng.choice(["<1", "ND", "ND", "2.5"], 60),
    }
    assert len(observed("y", table)) == 60
    assert_allclose(estimates("dilution(mic)", field("mic_dilutions")), MICS, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "marks", "side", "argument"),
    [("detect_flag", ["Y", "N"], -1, "below=['N']"), ("censored", [0, 1], 1, "above=[1]")],
)
def test_the_advice_gives_truth_values_their_direction(name, marks, side, argument):
    y = np.minimum(side * np.random.default_rng(3).normal(size=40), 0.5)
    table = pd.DataFrame({"y": side * y, name: np.take(marks, (y == 0.5).astype(int))})
    assert f"flagged(y, {name}, {argument})" in refusal("y", table)


def test_the_advice_names_the_flags_of_the_right_result():
    first = field("remark_column")
    second = first[::-1].set_axis(first.index).add_suffix("2")
    table = first.join(second)
    assert "flagged(nitrite, remark)" in refusal("nitrite", table)
    assert "flagged(nitrite2, remark2)" in refusal("nitrite2", table)
    assert len(observed("isolate", field("mic_dilutions"))) == 30


def test_flags_that_are_named_for_their_result_need_no_pile():
    y = np.random.default_rng(4).lognormal(size=30)
    table = pd.DataFrame({"N_conc": y, "N_det": y > 0.5})
    assert "flagged(N_conc, N_det, below=[False])" in refusal("N_conc", table)
    status = np.where(y > 0.5, "", "VL run, not detected")
    table = pd.DataFrame({"VL": np.where(y > 0.5, y, nan), "VL_status": status})
    assert "limit=..., below=['VL run, not detected'])" in refusal("VL", table)


def test_a_limit_that_no_row_needs_may_be_a_word():
    table = {"y": [1, nan], "q": ["", "ND"], "dl": ["UNKNOWN", "0.5"]}
    assert_array_equal(observed("flagged(y, q, limit=dl)", table), [[1, 1], [-inf, 0.5]])


def test_the_letter_case_of_a_header_changes_nothing():
    table = field("remark_column").assign(well=np.arange(24) % 4)
    loud = table.rename(columns=lambda name: f"{name.upper()} ")
    for each in (loud, pl.from_pandas(loud), dd.from_pandas(loud, npartitions=2)):
        assert_allclose(estimates("flagged(nitrite, remark)", each), NONDETECTS, atol=1e-5)
    assert "flagged(nitrite, `REMARK `)" in refusal("nitrite", loud)
    dataset = read_dataset("flagged(nitrite, remark) ~ . + (1 | well)", loud)
    assert dataset.mean.names == ["Intercept", "DAY "]
    assert_array_equal(dataset.groups[0].apply(loud).index, table.well)
    assert "2 columns named 'ph'" in refusal("ph", {"PH": [1], "pH": [2]})


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("positive", "below=[False]"),
        ("uncensored", "below=[False]"),
        ("above_LOD", "below=[False]"),
        ("above_uloq", "above=[True]"),
        ("right_censored", "above=[True]"),
    ],
)
def test_true_is_not_below_where_the_name_says_otherwise(name, advice):
    table = {"y": [1.0, 2.0, 3.0], name: [True, False, True]}
    assert f"If so, add {advice}" in refusal(f"flagged(y, {name})", table)


def test_indicators_and_groups_are_not_flags():
    rng = np.random.default_rng(4)
    income, is_ill = rng.lognormal(size=60), rng.random(60) < 0.3
    table = {
        "income": income,
        "income_below_poverty": income < 0.6,
        "income_imputed_flag": rng.integers(2, size=60),
    }
    assert len(observed("income", table)) == 60
    assert "flagged(" in refusal("income", table | {"income_below_limit": income < 0.6})
    table = {
        "symptoms": rng.poisson(np.where(is_ill, 8, 0.3)),
        "swab": np.where(is_ill, "positive", "negative"),
    }
    assert len(observed("symptoms", table)) == 60


@pytest.mark.parametrize("name", ["d_lead", "D_Lead"])
def test_a_proucl_flag_is_1_for_detected(name):
    table = field("flag_as_limit").drop(columns="below").rename(columns={"d_lead": name})
    assert_allclose(estimates(f"flagged(lead, {name})", table), NONDETECTS, atol=1e-5)
    assert f"flagged(lead, {name}, below=[0])" in refusal("lead", table)
    is_below = np.isinf(observed(f"flagged(lead, {name}, below=[1])", table)[:, 0])
    assert_array_equal(is_below, table[name])
    assert "If so, add below=[0]" in refusal(f"flagged(y, {name})", table.assign(y=table.lead))
    assert len(observed("zinc", table.assign(zinc=table.lead))) == len(table)


def test_a_proucl_flag_needs_no_pile_but_a_dummy_variable_is_no_flag():
    y = np.arange(1.0, 41)
    assert "flagged(y, d_y" in refusal("y", {"y": y, "d_y": 1 * (y % 7 > 0)})
    for values, dummy in [(y, y > 20), (y * (y > 9), y > 9), (y, np.sin(y)), (y, y > 0)]:
        assert len(observed("y", {"y": values, "d_y": 1 * dummy})) == 40
    assert observed("flagged(y, d_cens)", {"y": [1, 2], "d_cens": [1, 0]})[0, 0] == -inf


def test_a_dummy_variable_may_split_a_few_whole_numbers_or_mark_the_small_ones():
    y = np.arange(40) % 10
    for values, dummy in [(y + 8, y > 4), (y, y > 1), (y + 0.5, y < 5), (y % 2, y == 1)]:
        assert len(observed("y", {"y": values, "d_y": 1 * dummy})) == 40
    assert "flagged(y, d_y" in refusal("y", {"y": y.clip(1, None), "d_y": 1 * (y > 2)})


def test_a_mic_may_be_followed_by_its_interpretation():
    found = observed("dilution(mic)", {"mic": ["<=1 S", "4 S", "8/4 (I)", ">16 R"]})
    assert_allclose(found, [[-np.inf, 1], [2, 4], [4, 8], [16, np.inf]])


def test_a_nondetect_stored_as_0_is_told_to_name_its_limit():
    data = {"v": [0, 1, 2, 3], "q": ["<", "", "", ""]}
    with pytest.raises(cp.DataError, match=r"In row 0, v is 0 or less.*qualifier, limit="):
        cp.fit("flagged(v, q) ~ 1", data, family="lognormal", method="mle")

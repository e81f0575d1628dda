from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

from coarse_pp import DataError, Intervals, fit
from coarse_pp.data.parsing import exact_numbers
from coarse_pp.data.spellings import flag_meaning
from coarse_pp.data.tables import read_table

pytestmark = pytest.mark.filterwarnings("error")
FIELD = Path(__file__).parents[1] / "reference" / "field"


def parsed(cells, **options):
    return np.asarray(Intervals.parse(cells, **options)).tolist()


SPELLINGS = {
    (-inf, 0.05): ["<0.05", "< .05", "<0,05", "<5E-2", "ND (<0.05)", "<0.05 µg/m³", "\uff1c0.05"],
    (-inf, 2): ["≤ 2", "<=2", "2 or less", "up to 2", "less than 2 years", "(-Inf,2]", "(-∞, 2]"],
    (-inf, 2600): ["Under 2,600", "less than £2,600", "<2\u202f600", "<2.6k", "<2'600 CHF"],
    (65, inf): ["65+", "65 + years", "65 years and over", ">65", "at least 65", "65 or older"],
    (10, 20): ["10-20", "10 \u2013 20", "10\u201420%", "10%-20%", "(10, 20]", "[10;20[", "10-20m"],
    (1, 2): [
        "between 1 and 2",
        "1 to under 2",
        ">1-2",
        "1-<2",
        "1.-2.",
        "1 < x ≤ 2",
        "(1,2]",
        "1..2",
    ],
    (1e4, 2e4): ["10\u201320k", "$10k-$20k", "$10,000-20k", "(1e+04,2e+04]", "10 to 20 thousand"],
    (1e6, 2.5e6): ["$1-2.5m", "1-2.5 million", "1.000.000-2.500.000 €", "1000k-2.5m"],
    (500, 1500): ["500-1,500", "500-1.500", "500-1.5k", "over 500 but less than 1,500"],
    (-5, -2): ["-5 to -2", "\u22125\u2013\u22122", "-5--2", "-5 - -2", "-$5 to $-2", "[-5,-2]"],
    (1200, 1200): ["1.2 x 10^3", "1.2×10³", "1.2E+03 copies/mL", "1.2 E+03", "1.2*10**3", "1200 J"],
    (0.001, 0.001): ["10^-3", "10⁻³", "1 x 10^(-3)", "1x10E-3"],
    (1000, 2000): ["1-2 x 10^3", "10³ - 2×10³ CFU/100 mL", "1-2 thousand", "Rs. 1000 to 2000"],
    (-inf, 20): [
        "<20 detected",
        "Detected, <20",
        "(<20)",
        "20 ND",
        "20 UJ",
        "<20 U",
        "<20.",
        "<LOQ (20)",
    ],
    (300, inf): ["TNTC (>300)", "GT 300", "300 y más", "G. More than 300", "(07) 300 or more"],
    (18, 24): ["Aged 18 to 24", "18-24 years old", "18 bis 24 Jahre", "de 18 a 24 años"],
    (6e4, 8e4): ["60-80,000", "60-80 000", "$60-$80,000", "60-80.000", "60-80000", "60k-80,000"],
    (5e5, 1.2e6): ["₹5,00,000-12,00,000", "5-12 lakhs", "$0.5-1.2MM"],
    (8, inf): ["eight or more", "more than eight years of age"],
    (25000, 49999): ["$25,000 to $49,999"],
    (36400, inf): ["36,400 or more"],
    (1.5, 1.5): [" 1.5", "1,5", "=1.5", "1.5 mg/L", "$1.50", "15e-1", 1.5],
    (-inf, inf): ["", "NA", None, np.nan],
}


@pytest.mark.parametrize(
    ("cell", "ends"), [(cell, ends) for ends, cells in SPELLINGS.items() for cell in cells]
)
def test_spellings_in_any_letter_case(cell, ends):
    assert parsed([cell, cell.upper() if isinstance(cell, str) else cell]) == [list(ends)] * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "ND"], "row 1, .*'ND'.*nondetect="),
        (["1", "<LOD"], "nondetect="),
        (["1", "Refused"], r"row 1, .*missing=\['Refused'\]"),
        (["<1,500", "2,250"], "decimal="),
        (["1.000-2.000 €"], "decimal="),
        (["<0.5", "0,7"], "different decimal marks"),
        (["10-19", "20-29"], "'10-19' in row 0 and .*'20-29' in row 1 .*gaps='floor'"),
        (["$1,500-$900"], "lower end is above"),
        (["20-10"], "lower end is above"),
        (["(2, 2]"], "no value"),
        (["6 months", "1-2 years"], "different units"),
        (["$5", "€5"], "different units"),
        (["0.05 Q", "0.3"], "every cell or on none"),
        (["5%", "0.3"], "every cell or on none"),
        (["2m", "500000"], "every cell or on none"),
        (["5-Jan"], "date"),
        ([pd.Timestamp("2020-01-05")], "date"),
        *(
            ([cell], "not a number or a range")
            for cell in [
                "5 or so",
                "10 max",
                "(1,500)",
                "1/2",
                "2³",
                "1.2.3",
                "ND-5",
                "1 a" + " / a" * 48 + "!",
                "1 2",
                "5±1",
            ]
        ),
    ],
)
def test_doubtful_cells_are_named(cells, message):
    with pytest.raises(DataError, match=message):
        Intervals.parse(cells)


def test_options_settle_doubts():
    assert parsed(["nd", "BDL", "3"], nondetect=[1, 2, None]) == [[-inf, 1], [-inf, 2], [3, 3]]
    assert parsed([" REFUSED", -99.0, 2], missing=["Refused", -99]) == [[-inf, inf]] * 2 + [[2, 2]]
    assert parsed(["<1,500"], decimal=",") == parsed(["<1,500", "0,5"])[:1] == [[-inf, 1.5]]
    assert parsed(["<1,500"], decimal=".") == parsed(["<1,500", "0.5"])[:1] == [[-inf, 1500]]


@pytest.mark.parametrize(
    ("cells", "gaps", "edges"),
    [
        (["<10", "10-19", "20-29", "30+"], "floor", [10, 20, 30]),
        (["≤9", "10-19", "20-29", ">29"], "floor", [10, 20, 30]),
        (["<10", "10-19", "20-29", "30+"], "round", [9.5, 19.5, 29.5]),
        (["<0.5", "0.5-0.7", "0.8-0.9", "1.0+"], "floor", [0.5, 0.8, 1]),
        (["<10k", "10-19k", "20-29k", "30k+"], "floor", [1e4, 2e4, 3e4]),
        (["<10", "10-20", "20-30", "30+"], "floor", [10, 20, 30]),
        (["$9,999 or less", "$10,000-$19,999", "$20,000+"], None, [1e4, 2e4]),
        (["up to 10,000", "10,001-20,000", "20,001+"], None, [1e4, 2e4]),
    ],
)
def test_gaps_are_closed(cells, gaps, edges):
    assert_array_equal(parsed(cells, gaps=gaps), np.c_[[-inf, *edges], [*edges, inf]])


def test_gaps_may_be_kept():
    assert parsed(["10-19", "20-29"], gaps="keep") == [[10, 19], [20, 29]]


def test_counts_keep_which_ends_are_included_through_slices():
    found = Intervals.parse(
        ["x", "<3", "≤3", "10+", ">10", "(1, 4)", "7"], missing="x", gaps="keep"
    )
    expected = [[0, 2], [0, 3], [10, inf], [11, inf], [2, 3], [7, 7]]
    assert_array_equal(found[1:].as_counts(), expected)
    assert parsed(["1-2", "3-5"], counts=True) == [[1, 2], [3, 5]]


def test_pandas_intervals_and_polars_columns():
    bins = pd.cut(pd.Series([1, 7, None]), [0, 5, 10], right=False)
    for column in (bins, bins.astype("interval"), bins.astype(object), bins.array):
        assert parsed(column, counts=True) == [[0, 4], [5, 9], [0, inf]]
    assert parsed(pl.Series(["<5", "5+", None], dtype=pl.Categorical)) == [
        [-inf, 5],
        [5, inf],
        [-inf, inf],
    ]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True),
    st.sampled_from(["{}-{}", "{} to {}", "({}, {}]", "[{},{}]", "{} \u2013 {} mg"]),
)
def test_written_ranges_come_back_exactly(ends, form):
    assert parsed([form.format(*sorted(ends))], decimal=".") == [sorted(ends)]


@given(st.lists(st.text("0123456789.,-<>=+ek$%([]) inf", max_size=8), max_size=3))
def test_any_text_is_read_or_refused(cells):
    try:
        assert len(Intervals.parse(cells)) == len(cells)
    except DataError:
        return


@pytest.mark.parametrize(
    ("name", "formula", "options", "expected"),
    [
        ("shared_thousands", "pay ~ 1", {}, [10.72817, 0.74241]),
        ("negative_word", "copies ~ 1", {"nondetect": 50}, [4.38688, 1.74034]),
    ],
)
def test_files_give_the_clean_files_estimates(name, formula, options, expected):
    table = read_table(FIELD / f"{name}.csv")
    found = fit(formula, table, family="lognormal", method="mle", **options)
    assert_allclose(found.summary(intervals="wald")["estimate"], expected, atol=1e-5)


def test_a_top_band_that_lost_its_plus_is_refused():
    with pytest.raises(DataError, match=r"'120000', but its other cells are bands.*120000\+"):
        fit("income ~ 1", read_table(FIELD / "top_band_lost_plus.csv"), method="mle")


@pytest.mark.parametrize(
    ("cells", "starts"),
    [
        (["0-10,000", "500-1,500", "1,500-3,000"], [0, 500, 1500]),
        (["$0", "$1-9,999", "$10,000-19,999"], [0, 1, 1e4]),
        (["$1 - $5,000", "$5,001 - $10,000"], [1, 5001]),
        (["<$10", "$10-20,000", "$20,000+"], [-inf, 10, 2e4]),
        (["£5-9,999", "£10-14,999", "£15-49,999"], [5e3, 1e4, 15e3]),
        (["under 1,000", "1-2,000", "2-10,000"], [-inf, 1e3, 2e3]),
        (["$0", "$1-10k", "$10-20k"], [0, 1, 1e4]),
        (["$250-500k", "$500-1m", "$1-2 million"], [25e4, 5e5, 1e6]),
        (["3-9000", "100-250", "200-2000"], [3, 100, 200]),
    ],
)
def test_other_bands_decide_whether_thousands_are_shared(cells, starts):
    assert Intervals.parse(cells, gaps="keep").lower.tolist() == starts
    assert Intervals.parse(cells[::-1], gaps="keep").lower.tolist() == starts[::-1]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["-18", "18-30", "30-"], {}, [[-inf, 18], [18, 30], [30, inf]]),
        ([-17, "18-29", "30-"], {"gaps": "floor"}, [[-inf, 18], [18, 30], [30, inf]]),
        (["5-", "5-10", "10+"], {}, [[-inf, 5], [5, 10], [10, inf]]),
        (["1.2", "3", "5-"], {}, [[1.2, 1.2], [3, 3], [5, inf]]),
        (["-5", "2", "5-10"], {}, [[-5, -5], [2, 2], [5, 10]]),
        (
            ["<20", "20s", "30's", "40s+"],
            {"gaps": "floor"},
            [[-inf, 20], [20, 30], [30, 40], [40, inf]],
        ),
        (["one", "Two", "three or more"], {}, [[1, 1], [2, 2], [3, inf]]),
        (["0.5 J U", "0.7 J"], {}, [[-inf, 0.5], [0.7, 0.7]]),
        (["20s", "35s"], {}, [[20, 20], [35, 35]]),
        (["20 s", "30 s"], {}, [[20, 20], [30, 30]]),
        (["10", "11", "12-17"], {"gaps": "floor"}, [[10, 11], [11, 12], [12, 18]]),
        (
            ["0.5", "34", "0-9", "10-19"],
            {"gaps": "floor"},
            [[0.5, 0.5], [34, 35], [0, 10], [10, 20]],
        ),
        (["88", "89", ">89"], {"gaps": "floor"}, [[88, 89], [89, 90], [90, inf]]),
        (["2", "3-5", "6+"], {"gaps": "round"}, [[1.5, 2.5], [2.5, 5.5], [5.5, inf]]),
        (
            ["7.3", "12", "0-9", "10-19"],
            {"gaps": "floor"},
            [[7.3, 7.3], [12, 12], [0, 10], [10, 20]],
        ),
        (["0", "1", "2-3", "4-6", "7"], {"counts": True}, [[0, 0], [1, 1], [2, 3], [4, 6], [7, 7]]),
        (["0-50%", "50-99%", "100%"], {}, [[0, 50], [50, 99], [100, 100]]),
        (["0-10", "10-20", "=20"], {}, [[0, 10], [10, 20], [20, 20]]),
        (["0-10", "10-20", "20", "13.5"], {}, [[0, 10], [10, 20], [20, 20], [13.5, 13.5]]),
        (["0.5 U", "1U", "0.7"], {}, [[-inf, 0.5], [-inf, 1], [0.7, 0.7]]),
        (["0.5 U mg/L", "0.7 mg/L J"], {}, [[-inf, 0.5], [0.7, 0.7]]),
        (["5 U", "10-20 U"], {}, [[5, 5], [10, 20]]),
        (["5 U/L", "7 U/L"], {}, [[5, 5], [7, 7]]),
        (["<40 copies/ ml", "52 cp/mL", "60"], {}, [[-inf, 40], [52, 52], [60, 60]]),
    ],
)
def test_a_cell_is_read_beside_the_others(cells, options, expected):
    assert parsed(cells, **options) == expected


@pytest.mark.parametrize(
    "word", ["negative", "Neg", "TND", "Target Not Detected", "< LDL copies/ml", "<MRL", "(ND)"]
)
def test_words_for_a_nondetect(word):
    assert parsed([word, "70"], nondetect=50) == [[-inf, 50], [70, 70]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["negative", "3"], "nondetect="),
        (["TNTC", "3"], "above a limit"),
        (["trace", "Refused"], "holds 'trace', which is not a number"),
        (["negative 5"], "not a number"),
        (["0.5 U", "1 U"], "unit or mark a nondetect"),
        (["20s", "30s"], "decades or seconds"),
        (["5-", "3", "8"], "5 or more, 5 or less, or minus 5"),
        (["5-50,000"], "start at 5 or at 5,000"),
        (["18-24", "25-64", "65"], r"65\+"),
        (["20000", "20000-40000", "40000-60000"], "<20000"),
        (["<20k", "20-50k", "50000", "-99"], r"50000\+"),
        (["-9", "10-20", "20-30"], "other cells are bands"),
        (["1:40", "<1:10"], r"titre\(y\)"),
        (["1/19", "8/4", "<=0.5/0.25"], r"dilution\(y\)"),
        (["2.1 log copies/mL", "5000"], "every cell or on none"),
    ],
)
def test_advice_never_drops_what_may_be_a_bound(cells, message):
    with pytest.raises(DataError, match=message) as caught:
        Intervals.parse(pd.Series(cells, name="y"))
    assert "missing" not in str(caught.value)


def test_missing_is_advised_only_for_no_answer():
    with pytest.raises(DataError, match=r"missing=\['Not sure/Refused', 'Prefer not to say'\]"):
        Intervals.parse(["Not sure/Refused", "trace", "Prefer not to say", "5"])
    with pytest.raises(DataError, match=r"missing=\[999\]"):
        Intervals.parse(["0-10", "10-20", "999", "999"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$10,000", "$2.5k", None, 3, "NA"], [1e4, 2500, np.nan, 3, np.nan]),
        (["5%", "-12.5 %"], [5, -12.5]),
        (["12 mg/L", "1.2 x 10^3", "1,200", "inf"], [12, 1200, 1200, inf]),
        (["10mg", "20 mg"], [10, 20]),
    ],
)
def test_exact_amounts(cells, expected):
    assert_array_equal(exact_numbers(pd.Series(cells, name="x")), expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *(
            (cell, "is not a number")
            for cell in ["1st", "2nd", "2a", "3B", "10A", "4J", "two", "rs12", "1:2"]
        ),
        *((cell, "a bound or a range") for cell in ["<5", "1-2", "ND", "5 U", "5-", "65+"]),
    ],
)
def test_what_is_not_an_exact_amount_is_named(cell, message):
    with pytest.raises(DataError, match=f"row 1, x holds .*{message}"):
        exact_numbers(pd.Series(["1", cell], name="x"))


@pytest.mark.parametrize(
    ("sign", "flags"),
    [
        (
            "<",
            ["<", "u", "UJ", "Not  Detected", "<LOD", "LT", "Present Below Quantification Limit"],
        ),
        ("<=", ["≤", "'<='", "LE"]),
        (">", ["GT", "TNTC", "Present Above Quantification Limit", ">ULOQ", "greaterThan"]),
        (">=", ["≥", ">="]),
        ("=", ["", " ", "==", "J", "J-", "E", "Detected", "Detected and Quantified"]),
        (None, ["R", "L", "*", "Not Reported", "0", "true"]),
    ],
)
def test_qualifiers(sign, flags):
    assert [flag_meaning(flag) for flag in flags] == [sign] * len(flags)


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.2f}%", "{:.2f} mg/m³", "{:.2f} J", "Rs.{:.2f}"])
def test_long_columns_of_amounts_that_all_differ(form):
    values = np.random.default_rng(0).normal(1000, 2000, 500).round(2)
    cells = [form.format(value) for value in values]
    assert_array_equal(exact_numbers(pd.Series(cells, name="x")), values)
    with pytest.raises(DataError, match="row 500"):
        Intervals.parse([*cells, form.format(1.25).replace("1.25", "1.2.5")])

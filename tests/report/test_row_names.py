"""What is handed on names no row by its label."""

import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coarse_pp as cp
from coarse_pp import cli
from coarse_pp.errors import name_rows
from coarse_pp.report.page import render_report
from coarse_pp.results.row_names import RowNames

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")


def patients(index):
    """Row 2 lacks x, row 5 is an outlier, and rows 10 and 11 are a level that is all censored."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=30), "y": 3 + rng.normal(size=30), "arm": "a"})
    table.loc[2, "x"], table.loc[5, ["x", "y"]] = np.nan, [9, 30]
    table.loc[10:11, ["arm", "y"]] = "b", 0
    return table.assign(vote=["yes", "no", "yes|no"] * 10).set_axis(index)


def everything_in(html):
    pictures = re.findall(r"base64,([\w+/=]+)", html)
    drawn = [b64decode(each).decode(errors="ignore") for each in pictures]
    return re.sub(r"base64,[\w+/=]+", "", html) + "".join(re.findall(r">[^<]+<", "".join(drawn)))


def censored_fit(table):
    options = {"family": "normal", "method": "map", "draws": 200, "seed": 1}
    return cp.fit("censored(y, lower=0) ~ x + arm", table, **options)


def test_the_report_of_a_saved_fit_has_positions_for_labels(tmp_path):
    fit = censored_fit(patients([f"O'Secret, {at} and son" for at in range(30)]))
    assert "O'Secret, 2 and son" in fit.problems[0]
    fit.save(tmp_path / "fit.nc")
    assert cli.main(["report", str(tmp_path / "fit.nc"), "--output", str(tmp_path / "a.html")]) == 0
    text = everything_in((tmp_path / "a.html").read_text())
    assert "Secret" not in text
    assert "x is missing (row 2)" in text and "rows 10 and 11 are all" in text
    assert re.search(r"unreliable at rows? ([\d, and]+ )?5\b", text)


def test_labels_that_look_like_positions_are_replaced_once():
    def verdict(index):
        return render_report(censored_fit(patients(index))).partition("</section>")[0]

    assert verdict(np.arange(30)[::-1]) == verdict(pd.RangeIndex(30))


def test_the_report_of_a_fit_of_labels_has_none_of_the_index():
    table = patients([f"Secret {at}" for at in range(30)])
    text = everything_in(render_report(cp.fit("labels(vote) ~ x", table, method="map", draws=200)))
    assert "Secret" not in text and "(row 2)" in text


@given(
    st.lists(st.text("ab, (.)1-", min_size=1, max_size=5), min_size=1, max_size=9, unique=True),
    st.integers(1, 511),
)
def test_any_labels_become_the_positions(texts, bits):
    labels = pd.Index([f"<{text}>" for text in texts])
    chosen = (bits | 1) >> np.arange(len(labels)) & 1 == 1
    sentence = "In {0}, 3 of 9 rows were left out ({0})."
    rename = RowNames(labels, pd.RangeIndex(len(labels)))
    assert rename(sentence.format(name_rows(chosen, labels))) == sentence.format(name_rows(chosen))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([7, 1, 12, 2, 120, 0, 3]),
        pd.date_range("2020-01-01", periods=7, tz="UTC"),
        pd.date_range("2020-01-01", periods=7),
        pd.MultiIndex.from_product([["Ann"], range(7)]),
        pd.Index([1.5, 1, 1.25, np.nan, -2, 4, 5]),
    ],
)
def test_every_type_of_index(labels):
    chosen = np.ones(7, bool)
    assert RowNames(labels, pd.RangeIndex(7))(name_rows(chosen, labels)) == name_rows(chosen)


def test_a_repeated_label_cannot_be_placed():
    rename = RowNames(pd.Index(["Ann", "Bob", "Ann"]), pd.RangeIndex(3))
    assert rename("In rows Bob and Ann, and row Bob.") == "In some rows, and row 1."

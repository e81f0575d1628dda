from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.data.counts import count_boxes, count_lines
from coarse_pp.report.page import render_report

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
TABLE = pd.DataFrame(
    {
        "y": ["1.5", "2.5", "<1", "0-2", ">4", "2-3", "3"],
        "pet": ["cat", "dog", "rat", "cat|dog", "cat|dog|rat", "dog|rat", "cat"],
        "n": [1, 2, 4, 8, 16, 1000, 0],
    }
)
SAVED = sorted((Path(__file__).parents[1] / "storage").glob("format_*/*.nc"))


@pytest.mark.parametrize(
    ("family", "counts"),
    [
        ("normal", "3 exact, 4 below a limit, 16 above a limit, 1,008 between limits"),
        ("lognormal", "3 exact, 12 below a limit, 16 above a limit, 1,000 between limits"),
    ],
)
def test_a_regression_counts_a_row_as_often_as_its_weight(family, counts):
    fit = cp.fit("y ~ 1", TABLE, family=family, method="mle", weights="n")
    assert f"\nValues: {counts}.\n" in repr(fit)
    assert f"Values: {counts}." in fit._repr_html_()


def test_the_report_says_how_flags_dilutions_and_dates_were_read():
    table = pd.read_csv(Path(__file__).parents[1] / "reference/field/mic_dilutions.csv")
    table["day"] = pd.date_range("2021-01-05", periods=len(table))
    fit = cp.fit("dilution(flagged(value, sign)) ~ day", table, family="lognormal", method="mle")
    page = render_report(fit)
    assert "Values: 0 exact, 4 below a limit, 2 above a limit, 24 between limits." in page
    for words in ["Flags.", "A MIC is the first step", "days since 2021-01-05", "each day"]:
        assert words in page
    assert "A titre" not in page


def test_labels_are_single_in_a_set_or_unknown():
    fit = cp.fit("labels(pet) ~ 1", TABLE, method="mle", weights="n")
    line = "Values: 7 exact, 1,008 in a set of labels, 16 unknown."
    assert line in repr(fit)
    assert line in render_report(fit)


def test_each_outcome_of_a_box_has_a_line_until_there_are_many():
    lower, upper = (
        np.array([[1, np.nan], [np.nan, 0], [0, np.nan]]),
        [[1, 2], [np.nan, 1], [np.nan, 2]],
    )
    weights = np.array([1, 2, 4.5])
    assert count_lines(count_boxes(cp.Boxes(lower, upper), weights, ["a", "b"])) == [
        "Values of outcome a: 1 exact, 0 below a limit, 4.5 above a limit, 0 between limits, "
        "2 unknown.",
        "Values of outcome b: 0 exact, 5.5 below a limit, 0 above a limit, 2 between limits.",
    ]
    wide = cp.Boxes(np.tile(lower, 5), np.tile(upper, 5))
    [line] = count_lines(count_boxes(wide, weights, list("abcdefghij")))
    assert line.startswith("Values of all 10 outcomes: 5 exact, 27.5 below a limit, 22.5 above")


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_fits_saved_by_earlier_releases_count_every_row(path):
    fit = cp.load(path)
    # An old fit to a Dask DataFrame has neither its rows nor their counts.
    assert ("\nValues" in repr(fit)) == (path.stem != "distributed")
    for counts in fit._counts().values():
        assert sum(counts.values()) == pytest.approx(fit._weights.sum())

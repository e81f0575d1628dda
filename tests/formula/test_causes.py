"""Reading ``cause=`` in a response."""

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.formula.reader import read_dataset


def read(cells, events=None, **options):
    events = [1] * len(cells) if events is None else events
    table = pd.DataFrame({"t": 1.0 + np.arange(len(cells)), "e": events, "mode": cells})
    return read_dataset("surv(t, e, cause=mode) ~ 1", table, **options)


def sets(dataset):
    causes = np.array(dataset.observed.causes, object)
    return ["|".join(map(str, causes[each])) for each in dataset.observed.cells.T]


@pytest.mark.parametrize(
    "cells",
    [
        ["wear", "seal", "wear|seal", "wear", "seal", None],
        ["wear", "seal", " WEAR | Seal ", "wear ", "seal", "censored"],
        [["wear"], "seal", {"wear", "seal"}, "wear", ("seal",), ""],
        pd.Categorical(["wear", "seal", "seal|wear|", "wear", "seal", "other"]),
    ],
)
def test_spellings_of_one_table(cells):
    found = read(cells, [1, 1, 1, 1, 1, 0])
    assert sets(found) == ["wear", "seal", "seal|wear", "wear", "seal", "seal|wear"]
    assert found.notes == []
    assert found.kept.all()


@pytest.mark.parametrize(
    "codes", [[10, 2, 0], [10.0, 2.0, np.nan], ["10", "02", "0"], [10, "2.0", 0]]
)
def test_codes_are_numbers(codes):
    assert read(codes, [1, 1, 0]).observed.causes == [2, 10]


def test_one_column_of_status():
    table = {"t": [1, 2, 3], "status": [2, 0, 1]}
    assert sets(read_dataset("surv(t, status != 0, cause=status) ~ .", table)) == ["2", "1|2", "1"]
    with pytest.raises(cp.DataError, match=r"status != \.\.\."):
        read_dataset("surv(t, status, cause=status) ~ 1", table)


@pytest.mark.parametrize("blank", [None, " ", "Unknown", "?", "99"])
def test_an_event_with_no_cause_may_have_any(blank):
    found = read(["a", "b", "c", blank], missing="99")
    assert sets(found) == ["a", "b", "c", "a|b|c"]
    assert "names no cause for the event in row 3" in found.notes[0]


def test_a_window_does_not_turn_a_censored_cell_into_a_cause():
    found = read(["a", "b", "lost to follow-up"], [1, 1, 0], truncation=(None, 9))
    assert sets(found) == ["a", "b", "a|b"]


def test_intervals_and_periods():
    table = {"age_lo": [0, 1, 2], "age_hi": [1, 3, None], "e": [1, 1, 0], "why": ["a", "b", "c"]}
    found = read_dataset("interval(age_lo, age_hi, cause=why) ~ 1", table)
    assert (sets(found), found.outcome) == (["a", "b", "a|b"], "age")
    found = read_dataset("surv(age_lo, age_lo + 1, e, cause=why) ~ 1", table)
    assert (sets(found), found.window.lower.tolist()) == (["a", "b", "a|b"], [0, 1, 2])


@pytest.mark.parametrize(
    ("cells", "events", "message"),
    [
        (["a", "b", "a, b"], None, "In row 2, .* several causes"),
        (["a", "b", "Censored"], None, "In row 2, .* means no event"),
        ([1, 0, 0], [1, 1, 0], "In row 1, .* means no event"),
        (list(range(1, 22)), None, "21 causes, and the limit is 20"),
    ],
)
def test_mistakes(cells, events, message):
    with pytest.raises(cp.DataError, match=message):
        read(cells, events)


def test_no_cause_at_all():
    with pytest.raises(cp.NoEstimateError, match="No event has a cause"):
        read([None, "a"], [1, 0])

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose

from coarse_pp.errors import DataError
from coarse_pp.formula.reader import read_dataset, read_outcome

pytestmark = pytest.mark.filterwarnings("error")


def observed(response, **columns):
    frame = pd.DataFrame(columns)
    return np.asarray(read_dataset(f"{response} ~ 1", frame.set_axis(frame.index + 10)).observed)


def test_a_missing_end_is_open_and_two_are_a_missing_row():
    data = {"age_low": [nan, 1, nan, 2], "age_high": [1, nan, nan, 2]}
    found = read_dataset("interval(age_low, upper=age_high) ~ 1", data)
    assert_allclose(found.observed, [[-inf, 1], [1, inf], [2, 2]])
    assert found.outcome == "age"
    assert found.notes == [
        "1 of 4 rows was left out because each end of the interval is missing (row 2)."
    ]


def test_transformed_ends():
    found = observed("interval(log(a), log(b))", a=[0, nan, 1], b=[1, 1, nan])
    assert_allclose(found, [[-inf, 0], [-inf, 0], [0, inf]])


@pytest.mark.parametrize(
    "event",
    [
        [1, 0, None],
        [True, False, None],
        ["YES", " no", ""],
        ["True", "false", None],
        pd.array([True, False, None]),
        pd.array([1, 0, None]),
        pd.Categorical(["yes", "no", None], ["no", "yes", "unused"]),
    ],
)
def test_spellings_of_an_event(event):
    assert_allclose(observed("surv(t, e)", t=[3, 4, 5], e=event), [[3, 3], [4, inf]])


@pytest.mark.parametrize(("status", "value"), [([2, 1, None], 2), (["dead", "ok", None], "'dead'")])
def test_an_event_may_be_a_comparison(status, value):
    assert_allclose(observed(f"surv(t, s == {value})", t=[3, 4, 5], s=status), [[3, 3], [4, inf]])


def advised(response, **columns):
    with pytest.raises(DataError) as caught:
        observed(response, **columns)
    calls = re.findall(r"write (surv\(.*?\))\.", str(caught.value))
    return [np.isfinite(observed(call, **columns)[:, 1]).tolist() for call in calls]


@pytest.mark.parametrize("name", ["CNSR", "censored", "Censor", "is_censored", "OS_CNSR"])
@pytest.mark.parametrize("flags", [[1, 0], [True, False], ["Y", "N"]])
def test_a_column_named_for_censoring_must_be_compared(name, flags):
    assert advised(f"surv(t, {name})", t=[3, 4], **{name: flags}) == [[False, True], [True, False]]


def test_every_positive_code_of_adam_is_censored():
    assert advised("surv(t, CNSR)", t=[3, 4, 5], CNSR=[0, 1, 2])[0] == [True, False, False]


@pytest.mark.parametrize(
    "name", ["cens", "uncensored", "not_censored", "dead (0=censored)", "death_censored_graft_loss"]
)
def test_other_names_mark_the_event(name):
    assert_allclose(observed(f"surv(t, `{name}`)", t=[3, 4], **{name: [1, 0]}), [[3, 3], [4, inf]])


def test_a_column_of_f_may_be_failed_or_false():
    assert advised("surv(t, s)", t=[3, 4], s=["F", "f"]) == [[True, True], [False, False]]
    for flags in (["F", "T"], ["False", "False"], [0, 0]):
        assert observed("surv(t, s)", t=[3, 4], s=flags)[0, 1] == inf


@pytest.mark.parametrize("name", ["s", "censor"])
def test_held_out_rows_are_read_as_the_fitted_ones_were(name):
    fitted = pd.DataFrame({"t": [3, 4], name: ["F", "T"]})
    assert read_outcome(f"surv(t, {name}) ~ 1", fitted[:1], fitted)[1].upper == [inf]


def test_censoring_at_and_beyond_limits():
    found = observed("censored(y, 0, upper=top)", y=[-1, 0, 2, 4, 5, 9], top=[4, 4, 4, 4, 4, nan])
    assert_allclose(found, [[-inf, 0], [-inf, 0], [2, 2], [4, inf], [4, inf], [9, 9]])


@given(
    st.lists(st.integers(-10_000, 10_000), min_size=1),
    st.sampled_from([1e-12, 0.1, 5, 1e9]),
    st.sampled_from([0, 0.5]),
)
def test_any_grid_is_accepted(multiples, step, shift):
    centres = np.add(multiples, shift)
    found = observed(f"rounded(y, {step})", y=centres * step)
    assert_allclose(found / step, np.c_[centres - 0.5, centres + 0.5], atol=1e-9)


def test_a_step_for_each_row():
    found = observed("rounded(y, step)", y=[10, 12, 1.23], step=[5, 1, 0])
    assert_allclose(found, [[7.5, 12.5], [11.5, 12.5], [1.23, 1.23]])


@pytest.mark.parametrize(
    ("response", "columns", "message"),
    [
        ("interval(a, b)", {"a": [1, 3], "b": [2, 2]}, "row 11, the lower end is above"),
        ("interval(log(a), b)", {"a": [nan, -3], "b": [2, 2]}, r"row 11, log\(a\) is undefined"),
        ("interval(a)", {"a": [1]}, r"interval\(lower, upper\)"),
        ("surv(t, s)", {"t": [1, 2], "s": [1, 2]}, r"row 11, s holds 2, .*surv\(t, s == 2\)"),
        ("Surv(t, s)", {"t": [1], "s": [1]}, "Did you mean 'surv'"),
        ("censored(y)", {"y": [1]}, "needs a limit"),
        ("censored(y, 4, 0)", {"y": [1]}, "not below"),
        ("rounded(y, 5)", {"y": [10, 12, 15]}, "row 11, y is not a multiple of 5"),
        ("rounded(y, -5)", {"y": [10]}, "negative"),
        ("y", {"y": ["1", "ND"]}, "row 11, y holds 'ND'"),
        ("y", {"y": [1, inf]}, "row 11, the value is infinite"),
        ("a + b", {"a": [1], "b": [2]}, "one response"),
        ("3", {"y": [1]}, "uses no column"),
    ],
)
def test_bad_responses_name_the_cause(response, columns, message):
    with pytest.raises(DataError, match=message):
        observed(response, **columns)

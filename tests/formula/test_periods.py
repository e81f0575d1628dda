"""The response surv(start, stop, event)."""

import numpy as np
import pandas as pd
import pytest
from numpy import inf
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.formula.reader import read_dataset

ROWS = {"a": [0, 2, 1], "b": [2, 5, 4], "died": [0, 1, 0]}


@pytest.mark.parametrize(
    "call",
    ["a, b, died", "a, b, event=died", "event=died, stop=b, start=a", "a, stop=b, event=died"],
)
def test_the_start_is_the_lower_end_of_the_window(call):
    found = read_dataset(f"surv({call}) ~ 1", ROWS)
    assert_allclose(found.observed, [[2, inf], [5, 5], [4, inf]])
    assert_allclose(found.window, [[0, inf], [2, inf], [1, inf]])
    assert found.outcome == "b"


def test_truncation_narrows_the_window_and_counts_start_after_the_start():
    found = read_dataset("surv(a, b, died) ~ 1", ROWS, truncation=(1.5, 9))
    assert_allclose(found.window, [[1.5, 9], [2, 9], [1.5, 9]])
    found = read_dataset("surv(a, b, died) ~ 1", ROWS, counts=True)
    assert_allclose(found.window.lower, [1, 3, 2])


@pytest.mark.parametrize("start", ["came - born", "came"])
def test_dates(start):
    rows = {"born": ["2020-01-01"], "came": ["2020-01-11"], "left": ["2020-01-31"], "died": [1]}
    found = read_dataset(f"surv({start}, left - born, died) ~ 1", rows)
    assert_allclose([found.window.lower, found.observed.lower], [[10], [30]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("b, a, died", "a is not after b"),
        ("a, a, died", "a is not after a"),
        ("a, b, b", r"surv\(a, b, b == \.\.\.\)"),
        ("a, stop=b", r"surv\(start, stop, event"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(cp.DataError, match=message):
        read_dataset(f"surv({call}) ~ 1", ROWS)


def test_splitting_follow_up_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame({"a": 0.0, "b": rng.weibull(1.5, 60), "died": rng.random(60) < 0.7})
    cut = whole.b * rng.uniform(0.1, 0.9, 60)
    split = pd.concat([whole.assign(b=cut, died=False), whole.assign(a=cut)], ignore_index=True)
    plain = cp.fit("surv(b, died) ~ 1", whole, family="weibull", method="mle")
    cp.fit("surv(a, b, died) ~ 1", split, family="weibull", method="mle").save(tmp_path / "fit")
    fit = cp.load(tmp_path / "fit")
    assert_allclose(fit.summary().iloc[:, :2], plain.summary().iloc[:, :2], rtol=1e-5)
    assert_allclose(2 * fit.score(split), plain.score(whole), rtol=1e-6)
    curves = cp.curves("surv(a, b, died) ~ 1", split), cp.curves("surv(b, died) ~ 1", whole)
    assert_allclose(*(each.survival([0.5, 1]) for each in curves))

import re

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.data.round_numbers import evident_steps
from tests.cases import case
from tests.regression.test_heaping import QUICK, heap

UNHEAPED = {
    "counts": lambda rng, n: rng.poisson(np.exp(rng.uniform(-1, 5)), n),
    "skewed": lambda rng, n: rng.negative_binomial(1, 1 / rng.uniform(2, 60), n),
    "zeros": lambda rng, n: rng.poisson(rng.uniform(2, 30), n) * (rng.random(n) < 0.3),
    "fives": lambda rng, n: 5 * np.rint(rng.normal(12, rng.uniform(0.6, 8), n)),
    "top codes": lambda rng, n: np.rint(rng.normal(50, 25, n)).clip(10, 80),
    "doses": lambda rng, n: rng.choice([1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 25, 30, 50, 100], n),
    "modes": lambda rng, n: np.rint(rng.normal(10 * rng.integers(1, 6, n), rng.uniform(0.2, 2))),
    "decimals": lambda rng, n: rng.lognormal(1, 0.7, n).round(rng.integers(3)),
    "fractions": lambda rng, n: (rng.poisson(30, n) / rng.choice([3, 7, 12])).round(2),
    "ratios": lambda rng, n: 100 * rng.binomial(size := rng.integers(1, 30, n), 0.4) / size,
    "dilutions": lambda rng, n: 2.0 ** rng.integers(-3, 9, n),
    "a few values": lambda rng, n: rng.choice(rng.integers(100, size=15), n),
}


@pytest.mark.parametrize("tables", [4, pytest.param(200, marks=pytest.mark.slow)])
def test_false_alarms_are_rare(tables):
    rng, alarms = np.random.default_rng(0), []
    for draw in UNHEAPED.values():
        for rows in np.repeat([10, 30, 100, 300, 3000], tables):
            values, weights = draw(rng, rows) * 1.0, np.ceil(rng.lognormal(4, 1, rows))
            alarms.append([bool(evident_steps(values, each)) for each in (weights**0, weights)])
    print(f"False alarms in {len(alarms)} tables, without and with weights:", np.sum(alarms, 0))
    np.testing.assert_array_less(np.mean(alarms, axis=0), [0.001, 0.005])


@pytest.mark.parametrize(
    ("steps", "mean"),
    [
        ((1, 5), 40),
        ((1, 10), 40),
        ((5, 10), 60),
        ((0.1, 0.5, 1), 5),
        ((0, 0.5, 1), 5),
        ((1, 7, 30), 60),
        ((2, 10), 130),
        ((0.25, 0.5, 1), 7),
        ((5, 15), 45),
        ((1, 20), 30),
        ((1, 1000, 5000, 10000), 40000),
    ],
)
def test_the_steps_are_found_whatever_the_order_and_the_weights(steps, mean):
    true = np.random.default_rng(1).gamma(4, mean / 4, 4000)
    values = heap(true, steps, np.full(len(steps), 1 / len(steps)))
    distinct, counts = np.unique(values, return_counts=True)
    assert evident_steps(values, np.ones(len(values))) == list(steps)
    assert evident_steps(distinct[::-1], counts[::-1] * 1.0) == list(steps)


@pytest.mark.parametrize(
    ("response", "family", "call"),
    [
        ("cigs", "poisson", "heaped(cigs, 1, 5, 10)"),
        ("rounded(cigs, 1)", "poisson", "heaped(cigs, 1, 5, 10)"),
        ("rounded(`in tens`, 0.1)", "lognormal", "heaped(`in tens`, 0.1, 0.5, 1)"),
    ],
)
def test_the_problem_shows_a_call_that_works(response, family, call):
    table = case("heaping")[0]
    table["in tens"] = table.cigs / 10
    with pytest.warns(cp.FitWarning, match=re.escape(call)):
        fit = cp.fit(f"{response} ~ 1", table, family=family, **QUICK)
    assert len(fit.problems) == 1
    assert cp.fit(f"{call} ~ 1", table, family=family, **QUICK).problems == []


def test_mild_heaps_on_5_are_named_beside_those_on_10():
    ages = heap(np.random.default_rng(1).uniform(18, 80, 4000), (1, 5, 10), (0.7, 0.15, 0.15))
    assert evident_steps(ages, np.ones(len(ages))) == [1, 5, 10]


def test_a_long_tail_does_not_hide_the_heaps():
    heaped = heap(np.random.default_rng(1).gamma(4, 10, 2000), (1, 5), (0.5, 0.5))
    values = np.append(heaped, np.arange(152, 400, 5))
    assert evident_steps(values, np.ones(len(values))) == [1, 5]


def test_sampling_weights_are_not_people():
    table = pd.DataFrame({"y": np.arange(1.0, 60)})
    table["w"] = np.where(table.y % 5 == 0, 500, 100)
    options = {"family": "normal", **QUICK}
    assert cp.fit("y ~ 1", table, survey=cp.Survey(weights="w"), **options).problems == []
    with pytest.warns(cp.FitWarning, match=r"heaped\(y, 1, 5\)"):
        cp.fit("y ~ 1", table, weights="w", **options)

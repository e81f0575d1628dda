"""The sample of a large table depends on what its rows hold, and on nothing else."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.families.standard import FAMILIES
from coarse_pp.formula.reader import read_dataset
from coarse_pp.regression import large
from coarse_pp.regression.distributed.table import PartitionedTable
from coarse_pp.regression.specification import Regression

FORMULA, ROWS = "censored(y, lower=0) ~ x + g", 70_000


def simulated(shape, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=ROWS), rng.choice(["b", "c"], ROWS)
    g[:3] = "a"  # The reference level is rare.
    table = pd.DataFrame({"x": x, "g": g, "y": 1 + x + rng.normal(size=ROWS), "n": 1.0})
    if shape == "skewed":
        table["x"] = np.exp(3 * x)
    elif shape == "mistyped":
        table.loc[7, ["x", "y"]] = -1e9, 1e9
    elif shape == "weighted":
        table["n"] = np.ceil(rng.lognormal(5, 2, ROWS))
    elif shape == "repeated":
        table.loc[ROWS - 3_500 :, ["x", "g", "y"]] = 3.0, "b", 5.0
    elif shape == "rounded":
        table = table.round(1)
    return table


def sample_of(table):
    regression = Regression(FAMILIES["normal"], read_dataset(FORMULA, table, weights="n"))
    return large.sampled(large.merged(regression))


def contents(sample):
    """The distinct rows in order, with their total weights."""
    dataset = sample.dataset
    rows = np.column_stack([dataset.mean.matrix, dataset.observed.upper])
    distinct, which = np.unique(rows, axis=0, return_inverse=True)
    return np.column_stack([distinct, np.bincount(which.ravel(), dataset.weights)])


SHAPES = ["plain", "skewed", "mistyped", "weighted", "repeated", "rounded"]


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_neither_order_nor_partitions_change_the_sample(seed, shape):
    table = simulated(shape, seed)
    expected = contents(sample_of(table))
    assert len(expected) < 2 * large.SAMPLE  # Heavy weights may add as many again.
    ordered = table.sort_values("y", ignore_index=True)
    np.testing.assert_allclose(contents(sample_of(ordered)), expected, rtol=1e-7)
    parts = dd.from_pandas(ordered, npartitions=2 + seed)
    source = PartitionedTable(parts, lambda: FAMILIES["normal"])
    pilot = Regression(FAMILIES["normal"], source.numbers(FORMULA, parts, weights="n"))
    found, _ = source.spread(pilot, dict)
    np.testing.assert_allclose(contents(found), expected, rtol=1e-7)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_the_sample_stands_for_the_table(seed, shape):
    table = simulated(shape, seed)
    dataset = sample_of(table).dataset
    # Five standard errors, for the few thousand rows that the worst of these samples is worth.
    for totals in (lambda t: t.x**0, lambda t: t.x**2, lambda t: t.y > 2, lambda t: t.g == "a"):
        expected = totals(table) @ table.n
        assert totals(dataset.frame) @ dataset.weights == pytest.approx(expected, rel=0.1)


def test_units_do_not_change_the_sample():
    table = simulated("plain")
    converted = table.assign(x=32 + 1.8 * table.x, y=table.y / 2.54, n=7.0)
    assert sample_of(converted).dataset.labels.equals(sample_of(table).dataset.labels)


def test_default_priors_depend_on_neither_order_nor_partitions():
    table = simulated("skewed")
    shuffled = table.sample(frac=1, random_state=0).reset_index(drop=True)
    first, *others = (
        cp.fit("y ~ log(x) + g", each, family="normal", method="map", draws=10).priors
        for each in (table, shuffled, dd.from_pandas(shuffled, npartitions=3))
    )
    assert others == [first, first]

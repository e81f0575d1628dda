"""A row of weight w is w rows, also for the transforms that learn from the rows."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.formula.label_sets import read_label_dataset
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")
TERMS = [
    "center(x)",
    "scale(x)",
    "scale(x, center=False)",
    "standardize(x)",
    "poly(x, 3)",
    "bs(x, df=6)",
    "bs(x, df=5, degree=1, lower_bound=1, extrapolation='clip')",
    "bs(scale(x), df=5)",
    "cr(x, df=4, constraints='center')",
    "cc(x, df=4, constraints='center')",
]


def counted(seed):
    rng = np.random.default_rng(seed)
    x = rng.gamma(3, size=30).round(1)
    table = pd.DataFrame({"y": rng.normal(size=30), "x": x, "n": rng.integers(0, 9, 30)})
    return table.assign(g=np.resize(list("abc"), 30))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("term", TERMS)
def test_weights_give_formulaics_design_of_the_repeated_rows(term, seed):
    table = counted(seed)
    repeated = table.loc[table.index.repeat(table.n)].reset_index(drop=True)
    found = read_dataset(f"y ~ {term}", table, weights="n")
    assert_allclose(
        np.repeat(found.mean.matrix, found.weights.astype(int), axis=0),
        model_matrix(term, repeated),
        atol=1e-10,
    )


def test_every_part_of_a_formula_is_weighted():
    table = counted(0).query("n > 0")
    found = read_dataset(
        "center(y) ~ offset(center(x)) + (0 + center(x) | g)",
        table,
        formulas={"sigma": "center(x)"},
        weights="n",
    )
    for column in (
        found.observed.lower,
        found.mean.offset,
        found.others["sigma"].matrix[:, 1],
        found.groups[0].design.matrix[:, 0],
        read_label_dataset("labels(g) ~ center(x)", table, weights="n").mean.matrix[:, 1],
    ):
        assert column @ table.n == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize(
    ("term", "unweighted"), [("scale(x)", "scale(x)"), ("bs(x, df=6)", "bs(x, df=6)")]
)
def test_equal_sampling_weights_change_no_transform(term, unweighted):
    table = counted(0)
    found = read_dataset(f"y ~ {term}", table, survey=cp.Survey(weights=np.full(30, 1 / 30)))
    assert_allclose(found.mean.matrix, model_matrix(unweighted, table), atol=1e-10)

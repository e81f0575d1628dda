import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coarse_pp.errors import DataError
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
N = 120
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.uniform(1, 3, N),
        "z": rng.normal(size=N),
        "a": rng.choice(list("pqr"), N),
        "b": rng.choice(list("uv"), N),
        "c": rng.choice(list("mn"), N),
        "k": rng.integers(1, 4, N),
        "my col": rng.uniform(1, 2, N),
    }
).astype(dict.fromkeys("abc", object))
RIGHT_SIDES = [
    "1",
    ".",
    ". - z",
    "a * b * x",
    "0 + a:b",
    "a - 1",
    "-1 + x",
    "a / x",
    "x %in% a",
    "(a + b + x + z) ** 3 - a:x",
    "np.log(x) + I(x**2) + {z + 1} + exp(-z / 2)",
    "`my col` + log(`my col`) + Q('x')",
    "poly(x, 3) + poly(z, 2, raw=True)",
    "bs(z, df=5):b + bs(x, knots=[1.5, 2], degree=2)",
    "cr(x, df=4, constraints='center') + cc(z, df=3, constraints='center')",
    "scale(x) * center(z) + standardize(k)",
    "C(k) + C(a, Sum) + C(b, levels=['v', 'u'])",
    "C(a, Treatment('q')) * x + C(k, contr.treatment(base=2))",
    "C(a, contr.poly) + C(k, contr.helmert) + C(b, contr.diff) + C(c, contr.SAS)",
]


def design(right, data=DATA):
    return read_dataset(f"y ~ {right}", data).mean


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_matches_formulaic(right):
    ours, theirs = design(right), formulaic.model_matrix(f"y ~ {right}", DATA).rhs
    assert ours.names == list(theirs.columns)
    assert_allclose(ours.matrix, theirs, atol=1e-12)
    assert list(ours.terms.values()) == list(theirs.model_spec.term_indices.values())


@given(
    st.lists(st.lists(st.sampled_from("abcxz"), min_size=1, max_size=4), min_size=1, max_size=5),
    st.sampled_from(["0", "1"]),
)
def test_any_interactions_span_their_dummies_with_full_rank(terms, intercept):
    right = " + ".join([intercept, *map(":".join, terms)])
    ours = design(right).matrix
    dummies = formulaic.model_matrix(right, DATA, ensure_full_rank=False).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(dummies) == rank(np.hstack([ours, dummies]))


@pytest.mark.parametrize("right", [*RIGHT_SIDES, "I(a == 'p') + I(x > 2) + offset(center(z))"])
def test_a_saved_recipe_repeats_itself_on_one_row(right):
    fitted = design(right)
    again = DesignRecipe.from_json(fitted.recipe.to_json()).apply(DATA.iloc[[7]].drop(columns="y"))
    assert again.names == fitted.names
    assert_allclose(again.matrix, fitted.matrix[[7]], atol=1e-12)
    assert_allclose(again.offset, fitted.offset[[7]])


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_row_order_does_not_matter(right):
    forward, backward = design(right), design(right, DATA[::-1])
    assert forward.names == backward.names
    assert_allclose(forward.matrix, backward.matrix[::-1], atol=1e-12)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_polynomials_ignore_units(unit):
    rescaled = design("poly(x, 8)", DATA.assign(x=DATA.x * unit))
    assert_allclose(rescaled.matrix, design("poly(x, 8)").matrix, atol=1e-12)


@pytest.mark.parametrize("spline", ["cr(x, 4)", "cc(x, 4)", "bs(x, 4, include_intercept=True)"])
def test_a_spline_that_sums_to_one_is_not_collinear_with_the_intercept(spline):
    for right in (spline, f"0 + {spline}"):
        matrix = design(right).matrix
        assert matrix.shape[1] == np.linalg.matrix_rank(matrix) == 4


def test_knots_may_come_in_any_order():
    assert_array_equal(
        design("bs(x, knots=[2.5, 1.5])").matrix, design("bs(x, knots=[1.5, 2.5])").matrix
    )


def test_offsets_add_up():
    found = design("x + offset(log(x)) + offset(z)")
    assert found.terms == {"Intercept": [0], "x": [1]}
    assert_allclose(found.offset, np.log(DATA.x) + DATA.z)
    assert found.recipe.columns == ["x", "z"]


def test_arithmetic_and_logic():
    found = design("0 + I(2 * x^2 + 1) + I(1 * ((a != 'p') & ~(z > 0)))")
    assert_allclose(found.matrix.T, [2 * DATA.x**2 + 1, (DATA.a != "p") & (DATA.z <= 0)])


@given(st.text(min_size=1).filter(lambda name: name not in ("y", "Intercept")))
def test_any_column_name_is_only_a_name(name):
    data = {"y": DATA.y, name: DATA.x}
    quoted = "`" + name.replace("`", "``") + "`"
    assert design(".", data).names == ["Intercept", name]
    recipe = DesignRecipe.from_json(design(f"0 + sqrt({quoted})", data).recipe.to_json())
    assert_allclose(recipe.apply(data).matrix[:, 0], np.sqrt(DATA.x))


@pytest.mark.parametrize("name", ["log", "I", "np", "lambda", "Sepal.Length", "µg", "2nd", "_0"])
def test_awkward_names_need_no_backticks(name):
    found = design(f"0 + {name} + log({name})", {"y": DATA.y, name: DATA.x})
    assert_allclose(found.matrix.T, [DATA.x, np.log(DATA.x)])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("xx", "no column 'xx'. Did you mean 'x'"),
        ("len(x)", "cannot call len"),
        ("x.mean()", "cannot call x.mean"),
        ("np.sum(x)", "cannot call np.sum"),
        ("I(x.real)", "no column 'x.real'"),
        ("I((x).real)", "Cannot read"),
        ("I(x[0])", "Cannot read"),
        ("I(lambda: 1)", "Cannot read"),
        ("I([i for i in x])", "Cannot read"),
        ("I(*x)", "Cannot read"),
        ("scale(x, _state=1)", "wrong arguments"),
        ("log(x, 10)", "wrong arguments"),
        ("factor(k)", r"Write C\("),
        ("x:offset(z)", "term of its own"),
        ("x + x^2", r"use I\(x \*\* 2\)"),
        (". - zz", "removes zz"),
        ("my col", "backticks"),
        ("x +", "ends where"),
        ("log(x", "brackets"),
        ("`x", "never closes"),
        ("I(a == 'P')", "never holds 'P'. Did you mean 'p'"),
        ("I(x > 1 & z < 2)", "own brackets"),
        ("log(a)", "a holds .* a number is needed"),
        ("C(a, Treatment('s'))", "reference 's'"),
        ("C(a, levels=['p', 'q'])", "holds 'r'"),
        ("log(poly(x, 2))", "one number per row"),
        ("poly(k, 3)", "distinct values"),
        ("bs(x, knots=[5])", "knots must lie"),
        ("bs(x, df=1)", "Cannot compute"),
        ("scale(x, center=[[1], [2]])", "single value"),
        ("I(9**9**9)", "not a finite number"),
        ("I('a' * 10**12)", "one number per row"),
        ("poly(x, 1000000)", "degree must be"),
        ("bs(x, df=1000000000)", "limits are"),
        ("(" + "+".join(f"v{i}" for i in range(30)) + ")**20", "2,000 terms"),
        ("*".join(f"v{i}" for i in range(40)), "limit of"),
        ("(" * 500 + "x" + ")" * 500, "nested brackets"),
        ("I(" + "x+" * 500 + "x)", "chained operations"),
        ("x + " * 20_000 + "x", "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_right_sides_name_the_cause(right, message):
    with pytest.raises(DataError, match=message):
        design(right)


@given(
    st.lists(
        st.sampled_from(
            [*"xak01.+-*/:^~|&,=<(){}[]", "I(", "C(", "bs(", "poly(", "log(", "'p'", "x)", "None"]
        ),
        max_size=7,
    )
)
def test_any_text_gives_a_finite_design_or_a_data_error(words):
    try:
        found = design(" ".join(words))
    except DataError:
        return
    assert np.isfinite(found.matrix).all()


def test_wide_designs_are_refused_before_they_are_built():
    rows = np.arange(20_000)
    data = {"y": rows, "id": [f"id{i}" for i in rows], "g": rows % 100, "h": rows // 200}
    with pytest.raises(DataError, match="20,000 levels of id"):
        design("id", data)
    with pytest.raises(DataError, match=r"10,000 columns, because of the terms up to C\(g\):C"):
        design("C(g) * C(h)", data)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"a": ["p", "s"], "x": [2, 2]}, "row 1, a holds 's', but its levels are 'p', 'q' and 'r'"),
        ({"a": ["p"]}, "no column 'x'"),
        ({"a": ["p", None], "x": [2, 2]}, "row 1, a is missing"),
        ({"a": ["p"], "x": ["two"]}, "x holds 'two'"),
        ({"a": ["p"], "x": [9]}, "row 0, .* outside the range"),
    ],
)
def test_bad_new_rows(new, message):
    with pytest.raises(DataError, match=message):
        design("a + bs(x, 4)").recipe.apply(new)


def test_loading_checks_the_allowed_list_again():
    saved = json.loads(design("log(x)").recipe.to_json())
    for text in (json.dumps(saved | {"terms": [["len(x)"]]}), "{}", "[", "3"):
        with pytest.raises(DataError, match="saved formula"):
            DesignRecipe.from_json(text)

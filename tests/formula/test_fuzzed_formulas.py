"""Formulas written at random give the numbers that they spell, or a DataError."""

import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coarse_pp import DataError
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.syntax import tokenize

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = range(120)
_draws = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": _draws.uniform(1, 2, 12),
        "dose (mg)": _draws.uniform(1, 3, 12),
        "y": _draws.uniform(1, 5, 12),
        "n": np.arange(12),
        "event": [0, 1, 1] * 4,
        "g": list("abc") * 4,
        "band": ["<1", "1-2", "2+", None] * 3,
        "price": ["$10", "$2,500.50", "$7"] * 4,
        "flag": ["<", "", "U", None] * 3,
        "mic": ["<=0.5", "2", "8/4", ">16"] * 3,
        "ratio": ["1:40", "<1:10", "1:160"] * 4,
        "start": pd.date_range("2021-03-01", periods=12),
        "stop": [f"2021-04-{day}" for day in range(10, 22)],
        "wait": pd.to_timedelta(np.arange(1, 13), unit="D"),
    }
)
RESPONSES = [
    *["y", "band", "log(y)", "interval(x, y + 2)", "surv(y, event)", "surv(y, g == 'a')"],
    *["censored(y, lower=2, upper=4)", "rounded(n, 1)", "interval(y * (flag != '<'), y)"],
    *["flagged(y, flag, limit=x)", "flagged(y, g, below='a', above=['b', 'c'])", "titre(ratio)"],
    *["dilution(mic, factor=2)", "dilution(flagged(2 ** n, flag))", "interval(x, price)"],
    *["surv(stop - start, event)", "interval(wait, years(stop - start) + 20)"],
]
TERMS = [
    *["x", "g", "x:g", "x * n", "g / x", "(x + n) ** 2", "0", "I(x ** 2)", "{x / 10}", "scale(x)"],
    *["poly(x, 2)", "bs(x, df=4)", "cr(y, df=3)", "C(g, Treatment('b'))", "C(g, Sum)", "(1 | g)"],
    *["C(g, levels=['c', 'a', 'b'])", "offset(log(x))", "(1 + x || g)", "Q('dose (mg)')"],
    *["minimum(x, 1.5)", "I((x > 1.5) & (n < 5))", "start", "years(wait)", "log(price)"],
]
PIECES = [
    *"+-*/:^~|&()[]{},=<>.'`%#@\\",
    *["**", "==", "%in%", "0", "1", "-1", "2.5", "1e999", "9" * 30, "None", "True", "np.inf"],
    *["'a'", "''", "[]", "()", "log", "C", "lambda", "é", "\x00", "\n"],
    *(f"`{name}`" for name in TABLE),
]


def mangled_formula(rng):
    right = " + ".join(rng.sample(TERMS, rng.randint(1, 2)))
    tokens = tokenize(f"{rng.choice(RESPONSES)} ~ {right}")
    texts = [token.text for token in tokens]
    # Changing only values keeps the grammar, so that the formula gets as far as being evaluated.
    values = [
        at
        for at, token in enumerate(tokens)
        if token.kind != "symbol" and texts[at + 1 : at + 2] not in (["("], ["="])
    ]
    for _ in range(rng.randint(1, 2)):
        if rng.random() < 0.7:
            texts[rng.choice(values)] = rng.choice(PIECES[PIECES.index("0") :])
        else:
            at = rng.randrange(len(texts))
            texts[at] = rng.choice(["", texts[at]]) + " " + rng.choice(["", *PIECES])
    return " ".join(texts)


def test_mangled_formulas_never_crash():
    read = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        formula = mangled_formula(rng)
        with suppress(DataError):
            found = read_dataset(formula, TABLE, positive=rng.random() < 0.5)
            assert not np.isnan(np.asarray(found.observed)).any(), formula
            read += 1
    assert read  # or the generator tests only the tokenizer


def arithmetic(rng, depth=3):
    """Give an expression with as few brackets as it needs, its precedence, and its value."""
    if not depth or rng.random() < 0.2:
        x, dose = TABLE["x"].to_numpy(), TABLE["dose (mg)"].to_numpy()
        leaves = [("x", x), ("`dose (mg)`", dose), ("2", 2), ("2.", 2), (".5", 0.5)]
        text, value = rng.choice([*leaves, ("1e-1", 0.1), ("1.5E+1", 15), ("np.pi", np.pi)])
        return text, 5, value

    def operand(least):
        text, precedence, value = arithmetic(rng, depth - 1)
        return (f"({text})" if precedence < least else text), value

    sign, space = rng.choice(["+", "-", "*", "/", "^", "**", "minus", "abs"]), rng.choice(["", " "])
    if sign in ("^", "**"):
        text, value = operand(5)
        return f"{text}{space}{sign}{space}2", 4, value * value
    if sign == "minus":
        text, value = operand(3)
        return f"-{text}", 3, -value
    if sign == "abs":
        text, value = operand(0)
        return f"{rng.choice(['', 'np.'])}abs({text})", 5, np.abs(value)
    precedence = 1 if sign in "+-" else 2
    (left, a), (right, b) = operand(precedence), operand(precedence + 1)
    with np.errstate(all="ignore"):
        value = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[sign](a, b)
    return f"{left}{space}{sign}{space}{right}", precedence, value


def test_arithmetic_has_the_value_that_it_spells():
    for seed in SEEDS:
        text, _, value = arithmetic(random.Random(seed))
        if np.isfinite(value).all():
            found = read_dataset(f"interval(y + ({text}), np.inf) ~ 1", TABLE).observed
            assert_allclose(found.lower, TABLE["y"] + value, rtol=1e-12, err_msg=text)


def test_a_quoted_name_finds_its_column_whatever_it_holds():
    for seed in SEEDS:
        rng = random.Random(seed)
        name = "v" + "".join(rng.choices(PIECES, k=3)) + "v"
        table = pd.DataFrame({"v": 0.0, name: TABLE["y"]})
        found = read_dataset(f"`{name.replace('`', '``')}` ~ 1", table)
        assert_array_equal(found.observed.lower, TABLE["y"], err_msg=name)

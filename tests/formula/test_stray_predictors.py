"""A predictor whose nondetects are flagged in a column that the formula does not use."""

import ast
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.formula.coarse_columns import CoarseColumns

pytestmark = pytest.mark.filterwarnings("error")
OPTIONS = {"family": "lognormal", "method": "mle"}


@pytest.fixture
def birds():
    rng = np.random.default_rng(0)
    blood = rng.lognormal(size=60)
    table = {"Liver": rng.lognormal(np.log(blood), 0.5), "Blood": blood.clip(0.7)}
    return pd.DataFrame(table | {"BloodCen": blood < 0.7, "site": np.arange(60) % 2})


def advice(formula, table, fit=cp.fit, **options):
    with pytest.raises(cp.DataError, match=r"would ignore that.*I\(Blood\)") as caught:
        fit(formula, table, **OPTIONS, **options)
    return ast.literal_eval(re.search(r"coarse=(\{.*?\})", str(caught.value))[1])


def test_ignored_flags_stop_the_fit_and_the_advice_is_right(birds):
    formula, coarse = "Liver ~ log(Blood)", {"Blood": ("lognormal", "flagged(Blood, BloodCen)")}
    for table in (birds, pl.from_pandas(birds), birds.to_dict("list")):
        assert advice(formula, table) == coarse
    assert advice(formula, birds, coarse={"Blood": "lognormal"}) == coarse
    assert advice(formula, birds, cp.fit_each, by="site") == coarse
    assert advice("Liver ~ 1", birds, sigma="~ I(Blood / 2)") == coarse
    typed = birds[["Liver"]].assign(Blood=birds.Blood.astype(str).mask(birds.BloodCen, "<0.7"))
    found = cp.fit(formula, birds, coarse=coarse, **OPTIONS)
    wanted = cp.fit(formula, typed, coarse={"Blood": "lognormal"}, **OPTIONS)
    assert_allclose(found.loglik, wanted.loglik)


@pytest.mark.parametrize(("name", "marks"), [("d_Blood", [1, 0]), ("Blood qualifier", ["", "U"])])
def test_other_kinds_of_flag(birds, name, marks):
    birds[name] = np.take(marks, birds.pop("BloodCen").astype(int))
    assert name in advice("Liver ~ Blood", birds)["Blood"][1]


def test_new_rows_may_have_flags(birds):
    plain = cp.fit("Liver ~ log(Blood)", birds.drop(columns="BloodCen"), **OPTIONS)
    as_it_stands = cp.fit("Liver ~ log(I(Blood))", birds, **OPTIONS)
    assert_allclose(plain.predict(birds, "median"), as_it_stands.predict(birds, "median"))
    assert_allclose(plain.score(birds), as_it_stands.score(birds))


@pytest.mark.parametrize(
    ("right", "name"),
    [
        ("Blood + BloodCen", "BloodCen"),
        (".", "BloodCen"),
        ("C(Blood > 1)", "BloodCen"),
        ("site", "BloodCen"),
        ("Blood", "BoneCen"),
        ("Blood", "censored"),
        ("Blood_volume", "BloodCen"),
        ("Blood", "Blood_flag"),
        ("Blood", "Blood_below_median"),
    ],
)
def test_what_is_not_an_ignored_flag(birds, right, name):
    table = birds.rename(columns={"BloodCen": name}).assign(Blood_volume=birds.Blood)
    assert CoarseColumns.read(None, f"Liver ~ {right}", table).table is table


def test_flagged_on_the_right_points_to_coarse(birds):
    with pytest.raises(cp.DataError, match="coarse="):
        cp.fit("Liver ~ log(flagged(Blood, BloodCen))", birds, **OPTIONS)

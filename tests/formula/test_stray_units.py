"""Results in different units of measure must not be pooled."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.formula.reader import read_dataset

pytestmark = pytest.mark.filterwarnings("error")
OPTIONS = {"family": "lognormal", "method": "mle"}
MIXED = ["mg/kg", "ug/kg"]


def table(header, units=MIXED):
    """The column that is marked by a star holds the units, and the others numbers."""
    values = np.random.default_rng(0).lognormal(size=12)
    cells = np.resize(np.array(units, object), 12)
    return pd.DataFrame({n.strip("*"): cells if "*" in n else values for n in header.split()})


@pytest.mark.parametrize(
    ("header", "response"),
    [
        ("Result Units*", "Result"),
        ("depth Result MDL Dilution Units*", "Result"),
        ("UOM* lead", "lead"),
        ("result_value depth result_unit*", "result_value"),
        ("lead_units* depth lead", "lead"),
        ("lead_mdl lead_unit* lead_total", "lead_total"),
        ("AVAL BASE AVALU*", "AVAL"),
        ("low high unit*", "interval(low, high)"),
    ],
)
def test_a_result_s_units_are_found(header, response):
    for each in (table(header), pl.from_pandas(table(header))):
        with pytest.raises(cp.DataError, match=r"holds 'mg/kg' and 'ug/kg' .*different units"):
            read_dataset(f"{response} ~ 1", each)


@pytest.mark.parametrize(
    "header",
    ["y dose unit*", "dose unit* y", "y depth_unit*", "Result Units* y", "y MDL limit_units*"],
)
def test_the_units_of_another_column_stop_nothing(header):
    assert list(read_dataset("y ~ 1", table(header)).frame) == ["y"]


def test_a_converted_copy_does_not_take_the_units_of_its_source():
    data = table("time time_unit* time_days", ["days", "weeks"])
    assert list(read_dataset("time_days ~ 1", data).frame) == ["time_days"]
    with pytest.raises(cp.DataError, match="different units"):
        read_dataset("time ~ 1", data)


@pytest.mark.parametrize(
    "units",
    [["days", "wk"], ["ppm", "ppb"], ["mg/L", "mg/kg"], ["mg/dL", "mmol/L"], ["kg", "lbs"]],
)
def test_units_that_differ(units):
    with pytest.raises(cp.DataError, match="different units"):
        read_dataset("y ~ 1", table("y unit*", units))


@pytest.mark.parametrize(
    "units",
    [
        ["µg/L", "UG/L", "ug / l", "ng/mL", "ppb", "mcg/L", None],
        ["mg/kg", "mg/Kg dry", "ppm", "ug/g"],
        ["hours", "h", "Hr"],
        ["CFU/100 mL", "MPN/100ml"],
        ["ICU", "CCU", "MG", "ML", "ER"],
        ["G", "L", "M"],
        ["U1", "U2"],
        ["M1", "M2", "M3"],
        ["CL", "ML", "SM"],
        [1, 2],
    ],
)
def test_spellings_of_one_unit_and_identifiers_stop_nothing(units):
    assert len(read_dataset("y ~ 1", table("y unit*", units)).observed) == 12


def test_ways_to_go_on():
    data = table("y n Units*").assign(n=[1, 0] * 6, q="")
    data = data.assign(analyte=["lead", "zinc"] * 6, lab=["a", "b"] * 6, site=np.arange(12) // 6)
    for right in ("Units", "analyte"):
        read_dataset(f"y ~ {right}", data)
    assert list(read_dataset("y ~ 1", data, weights="n").frame) == ["y", "n"]
    found = read_dataset("flagged(y / 1000 ** (Units == 'ug/kg'), q) ~ 1", data)
    assert_allclose(found.observed.upper, data.y / ([1, 1000] * 6))
    for by in ("analyte", "Units"):
        assert len(cp.fit_each("y ~ 1", data, by=by, **OPTIONS)) == 2
    for call in (
        lambda: cp.fit_each("y ~ x", data.assign(x=np.arange(12)), by="site", **OPTIONS),
        lambda: cp.fit("y ~ lab", data, **OPTIONS),
        lambda: cp.curves("y ~ 1", data),
    ):
        with pytest.raises(cp.DataError, match="different units"):
            call()

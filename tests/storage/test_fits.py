import json
import os
from dataclasses import fields, is_dataclass
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import coarse_pp as cp
from coarse_pp.data.rules import Rule
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.storage import container
from coarse_pp.storage.frames import read_frame, write_frame

QUICK = {"method": "mle", "draws": 100, "chains": 2, "seed": 1, "progressbar": False}
ODD = "a/b <i>é\x00"


def simulated():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=60), np.arange(60) % 6
    y = np.exp(1.5 + 0.3 * x + 0.5 * rng.normal(size=6)[g] + 0.3 * rng.normal(size=60))
    table = pd.DataFrame({"y": y, "x": x, "g": g, "n": 1 + g % 2, "count": np.floor(y)})
    return table.assign(**{ODD: np.tile(["=1", "/\x00\x00z", "日本"], 20)}).set_axis(
        pd.date_range("2020-01-01", periods=60, name="day")
    )


def assert_same(found, wanted):
    """Compare every field, so that one which is added but not saved is noticed."""
    if isinstance(wanted, DesignRecipe):
        assert found.to_json() == wanted.to_json()
    elif isinstance(wanted, Rule):
        assert type(found) is type(wanted)
        assert_same(found.arguments(), wanted.arguments())
    elif is_dataclass(wanted):
        for field in fields(wanted):
            assert_same(getattr(found, field.name), getattr(wanted, field.name))
    elif isinstance(wanted, pd.DataFrame):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True, check_freq=False)
    elif isinstance(wanted, pd.Index):
        assert_same(pd.DataFrame(index=found), pd.DataFrame(index=wanted))
    elif isinstance(wanted, xr.Dataset):
        xr.testing.assert_identical(found, wanted)
    elif isinstance(wanted, dict):
        assert_same([*found, *found.values()], [*wanted, *wanted.values()])
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray | cp.Intervals):
        np.testing.assert_array_equal(found, wanted, strict=True)
    else:
        assert found == wanted


@pytest.fixture(scope="module")
def fit():
    return cp.fit("rounded(count, 1) ~ x", simulated(), family="normal", **QUICK)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"censored(y, upper=9) ~ poly(x, 2) + `{ODD}`", {"sigma": "~ x", "weights": "n"}),
        ("y ~ x", {"method": "nuts", "truncation": (0.1, None), "fixed": {"x": 0.3}}),
        ("y ~ x + (1 | g)", {"method": "map"}),
        ("count ~ offset(x)", {"family": "poisson"}),
    ],
)
def test_a_loaded_fit_is_the_saved_one(formula, options, tmp_path):
    table = simulated()
    table.iloc[3, 1] = np.nan
    fit = cp.fit(formula, table, **{"family": "lognormal"} | QUICK | options)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert_same(loaded, fit)
    assert (repr(loaded), loaded.loo().elpd) == (repr(fit), fit.loo().elpd)
    assert_same(loaded.predict(table[:9]), fit.predict(table[:9]))
    assert_same(loaded.impute(2, seed=1), fit.impute(2, seed=1))
    with az.from_netcdf(tmp_path / "fit.nc") as opened:
        rows = [name for name in az.summary(opened).index if "at the means" not in name]
        assert len(rows) == len(fit.uncertainty.free) + 6 * len(fit.dataset.groups)
        xr.testing.assert_equal(*(each["posterior"]["Intercept"] for each in (opened, fit.idata)))


@pytest.mark.slow
def test_the_report_is_restored(tmp_path):
    options = QUICK | {"method": "map", "priors": {"x": pm.Normal.dist(0, 2)}}
    fit = cp.fit("rounded(count, 1) ~ x", simulated(), family="normal", **options)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    fit.report(tmp_path / "a.html"), loaded.report(tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize("truncation", [None, (0.1, None)])
def test_a_limit_that_its_text_excludes_stays_excluded(truncation, tmp_path):
    table = pd.DataFrame({"y": ["<1"] * 10 + ["1"] * 5 + ["2", "3", "4"]})
    fit = cp.fit("y ~ 1", table, family="lognormal", truncation=truncation, **QUICK)
    fit.save(tmp_path / "fit.nc")
    shares = cp.npmle(cp.load(tmp_path / "fit.nc").dataset.observed).table["mass"]
    np.testing.assert_allclose(shares[:2], [10 / 18, 5 / 18], atol=1e-6)


def round_trip(frame):
    arrays = container.Arrays()
    saved = json.loads(json.dumps(write_frame(frame, arrays)))
    return read_frame(saved, container.Arrays(arrays.flat), len(frame))


@pytest.mark.parametrize(
    "index",
    [range(2, 8, 2), ["a", "a", "b"], pd.MultiIndex.from_arrays([[1, 1, 2], list("xyx")])],
)
def test_a_table_keeps_its_index_and_types(index):
    columns = {
        "mixed": np.array([1.5, "<0.05", None], object),
        "text": ["a", None, "b"],
        "string": pd.array(["a", None, "b"], "string"),
        "arrow": pd.array([1, None, 2], "int64[pyarrow]"),
        "whole": pd.array([2**60, None, 3], "Int64"),
        "truth": pd.array([True, None, False], "boolean"),
        "small": np.float32([1, np.nan, np.inf]),
        "levels": pd.Categorical(["b", None, "a"], ["b", "a"], ordered=True),
        "bands": pd.cut([1, 5, 9], [0, 2, 6]),
        "intervals": pd.arrays.IntervalArray.from_breaks([0, 1, 2, np.inf], "left"),
    }
    frame = pd.DataFrame(columns, index)
    assert_same(round_trip(frame), frame)


@given(st.text(), st.lists(st.none() | st.text() | st.integers() | st.floats(), min_size=1))
def test_any_name_and_cells_survive(name, cells):
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object)})
    assert_same(round_trip(frame), frame)


def test_damage_is_refused_or_harmless(fit, path):
    whole, refused = path.read_bytes(), 0
    for length in np.linspace(0, len(whole) - 1, 20, dtype=int):
        path.write_bytes(whole[:length])
        with pytest.raises(cp.DataError, match=r"damaged|not a saved fit"):
            cp.load(path)
    for at in np.linspace(0, len(whole) - 1, 150, dtype=int):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert_same(cp.load(path), fit)
        except cp.DataError:
            refused += 1
    assert refused > 15


def test_a_file_that_arviz_has_open_loads(fit, path):
    with az.from_netcdf(path) as opened:
        assert_same(cp.load(path), fit)
        assert np.isfinite(opened["posterior"]["x"]).all()


def test_foreign_and_newer_files_are_named(path):
    with h5py.File(path, "r+") as file:
        file["coarse_pp/format_version"][0] = 3
    with pytest.raises(cp.DataError, match=r"format 3.*Upgrade"):
        cp.load(path)
    az.from_dict({"posterior": {"a": np.ones((2, 5))}}).to_netcdf(path)
    with pytest.raises(cp.DataError, match=r"not one from fit\.save"):
        cp.load(path)
    with pytest.raises(FileNotFoundError):
        cp.load(path.with_name("absent.nc"))


@pytest.mark.parametrize("how", ["link", "external", "virtual", "compressed", "huge"])
def test_an_array_must_lie_plainly_in_the_file(path, how):
    # Each stand-in but the last has the right numbers, so the checksum would let it pass.
    other = str(path.with_name("other"))
    with h5py.File(path, "r+") as file:
        group = file["coarse_pp"]
        values = group.pop("array_0")[()]
        with h5py.File(other, "w") as source:
            source["values"] = values
        if how == "link":
            group["array_0"] = h5py.ExternalLink(other, "values")
        elif how == "external":
            group.create_dataset("array_0", data=values, external=other + ".raw")
        elif how == "virtual":
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            layout[:] = h5py.VirtualSource(other, "values", values.shape)
            group.create_virtual_dataset("array_0", layout)
        elif how == "compressed":
            group.create_dataset("array_0", data=values, compression="gzip")
        else:
            group.create_dataset("array_0", (10**12,), float)
    with pytest.raises(cp.DataError, match=r"link to|storage|array's size"):
        cp.load(path)


def test_arrays_of_unequal_lengths_are_refused(path):
    contents, arrays = container.read(path)
    contents["own"]["observed"] = arrays.put(np.ones((3, 2)))
    container.write(path, {}, contents, arrays)
    with pytest.raises(cp.DataError, match="shape"):
        cp.load(path)


def test_a_failed_save_leaves_the_earlier_file(fit, path, monkeypatch):
    def fill_the_disk(_, scratch, **__):
        Path(scratch).write_text("half")
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["fit.nc"])


FORMAT_1 = {
    "censored": (
        f"censored(y, upper=9) ~ poly(x, 2) + `{ODD}`",
        {"family": "lognormal", "sigma": "~ x", "weights": "n"},
    ),
    "groups": (
        "y ~ x + (1 + x | g)",
        {"family": "weibull", "method": "nuts", "truncation": (0.1, None)},
    ),
    "counts": (
        "rounded(count, 1) ~ n + offset(x)",
        {"family": "negative_binomial", "method": "map", "fixed": {"shape": 5}},
    ),
}


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize(
    "name", ["censored", "counts", pytest.param("groups", marks=pytest.mark.slow)]
)
def test_files_of_the_first_format_still_load(name):
    loaded = cp.load(Path(__file__).parent / "format_1" / f"{name}.nc")
    (formula, options), table = FORMAT_1[name], simulated()
    again = cp.fit(formula, table, **QUICK | options)
    summary, fresh = loaded.summary(), again.summary()
    assert summary.index.equals(fresh.index)
    assert (abs(summary.estimate - fresh.estimate) <= summary.std_error).all()
    pd.testing.assert_frame_equal(loaded.predict(table), loaded.predict(), check_freq=False)
    assert loaded.loo().elpd == pytest.approx(again.loo().elpd, abs=again.loo().se / 2)


def test_the_first_format_gives_the_new_answers():
    loaded = cp.load(Path(__file__).parent / "format_1" / "censored.nc")
    (formula, options), table = FORMAT_1["censored"], simulated()
    again = cp.fit(formula, table, **QUICK | options)
    # That release's poly() ignored the weights, so its coefficients are in another basis.
    old, new = (each.predict(kind="quantile", at=0.9).iloc[:, :2] for each in (loaded, again))
    pd.testing.assert_frame_equal(old, new, rtol=1e-5, check_freq=False)
    pd.testing.assert_frame_equal(loaded.average().iloc[:, :2], again.average().iloc[:, :2])
    pd.testing.assert_frame_equal(loaded.test(), again.test())
    np.testing.assert_allclose(loaded.score(table, by_row=True), again.score(table, by_row=True))


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parent.glob("format_*/*.nc")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_every_saved_fit_has_a_covariance(path):
    loaded = cp.load(path)
    errors = loaded.summary().std_error[loaded.vcov.index]
    np.testing.assert_allclose(np.sqrt(np.diag(loaded.vcov)), errors, rtol=1e-9)
    found = loaded.derive(lambda p: p[errors.index[0]]).iloc[0]
    assert found.std_error == pytest.approx(errors.iloc[0], rel=1e-3)


def with_profiles():
    table = pd.DataFrame({"y": ["<1", "<1", *map(str, np.arange(1, 5, 0.25))]})
    with pytest.warns(cp.FitWarning, match="nu runs to infinity"):
        return cp.fit("y ~ 1", table, family="student_t", **QUICK)


def test_saved_profiles_still_load():
    loaded = cp.load(Path(__file__).parent / "format_1" / "profiles.nc")
    assert list(loaded.uncertainty.profiles) == ["Intercept", "sigma", "nu"]
    assert not loaded.dataset.observed.includes.all()
    pd.testing.assert_frame_equal(loaded.summary(), with_profiles().summary(), rtol=0.05)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("format_2/*.nc")), ids=lambda path: path.stem
)
def test_files_of_the_second_format_still_load(path):
    loaded = cp.load(path)
    with az.from_netcdf(path) as opened:
        for name, draws in opened["posterior"].data_vars.items():
            np.testing.assert_allclose(loaded.idata["posterior"][name], draws, 1e-9, 1e-12)

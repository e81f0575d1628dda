import json
import pickle
from datetime import date, datetime, timedelta, timezone

import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.formula.label_sets import read_label_dataset
from coarse_pp.formula.reader import read_dataset
from coarse_pp.storage.container import Arrays
from coarse_pp.storage.frames import read_frame, write_frame

pytestmark = pytest.mark.filterwarnings("error")


def written(frame):
    arrays = Arrays()
    return json.loads(json.dumps(write_frame(frame, arrays))), Arrays(arrays.flat), len(frame)


def three_patients(index):
    names = pd.Categorical([f"patient-{number:02}" for number in range(20)])
    table = pd.DataFrame({"y": range(20), "name": names, "other": names, "text": list(names)})
    return (table.set_index(index, drop=False) if index else table).iloc[[2, 0, 1]]


@pytest.mark.parametrize("index", [None, "name", ["text", "y"], ["name", "y"]])
def test_unused_categories_are_neither_kept_nor_written(index):
    table = three_patients(index)
    for kept in (
        read_dataset("y ~ name", table),
        read_label_dataset("labels(other) ~ name", table),
        written(table)[0],
    ):
        assert b"patient-02" in pickle.dumps(kept) and b"patient-03" not in pickle.dumps(kept)
    assert len(table["name"].cat.categories) == 20


def test_a_saved_fit_names_only_its_own_patients(tmp_path):
    table = three_patients("name")
    fit = cp.fit("y ~ I(name == 'patient-01')", table, family="normal", method="mle")
    fit.save(path := tmp_path / "fit.nc")
    assert b"patient-02" in path.read_bytes() and b"patient-03" not in path.read_bytes()
    assert cp.load(path).predict(table).equals(fit.predict(table))


@pytest.mark.parametrize("zone", ["Europe/London", "UTC", timezone(timedelta(hours=5.5))])
def test_dates_keep_their_zone(zone):
    # In London, the hour from 1:00 comes twice.
    times = pd.date_range("2021-10-31", periods=3, freq="h", tz="UTC").tz_convert(zone)
    columns = {
        "times": times.insert(0, pd.NaT)[:3],
        "categories": pd.Categorical(times),
        "spans": pd.IntervalIndex.from_arrays(times, times + pd.Timedelta(days=1)),
        "cells": [times[1], date(2020, 1, 2), datetime(2020, 1, 2, 3)],
    }
    frame = pd.DataFrame(columns, times)
    found = read_frame(*written(frame))
    pd.testing.assert_frame_equal(found, frame, check_freq=False)
    assert str(found.cells.iloc[0].tz) == str(times.tz)


@pytest.mark.parametrize(
    "dtype", ["datetime64[us, dateutil/Asia/Tokyo]", "timestamp[us, tz=Asia/Tokyo][pyarrow]"]
)
def test_zones_of_other_libraries(dtype):
    times = pd.Series(pd.date_range("2021", periods=2, tz="UTC")).astype(dtype)
    found = read_frame(*written(times.to_frame("t"))).t
    assert str(found.dt.tz) == "Asia/Tokyo" and found.tolist() == times.tolist()


def test_a_zone_cannot_name_a_file(tmp_path):
    frame = pd.DataFrame({"t": pd.date_range("2021", periods=2, tz="UTC")})
    for zone in (f"dateutil/{tmp_path}/zone", f"{tmp_path}/zone", "../UTC", "tzlocal()", 1e9, []):
        saved, *rest = written(frame)
        saved["columns"]["t"]["zone"] = zone
        with pytest.raises(ValueError, match="a time zone is wrong"):
            read_frame(saved, *rest)


def test_long_identifiers_keep_their_digits():
    frame = pd.DataFrame({"id": pd.array([10**17 + 1, None], "Int64")})
    assert read_frame(*written(frame)).id[0] == 10**17 + 1

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import coarse_pp as cp
from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.storage.container import Arrays
from coarse_pp.storage.regression import _read_matrix, _write_matrix


def test_a_mode_saves_no_draws_of_many_effects_and_makes_the_same_again(tmp_path):
    rng = np.random.default_rng(0)
    group = np.arange(1200) % 300
    table = {"y": rng.normal(size=300)[group] + rng.normal(size=1200), "g": group}
    fit = cp.fit("y ~ 1 + (1 | g)", table, family="normal", method="mle")
    fit.save(path := tmp_path / "fit.nc")
    loaded = cp.load(path)
    assert path.stat().st_size < 500_000 < fit.idata["posterior"]["1 | g"].nbytes
    xr.testing.assert_equal(loaded.idata["posterior"], fit.idata["posterior"])
    pd.testing.assert_frame_equal(loaded.group_effects(), fit.group_effects(), check_exact=True)


@pytest.mark.parametrize(
    ("last", "width"),
    [(1.0, 1), (-128, 1), (128, 2), (1e5, 4), (2**31, 8), (0.5, 8), (-0.0, 8), (np.nan, 8)],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_whole_numbers_are_narrowed_and_come_back_bit_for_bit(last, width, order):
    values, written = np.append(np.arange(2999) % 7, last).reshape(-1, 3, order=order), Arrays()
    reference = written.put(values)
    found = Arrays(written.flat).take(reference, 1000, 3)
    assert written.flat[0].itemsize == width
    assert (found.dtype, found.strides) == (values.dtype, values.strides)
    assert found.tobytes() == values.tobytes()


def test_a_factor_of_many_levels_stays_sparse_and_its_codes_are_checked():
    matrix, written = LevelMatrix(np.ones((9, 2)), np.arange(9) % 5, np.ones(9), 1, 5), Arrays()
    saved = _write_matrix(matrix, written)
    found = _read_matrix(saved, Arrays(written.flat), 9, 7)
    assert isinstance(found, LevelMatrix)
    assert np.array_equal(found, matrix)
    with pytest.raises(ValueError, match="a level is wrong"):
        _read_matrix(saved | {"count": 4}, Arrays(written.flat), 9, 6)

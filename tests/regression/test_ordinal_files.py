"""The collection's ordinal model, and a fit that an earlier version saved."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import coarse_pp as cp
from tests.cases import case

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_taste_test_agrees_with_clmm2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = runpy.run_path(str(ROOT / "models" / "taste_test" / "model.py"))["fit"]
    plt.close("all")
    # clmm2(SURENESS ~ PROD, scale = ~PROD, random = RESP, link = "probit", nAGQ = 15)
    cuts = [-0.9291504, -0.3021189, -0.0844647, 0.0893137, 0.5602824]
    summary = fit.summary()
    assert fit.loglik == pytest.approx(-2672.486328, abs=1e-5)
    expected = [*cuts, 0.8325756, 0.1792915, 0.3577454]
    np.testing.assert_allclose(summary["estimate"], expected, atol=1e-5)
    np.testing.assert_allclose(summary["std_error"][5:7], [0.0778948, 0.0670785], rtol=1e-4)
    assert fit.problems == []
    assert (tmp_path / "taste_test.png").exists()


def test_a_saved_fit_keeps_its_meaning():
    loaded, (table, _) = cp.load(ROOT / "tests/storage/format_2/ordinal.nc"), case("ordinal_ranges")
    assert loaded.levels == [1, 2, 3, 4, 5]
    assert loaded.score(table) * len(table) == pytest.approx(loaded.loglik)

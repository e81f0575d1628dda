import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

from tests.cases import case

SCRIPT = Path(__file__).parents[2] / "models" / "viral_loads" / "model.py"


@pytest.mark.slow
def test_the_viral_loads_agree_with_quadrature_in_r(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, expected = runpy.run_path(str(SCRIPT))["fit"], case("slopes")[1]
    plt.close("all")
    assert fit.loglik == pytest.approx(expected["loglik"], abs=2e-3)
    rise = fit.contrast({"month": (0, 12)}, "mean").iloc[0]
    assert rise.estimate == pytest.approx(12 * expected["estimates"]["month"], rel=1e-3)
    assert rise.std_error == pytest.approx(12 * expected["std_errors"]["month"], rel=1e-2)
    assert fit.problems == []
    assert (tmp_path / "viral_loads.png").exists()

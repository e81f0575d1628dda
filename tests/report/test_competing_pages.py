"""The reports, plots and commands of competing causes."""

import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp import cli
from tests.causes import failures

FORMULA = "surv(time, event, cause=mode) ~ arm"
HOSTILE = "<i>$\\x$"


@pytest.fixture(scope="module")
def data():
    table = failures(150, masked=0.1).set_axis([f"patient-{at}" for at in range(150)])
    return table.assign(mode=table["mode"].str.replace("b", HOSTILE))


@pytest.fixture(scope="module")
def fit(data):
    return cp.fit(FORMULA, data, family="weibull", method="mle", draws=100)


def test_the_plot_draws_each_groups_fitted_and_own_curve(fit, data):
    ax = cp.plots.incidence(fit, "arm", cause="a", band=False, ax=Figure().subplots())
    fitted, steps = ax.lines[2:]
    times, heights = fitted.get_data()
    expected = fit.predict({"arm": ["q"]}, "incidence", times, cause="a", intervals="wald")
    assert_allclose(heights, expected.estimate, atol=1e-4)
    time, height = steps.get_xydata()[20]
    assert_allclose(cp.curves(FORMULA, data).incidence(time, "a").estimate["q"], height)


@pytest.mark.slow
def test_reports_escape_causes_and_hide_row_labels(fit, data, tmp_path):
    asked = fit.predict(data[:2], "incidence", [1, 2])
    fit.report(tmp_path / "fit.html", asked)
    cp.curves(FORMULA, data).report(tmp_path / "curves.html")
    pages = [(tmp_path / f"{name}.html").read_text(encoding="utf-8") for name in ("fit", "curves")]
    for page in pages:
        assert "&lt;i&gt;" in page
        assert "<i>" not in page
        assert "patient-" not in page
    assert "Cause-specific hazard ratios" in pages[0]
    assert "s test of the incidence" in pages[1]


@pytest.mark.slow
def test_each_group_has_its_own_causes(data, tmp_path):
    fits = cp.fit_each(
        "surv(time, event, cause=mode) ~ x", data, "arm", family="weibull", method="mle"
    )
    found = fits.average("incidence", [1, 2], intervals="wald")
    assert found.index.names == ["arm", "cause", "at"]
    assert found.estimate["q", "a", 2] == fits["q"].average("incidence", [1, 2]).estimate["a", 2]
    fits.report(tmp_path / "each.html")


@pytest.mark.slow
def test_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (data := failures(150)).to_csv("pumps.csv", index=False)

    def run(*arguments):
        return cli.main(list(arguments)), "".join(capsys.readouterr())

    model = ["pumps.csv", FORMULA, "--family", "weibull", "--method", "mle", "--save", "fit.nc"]
    asked = ["--kind", "incidence", "--at", "1", "2"]
    assert (
        "incidence of b at 1 and 2"
        in run("fit", *model, "--contrast", "arm", *asked, "--cause", "b")[1]
    )
    assert run("predict", "fit.nc", *asked, "--intervals", "wald", "--output", "p.csv")[0] == 0
    expected = cp.load("fit.nc").predict(data, "incidence", 1, cause="b", intervals="wald")
    assert_allclose(pd.read_csv("p.csv")["estimate_b_at_1"], expected.estimate)
    status, said = run("curves", "pumps.csv", FORMULA, *asked, "--cause", "a", "--output", "c.csv")
    assert (status, "Cause-specific log-rank test of 'b'" in said) == (0, True)
    assert_allclose(
        pd.read_csv("c.csv").estimate, cp.curves(FORMULA, data).incidence([1, 2], "a").estimate
    )
    assert "no cause 'c'" in run("average", "fit.nc", *asked, "--cause", "c")[1]
    assert "needs causes" in run("curves", "pumps.csv", "surv(time, event) ~ 1", *asked)[1]
    assert "competing causes" in run("impute", "fit.nc")[1]

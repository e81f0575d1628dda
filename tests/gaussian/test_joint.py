"""Several outcomes from a table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from coarse_pp.cli import main

FORMULA = "joint(lead, zinc) ~ site + depth"


def soils(rows=120, seed=0):
    """Typed results, with lead below 1 and zinc below 2 unmeasured. `a` and `b` are the truth."""
    rng = np.random.default_rng(seed)
    site, depth = rng.choice(["east", "west"], rows), rng.normal(size=rows)
    logs = rng.multivariate_normal([0.3, 1], [[1, 0.5], [0.5, 0.6]], rows)
    a, b = np.exp(logs + np.outer(site == "west", [0.6, 0]) + np.outer(depth, [0, 0.3])).T.round(4)
    typed = {
        "lead": np.where(a < 1, "<1", a.astype(str)),
        "zinc": np.where(b < 2, "<2", b.astype(str)),
    }
    return pd.DataFrame({"site": site, "depth": depth, "a": a, "b": b, **typed})


def mle(formula=FORMULA, table=None, family="lognormal", **options):
    table = soils() if table is None else table
    return cp.fit(formula, table, family=family, **{"method": "mle"} | options)


@pytest.fixture(scope="module")
def fit():
    return mle()


def test_the_fit_is_the_gaussians_of_the_logs(fit):
    table = soils()
    logs, limits = np.log(table[["a", "b"]].to_numpy()), np.log([1, 2])
    boxes = cp.Boxes(np.where(logs < limits, -np.inf, logs), np.maximum(logs, limits))
    covariates = {"site[T.west]": 1.0 * (table.site == "west"), "depth": table.depth}
    plain = cp.fit_gaussian(boxes, covariates=covariates, names=["lead", "zinc"], method="mle")
    pd.testing.assert_frame_equal(fit.summary(), plain.summary(), rtol=1e-6)
    assert fit.loglik == pytest.approx(plain.loglik - logs[logs >= limits].sum())
    assert fit._log_likelihood_at_estimates().sum() == pytest.approx(fit.loglik)


def test_independent_outcomes_are_separate_regressions():
    table = soils(400).assign(zinc=lambda t: t.zinc.mask(t.index % 7 == 0))
    fit, new = mle(table=table, fixed={"corr": 0}), table[:2]
    with pytest.warns(cp.FitWarning, match="left out"):
        alone = {name: mle(f"{name} ~ site + depth", table) for name in ("lead", "zinc")}
    assert fit.loglik == pytest.approx(sum(each.loglik for each in alone.values()))
    tests = sum(each.test()[["statistic", "df"]] for each in alone.values())
    assert_allclose(fit.test()[["statistic", "df"]], tests, atol=1e-4)
    both = fit.predict(new, "survival", [1, 3])
    assert both.index.names == ["row", "outcome", "at"]
    for name, each in alone.items():
        own = each.predict(new, "survival", [1, 3])
        assert_allclose(both.xs(name, level="outcome").iloc[:, :2], own.iloc[:, :2], rtol=1e-3)
        assert_allclose(both.xs(name, level="outcome"), own, atol=0.004)
        assert_allclose(fit.ratios().loc[name], each.ratios(), rtol=0.005)
    assert_allclose(fit.contrast("site", outcome="lead"), alone["lead"].contrast("site"), rtol=0.03)


def test_exact_outcomes_are_multivariate_least_squares():
    table = soils()
    fit = mle("joint(first=a, second=log(b)) ~ depth", table, "normal")
    x, y = np.column_stack([np.ones(120), table.depth]), np.c_[table.a, np.log(table.b)]
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    assert fit.names == ["first", "second"]
    assert_allclose(fit.predict()["estimate"], (y - residuals).ravel(), rtol=1e-5)
    assert_allclose(fit.cov, np.cov(residuals.T, ddof=0), rtol=1e-5)
    wilks = np.linalg.det(fit.cov) / np.linalg.det(np.cov(y.T, ddof=0))
    assert fit.test().loc["depth"].tolist()[:2] == pytest.approx([-120 * np.log(wilks), 2], 1e-5)
    assert fit.loglik == pytest.approx(
        stats.multivariate_normal.logpdf(residuals, cov=fit.cov).sum()
    )


def test_each_outcome_is_any_response_and_blank_rows_are_left_out(fit):
    table = soils()
    table = table.assign(result=table.b.clip(2), flag=np.where(table.b < 2, "U", ""), n=1)
    extra = table[:3].assign(lead=[None, "3", "3"], result=[None, 3, 3], flag="", n=[1, 1, 0])
    table = pd.concat([extra.assign(depth=[0, None, 0]), table[::-1]], ignore_index=True)
    with pytest.warns(cp.FitWarning, match="2 of 123 rows were left out"):
        found = mle("joint(lead, zinc=flagged(result, flag)) ~ site + depth", table, weights="n")
    assert_allclose(found.summary()["estimate"], fit.summary()["estimate"], atol=1e-6)
    values, true = found.impute(2, seed=0), table.a.to_numpy()[3:]
    assert values.shape == (2, 123, 2)
    assert np.isnan(values[:, :3]).all()
    assert np.all(np.where(true < 1, values[:, 3:, 0] < 1, values[:, 3:, 0] == true))


def test_a_weight_is_so_many_rows():
    table = soils(50).assign(n=np.arange(50) % 3 + 1)
    counted, long = mle(table=table, weights="n"), mle(table=table.loc[table.index.repeat(table.n)])
    assert counted.loglik == pytest.approx(long.loglik)
    assert_allclose(counted.average("median"), long.average("median"), rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"family": "weibull"}, "'normal' or 'lognormal'"),
        (FORMULA, {"family": None}, "'normal' or 'lognormal'"),
        (FORMULA, {"sigma": "~ site", "cluster": "site"}, "sigma= and a survey design"),
        (FORMULA + " + s(a)", {}, "smooths"),
        (FORMULA + " + lead", {}, "cannot also be a predictor"),
        ("joint(a, b) ~ b", {}, "cannot also be a predictor"),
        ("joint(lead, zinc) ~ 0 + site", {}, "intercept"),
        ("joint(lead) ~ 1", {}, "two or more"),
        ("joint(lead, lead) ~ 1", {}, "Two outcomes would be called 'lead'"),
        ("joint(lead, depth) ~ 1", {}, "depth is 0 or less"),
        ("joint(lead, tin) ~ 1", {}, "no column 'tin'"),
        ("joint(lead, surv(0 * a, a, a > 1)) ~ 1", {}, "late entry"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(cp.DataError, match=message):
        mle(formula, **options)


def test_no_estimate_names_its_cause():
    with pytest.raises(cp.NoEstimateError, match="zinc"):
        mle(table=soils().assign(zinc="<2"))


def test_a_saved_fit_answers_alike(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for loaded in (cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded) == str(fit)
        pd.testing.assert_frame_equal(loaded.predict(soils(3, 1)), fit.predict(soils(3, 1)))


@pytest.mark.slow
def test_the_methods_agree_and_loo_prefers_the_true_family(fit):
    for method in ("map", "nuts"):
        other = mle(method=method, seed=0, progressbar=False)
        for ask in (lambda f: f.summary(), lambda f: f.average("median", by="site")):
            gaps = (ask(other)["estimate"] - ask(fit)["estimate"]) / ask(fit)["std_error"]
            assert gaps.abs().max() < 0.6
        assert other.test().loc["depth", "p_value"] < 0.001
    assert cp.compare({"normal": mle(family="normal"), "logs": fit}).index[0] == "logs"


@pytest.mark.slow
def test_the_report_has_each_outcome_and_no_row_label(tmp_path):
    table = soils().rename(index="person {}".format).assign(depth=lambda t: t.depth.shift())
    with pytest.warns(cp.FitWarning, match="person 0"):
        fit = mle(table=table)
    fit.report(tmp_path / "page.html", ["site", fit.predict(table[1:3])])
    page = (tmp_path / "page.html").read_text()
    assert page.count("Findings for") == 2
    assert "left out" in page
    assert f"<strong>{fit.summary().estimate['corr[lead,zinc]']:.2f}</strong>" in page
    assert "person " not in page.replace("A person ", "")


@pytest.mark.slow
def test_the_command_line(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soils().to_csv("soils.csv", index=False)
    model = [FORMULA, "--family", "lognormal", "--method", "mle", "--contrast", "site"]
    assert main(["fit", "soils.csv", *model, "--save", "fit.nc"]) == 0
    assert main(["predict", "fit.nc", "soils.csv", "--output", "new.csv"]) == 0
    expected = fit.predict(outcome="zinc")["estimate"]
    assert_allclose(pd.read_csv("new.csv")["estimate_zinc"], expected, rtol=1e-5)
    assert main(["impute", "fit.nc", "--draws", "2", "--output", "filled.csv"]) == 0
    filled, truth = pd.read_csv("filled.csv"), soils()
    assert_allclose(filled["zinc_draw_2"][truth.b > 2], truth.b[truth.b > 2])
    assert main(["score", "fit.nc", "soils.csv"]) != 0

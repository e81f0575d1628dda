import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import beta, fisk, lognorm, norm

ROOT = Path(__file__).parents[1]
# For each model: its reference case, and one estimate by our name and by R's.
CHECKS = {
    "tobit": ("mroz_tobit", "youngkids", "youngkids"),
    "interval_survival": ("bcdeter_weibull", "treat[T.radchem]", "treatradchem"),
    "binned_measurements": ("chest_binned", "Intercept", "(Intercept)"),
    "detection_limits": ("nh4_lognormal", "week", "week"),
    "income_bands": ("income_binned", "gender[T.Male]", "genderMale"),
    "partly_known_answers": ("chile_coarse_multinomial", "no:statusquo", "N:statusquo"),
}


# Weak priors, skew and sampling error together move a posterior mean a little from the MLE.
@pytest.mark.parametrize(
    ("method", "standard_errors"),
    [("mle", 1e-4), pytest.param("nuts", 0.5, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize(
    "name",
    sorted(
        {path.parent.name for path in ROOT.glob("models/*/model.py")}
        - {"allele_frequencies", "binned_mixture", "coarse_classifier", "multi_centre"}
        - {"censored_predictor", "robust_mixture", "spline_mean"}
        - {"correlated_limits", "relu_layer", "two_way_table"}
        - {"cover_classes", "laboratory_export", "mic_table"}
    ),
)
def test_a_model_runs_anywhere_and_matches_r(name, method, standard_errors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", method])
    fit = runpy.run_path(str(ROOT / "models" / name / "model.py"))["fit"]

    case, ours, theirs = CHECKS[name]
    expected = json.loads((ROOT / "tests/reference/cases" / case / "expected.json").read_text())
    error = fit.summary().loc[ours, "estimate"] - expected["coef"][theirs]
    assert abs(error) < standard_errors * expected["se"][theirs]
    assert fit.problems == []
    assert (tmp_path / f"{name}.png").exists()


@pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
def test_the_multi_centre_model_maximises_the_integrated_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    result = runpy.run_path(str(ROOT / "models/multi_centre/model.py"))
    fit, data = result["fit"], result["data"]
    days, infected = data[["days", "infected"]].to_numpy().T[:, :, None]
    treated = (data[["treatment"]] == "interferon").to_numpy()
    members = pd.get_dummies(data["centre"]).to_numpy(float).T
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def minus_loglik(point):
        intercept, effect, log_sigma, sd = point
        z = (np.log(days) - intercept - effect * treated - sd * nodes) / np.exp(log_sigma)
        rows = infected * (z - log_sigma - np.log(days)) - np.exp(z)
        return -logsumexp(members @ rows, b=weights / weights.sum(), axis=1).sum()

    best = minimize(minus_loglik, [6, 1, 0, 0.3])
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.summary()["estimate"].iloc[:2].tolist() == pytest.approx(best.x[:2], abs=1e-4)
    assert (tmp_path / "multi_centre.png").exists()


def test_the_laboratory_export_gives_the_maximum_of_the_recoded_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    folder = ROOT / "models/laboratory_export"
    fit = runpy.run_path(str(folder / "model.py"))["fit"]
    data = pd.read_csv(folder / "data.txt", sep="\t", comment="#").iloc[1:]
    flow, ammonia = data[["p00061", "p00608"]].to_numpy(float).T
    dates = pd.to_datetime(data["sample_dt"])
    design = np.column_stack([flow**0, (dates - dates.min()).dt.days / 365.25, np.log(flow)])

    def minus_loglik(point):
        law = lognorm(abs(point[-1]), scale=np.exp(design @ point[:-1]))
        return -np.where(data["r00608"] == "<", law.logcdf(ammonia), law.logpdf(ammonia)).sum()

    best = minimize(minus_loglik, [-3, 0, 0, 1])
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.summary()["estimate"].tolist() == pytest.approx(best.x, abs=1e-4)
    assert (tmp_path / "laboratory_export.png").exists()


def test_the_mic_table_gives_the_maximum_of_the_recoded_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    folder = ROOT / "models/mic_table"
    fit = runpy.run_path(str(folder / "model.py"))["fit"]
    counts = pd.read_csv(folder / "data.csv").value_counts(["Data Year", "TIO Equiv", "TIO Rslt"])
    year, sign, printed = (counts.index.get_level_values(i).to_numpy()[:, None] for i in range(3))
    mic = 2 ** np.log2(printed).round()
    lower = np.select([sign == "<=", sign == ">"], [0, mic], mic / 2)
    upper = np.where(sign == ">", np.inf, mic)
    isolates = (year == np.unique(year)).T * counts.to_numpy()
    # A year's many isolates make its integrand narrow, so the grid is fine.
    nodes, step = np.linspace(-8, 8, 401, retstep=True)

    def minus_loglik(point):
        log_median_in_2008, slope, log_sigma, log_sd = point
        log_median = log_median_in_2008 + slope * (year - 2008) + np.exp(log_sd) * nodes
        law = fisk(np.exp(-log_sigma), scale=np.exp(log_median))
        rows = np.log(np.where(sign == ">", law.sf(lower), law.cdf(upper) - law.cdf(lower)))
        return -logsumexp(isolates @ rows, b=step * norm.pdf(nodes), axis=1).sum()

    best = minimize(minus_loglik, [-1, 0, -2, -3], method="Nelder-Mead", tol=1e-7)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-4)
    expected = [best.x[1], *np.exp(best.x[2:])]
    assert fit.summary()["estimate"].iloc[1:].tolist() == pytest.approx(expected, abs=1e-5)
    assert (tmp_path / "mic_table.png").exists()


@pytest.mark.slow
def test_the_allele_frequencies_agree_with_r(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    idata = runpy.run_path(str(ROOT / "models/allele_frequencies/model.py"))["idata"]
    expected = json.loads((ROOT / "tests/reference/cases/abo_alleles/expected.json").read_text())
    for allele, value in expected["coef"].items():
        draws = idata.posterior["frequency"].sel(allele=allele)
        assert abs(draws.mean() - value) < 0.5 * expected["se"][allele]
        assert float(draws.std()) == pytest.approx(expected["se"][allele], rel=0.1)
    assert (tmp_path / "allele_frequencies.png").exists()


@pytest.mark.slow
def test_the_binned_mixture_agrees_with_r(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior = runpy.run_path(str(ROOT / "models/binned_mixture/model.py"))["idata"].posterior
    case = json.loads((ROOT / "tests/reference/cases/faithful_mixture/expected.json").read_text())
    for name, value in case["coef"].items():
        draws = posterior[name[:-1].replace("weight", "share")].isel(wait=int(name[-1]) - 1)
        assert abs(draws.mean() - value) < 0.5 * case["se"][name]
    assert (tmp_path / "binned_mixture.png").exists()


def test_the_robust_mixture_finds_the_parts_and_blames_only_misreadings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "models/robust_mixture/model.py"))
    fit, misread = result["fit"], result["misread"]
    assert fit.means == pytest.approx(result["truth"].means, abs=0.5)
    assert misread[fit.outliers].mean() > 0.95
    assert fit.outliers[misread].mean() > 0.6
    assert (tmp_path / "robust_mixture.png").exists()


def assert_near_the_maximum(draws, minus_loglik, start):
    """Compare draws, a row for each parameter, with the MLE and its standard errors."""
    best = minimize(minus_loglik, start).x
    steps = 1e-3 * np.eye(len(best))

    def curvature(a, b):
        return sum(i * j * minus_loglik(best + i * a + j * b) for i in (-1, 1) for j in (-1, 1))

    hessian = np.array([[curvature(a, b) for a in steps] for b in steps]) / 4e-6
    errors = np.diag(np.linalg.inv(hessian)) ** 0.5
    assert np.abs((np.mean(draws, axis=1) - best) / errors).max() < 0.5
    assert np.std(draws, axis=1) == pytest.approx(errors, rel=0.15)


@pytest.mark.slow
def test_the_censored_predictor_agrees_with_the_integrated_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "models/censored_predictor/model.py"))
    text = result["data"][["copper", "zinc"]].to_numpy(str).T[:, :, None]
    x_below, y_below = np.char.startswith(text, "<")
    x, y = np.log(np.char.lstrip(text, "<").astype(float))
    nodes, weights = np.polynomial.legendre.leggauss(100)

    def minus_loglik(point):
        mean, sd, intercept, slope, sigma = point
        # Copper that was not detected is integrated over the 8 log units below its limit.
        copper = np.where(x_below, x - 4 * (nodes + 1), x)
        zinc = norm(intercept + slope * copper, abs(sigma))
        joint = norm.logpdf(copper, mean, abs(sd))
        joint += np.where(y_below, zinc.logcdf(y), zinc.logpdf(y))
        return -logsumexp(joint, b=weights, axis=1).sum()

    draws = [result["draws"][name] for name in ("mean", "sd", "intercept", "slope", "sigma")]
    assert_near_the_maximum(draws, minus_loglik, [1, 1, 2, 0, 1])
    assert (result["draws"]["latent"].values < x[x_below][:, None]).all()
    assert (tmp_path / "censored_predictor.png").exists()


@pytest.mark.slow
def test_the_spline_mean_agrees_with_a_fit_in_another_basis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "models/spline_mean/model.py"))
    data, bands, knots = result["data"], result["bands"], np.array(result["knots"])
    male = (data["gender"] == "Male").to_numpy()
    lower, upper = np.log(np.maximum(bands.lower, 1e-9)), np.log(bands.upper)

    def truncated_powers(age):
        cubes = np.maximum(age[:, None] - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
        return np.column_stack([np.ones(len(age)), age, cubes[:, :-1] - cubes[:, -1:]])

    design = truncated_powers(data["age"].to_numpy()) @ np.linalg.inv(truncated_powers(knots))

    def minus_loglik(point):
        women, men = point[:-1].reshape(2, -1) @ design.T
        law = norm(np.where(male, men, women), abs(point[-1]))
        return -np.log(law.cdf(upper) - law.cdf(lower)).sum()

    posterior = result["idata"].posterior
    heights = posterior["height"].values.reshape(-1, 2 * len(knots)).T
    draws = [*heights, posterior["sigma"].values.ravel()]
    assert_near_the_maximum(draws, minus_loglik, [9] * len(heights) + [1])
    assert (tmp_path / "spline_mean.png").exists()


@pytest.mark.slow
def test_the_cover_classes_maximise_scipys_beta_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    result = runpy.run_path(str(ROOT / "models/cover_classes/model.py"))
    fit, data = result["fit"], result["data"]
    columns = np.vander((data["elevation"] - 2400) / 200, 2)

    def minus_loglik(point):
        mean, nu = expit(columns @ point[:2]), np.exp(point[2])
        law = beta(mean * nu, (1 - mean) * nu)
        return -np.log(law.cdf(data["upper"]) - law.cdf(data["lower"])).sum()

    best = minimize(minus_loglik, [0, -2, 0])
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(fit.predict()["estimate"], expit(columns @ best.x[:2]), rtol=1e-4)
    assert (tmp_path / "cover_classes.png").exists()

import ast
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import expit, gammaln, logsumexp, roots_sh_legendre
from scipy.stats import beta, fisk, gamma, lognorm, nbinom, norm, t, weibull_min

from coarse_pp import FitWarning, datasets
from tests.cases import case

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
WHOLE_JOBS = ["income_survey", "life_test", "monitoring_network", "trial"]
WHOLE_JOBS += ["viral_loads", "heaped_counts"]
WHOLE_JOBS += ["cox_visits", "cure", "masked_causes", "incubation_period", "taste_test"]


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
        - {"censored_predictor", "robust_mixture", "seasonal_trend", "spline_mean"}
        - {"correlated_limits", "relu_layer", "two_way_table"}
        - {"boosted_classifier", "cover_classes", "laboratory_export", "mic_table"}
        - {"mic_mixture"}
        - set(WHOLE_JOBS)
    ),
)
def test_a_model_runs_anywhere_and_matches_r(name, method, standard_errors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", method])
    fit = runpy.run_path(str(ROOT / "models" / name / "model.py"))["fit"]

    reference, ours, theirs = CHECKS[name]
    expected = case(reference)[1]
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
        dist = lognorm(abs(point[-1]), scale=np.exp(design @ point[:-1]))
        return -np.where(data["r00608"] == "<", dist.logcdf(ammonia), dist.logpdf(ammonia)).sum()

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
        dist = fisk(np.exp(-log_sigma), scale=np.exp(log_median))
        rows = np.log(np.where(sign == ">", dist.sf(lower), dist.cdf(upper) - dist.cdf(lower)))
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
    expected = case("abo_alleles")[1]
    for allele, value in expected["coef"].items():
        draws = idata.posterior["frequency"].sel(allele=allele)
        assert abs(draws.mean() - value) < 0.5 * expected["se"][allele]
        assert float(draws.std()) == pytest.approx(expected["se"][allele], rel=0.1)
    assert (tmp_path / "allele_frequencies.png").exists()


@pytest.mark.slow
def test_the_binned_mixture_agrees_with_r(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior = runpy.run_path(str(ROOT / "models/binned_mixture/model.py"))["idata"].posterior
    expected = case("faithful_mixture")[1]
    for name, value in expected["coef"].items():
        draws = posterior[name[:-1].replace("weight", "share")].isel(wait=int(name[-1]) - 1)
        assert abs(draws.mean() - value) < 0.5 * expected["se"][name]
    assert (tmp_path / "binned_mixture.png").exists()


def test_the_robust_mixture_finds_the_parts_and_blames_only_misreadings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "models/robust_mixture/model.py"))
    fit, misread = result["fit"], result["misread"]
    assert fit.means == pytest.approx(result["truth"].means, abs=0.5)
    assert misread[fit.outliers].mean() > 0.95
    assert fit.outliers[misread].mean() > 0.6
    assert (tmp_path / "robust_mixture.png").exists()


def hessian(function, point, step=1e-3):
    def curvature(a, b):
        return sum(i * j * function(point + i * a + j * b) for i in (-1, 1) for j in (-1, 1))

    steps = step * np.eye(len(point))
    return np.array([[curvature(a, b) for a in steps] for b in steps]) / (4 * step**2)


def assert_near_the_maximum(draws, minus_loglik, start):
    """Compare draws, a row for each parameter, with the MLE and its standard errors."""
    best = minimize(minus_loglik, start).x
    errors = np.diag(np.linalg.inv(hessian(minus_loglik, best))) ** 0.5
    assert np.abs((np.mean(draws, axis=1) - best) / errors).max() < 0.5
    assert np.std(draws, axis=1) == pytest.approx(errors, rel=0.15)


@pytest.mark.slow
def test_the_censored_predictor_agrees_with_the_integrated_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py"])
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

    names = ["log(copper):Intercept", "log(copper):sigma", "Intercept", "log(copper)", "sigma"]
    draws = [result["fit"].draws[name].ravel() for name in names]
    assert_near_the_maximum(draws, minus_loglik, [1, 1, 2, 0, 1])
    assert (np.log(result["placed"])[x_below[:, 0]] < x[x_below]).all()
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
        dist = norm(np.where(male, men, women), abs(point[-1]))
        return -np.log(dist.cdf(upper) - dist.cdf(lower)).sum()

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
        dist = beta(mean * nu, (1 - mean) * nu)
        return -np.log(dist.cdf(data["upper"]) - dist.cdf(data["lower"])).sum()

    best = minimize(minus_loglik, [0, -2, 0])
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(fit.predict()["estimate"], expit(columns @ best.x[:2]), rtol=1e-4)
    assert (tmp_path / "cover_classes.png").exists()


@pytest.mark.parametrize("name", WHOLE_JOBS)
def test_a_whole_job_takes_ten_lines_and_only_the_library(name):
    script = (ROOT / "models" / name / "model.py").read_text(encoding="utf-8")
    _, *statements = ast.parse(script).body
    assert sum(each.end_lineno - each.lineno + 1 for each in statements) <= 10
    assert len({each.lineno for each in statements}) == len(statements)
    nodes = [node for each in statements for node in ast.walk(each)]
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    assert imports - {"from pathlib import Path"} == {"import coarse_pp as cp"}
    computing = ast.BinOp | ast.Compare | ast.Subscript | ast.comprehension | ast.Lambda
    assert not any(isinstance(node, computing) for node in nodes)
    # The table goes to the library as it was read.
    assert not any(ast.unparse(node).startswith("data.") for node in nodes)


@pytest.fixture
def run_job(tmp_path, monkeypatch):
    """Run a script, and return its variables, the tables that it printed, and its file."""
    monkeypatch.chdir(tmp_path)

    def run(name, dataset=None):
        folder, printed = ROOT / "models" / name, []
        capture = {"print": lambda *values, **_: printed.extend(values)}
        variables = runpy.run_path(str(folder / "model.py"), capture)
        assert (tmp_path / f"{name}.png").exists()
        tables = [value for value in printed if isinstance(value, pd.DataFrame)]
        file = datasets.path(dataset) if dataset else folder / "data.csv"
        return variables, tables, pd.read_csv(file)

    yield run
    plt.close("all")


def profile_limit(minus_loglik, best, far, bounds):
    """Find the one-sided 95% limit of the first of two parameters, between its MLE and `far`."""

    def excess(value):
        held = minimize_scalar(lambda other: minus_loglik([value, other]), bounds=bounds)
        return 2 * (held.fun - best.fun) - norm.ppf(0.95) ** 2

    return brentq(excess, best.x[0], far, xtol=1e-6)


def test_the_trial_prints_rs_ratios_and_differences(run_job):
    _, (ratios, survival, restricted_mean), data = run_job("trial", "breast_cancer")
    table, expected = case("answers")
    pd.testing.assert_frame_equal(data, table.rename(columns={"time": "days"}))
    wanted = {name: ratio["estimate"] for name, ratio in expected["hazard_ratios"].items()}
    assert ratios["estimate"].to_dict() == pytest.approx(wanted, rel=1e-5)
    for found, key in [(survival, "survival"), (restricted_mean, "rmst")]:
        wanted = expected["standardised"][key][-1]
        assert found["estimate"].item() == pytest.approx(wanted["difference"], rel=1e-5)
        assert found["std_error"].item() == pytest.approx(wanted["difference_se"], rel=1e-3)


@pytest.mark.slow
def test_the_cox_model_for_visits_prints_icenregs_ratios_and_finds_that_one_fades(run_job):
    with pytest.warns(FitWarning, match="effect of decayed"):
        variables, (ratios, check, over_time), _ = run_job("cox_visits", "tooth")
    expected = case("cox_interval")[1]
    assert variables["fit"].loglik == pytest.approx(expected["loglik"], abs=1e-4)
    wanted = list(expected["estimates"].values())
    np.testing.assert_allclose(np.log(ratios["estimate"]), wanted, atol=1e-4)
    assert check["p_value"]["decayed"] < 0.001
    assert over_time["upper"].iloc[-1] < ratios["estimate"].iloc[1] < over_time["lower"].iloc[0]
    assert variables["wider"].problems == []


@pytest.mark.slow
def test_the_incubation_period_is_that_of_coarsedatatools(run_job):
    variables, (quantiles,), data = run_job("incubation_period", "influenza")
    # From dic.fit in version 0.7.2, which does not divide by the exposure's width.
    widths = np.log(data["exposed_to"] - data["exposed_from"]).sum()
    assert variables["fit"].loglik + widths == pytest.approx(-11.12648, abs=1e-4)
    np.testing.assert_allclose(quantiles["estimate"], [1.425, 2.160], atol=1e-3)


@pytest.mark.slow
def test_the_heaped_counts_have_scipys_likelihood(run_job):
    variables, (above,), data = run_job("heaped_counts")
    intercept, educ, age, ban, shape, *shares = variables["fit"].summary()["estimate"]
    logs = intercept + educ * data.educ + age * data.age + ban * (data.restaurant_ban == "yes")
    dist, counts = nbinom(shape, shape / (shape + np.exp(logs))), np.arange(1000)[:, None]
    reports = [step * np.floor(counts / step + 0.5) for step in (1, 5, 10, 20)]
    masses = np.multiply.outer(shares, dist.pmf(counts))
    same, seen = (
        np.sum(masses * chosen, axis=(0, 1))
        for chosen in (np.equal(reports, data.cigs.to_numpy()), np.greater(reports, 0))
    )
    assert variables["fit"].loglik == pytest.approx(np.log(same / seen).sum())
    np.testing.assert_allclose(above["estimate"], dist.sf([[19], [20]]).mean(axis=1))


@pytest.mark.slow
def test_the_cure_model_prints_the_shares_of_scipys_likelihood(run_job):
    variables, (control, gains), data = run_job("cure")
    years, many = data["years"].to_numpy(), (data["nodes"] == "many").to_numpy()
    arms = pd.factorize(data["arm"], sort=True)[0]

    def cured(point, arm):
        return expit(point[arm] + point[3] * many)

    def minus_loglik(point):
        share, dist = cured(point, arms), fisk(point[4], scale=np.exp(point[5] + point[6] * many))
        uncured = (1 - share) * np.where(data["recurred"], dist.pdf(years), dist.sf(years))
        return -np.log(uncured + share * (1 - data["recurred"])).sum()

    best = minimize(minus_loglik, [0, 0, 0, 0, 1.5, 0, 0])
    shares = np.array([cured(best.x, arm).mean() for arm in range(3)])
    assert variables["fit"].loglik == pytest.approx(-best.fun, abs=1e-6)
    assert control["estimate"].item() == pytest.approx(shares[0], abs=1e-5)
    np.testing.assert_allclose(gains["estimate"], shares[1:] - shares[0], atol=1e-5)
    assert variables["fit"].problems == []


@pytest.mark.slow
def test_masked_causes_print_the_incidences_of_a_written_out_likelihood(run_job):
    variables, (ratios, changes), data = run_job("masked_causes")
    design = pd.get_dummies(data[["dose", "stage"]], drop_first=True).to_numpy(float)
    died, lower = data["upper"].notna().to_numpy(), data["lower"].to_numpy()
    may_be = data["cause"].str.get_dummies("|").to_numpy().T
    nodes, weights = roots_sh_legendre(24)

    def cumulative_hazards(point, design, times):
        levels, shapes, slopes = np.split(point.reshape(3, -1, 1), [1, 2], axis=1)
        return np.exp(levels + design @ slopes) * (times / 30) ** shapes, shapes

    def incidences(point, design, start, width):
        # The nodes crowd at the start, since a hazard may be infinite at 0.
        times = np.reshape(start, (-1, 1)) + width * nodes**4
        sums, shapes = cumulative_hazards(point, design, times)
        return shapes * sums / times * np.exp(-sums.sum(axis=0)) @ (4 * nodes**3 * weights * width)

    def minus_loglik(point):
        deaths = incidences(point, design[died], lower[died], 1) * may_be[:, died]
        alive = cumulative_hazards(point, design[~died], lower[~died, None])[0]
        return alive.sum() - np.log(deaths.sum(axis=0)).sum()

    best = minimize(minus_loglik, np.tile([-1.5, 1, 0, 0, 0, 0], 3))
    assert variables["fit"].loglik == pytest.approx(-best.fun, abs=1e-5)
    slopes = best.x.reshape(3, -1)[:, 2:]
    np.testing.assert_allclose(np.log(ratios["estimate"]), slopes.ravel(), atol=1e-4)
    settings = [design * [0, 0, 0, 1] + [*dose, 0] for dose in np.eye(4)[:, 1:]]
    placebo, *doses = (incidences(best.x, each, 0, 48).mean(axis=1) for each in settings)
    np.testing.assert_allclose(changes["estimate"], np.ravel(doses - placebo), atol=1e-5)
    assert variables["fit"].problems == []


def test_the_life_test_prints_the_b10_of_scipys_likelihood(run_job):
    variables, (b10,), data = run_job("life_test", "fans")
    fit, hours, failed = variables["fit"], data["hours"].to_numpy(), data["status"] == 1

    def life(log_b10, shape):
        return np.exp(log_b10) / (-np.log(0.9)) ** (1 / shape)

    def minus_loglik(point):
        shape, scale = point[1], life(*point)
        log_density = weibull_min.logpdf(hours, shape, scale=scale)
        return -np.where(failed, log_density, weibull_min.logsf(hours, shape, scale=scale)).sum()

    best = minimize(minus_loglik, [8, 1], method="Nelder-Mead", tol=1e-8)
    found = fit.summary().loc[["shape", "characteristic_life"], "estimate"]
    assert found.tolist() == pytest.approx([best.x[1], life(*best.x)], rel=1e-5)
    assert b10["estimate"].item() == pytest.approx(np.exp(best.x[0]), rel=1e-5)
    bound = np.exp(profile_limit(minus_loglik, best, 5, (0.1, 5)))
    plain = fit.average("quantile", 0.1, side="lower", intervals="profile")
    assert plain["lower"].item() == pytest.approx(bound, rel=1e-3)
    # The default bound also allows for there being only 12 failures.
    assert bound - b10["std_error"].item() / 2 < b10["lower"].item() < bound


def test_the_network_gives_each_mean_with_its_limit_and_lists_the_failures(run_job):
    with pytest.warns(FitWarning, match="7 of 23"):
        variables, _, data = run_job("monitoring_network", "river_metals")
    fits, data = variables["fits"], data[data["remark_cd"] != "M"]
    # No maximum exists unless something was measured above the lowest limit.
    is_below = data["remark_cd"] == "<"
    highest = data["result_va"].mask(is_below, 0).groupby(data["element"]).max()
    lowest_limit = data["result_va"].where(is_below).groupby(data["element"]).min()
    failures = list(highest.index[highest <= lowest_limit])
    limits = variables["limits"]
    assert list(fits.failures.index) == list(limits.index[limits["upper"].isna()]) == failures

    for element, rows in data[~data["element"].isin(failures)].groupby("element"):
        values, below = rows["result_va"].to_numpy(), is_below[rows.index].to_numpy()

        def minus_loglik(point, limits=values[below], measured=values[~below]):
            shape, scale = np.exp([point[1], point[0] - point[1]])
            log_density = gamma.logpdf(measured, shape, scale=scale)
            return -log_density.sum() - gamma.logcdf(limits, shape, scale=scale).sum()

        best = minimize(minus_loglik, [np.log(values.mean()), 0], jac="3-point")
        found = limits.loc[element]
        assert found["estimate"] == pytest.approx(np.exp(best.x[0]), rel=1e-4), element
        if (~below).sum() >= 20:
            limit = np.exp(profile_limit(minus_loglik, best, best.x[0] + 1, (-3, 6)))
            plain = fits[element].average(side="upper", intervals="profile")
            assert plain["upper"].item() == pytest.approx(limit, rel=1e-3), element
            assert found["upper"] == pytest.approx(limit, abs=found["std_error"] / 3), element


def test_the_survey_prints_linearised_errors_with_the_designs_degrees_of_freedom(run_job):
    with pytest.warns(FitWarning, match="496 of 9,756 rows"):
        _, tables, data = run_job("income_survey", "income_survey")
    data = data[data["income"].str.contains("$", regex=False, na=False)]
    weights = data.pivot_table("weight", ["stratum", "psu"], "income", "sum", fill_value=0)
    weights /= data["weight"].sum()
    bands = weights.columns.str.replace(r"[$,]", "", regex=True).str.replace("Under", "0 to")
    ends = bands.str.extract(r"(\d+)(?: to +(\d+))?").astype(float).fillna(np.inf)
    lower, upper = ends.to_numpy().T.round(-1)

    def income(point):
        return gamma(np.exp(point[1]), scale=np.exp(point[0] - point[1]))

    def cluster_logliks(point):
        return weights.to_numpy() @ np.log(np.diff(income(point).cdf([lower, upper]), axis=0)[0])

    def minus_loglik(point):
        return -cluster_logliks(point).sum()

    def answers(point):
        shape = np.exp(point[1])
        gini = np.exp(gammaln(shape + 0.5) - gammaln(shape + 1)) / np.sqrt(np.pi)
        return np.array([income(point).median(), income(point).cdf(22_350), gini])

    def slopes(function):
        steps = 1e-5 * np.eye(2)
        return np.column_stack([function(best + h) - function(best - h) for h in steps]) / 2e-5

    best = minimize(minus_loglik, [11, 0], method="Nelder-Mead", tol=1e-8).x
    strata = pd.DataFrame(slopes(cluster_logliks), weights.index).groupby("stratum")
    middle = sum(len(scores) * scores.cov().to_numpy() for _, scores in strata)
    influence = slopes(answers) @ np.linalg.inv(hessian(minus_loglik, best))
    errors = np.diag(influence @ middle @ influence.T) ** 0.5

    found = pd.concat(tables)
    np.testing.assert_allclose(found["estimate"], answers(best), rtol=1e-5)
    np.testing.assert_allclose(found["std_error"], errors, rtol=1e-3)
    reach = t.ppf(0.975, len(weights) - len(strata)) * errors
    np.testing.assert_allclose((found["upper"] - found["lower"]) / 2, reach, rtol=0.01)

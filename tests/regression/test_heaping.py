import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import coarse_pp as cp
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.regression.start import Start
from tests.cases import case

SMOKERS, EXPECTED = case("heaping")
CIGS = "heaped(cigs, 1, 5, 10) ~ educ + age + restaurant_ban"
SHARES = ["share[1]", "share[5]", "share[10]"]
QUICK = {"method": "mle", "draws": 100, "chains": 2}
COUNTS = QUICK | {"family": "negative_binomial"}
OTHER_FAMILIES = ["student_t", "loglogistic", "weibull", "exponential", "gamma", "poisson"]
OTHER_FAMILIES += ["generalized_gamma", "gompertz", "spline_hazard", "spline_odds", "cox"]


def heap(values, steps, shares, seed=0):
    step = np.random.default_rng(seed).choice(steps, len(values), p=shares).astype(float)
    return np.where(step > 0, step * np.floor(values / np.where(step > 0, step, 1) + 0.5), values)


def normal_table(rows, steps, shares, mean=50, sd=12, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame(
        {"x": x, "y": heap(mean + sd * (x / 2 + rng.normal(size=rows)), steps, shares)}
    )


def masses(law, y, steps, shares, above=None):
    """The likelihood of continuous reports, given that they exceed a limit."""
    on = [np.abs(y / step - np.rint(y / step)) < 1e-9 for step in steps if step]
    total = seen = 0
    for step, share, is_on in zip(steps, shares, [None] * (0 in steps) + on, strict=True):
        if step:
            total += share * is_on * (law.cdf(y + step / 2) - law.cdf(y - step / 2))
        else:
            total += share * ~np.any(on, axis=0) * law.pdf(y)
        if above is not None:
            seen += share * law.sf(step * (np.floor(above / step) + 0.5) if step else above)
    return total / (1 if above is None else seen)


def shares_of(fit):
    return fit.summary().filter(like="share[", axis=0)


@pytest.fixture(scope="module")
def smokers():
    return cp.fit(CIGS, SMOKERS, **COUNTS, truncation=(1, None))


def test_the_reference_case_with_and_without_truncation(smokers):
    whole = cp.fit(CIGS, SMOKERS, **COUNTS)
    for fit, expected in [(whole, EXPECTED), (smokers, EXPECTED["given_positive_report"])]:
        summary, errors = fit.summary(), pd.Series(expected["std_errors"])
        assert list(summary.index) == list(errors.index)
        assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-7)
        gaps = (summary.estimate - pd.Series(expected["estimates"])) / errors
        np.testing.assert_allclose(gaps, 0, atol=1e-5)
        np.testing.assert_allclose(summary.std_error, errors, rtol=1e-5)
        assert fit.aic == pytest.approx(2 * 7 - 2 * fit.loglik)
        assert fit.problems == []


@pytest.mark.parametrize(
    ("steps", "mean", "sd", "above"),
    [((0.1, 0.5, 1), 7, 1.5, None), ((7, 30), 90, 40, 30), ((0, 0.5, 1), 2, 1.5, 0)],
)
def test_continuous_reports_match_scipy(steps, mean, sd, above):
    table = normal_table(150, steps, np.full(len(steps), 1 / len(steps)), mean, sd)
    table = table if above is None else table[table.y > above]
    formula = f"heaped(y, {str(steps[::-1])[1:-1]}) ~ x"
    fit = cp.fit(formula, table, family="normal", **QUICK, truncation=(above, None))
    intercept, slope, sigma, *shares = fit.summary().estimate
    law = stats.norm(intercept + slope * table.x, sigma)
    expected = np.log(masses(law, table.y, steps, shares, above))
    assert fit.loglik == pytest.approx(expected.sum(), abs=1e-8)
    np.testing.assert_allclose(fit.score(table, by_row=True), expected, atol=1e-9)
    likelihood = Start.of(fit.regression, {}).likelihood
    point = np.linspace(-0.3, 0.4, likelihood.size)
    numeric = differenced_hessian(likelihood, point)
    np.testing.assert_allclose(likelihood.hessian(point), numeric, rtol=1e-5, atol=1e-4)
    moves = 1e-5 * np.eye(len(point))
    slopes = [(likelihood(point + each)[0] - likelihood(point - each)[0]) / 2e-5 for each in moves]
    np.testing.assert_allclose(likelihood(point)[1], slopes, rtol=1e-5, atol=1e-5)


def test_a_window_holds_its_low_end_only_if_a_report_is_there():
    table = normal_table(200, (1, 10), (0.5, 0.5))
    kept, options = table[table.y >= 40], {"family": "normal", **QUICK}
    at, below = (
        cp.fit("heaped(y, 1, 10) ~ 1", kept, **options, truncation=(end, None))
        for end in (40, 39.5)
    )
    assert at.loglik == pytest.approx(below.loglik)
    assert at.score(kept[kept.y > 40]) == pytest.approx(below.score(kept[kept.y > 40]))


def test_a_report_of_zero_is_a_small_positive_value():
    y = heap(np.random.default_rng(0).lognormal(1, 1, 100), (1, 5), (0.5, 0.5))
    fit = cp.fit("heaped(y, 1, 5) ~ 1", {"y": y}, family="lognormal", **QUICK)
    mu, sigma, *shares = fit.summary().estimate
    expected = masses(stats.lognorm(sigma, scale=np.exp(mu)), y, (1, 5), shares)
    assert (y == 0).any()
    assert fit.loglik == pytest.approx(np.log(expected).sum())


def test_a_share_has_the_likelihood_ratio_interval():
    y = normal_table(80, (1, 5, 10), (0.1, 0.6, 0.3)).y.to_numpy()
    fit = cp.fit("heaped(y, 1, 5, 10) ~ 1", {"y": y}, family="normal", **QUICK)

    def excess(share, at):
        def loss(point):
            shares = np.insert((1 - share) * expit([point[2], -point[2]]), at, share)
            return -np.log(masses(stats.norm(*point[:2]), y, (1, 5, 10), shares)).sum()

        return 2 * (fit.loglik + minimize(loss, [50, 13, 0], tol=1e-3).fun) - stats.chi2.ppf(
            0.95, 1
        )

    for at, row in enumerate(shares_of(fit).itertuples()):
        np.testing.assert_allclose([excess(row.lower, at), excess(row.upper, at)], 0, atol=0.06)


@pytest.mark.parametrize(
    ("used", "unused"), [((5, 10), [1]), ((1, 5), [10]), ((10,), [1, 5]), ((1,), [5, 10])]
)
def test_a_share_of_zero_is_a_result(used, unused):
    table = normal_table(300, used, np.full(len(used), 1 / len(used)), seed=3)
    table = table.drop(
        table.index[table.y % unused[-1] == 0][:: 3 if unused[-1] > used[-1] else 999]
    )
    table = table.drop(table.index[table.y % 10 == 5][::3]) if used == (1,) else table
    fit = cp.fit("heaped(y, 1, 5, 10) ~ x", table, family="normal", **QUICK)
    response = f"heaped(y, {used[0]}, {used[1]})" if used[1:] else f"rounded(y, {used[0]})"
    simpler = cp.fit(f"{response} ~ x", table, family="normal", **QUICK)
    rows = fit.summary().loc[[f"share[{step}]" for step in unused]]
    assert fit.loglik == pytest.approx(simpler.loglik, abs=1e-8)
    assert (rows[["estimate", "lower"]] == 0).all(axis=None)
    assert rows.upper.between(1e-3, 0.15).all()
    assert fit.problems == []
    pd.testing.assert_frame_equal(fit.summary()[:3], simpler.summary()[:3], rtol=1e-4)


def test_draws_of_a_share_near_zero_stay_near_it():
    y = np.repeat(np.arange(10.0, 90), [21 if at % 10 == 0 else 20 for at in range(80)])
    fit = cp.fit("heaped(y, 1, 10) ~ 1", {"y": y}, family="normal", **QUICK)
    row = fit.summary().loc["share[10]"]
    assert 0 < row.estimate < row.std_error
    assert np.quantile(fit.draws["share[10]"], 0.95) == pytest.approx(row.upper, rel=0.3)


def test_a_shape_and_a_share_at_their_limits_together():
    y = heap(np.random.default_rng(0).binomial(60, 0.5, 200), (5, 10), (0.5, 0.5))
    y = np.clip(y, 25, 35)
    with pytest.warns(cp.FitWarning, match="shape runs to infinity"):
        fit = cp.fit("heaped(y, 1, 5, 10) ~ 1", {"y": y}, **COUNTS)
    poisson = cp.fit("heaped(y, 5, 10) ~ 1", {"y": y}, family="poisson", **QUICK)
    assert fit.loglik == pytest.approx(poisson.loglik)
    assert fit.summary().estimate["share[1]"] == 0


def test_fixed_shares(smokers):
    best = smokers.summary().estimate
    for names in (SHARES[2:], SHARES[:2], SHARES):
        fit = cp.fit(CIGS, SMOKERS, **COUNTS, truncation=(1, None), fixed=best[names].to_dict())
        assert fit.loglik == pytest.approx(smokers.loglik, abs=1e-8)
        np.testing.assert_allclose(fit.summary().estimate, best, rtol=1e-6)
        np.testing.assert_allclose(fit.summary().std_error[names], 0, atol=1e-12)
    none = cp.fit(CIGS, SMOKERS, **COUNTS, fixed={"share[5]": 0})
    assert none.loglik == pytest.approx(cp.fit(CIGS.replace("5, ", ""), SMOKERS, **COUNTS).loglik)


def test_weights_order_and_units_do_not_matter():
    table = normal_table(60, (1, 5), (0.5, 0.5)).assign(w=np.arange(60) % 3 + 1)
    fit = cp.fit("heaped(y, 1, 5) ~ x", table, family="logistic", **QUICK, weights="w")
    long = table.loc[table.index.repeat(table.w)][::-1]
    small = long.assign(y=(long.y / 100).astype("float32"))
    other = cp.fit("heaped(y, 0.01, 1 / 20) ~ x", small, family="logistic", **QUICK)
    assert other.loglik == pytest.approx(fit.loglik)
    np.testing.assert_allclose(shares_of(other).iloc[:, :4], shares_of(fit).iloc[:, :4], rtol=1e-5)


def test_answers_describe_the_true_value(smokers):
    values, row = smokers.summary().estimate, SMOKERS[:1]
    mean = np.exp(values["Intercept"] + values[["educ", "age"]] @ row[["educ", "age"]].iloc[0])
    law = stats.nbinom(values["shape"], values["shape"] / (values["shape"] + mean))
    assert smokers.predict(row).estimate.item() == pytest.approx(mean)
    assert smokers.predict(row, "survival", 20).estimate.item() == pytest.approx(law.sf(20))
    assert smokers.score(SMOKERS) * len(SMOKERS) == pytest.approx(smokers.loglik)


@pytest.mark.slow
def test_replicates_have_the_heaps_that_the_plot_expects(smokers):
    ax = cp.plots.heaps(smokers, ax=Figure().subplots())
    points, expected = ax.lines[0].get_data()
    reports = np.hstack([each.reports for each in smokers.replicate(100, seed=0)])
    assert reports.min() == 1
    np.testing.assert_allclose([np.mean(reports == each) for each in points], expected, atol=0.01)
    heights = [bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(heights, [np.mean(SMOKERS.cigs == each) for each in points])


def test_the_information_lost_is_that_of_a_known_step():
    table = normal_table(3000, (1, 10), (0.5, 0.5), sd=6)
    fit = cp.fit("heaped(y, 1, 10) ~ x", table, family="normal", **QUICK)
    summary = fit.summary()
    exact = summary.estimate["sigma"] ** 2 / np.sum((table.x - table.x.mean()) ** 2)
    lost = fit.information_lost()
    assert list(lost.index) == ["Intercept", "x", "sigma"]
    assert lost["x"] == pytest.approx(1 - exact / summary.std_error["x"] ** 2, abs=0.003)


def test_saving_and_pickling(smokers, tmp_path):
    smokers.save(tmp_path / "fit.nc")
    for again in cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(smokers)):
        pd.testing.assert_frame_equal(again.summary(), smokers.summary())
        assert again.score(SMOKERS) == smokers.score(SMOKERS)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("heaped(cigs, 5, 10)", {}, r"In rows 0, .* not a multiple of any of the steps 5 and 10"),
        ("heaped(cigs, 5)", {}, r"from 2 to 8 steps.*rounded\(y, 5\)"),
        ("heaped(cigs, [1, 5])", {}, "The form is heaped"),
        ("heaped(cigs, 1, educ)", {}, "steps of heaped are numbers"),
        ("heaped(cigs, 1, -5)", {}, "not negative"),
        ("heaped(cigs, 1, 5, 5)", {}, "must all differ"),
        ("heaped(cigs, 0, 1)", {}, "0 and 1 both mean"),
        ("heaped(cigs, 1, 2.5)", {}, "whole number"),
        ("heaped(cigs - 10, 1, 5)", {}, "the count is negative"),
        ("heaped(cigs - 10, 1, 5)", {"family": "gamma"}, "0 or less"),
        ("heaped(cigs, 1, 5)", {"truncation": (5, None)}, "rows 0, .* outside the truncation"),
        (
            "heaped(cigs, 1, 5)",
            {"fixed": {"share[1]": 0}},
            r"rows 0, .* with share\[1\] fixed at 0",
        ),
        ("heaped(cigs, 1, 5)", {"fixed": dict.fromkeys(SHARES[:2], 0.6)}, "sum to 1"),
        ("heaped(cigs, 1, 5)", {"priors": dict.fromkeys(SHARES[:2])}, "only one can have a prior"),
        ("heaped(cigs, 1, 5)", {"formulas": {"share[5]": "~ age"}}, "does not apply"),
    ],
)
def test_bad_input_is_named(response, options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.fit(f"{response} ~ 1", SMOKERS, **COUNTS | options)


def test_what_cannot_allow_for_heaps_refuses_them():
    with pytest.raises(cp.DataError, match="would follow the heaps"):
        cp.curves("heaped(cigs, 1, 5) ~ 1", SMOKERS)
    with pytest.raises(cp.NoEstimateError):
        cp.fit("heaped(y, 1, 5) ~ 1", {"y": [10.0] * 5}, family="normal", **QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("family", OTHER_FAMILIES)
@pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
def test_every_family_sums_its_own_intervals(family, tmp_path):
    fit = cp.fit("heaped(cigs, 1, 5) ~ 1", SMOKERS, family=family, **QUICK)
    y, (one, five) = SMOKERS.cigs.to_numpy(), shares_of(fit).estimate
    cdf = fit.average("cdf", np.arange(-3, 90) + 0.5).estimate.to_numpy()
    expected = one * (cdf[y + 3] - cdf[y + 2]) + five * (y % 5 == 0) * (cdf[y + 5] - cdf[y])
    assert fit.score(SMOKERS, by_row=True)[y < 60].to_numpy() == pytest.approx(
        np.log(expected[y < 60]), abs=1e-5
    )
    assert fit.score(SMOKERS) * len(y) == pytest.approx(fit.loglik)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cp.load(tmp_path / "fit.nc").summary(), fit.summary())
    assert (
        cp.fit("heaped(cigs, 1, 5) ~ 1", SMOKERS, family=fit.family, **QUICK).loglik == fit.loglik
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_the_report_shows_the_heaps(family, tmp_path):
    fit = cp.fit("heaped(cigs, 1, 5, 7) ~ 1", SMOKERS, family=family, **QUICK)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"{fit.summary().estimate['share[5]']:.1%}" in page
    assert "not cured" not in page
    assert "of the rest</code>" not in page


@pytest.mark.slow
def test_the_posterior_a_prior_and_the_pymc_model(smokers):
    import pymc as pm

    options = COUNTS | {"truncation": (1, None), "seed": 0, "progressbar": False}
    fit = cp.fit(CIGS, SMOKERS, **options | {"method": "nuts", "draws": 500})
    best = smokers.summary()
    np.testing.assert_array_less(abs(fit.summary().estimate - best.estimate), 0.4 * best.std_error)
    np.testing.assert_allclose(sum(fit.draws[name] for name in SHARES), 1)
    logs = pm.compute_log_likelihood(
        fit.idata.isel(draw=[0, 1]), model=fit.model, extend_inferencedata=False, progressbar=False
    )
    np.testing.assert_allclose(logs["observed"], fit.idata["log_likelihood"]["observed"][:, :2])
    prior = {"share[10]": pm.Beta.dist(4000, 6000)}
    held = cp.fit(
        CIGS, SMOKERS, **options | {"method": "map"}, priors={"share[10]": pm.Beta.dist(6000, 4000)}
    )
    assert held.summary().loc["share[10]", ["lower", "upper"]].to_numpy() == pytest.approx(
        [0.59, 0.61], abs=0.002
    )
    with pytest.warns(cp.FitWarning, match=r"prior for share\[10\].*conflicts"):
        cp.fit(CIGS, SMOKERS, **options | {"method": "map"}, priors=prior)


@pytest.mark.slow
def test_groups_with_a_share_of_zero():
    rng, group = np.random.default_rng(0), np.arange(200) % 20
    y = heap(50 + 8 * rng.normal(size=20)[group] + 8 * rng.normal(size=200), (5, 10), (0.5, 0.5))
    table = pd.DataFrame({"y": y, "g": group})
    fit = cp.fit("heaped(y, 1, 5, 10) ~ (1 | g)", table, family="normal", **QUICK)
    mu, sigma, *shares, sd = fit.summary().estimate
    nodes = np.linspace(-6, 6, 241)[:, None]
    rows = masses(stats.norm(mu + sd * nodes, sigma), y, (1, 5, 10), shares)
    each = [
        0.05 * stats.norm.pdf(nodes[:, 0]) @ rows[:, group == g].prod(axis=1) for g in range(20)
    ]
    assert shares[0] == 0
    assert fit.loglik == pytest.approx(np.log(each).sum(), abs=1e-5)
    new = masses(stats.norm(mu, np.hypot(sd, sigma)), y, (1, 5, 10), shares)
    np.testing.assert_allclose(fit.score(table[["y"]], by_row=True), np.log(new), atol=1e-6)
    assert fit.information_lost().between(0, 0.2).all()


@pytest.mark.slow
def test_a_large_table_with_a_share_of_zero():
    table = normal_table(80_000, (5, 10), (0.5, 0.5))
    fit = cp.fit("heaped(y, 1, 5, 10) ~ x", table, family="normal", **QUICK)
    simpler = cp.fit("heaped(y, 5, 10) ~ x", table, family="normal", **QUICK)
    assert fit.loglik == pytest.approx(simpler.loglik, abs=1e-6)
    assert 1.9 / len(table) < fit.summary().upper["share[1]"] < 4 / len(table)


@pytest.mark.slow
def test_the_family_check_keeps_its_level_under_truncation():
    found = []
    for seed in range(40):
        table = normal_table(300, (1, 5, 20), (0.3, 0.3, 0.4), mean=15, seed=seed)
        options = {"family": "normal", "truncation": (0, None), **QUICK}
        fit = cp.fit("heaped(y, 1, 5, 20) ~ x", table[table.y > 0], **options)
        found.append(fit.family_check().p_value)
    assert np.mean(np.array(found) < 0.05) <= 0.15


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
@pytest.mark.parametrize("method", ["mle", "map"])
def test_tiny_and_awkward_tables_give_ordered_intervals_or_a_reason(method):
    rng, fitted = np.random.default_rng(0), 0
    for seed in range(40):
        steps = [(1, 5, 10), (1, 2, 5, 10), (7, 30), (0, 5)][seed % 4]
        true = rng.poisson(rng.choice([1, 8, 60]) * rng.gamma(3, 1 / 3, rng.choice([3, 8, 30])))
        y = heap(true, steps, rng.dirichlet(np.full(len(steps), 0.5)), seed)
        family = rng.choice(["poisson", "negative_binomial", "lognormal", "normal"])
        formula = f"heaped(y, {str(steps)[1:-1]}) ~ 1"
        try:
            fit = cp.fit(formula, {"y": y}, **QUICK | {"family": family, "method": method})
        except cp.NoEstimateError:
            continue
        rows, fitted = shares_of(fit), fitted + 1
        assert rows.estimate.sum() == pytest.approx(1), seed
        assert rows.eval("0 <= lower <= estimate + 1e-12 <= upper + 2e-12 <= 1 + 2e-12").all(), seed
        assert (rows.lower < rows.upper).all(), seed
    assert fitted > 20

"""Averages, ratios, tests and limits against R's survival, flexsurv and EnvStats."""

import numpy as np
import pytest
from scipy import special, stats

import coarse_pp as cp
from tests.cases import case

COLUMNS = ["estimate", "std_error", "lower", "upper"]


@pytest.fixture(scope="module")
def trial():
    table, expected = case("answers")
    return cp.fit(expected["formula"], table, family="weibull", method="mle"), expected


@pytest.fixture(scope="module")
def manganese():
    table, expected = case("nondetect_summary")
    fit = cp.fit("flagged(result, qualifier) ~ 1", table, family="lognormal", method="mle")
    return fit, expected


def test_hazard_ratios(trial):
    fit, expected = trial
    found, wald = fit.ratios("hazard"), fit.ratios("hazard", intervals="wald")
    assert list(found.columns) == COLUMNS
    assert list(found.index) == list(expected["hazard_ratios"])
    for name, ratio in expected["hazard_ratios"].items():
        assert found.estimate[name] == pytest.approx(ratio["estimate"], rel=1e-6)
        assert found.std_error[name] / ratio["estimate"] == pytest.approx(ratio["log_se"], rel=1e-4)
        ends = [ratio["lower"], ratio["upper"]]
        assert wald.loc[name, ["lower", "upper"]].tolist() == pytest.approx(ends, rel=1e-4)


def test_time_ratios_are_the_summarys_own_intervals(trial):
    fit, _ = trial
    found = fit.ratios("time")[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(found, np.exp(fit.summary().loc[found.index, found.columns]))


@pytest.mark.parametrize(("kind", "key"), [("survival", "survival"), ("restricted_mean", "rmst")])
def test_standardised_curves_and_their_differences(trial, kind, key):
    fit, expected = trial
    rows = expected["standardised"][key]
    times = [row["time"] for row in rows]
    levels = fit.average(kind, at=times, setting={"hormone": ["no", "yes"]})
    gaps = fit.contrast("hormone", kind, at=times)
    assert levels.index.names == gaps.index.names == ["hormone", "at"]
    for row in rows:
        for arm in ("no", "yes"):
            found = levels.loc[arm, row["time"]]
            assert found.estimate == pytest.approx(row["estimates"][arm], rel=1e-6)
            assert found.std_error == pytest.approx(row["std_errors"][arm], rel=1e-3)
        found = gaps.loc["yes", row["time"]]
        assert found.estimate == pytest.approx(row["difference"], rel=1e-5)
        assert found.std_error == pytest.approx(row["difference_se"], rel=1e-3)


def test_default_limits_are_those_of_the_posterior_under_flat_priors(trial):
    fit, table = trial[0], case("answers")[0]
    columns = np.column_stack(
        [
            np.ones(686),
            table.hormone == "yes",
            table.grade == "g2",
            table.grade == "g3",
            table.nodes,
        ]
    )
    # Importance sampling, on a likelihood that is written out.
    centre = fit.summary().estimate[:6].to_numpy()
    proposal = stats.multivariate_t(centre, fit.vcov, df=8, seed=0)
    draws = proposal.rvs(20_000)
    slopes, sigma = draws[:, :5], draws[:, 5:]
    z = (np.log(table.time.to_numpy()) - slopes @ columns.T) / sigma
    logs = (z - np.log(sigma)) @ table.event - np.exp(z).sum(axis=1) - np.log(sigma[:, 0])
    weights = special.softmax(logs - proposal.logpdf(draws))

    def survival(hormone):
        columns[:, 1] = hormone
        return np.exp(-np.exp((np.log(365) - slopes @ columns.T) / sigma)).mean(axis=1)

    for found, values in [
        (fit.contrast("hormone", "survival", 365).iloc[0], survival(1) - survival(0)),
        (fit.ratios().loc["grade[T.g2]"], np.exp(-slopes[:, 2] / sigma[:, 0])),
    ]:
        below = [weights @ (values < end) for end in (found.lower, found.upper)]
        assert below == pytest.approx([0.025, 0.975], abs=0.005)


def test_the_likelihood_ratio_of_a_factor(trial):
    fit, expected = trial
    found, wanted = fit.test(), expected["likelihood_ratio"]
    assert list(found.index) == ["hormone", "grade", "nodes"]
    assert found.loc["grade"].to_dict() == pytest.approx({key: wanted[key] for key in found})


def test_criteria_and_covariance(trial):
    fit, expected = trial
    assert fit.aic == pytest.approx(12 - 2 * expected["loglik"])
    assert fit.bic == pytest.approx(6 * np.log(686) - 2 * expected["loglik"])
    errors = list(expected["std_errors"].values())
    errors[-1] *= np.exp(expected["estimates"]["log_sigma"])
    np.testing.assert_allclose(np.sqrt(np.diag(fit.vcov)), errors, rtol=1e-4)


def test_the_summary_of_a_weibull_has_its_shape_and_life(trial):
    summary, expected = trial[0].summary(), trial[1]
    shape = np.exp(-expected["estimates"]["log_sigma"])
    assert summary.estimate["shape"] == pytest.approx(shape)
    assert summary.std_error["shape"] == pytest.approx(
        shape * expected["std_errors"]["log_sigma"], rel=1e-4
    )
    assert summary.lower["shape"] == pytest.approx(1 / summary.upper["sigma"])
    life = np.exp(expected["estimates"]["Intercept"])
    assert summary.estimate["baseline_characteristic_life"] == pytest.approx(life)


def test_the_profile_limits_of_a_lognormal_mean(manganese):
    fit, expected = manganese
    wanted = expected["lognormal"]
    for ask in (lambda **o: fit.predict(**o).iloc[0], lambda **o: fit.average(**o).iloc[0]):
        found = ask(side="upper", intervals="profile")
        assert found.tolist() == pytest.approx(
            [wanted["mean"], expected["std_errors"]["mean"], 0, wanted["upper_95"]], rel=1e-4
        )
        assert ask(intervals="profile").tolist()[2:] == pytest.approx(
            wanted["two_sided_95"], rel=1e-4
        )


def test_every_way_to_ask_for_the_mean_agrees(manganese):
    fit, expected = manganese
    derived = fit.derive(lambda p: np.exp(p["Intercept"] + p["sigma"] ** 2 / 2)).iloc[0]
    np.testing.assert_allclose(derived, fit.average().iloc[0], rtol=1e-4)
    np.testing.assert_allclose(derived, fit.predict().iloc[0], rtol=1e-4)
    assert fit.average(side="upper").upper.item() > expected["lognormal"]["upper_95"]


@pytest.mark.parametrize("sd", [0.4, 1.0, 1.6])
def test_the_default_limits_of_an_exact_lognormal_mean_are_lands(sd):
    logs = sd * np.random.default_rng(0).normal(size=12)
    fit = cp.fit("y ~ 1", {"y": np.exp(logs)}, family="lognormal", method="mle")
    shares = []
    for limit in fit.average(prob=0.9).iloc[0, 2:]:
        # Land's exact test: given the length of the gaps, the cosine of their angle to a constant.
        gaps, cosines = logs - np.log(limit), np.linspace(-1, 1, 200_001)
        length = np.sqrt(12 * gaps @ gaps)
        density = (1 - cosines**2) ** 4.5 * np.exp(-length * cosines / 2)
        shares.append(density[cosines < gaps.sum() / length].sum() / density.sum())
    assert shares == pytest.approx([0.95, 0.05], abs=0.005)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_limits_need_no_seed_and_ignore_order_and_units(method):
    table = case("nondetect_summary")[0][:12].assign(x=np.arange(12.0) % 5)

    def limit(table, **options):
        fit = cp.fit(
            "flagged(result, qualifier) ~ x", table, family="lognormal", method=method, **options
        )
        return fit.average(side="upper").upper.item()

    first = limit(table)
    assert limit(table) == limit(table, seed=5) == first
    moved = table[::-1].assign(result=table.result * 1e-6, x=table.x * 1e3 + 1e6)
    assert limit(moved) * 1e6 == pytest.approx(first, rel=1e-4)


@pytest.mark.parametrize("prob", [0.6, 0.9, 0.95, 0.999])
def test_a_test_with_no_failures_gives_weibayes_bound(prob):
    hours = np.array([500.0, 500, 750, 1000, 1200])
    with pytest.warns(cp.FitWarning, match="lower bound"):
        fit = cp.fit(
            "surv(t, e) ~ 1",
            {"t": hours, "e": [0] * 5},
            family="weibull",
            method="mle",
            fixed={"shape": 2},
        )
    life = np.sqrt(np.sum(hours**2) / -np.log(1 - prob))
    found = fit.predict({"t": [1]}, "quantile", at=0.1, side="lower", prob=prob).iloc[0]
    assert found.lower == pytest.approx(life * np.sqrt(-np.log(0.9)), rel=1e-5)
    assert found.estimate == found.upper == np.inf
    found = fit.average("survival", at=300, side="lower", prob=prob).iloc[0]
    assert found.lower == pytest.approx(np.exp(-((300 / life) ** 2)), rel=1e-5)
    assert fit.summary(2 * prob - 1).lower["characteristic_life"] == pytest.approx(life, rel=1e-5)
    plain = np.sqrt(2 * np.sum(hours**2)) / stats.norm.ppf(prob)
    found = fit.average("quantile", at=1 - 1 / np.e, side="lower", prob=prob, intervals="profile")
    assert found.lower.item() == pytest.approx(plain, rel=1e-4)


def test_no_failures_and_a_free_shape_still_have_no_estimate():
    with pytest.raises(cp.NoEstimateError, match="right-censored"):
        cp.fit("surv(t, e) ~ 1", {"t": [1, 2], "e": [0, 0]}, family="weibull", method="mle")


def test_a_test_with_no_failures_saves_and_has_no_false_checks(tmp_path):
    units = {"t": [500.0, 800.0], "e": [0, 0], "n": [3, 2]}
    with pytest.warns(cp.FitWarning, match="lower bound"):
        fit = cp.fit("surv(t, e) ~ 1", units, family="exponential", method="mle", weights="n")
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    # The classical bound on the mean time between failures.
    wanted = 2 * 3100 / stats.chi2.ppf(0.95, 2)
    assert loaded.average(side="lower").lower.item() == pytest.approx(wanted, rel=1e-5)
    assert loaded.average("hazard", 10, side="upper").upper.item() == pytest.approx(
        1 / wanted, rel=1e-5
    )
    found = loaded.average("restricted_mean", 400, side="lower").iloc[0]
    assert [found.estimate, found.lower] == pytest.approx(
        [400, wanted * -np.expm1(-400 / wanted)], rel=1e-5
    )
    assert loaded.average("cdf", 400).estimate.item() == 0
    assert loaded.average("gini").iloc[0, [0, 2, 3]].tolist() == pytest.approx([0.5] * 3)
    assert loaded.derive(lambda p: -p["Intercept"]).estimate.item() == -np.inf
    assert not loaded.family_check().testable
    assert np.all(loaded.impute(20, seed=0) > 500)


def test_the_limits_of_a_gamma_mean_have_the_skew_of_the_likelihood():
    values = np.random.default_rng(0).gamma(1, 1, 12)
    fit = cp.fit("y ~ 1", {"y": values}, family="gamma", method="mle")
    # The posterior under priors that are flat in the logs of the mean and the shape.
    mean, shape = np.geomspace(0.1, 20, 1500)[:, None, None], np.geomspace(0.1, 10, 100)[:, None]
    masses = stats.gamma.pdf(values, shape, scale=mean / shape).prod(axis=-1).sum(axis=1)
    ends = fit.average(prob=0.9).iloc[0, 2:].astype(float)
    below = np.interp(ends, mean.ravel(), masses.cumsum() / masses.sum())
    assert below == pytest.approx([0.05, 0.95], abs=0.015)

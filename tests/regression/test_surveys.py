"""Design-based errors, against R's survey and survival packages and against the jackknife."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import coarse_pp as cp
from tests.cases import case
from tests.laws import mle, simulate

DESIGN = cp.Survey(weights="weight", strata="stratum", cluster="psu")
FORMULA = "interval(lower, upper) ~ x"


def on_log_sigma(fit):
    """Return estimates and errors as R has them, with log sigma."""
    table = fit.summary().iloc[: len(fit.vcov), :2].rename(index={"sigma": "log_sigma"})
    sigma, error = table.loc["log_sigma"]
    table.loc["log_sigma"] = np.log(sigma), error / sigma
    return table


@pytest.fixture(scope="module")
def nhanes():
    table, expected = case("survey")
    return mle(expected["formula"], table, "weibull", survey=DESIGN), table, expected


@pytest.fixture(scope="module")
def sample():
    """Forty clusters in four strata, which differ in their predictor and in their outcome."""
    table, rng = (
        simulate("lognormal", 800, 0, group_sd=0.3, group_size=20),
        np.random.default_rng(1),
    )
    table["x"] += rng.normal(size=40)[table.g]
    return table.assign(psu=table.g // 4, stratum=table.g % 4, weight=rng.uniform(50, 200, 800))


def test_a_stratified_cluster_sample_matches_svysurvreg(nhanes):
    fit, _, expected = nhanes
    found = on_log_sigma(fit)
    assert found.estimate.to_dict() == pytest.approx(expected["estimates"], abs=1e-6)
    assert found.std_error.to_dict() == pytest.approx(expected["std_errors"], rel=1e-4)
    assert fit.loglik == pytest.approx(expected["loglik"])
    row = fit.summary().loc["sex[T.male]"]
    assert (row.upper - row.estimate) / row.std_error == pytest.approx(stats.t.ppf(0.975, 17))
    assert "5,431 rows in 31 clusters and 14 strata" in str(fit)


@pytest.mark.parametrize(
    ("options", "key", "units"),
    [({"cluster": "id"}, "std_errors", 197), ({"survey": cp.Survey()}, "std_errors_robust", 394)],
)
def test_clusters_match_survregs_sandwich(options, key, units):
    table, expected = case("robust")
    found = on_log_sigma(mle(expected["formula"], table, "weibull", **options))
    assert found.estimate.to_dict() == pytest.approx(expected["estimates"], abs=1e-6)
    errors = found.std_error * np.sqrt((units - 1) / units)
    assert errors.to_dict() == pytest.approx(expected[key], rel=1e-4)


def test_the_design_reaches_every_answer_of_a_saved_fit(nhanes, tmp_path):
    nhanes[0].save(tmp_path / "fit.nc")
    fit = cp.load(tmp_path / "fit.nc")
    row = fit.summary().loc["sex[T.male]"].iloc[:4].astype(float)
    np.testing.assert_allclose(fit.derive(lambda p: p["sex[T.male]"]).iloc[0], row, atol=1e-9)
    np.testing.assert_allclose(fit.contrast("sex", "linear").iloc[0], row, atol=1e-7)
    ratio = fit.ratios("time").loc["sex[T.male]"]
    assert np.log(ratio.upper) == pytest.approx(row.upper)
    tests = fit.test()
    assert tests.p_value["sex"] == pytest.approx(
        2 * stats.t.sf(abs(row.estimate / row.std_error), 17)
    )
    assert tests.p_value["race"] == pytest.approx(
        stats.f.sf(tests.statistic["race"] * 14 / 68, 4, 14)
    )
    assert fit.aic == nhanes[0].aic
    assert fit.impute().shape == (1, 5431) == (1, len(fit.residuals()))
    with pytest.raises(cp.DataError, match="ignores the survey's design"):
        fit.average(intervals="profile")


def test_an_average_has_the_jackknifes_error_with_the_sampling_of_its_rows(sample):
    def answers(fit):
        return pd.concat([fit.average("median"), fit.average("cdf", 2), fit.average("gini")])

    found = answers(mle(FORMULA, sample, "lognormal", survey=DESIGN))
    replicates = []
    for _, rows in sample.groupby("g"):
        weights = sample.weight * np.where(sample.stratum == rows.stratum.iloc[0], 10 / 9, 1)
        survey = cp.Survey(weights=weights.mask(sample.index.isin(rows.index), 0))
        fit = mle(FORMULA, sample, "lognormal", survey=survey)
        object.__setattr__(fit.dataset, "design", None)  # only the estimates are needed
        replicates.append(answers(fit).estimate - found.estimate)
    errors = np.sqrt(0.9 * np.sum(np.square(replicates), axis=0))
    np.testing.assert_allclose(found.std_error, errors, rtol=0.06)


def test_a_weighted_mean_has_the_error_of_a_ratio_estimator_however_it_is_modelled(sample):
    # With exact normal rows and an intercept, the average of the fit is the weighted mean itself.
    shares = sample.weight / sample.weight.sum()
    terms = shares * (sample.y - shares @ sample.y)
    wanted = np.sqrt(np.sum(terms**2) * 800 / 799)
    for formula, tolerance in (("y ~ 1", 1e-5), ("y ~ x", 0.03)):
        found = mle(formula, sample, survey=cp.Survey(weights="weight")).average().iloc[0]
        assert found.estimate == pytest.approx(shares @ sample.y)
        assert found.std_error == pytest.approx(wanted, rel=tolerance)
    totals = terms.groupby([sample.stratum, sample.psu]).sum()
    wanted = np.sqrt(10 * totals.groupby("stratum").var().sum())
    fit = mle("y ~ x", sample, survey=DESIGN)
    assert fit.average().std_error.item() == pytest.approx(wanted, rel=1e-4)
    by_half = fit.average(by="all", data=sample.assign(all=1))
    assert by_half.std_error.item() == pytest.approx(wanted, rel=1e-4)


def test_copies_of_a_row_within_its_cluster_add_nothing(sample):
    once = mle(FORMULA, sample, "lognormal", cluster="g")
    thrice = mle(FORMULA, pd.concat([sample] * 3), "lognormal", cluster="g")
    counted = mle(FORMULA, sample.assign(n=3), "lognormal", cluster="g", weights="n")
    for other in (thrice, counted):
        np.testing.assert_allclose(other.vcov, once.vcov, rtol=1e-5)
        assert other.loo().p == pytest.approx(3 * once.loo().p)
        assert other.loo().se == pytest.approx(3 * once.loo().se)
    assert thrice.family_check().p_value == pytest.approx(counted.family_check().p_value)
    assert thrice.family_check().p_value > once.family_check().p_value / 2


def test_a_counted_row_is_as_many_rows_sampled_one_by_one(sample):
    table, survey = sample.assign(n=1 + sample.g % 3), cp.Survey(weights="weight", strata="stratum")
    counted = mle(FORMULA, table, "lognormal", survey=survey, weights="n")
    expanded = mle(FORMULA, table.loc[table.index.repeat(table.n)], "lognormal", survey=survey)
    pd.testing.assert_frame_equal(counted.summary(), expanded.summary(), rtol=1e-6)
    assert counted.loo().elpd == pytest.approx(expanded.loo().elpd)


def test_leaving_a_cluster_out_is_near_refitting_without_it(sample):
    fit = mle(FORMULA, sample, "lognormal", cluster="g")
    refits = [
        mle(FORMULA, sample[sample.g != g], "lognormal", cluster="g").score(rows) * len(rows)
        for g, rows in sample.groupby("g")
    ]
    assert fit.loo().p == pytest.approx(fit.loglik - sum(refits), rel=0.1)
    assert fit.aic == pytest.approx(-2 * fit.loo().elpd, abs=0.2 * fit.loo().p)


def test_a_subgroup_keeps_the_clusters_that_it_misses(sample):
    inside = (sample.psu > 1) * sample.weight
    terms = inside / inside.sum() * (sample.y - np.average(sample.y, weights=inside))
    wanted = np.sqrt(
        10 * terms.groupby([sample.stratum, sample.psu]).sum().groupby("stratum").var().sum()
    )
    fit = mle("y ~ 1", sample.assign(weight=inside), survey=DESIGN)
    assert fit.summary().std_error["Intercept"] == pytest.approx(wanted, rel=1e-5)
    assert fit.uncertainty.df == 28


@pytest.mark.parametrize("method", ["map", "nuts"])
def test_a_posterior_is_rescaled_to_the_sandwich(sample, method):
    options = {"family": "lognormal", "survey": DESIGN, "seed": 1, "progressbar": False}
    top, fit = (cp.fit(FORMULA, sample, method=each, **options) for each in ("mle", method))
    for ask in (lambda it: it.summary().iloc[:, :4], lambda it: it.average("cdf", 2)):
        found, wanted = ask(fit), ask(top)
        np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=0.06)
        assert ((found - wanted).abs().max(axis=1) < 0.25 * wanted.std_error).all()
    assert "log_likelihood" not in fit.idata.children


def test_labels_take_a_design(sample):
    table = sample.assign(high=np.where(sample.y > 3, "yes", "no"))
    found = cp.fit("labels(high) ~ 1", table, survey=DESIGN, method="mle").shares().loc["yes"]
    wanted = mle("z ~ 1", table.assign(z=1.0 * (table.y > 3)), survey=DESIGN).average().iloc[0]
    np.testing.assert_allclose(found[:2], wanted[:2], rtol=1e-4)


def test_weights_that_are_not_whole_are_refused_with_both_ways_on(sample):
    with pytest.raises(cp.DataError, match=r"survey=cp.Survey\(weights='weight'\).*round them"):
        mle(FORMULA, sample, weights="weight")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"survey": cp.Survey(strata="g", cluster="psu")}, "only one cluster"),
        (FORMULA, {"cluster": "one"}, "the only one"),
        (FORMULA, {"cluster": "holed"}, "In row 3, holed is missing"),
        (FORMULA, {"cluster": "G2"}, "no column 'G2'"),
        (FORMULA, {"cluster": "g", "survey": DESIGN}, "inside it"),
        (FORMULA, {"survey": "weight"}, "takes cp.Survey"),
        (f"{FORMULA} + (1 | g)", {"cluster": "g"}, "Use one of them"),
    ],
)
def test_a_bad_design_is_refused(sample, formula, options, message):
    with pytest.raises(cp.DataError, match=message):
        mle(formula, sample.assign(one=1, holed=sample.g.mask(sample.index == 3)), **options)


def test_a_level_in_one_cluster_is_a_problem(sample):
    with pytest.warns(cp.FitWarning, match="Only one cluster has first = True"):
        mle(f"{FORMULA} + first", sample.assign(first=sample.g == 0), cluster="g")

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import coarse_pp as cp
from tests.cases import numbers, read

INF = np.inf


def degenerate(name, family="lognormal", method="mle", **options):
    table = read(f"degenerate/{name}.csv")
    right = " + ".join(table.columns[2:]) or "1"
    return cp.fit(
        f"interval(lower, upper) ~ {right}", table, family=family, method=method, **options
    )


def fit_rows(rows, right="1", family="normal", method="mle", columns=None, **options):
    table = pd.DataFrame(rows, columns=["lower", "upper"]).assign(**(columns or {}))
    return cp.fit(
        f"interval(lower, upper) ~ {right}", table, family=family, method=method, **options
    )


RUNAWAYS = {
    "all_right": r"Intercept runs to \+infinity: every row is right-censored",
    "level_censored": r"(^|: )g runs to \+infinity: rows .* are all right-censored",
    "common_point": "sigma runs to 0: .* in every row's interval",
    "one_row": "sigma runs to 0: the value 2.4",
    "one_row_exact": "sigma runs to 0: the value 2 ",
    "collinear": "columns for x and x2 are collinear",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_missing_mle_is_named_and_explained(name):
    with pytest.raises(cp.NoEstimateError, match=RUNAWAYS[name]):
        degenerate(name)


@pytest.mark.parametrize("name", RUNAWAYS)
@pytest.mark.parametrize(
    "family", ["normal", "logistic", "student_t", "loglogistic", "weibull", "gamma"]
)
def test_no_family_gives_a_number_where_there_is_no_mle(name, family):
    with pytest.raises(cp.NoEstimateError, match=r"runs to|collinear"):
        degenerate(name, family)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_proper_prior_fits_and_says_what_it_determines(name):
    with pytest.warns(cp.FitWarning, match=f"Only the prior.*{RUNAWAYS[name]}"):
        fit = degenerate(name, method="map")
    assert np.isfinite(numbers(fit)).all(axis=None)
    assert len(fit.problems) == 1


@pytest.mark.parametrize("name", ["reversed", "zero_exact", "negative_exact"])
def test_a_bad_row_is_named(name):
    with pytest.raises(cp.DataError, match="row 1,"):
        degenerate(name)


def test_a_row_with_a_missing_value_is_left_out():
    with pytest.warns(cp.FitWarning, match="1 of 60 rows"):
        fit = degenerate("nan_x")
    rest = read("degenerate/baseline.csv").drop(index=1)
    expected = cp.fit("interval(lower, upper) ~ x", rest, family="lognormal", method="mle")
    assert fit.loglik == pytest.approx(expected.loglik)
    assert "left out" in fit.problems[0]


def test_a_lower_end_of_zero_is_left_censoring():
    table = read("degenerate/zero_lower_valid.csv").replace({"lower": {0: np.nan}})
    expected = cp.fit("interval(lower, upper) ~ x", table, family="lognormal", method="mle")
    pd.testing.assert_frame_equal(degenerate("zero_lower_valid").summary(), expected.summary())


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("family", ["lognormal", "normal"])
def test_other_units_give_the_same_fit(family, method):
    columns = ["estimate", "std_error"]
    base, times, plus, tiny = (
        degenerate(name, family, method).summary()[columns]
        for name in ("baseline", "x_times_1e9", "x_plus_1e9", "y_1e_12")
    )
    times.loc["x"] *= 1e9
    np.testing.assert_allclose(times, base, rtol=1e-7)
    # Adding 1e9 rounds x to seven decimals.
    np.testing.assert_allclose(plus[1:], base[1:], rtol=1e-6)
    assert plus.estimate["Intercept"] + 1e9 * plus.estimate["x"] == pytest.approx(
        base.estimate["Intercept"], rel=1e-6
    )
    if family == "normal":
        tiny *= 1e12
    else:
        tiny.loc["Intercept", "estimate"] += np.log(1e12)
    np.testing.assert_allclose(tiny, base, rtol=1e-7)


def test_intervals_with_a_common_point():
    with pytest.raises(cp.NoEstimateError, match=r"sigma runs to 0: the value 2\.5 lies in every"):
        fit_rows([(0, 3), (1, 4), (2, 5)])


def test_only_left_censored_rows():
    with pytest.raises(cp.NoEstimateError, match="location is unbounded below"):
        fit_rows([(-INF, 1), (-INF, 4)])


def test_half_lines_alone_fit_when_sigma_is_known():
    fit = fit_rows([(-INF, 1), (-1, INF)], fixed={"sigma": 1})
    assert fit.summary().estimate["Intercept"] == pytest.approx(0, abs=1e-9)
    assert fit.loglik == pytest.approx(-0.345507558047, abs=1e-11)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 2)] * 3 + [(2, 3)] * 5, "sigma runs to 0: the value 2 "),
        ([(-INF, 0)] * 3 + [(0, INF)] * 5, "sigma cannot be told .* one limit"),
        ([(-INF, 0), (-INF, 0), (0, INF), (-INF, 1), (1, INF), (1, INF)], "sigma runs to infinity"),
        ([(-INF, INF)], "say nothing"),
        ([(7, 7)] * 50, "sigma runs to 0"),
    ],
)
def test_other_shapes_of_data_with_no_mle(rows, message):
    with pytest.raises(cp.NoEstimateError, match=message):
        fit_rows(rows)


def test_a_perfect_line_has_no_mle():
    x = np.linspace(0, 1, 40)
    with pytest.raises(cp.NoEstimateError, match="sigma runs to 0"):
        fit_rows(np.c_[0.3 + x / 7, 0.3 + x / 7], "x", columns={"x": x})


def test_a_nearly_perfect_line_has_one():
    x, noise = np.linspace(0, 1, 40), np.random.default_rng(0).normal(0, 1e-9, 40)
    fit = fit_rows(np.c_[x + noise, x + noise], "x", columns={"x": x})
    residuals = noise - np.polyval(np.polyfit(x, noise, 1), x)
    assert fit.summary().estimate["sigma"] == pytest.approx(residuals.std(), rel=1e-5)


def test_a_censored_baseline_level_takes_the_contrasts_with_it():
    rows = [(1, INF), (2, INF), (1, 2), (3, 4), (0, 1), (2, 3)]
    with pytest.raises(
        cp.NoEstimateError, match=r"Intercept runs to \+.*g\[T.c\] runs to -.*0 and 1"
    ):
        fit_rows(rows, "g", columns={"g": list("aabbcc")})


@pytest.mark.parametrize("level", [[(1, 3), (2, 4), (2, 5)], [(2, 2)] * 3])
def test_one_level_whose_sigma_vanishes(level):
    rows, groups = [(0, 1), (2, 3), (5, 6), (1, 2), *level], list("aaaabbb")
    with pytest.raises(cp.NoEstimateError, match=r"to 0 in rows 4, 5 and 6.*log_sigma:g\[T.b\]"):
        fit_rows(rows, "g", sigma="~ g", columns={"g": groups})


def test_flat_priors_do_not_hide_a_runaway():
    import pymc as pm

    with pytest.raises(cp.NoEstimateError, match=r"g runs to \+infinity"):
        degenerate("level_censored", method="nuts", priors={"g": pm.Flat.dist()})


ENDS = st.tuples(st.sampled_from([-INF, 0, 1, 2, 3]), st.sampled_from([0, 1, 2, 3, INF]))


@given(
    st.lists(ENDS.map(sorted), min_size=1, max_size=6),
    st.sampled_from(["normal", "logistic"]),
)
def test_existence_agrees_with_the_rule_for_one_sample(rows, family):
    lower, upper = np.array(rows).T
    # With half-lines alone, the limits above must exceed those below on average.
    exists = lower.max() > upper.min() and (
        np.isfinite(upper - lower).any()
        or upper[upper < INF].mean() > lower[lower > -INF].mean() + 1e-9
    )
    if exists:
        assert np.isfinite(numbers(fit_rows(rows, family=family))).all(axis=None)
    else:
        with pytest.raises(cp.NoEstimateError):
            fit_rows(rows, family=family)


@pytest.mark.parametrize(("failures", "survivors"), [(1, 2_000), (3, 100_000), (20, 10_000_000)])
def test_a_few_failures_in_a_large_fleet_have_an_estimate(failures, survivors):
    """The Weibull's shape solves an equation of its own, with the scale profiled out."""
    times, counts = np.append(np.linspace(0.6, 0.9, failures), 1), [*[1] * failures, survivors]

    def score(shape):
        at_risk = np.average(np.log(times), weights=counts * times**shape)
        return 1 / shape + np.log(times[:-1]).mean() - at_risk

    fleet = {"years": times, "failed": times < 1, "n": counts}
    fit = cp.fit("surv(years, failed) ~ 1", fleet, family="weibull", method="mle", weights="n")
    assert fit.summary().estimate["shape"] == pytest.approx(optimize.brentq(score, 0.1, 50), 1e-6)

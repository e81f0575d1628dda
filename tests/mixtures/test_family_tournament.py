"""Mixtures of a family, chosen by tournament."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import coarse_pp as cp
from coarse_pp.data.boxes import Boxes
from coarse_pp.families.standard import FAMILIES
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.outliers import tail_chances

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
VALUES = {
    "normal": {"mu": [2, 12], "sigma": 1},
    "logistic": {"mu": [2, 12], "sigma": 0.7},
    "student_t": {"mu": [2, 12], "sigma": 1, "nu": 6},
    "lognormal": {"mu": [0, 2.5], "sigma": 0.3},
    "loglogistic": {"mu": [0, 2.5], "sigma": 0.2},
    "weibull": {"mu": [0.7, 2.5], "sigma": [0.3, 0.2]},
    "exponential": {"mu": [-1, 2.5]},
    "gamma": {"mu": [0.5, 2.5], "shape": 8},
    "generalized_gamma": {"mu": [0, 2.5], "sigma": 0.3, "Q": 0.5},
    "gompertz": {"log_rate": [-2, -6], "shape": [1.5, 0.4]},
    "poisson": {"mu": [1, 3]},
    "negative_binomial": {"mu": [1, 3.4], "shape": 10},
}
STRAYS = 1000.0 * np.arange(1, 9) ** 2


def truth(family="weibull"):
    return FamilyMixture(family, [0.6, 0.4], VALUES[family])


def by_tournament(observed, *given, **options):
    return cp.fit_mixture(observed, *given, method="tournament", seed=0, **options)


def assert_is_the_mle(fit, *given, **options):
    expected = cp.fit_mixture(*given, method="mle", **options)
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-3)
    np.testing.assert_allclose(fit.weights, expected.weights, atol=1e-3)


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(name, marks=[] if name in ("weibull", "poisson") else pytest.mark.slow)
        for name in FAMILIES
    ],
)
def test_every_family_is_fitted_without_the_strays(family):
    values = np.r_[truth(family).rvs(800, 0), STRAYS]
    fit = by_tournament(values, 2, family=family)
    assert fit.outliers[800:].all() and fit.outliers[:800].sum() <= 1
    assert_is_the_mle(fit, values[~fit.outliers], 2, family=family)
    grid = np.linspace(0, 60, 241)
    assert abs(fit.law.cdf(grid) - truth(family).cdf(grid)).max() < 0.05


def test_late_entry_and_censoring_from_a_table():
    rng = np.random.default_rng(0)
    life, entry, end = truth().rvs(1500, rng), rng.uniform(0, 3, 1500), rng.uniform(3, 25, 1500)
    table = pd.DataFrame({"entry": entry, "time": np.minimum(life, end), "failed": life < end})
    table = table[life > entry].reset_index(drop=True)
    table.loc[:7, "time"], table.loc[:7, "failed"], table.loc[8, "time"] = STRAYS, True, np.nan
    response = "surv(entry, time, failed)"
    fit = by_tournament(response, table, range(1, 3), family="weibull")
    assert np.flatnonzero(fit.outliers).tolist() == list(range(8))
    assert_is_the_mle(fit, response, table[9:], 2, family="weibull")
    assert fit.weights == pytest.approx([0.6, 0.4], abs=0.05)


@pytest.mark.slow
def test_counts_without_their_zeros_in_any_order_and_grouping():
    counts = np.r_[truth("poisson").rvs(800, 0), STRAYS]
    counts, options = counts[counts > 0], {"family": "poisson", "truncation": (1, None)}
    distinct, people = np.unique(counts, return_counts=True)
    rows = by_tournament(counts, 2, **options)
    table = by_tournament(distinct[::-1], 2, weights=people[::-1], **options)
    pd.testing.assert_frame_equal(rows.selection, table.selection)
    assert counts[rows.outliers].tolist() == STRAYS.tolist()
    assert_is_the_mle(table, counts[:-8], 2, **options)


@pytest.mark.slow
def test_a_cure_model_with_a_fixed_parameter():
    law = FamilyMixture("cured(weibull)", [0.6, 0.4], VALUES["weibull"] | {"cure": 0.2})
    cells = cp.Limits(upper=30).coarsen(law.rvs(800, 0).clip(0, 99))
    options = {"family": "cured(weibull)", "fixed": {"cure": 0.2}}
    assert_is_the_mle(by_tournament(cells, 2, **options), cells, 2, **options)


@pytest.mark.slow
def test_the_units_do_not_matter():
    values = np.r_[truth().rvs(500, 1), STRAYS]
    hours, years = (by_tournament(values * unit, 2, family="weibull") for unit in (1, 1e-4))
    assert (hours.outliers == years.outliers).all()
    np.testing.assert_allclose(hours.selection["discrepancy"], years.selection["discrepancy"], 0.02)


def test_a_tail_is_a_share_of_what_the_window_allows():
    law, points = FamilyMixture("normal", [1], [[0, 1]]), np.array([[6], [6.5], [9.0]])
    expected = 2 * stats.truncnorm(6, np.inf).sf(points[:, 0])
    found = tail_chances(Boxes(points, points), law, cp.Intervals([6] * 3, np.inf))
    np.testing.assert_allclose(found, expected.clip(0, 1), 1e-6)


def test_a_count_is_part_of_both_of_its_tails():
    law, points = FamilyMixture("poisson", [1], [[np.log(9)]]), np.array([[0], [20.0]])
    expected = 2 * stats.poisson.pmf(0, 9), 2 * stats.poisson.sf(19, 9)
    np.testing.assert_allclose(tail_chances(Boxes(points, points), law), expected)


def test_a_mixture_of_counts_duels_with_other_discrete_candidates():
    law, rule = truth("poisson"), cp.Bins([2, 5, 20], counts=True)
    levels = np.arange(200)
    twin = stats.rv_discrete(
        values=(levels, stats.poisson.pmf(levels[:, None], np.exp([1, 3])) @ [0.6, 0.4])
    )
    cells = rule.coarsen(law.rvs(500, 0))
    ours, theirs = (cp.tournament([stats.poisson(9), each], cells) for each in (law, twin))
    assert ours.winner == 1
    np.testing.assert_allclose(ours.duels, theirs.duels, atol=1e-9)

"""The ordinal family's masses and their derivatives."""

import numpy as np
import pytest
from scipy import stats

import coarse_pp as cp
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.family import Bounds, Family
from coarse_pp.families.spelling import get_family

NOISES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
LEVELS = tuple("abcdef")
SETS = Bounds(*np.array([(a, b) for a in range(6) for b in range(a, 6)], float).T.copy())
LAYOUTS = [
    {"anchors": (2,)},
    {"anchors": (0,), "has_sigma": False},
    {"anchors": (1, 4), "is_anchored": True},
    {"anchors": (1,), "empty": (0, 3), "has_sigma": False},
]


def predictors(family):
    rng = np.random.default_rng(0)
    eta = [rng.normal(-0.6, 0.3, len(SETS.lower)) for _ in family.parameters]
    if family.is_anchored:
        eta[5] += 4
    return eta


@pytest.mark.parametrize("link", NOISES)
def test_masses_are_differences_of_the_distribution_function(link):
    family = Ordinal(link, LEVELS, anchors=(2,))
    mu, *widths, sigma = values = family.natural(predictors(family))
    cuts = np.cumsum([0 * mu, *widths], axis=0) - widths[0] - widths[1]
    below = np.vstack([0 * mu, NOISES[link].cdf((cuts - mu) / sigma), 0 * mu + 1])
    rows = np.arange(len(mu))
    expected = below[SETS.upper.astype(int) + 1, rows] - below[SETS.lower.astype(int), rows]
    np.testing.assert_allclose(np.exp(family.masses(SETS, values)[0]), expected, atol=1e-14)
    np.testing.assert_allclose(family.each_level(values), np.diff(below, axis=0).T, atol=1e-14)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("link", NOISES)
def test_derivatives_agree_with_differences(link, layout):
    family = Ordinal(link, LEVELS, **layout)
    eta = predictors(family)
    rows, every = family.rows(SETS, eta), range(len(eta))
    has_mass = np.isfinite(rows[0])
    assert has_mass.sum() == len(has_mass) - len(family.empty)
    for at in every:
        above, below = ([*eta[:at], eta[at] + step, *eta[at + 1 :]] for step in (1e-6, -1e-6))
        change = family.rows(SETS, above)[0, has_mass] - family.rows(SETS, below)[0, has_mass]
        np.testing.assert_allclose(rows[at + 1, has_mass], change / 2e-6, rtol=1e-6, atol=1e-7)
    exact, differenced = (
        np.array([*each.bends(family, SETS, eta, every)]) for each in (Ordinal, Family)
    )
    np.testing.assert_allclose(exact, differenced, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("link", NOISES)
def test_a_very_narrow_level_has_its_width_times_the_density(link):
    family, sets = Ordinal(link, (1, 2, 3), has_sigma=False), Bounds(np.ones(1), np.ones(1))
    logs, _, in_width = family.rows(sets, [np.array([0.7]), np.array([-25.0])])[:, 0]
    assert logs == pytest.approx(NOISES[link].logpdf(-0.7) - 25, abs=1e-9)
    assert in_width == pytest.approx(1, abs=1e-9)


def test_quantiles_invert_the_probabilities():
    family = Ordinal("cloglog", LEVELS, anchors=(2,))
    values, shares = family.natural(predictors(family)), np.linspace(0.01, 0.99, len(SETS.lower))
    expected = np.sum(family.each_level(values).cumsum(axis=1) < shares[:, None], axis=1)
    np.testing.assert_array_equal(family.inverse(shares, values), expected)


def test_the_family_is_read_from_text():
    family = cp.families.ordinal("probit", ["low", "it's high"])
    assert get_family(family.spelling) == family
    assert get_family("Ordinal") == get_family("ordinal(link=logit)") == cp.families.ordinal()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "probt"}, "Did you mean 'probit'"),
        ({"levels": "abc"}, "takes a list"),
        ({"levels": {"a", "b"}}, "takes a list"),
        ({"levels": ["a"]}, "two or more"),
        ({"levels": ["Low", "low ", "high"]}, "name the same answer"),
        ({"levels": [1, "1.0", 2]}, "name the same answer"),
        ({"levels": [1, None]}, "text or a finite number"),
        ({"levels": [1, np.nan]}, "text or a finite number"),
        ({"levels": range(10**9)}, "at most 101"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.families.ordinal(**options)

"""Independent intercepts and slopes on a column that is far from 0."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import coarse_pp as cp
from coarse_pp.regression.groups.polar import Polar
from tests.regression.test_groups import hierarchy_of, simulate


def normal(point):
    return -point @ point / 2, -point


def test_polar_coordinates_keep_the_density():
    table = simulate(60, 6).assign(dose=lambda t: t.h - 30, x=lambda t: np.sin(t.index))
    hierarchy = hierarchy_of("y ~ (1 + age + x || g) + (0 + dose | g) + (1 | h)", table)
    polar, (one, other) = Polar.of(normal, hierarchy), np.random.default_rng(0).normal(size=(2, 7))
    assert [pair[:2] for pair in polar.pairs] == [(2, 3), (2, 5)]
    np.testing.assert_allclose(polar.leave(polar.enter(one)), one)
    stretch = np.linalg.slogdet(optimize.approx_fprime(other, polar.leave))[1]
    value, gradient = polar(other)
    assert value == pytest.approx(normal(polar.leave(other))[0] + stretch, abs=1e-5)
    wanted = optimize.approx_fprime(other, lambda at: polar(at)[0])
    np.testing.assert_allclose(gradient, wanted, atol=1e-5)


@pytest.mark.slow
def test_raw_ages_mix_as_well_as_centred_ones():
    table = simulate(400, 40, slope_sd=0.05)
    centred, *others = (
        cp.fit(f"censored(y, lower=1) ~ age + {terms}", table, family="normal", seed=0)
        for terms in ("(1 + center(age) || g)", "(1 + age || g)", "(1 | g) + (0 + age | g)")
    )
    for raw in others:
        assert raw.problems == []
        for column in ("ess_bulk", "ess_tail"):
            assert raw.summary()[column].min() > 0.7 * centred.summary()[column].min()


@pytest.mark.slow
def test_the_effects_stay_independent_at_age_zero():
    table, sds = simulate(60, 12, sd=2), ["sd(g)", "sd(age | g)"]
    priors = dict(zip(sds, (pm.HalfNormal.dist(2), pm.HalfNormal.dist(0.05)), strict=True))
    fixed = {"Intercept": 1, "sigma": 1}
    fit = cp.fit("y ~ (1 + age || g)", table, family="normal", priors=priors, fixed=fixed, seed=0)
    grids = np.meshgrid(*(np.linspace(0, top, 121)[1::2] for top in (6, 0.12)))
    logs = stats.norm.logpdf(grids[0], 0, 2) + stats.norm.logpdf(grids[1], 0, 0.05)
    for _, rows in table.groupby("g"):
        errors, (level, slope) = rows.y.to_numpy() - 1, (each[..., None, None] for each in grids)
        covariances = np.eye(5) + level**2 + slope**2 * np.outer(rows.age, rows.age)
        logs -= np.linalg.slogdet(covariances)[1] / 2
        logs -= np.linalg.inv(covariances) @ errors @ errors / 2
    for name, grid in zip(sds, grids, strict=True):
        row, mass = fit.summary().loc[name], special.softmax(logs)
        mean = (mass * grid).sum()
        assert abs(row.estimate - mean) < 4 * row.std_error / np.sqrt(row.ess_bulk)
        assert row.std_error == pytest.approx(np.sqrt((mass * (grid - mean) ** 2).sum()), rel=0.1)

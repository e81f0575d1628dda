import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import coarse_pp as cp
from coarse_pp.mixtures.law import GaussianMixture

PAIR = [stats.norm(0, 1), stats.norm(1, 1)]
PLANE = [stats.multivariate_normal([0, 0])]
OFFSETS = [cp.Rounding(2, origin) for origin in (0, 0.5, 1, 1.5)]


def normal(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)


def shift_distance(shift):
    return 2 * stats.norm.cdf(abs(shift) / 2) - 1


def binned_distance(first, second, edges):
    return abs(np.diff(first.cdf(edges) - second.cdf(edges), prepend=0, append=0)).sum() / 2


def distance(*args, **options):
    return cp.tournament(*args, seed=0, **options).duels["distance"].item()


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.floats(0.01, 12), st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_masses_of_shifted_normals_in_any_units(shift, power, centre):
    scale = 10**power
    laws = [stats.norm(centre * scale, scale), stats.norm((centre + shift) * scale, scale)]
    values = (centre + normal(50)) * scale
    duel = cp.tournament(laws, values).duels.iloc[0]
    assert duel.first_mass == pytest.approx(stats.norm.cdf(shift / 2), abs=1e-6)
    assert duel.second_mass == pytest.approx(stats.norm.sf(shift / 2), abs=1e-6)
    assert duel.observed == pytest.approx(np.mean(normal(50) < shift / 2))


@pytest.mark.parametrize(
    "laws",
    [
        (stats.uniform(0, 1), stats.uniform(0.5, 1)),
        (stats.uniform(0, 1), stats.uniform(3, 1)),
        (stats.cauchy(), stats.norm()),
        (stats.gamma(0.3), stats.expon()),
        (stats.norm(0, 1e-3), stats.laplace(1, 3)),
        (stats.Normal(), stats.Mixture([stats.Normal(mu=-2), stats.Normal(mu=1, sigma=0.1)])),
        (GaussianMixture([0.99, 0.01], [0, 2], [1, 1e-6]), stats.t(3)),
    ],
)
def test_distances_match_a_fine_partition(laws):
    half = np.geomspace(1e-12, 1e4, 100_000)
    edges = np.unique(np.r_[-half, half, np.linspace(-5, 5, 200_001)])
    result = cp.tournament(laws, [0.7])
    assert result.duels["distance"].item() == pytest.approx(binned_distance(*laws, edges), abs=5e-6)
    assert result.mass_error < 1e-5


@pytest.mark.parametrize(
    ("rule", "edges"),
    [
        (cp.Bins([-1, 0, 2]), [-1, 0, 2]),
        (cp.Rounding(2, 0.3), np.arange(-41, 41, 2) + 0.3),
        (cp.Rounding(1e-4), np.arange(-9e4, 9e4) * 1e-4 + 5e-5),
        (cp.Limits(0.9, 3), np.linspace(0.9, 3, 20_000)),
        (cp.Limits(-1), np.linspace(-1, 12, 20_000)),
    ],
)
def test_distance_is_between_the_laws_of_the_cells(rule, edges):
    laws = [stats.norm(), stats.cauchy(1, 0.5)]
    found = distance(laws, rule.coarsen(normal(200)), coarsening=rule)
    assert found == pytest.approx(binned_distance(*laws, np.array(edges)), abs=1e-6)


def test_own_rules_and_mixtures_average_their_partitions():
    values, rules = normal(40), [cp.Limits(1.0), cp.Bins([0]), cp.Rounding(3), cp.Limits()]
    each = [distance(PAIR, rule.coarsen(values), coarsening=rule) for rule in rules]
    own = rules * 10
    ends = np.vstack([rule.coarsen([value]) for rule, value in zip(own, values, strict=True)])
    assert distance(PAIR, cp.Intervals(*ends.T), coarsening=own) == pytest.approx(np.mean(each))
    mixture = cp.RuleMixture(rules, [1, 2, 3, 4])
    found = distance(PAIR, mixture.coarsen(values, 0), coarsening=mixture)
    assert found == pytest.approx(np.average(each, weights=[1, 2, 3, 4]))


def test_a_limit_for_each_row():
    limits = 2 * normal(300, 1)
    rule = cp.Limits(upper=limits)
    cut = np.minimum(limits, 0.5)
    expected = np.mean(PAIR[0].cdf(cut) - PAIR[1].cdf(cut))
    found = distance(PAIR, rule.coarsen(normal(300)), coarsening=rule)
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_grid_for_each_row_is_simulated():
    origins = np.linspace(0, 2, 500)
    rule = cp.Rounding(2, origins)
    result = cp.tournament(PAIR, rule.coarsen(normal(500)), coarsening=rule, seed=0)
    expected = np.mean([binned_distance(*PAIR, o + np.arange(-11, 11, 2)) for o in origins[::5]])
    assert abs(result.duels["distance"].item() - expected) < 4 * result.mass_error < 0.05


@pytest.mark.parametrize(
    ("rule", "edges"),
    [
        (None, np.arange(200)),
        (cp.Bins([0, 2, 5], counts=True), [0, 2, 5]),
        (cp.Limits(upper=3, counts=True), [0, 1, 2]),
        (cp.Rounding(5, counts=True), np.arange(2, 200, 5)),
    ],
)
def test_counts(rule, edges):
    laws = [stats.nbinom(1, 0.25), stats.poisson(3), stats.Binomial(n=5, p=0.6)]
    values = laws[1].rvs(2000, random_state=0)
    result = cp.tournament(laws, rule.coarsen(values) if rule else values, coarsening=rule)
    assert result.candidate is laws[1]
    expected = binned_distance(*laws[:2], np.array(edges))
    assert result.duels["distance"][0] == pytest.approx(expected, abs=1e-7)


def test_simulated_masses_are_within_their_error_and_repeat():
    shifts = [0, 0.4, 1, 9]
    laws = [stats.multivariate_normal(np.full(4, shift / 2)) for shift in shifts]
    result = cp.tournament(laws, normal((1000, 4)), seed=0)
    apart = np.take(shifts, result.duels["second"]) - np.take(shifts, result.duels["first"])
    assert abs(result.duels["first_mass"] - stats.norm.cdf(apart / 2)).max() < 4 * result.mass_error
    assert result.winner == 0 and result.mass_error < 0.015
    assert result.duels.equals(cp.tournament(laws, normal((1000, 4)), seed=0).duels)


@pytest.mark.parametrize("rule", [cp.Grid(2), cp.Grid([2, 0]), cp.Grid([2, np.inf])])
def test_boxes(rule):
    laws = [stats.multivariate_normal([shift, 0]) for shift in (0, 1)]
    result = cp.tournament(laws, rule.coarsen(normal((2000, 2))), coarsening=rule, seed=0)
    expected = binned_distance(*PAIR, np.arange(-10, 10, 2))
    assert result.winner == 0
    assert abs(result.duels["distance"].item() - expected) < 4 * result.mass_error


@pytest.mark.parametrize("dimension", [1, 2])
def test_cells_alone_come_close_to_the_known_rule(dimension):
    rule = cp.RuleMixture([cp.Grid(2), cp.Grid(2, 1)], [3, 1])
    laws = [stats.multivariate_normal(np.full(dimension, shift)) for shift in (0.4, 0, -0.3)]
    cells = rule.coarsen(normal((5000, dimension)), 1)
    alone, known = cp.tournament(laws, cells), cp.tournament(laws, cells, coarsening=rule, seed=0)
    assert alone.winner == known.winner == 1
    assert alone.guarantee() is None and "No guarantee" in alone.summary()
    assert "distributions of the cells" in known.summary() and "refit" in known.summary()
    np.testing.assert_allclose(alone.duels["distance"], known.duels["distance"], atol=0.02)


def test_shared_limits_are_recognised():
    cells = cp.Limits(0.8).coarsen(normal(100))
    assert distance(PAIR, cells) == pytest.approx(PAIR[0].cdf(0.8) - PAIR[1].cdf(0.8), abs=1e-6)


def test_weights_are_repeats_and_missing_rows_are_left_out():
    values, weights = normal(20), np.arange(20) % 4
    weighted = cp.tournament(PAIR, values, weights=weights)
    repeated = cp.tournament(PAIR, np.r_[np.repeat(values, weights), np.nan])
    np.testing.assert_allclose(weighted.duels, repeated.duels)
    assert weighted.guarantee() == repeated.guarantee()


def test_near_duplicates_are_merged():
    laws = [stats.norm(3), stats.norm(0), stats.norm(1e-3), stats.norm(0), stats.norm(0.01)]
    result = cp.tournament(laws, normal(100))
    assert result.table["represented_by"].tolist() == [0, 1, 1, 1, 4]
    assert result.guarantee().merging == pytest.approx(3 * shift_distance(1e-3), rel=0.01)
    assert cp.tournament(laws[1:4], normal(10)).winner == 0


def test_the_sampling_term_is_hoeffdings():
    laws = [*PAIR, stats.norm(2)]
    deviation = np.sqrt(np.log(2 * 3 / 0.1) / (2 * 500))
    for method, multiple in [("minimum_distance", 2), ("scheffe", 8)]:
        guarantee = cp.tournament(laws, normal(500), method=method).guarantee(0.9)
        assert guarantee.sampling == pytest.approx(multiple * deviation)


@pytest.mark.parametrize("trials", [3, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rule", [None, cp.Rounding(1)])
@pytest.mark.parametrize(("method", "factor"), [("minimum_distance", 3), ("scheffe", 9)])
def test_the_guarantee_holds(method, factor, rule, trials):
    edges = np.arange(-60, 60) + 0.5 if rule else np.linspace(-60, 60, 12_001)
    excluded = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        means = rng.normal(0, 3, 2)
        truth = GaussianMixture([0.6, 0.39, 0.01], [*means, 30], [1, 0.5, 9])
        laws = [
            GaussianMixture([0.6, 0.4], means + rng.normal(0, noise, 2), [1, 0.5])
            for noise in rng.permutation(np.geomspace(0.02, 5, 9))
        ]
        laws.append(stats.t(2, means[0], 3))
        values = truth.rvs(30_000, rng)
        observed = rule.coarsen(values) if rule else values
        result = cp.tournament(laws, observed, coarsening=rule, method=method)
        distances = np.array([binned_distance(law, truth, edges) for law in laws])
        bound = factor * distances.min() + result.guarantee().slack
        assert distances[result.winner] <= bound
        excluded.append(np.mean(distances > bound))
    # The bound rules out enough candidates that a blind choice would break it.
    assert np.mean(excluded) > 0.15


@pytest.mark.slow
@pytest.mark.parametrize(("method", "factor"), [("minimum_distance", 3), ("scheffe", 9)])
def test_the_guarantee_holds_in_three_dimensions(method, factor):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        means = rng.normal(size=(8, 3)) * rng.permutation(np.geomspace(0.02, 3, 8))[:, None]
        laws = [stats.multivariate_normal(mean) for mean in means]
        result = cp.tournament(laws, rng.normal(size=(10_000, 3)), method=method, seed=seed)
        distances = shift_distance(np.linalg.norm(means, axis=1))
        assert distances[result.winner] <= factor * distances.min() + result.guarantee().slack < 1


@pytest.mark.parametrize(
    ("laws", "observed", "options", "message"),
    [
        (PAIR, np.zeros((5, 2)), {}, "Candidate 0 has dimension 1, but the data have dimension 2"),
        ([PAIR[0], stats.multivariate_normal([0, 0])], [1], {}, "Candidate 1 has dimension 2"),
        ([], [1], {}, "at least one candidate"),
        (PAIR[0], [1], {}, "must be a list"),
        (PAIR * 1001, [1], {}, "The limit is 2,000"),
        (["norm"], [1], {}, "not one distribution"),
        ([stats.norm(0, -1)], [1], {}, "valid parameters"),
        ([stats.vonmises(1), PAIR[0]], [1], {}, "is not a distribution"),
        ([PAIR[0], stats.poisson(1)], [1], {}, "one is discrete"),
        (PAIR, [], {}, "at least one observed row"),
        (PAIR, [1], {"method": "sheffe"}, "Did you mean 'scheffe'"),
        (PAIR, [1, 2], {"coarsening": OFFSETS}, "2 rows but 4 rules"),
        (PAIR, cp.Intervals([0], [1]), {"coarsening": cp.Bins([0, 2])}, "row 0.*not a cell"),
        (PLANE, cp.Boxes(normal((30, 2)), normal((30, 2)) + 1), {}, "repeat too little"),
        (PLANE, cp.Grid(1e-4).coarsen(normal((30, 2))), {}, "repeat too little"),
        (
            PLANE,
            cp.Boxes([[0, 0], [1, 0], [2, 0]], [[0, 0]] + [[None, 0]] * 2),
            {},
            "Give the rule",
        ),
        (PLANE, [[0, 0]], {"truncation": (0, None)}, "distributions of one number"),
        (PAIR, [1, -1], {"truncation": (0, None)}, "row 1.*outside the truncation window"),
        (PAIR, cp.LabelSets(["a"]), {"truncation": (0, None)}, "Labels cannot be truncated"),
    ],
)
def test_bad_input_is_explained(laws, observed, options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.tournament(laws, observed, **options)


def test_correlated_boxes_match_a_count_of_draws():
    rule, cov = cp.Bins([0]), 0.4 * np.eye(4) + 0.6
    laws = [stats.multivariate_normal(np.zeros(4), each) for each in (cov, np.eye(4))]
    points = laws[0].rvs(50_000, random_state=0)
    shares = np.bincount((points > 0) @ 2 ** np.arange(4)) / len(points)
    result = cp.tournament(laws, cp.ByAxis([rule] * 4).coarsen(points[:5000]), seed=0)
    expected = abs(shares - 1 / 16).sum() / 2
    assert result.winner == 0
    assert abs(result.duels["distance"].item() - expected) < 4 * result.mass_error

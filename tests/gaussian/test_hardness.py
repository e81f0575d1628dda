import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import coarse_pp as cp


def connected_graph(d, rng):
    while True:
        upper = np.triu(rng.random((d, d)) < 0.5, 1)
        if sparse.csgraph.connected_components(upper | upper.T)[0] == 1:
            return (upper | upper.T).astype(int)


def cut_of(graph, sides):
    return graph[np.ix_(sides, ~sides)].sum()


def every_cut(graph):
    sides = np.array(list(itertools.product([0, 1], repeat=len(graph))))
    return ((sides @ graph) * (1 - sides)).sum(axis=1)


@pytest.mark.parametrize("graphs", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_the_maximum_cut_is_found_without_its_value(graphs):
    rng = np.random.default_rng(0)
    found = []
    for d in np.repeat(range(6, 13), graphs):
        graph = connected_graph(d, rng)
        found.append(cut_of(graph, cp.hardness.max_cut(graph, seed=rng)) == every_cut(graph).max())
    print(sum(found), "of", len(found))
    assert np.mean(found) >= 0.95


@pytest.mark.parametrize("d", range(6, 13))
def test_shuffled_outcomes_give_no_cut(d):
    rng = np.random.default_rng(d)
    graph = connected_graph(d, rng)
    reduction = cp.hardness.Reduction(graph)
    samples = reduction.simulate(every_cut(graph).max(), seed=rng)
    with pytest.raises(cp.NoEstimateError, match="No cut"):
        reduction.learn(replace(samples, inside=rng.permutation(samples.inside)))


def test_the_cut_follows_the_outcomes_when_the_cells_stay_the_same():
    rng = np.random.default_rng(0)
    graph = connected_graph(7, rng)
    reduction = cp.hardness.Reduction(graph)
    # An ellipsoid tells apart only sizes near its own, and random cuts take half of the edges.
    samples = reduction.simulate(len(reduction.edges) // 2, 100_000, seed=rng)
    rows, cov = np.arange(len(samples.inside)), np.linalg.inv(reduction.precision)
    for sides in rng.random((8, 7)) < 0.5:
        x = rng.multivariate_normal(2 * sides - 1, cov, len(rows))
        sets = np.c_[abs(x) <= 1, ((x @ reduction.precision) * x).sum(1) <= samples.threshold]
        learned = reduction.learn(replace(samples, inside=sets[rows, samples.partition]))
        assert cut_of(graph, learned) == cut_of(graph, sides)


@pytest.mark.parametrize("d", [1, 2, 3, 5, 10, 30, 100, 1000, 10_000])
def test_lemma_12(d):
    # At s = 1 the slope in the noncentrality is a density with two more degrees of freedom.
    slope = stats.ncx2.pdf(d + 1 + np.sqrt(2 * d + 4), d + 2, 1) * np.sqrt(2 * d + 4)
    assert 1 / 6 < cp.hardness.sensitivity(d) < slope + 1e-4
    assert cp.hardness.sensitivity(d) > 0.24


def test_graphs_with_known_cuts():
    complete = 1 - np.eye(9, dtype=int)
    assert cut_of(complete, cp.hardness.max_cut(sparse.csr_array(complete), seed=0)) == 20
    assert cp.hardness.max_cut([[0]], seed=0).tolist() == [False]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (sparse.csr_array((10**6, 10**6)), "limit is 20"),
        (np.zeros((21, 21)), "limit is 20"),
        ([[0, 1]], "square"),
        ([[0, 2], [2, 0]], "no weights"),
        ([[0, 1], [0, 0]], "symmetric"),
    ],
)
def test_bad_graphs_are_refused(graph, message):
    with pytest.raises(cp.DataError, match=message):
        cp.hardness.max_cut(graph)


RING = np.roll(np.eye(6), 1, axis=1) + np.roll(np.eye(6), -1, axis=1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_cut_is_the_signs_of_the_learners_answer(sign):
    def noisy_mean(reduction, samples):
        return sign * (2.0 * reduction.learn(samples) - 1 + np.linspace(-0.4, 0.4, 6))

    sides = cp.hardness.max_cut(RING, seed=0, learner=noisy_mean)
    assert sides.tolist() == [sign > 0, sign < 0] * 3


def test_the_cut_is_only_as_good_as_the_learner():
    def blind_to_the_best(reduction, samples):
        sides = reduction.learn(samples)
        return np.zeros(6) if reduction.cut_size(sides) == 6 else sides

    assert cut_of(RING, cp.hardness.max_cut(RING, seed=0, learner=blind_to_the_best)) == 4
    with pytest.raises(cp.DataError, match="a number for each vertex"):
        cp.hardness.max_cut(RING, learner=lambda *_: None)


@pytest.mark.parametrize("answer", [[1, -1] * 3, [1] * 6, [1, 1, 1, -1, -1, -1]])
def test_a_learner_that_ignores_its_samples_fails_even_with_the_best_cut(answer):
    with pytest.raises(cp.ConvergenceError, match="does not follow its samples"):
        cp.hardness.max_cut(RING, seed=0, learner=lambda *_: answer)


def test_a_learner_that_is_no_function_is_refused():
    with pytest.raises(cp.DataError, match="learner must be a function"):
        cp.hardness.max_cut([[0, 1], [1, 0]], learner="learn")

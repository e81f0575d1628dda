"""`Coarse` with sets of labels."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import coarse_pp as cp
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("error")
SETS = cp.LabelSets([["a", "b"], "c", ["b", "c"], "a"])
FAST = {"mode": "FAST_COMPILE"}


def row_logp(model, **point):
    return model.compile_logp(model["y"], sum=False, **FAST)(point)[0]


@pytest.mark.parametrize("name", ["abo_alleles", "moth_alleles", "mns_haplotypes"])
def test_allele_frequencies_match_r(name):
    data, expected = case(name)
    alleles, joint = list(expected["coef"]), "/" if name == "mns_haplotypes" else ""
    first, second = np.triu_indices(len(alleles))
    genotypes = [alleles[i] + joint + alleles[j] for i, j in zip(first, second, strict=True)]
    with pm.Model() as model:
        f = pm.Dirichlet("f", np.ones(len(alleles)))
        dist = pm.Categorical.dist(f[first] * f[second] * np.where(first == second, 1, 2))
        sets = cp.LabelSets.parse(data["labels"], genotypes)
        cp.Coarse("y", dist, observed=sets, weights=data["count"])
        mode = pm.find_MAP(
            jitter=False,
            progressbar=False,
            tol=1e-14,
            return_inferencedata=True,
            compile_kwargs=FAST,
        )
    found = mode.posterior["f"].values.ravel()
    loglik = row_logp(pm.do(model, {"f": found})).sum()
    assert loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert found == pytest.approx(list(expected["coef"].values()), abs=1e-6)


@pytest.mark.parametrize("shape", [(3,), (4, 3)])
def test_logits_are_used_as_they_are_in_a_model_and_its_copy(shape):
    logits = 2000 * np.random.default_rng(0).normal(size=shape)
    with pm.Model() as model:
        dist = pm.Categorical.dist(logit_p=pm.Flat("x", shape=shape))
        cp.Coarse("y", dist, observed=SETS, weights=[1, 2, 0, 3])
    logs = np.where(SETS.mask(), special.log_softmax(logits, axis=-1), -np.inf)
    expected = special.logsumexp(logs, axis=1).repeat([1, 2, 0, 3])
    assert expected.min() < -800
    assert row_logp(model, x=logits) == pytest.approx(expected)
    assert row_logp(model.copy(), x=logits) == pytest.approx(expected)
    assert "Coarse(Categorical" in model.str_repr()


def test_p_is_checked_and_a_row_of_no_weight_may_be_impossible():
    with pm.Model() as model:
        dist = pm.Categorical.dist(pm.Flat("p", shape=3))
        cp.Coarse("y", dist, observed=SETS, weights=[1, 0, 1, 1])
    assert np.exp(row_logp(model, p=[0.2, 0.8, 0])) == pytest.approx([1, 0.8, 0.2])
    assert model.compile_dlogp(**FAST)({"p": [0.2, 0.8, 0]}) == pytest.approx([6, 2.25, 1.25])
    for invalid in ([0.5, 0.6, 0.1], [0.6, 0.6, -0.2]):
        assert row_logp(model, p=invalid).sum() == -np.inf


def test_predictive_draws_are_true_labels_and_follow_new_rows():
    with pm.Model():
        logits = pm.Data("x", 50 * np.eye(3)[[1, 2, 2, 0]], dims=("row", "label"))
        cp.Coarse("y", pm.Categorical.dist(logit_p=logits), observed=SETS, dims="row")
        prior = pm.sample_prior_predictive(2, random_seed=0, compile_kwargs=FAST)
        pm.set_data({"x": 50 * np.eye(3)[[2, 1]]})
        assert pm.draw(pm.modelcontext(None)["y"], **FAST).tolist() == [2, 1]
    assert prior.prior_predictive["y"].dims == ("chain", "draw", "row")
    assert (prior.prior_predictive["y"] == [1, 2, 2, 0]).all()
    assert prior.observed_data["y"].values.tolist() == [3, 2, 4, 0]


def test_bad_arguments_are_named_and_leave_the_model_alone():
    three = pm.Categorical.dist(np.ones(3) / 3)
    with pm.Model(coords={"two": [0, 1]}) as model:
        for dist, options, why in [
            (pm.Poisson.dist(1), {}, "must be pm.Categorical"),
            (pm.Categorical.dist([0.5, 0.5]), {}, "for 2 labels, but the sets have 3"),
            (pm.Categorical.dist(logit_p=pt.zeros((2, 3))), {}, "4 rows"),
            (three, {"truncation": (0, 1)}, "no truncation"),
            (three, {"weights": [1, -1, 1, 1]}, "row 1"),
            (three, {"dims": "two", "weights": 2}, "needs 4"),
            (three, {"observed": SETS.mask()}, "from_mask"),
        ]:
            with pytest.raises(cp.DataError, match=why):
                cp.Coarse("y", dist, **{"observed": SETS, **options})
    assert not model.named_vars


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_sampling_gives_the_conjugate_posterior_and_its_loo(sampler):
    # With nested sets, P(a or b) and P(a | a or b) are independent betas.
    sets, counts = cp.LabelSets(["a", "b", ["a", "b"], "c"]), np.array([10, 5, 20, 15])
    with pm.Model():
        dist = pm.Categorical.dist(pm.Dirichlet("p", np.ones(3)))
        cp.Coarse("y", dist, observed=sets, weights=counts, dims="row")
        options = {"random_seed": 0, "progressbar": False}
        idata = pm.sample(2000, chains=2, cores=1, nuts_sampler=sampler, **options)
        pm.compute_log_likelihood(idata, progressbar=False)
        draws = pm.sample_posterior_predictive(idata, **options).posterior_predictive["y"]
    either, first = stats.beta(37, 16).mean(), stats.beta(11, 6).mean()
    mean = np.array([either * first, either * (1 - first), 1 - either])
    error = idata.posterior["p"].mean(("chain", "draw")) - mean
    assert (abs(error) < 4 * az.mcse(idata)["p"]).all()
    assert np.bincount(draws.values.ravel()) / draws.size == pytest.approx(mean, abs=0.02)
    left_out = np.log([36 / 52 * 10 / 16, 36 / 52 * 5 / 16, 36 / 52, 15 / 52])
    assert cp.loo(idata).elpd == pytest.approx(counts @ left_out, abs=0.2)

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.regression import large
from coarse_pp.regression.distributed.likelihood import Summed
from tests.regression.distributed.cases import KINDS, both, outcomes


def assert_alike(found, wanted):
    """Require two posteriors to agree within four of their Monte Carlo errors."""
    own, other = (each.summary().dropna(subset="ess_bulk") for each in (found, wanted))
    bulk, tail = (np.sqrt(1 / own[name] + 1 / other[name]) for name in ("ess_bulk", "ess_tail"))
    gaps = (own.iloc[:, :4] - other.iloc[:, :4]).abs().div(other["std_error"], axis=0)
    assert (gaps["estimate"] < 4 * bulk).all() and (gaps["std_error"] < 4 * tail).all(), gaps
    # A limit is judged by the share of draws beyond it, whose error is the same for any shape.
    for name in own.index:
        limits = np.quantile(wanted.draws[name], [0.025, 0.975])
        shares = np.mean(found.draws[name].ravel()[:, None] < limits, axis=0)
        assert np.abs(shares - [0.025, 0.975]).max() < 4 * np.sqrt(0.025 * 0.975) * tail[name]


@pytest.mark.slow
def test_importance_sampling_gives_a_known_skewed_posterior():
    import pymc as pm
    from scipy import stats

    table = pd.DataFrame({"y": [1, 3, 0, 2, 4, 1, 2, 3, 1, 2]})
    options = {"family": "poisson", "priors": {"Intercept": pm.Flat.dist()}, "seed": 0}
    fit = cp.fit("y ~ 1", dd.from_pandas(table, npartitions=2), **options)
    exact, draws = stats.loggamma(19, -np.log(10)), fit.draws["Intercept"].ravel()
    error = exact.std() / np.sqrt(fit.diagnostics.min_ess_bulk)
    assert fit.route == "importance sampling" and fit.pareto_k < 0.7
    # The mode, at which the uncorrected draws are centred, is more than five errors away.
    assert abs(draws.mean() - exact.mean()) < 3 * error < 0.6 * (np.log(1.9) - exact.mean())
    assert stats.kstest(draws, exact.cdf).statistic < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "ordinal", "labels", "heaped", "delay", "causes"])
def test_importance_sampling_agrees_with_nuts_in_memory(kind):
    formula, options = KINDS[kind]
    found, wanted = both(formula, outcomes(1_500), method="nuts", **options)
    assert found.route == "importance sampling"
    assert_alike(found, wanted)


@pytest.mark.slow
def test_one_pass_scores_every_draw_and_the_fit_keeps_its_route(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "LEAST_TO_SAMPLE", 2_000)
    monkeypatch.setattr(large, "SAMPLE", 600)
    passes, at_each = [], Summed.at_each
    monkeypatch.setattr(Summed, "at_each", lambda s, p: passes.append(len(p)) or at_each(s, p))
    table, options = outcomes(4_000), {"family": "weibull", "method": "nuts"}
    found, wanted = both("surv(t, died) ~ x + g", table, **options)
    assert passes == [4_000]
    assert_alike(found, wanted)
    again = both("surv(t, died) ~ x + g", table[::-1], 5, **options)[0]
    np.testing.assert_allclose(again.draws["x"], found.draws["x"], rtol=1e-5)
    own, other = (each.contrast("g", "survival", 1) for each in (found, wanted))
    assert ((own - other).abs().div(other.std_error, axis=0) < 0.35).all(axis=None)
    found.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert (loaded.route, loaded.pareto_k) == ("importance sampling", found.pareto_k)
    assert "posterior by importance sampling" in repr(loaded)
    assert (loaded.prior_sensitivity()["diagnosis"] == "✓").all()
    loaded.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert "Pareto k" in page and "The sampler (NUTS) ran" not in page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_nuts_takes_over_where_the_weights_fail(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "LEAST_TO_SAMPLE", 200)
    # Each level has one event, so each coefficient is far from normal.
    table = pd.DataFrame({"rare": np.arange(240) % 12, "count": (np.arange(240) < 12) * 1})
    found, wanted = both("count ~ 0 + C(rare)", table, 2, family="poisson", method="nuts")
    assert found.route == "nuts" and (found.pareto_k >= 0.7 or found.effective_share <= 0.4)
    assert_alike(found, wanted)
    found.save(tmp_path / "fit.nc")
    assert "importance sampling failed" in repr(cp.load(tmp_path / "fit.nc"))


@pytest.mark.slow
def test_a_bounded_prior_and_a_survey_are_heeded():
    import pymc as pm

    options = {"family": "normal", "method": "nuts", "priors": {"x": pm.HalfNormal.dist(1)}}
    survey = cp.Survey(weights="w", strata="stratum", cluster="psu")
    assert_alike(*both("y ~ x + g", outcomes(1_000), survey=survey, **options))

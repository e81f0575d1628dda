from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import ndtr

import coarse_pp as cp
from benchmarks.calibration import __main__ as command
from benchmarks.calibration import tables, uniformity
from benchmarks.calibration.coarsening import midpoints
from benchmarks.calibration.coverage import coverage_trials
from benchmarks.calibration.ranks import KEPT_DRAWS, Ranking, family_threshold, rank_trial
from benchmarks.calibration.setups import SETUPS
from benchmarks.calibration.trials import Trial

p_value = partial(uniformity.p_value, draws=KEPT_DRAWS)


def ranks_of(mean, sd, size):
    """Rank standard normal truths among draws from another normal."""
    rng = np.random.default_rng(0)
    return rng.binomial(KEPT_DRAWS, ndtr((rng.normal(size=size) - mean) / sd))


def simulated(name, replication=0):
    setup = SETUPS[name]
    rng = setup.generator("test", replication)
    return setup.model.simulate(setup.truth | setup.model.latent(setup.truth, rng), rng)


def test_uniform_ranks_fail_at_the_stated_rates():
    p = p_value(ranks_of(0, 1, (12_000, 200)))
    families = p.reshape(-1, 40).min(axis=1) < uniformity.threshold(40)
    for failed, level in [(p < 0.5, 0.5), (p < 0.05, 0.05), (families, uniformity.FAMILY_LEVEL)]:
        assert stats.binomtest(failed.sum(), len(failed), level).pvalue > 0.001


@pytest.mark.parametrize(("mean", "sd"), [(0.5, 1), (-0.5, 1), (0, 0.65), (0, 1.6)])
def test_a_biased_or_narrow_or_wide_posterior_fails(mean, sd):
    p = p_value(ranks_of(mean, sd, (200, 200)))
    assert np.mean(p < uniformity.threshold(40)) > 0.95


@pytest.mark.parametrize(
    ("of_sets", "of_midpoints", "status"), [(0, 1, 0), (1, 1, 1), (0, 0, 1), (None, 1, 1)]
)
def test_the_exit_status_needs_sets_to_pass_and_midpoints_to_fail(
    of_sets, of_midpoints, status, monkeypatch
):
    def trial(name, replication, substitute):
        bias = of_midpoints if substitute else of_sets
        if bias is None:
            return Trial(refusal="NoEstimateError")
        return Trial({"x": ranks_of(bias, 1, command.REPLICATIONS["ranks"])[replication]})

    monkeypatch.setattr(command, "rank_trial", trial)
    page = command.RESULTS.read_bytes()
    assert command.main(["--part", "ranks", "--setup", "normal", "--processes", "1"]) == status
    assert command.RESULTS.read_bytes() == page


def test_a_longer_run_adds_to_the_trials_that_were_kept(tmp_path, monkeypatch):
    ran = []

    def trial(name, replication, substitute):
        ran.append(replication)
        return Trial({"x": replication})

    monkeypatch.setattr(command, "rank_trial", trial)
    words = ["--part", "ranks", "--setup", "cox", "--processes", "1", "--keep", str(tmp_path)]
    for count in "352":
        command.main([*words, "--replications", count])
    assert ran == [0, 1, 2, 3, 4]


def test_refusals_and_warnings_are_counted():
    refused = Trial()
    assert (
        refused.fit(SETUPS["normal"].model, simulated("normal").assign(x=1), method="mle") is None
    )
    warned, blank = Trial({"x": 1}), simulated("normal")
    blank.loc[0, "x"] = np.nan
    warned.fit(SETUPS["normal"].model, blank, method="mle")
    trials = [refused, warned, Trial({"x": 1}), Trial({"x": 0})]
    table = tables.coverage_table({"normal": {"mle": trials}})
    assert "| no estimate |  |  | 25.0% |" in table
    assert "| warned |  |  | 25.0% |" in table
    assert "| `x` |  |  | 66.7 ± 27.2 |" in table
    assert "| 4 | 1 | 0 | 1 |" in tables.ranks_table([Ranking("normal", False, trials)], 0.05)
    assert len(tables.messages("normal", trials)) == 2


@pytest.mark.parametrize(
    ("misses", "width", "is_bold"), [(22, 1.1, False), (24, 1, True), (10, 1.11, True)]
)
def test_a_figure_falls_short_by_its_coverage_or_its_width(misses, width, is_bold):
    nuts = [Trial({"x": int(at >= misses)}, {"x": width}) for at in range(200)]
    table = tables.coverage_table(
        {"normal": {"nuts": nuts, "mle": [Trial({"x": 1}, {"x": 1})] * 200}}
    )
    assert table.splitlines()[-1].count("**") == 2 * is_bold


def test_writing_one_part_keeps_the_rest_of_the_page(tmp_path):
    page, old = tmp_path / "page.md", command.RESULTS.read_text(encoding="utf-8")
    page.write_text(old, encoding="utf-8")
    tables.write(page, "set-ups", "other")
    assert tables.setups_table() not in page.read_text(encoding="utf-8")
    tables.write(page, "set-ups", tables.setups_table())
    assert page.read_text(encoding="utf-8") == old


def test_the_summary_averages_the_quantities_and_keeps_a_shortfall_in_bold():
    def trials(misses):
        return [Trial({"cut[1|2]": int(at >= misses), "x": 1}) for at in range(100)]

    table = tables.coverage_table({"normal": {"map": trials(4), "mle": trials(40)}})
    assert tables.summary_table(table).endswith("| 0 / 100 / 100 |  | 98 | **80** |  |  |")


def test_the_manual_summarises_the_recorded_results():
    table = tables.read(command.RESULTS, "coverage")
    assert tables.read(command.PAGE, "summary") == tables.summary_table(table)


def test_rerunning_one_setup_keeps_the_results_of_the_others():
    old = tables.read(command.RESULTS, "coverage")
    new = tables.coverage_table({"normal": {"mle": [Trial({"x": 1})]}})
    others = old[old.index("| **weibull**") :]
    assert tables.with_other_setups(command.RESULTS, new) == f"{new}\n{others}"


def test_midpoints_halve_a_limit_and_keep_a_last_visit():
    table = pd.DataFrame({"lower": [1, 0, 3, 5.0], "upper": [2, 4, np.inf, 5]})
    assert midpoints(table).to_numpy().T.tolist() == [[1.5, 2, 3, 5]] * 2


def test_the_data_are_as_censored_as_described():
    censored, failures = (
        pd.concat(simulated(name, at) for at in range(50)) for name in ("censored", "few-failures")
    )
    assert (censored["lower"] == 0).mean() == pytest.approx(0.7, abs=0.04)
    assert np.isfinite(failures["upper"]).mean() == pytest.approx(0.08, abs=0.015)


# With effects, the library's is marginal and the independent one is given them.
@pytest.mark.parametrize("name", [n for n in SETUPS if "groups" not in n and n != "smooth"])
@pytest.mark.slow
def test_the_independent_log_likelihood_is_the_librarys(name):
    model, table = SETUPS[name].model.given_priors(), simulated(name)
    fit = model.fit(table, method="mle", draws=4)
    estimates = fit.summary(intervals="wald")["estimate"].to_dict()
    assert model.log_masses(estimates, table).sum() == pytest.approx(fit.loglik, abs=1e-6)


def test_true_values_are_drawn_from_the_priors_that_are_fitted():
    priors = {p: s.pymc_priors[row] for s in SETUPS.values() for row, p in s.priors.items()}
    for prior, dist in priors.items():
        at = prior.law.ppf([0.1, 0.5, 0.9])
        assert pm.logp(dist, at).eval(mode="FAST_COMPILE") == pytest.approx(prior.law.logpdf(at))
    mixture = SETUPS["mixture"].model
    fit = mixture.fit(simulated("mixture"), method="map", draws=4)
    assert fit.priors["balance[0]"] == f"Normal(0, {mixture.balance_sd})"


def test_coverage_is_measured_for_each_parameter_and_prediction():
    found = coverage_trials("normal", 0, "mle")
    assert list(found["wald"].results) == ["Intercept", "x", "sigma"]
    assert list(found["mle"].results) == [*found["wald"].results, "median", "90th percentile"]


@pytest.mark.slow
def test_priors_are_compiled_once_but_never_stale(monkeypatch):
    compiled, compile_ = [], pm.compile
    monkeypatch.setattr(pm, "compile", lambda *a, **k: compiled.append(a) or compile_(*a, **k))
    edge, table = pytensor.shared(5.0), simulated("normal")
    priors = {"Intercept": pm.Uniform.dist(edge, edge + 1)}

    def intercept():
        with pytest.warns(cp.FitWarning, match="edge"):
            fit = SETUPS["normal"].model.fit(table, method="map", priors=priors, draws=4)
        return fit.summary(intervals="wald").loc["Intercept", "estimate"]

    assert [intercept(), intercept()] == pytest.approx([5, 5])
    assert len(compiled) == 1
    edge.set_value(2.0)
    assert intercept() == pytest.approx(2)


@pytest.mark.slow
def test_the_likelihood_of_sets_is_calibrated_and_midpoint_substitution_is_not():
    sets, substituted = (
        Ranking(
            "censored", substitute, [rank_trial("censored", at, substitute) for at in range(30)]
        )
        for substitute in (False, True)
    )
    threshold = family_threshold([sets, substituted])
    assert sets.ranks.shape == substituted.ranks.shape == (30, 4)
    assert sets.is_uniform(threshold)
    assert not substituted.is_uniform(threshold)

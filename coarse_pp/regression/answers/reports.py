"""The reports that a fit of heaped values expects: their shares, and whole tables of them."""

import numpy as np
from scipy.special import logsumexp

from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.heaped import Heaped
from coarse_pp.regression.answers.fitted import law_of
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.population import averaged
from coarse_pp.regression.answers.simulation import MAX_PEOPLE, MAX_REPLICATES
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import blocks, shares, spaced_people

# So many people stand for all in the expected shares.
PEOPLE = 1000


def replicate_reports(fit: FormulaFit, draws: int, seed: int | None) -> list[Intervals]:
    """Draw tables like the fitted one: a step for each person, and then a value to round to it."""
    dataset, family, grids = fit.dataset, fit.family, fit.family.grids
    rows = spaced_people(dataset.weights, max(MAX_PEOPLE, len(dataset.weights)))
    chosen, rng = fit._choose_draws(draws, len(rows), seed)
    if draws > MAX_REPLICATES:
        raise DataError(f"draws may be at most {MAX_REPLICATES:,}.")
    reports = np.empty((draws, len(rows)))
    for some in blocks(draws, len(rows)):
        for part in blocks(len(rows)):
            law = law_of(fit, fit._plausible_draws.take(chosen[some]), rows[part])
            shape = reports[some, part].shape
            with np.errstate(divide="ignore"):
                logs = np.log(family.shares(law.values))
            law = Law(family.base, family.of_base(law.values))
            ends: list = [-np.inf, np.inf]
            if isinstance(dataset.window, Heaps):
                # A step is as likely as its share times the chance that it gives such a report.
                *ends, applies = (each[:, None] for each in dataset.window[rows[part]].behind())
                logs = np.where(applies, logs + law.log_mass(*ends), -np.inf)
            steps = np.argmax(logs + rng.gumbel(size=(len(logs), *shape)), axis=0)
            lower, upper = (np.choose(steps, each) if np.ndim(each) else each for each in ends)
            reports[some, part] = grids.rounded(law.within(lower, upper, shares(rng, shape)), steps)
    return [Heaps.of(each, grids) for each in reports]


@np.errstate(all="ignore")
def report_log_masses(law: Law, sd: Floats, sets: Heaps) -> Floats:
    """Return the log probability of each row's reports, with group effects of this sd averaged."""
    assert isinstance(law.family, Heaped)
    true, log_shares = averaged(law, sd, 1e-6), np.log(law.family.shares(law.values))
    logs = []
    for log_share, lower, upper, applies in zip(log_shares, *sets.behind(), strict=True):
        own = np.where(lower == upper, true.log_density(upper), true.log_mass(lower, upper))
        logs.append(np.where(applies, own + log_share, -np.inf))
    return logsumexp(logs, axis=0)


def expected_shares(fit: FormulaFit, reports: Floats) -> Floats:
    """Return the share of the table that the estimates expect to give each of some reports."""
    dataset, family = fit.dataset, fit.family
    order = np.argsort(dataset.observed.reports, kind="stable")
    rows = order[spaced_people(dataset.weights[order], PEOPLE)]
    eta = fit.regression.eta(fit.parameter_estimates, rows)
    values = family.natural(
        [np.tile(np.broadcast_to(each[0], len(rows)), len(reports)) for each in eta]
    )
    sets = Heaps.of(reports.repeat(len(rows)), family.grids)
    logs = family.masses(sets, values)[0]
    if isinstance(dataset.window, Heaps):
        window = dataset.window[np.tile(rows, len(reports))]
        logs = np.where(
            window.admit(sets.reports), logs - family.masses(window, values)[0], -np.inf
        )
    return np.exp(logs).reshape(len(reports), -1).mean(axis=1)

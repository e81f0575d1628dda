"""The answers that must average over a delay's exposure, or draw it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp

from coarse_pp.data.delays import Delays
from coarse_pp.data.types import FOREVER, Floats, Indices
from coarse_pp.families.delayed import Delayed
from coarse_pp.regression.answers.fitted import law_of
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.answers.population import averaged
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import blocks, generator, shares

# Under truncation, an exposure is chosen from one in each of so many parts of its window.
CANDIDATES = 16
# About so many true delays measure the information that is missing, and at least two for a row.
DRAWN_DELAYS = 200_000


def delay_log_masses(law: Law, sd: Floats, sets: Delays) -> Floats:
    """Return log masses shaped (draws, rows), over any group effects with this `sd`."""
    family, shape = Delayed(law.family), np.broadcast_shapes(law.shape, (len(sets),))
    values = [np.broadcast_to(each, shape) for each in law.values]
    if not sd.any():
        return np.array([family.masses(sets, own)[0] for own in zip(*values, strict=True)])
    law, layers = averaged(law, sd, 1e-6), family.layers(sets, [each[0] for each in values])
    terms = [
        share + np.where(lower == upper, law.log_density(upper), law.log_mass(lower, upper))
        for lower, upper, share in zip(*layers, strict=True)
    ]
    return logsumexp(terms, axis=0)


def missing_information(fit: FormulaFit, law: Law) -> Floats:
    """Return the covariance of the true delay's score in each row, shaped (k, k, rows)."""
    observed, rng = fit.dataset.observed, generator(0)
    size = max(DRAWN_DELAYS // len(observed), 2)
    found = np.empty((len(law.values), len(law.values), len(observed)))
    for rows in blocks(len(observed), 20 * size):
        part = Law(law.family, [each[rows] for each in law.values])
        count, choices = rows.stop - rows.start, Choices.of(fit.regression, part, rows)
        at = choices.drawn(np.tile(np.arange(count), size), rng)
        lower, upper = (ends[at].reshape(size, count) for ends in (choices.lower, choices.upper))
        strata = (np.arange(size)[:, None] + shares(rng, (size, count))) / size
        # The row's own score is the mean of those of its delays.
        scores = part.exact_rows(part.within(lower, upper, strata))[1:]
        scores -= Delayed(law.family).rows_at(observed[rows], part.values)[1:, None]
        found[:, :, rows] = np.einsum("ipr,jpr->ijr", scores, scores) / size
    return found


def replicate_delays(
    fit: FormulaFit, rows: Indices, chosen: Indices, rng: np.random.Generator
) -> Iterator[Delays]:
    """Keep each person's exposure window, and draw an onset under each of the chosen draws."""
    dataset = fit.dataset
    seen: Any = (dataset.window or dataset.observed._with_onset(-np.inf, np.inf))[rows]
    early, _, first, last, _ = seen.windows.T
    count, people = CANDIDATES if dataset.window else 1, np.arange(len(rows))
    assert dataset.rule
    for at in chosen:
        law = law_of(fit, fit._plausible_draws.take(slice(at, at + 1)), rows)
        places = (np.arange(count)[:, None] + shares(rng, (count, len(rows)))) / count
        times = early + seen.exposure_width * _tilted(places, seen.growth * seen.exposure_width)
        # An exposure is as likely as it is to have led to an onset that could be seen.
        logs = law.log_mass(first - times, last - times) + rng.gumbel(size=times.shape)
        exposure = times[logs.argmax(axis=0), people]
        delay = law.within(first - exposure, last - exposure, shares(rng, len(rows)))[0]
        onset = dataset.rule.rows(rows).coarsen(exposure + np.where(delay < FOREVER, delay, 0))
        # Those who never have the onset are still waiting after the last one that was recorded.
        lower = np.where(delay < FOREVER, onset.lower, dataset.observed.windows[:, 3].max())
        upper = np.where(delay < FOREVER, onset.upper, np.inf)
        yield seen._with_onset(lower.clip(first, last), upper.clip(first, last))


@np.errstate(invalid="ignore")
def _tilted(places: Floats, tilt: Floats) -> Floats:
    """Return quantiles of the density on (0, 1) that goes as exp(tilt * x)."""
    return np.where(tilt == 0, places, np.log1p(places * np.expm1(tilt)) / tilt)

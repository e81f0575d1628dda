"""What a fit of label sets says of rows, of shares, and of the cost of coarsening."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coarse_pp.errors import DataError
from coarse_pp.inference.target import Parameters
from coarse_pp.regression.answers.group_information import covariance
from coarse_pp.regression.answers.prediction import MAX_PREDICTIONS, new_rows, thinning
from coarse_pp.regression.categorical.likelihood import Likelihood
from coarse_pp.results.draws import blocks, check_size, generator, people
from coarse_pp.results.uncertainty import interval_tails

if TYPE_CHECKING:
    from coarse_pp.regression.categorical.result import CategoricalFit


def predict(fit: "CategoricalFit", data: Any, prob: float, date_order: str | None) -> pd.DataFrame:
    """Tabulate the probability of each label in each row."""
    tails, dataset, count = interval_tails(prob), fit.dataset, len(fit.labels)
    index, complete, designs = (
        (dataset.labels, dataset.kept, dataset)
        if data is None
        else new_rows(dataset, data, date_order)
    )
    if len(index) * count > MAX_PREDICTIONS:
        raise DataError(f"Rows times labels may be at most {MAX_PREDICTIONS:,}.")
    found, draws = np.full((len(index), count, 3), np.nan), fit.parameter_draws
    draws = draws[thinning(len(draws), len(index) * count)]
    if designs is not None:
        places = np.flatnonzero(complete)
        for rows in blocks(len(places), len(draws) * count):
            matrix = designs.mean.matrix[rows]
            drawn = fit.multinomial.probabilities(draws, matrix)
            best = fit.multinomial.probabilities(fit.parameter_estimates, matrix)
            estimate = (drawn if fit.diagnostics else best).mean(axis=0)
            found[places[rows]] = np.stack([estimate, *np.quantile(drawn, tails, axis=0)], axis=-1)
    keys = pd.MultiIndex.from_product(
        [index.to_flat_index(), fit.labels], names=[index.name or "row", "label"]
    )
    return pd.DataFrame(found.reshape(-1, 3), keys, ["estimate", "lower", "upper"])


def impute(fit: "CategoricalFit", draws: int, seed: int | None) -> NDArray[np.object_]:
    """Draw each person's true label, shaped (draws, `imputed_rows`)."""
    dataset, columns, rng = fit.dataset, fit.imputed_rows, generator(seed)
    check_size(draws, len(columns))
    found, rows = np.full((draws, len(columns)), None), people(dataset.weights)
    labels, mask = np.array(fit.labels, object), dataset.observed.mask()
    places = np.flatnonzero(dataset.kept[columns])
    chosen = np.resize(rng.permutation(len(fit.parameter_draws)), draws)
    for some in blocks(draws, len(rows) * len(labels)):
        logits = fit.multinomial.logits(fit.parameter_draws[chosen[some]], dataset.mean.matrix)
        logits = np.where(mask, logits, -np.inf)
        for part in blocks(len(rows), len(labels)):
            # The greatest of the logits plus Gumbel noise is a draw from their softmax.
            own = logits[:, rows[part]]
            found[some, places[part]] = labels[(own + rng.gumbel(size=own.shape)).argmax(axis=-1)]
    return found


def bounds(fit: "CategoricalFit") -> pd.DataFrame:
    """Return the shares of people who surely have each label, and who may have it."""
    mask, shares = fit.dataset.observed.mask(), fit.dataset.weights / fit.dataset.weights.sum()
    ends = {"lower": (shares * (mask.sum(axis=1) == 1)) @ mask, "upper": shares @ mask}
    return pd.DataFrame(ends, pd.Index(fit.labels, name="label"))


def shares(fit: "CategoricalFit", prob: float) -> pd.DataFrame:
    """Tabulate each label's probability, averaged over the fitted people."""
    tails, likelihood = interval_tails(prob), Likelihood.of(fit.multinomial, fit.fixed)
    matrix, weights = likelihood.bases[0].predictor.matrix, likelihood.weights
    values = np.vstack([fit.parameter_estimates, fit.parameter_draws])
    values = values[thinning(len(values), len(matrix) * len(fit.labels))]
    means = sum(
        weights[rows] / weights.sum() @ fit.multinomial.probabilities(values, matrix[rows])
        for rows in blocks(len(matrix), len(values) * len(fit.labels))
    )
    best, drawn = np.split(np.asarray(means), [1])
    columns = [(drawn if fit.diagnostics else best).mean(axis=0), *np.quantile(drawn, tails, 0)]
    index = pd.Index(fit.labels, name="label")
    return pd.DataFrame(np.transpose(columns), index, ["estimate", "lower", "upper"])


def information_lost(fit: "CategoricalFit") -> pd.Series:
    """Return 1 - (variance with exact labels) / (variance with these sets) for each free row."""
    lost = pd.Series(0.0, fit.uncertainty.free, name="information_lost")
    likelihood = Likelihood.of(fit.multinomial, fit.fixed)
    if lost.empty or np.all(likelihood.sets.sizes == 1):
        return lost
    free = Parameters.join([basis.free_parameters(False) for basis in likelihood.bases])
    point = free.point_at(fit.uncertainty.table["estimate"][free.names].to_numpy())
    coarse, ideal = (
        np.sum(free.matrix @ covariance(information) * free.matrix, axis=1)
        for information in (-likelihood.hessian(point), likelihood.exact_information(point))
    )
    return (lost + 1 - ideal / coarse).clip(0, 1)

"""The result of a regression of label sets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri, softmax

from coarse_pp.data.counts import Counts, count_labels
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.categorical import Categorical
from coarse_pp.regression.answers.fitted import group_sd
from coarse_pp.regression.answers.group_information import covariance
from coarse_pp.regression.answers.prediction import Grid, thinning
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.large import merged
from coarse_pp.regression.specification import Draws
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import blocks, generator, people
from coarse_pp.results.uncertainty import interval_tails

# Quasi-random points at which group effects are averaged: for an estimate, and for each draw.
POINTS_FOR_ESTIMATES, POINTS_FOR_DRAWS = 4096, 64


@dataclass(frozen=True, repr=False, eq=False)
class CategoricalFit(FormulaFit[Categorical]):
    """A `Fit` of a formula whose response is ``labels(column)``."""

    @property
    def labels(self) -> list:
        """Every label. The coefficients are log odds against the first."""
        return list(self.family.labels)

    def predict(
        self,
        data: Any = None,
        kind: str = "probability",
        *,
        prob: float = 0.95,
        groups: str | None = None,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Predict the probability of each label from the predictors alone.

        Parameters
        ----------
        data : DataFrame, optional
            The rows to predict for. By default, the fitted table, with NaN for rows left out of
            the fit. A row with a missing predictor gives NaN.
        kind : {"probability"}
            Labels have no mean or quantiles.
        prob : float
            The probability that each interval holds.
        groups : {"average", "zero", "new"}, optional
            What to do with group effects, as in `RegressionFit.predict`.
        date_order : {"dmy", "mdy", "ymd"}, optional
            For dates such as ``03/04/2021`` whose cells do not show it. By default, the fit's.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed by row and ``label``. The estimate is
            the value at the estimated parameters, or for NUTS the posterior mean.
        """
        if kind != "probability":
            raise DataError(f"A fit of labels predicts only kind='probability', not {kind!r}.")
        tails, count = interval_tails(prob), len(self.labels)
        grid = Grid.of(self, data, count, "labels", groups, date_order)
        found = np.full((len(grid.labels), count, 3), np.nan)
        for rows, draws in grid.batches(self, count):
            best = self._chances(self.parameter_estimates, grid, rows, POINTS_FOR_ESTIMATES)
            drawn = self._chances(draws, grid, rows, POINTS_FOR_DRAWS)
            estimate = (drawn if self.diagnostics else best).mean(axis=0)
            if grid.groups == "new":
                drawn = self._chances(draws, grid, rows, 1)
            found[grid.places[rows]] = np.stack([estimate, *np.quantile(drawn, tails, 0)], axis=-1)
        keys = [grid.labels.to_flat_index(), self.labels]
        index = pd.MultiIndex.from_product(keys, names=[grid.labels.name or "row", "label"])
        return pd.DataFrame(found.reshape(-1, 3), index, ["estimate", "lower", "upper"])

    def _chances(self, draws: Draws, grid: Grid, rows: Any, points: int) -> Floats:
        """Return the probabilities, shaped (draws, rows, labels). One point is a new group."""
        logits = self.family.logits(self.regression.eta(draws, rows, grid.designs))
        if not (grid.is_averaged[rows[0]] or (points == 1 and self._effects)):
            return softmax(logits, axis=-1)
        from scipy.stats import qmc  # slow to import

        leads = range(self.family.leads)
        sds = self.family.logits([group_sd(self, draws, rows, grid.unknown, at) for at in leads])
        if points == 1:
            scores = generator(self.seed).standard_normal((len(logits), 1, len(self.labels)))
            return softmax(logits + sds * scores, axis=-1)
        # The centres of a Sobol' net's cells, each with its mirror image.
        net = qmc.Sobol(len(self.labels), scramble=False).random(points // 2) + 1 / points
        total = np.zeros(logits.shape)
        for some in blocks(points, logits.size):
            scores = ndtri(np.vstack([net, 1 - net])[some, None, None])
            total += softmax(logits + sds * scores, axis=-1).sum(axis=0)
        return total / points

    def impute(self, draws: int = 1, seed: int | None = None) -> NDArray[np.object_]:
        """Draw each person's true label from the model, inside the row's set.

        Parameters
        ----------
        draws : int
            How many completed tables to draw, each under one draw of the parameters.
        seed : int, optional
            The same seed gives the same labels.

        Returns
        -------
        ndarray
            Labels, shaped (draws, people). A row of weight w gives w labels, as in
            `RegressionFit.impute`, and `imputed_rows` has the row of each. Without weights there
            is one for each row of the input, which is None if the row was left out of the fit.
        """
        dataset, columns = self.dataset, self.imputed_rows
        chosen, rng = self._choose_draws(draws, len(columns), seed)
        found, rows = np.full((draws, len(columns)), None), people(dataset.weights)
        labels, mask = np.array(self.labels, object), dataset.observed.mask()
        places = np.flatnonzero(dataset.kept[columns])
        for some in blocks(draws, len(rows) * len(labels)):
            eta = self.regression.eta(self._plausible_draws.take(chosen[some]))
            logits = np.where(mask, self.family.logits(eta), -np.inf)
            for part in blocks(len(rows), len(labels)):
                # The greatest of the logits plus Gumbel noise is a draw from their softmax.
                own = logits[:, rows[part]]
                found[some, places[part]] = labels[
                    (own + rng.gumbel(size=own.shape)).argmax(axis=-1)
                ]
        return found

    def shares(self, prob: float = 0.95) -> pd.DataFrame:
        """Estimate each label's share among people with the predictors of the fitted rows.

        Parameters
        ----------
        prob : float
            The probability that each interval holds.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, by label.
        """
        tails, own = (
            interval_tails(prob),
            self.regression if self._effects else merged(self.regression),
        )
        shares, count = own.dataset.weights / self._weights.sum(), len(self.labels)

        def means(draws: Draws) -> Any:
            return sum(
                shares[rows] @ softmax(self.family.logits(own.eta(draws, rows)), axis=-1)
                for rows in blocks(len(shares), len(draws.values) * count)
            )

        draws = self._plausible_draws
        drawn = means(draws.take(thinning(len(draws.values), len(shares) * count)))
        estimate = (drawn if self.diagnostics else means(self.parameter_estimates)).mean(axis=0)
        table = np.transpose([estimate, *np.quantile(drawn, tails, 0)])
        return pd.DataFrame(
            table, pd.Index(self.labels, name="label"), ["estimate", "lower", "upper"]
        )

    def bounds(self) -> pd.DataFrame:
        """Bound each label's share of this sample, assuming only that each is in its row's set.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, by label. They carry no sampling error.
        """
        mask, shares = self.dataset.observed.mask(), self._weights / self._weights.sum()
        ends = {"lower": (shares * (mask.sum(axis=1) == 1)) @ mask, "upper": shares @ mask}
        return pd.DataFrame(ends, pd.Index(self.labels, name="label"))

    def information_lost(self) -> pd.Series:
        """Return the share of each parameter's information that coarsening took away.

        Returns
        -------
        Series
            For each free row of the summary, 1 minus the ratio of its variance with exact labels
            to its variance with these sets, without the priors. NaN where that is not defined,
            and with group effects.
        """
        lost = pd.Series(0.0, self.uncertainty.free, name="information_lost")
        if lost.empty or np.all(self.dataset.observed.sizes == 1):
            return lost
        if self._effects:
            return lost * np.nan
        coarse = Start.of(merged(self.regression), self.fixed).likelihood
        # The curvature under exact labels is the same whichever they are.
        firsts = np.eye(1, len(self.labels), dtype=bool).repeat(len(coarse.weights), axis=0)
        exact = replace(coarse, sets=LabelSets.from_mask(firsts))
        point = coarse.parameters.point_at(self.uncertainty.estimates)
        matrix = coarse.parameters.matrix[self.uncertainty.table["free"]]
        now, ideal = (
            np.sum(matrix @ covariance(-each.hessian(point)) * matrix, axis=1)
            for each in (coarse, exact)
        )
        return (lost + 1 - ideal / now).clip(0, 1)

    def _counts(self) -> dict[str, Counts]:
        return {self.dataset.outcome: count_labels(self.dataset.observed, self.dataset.weights)}

    def _description(self) -> list[str]:
        formula, family, extent = super()._description()
        return [formula, f"{family} with base {self.labels[0]!r}", extent]

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(
            {"observed": (("row", "label"), self.dataset.observed.mask().astype(np.int8))},
            {"row": np.flatnonzero(self.dataset.kept), "label": list(map(str, self.labels))},
        )

    def _evidence(self) -> dict[str, Any]:
        # Fits that differ only in their base are of the same data.
        sets = self._observed_data()["observed"].sortby("label")
        return {"labels": sets["label"], "observed sets": sets, "weights": self._weights}

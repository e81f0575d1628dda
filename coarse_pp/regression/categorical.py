"""The result of a regression of label sets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from coarse_pp.data.counts import Counts, count_labels
from coarse_pp.data.labels import LabelSets
from coarse_pp.families.categorical import Categorical
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.chances import Chances
from coarse_pp.regression.answers.completion import drawn_values, eta_given
from coarse_pp.regression.answers.group_information import covariance, lost_under_groups
from coarse_pp.regression.answers.joint_information import hidden_by_labels, jointly_lost
from coarse_pp.regression.answers.prediction import predict
from coarse_pp.regression.large import merged
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import blocks, people
from coarse_pp.results.propagation import Asked


@dataclass(frozen=True, repr=False, eq=False)
class CategoricalFit(AnsweringFit[Categorical]):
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
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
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
        groups, side, intervals, draws, date_order : optional
            As in `RegressionFit.predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by row and ``label``. The
            estimate is the value at the estimated parameters, or for NUTS the posterior mean.
        """
        asked, question = Asked(prob, side, intervals, draws), self._question(kind, None, None)
        cases = Cases.of(self.regression, data, groups, date_order)
        return predict(self, question, cases, data, asked)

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
        found, rows = np.full((draws, len(columns)), None), people(dataset.counts)
        labels, mask = np.array(self.labels, object), dataset.observed.mask()
        places = np.flatnonzero(dataset.kept[columns])
        values = drawn_values(self.regression, self._plausible_draws, chosen, rows, rng)
        for some in blocks(draws, len(rows) * len(labels)):
            parameters = self._plausible_draws.take(chosen[some])
            for part in blocks(len(rows), len(labels)):
                eta = eta_given(self.regression, parameters, rows[part], values[:, some, part])
                own = np.where(mask[rows[part]], self.family.logits(eta), -np.inf)
                # The greatest of the logits plus Gumbel noise is a draw from their softmax.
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
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by label.
        """
        return self.average(prob=prob)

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
            to its variance with these sets, without the priors. NaN where that is not defined.
        """
        lost = pd.Series(0.0, self.uncertainty.free, name="information_lost")
        if self.dataset.coarse and not lost.empty:
            return jointly_lost(self, hidden_by_labels)
        if lost.empty or np.all(self.dataset.observed.sizes == 1):
            return lost
        if self.regression.spreads:
            return lost_under_groups(self)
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

    def _question(self, kind: str | None, at: Any, given: Any) -> Chances:
        return Chances(self.family, kind or Chances.name, at, given)

    def _counts(self) -> dict[str, Counts]:
        return {self.dataset.outcome: count_labels(self.dataset.observed, self.dataset.counts)}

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
        return {"labels": sets["label"]} | super()._evidence() | {"observed sets": sets}

"""The result of a regression of label sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from coarse_pp.data.counts import Counts, count_labels
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.formula.label_sets import LabelDataset
from coarse_pp.inference.estimate import METHODS
from coarse_pp.regression.categorical import answers
from coarse_pp.regression.categorical.specification import Multinomial
from coarse_pp.regression.parts import coefficients
from coarse_pp.results.draws import imputed_rows
from coarse_pp.results.fit import Fit

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False, eq=False)
class CategoricalFit(Fit):
    """A `Fit` of a formula whose response is ``labels(column)``."""

    multinomial: Multinomial

    @property
    def labels(self) -> list:
        """Every label. The coefficients are log odds against the first."""
        return self.multinomial.labels

    @property
    def dataset(self) -> LabelDataset:
        """The rows that were fitted."""
        return self.multinomial.dataset

    @cached_property
    def model(self) -> "pm.Model":
        """The same model in PyMC, with flat priors if the method was ``"mle"``."""
        from coarse_pp.regression.categorical.model import model_of

        return model_of(self)

    @property
    def parameter_draws(self) -> Floats:
        """The draws of every chain end to end, shaped (draws, rows of the summary)."""
        return self.uncertainty.pooled

    @cached_property
    def parameter_estimates(self) -> Floats:
        """The estimates as one draw."""
        return self.uncertainty.estimates[None]

    def predict(
        self,
        data: Any = None,
        kind: str = "probability",
        *,
        prob: float = 0.95,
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
        return answers.predict(self, data, prob, date_order)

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
        return answers.impute(self, draws, seed)

    @property
    def imputed_rows(self) -> Indices:
        """The position in the input of the row that each column of `impute` belongs to."""
        return imputed_rows(self.dataset.weights, self.dataset.kept)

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
        return answers.shares(self, prob)

    def bounds(self) -> pd.DataFrame:
        """Bound each label's share of this sample, assuming only that each is in its row's set.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, by label. They carry no sampling error.
        """
        return answers.bounds(self)

    def information_lost(self) -> pd.Series:
        """Return the share of each parameter's information that coarsening took away.

        Returns
        -------
        Series
            For each free row of the summary, 1 minus the ratio of its variance with exact labels
            to its variance with these sets, without the priors. NaN where that is not defined.
        """
        return answers.information_lost(self)

    @property
    def _weights(self) -> Floats:
        return self.dataset.weights

    @property
    def _origins(self) -> dict[str, str]:
        return self.dataset.origins

    def _counts(self) -> dict[str, Counts]:
        return {self.dataset.outcome: count_labels(self.dataset.observed, self.dataset.weights)}

    def _heading(self) -> str:
        family = f"categorical family with base {self.labels[0]!r}"
        return f"{self.dataset.formula}\n{family}, {METHODS[self.method]}, {self.dataset.extent}"

    @cached_property
    def _parts(self) -> list[Any]:
        telling = self._weights * (self.dataset.observed.sizes < len(self.labels))
        predictors = self.multinomial.predictors
        return [coefficients(each, self.fixed, self._prior_record, telling) for each in predictors]

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(
            {"observed": (("row", "label"), self.dataset.observed.mask().astype(np.int8))},
            {"row": np.flatnonzero(self.dataset.kept), "label": list(map(str, self.labels))},
        )

    def _log_likelihood(self, rows: Rows) -> Floats:
        return self.multinomial.log_likelihood(self.parameter_draws, rows)

    def _log_likelihood_at_estimates(self) -> Floats:
        return self.multinomial.log_likelihood(self.parameter_estimates)[0]

    def _evidence(self) -> dict[str, Any]:
        # Fits that differ only in their base are of the same data.
        sets = self._observed_data()["observed"].sortby("label")
        return {"labels": sets["label"], "observed sets": sets, "weights": self._weights}

"""The result of a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from coarse_pp.data.counts import Counts, count_values
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.splines import Spline
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.truncation import truncation_lines
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.answers.bounds import bounds
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.family_check import FamilyCheck, family_check
from coarse_pp.regression.answers.features import Feature
from coarse_pp.regression.answers.information import information_lost
from coarse_pp.regression.answers.prediction import predict
from coarse_pp.regression.answers.residuals import residuals
from coarse_pp.regression.answers.simulation import impute, replicate
from coarse_pp.regression.hazards.proportionality import proportionality
from coarse_pp.results.propagation import Asked


@dataclass(frozen=True, repr=False, eq=False)
class RegressionFit(AnsweringFit[Univariate]):
    """A `Fit` of a formula whose outcome is a number."""

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        at: ArrayLike | str | None = None,
        prob: float = 0.95,
        *,
        given: float | str | None = None,
        groups: str | None = None,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Predict a feature of the true value's distribution, before any truncation.

        Parameters
        ----------
        data : DataFrame, optional
            The rows to predict for. By default, the fitted table, with NaN for rows left out of
            the fit. A row with a missing predictor gives NaN.
        kind : str
            ``"mean"``, ``"median"`` or ``"quantile"``; ``"cdf"``, the probability of a value at or
            below `at`, or ``"survival"``, of one above it; ``"hazard"`` or ``"cumulative_hazard"``;
            ``"restricted_mean"``, the mean of the values cut off at `at`; ``"remaining_life"``,
            the mean beyond `given` or with `at` its quantile; ``"cured"``, the share that never has
            the event; or ``"linear"``, the predictor.
        at : float, sequence of float or str, optional
            The probability for a quantile, or else a value of the outcome. It may name a column.
        prob : float
            The probability that each interval holds.
        given : float or str, optional
            A value that is known to be exceeded, such as the life so far, or its column. `at`,
            means and quantiles still count from 0.
        groups : {"average", "zero", "new"}, optional
            What to do with group effects (random effects) in every row. ``"average"`` integrates
            over them, and so describes the whole population. ``"zero"`` describes a typical
            group. ``"new"`` has that estimate, and an interval that ranges over new groups. By
            default a known group has its own effect, and an unseen group, or a table without the
            grouping column, is averaged.
        side : {"lower", "upper"}, optional
            For a one-sided limit. The other end is then infinite, or a bound such as 0.
        intervals : {"profile", "wald"}, optional
            The plain likelihood-ratio interval, or the delta method's. The default allows for
            small samples, or is the posterior's.
        draws : bool
            Whether to return the draws, with a column for each.
        date_order : {"dmy", "mdy", "ymd"}, optional
            For dates such as ``03/04/2021`` whose cells do not show it. By default, the fit's.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed like `data`, or by row and
            ``at`` if that is a sequence. The estimate is the value at the estimated parameters. For
            NUTS it is the posterior mean, or the posterior median for hazards, the means and
            quantiles of positive families and the quantiles of ``student_t``.

        Raises
        ------
        DataError
            If an option cannot be used, or a fixed factor has a level that the fit did not see.
        NoEstimateError
            If the mean does not exist.

        Warns
        -----
        FitWarning
            If the mean does not exist in 1% or more of the draws.
        """
        asked, question = Asked(prob, side, intervals, draws), self._asked(kind, at, given, None)
        if question.name == "gini":
            raise DataError("A Gini coefficient describes a population. Use average('gini').")
        cases = Cases.of(self.regression, data, groups, date_order)
        return predict(self, question, cases, data, asked)

    def impute(self, draws: int = 1, seed: int | None = None) -> Floats:
        """Draw each person's true value from the model, inside the row's set.

        Parameters
        ----------
        draws : int
            How many completed tables to draw, each under one draw of the parameters. Draws times
            people may be at most 100 million.
        seed : int, optional
            The same seed gives the same values.

        Returns
        -------
        ndarray
            Shaped (draws, people). Without weights there is a value for each row of the input: an
            exact row keeps its own, and a row left out of the fit is NaN. A row of weight w gives
            w values, with w rounded to a whole number from 1 up. Once a row gives several, those
            left out give none. ``data.iloc[fit.imputed_rows]`` has a row for each value. One who
            is drawn as cured has an infinite value.
        """
        return impute(self, draws, seed)

    def residuals(self, seed: int | None = None) -> pd.Series:
        """Return randomised quantile residuals, which are standard normal if the model is right.

        Parameters
        ----------
        seed : int, optional
            Fixes the random place that each coarse row takes inside its set.

        Returns
        -------
        Series
            One residual for each row of the input, and NaN for rows left out of the fit.
        """
        return residuals(self, seed)

    def family_check(self) -> FamilyCheck:
        """Test whether the family suits the data, counting weights as people.

        Returns
        -------
        FamilyCheck
            A ``p_value``, whether it is ``flagged`` as under 0.05, and a plain ``sentence``.
        """
        return family_check(self)

    def proportionality_check(self) -> pd.DataFrame:
        """Test each term against an effect that varies with time, as R's ``cox.zph`` does.

        It checks proportional hazards under ``cox`` and ``spline_hazard``, and
        proportional odds under ``proportional_odds`` and ``spline_odds``.

        Returns
        -------
        DataFrame
            The score test's chi-squared ``statistic``, its ``df`` and the ``p_value``, by term.
            If there are several terms, the row ``GLOBAL`` tests them together.
        """
        return proportionality(self.regression, self.parameter_estimates, self.fixed)

    def replicate(self, draws: int = 1, seed: int | None = None) -> list[Intervals]:
        """Simulate the table again, truncated and coarsened as the data were.

        Parameters
        ----------
        draws : int
            How many tables to simulate, each under one draw of the parameters.
        seed : int, optional
            The same seed gives the same tables.

        Returns
        -------
        list of Intervals
            Each has an unweighted entry for each person, in the order of the fitted rows: a row
            of weight 3 gives three. Fractional weights, and totals over a million, are followed
            in proportion.

        Raises
        ------
        DataError
            If the data do not show the rule that coarsened them.
        """
        return replicate(self, draws, seed)

    def information_lost(self) -> pd.Series:
        """Return the share of each parameter's information that coarsening took away.

        Returns
        -------
        Series
            For each free row of the summary, 1 minus the ratio of its variance with exact data to
            its variance with these data, without the priors. So 0.2 means that 80% as many exact
            rows would do as well. NaN where that is not defined, as for an sd of 0.
        """
        return information_lost(self)

    def bounds(self, quantiles: ArrayLike = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """Bound the sample's mean and quantiles, using of the model only its support.

        Parameters
        ----------
        quantiles : float or sequence of float
            Probabilities between 0 and 1.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, for the rows ``mean``, ``25%`` and so on.
        """
        dataset, floor, ceiling = self.dataset, self.family.floor, self.family.ceiling
        return bounds(dataset.observed, dataset.weights, quantiles, floor=floor, ceiling=ceiling)

    def _question(self, kind: str | None, at: Any, given: Any) -> Feature:
        return Feature(self.family, "mean" if kind is None else kind, at, given)

    def _data_lines(self) -> list[str]:
        lines = [*super()._data_lines(), *truncation_lines(self.dataset.reading)]
        if not isinstance(spline := getattr(self.family, "base", self.family), Spline):
            return lines
        knots = ", ".join(f"{each:.4g}" for each in np.ravel(spline.knots or ()))
        line = f"Spline: knots at {knots}. Log time is 0 at {np.exp(spline.origin):.4g}."
        return [*lines, line]

    def _counts(self) -> dict[str, Counts]:
        dataset, support = self.dataset, (self.family.floor, self.family.ceiling)
        return {dataset.outcome: count_values(dataset.observed, dataset.counts, *support)}

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(
            {"observed": (("row", "end"), np.asarray(self.dataset.observed))},
            {"row": np.flatnonzero(self.dataset.kept), "end": ["lower", "upper"]},
        )

    def _evidence(self) -> dict[str, Any]:
        window, support = self.dataset.window, (self.family.floor, self.family.ceiling)
        is_cut = window is not None and not window.kinds(*support)["unbounded"].all()
        counts = (True,) * self.family.discrete
        return {
            "kinds of outcome: a count's probability is not a density": counts,
            "truncation": np.asarray(window) if is_cut else (),
            "exposure windows": getattr(self.dataset.observed, "exposure_width", ()),
        } | super()._evidence()

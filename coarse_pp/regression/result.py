"""The result of a regression."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from coarse_pp.data.counts import Counts, count_values
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.estimate import METHODS
from coarse_pp.ops.families import Family
from coarse_pp.regression.answers.bounds import bounds
from coarse_pp.regression.answers.family_check import FamilyCheck, family_check
from coarse_pp.regression.answers.fitted import plausible_draws
from coarse_pp.regression.answers.information import information_lost
from coarse_pp.regression.answers.prediction import predict
from coarse_pp.regression.answers.residuals import residuals
from coarse_pp.regression.answers.simulation import impute, replicate
from coarse_pp.regression.groups.effects import effect_estimates, left_out
from coarse_pp.regression.groups.scores import Neighbourhoods, in_small_groups, influential
from coarse_pp.regression.parts import parts_of
from coarse_pp.regression.specification import Draws, Regression
from coarse_pp.results.draws import imputed_rows
from coarse_pp.results.fit import Fit
from coarse_pp.results.scores import LEAST_DRAWS, MOST_ROWS, Scores
from coarse_pp.results.uncertainty import interval_tails

if TYPE_CHECKING:
    import pymc as pm

# Each draw costs an integral over the group effects to score, so a large table takes fewer.
SCORED_CELLS, SCORED_DRAWS = 400_000, (200, 2_000)
# The standard error of the log of a shape that can be infinite.
VAGUE_SHAPE = 0.5
# A shape that is this many times its estimate is as good as infinite.
FAR = 1e4


@dataclass(frozen=True, repr=False, eq=False)
class RegressionFit(Fit):
    """A `Fit` of a formula to a table."""

    regression: Regression
    # For each grouping, shaped (draws, levels, effects).
    _effects: list[Floats]

    @property
    def family(self) -> Family:
        """The law of the true value."""
        return self.regression.family

    @property
    def dataset(self) -> Dataset:
        """The rows that were fitted."""
        return self.regression.dataset

    @cached_property
    def model(self) -> "pm.Model":
        """The same model in PyMC, with flat priors if the method was ``"mle"``."""
        from coarse_pp.regression.model import model_of

        return model_of(self)

    @property
    def parameter_draws(self) -> Draws:
        """The draws of every chain, end to end."""
        return Draws(self.uncertainty.pooled, self._effects)

    @cached_property
    def parameter_estimates(self) -> Draws:
        """The estimates as one draw, with the mean of each group's effects."""
        values = self.uncertainty.estimates[None]
        if self._is_marginal:
            return Draws(values, [effect_estimates(self.regression, values)])
        return Draws(values, [each.mean(axis=0, keepdims=True) for each in self._effects])

    def group_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate how far each group lies from the average one, on the scale of the formula.

        Parameters
        ----------
        prob : float
            The probability that each interval holds.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by grouping, level and effect.
            For ``"map"`` and ``"mle"`` the estimate is the mean at the estimated parameters, and
            the other columns allow for the uncertainty in those.
        """
        if not self._effects:
            raise DataError("The formula has no group term, such as (1 | clinic).")
        keys = [
            (grouping.name, level, effect)
            for grouping in self.dataset.groups
            for level in grouping.levels
            for effect in grouping.design.names
        ]
        draws = np.hstack([each.reshape(len(each), -1) for each in self._plausible_draws.effects])
        estimates = np.concatenate([each.ravel() for each in self.parameter_estimates.effects])
        ends = np.quantile(draws, interval_tails(prob), axis=0)
        return pd.DataFrame(
            np.transpose([estimates, draws.std(axis=0, ddof=1), *ends]),
            pd.MultiIndex.from_tuples(keys, names=["grouping", "level", "effect"]),
            ["estimate", "std_error", "lower", "upper"],
        )

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        at: ArrayLike | None = None,
        prob: float = 0.95,
        *,
        groups: str | None = None,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Predict a feature of the true value's distribution, before any truncation.

        Parameters
        ----------
        data : DataFrame, optional
            The rows to predict for. By default, the fitted table, with NaN for rows left out of
            the fit. A row with a missing predictor gives NaN.
        kind : {"mean", "quantile", "cdf", "survival"}
            ``"cdf"`` is the probability of a value at or below `at`, and ``"survival"`` of one
            above it.
        at : float or sequence of float, optional
            The probability for a quantile, or the value for ``"cdf"`` and ``"survival"``.
        prob : float
            The probability that each interval holds.
        groups : {"average", "zero", "new"}, optional
            What to do with group effects (random effects) in every row. ``"average"`` integrates
            over them, and so describes the whole population. ``"zero"`` describes a typical
            group. ``"new"`` has that estimate, and an interval that ranges over new groups. By
            default a known group has its own effect, and an unseen group, or a table without the
            grouping column, is averaged.
        date_order : {"dmy", "mdy", "ymd"}, optional
            For dates such as ``03/04/2021`` whose cells do not show it. By default, the fit's.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed like `data`, or by row and ``at`` if
            that is a sequence. The estimate is the value at the estimated parameters. For NUTS it
            is the posterior mean, or the posterior median for the means and quantiles of positive
            families and the quantiles of ``student_t``.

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
        return predict(self, data, kind, at, prob, groups, date_order)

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
            left out give none. ``data.iloc[fit.imputed_rows]`` has a row for each value.
        """
        return impute(self, draws, seed)

    @property
    def imputed_rows(self) -> Indices:
        """The position in the input of the row that each column of `impute` belongs to."""
        return imputed_rows(self.dataset.weights, self.dataset.kept)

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
            rows would do as well. NaN where that is not defined, as for an sd of 0, and with
            several group effects if the groups tell too little about them.
        """
        return information_lost(self)

    def bounds(self, quantiles: ArrayLike = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """Bound the sample's mean and quantiles, using of the model only its least value.

        Parameters
        ----------
        quantiles : float or sequence of float
            Probabilities between 0 and 1.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, for the rows ``mean``, ``25%`` and so on.
        """
        dataset = self.dataset
        return bounds(dataset.observed, dataset.weights, quantiles, floor=self.family.floor)

    @property
    def _weights(self) -> Floats:
        return self.dataset.weights

    @property
    def _origins(self) -> dict[str, str]:
        return self.dataset.origins

    def _counts(self) -> dict[str, Counts]:
        dataset = self.dataset
        return {dataset.outcome: count_values(dataset.observed, dataset.weights, self.family.floor)}

    def _heading(self) -> str:
        return (
            f"{self.dataset.formula}\n"
            f"{self.family.name} family, {METHODS[self.method]}, {self.dataset.extent}"
        )

    @cached_property
    def _parts(self) -> list[Any]:
        estimates, free = self.uncertainty.table["estimate"], self._posterior_draws
        held = estimates.drop(list(free)).to_dict()
        return parts_of(self.regression, held, self._prior_record)

    @property
    def _posterior_draws(self) -> dict[str, Floats]:
        values = self._scored_draws.values.T.reshape(-1, *self.uncertainty.values.shape[:2])
        # An sd that is estimated at 0 still has draws, under which the effects were drawn.
        sds = {name for spread in self.regression.spreads for name in spread.sd_names}
        free = {*self.uncertainty.free, *sds.difference(self.fixed)}
        pairs = zip(self.regression.names, values, strict=True)
        return {name: each for name, each in pairs if name in free}

    def _groups(self) -> dict[str, xr.Dataset]:
        groups, shape = super()._groups(), self.uncertainty.values.shape[:2]
        for name, grouping, effects in zip(
            self.regression.effect_names,
            self.dataset.groups,
            self._scored_draws.effects,
            strict=True,
        ):
            coords = {f"{name} level": grouping.levels, f"{name} effect": grouping.design.names}
            groups["posterior"][name] = xr.DataArray(
                effects.reshape(*shape, *effects.shape[1:]), coords, ("chain", "draw", *coords)
            )
        return groups

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(
            {"observed": (("row", "end"), np.asarray(self.dataset.observed))},
            {"row": self.regression.row_labels, "end": ["lower", "upper"]},
        )

    def _log_likelihood(self, rows: Rows) -> Floats:
        return self.regression.log_likelihood(self._scored_draws, rows)

    def _log_likelihood_at_estimates(self) -> Floats:
        return self.regression.log_likelihood(self.parameter_estimates)[0]

    @property
    def _has_normal_draws(self) -> bool:
        return super()._has_normal_draws and not self._has_vague_shape

    @property
    def _has_vague_shape(self) -> bool:
        """Whether normal draws of the log shape would reach values that the data rule out."""
        table, shape = self.uncertainty.table, self.family.shape
        if self.method != "mle" or not self.family.limit:
            return False
        return bool(table.at[shape, "std_error"] > VAGUE_SHAPE * table.at[shape, "estimate"])

    @cached_property
    def _plausible_draws(self) -> Draws:
        return plausible_draws(self)

    @cached_property
    def _scored_draws(self) -> Draws:
        """The draws that `idata` holds and LOO scores."""
        if not (self._has_vague_shape or self._is_marginal):
            return self.parameter_draws
        # PyMC cannot draw from a family whose shape is infinite.
        is_shape = np.equal(self.regression.names, str(self.family.limit and self.family.shape))
        most = np.where(is_shape, FAR * self.uncertainty.estimates, np.inf)
        values, effects = self._plausible_draws
        return Draws(np.minimum(values, most), effects)

    @property
    def _is_marginal(self) -> bool:
        """Whether there are group effects, which the method integrated out."""
        return bool(self._effects) and self.uncertainty.statistics is None

    @cached_property
    def _scores(self) -> Scores:
        if not self._effects:
            return super()._scores
        return self._marginal_scores() if self._is_marginal else self._sampled_scores()

    def _marginal_scores(self) -> Scores:
        regression, size, guess = self.regression, len(self._weights), None
        draws = self._affordable_draws(size)
        if size > MOST_ROWS:
            guess = left_out(regression, self.parameter_estimates.values, np.arange(size))[0]
        count, masses = len(draws.values), partial(left_out, regression, draws.values)
        # The draws of the effects give only the optimism, so that it counts them as NUTS does.
        scores = Scores.of(
            partial(regression.log_likelihood, draws), self._weights, count, 1, guess
        )
        return scores.rescored(np.ones(len(scores.rows), bool), masses, count)

    def _sampled_scores(self) -> Scores:
        regression, scores = self.regression, super()._scores
        if not (chosen := influential(regression, scores)).any():
            return scores
        if scores.guess is not None:
            # Effects at their estimates would be a poor guess, and leave the subsample much noise.
            guess, rows = scores.guess.copy(), np.flatnonzero(in_small_groups(regression).any(0))
            guess[rows] = self._integrated(self.parameter_estimates, rows)[0]
            scores = replace(scores, guess=guess)
        cost = len(Neighbourhoods.of(regression, scores.rows[chosen]).members)
        draws = self._affordable_draws(cost)
        return scores.rescored(chosen, partial(self._integrated, draws), len(draws.values))

    def _affordable_draws(self, cells: int) -> Draws:
        """Thin the draws, given how many rows are integrated over for each."""
        total = len(self._scored_draws.values)
        count = min(int(np.clip(SCORED_CELLS // cells, *SCORED_DRAWS)), total)
        return self._scored_draws.take(np.arange(count) * total // count)

    def _integrated(self, draws: Draws, rows: Indices) -> Floats:
        return Neighbourhoods.of(self.regression, rows).left_out(draws, self.parameter_estimates)

    def _left_out(self) -> Floats:
        regression, draws = self.regression, self._scored_draws
        if self._is_marginal:
            return left_out(regression, draws.values, np.arange(len(self._weights)))
        values = super()._left_out()
        if self._effects and len(values) >= LEAST_DRAWS:
            scores = Scores.of(lambda rows: values[:, rows], self._weights, len(values), 1)
            if (chosen := influential(regression, scores)).any():
                values[:, chosen] = self._integrated(draws, np.flatnonzero(chosen))
        return values

    def _evidence(self) -> dict[str, Any]:
        window, floor = self.dataset.window, self.family.floor
        is_cut = window is not None and not window.kinds(floor)["unbounded"].all()
        counts = (True,) * self.family.discrete
        return {
            "kinds of outcome: a count's probability is not a density": counts,
            "truncation": np.asarray(window) if is_cut else (),
        } | super()._evidence()

"""The result of a regression whose baseline is a step function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from inspect import signature
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Rows
from coarse_pp.errors import DataError, FitWarning, warn
from coarse_pp.formula.design import STRATUM
from coarse_pp.inference.nuts import Sampling
from coarse_pp.inference.variables import Part
from coarse_pp.regression.answers.features import Feature
from coarse_pp.regression.hazards.baseline import Baseline, WithBaseline
from coarse_pp.regression.hazards.curves import StepFeature, Timeline
from coarse_pp.regression.hazards.forms import for_rows
from coarse_pp.regression.hazards.partial import PartialLikelihood
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.solution import solve_pooled
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.scores import Scores
from coarse_pp.results.solution import Request

# The kinds of prediction that need a density.
SMOOTH_KINDS = ("hazard", "gini")


def _of_curves(method: Callable) -> Any:
    """Pass a question about the rows' distributions to the fit that can answer it."""

    @wraps(method)
    def answer(self: "StepFit", *arguments: Any, **options: Any) -> pd.DataFrame:
        kind = signature(method).bind(self, *arguments, **options).arguments.get("kind")
        if str(kind).lower() in SMOOTH_KINDS:
            return method(self._continuous, *arguments, **options)
        table = method(self._curves, *arguments, **options)
        if "estimate" in table:  # A quantile that the curve does not reach is unknown.
            is_quantile = str(kind).lower() in ("median", "quantile", "remaining_life")
            if method is not RegressionFit.predict and not is_quantile:
                _explain_gaps(table)
            table.loc[is_quantile & np.isinf(table["estimate"]), ["estimate", "std_error"]] = np.nan
            table.loc[is_quantile & (table["lower"] == np.inf), "lower"] = np.nan
            table.loc[is_quantile & (table["upper"] == -np.inf), "upper"] = np.nan
        return table

    return answer


def _explain_gaps(table: pd.DataFrame) -> None:
    if table["estimate"].isna().all():
        warn(
            "The answer is NaN, as it is for a time beyond the follow-up of any stratum that it "
            "averages over. Ask for an earlier time, or extrapolate with family='spline_hazard'."
        )


def _of_smooth(method: Callable) -> Any:
    """Pass a method that needs a continuous distribution to the fit with a spline."""
    return wraps(method)(lambda self, *each, **options: method(self._continuous, *each, **options))


@dataclass(frozen=True, repr=False, eq=False)
class _CurvesFit(RegressionFit):
    """A fit whose parameters include the numbers that stand for the baseline's error."""

    _timeline: Timeline

    def _question(self, kind: str | None, at: Any, given: Any) -> Feature:
        return StepFeature(self._timeline, "mean" if kind is None else kind, at, given)

    @cached_property
    def _plausible_draws(self) -> Draws:
        return self.parameter_draws

    def _likeliest(self) -> NoReturn:
        raise DataError("A step baseline's predictions have no profile. Leave intervals= out.")


@dataclass(frozen=True, repr=False, eq=False)
class StepFit(RegressionFit):
    """A `RegressionFit` of ``cox`` or ``proportional_odds`` by maximum likelihood.

    A step function has no density. So hazards, imputed values, residuals and replicates come from
    the same model with a spline for its baseline, as ``method="map"`` fits it.
    """

    regression: StepRegression

    predict = _of_curves(RegressionFit.predict)
    average = _of_curves(RegressionFit.average)
    contrast = _of_curves(RegressionFit.contrast)
    impute = _of_smooth(RegressionFit.impute)
    residuals = _of_smooth(RegressionFit.residuals)
    family_check = _of_smooth(RegressionFit.family_check)
    replicate = _of_smooth(RegressionFit.replicate)

    def information_lost(self) -> pd.Series:
        """Return the share of each coefficient's information that coarsening took away."""
        return self._continuous.information_lost().reindex(self.uncertainty.free)

    @property
    def is_partial(self) -> bool:
        """Whether `loglik` is Cox's partial likelihood, and not the full one."""
        return isinstance(self.regression.profile, PartialLikelihood)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. That of a partial likelihood counts the events."""
        events = self._weights @ self.dataset.observed.is_exact
        return (
            float(np.log(events) * self._size - 2 * self.loglik) if self.is_partial else super().bic
        )

    @property
    def model(self) -> NoReturn:  # type: ignore[override]
        """A step baseline has no PyMC model."""
        raise DataError("A step baseline has no PyMC model. That of method='map' is a spline.")

    @cached_property
    def _curves(self) -> _CurvesFit:
        baseline = Baseline(self.regression, self.uncertainty)
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        own["regression"] = WithBaseline(self.family, self.dataset, baseline=baseline)
        own["uncertainty"] = baseline.uncertainty
        return _CurvesFit(**own, _timeline=Timeline(baseline))

    @cached_property
    def _continuous(self) -> RegressionFit:
        try:
            regression = Regression(*for_rows(self.family, self.dataset))
        except DataError as error:
            raise DataError(
                "A step baseline has no density, so this needs a spline in its place, which these "
                f"data do not allow. {error}"
            ) from None
        request = Request(self.fixed, {}, "map", Sampling(1000, 4, seed=self.seed))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            shared = solve_pooled(regression, request).announce(request)
        return RegressionFit(**shared, regression=regression, _effects=[])

    @cached_property
    def _by_row(self) -> tuple[Floats, Floats, Floats]:
        """Each row's share of the log-likelihood and its slopes, and a root of the covariance."""
        regression, known = self.regression, self.uncertainty
        logs = regression.profile.by_row(regression.surface.parameters.point_at(known.estimates))[0]
        scores = regression.weighted_scores(known.estimates) / self._weights[:, None]
        return logs, scores, known.root if known.bread is None else known.bread

    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        """Expand each row's share to first order, and spread the curvature evenly over them."""
        (logs, scores, root), known = self._by_row, self.uncertainty
        moves = known.pooled[draws] - known.estimates
        falls = np.sum(known.white()[draws] ** 2, axis=1, keepdims=True) / 2 / self._total_weight
        return logs[rows] + moves @ scores[rows].T - falls * bool(root.size)

    def _log_likelihood_at_estimates(self) -> Floats:
        return self._by_row[0]

    @cached_property
    def _scores(self) -> Scores:
        if not (design := self.dataset.design):
            return super()._scores
        (logs, scores, bread), weights = self._by_row, self._weights
        optimism = np.sum(scores @ bread * design.jackknifed(weights[:, None] * scores @ bread), 1)
        rows, draws = np.arange(len(logs)), len(self.uncertainty.pooled)
        return Scores(
            weights, rows, logs - optimism, optimism, logs * np.nan, draws, False, design=design
        )

    @cached_property
    def _plausible_draws(self) -> Draws:
        return self.parameter_draws

    @cached_property
    def _parts(self) -> list[Part]:
        return super()._parts[:1]

    def _description(self) -> list[str]:
        formula, name, extent = super()._description()
        ties = f"partial likelihood with {str(self.family.ties).title()}'s ties"  # type: ignore[attr-defined]
        return [formula, name, ties if self.is_partial else "step baseline", extent]

    def _evidence(self) -> dict[str, Any]:
        strata = self.dataset.others[STRATUM].offset
        kind = np.append(strata, [self.is_partial, self.is_partial and self.family.ties == "efron"])  # type: ignore[attr-defined]
        return super()._evidence() | {"baselines": kind}

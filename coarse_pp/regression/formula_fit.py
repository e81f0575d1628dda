"""What the result of every formula has, whether its outcome is a number or a label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.counts import in_words
from coarse_pp.data.delays import Delays
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import DataError
from coarse_pp.families.family import Combined, Family, Restated
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.links import LINKS
from coarse_pp.families.standard import FAMILIES
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.coordinates import CovarianceCoordinates
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.profile import REACH
from coarse_pp.inference.target import Surface
from coarse_pp.inference.variables import (
    AT_MEANS,
    Coefficients,
    Covariance,
    Observation,
    Part,
    Scalar,
)
from coarse_pp.regression.groups.effects import effect_estimates
from coarse_pp.regression.groups.scores import Neighbourhoods, in_small_groups, influential
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.joint_model import further_parts, observe_jointly
from coarse_pp.regression.large import first_equals
from coarse_pp.regression.plausible import plausible_draws, profiled_ridge
from coarse_pp.regression.refitting import likeliest_refit
from coarse_pp.regression.sandwich import effective_parameters, left_out_clusters
from coarse_pp.regression.smooths.bands import with_unseen_bends
from coarse_pp.regression.smooths.flexibility import Flexibility, edf_rows, flexibilities
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.fit import ImputingFit
from coarse_pp.results.propagation import Propagator
from coarse_pp.results.scores import LEAST_DRAWS, Scores
from coarse_pp.results.uncertainty import interval_tails

# Each draw costs an integral over the group effects to score, so a large table takes fewer.
SCORED_CELLS, SCORED_DRAWS = 400_000, (200, 2_000)
# The standard error of the log of a shape that can be infinite.
VAGUE_SHAPE = 0.5
# A shape that is this many times its estimate is as good as infinite.
FAR = 1e4
COARSE_EVIDENCE = "coarse predictors, whose own likelihood is part of the score"


@dataclass(frozen=True, repr=False, eq=False)
class FormulaFit[F: Family](ImputingFit):
    """A `Fit` of a formula to a table in memory."""

    regression: Regression
    # The sampler's draws for each spread, shaped (draws, levels, effects). A mode has none.
    _effects: list[Floats]
    _has_rows: ClassVar[bool] = True

    @property
    def family(self) -> F:
        """The distribution of the true value."""
        return self.regression.family  # type: ignore[return-value]

    @property
    def dataset(self) -> Dataset:
        """The rows that were fitted."""
        return self.regression.dataset

    @property
    def parameter_draws(self) -> Draws:
        """The draws of every chain, end to end."""
        if self._is_marginal:
            return self._plausible_draws
        return Draws(self.uncertainty.pooled, self._effects)

    @cached_property
    def parameter_estimates(self) -> Draws:
        """The estimates as one draw, with the mean of each group's effects."""
        values = self.uncertainty.estimates[None]
        if self.uncertainty.is_endless:
            values[0, 0] = self.uncertainty.profiles["Intercept"].beyond(2)
        if self._is_marginal:
            return Draws(values, effect_estimates(self.regression, values[0]))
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
        if not self.regression.spreads:
            raise DataError("The formula has no group term, such as (1 | clinic).")
        keys = [
            (spread.grouping.name, level, spread.prefix + effect)
            for spread in self.regression.spreads
            for level in spread.grouping.levels
            for effect in spread.grouping.design.names
        ]
        draws = np.hstack([each.reshape(len(each), -1) for each in self._plausible_draws.effects])
        estimates = np.concatenate([each.ravel() for each in self.parameter_estimates.effects])
        ends = np.quantile(draws, interval_tails(prob), axis=0)
        return pd.DataFrame(
            np.transpose([estimates, draws.std(axis=0, ddof=1), *ends]),
            pd.MultiIndex.from_tuples(keys, names=["grouping", "level", "effect"]),
            ["estimate", "std_error", "lower", "upper"],
        )

    @property
    def _continuous(self) -> Any:
        """The fit that gives each row a density."""
        return self

    @property
    def _weights(self) -> Floats:
        return self.dataset.weights

    @property
    def _people(self) -> Floats:
        return self.dataset.counts

    @property
    def _restated(self) -> dict[str, Restated]:
        return self.regression.restated | edf_rows(self._flexibilities)

    @cached_property
    def _flexibilities(self) -> list[Flexibility]:
        if not self.regression.smooths:
            return []
        return flexibilities(self.regression, self.parameter_estimates, self.fixed)

    @property
    def _combined(self) -> dict[str, Combined]:
        names = set(self.regression.names)
        rows = self.family.combined.items()
        return {
            name: row
            for name, row in rows
            if names >= {*row.sources} and (name not in names or row.sources == [name])
        }

    @property
    def _hidden(self) -> list[str]:
        hidden = set(self.regression.hidden)
        return [name for name in self.regression.names if name in hidden]

    @cached_property
    def _size(self) -> float:
        if self.dataset.design:
            return effective_parameters(self.uncertainty, self.regression)
        return super()._size - sum(len(curve.penalised) for curve in self.regression.smooths)

    @cached_property
    def _propagator(self) -> Propagator:
        draws = partial(getattr, self, "_plausible_draws")
        has_sigma = (
            self.family.parameters[-1].power == 1 and self.regression.predictors[-1].is_shared
        )
        is_plain = has_sigma and len(self.family.parameters) == 2 and not self.dataset.design
        plain = Propagator(
            self.uncertainty, self.parameter_estimates, draws, cache(self._likeliest), is_plain
        )
        return with_unseen_bends(plain, self._flexibilities, self.fixed)

    def _likeliest(self) -> tuple[Surface, Mode]:
        if self.regression.smooths:
            raise DataError("A penalised smooth has no profile likelihood. Leave intervals= out.")
        if not self._has_rows:
            return super()._likeliest()
        problem, top = likeliest_refit(self.regression, self.fixed)
        if not top.limits:
            return problem.surface, top.mode
        # A parameter at its limit has no coordinate, so the search starts near it.
        near = problem.surface.parameters.point_at(top.surface.values(top.mode.point), REACH)
        return problem.surface, replace(
            top.mode, point=near, precision=-problem.surface.target.hessian(near)
        )

    def _evidence(self) -> dict[str, Any]:
        design = self.dataset.design
        places = [design.clusters, design.strata[design.clusters]] if design else ()
        coarse = {each.reading.name: each.sets for each in self.dataset.coarse}
        sets = [np.asarray(coarse[name]) for name in sorted(coarse)]
        return super()._evidence() | {"survey designs": places, COARSE_EVIDENCE: sets}

    def _data_lines(self) -> list[str]:
        return super()._data_lines() + [
            f"Predictor {each.reading.name} ({each.reading.family.name}): "
            f"{in_words(each.counts(self._people))}."
            for each in self.dataset.coarse
        ]

    @property
    def _kept(self) -> Mask:
        return self.dataset.kept

    @property
    def _origins(self) -> dict[str, str]:
        return self.dataset.origins

    def _description(self) -> list[str]:
        return [self.dataset.formula, f"{self.family.name} family", self.dataset.extent]

    @cached_property
    def _parts(self) -> list[Part]:
        """Each predictor of the likelihood, then the covariance of each spread."""
        regression, parts = self.regression, list[Part]()
        held = self.uncertainty.table["estimate"].drop(list(self._posterior_draws)).to_dict()
        held |= {name: 0.0 for curve in regression.smooths for name in curve.penalised}
        telling = self._weights * regression.sides.any(axis=0)
        for each, parameter in zip(regression.predictors, self.family.parameters, strict=True):
            part = Coefficients(
                each.names, each.matrix, each.offset, held, label=parameter.prefix[:-1]
            )
            if each.is_shared:
                parts.append(Scalar(each.names[0], each.link, held))
            else:
                parts.append(part.centred(self._prior_record, telling) if each.intercept else part)
        parts += further_parts(regression, held, self._prior_record)
        parts += [self._covariance(each, held) for each in regression.spreads]
        return parts + [Scalar(curve.names[0], "log", held) for curve in regression.smooths]

    def _covariance(self, spread: Spread, held: Mapping[str, float]) -> Covariance:
        values = [held.get(name, 0.0) for name in spread.names]
        coordinates = CovarianceCoordinates(spread.names, values, len(spread.sd_names), held)
        if spread.sd_names[0] + AT_MEANS not in self._prior_record.priors:
            return Covariance(coordinates)
        means = self._weights / self._weights.sum() @ spread.grouping.design.matrix
        return Covariance(coordinates, np.append(0, means[1:]))

    def _observation(self, tensors: list[Any]) -> Observation | None:
        import pytensor.tensor as pt

        from coarse_pp.regression.groups.pymc_effects import add_effects
        from coarse_pp.regression.smooths.pymc_curves import add_curve

        regression, family, count = (
            self.regression,
            self.regression.family,
            len(self.family.parameters),
        )
        values, window, shape = tensors[:count], self.dataset.window, regression.limited
        scales = iter(tensors[len(regression.loadings) :])
        for spread in regression.spreads:
            values[spread.at] += add_effects(spread, next(scales))
        for curve in regression.smooths:
            values[curve.at] += add_curve(curve, next(scales))
        for at, (each, parameter) in enumerate(
            zip(regression.predictors, family.parameters, strict=True)
        ):
            values[at] = (
                values[at] if each.is_shared else LINKS[parameter.link].natural(values[at], pt)
            )
        if regression.joining:
            return observe_jointly(regression, values, tensors[count : len(regression.loadings)])
        if shape and shape.limit and self.uncertainty.table["estimate"][shape.name] == np.inf:
            simpler = FAMILIES[shape.limit.family]
            family = replace(family, base=simpler) if isinstance(family, Heaped) else simpler
            del values[regression.limited_at]
        options: Any = {} if window is None else {"truncation": (window.lower, window.upper)}
        options = {"truncation": window} if isinstance(window, Delays) else options
        return family.to_pymc(*values), self.dataset.observed, options

    @property
    def _posterior_draws(self) -> dict[str, Floats]:
        values = np.moveaxis(
            self._scored_draws.values.reshape(self.uncertainty.values.shape), -1, 0
        )
        # A row that is estimated at its limit still has draws, under which the effects were drawn.
        rows = {name for spread in self.regression.spreads for name in spread.names}
        free = {*self.uncertainty.free, *rows.difference(self.fixed)}
        pairs = zip(self.regression.names, values, strict=True)
        return {name: each for name, each in pairs if name in free}

    def _groups(self) -> dict[str, xr.Dataset]:
        groups, shape = super()._groups(), self.uncertainty.values.shape[:2]
        for spread, effects in zip(
            self.regression.spreads, self._scored_draws.effects, strict=True
        ):
            by_chain, dims = (
                effects.reshape(*shape, *effects.shape[1:]),
                ("chain", "draw", *spread.coords),
            )
            groups["posterior"][spread.name] = xr.DataArray(by_chain, spread.coords, dims)
        return groups

    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        firsts, places = np.unique(self._first_equals[rows], return_inverse=True)
        chosen = self._scored_draws.take(draws)
        if len(firsts) == len(places):
            return self.regression.log_likelihood(chosen, rows)
        return self.regression.log_likelihood(chosen, firsts).take(places, axis=1)

    @cached_property
    def _first_equals(self) -> Indices:
        return first_equals(self.regression)

    def _log_likelihood_at_estimates(self) -> Floats:
        return self.regression.log_likelihood(self.parameter_estimates)[0]

    @property
    def _has_normal_draws(self) -> bool:
        has_effects = self._is_marginal or self.regression.smooths
        return super()._has_normal_draws and not (self._has_vague_shape or has_effects)

    @property
    def _has_vague_shape(self) -> bool:
        """Whether normal draws of a shape or a share would reach values that the data rule out."""
        has_share = self.family.parameters[-1].link == "logit"
        if has_share and profiled_ridge(self.regression, self.uncertainty):
            return True
        if self.method != "mle" or not self.regression.limited:
            return False
        table, shape = self.uncertainty.table, self.regression.limited.name
        return bool(table.at[shape, "std_error"] > VAGUE_SHAPE * table.at[shape, "estimate"])

    @cached_property
    def _plausible_draws(self) -> Draws:
        if self.uncertainty.statistics is not None or self.uncertainty.is_endless:
            return self.parameter_draws
        return plausible_draws(
            self.regression, self.uncertainty, self.parameter_estimates, self.fixed
        )

    @cached_property
    def _scored_draws(self) -> Draws:
        """The draws that `idata` holds and LOO scores."""
        if not (self._has_vague_shape or self._is_marginal):
            return self.parameter_draws
        # PyMC cannot draw from a family whose shape is infinite.
        is_shape = np.isin(
            self.regression.names, self.regression.limited.name if self.regression.limited else []
        )
        most = np.where(is_shape, FAR * self.uncertainty.estimates, np.inf)
        draws = self._plausible_draws
        return replace(draws, values=np.minimum(draws.values, most))

    @property
    def _is_marginal(self) -> bool:
        """Whether there are group effects, which the method integrated out."""
        return bool(self.regression.spreads) and self.uncertainty.statistics is None

    @property
    def _effect_count(self) -> int:
        """The number of group effects, of every spread."""
        spreads = self.regression.spreads
        return sum(len(each.grouping.levels) * len(each.sd_names) for each in spreads)

    @cached_property
    def _scores(self) -> Scores:
        if self.dataset.design:
            return left_out_clusters(self.regression, self.uncertainty)
        return super()._scores

    def _refined(self, scores: Scores) -> Scores:
        regression = self.regression
        if not (chosen := self._influential(scores)).any():
            return scores
        if scores.guess is not None:
            # Effects at their estimates would be a poor guess, and leave the subsample much noise.
            guess, rows = scores.guess.copy(), np.flatnonzero(in_small_groups(regression).any(0))
            guess[rows] = self._integrated(self.parameter_estimates, rows)[0]
            scores = replace(scores, guess=guess)
        cost = len(Neighbourhoods.of(regression, scores.rows[chosen]).members)
        draws = self._affordable_draws(cost)
        return scores.rescored(chosen, partial(self._integrated, draws), len(draws.values))

    def _influential(self, scores: Scores) -> Mask:
        if not self.regression.spreads:
            return np.zeros(len(scores.rows), bool)
        # A quick check of every row trusts a mode's draws as it does a sampler's, until k fails.
        is_quick = scores.is_linearised and scores.guess is None
        return influential(self.regression, scores, is_quick or not self._is_marginal)

    def _affordable_draws(self, cells: int) -> Draws:
        """Thin the draws, given how many rows are integrated over for each."""
        total = len(self._scored_draws.values)
        count = min(int(np.clip(SCORED_CELLS // cells, *SCORED_DRAWS)), total)
        return self._scored_draws.take(np.arange(count) * total // count)

    def _integrated(self, draws: Draws, rows: Indices) -> Floats:
        return Neighbourhoods.of(self.regression, rows).left_out(draws, self.parameter_estimates)

    def _left_out(self) -> Floats:
        values = super()._left_out()
        if self.regression.spreads and len(values) >= LEAST_DRAWS:
            scores = Scores.of(lambda rows: values[:, rows], self._weights, len(values), 1)
            if (chosen := self._influential(scores)).any():
                values[:, chosen] = self._integrated(self._scored_draws, np.flatnonzero(chosen))
        return values

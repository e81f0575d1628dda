"""The result of a fit, whatever the model and the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.counts import Counts, count_lines
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import DataError, printable
from coarse_pp.families.family import Combined, Restated
from coarse_pp.inference.diagnostics import Diagnostics
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.target import Surface
from coarse_pp.inference.variables import Observation, Variable
from coarse_pp.progress import shows_progress
from coarse_pp.results.correction import posterior_log_weights
from coarse_pp.results.deferred import deferred
from coarse_pp.results.derived import derive, restated_rows, with_combined
from coarse_pp.results.draws import Draws, blocks, check_draw_count, generator, imputed_rows
from coarse_pp.results.propagation import Asked, Propagator
from coarse_pp.results.scores import BLOCK, MOST_ROWS, Scores, draw_efficiency
from coarse_pp.results.sensitivity import prior_sensitivity
from coarse_pp.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    import pymc as pm

    from coarse_pp.results.loo import Loo

# Past this many draws times people (160 MB), `idata` has no log_likelihood group.
MOST_LOG_LIKELIHOODS = 20_000_000


@shows_progress
@dataclass(frozen=True, repr=False, eq=False)
class Fit(ABC):
    """Estimates with their uncertainty, and the checks made on them.

    Attributes
    ----------
    method : str
        ``"nuts"``, ``"map"`` or ``"mle"``.
    loglik : float
        The log-likelihood at the estimates, on the data's own scale.
    problems : list of str
        What to know before using the estimates, in plain sentences. Empty when all is well.
    priors : dict
        Each prior as text. Empty for ``"mle"``.
    fixed : dict
        The parameters that were held still, with their values.
    seed : int
        The seed that repeats this fit.
    """

    method: str
    loglik: float
    problems: list[str]
    priors: dict[str, str]
    fixed: dict[str, float]
    seed: int
    uncertainty: Uncertainty
    _prior_record: PriorRecord

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        shows_progress(cls)

    @property
    def draws(self) -> dict[str, Floats]:
        """Each summary row's draws, shaped (chains, draws).

        For ``"map"`` and ``"mle"`` they come from the normal approximation.
        """
        return self._with_further_rows(self.uncertainty.draws)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, for the parameters that are not fixed."""
        known = self._shown if self._hidden else self.uncertainty
        held = known.table.index.intersection([*self.fixed])
        covariance, names = np.nan if known.is_endless else known.covariance, known.table.index
        return pd.DataFrame(covariance, names, names).drop(index=held, columns=held)

    @property
    def aic(self) -> float:
        """Akaike's information criterion, from `loglik`. Lower is better."""
        return 2 * self._size - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, from `loglik` and the number of people."""
        return float(np.log(self._total_weight) * self._size - 2 * self.loglik)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The convergence checks of a NUTS fit, and None for the other methods."""
        return (self._shown if self._hidden else self.uncertainty).diagnostics

    def summary(self, prob: float = 0.95, intervals: str = "profile") -> pd.DataFrame:
        """Tabulate the parameters, in the data's units.

        Parameters
        ----------
        prob : float
            The probability that each interval holds.
        intervals : {"profile", "wald"}
            For ``"map"`` and ``"mle"``. By default they come from the profile likelihood, corrected
            for small samples, unless the data are so plentiful that Wald's are as good. Wald's are
            the estimate with a multiple of its standard error on each side, on the log scale for a
            positive parameter.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``. For NUTS these are the
            posterior's mean, standard deviation and equal-tailed interval. Otherwise they are the
            mode, the standard error from the curvature there, and the interval. ``interval`` names
            its kind: ``posterior``, ``profile``, ``wald``, ``adjusted wald`` (widened for the
            degrees of freedom that sigma lost), ``design`` (from a survey's design) or ``fixed``.
            NUTS adds ``ess_bulk``, ``ess_tail`` and ``r_hat``. A Weibull has two more rows: its
            ``shape`` and its ``characteristic_life``.
        """
        summary = self._shown.summary(prob, intervals)
        # A row that ran to a limit has no standard error, which does not make it certain.
        links, is_estimated = self._shown.table["link"], ~summary.index.isin(self.fixed)
        is_unmeasured = summary["estimate"].isin([0, np.inf]) & is_estimated
        is_unmeasured &= summary["lower"] == summary["upper"]
        is_unknown = (links == "atanh") & is_estimated & ~(summary["lower"] < summary["upper"])
        summary.loc[is_unmeasured, ["lower", "upper"]] = 0, np.inf
        summary.loc[is_unmeasured & (links == "logit"), "upper"] = 1
        summary.loc[is_unknown, ["lower", "upper"]] = -1, 1
        summary.loc[summary.index.isin(self.fixed), "interval"] = "fixed"
        return restated_rows(summary, self._restated, self.uncertainty)

    def derive(
        self,
        function: Callable[[dict[str, float]], Any],
        *,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Estimate any function of the parameters, with its standard error and interval.

        Parameters
        ----------
        function : callable
            Takes a dict with a number for each row of the summary, and returns a number, or a dict
            or a list of them. An example is ``lambda p: p["b"] / p["a"]``.
        prob : float
            The probability that each interval holds.
        side : {"lower", "upper"}, optional
            For a one-sided limit. The other end is then infinite.
        intervals : {"profile", "wald"}, optional
            The plain likelihood-ratio interval, or the delta method's. The default allows for
            small samples, or is the posterior's.
        draws : bool
            Whether to return the draws, with a column for each.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, with a row for each number.
        """
        asked = Asked(prob, side, intervals, draws)
        return derive(self._propagator, self._with_further_rows, function, asked)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as the ``DataTree`` that ArviZ takes, and PyMC with `model`.

        The posterior has each free row of the summary, and each free variable of `model`. The
        ``log_likelihood`` is computed when first used, and repeats each row as often as its weight
        says. It is left out under a survey design or fractional weights, or past 160 MB.
        """
        groups, weights = self._groups(), self._weights
        chains, length, _ = self.uncertainty.values.shape
        is_counted = np.all(weights % 1 == 0) and self.uncertainty.bread is None
        if is_counted and chains * length * weights.sum() <= MOST_LOG_LIKELIHOODS:
            coords: dict[str, Any] = {"chain": range(chains), "draw": range(length)}
            if np.all(weights == 1):
                coords["row"] = groups["observed_data"]["row"]
            else:
                coords["person"] = range(int(weights.sum()))
            values = deferred(self._of_each_person, tuple(map(len, coords.values())))
            groups["log_likelihood"] = xr.Dataset({"observed": (tuple(coords), values)}, coords)
        return xr.DataTree.from_dict(groups)

    @cached_property
    def model(self) -> "pm.Model":
        """The same model in PyMC, with flat priors if the method was ``"mle"``.

        Each free row of the summary is a variable of the same name.
        """
        from coarse_pp.inference.pymc_model import build_model

        rows, record = self._observed_data()["row"].to_numpy(), self._prior_record
        return build_model(
            self._parts, self._variables, record, self._observation, rows, self._weights
        )

    def loo(self) -> "Loo":
        """Estimate how well the model predicts a new person's set, by leaving out one at a time.

        The score is on the data's own scale, and a row of weight w counts as w people. Past
        10,000 rows it comes from a subsample. For ``"map"`` and ``"mle"`` the normal approximation
        is corrected by importance weights where that is reliable. The ``notes`` say what was done.

        Returns
        -------
        ELPDData
            ArviZ's result: ``elpd``, ``se``, ``p``, ``warning``, and for each row ``pareto_k``
            and ``elpd_i``, the sum over its people.
        """
        from coarse_pp.results.loo import loo_result  # ArviZ is slow to import

        rows = self._observed_data()["row"].to_numpy()
        return loo_result(self._scores, rows, self.uncertainty.statistics is not None)

    def prior_sensitivity(self) -> pd.DataFrame:
        """Measure how far each parameter moves when the prior or the likelihood gains weight.

        Returns
        -------
        DataFrame
            For each free row of the summary, ArviZ's power-scaling sensitivity to the ``prior``
            and to the ``likelihood``, and a ``diagnosis``: ``✓`` if the first is under 0.05.

        Raises
        ------
        DataError
            If the method was ``"mle"``, which has no priors.
        """
        known = self._shown if self._hidden else self.uncertainty
        return prior_sensitivity(known, lambda: self._total_log_likelihood)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `load` and ArviZ open. It holds the fitted data too."""
        from coarse_pp.storage.fits import save

        save(self, path)

    def report(self, path: str | PathLike[str], contrasts: Any = None) -> None:
        """Write a self-contained HTML report. That of a regression opens with its findings.

        Parameters
        ----------
        path : str or path
        contrasts : optional
            Further results to show: a column's name, a dict of the keywords of ``contrast``, a
            table from ``contrast``, ``average``, ``ratios``, `derive` or ``predict``, a dict from
            titles to any of those, or a list of them.
        """
        from coarse_pp.report.page import write_report

        write_report(self, path, contrasts)

    def __repr__(self) -> str:
        summary = self.summary()
        formats = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
        table = summary.rename(index=printable).to_string(
            float_format="{:.5g}".format,
            formatters={column: text.format for column, text in formats.items()},
            na_rep="",
        )
        lines = [
            self._heading(),
            *self._data_lines(),
            "",
            table if len(summary) else "The model has no coefficients.",
            "",
            f"{'95% intervals. ' * bool(len(summary))}Log-likelihood {self.loglik:.3f}.",
        ]
        if held := [name for name in self.fixed if name in summary.index]:
            lines.append(f"Held fixed: {', '.join(held)}.")
        lines += [f"Problem: {problem}" for problem in self.problems]
        return "\n".join(map(printable, "\n".join(lines).split("\n")))

    def __getstate__(self) -> dict[str, Any]:
        # What is cached can be found again, and PyMC's model does not survive plain pickle.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _repr_html_(self) -> str:
        from coarse_pp.report.page import notebook_html

        return notebook_html(self)

    def _heading(self) -> str:
        title, *words, extent = self._description()
        method = METHODS.get(self.method, f"chosen by {self.method}")
        return f"{title}\n{', '.join([*words, method, extent])}"

    def _data_lines(self) -> list[str]:
        """Say how the values were observed, and where each date predictor has its zero."""
        return count_lines(self._counts()) + [
            f"Dates: {name} is the number of days since {day}."
            for name, day in self._origins.items()
        ]

    @property
    def _origins(self) -> dict[str, str]:
        return {}

    @property
    def _restated(self) -> dict[str, Restated]:
        return {}

    @property
    def _combined(self) -> dict[str, Combined]:
        return {}

    @property
    def _hidden(self) -> list[str]:
        return []

    @cached_property
    def _shown(self) -> Uncertainty:
        """What is known of the rows that users see, apart from the restated ones."""
        return with_combined(self.uncertainty, self._combined, self._hidden)

    @np.errstate(over="ignore")
    def _with_further_rows(self, values: dict[str, Floats]) -> dict[str, Floats]:
        """Turn the parameters' values into those of the summary's rows."""
        every = values | {name: row.of(values) for name, row in self._combined.items()}
        shown, rows = self._shown.table.index, self._restated.items()
        restated = {name: row.function(values[row.source]) for name, row in rows}
        return {name: every[name] for name in shown} | restated

    @property
    def _size(self) -> float:
        """The number of parameters that were estimated."""
        return len(self.uncertainty.table) - len(self.fixed)

    @property
    def _total_weight(self) -> float:
        return float(self._weights.sum())

    @cached_property
    def _propagator(self) -> Propagator:
        known = self.uncertainty
        estimates, draws = Draws(known.estimates[None], []), Draws(known.pooled, [])
        return Propagator(known, estimates, lambda: draws, self._likeliest)

    def _likeliest(self) -> tuple[Surface, Mode]:
        raise DataError("intervals='profile' needs a fit of a formula to a table in memory.")

    @property
    def _parts(self) -> list[Any]:
        """The `Part`s of the PyMC model, in the order of the priors."""
        return []

    @property
    def _posterior_draws(self) -> dict[str, Floats]:
        """The draws in `idata` of the summary's rows, apart from those that the model holds."""
        draws = self.uncertainty.draws
        return {name: draws[name] for name in self.uncertainty.free}

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        """The free variables of the PyMC model, apart from group effects."""
        draws = self.uncertainty.draws | self._posterior_draws
        return {name: each for part in self._parts for name, each in part.variables(draws).items()}

    def _groups(self) -> dict[str, xr.Dataset]:
        """Return the groups of `idata` whose size does not grow as draws times rows."""
        uncertainty = self.uncertainty
        draws = self._posterior_draws
        draws |= {name: each.draws for name, each in self._variables.items() if name not in draws}
        if self._hidden:
            every, free = uncertainty.draws | draws, self._shown.free
            draws |= {name: row.of(every) for name, row in self._combined.items() if name in free}
        chains, length, _ = uncertainty.values.shape
        dims, coords = ("chain", "draw"), {"chain": np.arange(chains), "draw": np.arange(length)}
        posterior = {variable_name(name): (dims, each) for name, each in draws.items()}
        groups = {
            "posterior": xr.Dataset(posterior, coords, {"method": self.method}),
            "observed_data": self._observed_data(),
        }
        if np.any(self._weights != 1):
            rows = {"row": groups["observed_data"]["row"]}
            groups["constant_data"] = xr.Dataset({"observed_weights": ("row", self._weights)}, rows)
        if uncertainty.statistics is not None:
            # ArviZ's checks of the tree depth know it by another name than nutpie's.
            depth = uncertainty.statistics["maxdepth_reached"]
            groups["sample_stats"] = uncertainty.statistics.assign(reached_max_treedepth=depth)
        if uncertainty.log_prior is not None:
            groups["log_prior"] = xr.Dataset({"joint": (dims, uncertainty.log_prior)}, coords)
        return groups

    @cached_property
    def _scores(self) -> Scores:
        known, correction = self.uncertainty, None
        guess = self._log_likelihood_at_estimates() if len(self._weights) > MOST_ROWS else None
        if self._has_normal_draws and guess is None:
            correction = posterior_log_weights(known, self._total_log_likelihood)
        draws, efficiency = len(known.pooled), self._draw_efficiency
        return self._refined(
            Scores.of(self._pointwise, self._weights, draws, efficiency, guess, correction)
        )

    def _refined(self, scores: Scores) -> Scores:
        """Score again any rows that cannot be left out by reweighting the draws."""
        return scores

    @cached_property
    def _draw_efficiency(self) -> float:
        is_sampled = self.uncertainty.statistics is not None
        return draw_efficiency(Fit._groups(self)["posterior"]) if is_sampled else 1.0

    def _of_each_person(self) -> Floats:
        return self._left_out().repeat(self._weights.astype(int), axis=1)

    def _left_out(self) -> Floats:
        """Return the log-masses by which LOO reweights every draw, shaped (draws, rows)."""
        return self._pointwise(slice(None))

    def _pareto_k(self, scores: Scores) -> pd.Series:
        """Return the Pareto k by row, with no need to import ArviZ."""
        rows = self._observed_data()["row"].to_numpy()
        return pd.Series(scores.in_every_row(scores.pareto_k), rows)

    def _pointwise(self, rows: slice | Indices) -> Floats:
        """Return `_log_likelihood`, which several checks need, from memory if it is one block."""
        if len(self._weights) * len(self.uncertainty.pooled) > BLOCK:
            return self._log_likelihood(rows)
        return self._every_log_likelihood[:, rows].copy()

    @cached_property
    def _every_log_likelihood(self) -> Floats:
        return self._log_likelihood(slice(None))

    @cached_property
    def _total_log_likelihood(self) -> Floats:
        """The log-likelihood of the whole table at each draw."""
        weights, total = self._weights, np.zeros(len(self.uncertainty.pooled))
        for rows in blocks(len(weights), len(total), BLOCK):
            total += self._pointwise(rows) @ weights[rows]
        return total

    @property
    def _has_normal_draws(self) -> bool:
        """Whether `_log_likelihood` is at draws from the normal approximation."""
        return self.uncertainty.statistics is None

    def _evidence(self) -> dict[str, Any]:
        """Return what must be equal in fits that are compared, keyed by its name in a message."""
        sets = self._observed_data()["observed"].squeeze()  # One outcome needs no axis.
        return {"observed sets": sets, "weights": self._weights}

    @abstractmethod
    def _observation(self, tensors: list[Any]) -> Observation | None:
        """Say what the PyMC model observes, given a tensor for each of the `_parts`, or add it."""

    @property
    @abstractmethod
    def _weights(self) -> Floats:
        """How many people each row stands for."""

    @abstractmethod
    def _counts(self) -> dict[str, Counts]:
        """Count the kinds of observation in each outcome."""

    @abstractmethod
    def _description(self) -> list[str]:
        """Return a title, any words on the model, and last the size of the data."""

    @abstractmethod
    def _observed_data(self) -> xr.Dataset:
        """Return the observed sets, along a dimension named ``row``."""

    @abstractmethod
    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        """Return one person's log-likelihood for each of these rows, shaped (draws, rows)."""

    @abstractmethod
    def _log_likelihood_at_estimates(self) -> Floats:
        """Return one person's log-likelihood in every row, at the estimates."""


class ImputingFit(Fit):
    """A `Fit` that can draw the true values of its rows."""

    @property
    def imputed_rows(self) -> Indices:
        """The position in the input of the row that each column of `impute` belongs to."""
        return imputed_rows(self._people, self._kept)

    @property
    def _people(self) -> Floats:
        """How many of the sample's people each row holds."""
        return self._weights

    def _choose_draws(
        self, tables: int, values: int, seed: int | None
    ) -> tuple[Indices, np.random.Generator]:
        """Choose a draw for each table of so many values, and start the stream that fills them."""
        check_draw_count(tables, values)
        rng = generator(seed)
        return np.resize(rng.permutation(len(self.uncertainty.pooled)), tables), rng

    @property
    @abstractmethod
    def _kept(self) -> Mask:
        """Marks the rows of the input that were fitted."""

"""Estimates, draws and intervals in the user's units."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtrit

from coarse_pp.data.types import Floats
from coarse_pp.errors import choice, require_shares
from coarse_pp.families.links import LINKS
from coarse_pp.inference.curvature import WIDE, product
from coarse_pp.inference.diagnostics import Diagnostics
from coarse_pp.inference.estimate import MethodResult
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import Profile
from coarse_pp.inference.target import Parameters, Surface

# Below this share, Wald's interval is left as other programs give it.
NOTABLE_WIDENING = 0.01
# Draws are too few beyond this normal score, so Student's limits are stretched from there.
FARTHEST_DRAWN = 2.5


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What is known of each parameter.

    Attributes
    ----------
    table : DataFrame
        For each parameter: ``estimate``, ``std_error``, its ``link``, whether it is ``free``,
        and the ``least`` and ``greatest`` values that its prior allows.
    values : ndarray
        Draws shaped (chains, draws, parameters).
    statistics : Dataset or None
        The sampler's statistics, if the draws are from NUTS.
    log_prior : ndarray or None
        The log prior density at each draw, shaped (chains, draws), unless the method is "mle".
    profiles : dict
        The profiles of the rows whose intervals are not Wald's.
    root : ndarray
        A root of the covariance of a mode's working values, with a row for each parameter.
    is_balanced : bool
        Whether the draws are that root times `normal_points`.
    bread, df : ndarray or None, float
        Under a survey design: the root that would ignore it, and its degrees of freedom.
    """

    table: pd.DataFrame
    values: Floats
    statistics: xr.Dataset | None
    log_prior: Floats | None
    profiles: dict[str, Profile]
    root: Floats
    is_balanced: bool
    bread: Floats | None = None
    df: float = np.inf

    def __post_init__(self) -> None:
        # `values` and `log_prior` may be given as functions, which wait until they are first read.
        fields = vars(self)
        waiting = [name for name, value in fields.items() if isinstance(value, partial)]
        fields["_waiting"] = {name: fields.pop(name) for name in waiting}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Floats:
            if name not in (waiting := vars(self).get("_waiting", {})):
                return object.__getattribute__(self, name)
            return vars(self).setdefault(name, waiting[name]())

    @classmethod
    def of(
        cls, found: MethodResult, surface: Surface, priors: Priors | None, held: dict[str, float]
    ) -> "Uncertainty":
        """Express an estimate in the user's units, with the `held` parameters at their values."""
        parameters = surface.parameters
        names, limits = parameters.names, np.repeat([[-np.inf], [np.inf]], len(parameters.names), 1)
        ends = {name: (value, value) for name, value in held.items()}
        if priors:
            support = priors.parameters.natural(priors.support).T
            ends = dict(zip(priors.parameters.names, support, strict=True)) | ends
        for at, name in enumerate(names):
            limits[:, at] = ends.get(name, limits[:, at])
        is_free = np.array([name not in held for name in names], bool)
        # With many parameters, a mode's draws cost more than its search, and a summary needs none.
        is_put_off = found.mode and len(names) >= WIDE and not surface.reported
        values: Any = partial(_values, parameters, found, limits)
        if not is_put_off:
            values = np.clip(surface.values(found.points), *limits)
        root = np.zeros((len(names), 0))
        if found.mode:
            point, own = found.mode.point, found.root
            estimate = surface.values(point)
            root = product(
                surface.slopes(point), found.mode.covariance_root() if own is None else own
            )
            spreads = np.linalg.norm(root, axis=1)
            with np.errstate(invalid="ignore"):
                stretches = np.exp(parameters.stretch(surface.working(point))[0])
                error = np.where(is_free, stretches * spreads, 0)
        else:
            estimate = values.mean(axis=(0, 1))
            with np.errstate(invalid="ignore"):
                error = values.std(axis=(0, 1), ddof=1) * is_free
        columns = {
            "link": parameters.links,
            "free": is_free,
            "least": limits[0],
            "greatest": limits[1],
        }
        columns |= {"estimate": np.clip(estimate, *limits), "std_error": error}
        table = pd.DataFrame(columns, index=names)
        log_prior: Any = priors and partial(_log_prior, priors.untilted or priors, found)
        if priors and (priors.chosen or not is_put_off):
            log_prior = log_prior()
        is_balanced = found.root is not None and root.size > 0
        return cls(table, values, found.statistics, log_prior, found.profiles, root, is_balanced)

    @property
    def estimates(self) -> Floats:
        """The estimates, in the order of the table."""
        return self.table["estimate"].to_numpy(copy=True)

    @property
    def draws(self) -> dict[str, Floats]:
        """Each parameter's draws, shaped (chains, draws)."""
        return dict(zip(self.table.index, np.moveaxis(self.values, -1, 0), strict=True))

    @property
    def pooled(self) -> Floats:
        """The draws of every chain end to end, shaped (draws, parameters)."""
        return self.values.reshape(math.prod(self.values.shape[:2]), len(self.table))

    @property
    def free(self) -> list[str]:
        """The parameters that were estimated."""
        return list(self.table.index[self.table["free"]])

    @cached_property
    def linked(self) -> Parameters:
        """The maps between the parameters and their working values."""
        return Parameters.plain(list(self.table.index), list(self.table["link"]))

    @cached_property
    def is_endless(self) -> bool:
        """Whether a coefficient is estimated at infinity, as a life is if nothing has failed."""
        return bool(np.isinf(self.estimates[self.table["link"] == "identity"]).any())

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the parameters, in the user's units."""
        if self.statistics is not None:
            gaps = np.where(self.table["free"], self.pooled, 0)
            return np.atleast_2d(np.cov(gaps, rowvar=False))
        sizes = np.linalg.norm(self.root, axis=1, keepdims=True)
        root = self.root / np.where(sizes > 0, sizes, 1) * self.table[["std_error"]].to_numpy()
        return root @ root.T

    def white(self) -> Floats:
        """Return the standard normal points from which balanced draws were made."""
        return normal_points(len(self.pooled), self.root.shape[1])

    def student(self, scores: Floats) -> tuple[Floats, Floats]:
        """Split Student's quantiles into normal scores that draws can reach, and factors."""
        if self.df == np.inf:
            return scores, np.ones_like(scores)
        quantiles, most = stdtrit(self.df, ndtr(scores)), np.maximum(np.abs(scores), FARTHEST_DRAWN)
        return quantiles.clip(-most, most), np.maximum(np.abs(quantiles) / most, 1)

    @cached_property
    def diagnostics(self) -> Diagnostics | None:
        """The convergence checks, if the draws are from NUTS."""
        if self.statistics is None:
            return None
        draws = self.draws
        return Diagnostics.of({name: draws[name] for name in self.free}, self.statistics)

    @np.errstate(all="ignore")
    def limits(self, scores: Floats, is_wald: bool = False) -> Floats:
        """Return each parameter's limits at these standard normal scores, a row for each."""
        table, linked, (near, stretch) = self.table, self.linked, self.student(scores)
        estimate, error = self.estimates, table["std_error"].to_numpy()
        working = linked.unlinked(estimate)
        if self.statistics is not None:
            ends = np.quantile(self.values, ndtr(near), axis=(0, 1))
            if stretch.max() > 1:
                further = linked.natural(
                    working + stretch[:, None] * (linked.unlinked(ends) - working)
                )
                ends = np.where(error == 0, ends, further)
        else:
            reach = (near * stretch)[:, None] * error / np.exp(linked.stretch(working)[0])
            reach *= 1 if is_wald else self._widening
            ends = np.where(error == 0, estimate, linked.natural(working + reach))
        ends = np.clip(ends, *table[["least", "greatest"]].to_numpy().T)
        for name, profile in () if is_wald else self.profiles.items():
            link = LINKS[table.at[name, "link"]]
            ends[:, table.index.get_loc(name)] = link.natural(profile.at(scores), np)
        return ends

    def summary(self, prob: float, intervals: str = "profile") -> pd.DataFrame:
        """Tabulate estimates with intervals that hold this probability."""
        table, scores = self.table, ndtri(interval_tails(prob))
        is_wald = choice("intervals", intervals, ["profile", "wald"]) == "wald"
        lower, upper = self.limits(scores, is_wald)
        kinds = np.full(len(table), "posterior" if self.diagnostics else "wald", object)
        if not (is_wald or self.diagnostics):
            kinds[self._widening > 1] = "adjusted wald"
            kinds[table.index.isin(self.profiles)] = "profile"
        columns = {name: table[name].to_numpy() for name in ("estimate", "std_error")}
        columns |= {
            "lower": lower,
            "upper": upper,
            "interval": kinds if self.bread is None else "design",
        }
        summary = pd.DataFrame(columns, table.index)
        return summary.join(self.diagnostics.table) if self.diagnostics else summary

    @cached_property
    def _widening(self) -> Floats:
        """How much each coefficient's standard error grows once sigma's bias is allowed for."""
        links = self.table["link"]
        logs = [
            each.typical_widening for name, each in self.profiles.items() if links[name] == "log"
        ]
        return np.exp(sum(logs) * (sum(logs) > NOTABLE_WIDENING) * (links.to_numpy() == "identity"))


def _values(parameters: Parameters, found: MethodResult, limits: Floats) -> Floats:
    return np.clip(parameters.natural(parameters.working(found.points)), *limits)


def _log_prior(priors: Priors, found: MethodResult) -> Floats:
    return priors.at_each(found.points)


def interval_tails(prob: float) -> Floats:
    """Return the probabilities below the two ends of an equal-tailed interval."""
    require_shares(prob=prob)
    return np.array([1 - prob, 1 + prob]) / 2


def p_value(statistic: float, size: float, df: float) -> float:
    """Refer a chi-squared statistic to Hotelling's distribution, if its variance has `df`."""
    if df == np.inf:
        return float(chdtrc(size, statistic))
    return float(fdtrc(size, df - size + 1, statistic * (df - size + 1) / df / size))

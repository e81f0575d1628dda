"""The result of a regression on a Dask DataFrame."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, wraps
from inspect import signature
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.counts import Counts, in_words
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.family import Combined, Restated
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.distributed.stacking import blank
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.fit import Fit
from coarse_pp.results.row_names import RowNames
from coarse_pp.results.uncertainty import Uncertainty

# What some kinds of fit have besides, and needs no rows.
_ROWLESS = ("labels", "levels", "causes")


class SurveySummary(NamedTuple):
    """What a fit says of its survey design, with its effective number of `parameters`."""

    clusters: int
    strata: int
    df: int
    is_clustered: bool
    is_weighted: bool
    words: str
    parameters: float


class FromRows(NamedTuple):
    """What answers need of the rows, found while they were at hand.

    Attributes
    ----------
    values, events : dict
        The counts of each kind of observation, and of each cause. Old files have none.
    widths : list of float
        A change that matters in each predictor.
    pairs : dict
        The values of each numeric predictor that has only two, which a contrast compares.
    draws : ndarray or None
        A mode's draws, if they had to be bent to its likelihood.
    profiles : dict
        Those of the rows of the summary that are functions of the parameters.
    """

    values: Counts
    events: Counts
    widths: list[float]
    pairs: dict[str, list]
    draws: Floats | None
    profiles: dict[str, Profile]
    survey: SurveySummary | None


@dataclass(frozen=True, eq=False)
class _Blank(Regression):
    """A regression of one blank row, which carries the levels and the state of transforms."""

    known_widths: list[float] = field(default_factory=list)

    def widths(self, estimates: Draws) -> list[float]:
        return self.known_widths or super().widths(estimates)


def _forwarded(name: str) -> Any:
    """Make a method that answers as the same fit in memory does, for rows that are given."""
    model = getattr(RegressionFit, name)

    @wraps(model)
    def ask(self: "DistributedFit", *args: Any, **options: Any) -> Any:
        method = getattr(self._outline, name)
        if "data" in (slots := signature(method)).parameters:
            data = slots.bind(*args, **options).arguments.get("data")
            if data is None or is_dask(data):
                raise DataError(
                    f"Give {name} the rows in memory, such as data.head(). To predict for a whole "
                    "Dask DataFrame, use data.map_partitions(fit.predict, "
                    "meta=fit.predict(data.head()))."
                )
        return method(*args, **options)

    return ask


@dataclass(frozen=True, repr=False, eq=False)
class DistributedFit(Fit):
    """A `Fit` of a formula to a Dask DataFrame, which holds none of its rows.

    It answers as the fit of the same table in memory does, but `predict` and `score` need their
    rows in memory. `average` and `contrast` pass over the fitted partitions, or take any table as
    ``data``. What needs each row's own result, as `loo` and `model` do, raises a `DataError`.

    Attributes
    ----------
    rows : int
        The number of rows that were used.
    left_out : int
        The number of other rows, which have a missing value or a weight of 0.
    total_weight : float
        The number of people that the used rows stand for.
    """

    rows: int
    left_out: int
    total_weight: float
    _kind: type[AnsweringFit]
    _regression: Regression
    _from_rows: FromRows
    # The way to read the rows again, which neither a file nor a pickle keeps.
    _source: Any = None

    @classmethod
    def of(
        cls, solved: AnsweringFit, source: Any, left_out: int, weight: float, *counts: Counts
    ) -> "DistributedFit":
        """Keep the estimates of a fit whose dataset may be only a sample, and drop that."""
        known, regression, survey = solved.uncertainty, solved.regression, None
        if design := source.design:
            clusters, strata = design.extent
            flags = bool(clusters < weight), design.is_weighted
            survey = SurveySummary(clusters, strata, design.df, *flags, design.words, solved._size)
        is_bent = known.profiles and not known.is_endless
        shown = {} if regression.whole else solved._shown.profiles
        from_rows = FromRows(
            counts[0],
            counts[1],
            regression.widths(solved.parameter_estimates),
            _pairs(regression.dataset),
            solved._plausible_draws.values if is_bent else None,
            {name: each for name, each in shown.items() if each is not known.profiles.get(name)},
            survey,
        )
        made = cls._without_rows(solved, source.size, left_out, weight, from_rows)
        return replace(made, _source=source)

    @classmethod
    def _without_rows(
        cls, fit: AnsweringFit, rows: int, left_out: int, weight: float, from_rows: FromRows
    ) -> "DistributedFit":
        """Take a fit's estimates and formula."""
        # A sample's positions are not the table's, so the rows that a problem names get no name.
        shared = _shared(fit)
        shared["problems"] = list(map(RowNames(fit.dataset.labels), fit.problems))
        regression = _Blank(fit.family, blank(fit.family, fit.dataset), None, from_rows.widths)
        own: dict[str, Any] = {"rows": rows, "left_out": left_out, "total_weight": weight}
        return cls(**shared, **own, _kind=type(fit), _regression=regression, _from_rows=from_rows)

    @property
    def family(self) -> Any:
        """The distribution of the true value."""
        return self._regression.family

    @property
    def route(self) -> str | None:
        """How a posterior was drawn: by ``"importance sampling"``, or by ``"nuts"`` if that failed.

        It is None for ``"mle"`` and ``"map"``.
        """
        return self._checks.get("route")

    @property
    def pareto_k(self) -> float | None:
        """The Pareto k of a posterior's importance weights, which are trusted below 0.7."""
        return self._checks.get("pareto_k")

    @property
    def effective_share(self) -> float | None:
        """The share of the draws that those weights leave effective, which must be above 0.4."""
        return self._checks.get("effective_share")

    predict, ratios, derive = map(_forwarded, ["predict", "ratios", "derive"])
    test, score = map(_forwarded, ["test", "score"])

    def average(self, *args: Any, data: Any = None, **options: Any) -> pd.DataFrame:
        """Describe the population, as `RegressionFit.average` does, from one pass over its rows.

        They are the fitted partitions, and ``by`` may name any of their columns. `data` gives
        others, in memory or as a Dask DataFrame. A fit that was loaded needs it.
        """
        return self._outline.average(*args, data=self._population(data), **options)

    def contrast(self, column: Any, *args: Any, data: Any = None, **options: Any) -> pd.DataFrame:
        """Compare populations, as `RegressionFit.contrast` does, over the rows of `average`."""
        if isinstance(column, str) and column in self._from_rows.pairs:
            column = {column: self._from_rows.pairs[column]}
        return self._outline.contrast(column, *args, data=self._population(data), **options)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as the ``DataTree`` that ArviZ takes, without the groups that have rows."""
        return xr.DataTree.from_dict(self._groups())

    def __getattr__(self, name: str) -> Any:
        """Give what only some kinds of fit have, and explain what only a fit in memory has."""
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(f"A DistributedFit has no attribute {name!r}.")
        if name == "shares":
            return lambda prob=0.95: self.average(prob=prob)
        if name in _ROWLESS:
            return getattr(self._outline, name)
        is_method = callable(getattr(self._kind, name))
        return partial(self._refuse, what=name) if is_method else self._refuse(what=name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_source": None}

    @cached_property
    def _outline(self) -> Any:
        """The same estimates as a fit in memory, with what it would have found from its rows."""
        outline = self._kind(**_shared(self), regression=self._regression, _effects=[])
        drawn = self.uncertainty.pooled if self._from_rows.draws is None else self._from_rows.draws
        vars(outline).update(_has_rows=False, _plausible_draws=Draws(drawn, []))
        shown = Fit._shown.func(outline)  # type: ignore[attr-defined]
        shown = replace(shown, profiles=shown.profiles | self._from_rows.profiles)
        vars(outline).update(_shown=shown, _counts=self._counts)
        return outline

    def _population(self, data: Any) -> Any:
        """Return rows in memory as they are, or else what makes the `Averages` of partitions."""
        if not (data is None or is_dask(data)):
            return data
        if data is None and self._source is None:
            raise DataError(
                "A fit that was saved or pickled no longer has its Dask DataFrame. Pass the rows "
                "to average over as data=, in memory or as a Dask DataFrame."
            )
        from coarse_pp.regression.distributed.averages import PartitionedAverages

        is_fitted = data is None or (self._source and data._name == self._source.data._name)
        return partial(PartitionedAverages, members=self._source if is_fitted else data)

    @property
    def _survey(self) -> SurveySummary | None:
        return self._from_rows.survey

    @property
    def _checks(self) -> dict[str, Any]:
        return getattr(self.uncertainty.statistics, "attrs", {})

    def _refuse(self, *args: Any, what: str = "This", **options: Any) -> NoReturn:
        raise DataError(
            f"{what} needs every row, and a fit to a Dask DataFrame keeps none to use. Fit a "
            "part of the table in memory, such as data.sample(frac=0.01).compute()."
        )

    _log_likelihood = _log_likelihood_at_estimates = _observation = _refuse

    def _evidence(self) -> NoReturn:
        self._refuse(what="compare")

    @property
    def _scores(self) -> NoReturn:  # type: ignore[override]
        self._refuse(what="This check")

    @property
    def _total_log_likelihood(self) -> Floats:  # type: ignore[override]
        statistics = self.uncertainty.statistics
        # A survey's draws were moved after they had been scored.
        if statistics is None or self._survey:
            self._refuse(what="This check")
        return statistics["total_log_likelihood"].to_numpy().ravel()

    @property
    def _weights(self) -> Floats:
        return np.empty(0)

    @property
    def _total_weight(self) -> float:
        return self.total_weight

    @property
    def _size(self) -> float:
        return self._survey.parameters if self._survey else super()._size

    @property
    def _shown(self) -> Uncertainty:  # type: ignore[override]
        return self._outline._shown

    @property
    def _restated(self) -> dict[str, Restated]:
        return self._outline._restated

    @property
    def _combined(self) -> dict[str, Combined]:
        return self._outline._combined

    @property
    def _hidden(self) -> list[str]:
        return self._outline._hidden

    @property
    def _origins(self) -> dict[str, str]:
        return self._outline._origins

    def _counts(self) -> dict[str, Counts]:
        values = self._from_rows.values
        return {self._regression.dataset.outcome: values} if values else {}

    def _data_lines(self) -> list[str]:
        if events := self._from_rows.events:
            times, *dates = super()._data_lines()
            lines = [times, f"Events: {in_words(events)}.", *dates]
        else:
            lines = self._outline._data_lines()
        if not self.route:
            return lines
        verdict = "NUTS was used, since importance sampling failed" * (self.route == "nuts")
        return [
            *lines,
            f"{verdict or 'Importance sampling'}: Pareto k is {self.pareto_k:.2f}, and "
            f"{self.effective_share:.0%} of its draws are effective.",
        ]

    def _heading(self) -> str:
        if self.route in (None, "nuts"):
            return super()._heading()
        title, *words, extent = self._description()
        return f"{title}\n{', '.join([*words, f'posterior by {self.route}', extent])}"

    def _description(self) -> list[str]:
        is_weighted, survey = self.total_weight != self.rows, self._survey
        weight = f" with a total weight of {self.total_weight:,.10g}" * is_weighted
        extent = f"{self.rows:,} rows{weight}{survey.words if survey else ''}"
        return [*self._outline._description()[:-1], extent]

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(coords={"row": []})

    def _groups(self) -> dict[str, xr.Dataset]:
        return {name: each for name, each in super()._groups().items() if name != "observed_data"}


def _pairs(dataset: Dataset) -> dict[str, list]:
    names = (n for n in dataset.columns if not any(each.levels_of(n) for each in dataset.recipes))
    numeric = (name for name in names if dataset.frame[name].dtype.kind in "biuf")
    found = {name: dataset.frame[name].drop_duplicates() for name in numeric}
    return {name: sorted(each.tolist()) for name, each in found.items() if len(each) == 2}


def _shared(fit: Fit) -> dict[str, Any]:
    return {each.name: getattr(fit, each.name) for each in fields(Fit)}


def is_dask(data: Any) -> bool:
    """Tell whether a table is a Dask DataFrame, without importing Dask."""
    return hasattr(data, "npartitions") and hasattr(data, "columns")

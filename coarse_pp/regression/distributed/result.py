"""The result of a regression on a Dask DataFrame."""

import inspect
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.counts import Counts
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.family import Combined, Restated
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import Design
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.fit import Fit
from coarse_pp.results.row_names import RowNames


def _refusal(what: str) -> Any:
    def refuse(self: Fit, *args: Any, **options: Any) -> NoReturn:
        raise DataError(
            f"{what} needs every row, and a fit to a Dask DataFrame keeps none to use. Fit a "
            "part of the table in memory, such as data.sample(frac=0.01).compute()."
        )

    refuse.__doc__ = "Raise a `DataError`, because this needs every row."
    return refuse


def _from_outline(name: str) -> Any:
    """Make a method that asks the outline, and insists on rows in memory if it takes any."""
    signature = inspect.signature(getattr(RegressionFit, name))
    takes_rows = "data" in signature.parameters

    def ask(self: "DistributedFit", *args: Any, **options: Any) -> Any:
        data = signature.bind(self, *args, **options).arguments.get("data")
        if takes_rows and (data is None or is_dask(data)):
            raise DataError(
                f"Give {name} the rows in memory, such as data.head(). To predict for a whole Dask "
                "DataFrame, use data.map_partitions(fit.predict, meta=fit.predict(data.head()))."
            )
        return getattr(self._outline, name)(*args, **options)

    needs = " It needs rows in memory, as ``data``." * takes_rows
    ask.__name__, ask.__doc__ = name, f"Answer as `RegressionFit.{name}` does.{needs}"
    return ask


@dataclass(frozen=True, repr=False, eq=False)
class _Outline(RegressionFit):
    """The same estimates over one blank row, whose dataset carries the levels and transforms."""

    _has_rows = False


@dataclass(frozen=True, repr=False, eq=False)
class DistributedFit(Fit):
    """A `Fit` of a formula to a Dask DataFrame. What needs every row raises a `DataError`.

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
    _outline: RegressionFit
    _kinds: Counts | None  # Files of release 0.1.0 did not keep them.

    @classmethod
    def of(
        cls,
        solved: RegressionFit,
        rows: int,
        left_out: int,
        total_weight: float,
        kinds: Counts | None,
    ) -> "DistributedFit":
        """Keep the estimates of a fit whose dataset is only a sample, and drop the sample."""
        # A sample's positions are not the table's, so the rows that a problem names get no name.
        problems = list(map(RowNames(solved.dataset.labels), solved.problems))
        blank = Regression(solved.family, _blank(solved.dataset))
        shared = {each.name: getattr(solved, each.name) for each in fields(Fit)}
        shared["problems"] = problems
        return cls(
            **shared,
            rows=rows,
            left_out=left_out,
            total_weight=total_weight,
            _outline=_Outline(**shared, regression=blank, _effects=[]),
            _kinds=kinds,
        )

    @property
    def family(self) -> Univariate:
        """The distribution of the true value."""
        return self._outline.family

    predict, average, contrast = map(_from_outline, ["predict", "average", "contrast"])
    ratios, derive, test, score = map(_from_outline, ["ratios", "derive", "test", "score"])

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as the ``DataTree`` that ArviZ takes, without the groups that have rows."""
        return xr.DataTree.from_dict(self._groups())

    loo = _refusal("loo")
    impute = _refusal("impute")
    residuals = _refusal("residuals")
    replicate = _refusal("replicate")
    family_check = _refusal("family_check")
    information_lost = _refusal("information_lost")
    coarsening_sensitivity = _refusal("coarsening_sensitivity")
    bounds = _refusal("bounds")
    model = property(_refusal("The PyMC model"))
    dataset = property(_refusal("This"))
    _scores = property(_refusal("This check"))  # type: ignore[assignment]
    _total_log_likelihood = property(_refusal("This check"))  # type: ignore[assignment]
    _evidence = _refusal("compare")
    _log_likelihood = _log_likelihood_at_estimates = _observation = _refusal("This")

    @property
    def _weights(self) -> Floats:
        return np.empty(0)

    @property
    def _total_weight(self) -> float:
        return self.total_weight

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
        return self._outline.dataset.origins

    def _counts(self) -> dict[str, Counts]:
        return {self._outline.dataset.outcome: self._kinds} if self._kinds else {}

    def _description(self) -> list[str]:
        is_weighted = self.total_weight != self.rows
        weight = f" with a total weight of {self.total_weight:,.10g}" * is_weighted
        return [*self._outline._description()[:-1], f"{self.rows:,} rows{weight}"]

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset()

    def _groups(self) -> dict[str, xr.Dataset]:
        return {name: each for name, each in super()._groups().items() if name != "observed_data"}


def _blank(dataset: Dataset) -> Dataset:
    """Return a dataset with the same formula and types of column, whose one row says nothing."""

    def emptied(_: int, design: Design) -> Design:
        return replace(design, matrix=np.zeros((1, len(design.names))), offset=np.zeros(1))

    typed = Table.of(dataset.frame.filter(dataset.columns)).columns
    blanks = {name: pd.NaT if is_date(each) else 0.0 for name, each in typed.items()}
    columns = {
        name: ["-" if is_categorical(each) else blanks[name]] for name, each in typed.items()
    }
    anything = Intervals([-np.inf], [np.inf])
    window, frame = (
        None if dataset.window is None else anything,
        pd.DataFrame(columns, pd.RangeIndex(1)),
    )
    return dataset.with_rows(emptied, anything, window, np.ones(1), frame)


def is_dask(data: Any) -> bool:
    """Tell whether a table is a Dask DataFrame, without importing Dask."""
    return hasattr(data, "npartitions") and hasattr(data, "columns")

"""The data of a Gaussian fit, checked once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes, in_order_of
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.row_numbers import sorted_numbers
from coarse_pp.data.types import Floats, Indices
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.formula.table import as_frame, numbers_in, select
from coarse_pp.gaussian.cells import Cells
from coarse_pp.gaussian.layout import GaussianLayout
from coarse_pp.inference.names import variable_name
from coarse_pp.ops.boxes import check_covariance

# The search differences the gradient once for each parameter, and 20 outcomes have 230.
MOST_WITH_UNKNOWN_COVARIANCE = 20


@dataclass(frozen=True, eq=False)
class GaussianSample:
    """Cells with their weights and covariates.

    Attributes
    ----------
    design : ndarray
        A column of ones and the covariates. Without covariates, it has one row for all.
    rows : ndarray
        Each row's position in the user's data.
    """

    layout: GaussianLayout
    observed: Cells
    weights: Floats
    design: Floats
    rows: Indices

    def take(self, rows: Any) -> "GaussianSample":
        """Keep some of the rows."""
        design = self.design[rows] if self.layout.covariates else self.design
        return GaussianSample(
            self.layout, self.observed[rows], self.weights[rows], design, self.rows[rows]
        )

    @cached_property
    def kinds(self) -> Indices:
        """A number for each row, the same for rows with equal cells and covariates."""
        cells = self.observed.merged()[2]
        if not self.layout.covariates:
            return cells
        return sorted_numbers(np.column_stack([cells, self.design]).T, len(cells))

    @cached_property
    def counted(self) -> "GaussianSample":
        """The rows that have some weight."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    @cached_property
    def merged(self) -> "GaussianSample":
        """One row of each kind, with the weight of them all."""
        first = np.unique(self.kinds, return_index=True)[1]
        return replace(self.take(first), weights=np.bincount(self.kinds, self.weights))

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the mean, shared or by row, and the covariance, given the summary's rows."""
        coefficients, cov = self.layout.unpack(values)
        return (self.design @ coefficients if self.layout.covariates else coefficients[0]), cov


def read_sample(
    observed: Cells,
    cov: ArrayLike | None,
    weights: ArrayLike | None,
    covariates: Any,
    names: Iterable[object] | None,
) -> GaussianSample:
    """Check the arguments of `fit_gaussian` that describe the data."""
    if not isinstance(observed, Boxes | Polytopes):
        raise DataError(
            f"observed must be cp.Boxes or cp.Polytopes, not {type(observed).__name__}. For exact "
            "values z of the shape (rows, outcomes), give cp.Boxes(z, z)."
        )
    size, length = observed.dimension, len(observed)
    counts = read_weights(weights, length, require_some=True)
    if cov is None and size > MOST_WITH_UNKNOWN_COVARIANCE:
        raise DataError(
            f"A covariance is estimated for at most {MOST_WITH_UNKNOWN_COVARIANCE} outcomes, and "
            f"there are {size}. Give cov=, or fit fewer outcomes at a time."
        )
    columns = {} if covariates is None else _read_covariates(covariates, length)
    if isinstance(cov, pd.DataFrame):
        order = list(cov.columns if names is None else names)
        cov = in_order_of(in_order_of(cov, order).T, order)
    known = None if cov is None else read_covariance(cov, size)
    layout = GaussianLayout(_read_names(names, size), list(columns), known)
    for name, times in Counter(map(variable_name, layout.names)).items():
        if times > 1:
            raise DataError(f"Two parameters would be called {name!r}. Give distinct names.")
    design = np.column_stack([np.ones(length if columns else 1), *columns.values()])
    return GaussianSample(layout, observed, counts, design, np.arange(length))


def _read_names(names: Iterable[object] | None, size: int) -> list[str]:
    given = range(size) if names is None else names
    words = list(map(str, given)) if isinstance(given, Iterable) else []
    if isinstance(given, str | set) or len(words) != size:
        raise DataError(f"names must list one name for each of the {size} outcomes, not {names!r}.")
    return words


def read_covariance(cov: ArrayLike, size: int) -> Floats:
    """Check a covariance matrix that the user gave."""
    matrix = np.atleast_2d(as_floats(cov, "cov"))
    if matrix.shape != (size, size):
        raise DataError(f"cov must have the shape {size, size}, not {np.shape(cov)}.")
    check_covariance(matrix)
    return (matrix + matrix.T) / 2


def _read_covariates(covariates: Any, length: int) -> dict[str, Floats]:
    if isinstance(covariates, pd.Series) and covariates.name is not None:
        covariates = covariates.to_frame()
    if not (isinstance(covariates, Mapping) or hasattr(covariates, "columns")):
        try:
            covariates = pd.DataFrame(np.asanyarray(covariates)).add_prefix("x")
        except ValueError as error:
            raise DataError(f"covariates must be a table of numbers: {error}.") from None
    frame = as_frame(covariates)
    if len(frame) != length:
        raise DataError(f"There are {length:,} cells, but covariates has {len(frame):,} rows.")
    columns = {}
    for name, column in select(frame, map(str, frame.columns)).items():
        if not pd.api.types.is_numeric_dtype(column := column.infer_objects()):
            raise DataError(
                f"The covariate {name!r} must hold numbers, not {column.dtype}. To code a factor, "
                "use pd.get_dummies(covariates, drop_first=True)."
            )
        values = columns[str(name)] = numbers_in(column)
        refuse_rows(~np.isfinite(values), f"the covariate {name!r} is missing or infinite")
    return columns

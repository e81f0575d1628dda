"""Each outcome of a joint fit as a regression, which answers the questions about it alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import DataError
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Surface
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.fit import Fit
from coarse_pp.results.uncertainty import Uncertainty


def regressions(dataset: Dataset, family: Univariate, outcomes: list[str]) -> list[Regression]:
    """Return a regression for each coordinate of a dataset's boxes."""
    sides = map(Intervals, dataset.observed.lower.T, dataset.observed.upper.T)
    return [
        Regression(family, replace(dataset, outcome=name, observed=own))
        for name, own in zip(outcomes, sides, strict=True)
    ]


@dataclass(frozen=True, repr=False, eq=False)
class OutcomeFit(RegressionFit):
    """A regression whose estimates and uncertainty are those of some rows of a larger fit."""

    @classmethod
    def of(cls, whole: Fit, rows: list[str], regression: Regression) -> "OutcomeFit":
        """Take the `rows` of a fit for the regression's parameters, in order."""
        names = dict(zip(rows, regression.names, strict=True))
        fixed = {names[row]: value for row, value in whole.fixed.items() if row in names}
        fields = Fit.__dataclass_fields__.keys() - {"fixed", "uncertainty"}
        return cls(
            **{name: getattr(whole, name) for name in fields},
            fixed=fixed,
            uncertainty=_part_of(whole.uncertainty, names),
            regression=regression,
            _effects=[],
        )

    def _likeliest(self) -> tuple[Surface, Mode]:
        raise DataError("A joint fit has no profile intervals for this. Leave intervals= out.")


def _part_of(whole: Uncertainty, names: dict[str, str]) -> Uncertainty:
    at = whole.table.index.get_indexer(pd.Index(names))
    profiles = {
        names[row]: each._replace(path=each.path[at])
        for row, each in whole.profiles.items()
        if row in names
    }
    table, values = whole.table.iloc[at].rename(names), np.ascontiguousarray(whole.values[..., at])
    return replace(whole, table=table, values=values, profiles=profiles, root=whole.root[at])

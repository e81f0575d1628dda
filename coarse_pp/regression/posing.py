"""From the options of `fit` to a regression, by the kind of its outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.causes import Failures
from coarse_pp.data.heaps import Heaps
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.coarse_columns import CoarseColumns
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import STRATUM
from coarse_pp.formula.label_sets import read_label_dataset, response_column
from coarse_pp.formula.ordered import holds_ratings, read_ordered_dataset
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.truncation import Truncation
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.competing import CompetingFit, competing_regression
from coarse_pp.regression.cut_points import ordinal_asked, ordinal_regression
from coarse_pp.regression.distributed.result import is_dask
from coarse_pp.regression.hazards.forms import for_rows, for_steps, takes_steps
from coarse_pp.regression.hazards.problem import NO_STEPS, StepRegression
from coarse_pp.regression.hazards.result import StepFit
from coarse_pp.regression.heaping import HeapedFit, heaped_regression
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.regression.specification import Regression

_LONGEST_RATING_SCALE = 11  # from 0 to 10


class Posed(NamedTuple):
    """A regression to solve, with the values to hold still.

    Attributes
    ----------
    result : callable
        Makes the fit from its fields.
    fallback : callable
        Poses another regression for when this one has no estimate, or gives None.
    problem : type
        Solves it, if it has no group terms.
    """

    regression: Regression
    result: Callable[..., Any]
    fixed: Any
    fallback: Callable[[], "Posed | None"] = lambda: None
    problem: type[PooledProblem] = PooledProblem


class Readers(NamedTuple):
    """What reads a table, for each kind of outcome."""

    numbers: Callable[..., Dataset] = read_dataset
    labels: Callable[..., Dataset] = read_label_dataset
    answers: Callable[..., tuple[Dataset, tuple]] = read_ordered_dataset


@dataclass(frozen=True)
class Call:
    """The arguments of `fit`, apart from those of sampling.

    Every kind of outcome takes the options in `reading`. Only numbers take those in `typed`, and
    only labels those in `naming`.
    """

    formula: str
    columns: CoarseColumns
    family: Any
    method: str
    sigma: str | None
    formulas: Mapping[str, str] | None
    truncation: Any
    fixed: Any
    priors: Any
    reading: dict[str, Any]
    typed: dict[str, Any]
    naming: dict[str, Any]
    read: Readers = field(default_factory=Readers)

    def pose(self) -> Posed:
        """Read the table, and return the regression that it calls for."""
        return self._distributed() if is_dask(self.columns.table) else self._by_outcome()

    def _by_outcome(self) -> Posed:
        if asked := ordinal_asked(self.family, self.naming["labels"]):
            return self._ordered(asked)
        if response_column(self.formula) is not None or str(self.family).lower() == "categorical":
            return self._labelled()
        _refuse_options("the response labels(column)", **self.naming)
        return self._numeric()

    @property
    def _unused_typed(self) -> dict[str, Any]:
        """The options for typed numbers, unless a coarse predictor takes them."""
        return {} if self.columns.readings else self.typed

    def _ordered(self, asked: Ordinal) -> Posed:
        _refuse_options("other families", taxonomy=self.naming["taxonomy"], **self._unused_typed)
        regression = ordinal_regression(
            asked,
            self.formula,
            self.columns,
            (self.fixed, self.priors, self.method),
            own_formulas(Ordinal(), self.sigma, self.formulas),
            self.read.answers,
            truncation=self.truncation,
            **self.reading,
        )
        return Posed(regression, OrdinalFit, self.fixed)

    def _labelled(self) -> Posed:
        if str(self.family or "categorical").lower() != "categorical":
            raise DataError(f"labels(...) takes only the categorical family, not {self.family!r}.")
        window = None if Truncation.of(self.truncation) == Truncation.of(None) else self.truncation
        numeric = {"truncation": window, "sigma": self.sigma, "formulas": self.formulas or None}
        _refuse_options("a numeric outcome", **numeric, **self._unused_typed)
        dataset = self.read.labels(self.formula, self.columns.table, **self.naming, **self.reading)
        family = Categorical(dataset.observed.labels)
        return Posed(Regression(family, self.columns.attached(dataset)), CategoricalFit, self.fixed)

    def _numeric(self) -> Posed:
        family, reading = self._of_numbers()
        dataset = self.columns.attached(
            self.read.numbers(self.formula, self.columns.table, **reading)
        )
        if isinstance(dataset.observed, Failures):
            return Posed(competing_regression(family, dataset), CompetingFit, self.fixed)
        if isinstance(dataset.observed, Heaps):
            regression, fixed = heaped_regression(family, dataset, self.fixed, self.priors)
            return Posed(regression, HeapedFit.of, fixed)

        def by_rows(*notes: str) -> Posed:
            noted = replace(dataset, notes=[*dataset.notes, *notes])
            return Posed(Regression(*for_rows(family, noted)), RegressionFit, self.fixed)

        if not (family.has_free_baseline and self.method == "mle" and takes_steps(dataset)):
            return by_rows()
        steps = StepRegression(family, for_steps(dataset))

        def fallback() -> Posed | None:
            return by_rows(NO_STEPS) if steps.may_degenerate else None

        return Posed(steps, StepFit, self.fixed, fallback)

    def _distributed(self) -> Posed:
        """Pose the regression on rows that stand for a Dask DataFrame, and then on all of it."""
        from coarse_pp.regression.distributed.posterior import OnePassProblem
        from coarse_pp.regression.distributed.table import PartitionedTable

        table = PartitionedTable(self.columns.table, lambda: self._of_numbers()[0])
        posed = replace(
            self, read=Readers(table.numbers, table.labels, table.answers)
        )._by_outcome()
        regression, result = table.spread(posed.regression, posed.result)
        return Posed(regression, result, posed.fixed, problem=OnePassProblem)

    def _of_numbers(self) -> tuple[Univariate, dict[str, Any]]:
        """Return the family of a numeric outcome, and the options that read the table for it."""
        reading, family = self.reading | self.typed | {"truncation": self.truncation}, self.family
        if family is None:
            raise DataError(f"Choose a family. {self._advice(reading)}")
        family = family.base if isinstance(family, Heaped) else get_family(family)
        reading["formulas"] = own_formulas(family, self.sigma, self.formulas)
        return family, reading | {"counts": family.discrete, "positive": family.floor == 0}

    def _advice(self, reading: dict[str, Any]) -> str:
        """Suggest families that suit the response."""
        try:
            dataset = self.read.numbers(
                self.formula, self.columns.table, **reading | {"gaps": "keep"}
            )
        except DataError:
            if not holds_ratings(self.formula, self.columns.table):
                raise
            return (
                "The response holds text. If its answers have an order, try 'ordinal'; otherwise "
                "write it as labels(column)."
            )
        return _family_advice(dataset)


def own_formulas(
    family: Univariate, sigma: str | None, formulas: Mapping[str, str] | None
) -> dict[str, str]:
    """Check the formulas of the parameters after the first, and put them in the family's order."""
    if not isinstance(formulas, Mapping | None):
        raise DataError("formulas= takes a dict keyed by parameters, such as {'sigma': '~ sex'}.")
    given, (first, *others) = dict(formulas or {}), [each.name for each in family.parameters]
    others = [name for name in others if name != STRATUM] or [
        *filter(None, [family.time_parameter])
    ]
    if sigma is not None and given.setdefault("sigma", sigma) is not sigma:
        raise DataError("sigma has two formulas. Give either sigma= or formulas=.")
    for name in given.keys() - others:
        hint = suggestion(name, others) if others else "It has no other parameter."
        hint = f"The main formula is that of {first}." if name == first else hint
        raise DataError(
            f"A formula for {name!r} does not apply to the {family.name} family. {hint}"
        )
    return {name: given[name] for name in others if name in given}


def _refuse_options(scope: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name}= applies only to {scope}. Leave it out.")


def _family_advice(dataset: Dataset) -> str:
    ends = np.asarray(getattr(dataset.observed, "reports", dataset.observed))
    ends = ends[np.isfinite(ends)]
    others = ""
    if np.all(ends == np.floor(ends)):
        if np.all(ends >= 0):
            others += " If it is a count, try 'poisson' or 'negative_binomial'."
        if len(np.unique(ends)) <= _LONGEST_RATING_SCALE:
            others += " If it is a rating or a grade, try 'ordinal'."
    if np.all(dataset.observed.upper > 0):
        return (
            f"Every row allows a positive {dataset.outcome}. If it cannot be negative, try "
            "'lognormal' or 'gamma' (amounts, concentrations) or 'weibull' (times to an event); "
            f"otherwise 'normal', or 'student_t' if it has outliers.{others}"
        )
    return (
        f"Some values of {dataset.outcome} are 0 or less, so try 'normal', or 'logistic' or "
        f"'student_t' if it has outliers.{others}"
    )

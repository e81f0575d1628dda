"""A regression as the user stated it: a family, a table, and parameters in the user's units."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import DataError, name_rows, refuse_rows
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.design import Design
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.target import Target
from coarse_pp.kernels.interval import interval_logp
from coarse_pp.ops.families import Family
from coarse_pp.regression.groups.spread import Spread

ALL = slice(None)


class Draws(NamedTuple):
    """Values of the parameters, shaped (draws, names), and of each grouping's effects.

    The effects are shaped (draws, levels, effects).
    """

    values: Floats
    effects: list[Floats]

    def take(self, chosen: Rows) -> "Draws":
        """Keep some of the draws."""
        return Draws(self.values[chosen], [each[chosen] for each in self.effects])


class Predictor(NamedTuple):
    """One of the three linear predictors: mu, log sigma or log shape.

    Its matrix and offset have a row for each observation, or a single row for all. If it is
    `positive`, it has one column, and the exponential of the coefficient is what users see.
    """

    names: list[str]
    matrix: Floats
    offset: Floats
    terms: dict[str, list[str]]
    positive: bool = False
    prefix: str = ""

    @classmethod
    def of_design(cls, design: Design, prefix: str = "") -> "Predictor":
        """Make a predictor from the right side of a formula."""
        names = [prefix + name for name in design.names]
        terms = {prefix + term: [names[at] for at in ats] for term, ats in design.terms.items()}
        return cls(names, design.matrix, design.offset, terms, prefix=prefix)

    @classmethod
    def of_scalar(cls, name: str | None) -> "Predictor":
        """Make a predictor for one positive parameter, or for none, which stays at 1."""
        names = [name] if name else []
        return cls(names, np.ones((1, len(names))), np.zeros(1), {}, positive=True)

    @property
    def link(self) -> str:
        """The link from coefficients to what users see."""
        return "log" if self.positive else "identity"

    @property
    def intercept(self) -> str | None:
        """The name of the constant column, if there is one."""
        constant = (f"{self.prefix}Intercept", *(self.names if self.positive else ()))
        return next((name for name in self.names[:1] if name in constant), None)


@dataclass(frozen=True, eq=False)
class Regression:
    """A family and a dataset that suit each other.

    If the dataset is only a sample, `whole` turns its likelihood into that of the whole table.
    """

    family: Family
    dataset: Dataset
    whole: Callable[[Any], Target] | None = None

    def __post_init__(self) -> None:
        family, dataset = self.family, self.dataset
        if dataset.scale and not family.has_sigma:
            raise DataError(f"sigma= does not apply to the {family.name} family, which has none.")
        refuse_rows(
            family.lies_above(dataset.observed.upper),
            f"{dataset.outcome} is negative, but the {family.name} family has only counts"
            if family.discrete
            else f"{dataset.outcome} is 0 or less, but the {family.name} family has only positive "
            "values. If it means 'below a limit', give the limit as the upper end",
            dataset.frame.index,
        )
        if clashes := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(
                f"Two parameters would be named {clashes[0]!r}. Rename the column, or write it as "
                f"I({clashes[0]})."
            )

    @cached_property
    def predictors(self) -> list[Predictor]:
        """The predictors of mu, log sigma and log shape."""
        family, scale = self.family, self.dataset.scale
        return [
            Predictor.of_design(self.dataset.mean),
            Predictor.of_design(scale, "log_sigma:")
            if scale
            else Predictor.of_scalar("sigma" if family.has_sigma else None),
            Predictor.of_scalar(family.shape),
        ]

    @cached_property
    def spreads(self) -> list[Spread]:
        """How each grouping's effects vary."""
        return [Spread(grouping) for grouping in self.dataset.groups]

    @property
    def names(self) -> list[str]:
        """The rows of the summary."""
        in_predictors = [name for predictor in self.predictors for name in predictor.names]
        return in_predictors + [name for spread in self.spreads for name in spread.names]

    @property
    def effect_names(self) -> list[str]:
        """What PyMC and ArviZ call each grouping's effects, such as ``1 + x | g``."""
        return [
            variable_name(
                f"{' + '.join(each.design.names).replace('Intercept', '1', 1)} | {each.name}"
            )
            for each in self.dataset.groups
        ]

    @property
    def links(self) -> dict[str, str]:
        """The link of each row of the summary."""
        links = [predictor.link for predictor in self.predictors for _ in predictor.names]
        links += [link for spread in self.spreads for link in spread.links]
        return dict(zip(self.names, links, strict=True))

    @property
    def limits(self) -> dict[str, float]:
        """The ends of their ranges at which some rows give a simpler model, and may be held."""
        limits = {name: 0.0 for spread in self.spreads for name in spread.sd_names}
        return limits | ({str(self.family.shape): np.inf} if self.family.limit else {})

    @property
    def terms(self) -> dict[str, list[str]]:
        """The rows that belong to each term of the formulas."""
        return {term: names for each in self.predictors for term, names in each.terms.items()}

    @property
    def row_labels(self) -> Indices:
        """The position in the user's table of each row that was kept."""
        return np.flatnonzero(self.dataset.kept)

    def take(self, positions: Indices, weights: Floats) -> "Regression":
        """Return the regression on some rows with new weights, to be solved and not reported."""
        dataset = self.dataset

        def rows_of(design: Design) -> Design:
            matrix = design.matrix.T.take(positions, axis=1).T
            return replace(design, matrix=matrix, offset=design.offset[positions])

        frame = dataset.frame.iloc[positions]
        taken = replace(
            dataset,
            mean=rows_of(dataset.mean),
            scale=dataset.scale and rows_of(dataset.scale),
            observed=dataset.observed[positions],
            window=None if dataset.window is None else dataset.window[positions],
            weights=weights,
            frame=frame,
            kept=np.ones(len(frame), bool),
            labels=frame.index,
            rule=None,
        )
        return Regression(self.family, taken)

    def name_rows(self, chosen: Mask) -> str:
        """Name some rows for a message, unless they are only a sample of those that are meant."""
        if self.whole:
            return "one row" if chosen.sum() == 1 else "some rows"
        return name_rows(chosen, self.dataset.frame.index)

    def linked_bounds(self, open_at_window: bool = False) -> tuple[Floats, Floats]:
        """Return the observed ends on the scale of mu. A count reaches half a unit either way.

        An end that is also its window's end rules nothing out, and can be returned as open.
        """
        observed, window = self.dataset.observed, self.dataset.window
        lower, upper = observed.lower, observed.upper
        if open_at_window and window is not None:
            lower = np.where(lower <= window.lower, -np.inf, lower)
            upper = np.where(upper >= window.upper, np.inf, upper)
        if self.family.discrete:
            lower, upper = lower - 0.5, upper + 0.5
        if not self.family.log_link:
            return lower, upper
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(lower, 0)), np.log(upper)

    def group_roots(self, values: Floats) -> list[Floats]:
        """Return a root of each grouping's covariance, shaped (draws, effects, effects)."""
        columns = dict(zip(self.names, values.T, strict=True))
        return [spread.root_of(columns) for spread in self.spreads]

    def row_parameters(
        self, draws: Draws, rows: Rows = ALL, designs: Designs | None = None
    ) -> list[Floats]:
        """Return mu, sigma and shape, shaped (draws, rows or 1), for fitted or new rows."""
        designs = designs or self.dataset
        ends = np.cumsum([len(predictor.names) for predictor in self.predictors])
        coefficients, scale, shape, _ = np.split(draws.values, ends, axis=1)
        mu = coefficients @ designs.mean.matrix[rows].T + designs.mean.offset[rows]
        for grouping, effects in zip(designs.groups, draws.effects, strict=True):
            for at, column in enumerate(grouping.design.matrix[rows].T):
                mu += effects[:, grouping.index[rows], at] * column
        if designs.scale:
            sigma = np.exp(scale @ designs.scale.matrix[rows].T + designs.scale.offset[rows])
        else:
            sigma = scale.prod(axis=1, keepdims=True)
        return [mu, sigma, shape.prod(axis=1, keepdims=True)]

    def log_likelihood(self, draws: Draws, rows: Rows = ALL) -> Floats:
        """Return one person's log-mass in each row given the effects, shaped (draws, rows)."""
        observed, window = self.dataset.observed, self.dataset.window
        parameters = self.row_parameters(draws, rows)
        found = np.zeros(parameters[0].shape)
        for sign, sets in ((1, observed), (-1, window)):
            if sets is not None:
                ends = [np.ascontiguousarray(end[rows]) for end in (sets.lower, sets.upper)]
                for at, draw in enumerate(zip(*parameters, strict=True)):
                    found[at] += sign * interval_logp(self.family.recipe, *ends, *draw)[0]
        return found

"""A regression with competing causes, and its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import softmax

from coarse_pp.data.causes import Failures
from coarse_pp.data.counts import Counts, count_values, in_words
from coarse_pp.errors import DataError
from coarse_pp.families.competing import Competing
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.incidence import FirstEvent, OfCauses
from coarse_pp.regression.answers.prediction import predict
from coarse_pp.regression.hazards.forms import for_rows
from coarse_pp.regression.specification import Regression
from coarse_pp.results.propagation import Asked


def competing_regression(base: Univariate, dataset: Dataset) -> Regression:
    """Give each cause a copy of each formula, and the family as its own events settle it."""
    if base.discrete or (base.floor, base.ceiling) != (0, np.inf):
        raise DataError(
            "Competing causes need a family of positive, continuous times, such as 'weibull' or "
            f"'lognormal', unlike {base.name!r}."
        )
    observed, bases, others = dataset.observed, [], dict[str, Any]()
    # Even a free baseline is smooth here, and so has no event at 0.
    Univariate.refuse_impossible(base, observed, dataset.outcome, dataset.frame.index)
    for at, cause in enumerate(observed.causes):
        family, own = for_rows(base, replace(dataset, observed=observed.of_cause(at)))
        own = Regression(family, own).dataset  # This refuses what the family cannot take.
        bases.append(family)
        others |= {f"{cause}:{name}": design for name, design in own.others.items()}
    shared = replace(dataset, mean=own.mean, others=others)
    return Regression(Competing(bases, observed.causes), shared)


@dataclass(frozen=True, repr=False, eq=False)
class CompetingFit(AnsweringFit[Competing]):
    """A `Fit` of a formula whose response has ``cause=``: a model of cause-specific hazards."""

    @property
    def causes(self) -> list:
        """Every cause, in the order of the summary."""
        return list(self.family.causes)

    def predict(
        self,
        data: Any = None,
        kind: str | None = None,
        at: ArrayLike | str | None = None,
        prob: float = 0.95,
        *,
        cause: Any = None,
        given: float | str | None = None,
        groups: str | None = None,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Predict each cause's cumulative incidence, or a feature of the time to the first event.

        Parameters
        ----------
        data : DataFrame, optional
            The rows to predict for. By default, the fitted table.
        kind : str, optional
            ``"incidence"``, the probability of an event of a cause by the time `at`. The kinds of
            `RegressionFit.predict` describe the first event of any cause. With `cause`,
            ``"hazard"``, ``"cumulative_hazard"`` and ``"linear"`` are cause-specific. The default
            is the incidence if `at` or `cause` is given, and otherwise the mean.
        at : float, sequence of float or str, optional
            A time, or the probability for a quantile. It may name a column.
        prob : float
            The probability that each interval holds.
        cause : optional
            A cause, ``"a|b"`` for two taken together, or a list of those. By default, an incidence
            is given for each cause.
        given : float or str, optional
            A time that is known to have passed with no event of any cause, or its column.
        groups, side, intervals, draws, date_order : optional
            As in `RegressionFit.predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed like `data`, then by
            ``cause`` unless one was named, and then by ``at`` if that is a sequence.
        """
        asked, question = Asked(prob, side, intervals, draws), self._asked(kind, at, given, cause)
        if question.name == "gini":
            raise DataError("A Gini coefficient describes a population. Use average('gini').")
        cases = Cases.of(self.regression, data, groups, date_order)
        return predict(self, question, cases, data, asked)

    def cause_probabilities(self) -> pd.DataFrame:
        """Give the probability that each row's event had each cause, at the estimates.

        Returns
        -------
        DataFrame
            A column for each cause, and a row for each row of the input. A masked event is shared
            among its possible causes. A row that is censored, or was left out of the fit, is NaN.
        """
        dataset, family = self.dataset, self.family
        rows = np.flatnonzero(dataset.observed.is_event)
        sets, logs = dataset.observed, []
        for cells in np.eye(family.leads, dtype=bool):
            own = Failures(sets, sets.causes, np.tile(cells[:, None], len(sets)))
            regression = Regression(family, replace(dataset, observed=own, window=None))
            logs.append(regression.log_likelihood(self.parameter_estimates, rows)[0])
        found = np.full((len(dataset.kept), family.leads), np.nan)
        found[np.flatnonzero(dataset.kept)[rows]] = softmax(
            np.where(sets.cells[:, rows], logs, -np.inf), 0
        ).T
        return pd.DataFrame(found, dataset.labels, pd.Index(self.causes, name="cause"))

    def _asked(self, kind: str | None, at: Any, given: Any, cause: Any) -> FirstEvent:
        if kind is None:
            kind = "mean" if at is None and cause is None else "incidence"
        if cause is None and str(kind).lower() not in ("incidence", "linear"):
            return self._question(kind, at, given)
        return OfCauses(self.family, str(kind).lower(), at, given, cause)

    def _question(self, kind: str | None, at: Any, given: Any) -> FirstEvent:
        return FirstEvent(self.family, str(kind), at, given)

    def _counts(self) -> dict[str, Counts]:
        return {self.dataset.outcome: count_values(self.dataset.observed, self.dataset.counts, 0)}

    def _data_lines(self) -> list[str]:
        times, *dates = super()._data_lines()
        return [times, f"Events: {in_words(self.dataset.observed.tally(self._people))}.", *dates]

    def _description(self) -> list[str]:
        formula, family, extent = super()._description()
        return [formula, f"{family} for each cause", extent]

    def _observed_data(self) -> xr.Dataset:
        observed = self.dataset.observed
        return xr.Dataset(
            {
                "observed": (("row", "end"), np.asarray(observed)),
                "causes": (("row", "cause"), observed.cells.T.astype(np.int8)),
            },
            {
                "row": np.flatnonzero(self.dataset.kept),
                "end": ["lower", "upper"],
                "cause": list(map(str, self.causes)),
            },
        )

    def _evidence(self) -> dict[str, Any]:
        window = self.dataset.window
        is_cut = window is not None and not window.kinds(0)["unbounded"].all()
        own = {
            "causes": self.dataset.observed.cells,
            "truncation": np.asarray(window) if is_cut else (),
        }
        return own | super()._evidence()

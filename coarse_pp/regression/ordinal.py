"""The result of a regression of ordered answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coarse_pp.data.counts import Counts
from coarse_pp.errors import listing
from coarse_pp.families.cumulative import Ordinal, level_counts
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.variables import Observation
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.levels import LevelChances
from coarse_pp.regression.answers.parallel import parallel_check
from coarse_pp.regression.answers.prediction import predict
from coarse_pp.regression.result import RegressionFit
from coarse_pp.results.propagation import Asked


@dataclass(frozen=True, repr=False, eq=False)
class OrdinalFit(RegressionFit):
    """A `Fit` of the ordinal family, whose answers are about its levels."""

    @property
    def family(self) -> Ordinal:
        """The distribution of the true answer."""
        return self.regression.family  # type: ignore[return-value]

    @property
    def levels(self) -> list:
        """Every level, from the lowest to the highest."""
        return list(self.family.levels)

    def predict(
        self,
        data: Any = None,
        kind: str = "probability",
        at: Any = None,
        prob: float = 0.95,
        *,
        given: Any = None,
        groups: str | None = None,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Predict the probability of each level, or another feature of the answer.

        Parameters
        ----------
        data : DataFrame, optional
            The rows to predict for. By default, the fitted table.
        kind : str
            ``"probability"``, of a level; ``"cdf"`` or ``"cumulative"``, of that level or a lower
            one; ``"survival"``, of a higher one; ``"at_least"``, of that level or a higher one;
            ``"mean"``, ``"median"`` or ``"quantile"``, of the levels if they are rising numbers,
            and otherwise of their positions from 1; or ``"linear"``, the predictor without any cut.
        at : optional
            A level, a range such as ``"4|5"``, or a list of those. By default, every level. For a
            quantile, a probability or a list of them.
        prob : float
            The probability that each interval holds.
        given : None
            It does not apply.
        groups, side, intervals, draws, date_order : optional
            As in `RegressionFit.predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed like `data`, and by
            ``level`` unless `at` is a single one.
        """
        asked, question = Asked(prob, side, intervals, draws), self._asked(kind, at, given, None)
        cases = Cases.of(self.regression, data, groups, date_order)
        if question.name == "linear" and cases.designs:  # The intercept is a cut point.
            mean = cases.designs.mean
            mean = replace(mean, matrix=mean.matrix * (np.array(mean.names) != "Intercept"))
            cases = replace(cases, designs=replace(cases.designs, mean=mean))
        return predict(self, question, cases, data, asked)

    def impute(self, draws: int = 1, seed: int | None = None) -> NDArray:
        """Draw each person's true level from the model, inside the row's range.

        Parameters
        ----------
        draws : int
            How many completed tables to draw, each under one draw of the parameters.
        seed : int, optional
            The same seed gives the same levels.

        Returns
        -------
        ndarray
            Levels, shaped (draws, people), as in `RegressionFit.impute`. A row that was left out
            of the fit has NaN if the levels are numbers, and otherwise None.
        """
        places = np.nan_to_num(super().impute(draws, seed), nan=-1).astype(np.intp)
        is_text = any(isinstance(each, str | bool) for each in self.levels)
        return np.array([*self.levels, None], object if is_text else float)[places]

    def shares(self, prob: float = 0.95) -> pd.DataFrame:
        """Estimate each level's share among people with the predictors of the fitted rows.

        Parameters
        ----------
        prob : float
            The probability that each interval holds.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by level.
        """
        return self.average(prob=prob)

    def bounds(self) -> pd.DataFrame:  # type: ignore[override]
        """Bound each level's share of this sample, assuming only that each is in its row's range.

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, by level. They carry no sampling error.
        """
        sets, size = self.dataset.observed, len(self.levels)
        shares = self._weights / self._weights.sum()
        starts, ends = (level_counts(each, size, shares) for each in (sets.lower, sets.upper))
        lower = level_counts(sets.lower, size, shares * sets.is_exact)
        upper = np.clip(np.cumsum(starts - ends) + ends, lower, 1)
        return pd.DataFrame({"lower": lower, "upper": upper}, pd.Index(self.levels, name="level"))

    def proportionality_check(self) -> pd.DataFrame:
        """Test each term against a separate effect at each cut point, as Brant's test does.

        Under the logit link, this checks proportional odds. It takes no group terms, coarse
        predictors or truncation.

        Returns
        -------
        DataFrame
            The score test's chi-squared ``statistic``, its ``df`` and the ``p_value``, by term.
            If there are several terms, the row ``GLOBAL`` tests them together.
        """
        return parallel_check(self)

    def information_lost(self) -> pd.Series:
        """Return the share of each coefficient's information that the ranges took away.

        Returns
        -------
        Series
            As in `RegressionFit.information_lost`, against answers that are single levels. The
            cut points are left out.
        """
        lost = super().information_lost()
        return lost.drop([*self.family.hidden, *self.family.combined], errors="ignore")

    def _question(self, kind: str | None, at: Any, given: Any) -> Any:
        return LevelChances(self.family, kind or "probability", at, given)

    def _observation(self, tensors: list[Any]) -> Observation | None:
        import pymc as pm

        variables, estimates = pm.modelcontext(None).named_vars, self.uncertainty.table["estimate"]
        values = {
            name: variables.get(variable_name(name), each) for name, each in estimates.items()
        }
        for name, cut in self.family.combined.items():
            if name in self._shown.free and name not in values:
                pm.Deterministic(variable_name(name), cut.of(values))
        return super()._observation(tensors)

    def _counts(self) -> dict[str, Counts]:
        sets, people = self.dataset.observed, self.dataset.counts
        is_all = sets.upper - sets.lower == self.family.ceiling
        kinds = {"exact": sets.is_exact, "in a range": ~sets.is_exact & ~is_all, "unknown": is_all}
        return {self.dataset.outcome: {n: float(people[rows].sum()) for n, rows in kinds.items()}}

    def _data_lines(self) -> list[str]:
        return [f"Levels, lowest first: {listing(self.levels, 12)}.", *super()._data_lines()]

    def _description(self) -> list[str]:
        formula, family, extent = super()._description()
        return [formula, f"{family} with the {self.family.link} link", extent]

    def _evidence(self) -> dict[str, Any]:
        # A fit of the same answers as unordered labels has these too.
        sets, order = self.dataset.observed, np.argsort(names := list(map(str, self.levels)))
        mask = (sets.lower[:, None] <= order) & (order <= sets.upper[:, None])
        own = {"labels": np.array(names)[order], "observed sets": mask}
        truncation = super()._evidence()["truncation"]
        return super(RegressionFit, self)._evidence() | own | {"truncation": truncation}

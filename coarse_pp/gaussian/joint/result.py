"""The result of `fit` for the response ``joint(...)``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.counts import Counts
from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError, suggestion
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.terms import term_label
from coarse_pp.gaussian.joint.marginals import OutcomeFit, regressions
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.gaussian.solution import GaussianProblem
from coarse_pp.inference.nuts import Sampling
from coarse_pp.regression.answers.terms import test_table, type_two_tests, wald
from coarse_pp.results.solution import Request


def log_slopes(sample: GaussianSample, family: Univariate) -> Floats:
    """Return what turns each row's log density into that of its values, and not of their logs."""
    cells: Any = sample.observed
    return -np.where(cells.is_exact & family.log_link, cells.lower, 0).sum(axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class JointFit(GaussianFit):
    """A `Fit` of several correlated outcomes to one formula.

    Under the lognormal family, the summary, `mean`, `slopes`, `cov` and `model` describe the
    outcomes' logs. Answers, imputed values and log-likelihoods are in the outcomes' own units.
    """

    dataset: Dataset
    family: Univariate

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        at: ArrayLike | str | None = None,
        *,
        outcome: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Predict each outcome for each row from its predictors, as `RegressionFit.predict` does.

        The index is the row, the outcome and any of several `at`. Name one `outcome` to get a
        table for it alone.
        """
        table = self._of_each("predict", outcome, data, kind, at, **options)
        if outcome is not None:
            return table
        points, count = np.asarray(at), len(self.names)
        has_points = table.index.names[-1] == "at" and points.ndim > 0
        places = np.arange(len(table)).reshape(count, -1, points.size if has_points else 1)
        outcomes, *levels = map(table.index.get_level_values, range(table.index.nlevels))
        own = levels[: len(levels) - has_points]
        rows = pd.MultiIndex.from_arrays(own).to_flat_index() if own[1:] else own[0]
        index = pd.MultiIndex.from_arrays(
            [rows.rename(rows.name or "row"), outcomes, *levels[len(own) :]]
        )
        return table.set_axis(index).iloc[places.swapaxes(0, 1).ravel()]

    def average(
        self,
        kind: str | None = None,
        at: ArrayLike | None = None,
        *,
        outcome: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Describe each outcome, or one, in the population, as `RegressionFit.average` does."""
        return self._of_each("average", outcome, kind, at, **options)

    def contrast(
        self,
        column: str | Mapping[str, Sequence],
        kind: str | None = None,
        at: ArrayLike | None = None,
        *,
        outcome: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Compare a predictor's values in each outcome, as `RegressionFit.contrast` does."""
        return self._of_each("contrast", outcome, column, kind, at, **options)

    def ratios(
        self, kind: str | None = None, *, outcome: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """Give a lognormal fit's coefficients as ratios, as `RegressionFit.ratios` does."""
        return self._of_each("ratios", outcome, kind, **options)

    def test(self) -> pd.DataFrame:
        """Test each term in all the outcomes at once, as `RegressionFit.test` does in one.

        Returns
        -------
        DataFrame
            ``statistic``, ``df`` and ``p_value``, indexed by term. The test is the likelihood
            ratio's under ``"mle"``, and otherwise Wald's.
        """
        design, rows = self.dataset.mean, np.array(self.sample.layout.means)
        factors = {term_label(term): set(term) for term in design.recipe.terms if term}
        names = {term: rows[:, design.terms.get(term, [])].ravel().tolist() for term in factors}
        loss = self._likelihood_ratio if self.method == "mle" else partial(wald, self)
        return test_table(type_two_tests(self.uncertainty, factors, names, cache(loss)))

    def impute(self, draws: int = 1, seed: int | None = None) -> Floats:
        """Draw each person's true values, given all that was seen of every outcome.

        Returns
        -------
        ndarray
            Shaped (draws, people, outcomes). See `GaussianFit.impute`. A row that was left out
            is NaN.
        """
        found, rows = super().impute(draws, seed), self.imputed_rows
        if self.family.log_link:
            # Clipping undoes the rounding that a log and its exponential leave in an exact value.
            cells = self.dataset.observed[(np.cumsum(self._kept) - 1)[rows]]
            found = np.exp(found).clip(cells.lower, cells.upper)
        return np.where(self._kept[rows, None], found, np.nan)

    @cached_property
    def _marginals(self) -> dict[str, OutcomeFit]:
        layout, own = self.sample.layout, regressions(self.dataset, self.family, self.names)
        parts = zip(self.names, layout.means, layout.sds, own, strict=True)
        return {name: OutcomeFit.of(self, [*means, sd], each) for name, means, sd, each in parts}

    def _of_each(self, method: str, outcome: Any, *given: Any, **options: Any) -> pd.DataFrame:
        """Ask a question of one outcome, or stack the answers for all."""
        if outcome is not None and outcome not in self.names:
            raise DataError(f"There is no outcome {outcome!r}. {suggestion(outcome, self.names)}")
        names = self.names if outcome is None else [outcome]
        tables = {name: getattr(self._marginals[name], method)(*given, **options) for name in names}
        if outcome is not None:
            return tables[names[0]]
        stacked = pd.concat(tables, names=["outcome"])
        stacked.attrs = tables[names[0]].attrs | {"outcome": "outcome"}
        return stacked

    def _likelihood_ratio(self, names: frozenset[str]) -> float:
        if not names:
            return 0.0
        fixed = self.fixed | dict.fromkeys(names, 0.0)
        request = Request(fixed, {}, "mle", Sampling(4, 1, 1, 0, False))
        try:
            top = GaussianProblem(self.sample, request, None).guide().mode.value
        except (NoEstimateError, ConvergenceError):
            return np.nan
        top += float(self.sample.weights @ log_slopes(self.sample, self.family))
        return 2 * (self.loglik - top)

    @property
    def _origins(self) -> dict[str, str]:
        return self.dataset.origins

    def _counts(self) -> dict[str, Counts]:
        return {name: each._counts()[name] for name, each in self._marginals.items()}

    def _description(self) -> list[str]:
        return [self.dataset.formula, f"{self.family.name} family", self.dataset.extent]

    def _evidence(self) -> dict[str, Any]:
        return super()._evidence() | {"observed sets": np.asarray(self.dataset.observed)}

    def _log_masses(self, sample: GaussianSample, draws: Floats) -> Floats:
        return super()._log_masses(sample, draws) + log_slopes(sample, self.family)

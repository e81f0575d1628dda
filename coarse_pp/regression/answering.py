"""The questions that every fit of a formula answers, whether its outcome is a number or a label."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, choice
from coarse_pp.families.family import Family
from coarse_pp.regression.answers.averages import SCALES, Averages, contrasted, read_settings
from coarse_pp.regression.answers.completion import impute_predictors
from coarse_pp.regression.answers.held_out import score
from coarse_pp.regression.answers.question import Question
from coarse_pp.regression.answers.ratios import ratios
from coarse_pp.regression.answers.terms import term_tests
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.tilts.pieces import cutter
from coarse_pp.regression.tilts.sensitivity import CoarseningSensitivity, coarsening_sensitivity
from coarse_pp.results.propagation import Asked


@dataclass(frozen=True, repr=False, eq=False)
class AnsweringFit[F: Family](FormulaFit[F]):
    """A `Fit` of a formula, with averages, contrasts, ratios and tests."""

    def average(
        self,
        kind: str | None = None,
        at: ArrayLike | None = None,
        *,
        by: str | Sequence[str] | None = None,
        setting: Mapping[str, Any] | None = None,
        data: Any = None,
        cause: Any = None,
        given: float | None = None,
        groups: str | None = None,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Describe the whole population that the rows make up (standardisation, g-computation).

        A median is that of the population, and not the mean of the rows' medians.

        Parameters
        ----------
        kind, at, given : optional
            As in `predict`, but with no column for `at` or `given`. The default is the mean, or
            each label's probability. ``"gini"`` is the Gini coefficient.
        cause : optional
            With competing causes, as in `CompetingFit.predict`.
        by : str or list of str, optional
            Columns whose values split the rows. For one that the formula does not use, pass `data`.
        setting : dict, optional
            Values to give a column in every row, such as ``{"arm": ["a", "b"]}``.
        data : DataFrame, optional
            The rows, with the fit's column of weights if it had one. By default, the fitted rows.
        groups : {"average", "zero"}, optional
            Group effects are integrated out, unless `by` or `setting` names their column.
        prob, side, intervals, draws, date_order : optional
            As in `predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by the values of `by`,
            `setting` and a list `at`.
        """
        asked, question = Asked(prob, side, intervals, draws), self._asked(kind, at, given, cause)
        settings = read_settings(self, setting)
        return Averages.of(self, question, by, settings, data, groups, date_order).table(asked)

    def contrast(
        self,
        column: str | Mapping[str, Sequence],
        kind: str | None = None,
        at: ArrayLike | None = None,
        *,
        scale: str = "difference",
        by: str | Sequence[str] | None = None,
        setting: Mapping[str, Any] | None = None,
        data: Any = None,
        cause: Any = None,
        given: float | None = None,
        groups: str | None = None,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Compare the population with a column at each value against that with it at the first.

        Parameters
        ----------
        column : str or dict
            A factor, such as ``"arm"``, or a column with values, such as ``{"age": (50, 60)}``.
        kind, at, cause : optional
            As in `average`.
        scale : {"difference", "ratio"}
            How the two averages are compared.
        by, setting, data, given, groups, prob, side, intervals, draws, date_order : optional
            As in `average`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by the values of `by`,
            `setting`, the column (apart from the first) and a list `at`.
        """
        asked, question = Asked(prob, side, intervals, draws), self._asked(kind, at, given, cause)
        compare, ends = SCALES[choice("scale", scale, SCALES)]
        settings = contrasted(self, column, read_settings(self, setting))
        averages = Averages.of(self, question, by, settings, data, groups, date_order)
        return averages.table(asked, compare, ends)

    def ratios(
        self,
        kind: str | None = None,
        *,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Turn the coefficients into hazard ratios, time ratios, odds ratios or ratios of means.

        Parameters
        ----------
        kind : {"hazard", "time", "odds", "mean", "rate"}, optional
            One that the family has. ``fit.family.ratios`` lists them, the default first.
        prob, side, intervals, draws : optional
            As in `predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed as the summary. With
            group effects, the ratios hold within a group.
        """
        return ratios(self, kind, Asked(prob, side, intervals, draws))

    def test(self) -> pd.DataFrame:
        """Test whether each term matters, given the others (a type II analysis of deviance).

        The test is the likelihood ratio for ``"mle"``, and otherwise Wald's. Under a survey design
        it is Wald's F test, with the design's degrees of freedom.

        Returns
        -------
        DataFrame
            The chi-squared ``statistic``, its ``df`` and the ``p_value``, indexed by term.
        """
        return term_tests(self)

    def score(self, data: Any, *, by_row: bool = False, **reading: Any) -> Any:
        """Measure how well the fit predicts held-out rows. Higher is better.

        Parameters
        ----------
        data : DataFrame
            Rows with the predictors and the response.
        by_row : bool
            Whether to return each row's score.
        **reading
            Options of `fit` for reading the response, such as ``truncation=``, if they differ.

        Returns
        -------
        float or Series
            The log of the probability of a row's set, or of the density of an exact value,
            averaged over the people. Rows with a missing value are left out.
        """
        return score(self, data, by_row, reading)

    def coarsening_sensitivity(
        self,
        of: str | Sequence[str] | Callable[[Any], pd.DataFrame] | None = None,
        tilts: ArrayLike | None = None,
        *,
        where: Mapping[str, Any] | ArrayLike | None = None,
        column: str | None = None,
        label: Any = None,
        null: float | None = None,
        prob: float = 0.95,
    ) -> CoarseningSensitivity:
        """Show how far estimates move if the coarsening was not at random, and where they tip.

        The model is fitted again as if the highest value in each coarse set had been ``exp(tilt)``
        times as likely to be reported as that set as the lowest. So a positive tilt moves the true
        values up inside their sets, and no tilt gives the fit itself.

        Parameters
        ----------
        of : str, list of str or callable, optional
            Rows of the summary, or a function from a fit to a table of answers, such as
            ``lambda fit: fit.contrast("arm", "survival", at=365)``. By default, every row, and
            the ``sample mean`` of the true values if every set is bounded.
        tilts : sequence of float, optional
            By default from -8 to 8. A tilt of 1,000 puts the values at the ends of their sets.
        where : dict or array of bool, optional
            The rows to tilt, such as ``{"arm": "treated"}``. By default, all.
        column : str, optional
            A coarse predictor to tilt. By default, the outcome, unless all its values are exact.
        label : optional
            For a fit of labels, the one that a positive tilt favours in each set that holds it.
        null : float, optional
            The value that stands for no effect. By default 1 for a ratio, and otherwise 0.
        prob : float
            The probability that each interval of the summary holds.

        Returns
        -------
        CoarseningSensitivity
            A ``table`` by quantity and tilt, and the ``tipping_points``: the tilt at which each
            interval reaches `null`.
        """
        return coarsening_sensitivity(
            self, cutter(self.regression, label, column), of, tilts, where, null, prob
        )

    def impute_predictors(self, draws: int = 1, seed: int | None = None) -> dict[str, Floats]:
        """Draw each person's coarse predictors inside their intervals, given the outcome too.

        Parameters
        ----------
        draws : int
            How many completed tables to draw, each under one draw of the parameters.
        seed : int, optional
            With the same `draws` and `seed`, ``impute`` gives the outcomes that go with them.

        Returns
        -------
        dict
            For each column of ``coarse=``, an array shaped (draws, people), as in ``impute``.
        """
        return impute_predictors(self, draws, seed)

    def _asked(self, kind: str | None, at: Any, given: Any, cause: Any) -> Question:
        """Read what is asked, of a fit that has no competing causes."""
        if cause is not None or str(kind).lower() == "incidence":
            raise DataError(
                "cause= and kind='incidence' need a fit with competing causes, such as that of "
                "surv(time, event, cause=mode)."
            )
        return self._question(kind, at, given)

    @abstractmethod
    def _question(self, kind: str | None, at: Any, given: Any) -> Question:
        """Read what is asked."""

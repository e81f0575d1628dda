"""`curves`: from a formula and a table to a curve for each group."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.causes import Failures
from coarse_pp.data.delays import refuse_delays
from coarse_pp.errors import DataError, warn
from coarse_pp.formula.design import STRATUM
from coarse_pp.formula.label_sets import response_column
from coarse_pp.formula.reader import Reader
from coarse_pp.formula.right_side import RightSide
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.syntax import Expression, quote
from coarse_pp.formula.table import (
    LIKE_A_NUMBER,
    Table,
    as_frame,
    check_text_factor,
    is_categorical,
    refuse_rounded_labels,
)
from coarse_pp.formula.transforms import BasisColumns, Categories, Evaluator
from coarse_pp.formula.truncation import End
from coarse_pp.nonparametric.competing import with_causes
from coarse_pp.nonparametric.log_rank import Strata
from coarse_pp.nonparametric.result import Curves, estimate_curves
from coarse_pp.nonparametric.sample import CurveSample
from coarse_pp.progress import shows_progress


@shows_progress
def curves(
    formula: str,
    data: Any,
    *,
    weights: str | ArrayLike | None = None,
    survey: Survey | None = None,
    cluster: str | Sequence[str] | None = None,
    truncation: tuple[End, End] | None = None,
    gaps: str | None = None,
    nondetect: str | float | None = None,
    missing: str | Iterable[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Curves:
    """Estimate the distribution of an outcome in each group, with no family assumed.

    Right-censored values get the Kaplan-Meier estimate, left-censored ones (nondetects) its mirror
    image, and any other intervals Turnbull's estimate.

    Parameters
    ----------
    formula : str
        Any numeric response of `fit`, and the columns that make the groups, such as
        ``"surv(time, event) ~ arm + sex"``. Each combination of their values is a group, numbers
        included. ``~ 1`` gives one curve. ``~ arm + strata(centre)`` gives a curve for each arm,
        and stratifies the test. With no other term, the strata are the groups.
    data : DataFrame
        A pandas or Polars frame. Rows with missing values are left out, with a warning.
    weights, survey, cluster, truncation : optional
        As in `fit`. For late entry (left truncation), pass ``truncation=("entry", None)``.
    gaps, nondetect, missing, decimal, date_order : optional
        How text is read, as in `fit`.

    Returns
    -------
    Curves
        With ``survival``, ``cdf``, ``quantile``, ``mean``, ``contrast``, ``at_risk``, ``test`` and
        ``report``. If the response has ``cause=``, it is a `CompetingCurves`, which also has
        ``incidence``.

    Raises
    ------
    DataError
        If a row, the formula or an option cannot be used, or there are over 1,000 groups.
    NoEstimateError
        If a group's truncation windows overlap too little.

    Warns
    -----
    FitWarning
        For each entry of the result's ``problems``.

    Examples
    --------
    >>> data = {"time": [1, 2, 3, 4, 5], "died": [1, 0, 1, 1, 0]}
    >>> cp.curves("surv(time, died) ~ 1", data).quantile(0.5)["estimate"].tolist()
    [4.0]
    """
    if response_column(formula) is not None:
        raise DataError("Curves need a numeric outcome. For sets of labels, use cp.npmle.")
    reader = Reader(
        formula,
        as_frame(data),
        weights=weights,
        survey=Survey.of(survey, cluster),
        truncation=truncation,
        gaps=gaps,
        nondetect=nondetect,
        missing=missing,
        decimal=decimal,
        date_order=date_order,
    )
    if reader.right.group_terms or reader.right.recipes[0].offsets:
        raise DataError(
            "Curves take no offsets or group terms. List the columns that make the groups, as in "
            "~ arm + sex, and pass cluster= for rows that are alike."
        )
    if reader.response.form == "heaped":
        raise DataError(
            "A curve of no set form would follow the heaps, so they cannot be told from it. Use "
            "cp.fit, with a flexible family such as 'spline_hazard'."
        )
    rows = reader.screen(reader.frame, is_labelled=isinstance(data, pd.DataFrame))
    reader.refuse_stray_flags(reader.source, rows)
    notes = rows.screening.notes(reader.frame.index)
    reader.response.refuse_blank_events(rows.table)
    rows, screening = rows.complete(), rows.screening
    table = rows.table.weighted(screening.weights)
    observed, window, _ = reader.observe(rows._replace(table=table))
    refuse_delays(observed, "cp.curves")
    sample = CurveSample.of(observed, window, screening.weights, screening.design)
    _refuse_misspellings(reader, table)
    (keys, strata), outcome = _groups_and_strata(reader.right, table), reader.response.outcome
    found = estimate_curves(
        formula, outcome, sample, keys, notes + reader.notes, reader.frame.index, strata
    )
    if isinstance(observed, Failures):
        found = with_causes(found, observed)
    for problem in found.problems:
        warn(problem)
    return found


def _refuse_misspellings(reader: Reader, table: Table) -> None:
    """Check the words that name groups, as `fit` does. Numbers may be typed as text here."""
    for name in filter(None, (factor.column for factor in reader.right.recipes[0].factors)):
        if is_categorical(column := table.columns[name]) and not is_categorical(reader.frame[name]):
            levels = column.cat.categories
            words = column.cat.remove_categories(levels[levels.str.fullmatch(LIKE_A_NUMBER)])
            check_text_factor(words, f"C({quote(name)})")


def _groups_and_strata(right: RightSide, table: Table) -> tuple[pd.DataFrame, Strata | None]:
    """Return the columns that name the groups, and any strata within which they are compared."""
    keys = _keys(right.recipes[0].factors, table)
    if STRATUM not in right.names:
        return keys, None
    parts = right.recipes[-1].offsets[0].tree.args  # type: ignore[attr-defined]
    within = _keys(map(Expression.of, parts), table)
    if not len(keys.columns):
        return within, None
    names = list(within.columns)
    return keys, Strata(names, within.groupby(names, observed=True).ngroup().to_numpy(np.intp))


def _keys(factors: Iterable[Expression], table: Table) -> pd.DataFrame:
    """Evaluate some factors of the right side, whose values split the rows."""
    columns, evaluator = {}, Evaluator(table)
    for factor in factors:
        value, name, order = evaluator.value(factor.tree), factor.label, None
        if isinstance(value, Categories):
            name = Expression.of(factor.tree.args[0]).label if factor.tree.args else name  # type: ignore[attr-defined]
            value, order = value.values, value.levels
        if isinstance(value, BasisColumns) or not isinstance(value, pd.Series | np.ndarray):
            raise DataError(f"{factor.label} does not split the rows into groups.")
        if value.dtype.kind == "f":
            evaluator.finite(np.asarray(value), factor.tree)
        levels = pd.Categorical(value)
        refuse_rounded_labels(name, levels.categories)
        if isinstance(order, list | tuple):
            first = [each for each in dict.fromkeys(order) if each in levels.categories]
            levels = levels.reorder_categories([*first, *levels.categories.drop(first)])
        columns[name] = levels
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))

"""`fit_each`: from a formula and a table to a fit for each of its groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.categories import trimmed_index
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, choice, suggestion, warn
from coarse_pp.fitting.each.attempts import Runner, raise_common_mistake
from coarse_pp.fitting.each.grouping import Split
from coarse_pp.fitting.each.result import Fits
from coarse_pp.fitting.each.settling import Settled
from coarse_pp.fitting.fit import fit
from coarse_pp.formula.coarse_columns import CoarseColumns
from coarse_pp.formula.screening import weight_of_each_row
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.table import Table, as_frame, with_columns
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.nuts import Sampling
from coarse_pp.progress import shows_progress
from coarse_pp.regression.distributed.result import is_dask


@shows_progress
def fit_each(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    n_jobs: int | None = None,
    progressbar: bool = True,
    **options: Any,
) -> Fits:
    """Fit one formula separately to each analyte, well, site or other group of rows.

    A group that has no estimate, or a row that cannot be read, is listed in the result's
    ``failures``, and stops nothing.

    Parameters
    ----------
    formula : str
        As in `fit`. A dot leaves out the columns of `by`.
    data : DataFrame
        A pandas or Polars frame. Its decimal mark, order of dates and labels hold for every group.
    by : str or list of str
        The column, or columns, that name each row's group.
    n_jobs : int, optional
        How many processes share the fits and their answers, or -1 for one on each core.
    progressbar : bool
        Whether a terminal shows the progress.
    **options
        Those of `fit`, such as ``family="lognormal", method="mle"``. Under a survey design each
        group is a domain (a subpopulation) of the whole design.

    Returns
    -------
    Fits
        A mapping from each group to its fit, with stacked tables and one report.

    Raises
    ------
    DataError
        If the formula or an option cannot be used, or if every group is refused.

    Warns
    -----
    FitWarning
        Once, if a group has no estimate, or the result lists any ``problems``.
    """
    if is_dask(data):
        raise DataError("fit_each needs the table in memory. Pass data.compute().")
    source, options = as_frame(data), _checked(options, is_parallel=n_jobs not in (None, 1))
    split = Split.of(source, by)
    typed = {name: options[name] for name in ("gaps", "nondetect", "missing", "decimal")}
    columns = CoarseColumns.read(options["coarse"], formula, source, **typed)
    notes, table = split.notes, Settled(formula, columns.table, split, options)
    table.frame = columns.restored(table.frame, source)
    task = _Tasks(formula, table, is_labelled=isinstance(data, pd.DataFrame))
    runner = Runner(n_jobs)
    slips = split.slips(source)
    tasks = (partial(_refuse, slips[k]) if k in slips else task(v) for k, v in split.rows.items())
    attempts = runner(tasks, len(split.rows))
    raise_common_mistake(attempts)
    for each in attempts:
        if table.bands and each.result:  # Held-out rows must have their gaps closed alike.
            each.result.dataset.reading["bands"] = table.bands
    by_group = dict(zip(split.rows, attempts, strict=True))
    fits = Fits(formula, split, by_group, notes, runner, options["seed"])
    if warning := fits._warning():
        warn(warning)
    return fits


def _checked(given: dict[str, Any], is_parallel: bool) -> dict[str, Any]:
    """Check what needs no table, and return every option of `fit`."""
    defaults = {n: p.default for n, p in signature(fit).parameters.items() if p.default != p.empty}
    for name in given.keys() - defaults:
        raise TypeError(f"fit_each has no option {name!r}. {suggestion(name, defaults)}")
    options = defaults | given
    choice("method", options["method"], METHODS)
    sampling = Sampling(*map(options.get, ["draws", "chains", "cores", "seed"]))  # type: ignore[arg-type]
    return options | {
        "survey": Survey.of(options["survey"], options["cluster"]),
        "cluster": None,
        "seed": sampling.seed,
        "cores": options["cores"] or (1 if is_parallel else None),
        "progressbar": False,
    }


class _Tasks:
    """Makes the task that fits some rows. It holds only what it needs, since it may be sent off."""

    def __init__(self, formula: str, table: Settled, is_labelled: bool) -> None:
        self.formula, self.table, self.survey = formula, table, table.options["survey"]
        whole = Table({}, table.frame.index)
        self.weights, self.shares = (
            given
            if isinstance(given, str | None)
            else weight_of_each_row(given, whole, is_labelled)
            for given in (table.options["weights"], self.survey and self.survey.weights)
        )
        self.is_domain = bool(self.survey) and not _has_own_strata(table, self.survey)

    def __call__(self, rows: Indices) -> Callable:
        try:
            frame = self.table.rows(rows)
        except DataError as error:
            return partial(_refuse, str(error))
        weights, shares = (
            each[rows] if isinstance(each, np.ndarray) else each
            for each in (self.weights, self.shares)
        )
        survey = self.survey and replace(self.survey, weights=shares)
        options: dict[str, Any] = self.table.options | {"weights": weights, "survey": survey}
        if not self.is_domain:
            return partial(fit, self.formula, frame, **options)
        named = [*survey.columns, *([weights] if isinstance(weights, str) else [])]
        design, reader = self.table.frame[[*{*named}]], self.table.reader
        typed = [reader.text, *reader.response.remarks] if reader else []
        return partial(_fit_domain, self.formula, frame, rows, design, typed, self.weights, options)


def _refuse(reason: str) -> None:
    raise DataError(reason)


def _has_own_strata(table: Settled, survey: Survey) -> bool:
    """Tell whether each stratum lies within one group, so that no other row bears on its errors."""
    if not survey.strata:
        return False
    groups = np.full(len(table.frame), -1)
    for number, rows in enumerate(table.split.rows.values()):
        groups[rows] = number
    strata = Split.of(table.frame, survey.strata).rows.values()
    return all(np.ptp(groups[rows]) == 0 for rows in strata)


def _fit_domain(
    formula: str,
    own: pd.DataFrame,
    rows: Indices,
    design: pd.DataFrame,
    typed: list,
    weights: Any,
    options: dict[str, Any],
) -> Any:
    """Fit a group's `own` rows, followed by the others with a sampling weight of 0.

    Those keep only their place in the `design`. Their `typed` cells are blank and the rest are
    copies, so that a cell which cannot be read stops no group but its own.
    """
    order = np.r_[rows, np.setdiff1d(np.arange(len(design)), rows)]
    survey, inside = options["survey"], np.arange(len(order)) < len(rows)
    design = design.iloc[order]
    frame = own.iloc[np.where(inside, np.arange(len(order)), 0)].set_axis(design.index)
    texts = [name for name in typed if name and frame[name].dtype.kind == "O"]
    columns = {name: frame[name].where(inside) for name in texts} | dict(design.items())
    if isinstance(name := survey.weights, str):
        columns[name] = frame[name].where(inside, 0)
    else:
        shares = np.zeros(len(order))
        shares[inside] = 1 if survey.weights is None else survey.weights
        survey = replace(survey, weights=shares)
    frame = with_columns(frame, columns)
    frame.attrs = own.attrs
    weights = weights[order] if isinstance(weights, np.ndarray) else weights
    found: Any = fit(formula, frame, **options | {"survey": survey, "weights": weights})
    # The design remembers the other clusters, and the fit's rows are the group's alone.
    kept, labels = found.dataset.kept[inside], trimmed_index(own.index)
    dataset = replace(found.dataset, kept=kept, labels=labels)
    return replace(found, regression=replace(found.regression, dataset=dataset))

"""The sections of a mixture."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.mixtures.family.result import FamilyMixtureFit
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.report import plots
from coarse_pp.report.formatting import WIDE, format_answer, format_number, picture
from coarse_pp.report.kinds.gaussian import observed_boxes
from coarse_pp.report.sections import Contents, Finding, Section, contents_of

MOST_OUTCOMES, MOST_COMPONENTS, MOST_ROWS = 6, 5, 20
SHARES = [0.05, 0.5, 0.95]
# A person with at least this probability of one component is clearly its member.
CLEAR = 0.9


@contents_of.register
def _contents(fit: MixtureFit) -> Contents:
    names, family = fit._outcomes, fit._margin(0).family
    images = [
        (name, picture(partial(plots.mixture, fit, name), WIDE, 2.6))
        for name in names[:MOST_OUTCOMES]
    ]
    cells, weights, _ = fit.observed.merged(fit.row_weights)
    is_family = isinstance(fit, FamilyMixtureFit)
    model = {
        "family": family,
        "is_family": is_family,
        "is_truncated": getattr(fit, "window", None) is not None,
    }
    return Contents(
        results=[
            Section("mixture/reading", model),
            Section("mixture/density", model | {"images": images}),
            *([_cutoffs(fit)] if fit.layout.dimension == 1 else []),
            _memberships(fit.memberships(cells[weights > 0]), weights[weights > 0]),
            *([_outliers(fit)] if fit.outliers.any() else []),
            *([] if fit.selection is None else [_candidates(fit.selection)]),
        ],
        setup=[observed_boxes(fit._counts())],
        closing=[Section("mixture/assumptions", model)],
        secondary=list(fit.layout.limits),
    )


def _cutoffs(fit: MixtureFit) -> Section:
    def spelled(table: pd.DataFrame) -> list[list[str]]:
        return [format_answer(*row) for row in table[["estimate", "lower", "upper"]].to_numpy()]

    shown, crossings = range(min(fit.layout.components, MOST_COMPONENTS)), []
    for first in shown[:-1]:
        with suppress(NoEstimateError):
            crossings.append((first, *spelled(fit.crossing(first))))
    values = {
        "shares": SHARES,
        "quantiles": [spelled(fit.quantile(SHARES, at)) for at in shown],
        "crossings": crossings,
        "ecoff": None,
    }
    if fit._mixed.base.is_positive and len(shown) > 1:
        with suppress(DataError):  # The rows are not dilutions.
            values["ecoff"] = fit.ecoff()[["estimate", "lower", "upper"]].iloc[0].tolist()
    return Section("mixture/cutoffs", values)


def _memberships(chances: np.ndarray, weights: np.ndarray) -> Section:
    shares, is_clear = weights / weights.sum(), chances >= CLEAR
    is_likeliest = chances.argmax(axis=1)[:, None] == np.arange(chances.shape[1])
    table = (shares @ np.array([chances, is_likeliest, is_clear])).T
    clear, question = shares @ is_clear.any(axis=1), "Can people be told apart by component?"
    answer = f"{clear:.0%} of them belong to one component with a chance of {CLEAR:.0%} or more."
    finding = Finding(question, "passed" if clear >= 0.5 else "note", answer)
    values = {"table": table, "threshold": CLEAR}
    return Section("mixture/memberships", values, finding if len(table) > 1 else None)


def _outliers(fit: MixtureFit) -> Section:
    rows = np.flatnonzero(fit.outliers)
    shown = np.asarray(fit.observed[rows[:MOST_ROWS]])
    cells = [", ".join(_spell(*ends) for ends in cell) for cell in shown]
    answer = f"No: {len(rows):,} of {len(fit.outliers):,} rows were set aside as outliers."
    finding = Finding("Does the mixture describe every row?", "note", answer)
    values = {"rows": list(zip(rows, cells, strict=False)), "count": len(rows)}
    return Section("mixture/outliers", values, finding)


def _spell(lower: float, upper: float) -> str:
    ends = [f"{end:.10g}".replace("inf", "∞").replace("-", "−") for end in (lower, upper)]
    return ends[0] if lower == upper else " to ".join(ends)


def _candidates(selection: pd.DataFrame) -> Section:
    def spell(value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, float):
            return format_number(value, 1 if abs(value) >= 10 else np.nan)
        return value

    table = selection.reset_index(drop=selection.index.name is None)
    return Section("mixture/candidates", {"table": table.map(spell)})

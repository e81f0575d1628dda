"""The sections of a mixture of Gaussians."""

from functools import partial

import numpy as np
import pandas as pd

from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.report import plots
from coarse_pp.report.formatting import WIDE, format_number, picture
from coarse_pp.report.kinds.gaussian import observed_boxes
from coarse_pp.report.sections import Contents, Finding, Section, contents_of

MOST_OUTCOMES, MOST_ROWS = 6, 20
# A person with at least this probability of one component is clearly its member.
CLEAR = 0.9


@contents_of.register
def _contents(fit: MixtureFit) -> Contents:
    names = fit.layout.parts[0].outcomes
    images = [
        (name, picture(partial(plots.mixture, fit, name), WIDE, 2.6))
        for name in names[:MOST_OUTCOMES]
    ]
    cells, weights, _ = fit.observed.merged(fit.row_weights)
    return Contents(
        results=[
            Section("mixture/reading"),
            Section("mixture/density", {"images": images}),
            _memberships(fit.memberships(cells[weights > 0]), weights[weights > 0]),
            *([_outliers(fit)] if fit.outliers.any() else []),
            *([] if fit.selection is None else [_candidates(fit.selection)]),
        ],
        setup=[observed_boxes(fit._counts())],
        closing=[Section("mixture/assumptions")],
    )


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

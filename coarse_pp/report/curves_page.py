"""The report on a result of `cp.curves`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from coarse_pp.data.files import atomic_write
from coarse_pp.errors import DataError, NoEstimateError, listing
from coarse_pp.nonparametric.competing import CompetingCurves
from coarse_pp.nonparametric.curve import USUAL_SCORES
from coarse_pp.nonparametric.result import Curves
from coarse_pp.nonparametric.sample import Estimator
from coarse_pp.report.formatting import WIDE, format_value, picture
from coarse_pp.report.page import _TEMPLATES
from coarse_pp.report.plots.incidence import incidence
from coarse_pp.report.plots.style import COLOURS
from coarse_pp.report.plots.survival import survival
from coarse_pp.report.requested import requested
from coarse_pp.results.propagation import COLUMNS
from coarse_pp.results.row_names import RowNames


def write_report(curves: Curves, path: str | os.PathLike[str], contrasts: Any = None) -> None:
    """Write the report. An earlier file at ``path`` survives any failure."""
    with atomic_write(path) as scratch:
        scratch.write_text(render_report(curves, contrasts), encoding="utf-8")


def render_report(curves: Curves, contrasts: Any = None) -> str:
    """Return the report's HTML."""
    asked = requested(curves, _tables(contrasts), None, None)  # type: ignore[arg-type]
    test, no_test = None, None
    try:
        test = curves.test() if len(curves.groups) > 1 else None
    except (DataError, NoEstimateError) as error:
        no_test = str(error)
    labels, is_few = curves._labels, len(curves.groups) <= len(COLOURS)
    is_file = labels.name == "row" and labels.dtype.kind == "i"
    upto, at = curves._followed_to, _landmarks(curves)
    means = pd.DataFrame([each.mean(upto, USUAL_SCORES) for each in curves._curves], None, COLUMNS)
    shares = curves.survival(at).to_dict("records")
    groups = [
        {
            "name": name,
            "counts": counts,
            "median": median,
            "mean": mean,
            "shares": shares[place * len(at) : (place + 1) * len(at)],
        }
        for place, (name, counts, median, mean) in enumerate(
            zip(
                curves._names,
                curves.summary().to_numpy()[:, :2],
                curves.quantile(0.5).to_dict("records"),
                means.to_dict("records"),
                strict=True,
            )
        )
    ]
    is_flipped = curves._estimator is Estimator.FLIPPED
    height = 3.4 + 0.17 * len(groups) * (is_few and not is_flipped)
    return _TEMPLATES.get_template("curves.html").render(
        curves=curves,
        kind=curves._estimator.name,
        data_lines=curves._data_lines(),
        asked=asked,
        groups=groups,
        is_few=is_few,
        has_design=curves._sample.design is not None,
        has_nondetects=curves._sample.has_nondetects,
        condition=curves._condition,
        is_truncated=curves._sample.is_truncated,
        floor=curves._sample.floor,
        upto=upto if upto < np.inf else None,
        at=at,
        test=test,
        no_test=no_test,
        strata=curves._strata and listing(curves._strata.names),
        causes=_causes(curves, at) if isinstance(curves, CompetingCurves) else [],
        image=picture(partial(survival, curves), WIDE, height),
        row_names=RowNames(labels, labels if is_file else pd.RangeIndex(len(labels))),
        is_file=is_file,
        version=version("coarse_pp"),
    )


def _tables(given: Any) -> Any:
    """Check that ``contrasts=`` holds only tables, and name a contrast's reference group.

    The name goes in each row, since the sentence for a fit's contrast says that it is adjusted.
    """
    if given is None or isinstance(given, list | tuple):
        return [_tables(each) for each in given or ()]
    if isinstance(given, Mapping):
        return [{str(title): _tables(each)} for title, each in given.items()]
    if not isinstance(given, pd.DataFrame | pd.Series):
        raise DataError(
            "contrasts= takes tables of results, as in {'RMST': curves.mean(upto=5)} or "
            f"curves.contrast('arm', 'survival', at=5), not {type(given).__name__}."
        )
    name, reference = given.attrs.get("compared", (None, None))
    if name is None or name not in given.index.names:
        return given
    table = given.rename(index=lambda each: f"{format_value(each)} against {reference}", level=name)
    table.attrs = {key: each for key, each in given.attrs.items() if key != "compared"}
    return table


def _causes(curves: CompetingCurves, at: list[float]) -> list[dict[str, Any]]:
    """Tabulate, plot and test each cause's incidence."""
    found = []
    for cause in curves.causes:
        shares, tests = curves.incidence(at, cause).to_dict("records"), []
        for kind in ("hazard", "incidence") if len(curves.groups) > 1 else ():
            with suppress(DataError, NoEstimateError):
                tests.append(curves.test(cause, kind).sentence)
        is_few = len(curves.groups) <= len(COLOURS)
        found.append(
            {
                "name": cause,
                "shares": [
                    shares[start : start + len(at)] for start in range(0, len(shares), len(at))
                ],
                "tests": tests,
                "image": picture(partial(incidence, curves, cause=cause), WIDE, 2.8)
                if is_few
                else None,
            }
        )
    return found


def _landmarks(curves: Curves) -> list[float]:
    """Choose up to four round values, spread over the bulk of the data."""
    ends = np.asarray(curves._sample.observed).ravel()
    weights = np.repeat(curves._sample.weights, 2)[np.isfinite(ends)]
    ends = ends[np.isfinite(ends)]
    low, high = np.quantile(ends, [0.05, 0.95], weights=weights, method="inverted_cdf")
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [float(each) for each in ticks if low < each < high][:4] or [float(low)]

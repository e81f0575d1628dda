"""One self-contained HTML page about a fit. Its words are in the templates, a file a section."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

import coarse_pp.report.kinds  # noqa: F401 (each kind of fit registers its sections)
from coarse_pp.data.files import atomic_write
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.report import shared
from coarse_pp.report.coarse_predictors import coarse_predictors
from coarse_pp.report.formatting import format_number, format_parameter, format_value
from coarse_pp.report.lazy_jax import jax_unloaded
from coarse_pp.report.plots.effects import outcome_words
from coarse_pp.report.quick_checks import QuickChecks
from coarse_pp.report.requested import requested
from coarse_pp.report.sections import Section, contents_of
from coarse_pp.report.template_cache import template_cache
from coarse_pp.results.fit import Fit
from coarse_pp.results.row_names import RowNames

MOST_NOTEBOOK_ROWS = 60
_PACKAGES = ["coarse_pp", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy"]


@pass_context
def _without_labels(context: Context, value: object) -> object:
    """Filter all the text that a page prints, apart from `Markup`, which is known to be safe."""
    rename = context.get("row_names")
    return rename(value) if rename and type(value) is str else value


_TEMPLATES = Environment(
    loader=PackageLoader("coarse_pp.report"),
    bytecode_cache=template_cache(Path(__file__)),
    autoescape=True,
    finalize=_without_labels,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(number=format_number, value=format_value, amount="{:,.10g}".format)
_TEMPLATES.globals.update(format_parameter=format_parameter, outcome_words=outcome_words)


def write_report(fit: Fit, path: str | os.PathLike[str], contrasts: Any = None) -> None:
    """Write the report on a fit. An earlier file at ``path`` survives any failure."""
    with atomic_write(path) as scratch, jax_unloaded(fit.uncertainty.log_prior is not None):
        scratch.write_text(render_report(fit, contrasts), encoding="utf-8")


def render_report(fit: Fit, contrasts: Any = None) -> str:
    """Return the report's HTML."""
    labels = fit.dataset.labels if isinstance(fit, FormulaFit | JointFit) else None
    labels = fit.row_labels if isinstance(fit, MixtureFit) else labels
    # A file's rows are labelled by their place in it, which is how its reader knows them.
    is_file = labels is not None and labels.name == "row" and labels.dtype.kind == "i"
    numbers = labels if labels is None or is_file else pd.RangeIndex(len(labels))
    asked = requested(fit, contrasts, labels, numbers)  # first, so that a refusal is quick
    own, checks = contents_of(fit), QuickChecks(fit)
    sections = [
        *own.opening,
        *asked,
        Section("verdict"),
        *own.overview,
        shared.estimates(fit, own.ratios),
        *own.results,
        *own.setup,
        *coarse_predictors(fit),
        Section("priors"),
        shared.diagnostics(fit, own.remarks),
        shared.posterior(fit),
        *own.checks,
        shared.loo(checks, numbers),
        shared.sensitivity(checks, own.secondary),
        *own.closing,
    ]
    return _TEMPLATES.get_template("page.html").render(
        fit=fit,
        heading=fit._heading().rpartition("\n"),
        data_lines=fit._data_lines(),
        sections=sections,
        design=shared.design_of(fit),
        interval_kind=shared.interval_kind(fit),
        row_names=None if labels is None else RowNames(labels, numbers),
        is_file=is_file,
        versions={"Python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
    )


def notebook_html(fit: Fit) -> str:
    """Return the summary and the problems as a fragment for Jupyter. It runs no further check."""
    return _TEMPLATES.get_template("notebook.html").render(
        fit=fit,
        heading=fit._heading().rpartition("\n"),
        data_lines=fit._data_lines(),
        rows=shared.estimates(fit, []).values["rows"],
        most=MOST_NOTEBOOK_ROWS,
        interval_kind=shared.interval_kind(fit),
    )

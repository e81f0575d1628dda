"""The sections of a regression on a Dask DataFrame, none of which needs the rows."""

from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.findings import findings, tests
from coarse_pp.report.kinds.regression import table_finding
from coarse_pp.report.sections import Contents, Finding, Section, contents_of

# The kinds of fit that have words of their own, by the folders of their templates.
_KINDS = {"categorical": CategoricalFit, "competing": CompetingFit, "ordinal": OrdinalFit}


@contents_of.register
def _contents(fit: DistributedFit) -> Contents:
    outline, dataset = fit._outline, fit._outline.dataset
    kind = next((name for name, own in _KINDS.items() if isinstance(outline, own)), "regression")
    leading = outline.regression.predictors[: fit.family.leads]
    slopes = [name for each in leading for name in each.names if name != each.intercept]
    values = {"slopes": slopes, "outline": outline, "kind": kind}
    has_ratios = kind == "categorical" or (kind == "ordinal" and "odds" in fit.family.ratios)
    has_ratios |= kind == "regression" and fit.family.timing.log_link
    table = table_finding(dataset, fit.rows / (fit.rows + fit.left_out))
    family = Finding(
        f"Does the {fit.family.name} family suit the data?",
        "note",
        "This was not checked. Fit a random part of the table in memory, and read its report.",
    )
    return Contents(
        opening=[] if kind == "competing" else [findings(outline)],
        overview=[tests(outline)],
        results=[Section("distributed/reading", values, table)],
        closing=[Section("distributed/assumptions", values, family)],
        ratios=slopes if has_ratios else [],
        remarks=dataset.notes,
    )

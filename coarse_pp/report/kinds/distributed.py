"""The sections of a regression on a Dask DataFrame, none of which needs the rows."""

from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.report.findings import findings, tests
from coarse_pp.report.kinds.regression import table_finding
from coarse_pp.report.sections import Contents, Finding, Section, contents_of


@contents_of.register
def _contents(fit: DistributedFit) -> Contents:
    dataset = fit._outline.dataset
    slopes = [name for name in dataset.mean.names if name != "Intercept"]
    values = {"slopes": slopes, "outline": fit._outline}
    table = table_finding(dataset, fit.rows / (fit.rows + fit.left_out))
    family = Finding(
        f"Does the {fit.family.name} family suit the data?",
        "note",
        "This was not checked. Fit a random part of the table in memory, and read its report.",
    )
    return Contents(
        opening=[findings(fit._outline)],
        overview=[tests(fit._outline)],
        results=[Section("distributed/reading", values, table)],
        closing=[Section("distributed/assumptions", values, family)],
        ratios=slopes if fit.family.timing.log_link else [],
        remarks=dataset.notes,
    )

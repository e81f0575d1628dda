"""The sections of a regression on heaped reports."""

from dataclasses import replace
from functools import partial

from coarse_pp.families.heaped import share_names
from coarse_pp.regression.heaping import HeapedFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.formatting import WIDE, picture
from coarse_pp.report.plots.heaps import heaps
from coarse_pp.report.sections import Contents, Section, contents_of


@contents_of.register
def _contents(fit: HeapedFit) -> Contents:
    contents, grids = contents_of.dispatch(RegressionFit)(fit), fit.family.grids
    names = share_names(grids)
    shares = zip(grids.labels, fit.summary().loc[names].itertuples(), strict=True)
    values = {"image": picture(partial(heaps, fit), WIDE, 3), "shares": list(shares)}
    return replace(
        contents,
        results=[*contents.results, Section("regression/heaps", values)],
        checks=[each for each in contents.checks if each.anchor != "replicates"],
        secondary=[*contents.secondary, *names],
    )

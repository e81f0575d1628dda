"""The sections of a fit of ``joint(...)``: a Gaussian's, and each outcome's findings."""

from dataclasses import replace
from itertools import combinations

import pandas as pd

from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.report.findings import findings
from coarse_pp.report.kinds.gaussian import gaussian_contents
from coarse_pp.report.kinds.regression import table_finding
from coarse_pp.report.sections import Contents, Section, contents_of

MOST_OUTCOMES = 6
# A likelihood ratio is a new fit for each term, whose cost goes with the square of its size.
MOST_REFITTED_CELLS = 20_000_000


@contents_of.register
def _contents(fit: JointFit) -> Contents:
    own, layout = gaussian_contents(fit), fit.sample.layout
    each = {name: findings(one).values for name, one in [*fit._marginals.items()][:MOST_OUTCOMES]}
    cells = len(fit.dataset.mean.terms) * len(fit.dataset.weights) * len(layout.names) ** 2
    is_refitted = fit.method == "mle"
    is_slow = is_refitted and cells > MOST_REFITTED_CELLS
    tests = {
        "table": fit.test() if not is_slow else [],
        "reason": "The model is too large for a quick test. fit.test() makes it." * is_slow,
        "is_refitted": is_refitted,
        "is_joint": True,
    }
    found = {"outcomes": each, "correlations": _strongest_correlations(fit)}
    return replace(
        own,
        opening=[Section("joint/findings", found, table_finding(fit.dataset))],
        overview=[Section("tests", tests)],
        ratios=[row for rows in layout.means for row in rows[1:]] * fit.family.log_link,
        remarks=fit.dataset.notes,
    )


def _strongest_correlations(fit: JointFit) -> list[tuple[str, str, pd.Series]]:
    summary = fit.summary()
    found = [
        (first, second, summary.loc[name])
        for first, second in combinations(fit.names, 2)
        if (name := f"corr[{first},{second}]") in summary.index and name not in fit.fixed
    ]
    return sorted(found, key=lambda each: -abs(each[2]["estimate"]))[:MOST_OUTCOMES]

"""The sections of a regression of ordered answers."""

from functools import partial

import pandas as pd

from coarse_pp.errors import DataError, listing
from coarse_pp.regression.hazards.proportionality import TOGETHER
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.findings import findings, tests
from coarse_pp.report.formatting import WIDE, picture
from coarse_pp.report.kinds.regression import (
    MOST_EFFECTS,
    WARNING_LEVEL,
    group_pictures,
    smooth_pictures,
    table_finding,
    variance_rows,
)
from coarse_pp.report.plots.labels import shares_of
from coarse_pp.report.plots.levels import columns_of, draw_shares, shares_by
from coarse_pp.report.plots.style import MOST_LABELS
from coarse_pp.report.sections import Contents, Finding, Section, contents_of
from coarse_pp.report.tilts import tilts

# With more levels, a table with a column for each is wider than the page.
MOST_TABULATED = 7


@contents_of.register
def _contents(fit: OrdinalFit) -> Contents:
    slopes = [name for name in fit.dataset.mean.names if name not in fit._hidden]
    cost = {"lost": fit.information_lost(), "most": MOST_LABELS}
    return Contents(
        opening=[findings(fit)],
        overview=[_shares(fit), _effects(fit), tests(fit)],
        results=[
            Section("ordinal/reading", {"slopes": slopes}),
            smooth_pictures(fit),
            group_pictures(fit),
        ],
        setup=[_observed(fit), Section("ordinal/cost", cost)],
        checks=[*_parallel(fit), *tilts(fit)],
        closing=[Section("ordinal/assumptions")],
        ratios=slopes if "odds" in fit.family.ratios else [],
        secondary=[
            *fit.family.combined,
            *variance_rows(fit),
        ],
        remarks=fit.dataset.notes,
    )


def _shares(fit: OrdinalFit) -> Section:
    table = shares_of(fit).join(fit.bounds().set_axis(["least", "most"], axis=1))
    upward = fit.average("at_least")
    values = {
        "table": table.assign(**upward.add_prefix("upward_")),
        "has_ranges": not fit.dataset.observed.is_exact.all(),
        "image": picture(partial(draw_shares, fit, pd.concat({"All": table})), WIDE, 1.4),
    }
    return Section("ordinal/shares", values)


def _effects(fit: OrdinalFit) -> Section:
    shown, names = [], columns_of(fit)
    for name in names[:MOST_EFFECTS]:
        try:
            table = shares_by(fit, name)
        except DataError:  # Not every value goes with every row, as in log(a - b).
            continue
        rows = list(table.groupby(level=0, sort=False))
        image = picture(partial(draw_shares, fit, table), WIDE, 1.1 + 0.32 * len(rows))
        shown.append({"name": name, "image": image, "rows": rows})
    values = {"shown": shown, "total": len(names), "has_tables": len(fit.levels) <= MOST_TABULATED}
    return Section("ordinal/effects", values)


def _observed(fit: OrdinalFit) -> Section:
    dataset, sets = fit.dataset, fit.dataset.observed
    rows = pd.DataFrame({"rows": 1, "people": dataset.counts})
    counts = rows.groupby([sets.lower.astype(int), sets.upper.astype(int)]).sum()
    values = {
        "sets": counts.nlargest(2 * MOST_LABELS, "people").sort_index(),
        "distinct": len(counts),
        "weighted": bool((dataset.counts != 1).any()),
    }
    return Section("ordinal/observed", values, table_finding(dataset))


def _parallel(fit: OrdinalFit) -> list[Section]:
    question = "Is each effect the same at every cut point?"
    try:
        table = fit.proportionality_check()
    except DataError as error:
        return [
            Section("ordinal/parallel", {"table": None}, Finding(question, "not made", str(error)))
        ]
    if table["p_value"].isna().all():
        return []
    terms = table["p_value"].drop(TOGETHER, errors="ignore")
    if len(clear := terms.index[terms < WARNING_LEVEL / len(terms)]):
        answer = (
            f"The effect of {listing(clear)} differs along the scale, so one coefficient is only "
            "its average. Try such a term in sigma= too, or another link, or fit labels(column)."
        )
        finding = Finding(question, "warning", answer)
    elif len(unsure := terms.index[terms < 0.05]):
        answer = f"The effect of {listing(unsure)} may differ along the scale, or it may be chance."
        finding = Finding(question, "note", answer)
    else:
        finding = Finding(question, "passed", "No term's effect shows a change along the scale.")
    return [Section("ordinal/parallel", {"table": table}, finding)]

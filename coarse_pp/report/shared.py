"""The sections that every kind of fit has."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2.filters import FILTERS
from matplotlib.axes import Axes

from coarse_pp.errors import DataError, NoEstimateError, listing, rows_named
from coarse_pp.inference.diagnostics import MAX_R_HAT, MIN_ESS
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.report import plots
from coarse_pp.report.formatting import WIDE, picture
from coarse_pp.report.plots.checks import draw_influence, draw_sensitivity
from coarse_pp.report.plots.parameters import draw_density, varying
from coarse_pp.report.plots.style import MOST_LABELS, require_estimate
from coarse_pp.report.quick_checks import QuickChecks
from coarse_pp.report.sections import Finding, Section, Status
from coarse_pp.results.fit import Fit
from coarse_pp.results.sensitivity import THRESHOLD
from coarse_pp.results.solution import ONLY_THE_PRIOR

MOST_PLOTTED = 6
# A row's optimism is near the square of the standard errors by which the estimates move without it.
SWAYING_OPTIMISM = 1.0
DENSITY_MARGINS = {"left": 0.08, "right": 0.92, "bottom": 0.34, "top": 0.97}


def design_of(fit: Fit) -> dict[str, Any] | None:
    """Return what the sections say of a survey design, if the fit has one."""
    if survey := getattr(fit, "_survey", None):  # A fit to a Dask DataFrame keeps only this.
        return survey._asdict()
    if not isinstance(fit, FormulaFit) or not (design := fit.dataset.design):
        return None
    clusters, strata = design.extent
    return {
        "clusters": clusters,
        "strata": strata,
        "df": design.df,
        "is_clustered": clusters < design.counts.sum(),
        "is_weighted": not np.allclose(fit.dataset.weights, design.counts),
    }


def interval_kind(fit: Fit) -> str:
    """Name a fit's intervals. Under a survey design even a posterior's are design-based."""
    return "credible" if fit.method in ("map", "nuts") and not design_of(fit) else "confidence"


def estimates(fit: Fit, ratios: list[str]) -> Section:
    """Tabulate the summary, with the exponential of the rows in `ratios`."""
    summary, rows = fit.summary(prob=0.95), []
    with np.errstate(over="ignore"):
        exponentials = np.exp(summary[["estimate", "lower", "upper"]].to_numpy(float))
    for (name, row), ratio in zip(summary.iterrows(), exponentials, strict=True):
        extra: dict[str, Any] = {"name": name, "ratio": list(ratio) if name in ratios else None}
        source = fit._restated[name].source if name in fit._restated else name
        extra["fixed"] = source in fit.fixed
        extra["at_limit"] = source not in fit.fixed and source not in fit._shown.free
        rows.append(row.to_dict() | extra)
    return Section("estimates", {"rows": rows})


def posterior(fit: Fit) -> Section:
    """Plot the parameters that vary. Of too many, take those that sampled worst."""
    own = [] if fit.uncertainty.is_endless else varying(fit)
    chosen = names = [name for name in own if name not in fit._restated]
    if fit.diagnostics and len(names) > MOST_PLOTTED:
        sizes = fit.diagnostics.table["ess_bulk"]
        chosen = sorted(names, key=lambda name: sizes.get(name, np.inf))
    summary, draws, images = fit.summary(), fit.draws, []
    for name in chosen[:MOST_PLOTTED]:
        draw = partial(draw_density, draws[name], summary.loc[name])
        images.append((name, picture(draw, height=1.35, margins=DENSITY_MARGINS)))
        if fit.diagnostics:
            images.append((name, picture(partial(plots.trace, fit, name), height=1.35)))
    return Section("posterior", {"images": images, "varying": len(names), "most": MOST_PLOTTED})


def diagnostics(fit: Fit, remarks: list[str]) -> Section:
    """Say whether the sampler or the search did its job."""
    question = "Did the fit run without trouble?"
    if problems := [problem for problem in fit.problems if problem not in remarks]:
        finding = Finding(question, "warning", " ".join(problems))
    elif getattr(fit, "route", None) == "importance sampling":
        finding = Finding(question, "passed", "The importance weights are reliable.")
    elif fit.diagnostics:
        finding = Finding(question, "passed", "The chains agree, and are long enough.")
    elif fit.uncertainty.free:
        finding = Finding(question, "passed", "The optimiser converged.")
    else:
        finding = Finding(question, "not made", "No parameter was left to estimate.")
    return Section("diagnostics", {"r_hat": MAX_R_HAT, "ess": MIN_ESS}, finding)


def loo(checks: QuickChecks, numbers: pd.Index | None) -> Section:
    """Score the fit on observations left out, and name those that sway it by their `numbers`."""
    question, fit = "Is the fit steady when one observation is left out?", checks.fit
    try:
        require_estimate(fit)
        result = checks.scores()
    except (DataError, NoEstimateError) as reason:
        return Section("loo", {"loo": None}, Finding(question, "not made", str(reason)))
    elpd, se, _ = result.total()
    notes = result.notes(is_sampled=fit.uncertainty.statistics is not None)
    score = {"elpd": elpd, "se": se, "p": result.effective_parameters, "notes": notes}
    if result.design:
        answer = "Under a survey design there is a predictive score, but no Pareto k to judge by."
        return Section("loo", {"loo": score, "image": None}, Finding(question, "not made", answer))
    every_k = fit._pareto_k(result)
    optimism = pd.Series(result.in_every_row(result.optimism), every_k.index)
    k, optimism = (_ranked(each, numbers) for each in (every_k.dropna(), optimism))
    image = picture(partial(_draw_influence, k.sort_index(), result.good_k), WIDE, 1.9)
    high, swaying = k[k > result.good_k], optimism[optimism > SWAYING_OPTIMISM]
    rows = f"{rows_named(high.index)} (Pareto k up to {k.max():.2f})"
    if fit.diagnostics is None and len(swaying):
        # Here k measures the normal approximation's fit to the posterior without the row, which
        # can be at its best when the row is an outlier.
        answer = (
            f"The fit leans on {rows_named(swaying.index)}: without such a row, the estimates "
            "move by about a standard error or more. Look there for a slip in the data, and see "
            "whether your conclusions hold without it."
        )
        doubt = f" The predictive score is unreliable at {rows}, perhaps from this method alone."
        finding = Finding(question, "note", answer + doubt * (not high.empty))
    elif high.empty:
        scope = "No observation" if result.guess is None else "No sampled observation"
        finding = Finding(question, "passed", f"{scope} sways the fit by itself.")
    elif fit.diagnostics is None:
        # The normal approximation alone often raises k, so it is no evidence against the rows.
        answer = (
            f"The predictive score is unreliable at {rows}. With few rows, this method's "
            "approximation is often the cause; method='nuts' shows whether the fit leans on them."
        )
        finding = Finding(question, "note", answer)
    else:
        answer = (
            f"The fit leans on {rows}, so the predictive score is unreliable. Look there for a "
            "slip in the data, and see whether your conclusions hold without those observations."
        )
        # Sound fits pass ArviZ's limit now and then.
        finding = Finding(question, "warning" if k.max() > 1 else "note", answer)
    # These rows have their numbers already, which must not be taken for labels.
    finding = finding._replace(answer=FILTERS["escape"](finding.answer))
    return Section("loo", {"loo": score, "image": image}, finding)


def _draw_influence(k: pd.Series, good_k: float, ax: Axes) -> Axes:
    """Draw the rows at the numbers that the text gives them, which need not count from 0."""
    draw_influence(k, good_k, ax).set_xlabel("Row")
    return ax


def _ranked(by_row: pd.Series, numbers: pd.Index | None) -> pd.Series:
    """Put the highest first, under the numbers by which the page knows the rows."""
    by_row = by_row.sort_values(ascending=False)
    return by_row if numbers is None else by_row.set_axis(numbers[by_row.index])


def sensitivity(checks: QuickChecks, secondary: list[str]) -> Section:
    """Say whether the priors shape the estimates."""
    fit = checks.fit

    def section(status: Status, answer: str, image: str | None = None) -> Section:
        finding = Finding("Do the data outweigh the priors?", status, answer)
        return Section("sensitivity", {"image": image, "threshold": THRESHOLD}, finding)

    if fit.uncertainty.log_prior is None:
        return section("not made", "This fit used no priors.")
    if not checks.reads_every_row:
        reason = "The table is too large for a quick check. fit.prior_sensitivity() makes it."
        return section("not made", reason)
    try:
        table = checks.prior_sensitivity()
    except DataError as error:
        return section("not made", str(error))
    height = 1.1 + 0.2 * min(len(table), MOST_LABELS)
    image = picture(partial(draw_sensitivity, table), WIDE, height)
    moved = list(table[table["prior"] >= THRESHOLD].sort_values("prior").index[::-1])
    if main := [name for name in moved if name not in secondary]:
        answer = (
            f"The priors shape the estimate of {listing(main)}. Make sure that they say what you "
            "believe, or compare with a fit under wider ones."
        )
        return section("warning", answer, image)
    if any(problem.startswith(ONLY_THE_PRIOR) for problem in fit.problems):
        # Draws from a mode's normal approximation cannot show a side that the data leave open.
        return section("warning", "No: the data alone leave part of this fit open.", image)
    if moved:
        answer = f"Yes, except for {listing(moved)}, which the priors help to determine."
        return section("note", answer, image)
    return section("passed", "Stronger or weaker priors would change little.", image)

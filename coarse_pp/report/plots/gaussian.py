"""Plots of a multivariate normal."""

import numpy as np
from matplotlib.axes import Axes

from coarse_pp.data.boxes import Boxes
from coarse_pp.errors import DataError
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.report.plots.style import (
    AS_TEXT,
    BLUE,
    INK,
    MOST_POINTS,
    ORANGE,
    axis_for,
    choose,
    label,
)
from coarse_pp.results.draws import spaced_people
from coarse_pp.results.fit import Fit


def pair(fit: Fit, x: object = None, y: object = None, *, ax: Axes | None = None) -> Axes:
    """Plot two outcomes of a Gaussian fit, with ellipses around 50% and 95% of its distribution.

    A person whose values are not both exact is drawn at one imputed point. With covariates, the
    fitted means are subtracted.

    Parameters
    ----------
    fit : GaussianFit
        The result of `fit_gaussian`, or of `fit` for ``joint(...)``.
    x, y : optional
        The outcomes' names. By default, the first two.
    ax : Axes, optional
        Where to draw.
    """
    if not isinstance(fit, GaussianFit) or len(fit.names) < 2:
        raise DataError("This plot needs a fit of two or more outcomes from cp.fit_gaussian.")
    names, rng = fit.names, np.random.default_rng(fit.seed)
    x = next(name for name in names if name != str(y)) if x is None else x
    y = next(name for name in names if name != str(x)) if y is None else y
    both = [names.index(choose(str(name), names, "outcome")) for name in (x, y)]
    shown = fit.sample.counted.take(spaced_people(fit.sample.counted.weights, MOST_POINTS))
    mean, cov = shown.moments(fit.uncertainty.estimates)
    points, is_residual = fit._mass(shown).draw(mean, cov, rng), mean.ndim == 2
    points, centre = (points - mean, np.zeros(2)) if is_residual else (points, mean[both])
    exact = np.zeros(len(points), dtype=bool)
    if isinstance(shown.observed, Boxes):
        exact = shown.observed.is_exact[:, both].all(axis=1)

    ax = axis_for(ax)
    for rows, text, colour, fill in (
        (exact, "exact", BLUE, "full"),
        (~exact, "imputed", ORANGE, "none"),
    ):
        if rows.any():
            across, up = points[rows][:, both].T
            ax.plot(across, up, "o", label=text, color=colour, fillstyle=fill, ms=2.5, mew=0.5)
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = np.linalg.cholesky(cov[np.ix_(both, both)]) @ [np.cos(angles), np.sin(angles)]
    for share, line in ((0.5, "-"), (0.95, "--")):
        ellipse = centre[:, None] + np.sqrt(-2 * np.log1p(-share)) * ring
        ax.plot(*ellipse, line, color=INK, linewidth=1, label=f"{share:.0%}")
    is_log = isinstance(fit, JointFit) and fit.family.log_link
    for axis, at in zip((ax.xaxis, ax.yaxis), both, strict=True):
        name = f"outcome {names[at]}" if names[at].isdigit() else label(names[at], 24)
        axis.set_label_text("log " * is_log + name + ", less its mean" * is_residual, **AS_TEXT)
    legend_above(ax)
    return ax

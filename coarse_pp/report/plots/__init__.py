"""Plots of a fit.

Each takes the fit and an optional Matplotlib axis ``ax``, and returns the axis that it drew on.
Without one, it opens a new pyplot figure.
"""

from coarse_pp.report.plots.checks import influence, prior_sensitivity, replicates, residuals
from coarse_pp.report.plots.curves import npmle
from coarse_pp.report.plots.effects import effect, group_effects
from coarse_pp.report.plots.forests import forest
from coarse_pp.report.plots.gaussian import pair
from coarse_pp.report.plots.heaps import heaps
from coarse_pp.report.plots.incidence import incidence
from coarse_pp.report.plots.labels import label_probabilities, label_shares
from coarse_pp.report.plots.levels import level_shares
from coarse_pp.report.plots.mixtures import mixture
from coarse_pp.report.plots.observations import observed
from coarse_pp.report.plots.parameters import density, estimates, trace
from coarse_pp.report.plots.predictive import ppc
from coarse_pp.report.plots.probability import probability
from coarse_pp.report.plots.smooths import smooth
from coarse_pp.report.plots.survival import survival
from coarse_pp.report.plots.tilts import coarsening_sensitivity

__all__ = [
    "coarsening_sensitivity",
    "density",
    "effect",
    "estimates",
    "forest",
    "group_effects",
    "heaps",
    "incidence",
    "influence",
    "label_probabilities",
    "label_shares",
    "level_shares",
    "mixture",
    "npmle",
    "observed",
    "pair",
    "ppc",
    "prior_sensitivity",
    "probability",
    "replicates",
    "residuals",
    "smooth",
    "survival",
    "trace",
]

"""A robust mixture: three kinds of part, weighed to the nearest 2 g by a scale that can misread."""

import numpy as np
from matplotlib.figure import Figure

import coarse_pp as cp

rng = np.random.default_rng(1)
truth = cp.GaussianMixture([0.5, 0.3, 0.2], [80, 92, 106], [9, 4, 16])
misread = rng.random(2000) < 0.05
grams = np.where(misread, rng.uniform(0, 200, 2000), truth.rvs(2000, rng))
scale = cp.Rounding(2)
readings = scale.coarsen(grams)

fit = cp.fit_mixture(readings, range(1, 4), method="tournament", coarsening=scale, seed=1)
plain = cp.fit_mixture(readings, 3, method="mle", seed=1)
print(fit)
print(f"{fit.outliers.sum()} outliers, of which {misread[fit.outliers].sum()} were misread.")
print(f"In all, {misread.sum()} were misread.")

figure = Figure(figsize=(8, 3.4), layout="constrained")
ax, grid = figure.subplots(), np.linspace(50, 140, 600)
ax.hist(grams, np.arange(-1, 202, 2), density=True, color="0.85", label="Readings")
ax.plot(grid, truth.pdf(grid), "k:", label="Truth", zorder=3)
for label, each in [("Tournament", fit), ("Maximum likelihood", plain)]:
    mixture = cp.GaussianMixture(each.weights, each.means, each.covariances)
    ax.plot(grid, mixture.pdf(grid), label=label)
shown = readings.lower[fit.outliers] + 1
ax.plot(shown, np.full(len(shown), 0.004), "|", color="C3", label="Outliers")
ax.set(xlim=(50, 140), xlabel="Weight (g)", ylabel="Density")
ax.legend(frameon=False)
figure.savefig("robust_mixture.png", dpi=120)

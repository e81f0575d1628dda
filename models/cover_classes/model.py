"""Cover classes: a shrub's share of the ground, recorded in seven bands, under a Beta."""

import sys
from pathlib import Path

import numpy as np
import pymc as pm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

beta = cp.families.from_pymc(pm.Beta, mu="logit", nu="log")
formula = "interval(lower, upper) ~ elevation"
fit = cp.fit(formula, data, family=beta, method=method, seed=1)
print(fit)
print(fit.family_check())
print("The mean cover, and the probability of more than 25%, at 2,100 m and at 2,550 m:")
print(fit.predict({"elevation": [2100, 2550]}))
print(fit.predict({"elevation": [2100, 2550]}, "survival", at=0.25))

grid = np.linspace(data["elevation"].min(), data["elevation"].max(), 60)
mean = fit.predict({"elevation": grid})
figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
left.vlines(data["elevation"], data["lower"], data["upper"], "grey", alpha=0.5, label="one plot")
left.fill_between(grid, mean["lower"], mean["upper"], alpha=0.3)
left.plot(grid, mean["estimate"], label="mean, with 95% interval")
left.set(xlabel="Elevation (m)", ylabel="Cover")
left.yaxis.set_major_formatter(PercentFormatter(1))
left.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small")
cp.plots.replicates(fit, seed=1, ax=right).set(ylabel="Cover")
figure.savefig("cover_classes.png", dpi=120)

"""A binned mixture: waits between eruptions of Old Faithful, as a plain PyMC model."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.figure import Figure
from scipy.stats import norm

import coarse_pp as cp

data = pd.read_csv(Path(__file__).with_name("data.csv"))
bins = cp.Intervals(data["lower"], data["upper"])

with pm.Model(coords={"wait": ["short", "long"]}):
    share = pm.Dirichlet("share", np.ones(2), dims="wait")
    # Ordered means keep the components from swapping names.
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", 70, 20, dims="wait", transform=ordered, initval=[60, 80])
    # A lognormal prior keeps a component from shrinking into one bin.
    sd = pm.LogNormal("sd", np.log(7), 0.7, dims="wait")
    mixture = pm.NormalMixture.dist(share, mean, sigma=sd)
    cp.Coarse("minutes", mixture, observed=bins, weights=data["count"])
    idata = pm.sample(random_seed=1, progressbar=False)
print(az.summary(idata, ci_prob=0.95, round_to=3).to_string())

figure = Figure(figsize=(6.5, 3.6), layout="constrained")
ax = figure.subplots()
draws, minutes = az.extract(idata), np.linspace(35, 102, 200)
densities = draws["share"].values * norm.pdf(minutes[:, None, None], draws["mean"], draws["sd"])
curves = data["count"].sum() * densities.sum(axis=1)
ax.bar(data["lower"], data["count"], 1, align="edge", color="#b8d0e8", ec="white", label="counted")
band = np.quantile(curves, [0.025, 0.975], axis=1)
ax.fill_between(minutes, *band, color="C1", alpha=0.25, linewidth=0, label="95% band")
ax.plot(minutes, curves.mean(axis=1), color="C1", label="fitted")
ax.set(xlabel="Wait for the next eruption (minutes)", ylabel="Waits per minute")
ax.legend(frameon=False)
figure.savefig("binned_mixture.png", dpi=120)

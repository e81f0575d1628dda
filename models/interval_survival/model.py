"""Interval-censored survival: an event known only to fall between two visits."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

data = pd.read_csv(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

fit = cp.fit("interval(lower, upper) ~ treat", data, family="weibull", method=method, seed=1)
print(fit)
print(fit.ratios("time"))

figure = Figure(figsize=(6.5, 3.6), layout="constrained")
ax = cp.plots.survival(fit, "treat", ax=figure.subplots())
ax.set(xlabel="Months", ylabel="Share free of deterioration")
figure.savefig("interval_survival.png", dpi=120)

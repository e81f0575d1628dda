"""A multi-centre trial: days to a first serious infection, with an effect for each hospital."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

data = pd.read_csv(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

formula = "surv(days, infected) ~ treatment + (1 | centre)"
fit = cp.fit(formula, data, family="weibull", method=method, seed=1)
print(fit)
print(fit.ratios("time"))

# With no centre column, the prediction is averaged over hospitals.
arms = pd.DataFrame({"treatment": ["control", "interferon"]}, index=["control", "interferon"])
print("The probability of 300 days without infection:")
print(fit.predict(arms, "survival", at=300))

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
cp.plots.effect(fit, "treatment", ax=left).set(xlabel="Median days to infection", ylabel="")
cp.plots.group_effects(fit, "centre", ax=right)
figure.savefig("multi_centre.png", dpi=120)

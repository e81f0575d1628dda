"""A laboratory export: ammonia in a river, with each sample's remark code in its own column."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.txt"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

# In the export, p00608 is ammonia, r00608 is its remark code, and p00061 is the river's flow.
formula = "flagged(p00608, r00608) ~ years(sample_dt) + log(p00061)"
fit = cp.fit(formula, data, family="lognormal", method=method, seed=1)
print(fit)
print("The ratios for a year later, and for twice the flow:")
print(fit.ratios().loc[["years(sample_dt)"]])
print(fit.contrast({"p00061": (150, 300)}, "median", scale="ratio"))
dates = pd.date_range("1990", "2011", freq="YS")
trend = fit.predict(pd.DataFrame({"sample_dt": dates, "p00061": 150}, dates), "median")
print("Median ammonia at 150 cubic feet a second:")
print(trend.iloc[[0, -1]])

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[3, 2])
for below, samples in data.groupby(data["r00608"] == "<"):
    marker, label = ("vC1", "nondetect's limit") if below else (".k", "measured")
    left.plot(pd.to_datetime(samples["sample_dt"]), samples["p00608"], marker, ms=3, label=label)
left.plot(trend["estimate"], label="median at 150 ft³/s")
left.fill_between(dates, trend["lower"], trend["upper"], alpha=0.3)
left.set(yscale="log", ylabel="Ammonia (mg/L as N)")
left.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=8)
cp.plots.effect(fit, "p00061", ax=right).set(xlabel="Flow (ft³/s)", ylabel="Median ammonia")
figure.savefig("laboratory_export.png", dpi=120)

"""Detection limits: ammonium in rain, where the laboratory reports many samples as <0.006."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

data = pd.read_csv(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

fit = cp.fit("nh4 ~ week", data, family="lognormal", method=method, seed=1)
print(fit)
print("The ratio of one week's median to that of the week before:")
print(fit.ratios())
print("The probability that a sample in week 78 exceeds 0.05 mg/L:")
print(fit.predict({"week": [78]}, "survival", at=0.05))
print(fit.information_lost())

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
cp.plots.observed(fit, ax=left).set_xlabel("Ammonium (mg/L)")
cp.plots.effect(fit, "week", ax=right).set(xlabel="Week", ylabel="Median ammonium (mg/L)")
figure.savefig("detection_limits.png", dpi=120)

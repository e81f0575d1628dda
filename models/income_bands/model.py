"""Income bands: a survey's answers as they were given, such as "5,200 to 10,400"."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

data = pd.read_csv(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

fit = cp.fit("income ~ gender + age", data, family="lognormal", method=method, seed=1)
print(fit)
people = pd.DataFrame({"gender": ["Female", "Male"], "age": 45}, index=["woman, 45", "man, 45"])
print(fit.predict(people, "median"))
print(fit.information_lost())
print(fit.family_check())

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
cp.plots.effect(fit, "gender", ax=left).set(xlabel="Median income (£ a year)", ylabel="")
cp.plots.replicates(fit, ax=right)
figure.savefig("income_bands.png", dpi=120)

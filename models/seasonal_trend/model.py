"""A seasonal trend in nondetects: ammonia in a river, by year, season and flow."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

terms = ["s(date)", "s(date, period=365.25)", "s(log(flow))"]
formula = f"flagged(ammonia, remark) ~ {' + '.join(terms)}"
fit = cp.fit(formula, data, family="lognormal", method=method, seed=1)
print(fit)
print(fit.test())
print("Median ammonia twenty years later, in the same season and at the same flows:")
print(fit.contrast({"date": ("1990-07-01", "2010-07-01")}, "median", scale="ratio"))

figure = Figure(figsize=(9, 2.9), layout="constrained")
for term, ax in zip(terms, figure.subplots(1, 3, sharey=True), strict=True):
    cp.plots.smooth(fit, term, ax=ax)
figure.savefig("seasonal_trend.png", dpi=120)

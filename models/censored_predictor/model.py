"""A censored predictor: zinc against copper, either of which may be below a detection limit."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import coarse_pp as cp

method = sys.argv[1] if len(sys.argv) > 1 else "nuts"
data = pd.read_csv(Path(__file__).with_name("data.csv")).dropna()
options = {"family": "lognormal", "method": method, "seed": 1, "progressbar": False}
fit = cp.fit("zinc ~ log(copper)", data, coarse={"copper": "lognormal"}, **options)
print(fit)
print(fit.contrast({"copper": (2, 4)}, "median", scale="ratio"))

# For contrast, put half of the limit in place of each nondetect.
copper, zinc = cp.Intervals.parse(data["copper"]), cp.Intervals.parse(data["zinc"])
halves = [np.log(each.upper / np.where(each.is_exact, 1, 2)) for each in (copper, zinc)]
halved = np.polyfit(*halves, 1)
print(f"Slope with half of each limit: {halved[0]:.2f}")

figure = Figure(figsize=(6.5, 4.2), layout="constrained")
ax = figure.subplots()
grid = np.geomspace(0.4, 25)
line = fit.predict({"copper": grid}, "median")
ax.fill_between(grid, line["lower"], line["upper"], color="C1", alpha=0.25, linewidth=0)
ax.plot(grid, line["estimate"], color="C1", label="median zinc, 95% band")
ax.plot(grid, np.exp(np.polyval(halved, np.log(grid))), "k--", label="half of each limit")
placed = np.median(fit.impute_predictors(200, seed=1)["copper"], axis=0)
for rows, colour, label in [
    (copper.is_exact, "C0", "measured"),
    (~copper.is_exact, "C3", "inferred"),
]:
    seen, hidden = rows & zinc.is_exact, rows & ~zinc.is_exact
    ax.plot(placed[seen], zinc.upper[seen], f"{colour}.", label=f"copper {label}")
    ax.plot(placed[hidden], zinc.upper[hidden], f"{colour}v", mfc="none")
ax.plot([], [], "kv", mfc="none", label="zinc below this limit")
ax.set(xscale="log", yscale="log", xlabel="Copper (µg/L)", ylabel="Zinc (µg/L)")
ax.legend(frameon=False, loc="upper left")
figure.savefig("censored_predictor.png", dpi=120)

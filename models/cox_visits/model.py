"""A Cox model for visits: when a tooth emerges, known only from yearly examinations."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("tooth"))
formula = "interval(lower, upper) ~ sex + decayed"
fit = cp.fit(formula, data, family="cox", method="mle")
print("Hazard ratios", fit.ratios("hazard"), fit.proportionality_check(), sep="\n")

# The check finds that the effects change with time, so the second fit lets them.
wider = cp.fit(formula, data, family="cox", formulas={"log_time": "~ sex + decayed"}, method="mle")
print("Over time", wider.contrast("decayed", "hazard", at=[4, 5, 6], scale="ratio"), sep="\n")

ax = cp.plots.survival(wider, "decayed")
ax.set_xlabel("Years after age 5").figure.savefig("cox_visits.png", dpi=120)

"""Viral loads: how fast HIV returns after treatment stops, with a slope for each patient."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("viral_loads"))
formula = "interval(lower, upper) ~ month + (1 + month | id)"
fit = cp.fit(formula, data, family="normal", method="mle")

rise = fit.contrast({"month": (0, 6, 12)}, "mean")
above = fit.average("survival", at=5, setting={"month": [0, 12]})
print(fit, "Rise in log10 copies per mL", rise, "Share above 100,000 per mL", above, sep="\n")

ax = cp.plots.effect(fit, "month", kind="mean")
ax.set_ylabel("log10 copies per mL").figure.savefig("viral_loads.png", dpi=120)

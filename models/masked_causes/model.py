"""Masked causes: what oestrogen does to deaths from prostate cancer and from other causes."""

from pathlib import Path

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
formula = "interval(lower, upper, cause=cause) ~ dose + stage"
fit = cp.fit(formula, data, family="weibull", method="mle")

print("Cause-specific hazard ratios", fit.ratios("hazard"), sep="\n")
print("Change in deaths by 4 years", fit.contrast("dose", "incidence", at=48), sep="\n")

ax = cp.plots.incidence(fit, "dose", cause="cardiovascular", band=False)
ax.set_xlabel("Months").figure.savefig("masked_causes.png", dpi=120)

"""A cure model: the share of patients whose colon cancer never returns, in each arm of a trial."""

from pathlib import Path

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
model = {"family": "cured(loglogistic)", "formulas": {"cure": "~ arm + nodes"}}
fit = cp.fit("surv(years, recurred) ~ nodes", data, **model, method="mle")

print(fit)
print("Cured, with no treatment", fit.average("cured", setting={"arm": "control"}), sep="\n")
print("Gain in the cured share", fit.contrast("arm", "cured"), sep="\n")

ax = cp.plots.survival(fit, "arm")
ax.set_ylabel("Share free of recurrence").figure.savefig("cure.png", dpi=120)

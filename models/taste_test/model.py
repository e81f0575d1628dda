"""Ordered answers: whether tasters can tell a new soup from the usual one."""

from pathlib import Path

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
model = {"family": cp.families.ordinal(link="probit"), "sigma": "~ soup"}
fit = cp.fit("answer ~ soup + (1 | taster)", data, **model, method="mle")

print(fit)
print("Says 'not the reference'", fit.average("at_least", 4, by="soup"), sep="\n")

ax = cp.plots.level_shares(fit, "soup")
ax.figure.set_figheight(2.2)
ax.figure.savefig("taste_test.png", dpi=120)

"""A life test: the Weibull shape, characteristic life and B10 life of engine fans."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("fans"))
fit = cp.fit("surv(hours, status) ~ 1", data, family="weibull", method="mle")

print(fit)
print("B10 life, with its 95% lower bound", fit.average("quantile", 0.1, side="lower"), sep="\n")
print(fit.family_check())

ax = cp.plots.probability(fit, mark=0.1, side="lower")
ax.set(xlabel="Hours in service", ylabel="Share failed (Weibull scale)")
ax.figure.savefig("life_test.png", dpi=120)

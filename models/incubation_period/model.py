"""The incubation period of influenza, when neither infection nor onset has a known time."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("influenza"))
formula = "delay(exposed_from, exposed_to, onset_from, onset_to) ~ 1"
fit = cp.fit(formula, data, family="lognormal", method="mle")

print(fit)
print("Median and 95th percentile, in days", fit.average("quantile", [0.5, 0.95]), sep="\n")

ax = cp.plots.survival(fit)
ax.set(xlabel="Days since infection", ylabel="Share still without symptoms")
ax.figure.savefig("incubation_period.png", dpi=120)

"""A trial: what hormonal therapy gains in time free of breast cancer, adjusted for prognosis."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("breast_cancer"))
fit = cp.fit("surv(days, event) ~ hormone + grade + nodes", data, family="weibull", method="mle")

print("Hazard ratios", fit.ratios("hazard"), sep="\n")
print("Gain in survival at 5 years", fit.contrast("hormone", "survival", at=1825), sep="\n")
print("Days gained in 5 years", fit.contrast("hormone", "restricted_mean", at=1825), sep="\n")
print(fit.family_check())

cp.plots.survival(fit, "hormone").figure.savefig("trial.png", dpi=120)

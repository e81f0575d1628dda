"""An income survey: the median, poverty share and Gini coefficient from a stratified sample."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("income_survey"))
design = cp.Survey(weights="weight", strata="stratum", cluster="psu")
no_answer = ["Refused", "Don't know"]
fit = cp.fit("income ~ 1", data, family="gamma", method="mle", survey=design, missing=no_answer)

print(fit.average("median"))
print(fit.average("cdf", at=22_350))  # The share of people below the poverty line.
print(fit.average("gini"))

cp.plots.npmle(fit).figure.savefig("income_survey.png", dpi=120)

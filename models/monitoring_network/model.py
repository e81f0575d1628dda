"""A monitoring network: an upper confidence limit of the mean for each element in a river."""

import coarse_pp as cp

data = cp.read_table(cp.datasets.path("river_metals"))
formula = "flagged(result_va, remark_cd) ~ 1"
fits = cp.fit_each(formula, data, by="element", family="gamma", method="mle", missing="M")

limits = fits.average("mean", side="upper")
print(fits)  # Lists the elements that have no estimate, with the reasons.
print(limits.to_string(float_format="%.3g"))

cp.plots.forest(limits).figure.savefig("monitoring_network.png", dpi=120)

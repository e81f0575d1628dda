"""Heaped counts: how many smokers get through a pack a day, when most of them round."""

from pathlib import Path

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
formula = "heaped(cigs, 1, 5, 10, 20) ~ educ + age + restaurant_ban"
fit = cp.fit(formula, data, family="negative_binomial", truncation=(1, None), method="mle")

print(fit)
print("Share above 19, and above 20", fit.average("survival", [19, 20]), sep="\n")

ax = cp.plots.heaps(fit)
ax.set_xlabel("Cigarettes a day, as reported").figure.savefig("heaped_counts.png", dpi=120)

"""A MIC table: ceftiofur against E. coli O157, with each MIC's sign in its own column."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

formula = "dilution(flagged(`TIO Rslt`, `TIO Equiv`)) ~ `Data Year` + (1 | `Data Year`)"
fit = cp.fit(formula, data, family="loglogistic", method=method, seed=1)
print(fit)
print("The ratio of one year's median to that of the year before:")
print(fit.ratios())
print("The median MIC in 2002 and in 2015, on the trend:")
print(fit.predict({"Data Year": [2002, 2015]}, "median", groups="zero"))

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
cp.plots.effect(fit, "Data Year", ax=left).set(xlabel="Year", ylabel="Median MIC (µg/mL)")
cp.plots.replicates(fit, seed=1, ax=right)
figure.savefig("mic_table.png", dpi=120)

"""A MIC mixture: wild-type and resistant E. coli O157, and the cut-off for ampicillin."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import coarse_pp as cp

data = cp.read_table(Path(__file__).with_name("data.csv"))
method = sys.argv[1] if len(sys.argv) > 1 else "nuts"

options = {"family": "lognormal", "weights": "isolates", "method": method, "seed": 1}
fit = cp.fit_mixture("dilution(mic)", data, components=2, **options)
print(fit)
print("The wild type's 99th percentile, and the dilution that holds it:")
print(fit.quantile(0.99, component=0))
print(cutoff := fit.ecoff())
print("The MIC at which the other component becomes the likelier:")
print(fit.crossing())
print("For each reading, the probability of being wild type:")
print(data.assign(wild_type=fit.memberships()[:, 0].round(3)))

figure = Figure(figsize=(6.5, 3.6), layout="constrained")
ax = cp.plots.mixture(fit, ax=figure.subplots())
ax.axvline(cutoff["estimate"].item(), color="C1")
ax.text(cutoff["estimate"].item(), 0.9, " cut-off", color="C1", transform=ax.get_xaxis_transform())
ax.set(xlabel="Ampicillin MIC (µg/mL)", yscale="log", ylim=(1e-3, 2))
figure.savefig("mic_mixture.png", dpi=120)

"""Every row of the table: what is measured, beside what, and the ratio to reach."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Benchmark:
    """A row of the table.

    `function` is ``module.name`` in this package, and takes the rows and the `options`. A target
    is either `faster`, the least of the peer's figure over ours, or `within`, the most of ours over
    the peer's. A row that is `on_request` runs only when it is named in full.
    """

    name: str
    work: str
    peer: str
    function: str
    rows: int
    options: dict[str, Any] = field(default_factory=dict)
    faster: float | None = None
    within: float | None = None
    on_request: bool = False

    @property
    def group(self) -> str:
        """The first word of the name."""
        return self.name.partition("-")[0]


# fmt: off
_FAMILIES = {
    "normal": 12, "lognormal": 12, "logistic": 12, "loglogistic": 12, "weibull": 12,
    "student_t": 8, "gamma": 8,
}
# The work, the peer, the rows and the ratio to reach.
_HAZARDS = {
    "cox": ("Cox, E", "`coxph`", 1_000_000, 10),
    "visits": ("Cox for visits, F", "`ic_sp`, with no errors", 100_000, 3),
    "spline": ("Spline hazard, 3 inner knots, E", "`flexsurvspline`", 100_000, 50),
    "gengamma": ("Generalised gamma, E", "`flexsurvreg`", 100_000, 10),
    "cure": ("Cured Weibull, G", "`flexsurvcure`, given starts", 100_000, 100),
}
BENCHMARKS = [
    *(Benchmark(f"gradient-{family}", "Value and gradient, A", "plain PyMC",
                "gradient.beside_pymc", 100_000, {"family": family}, faster=ratio)
      for family, ratio in _FAMILIES.items()),
    *(Benchmark(f"first-{name}", f"First gradient of a {name}, with empty caches", "plain PyMC",
                "first_use.beside_pymc", 200, {"name": name}, within=ratio)
      for name, ratio in [("gumbel", 1.6), ("beta", None), ("mixture", None)]),
    Benchmark("nuts-a", "NUTS, A", "plain PyMC",
              "posteriors.beside_pymc", 10_000, {"workload": "A"}, faster=25),
    Benchmark("nuts-b", "NUTS, B", "plain PyMC, short chain",
              "posteriors.beside_pymc", 10_000, {"workload": "B", "draws": 200},
              faster=100),
    Benchmark("nuts-groups", "NUTS, A with 200 groups", "plain PyMC, non-centred",
              "posteriors.beside_pymc", 10_000, {"workload": "groups"}, faster=5),
    Benchmark("stan-a", "NUTS, A", "Stan, short chain",
              "posteriors.beside_stan", 10_000, {"workload": "A", "tune": 150, "draws": 500}),
    Benchmark("stan-b", "NUTS, B", "Stan, short chain",
              "posteriors.beside_stan", 10_000, {"workload": "B", "tune": 150, "draws": 150},
              on_request=True),
    Benchmark("cores", "Four chains on 2 cores, A", "ourselves on 1 core",
              "scaling.two_cores", 100_000, faster=1.6),
    Benchmark("mle-survreg", "MLE with standard errors, A", "survreg",
              "estimates.beside_survreg", 1_000_000, faster=40),
    Benchmark("mle-lifelines", "MLE with standard errors, A", "lifelines",
              "estimates.beside_lifelines", 100_000),
    Benchmark("levels-time", "MLE, A with a factor of 1,000 levels", "ourselves on a million of A",
              "designs.many_levels", 20_000, within=3),
    Benchmark("levels-memory", "Peak memory of that fit", "its dense design",
              "designs.many_levels_memory", 200_000, within=0.2),
    Benchmark("predict", "Means with their intervals, A", "the fit",
              "designs.prediction", 1_000_000, within=2.5),
    Benchmark("large-time", "MLE, A", "ourselves on a tenth",
              "scaling.tenfold_time", 10_000_000, within=12),
    Benchmark("large-memory", "Peak memory of the MLE, A", "the table",
              "scaling.peak_memory", 10_000_000, within=4),
    *(Benchmark(f"hazards-{model}", work, peer,
                "hazards.beside_r", rows, {"name": model}, faster=ratio)
      for model, (work, peer, rows, ratio) in _HAZARDS.items()),
    *(Benchmark(f"growth-{cost}-{model}", f"{words}{work}", "ourselves on a tenth",
                f"hazards.tenfold_{cost}", 1_000_000, {"name": model}, within=12)
      for cost, words in [("time", ""), ("memory", "Peak memory: ")]
      for model, (work, *_) in _HAZARDS.items()),
    Benchmark("delays-dic", "MLE with standard errors, K", "`dic.fit`",
              "delays.beside_r", 1000, faster=100),
    Benchmark("delays-daily", "MLE, daily delays as dates", "ourselves on the rounded difference",
              "delays.daily", 1_000_000),
    Benchmark("delays-covariate", "MLE, daily delays with a covariate", "ourselves on a tenth",
              "delays.with_covariate", 1_000_000, within=12),
    *(Benchmark(f"predictor-{name}", f"{words}, a predictor 30% below its limit",
                "ourselves, with half the limit", "predictors.beside_half_the_limit", rows,
                {"method": method}, within=ratio)
      for name, words, method, rows, ratio in [("small", "MLE", "mle", 300, 20),
                                               ("large", "MLE", "mle", 100_000, 40),
                                               ("nuts", "NUTS", "nuts", 300, 40)]),
    *(Benchmark(f"heaps-{size}", "MLE of heaped values", "ourselves, ignoring the heaps",
                "heaps.beside_rounded", rows, within=5)
      for size, rows in [("small", 1000), ("large", 1_000_000)]),
    Benchmark("joint", "MLE of two outcomes, from typed cells", "our `fit_gaussian` on ready boxes",
              "joint.beside_boxes", 20_000, within=1.5),
    Benchmark("ordinal-clm", "Ordinal MLE, H", "`clm`", "ordinal.beside_r", 1_000_000, faster=15),
    Benchmark("ordinal-clmm", "Ordinal MLE, H with 200 groups", "`clmm`",
              "ordinal.beside_r", 10_000, {"groups": 200}, faster=20),
    Benchmark("mixed-slopes", "MLE with random slopes, I", "glmmTMB, on the exact rows",
              "mixed.beside_glmmtmb", 100_000, faster=10),
    Benchmark("mixed-crossed", "MLE with 10,000 by 1,000 crossed effects", "ourselves on a tenth",
              "mixed.crossed_time", 1_000_000),
    Benchmark("mixed-memory", "Peak memory of that fit", "ourselves on a tenth",
              "mixed.crossed_memory", 1_000_000, within=12),
    Benchmark("smooths", "Two smooths by MLE, J", "mgcv's `bam`", "smooths.beside_bam", 100_000,
              faster=10),
    Benchmark("repeats", "NUTS, 50 distinct rows", "ourselves on 50 counted rows",
              "scaling.repeated_rows", 1_000_000, within=2),
    Benchmark("turnbull-icenreg", "Turnbull's estimate, C", "`ic_np`", "turnbull.beside_r",
              100_000, {"package": "icenReg", "function": "ic_np"}, faster=4),
    Benchmark("turnbull-npsurv", "Turnbull's estimate, C", "npsurv", "turnbull.beside_r",
              10_000, {"package": "npsurv", "function": "npsurv"}),
    Benchmark("turnbull-band", "Its confidence interval at one value, A", "our own estimate",
              "turnbull.band", 300_000, within=8),
    *(Benchmark(f"gaussian-{d}", f"`fit_gaussian`, D, d = {d}", "one gradient of ours",
                "gaussians.beside_gradient", rows, {"dimension": d}, within=most)
      for d, rows, most in [(4, 10_000, 12), (5, 1000, 12)]),
    *(Benchmark(f"boxes-{d}", f"Value and gradient, D, d = {d}", "mvtnorm",
                "boxes.beside_mvtnorm", 100, {"dimension": d}, faster=ratio)
      for d, ratio in [(5, 2), (10, 10), (20, 10)]),
    Benchmark("cluster-memory", "Workers' memory limits, with one killed", "the table",
              "cluster.lost_worker", 24_000_000, within=0.5, on_request=True),
    Benchmark("cluster-posterior", "Posterior on Dask, binned normal", "our NUTS in memory",
              "cluster.posterior", 60_000, within=1),
    Benchmark("read-long", "A CSV file of 6 columns", "`pandas.read_csv`, as text",
              "reading.beside_pandas", 200_000, {"columns": 6}, within=2),
    Benchmark("read-wide", "A CSV file of 20,000 columns", "`pandas.read_csv`, as text",
              "reading.beside_pandas", 20, {"columns": 20_000}, within=2),
    *(Benchmark(f"report-{kind}", f"Report on the MLE of {words}", "ourselves on 300 rows",
                "reports.beside_a_small_one", 10_000, {"kind": kind}, within=1.5)
      for kind, words in [("labels", "10 labels"), ("mixture", "a mixture"),
                          ("gaussian", "a Gaussian")]),
    Benchmark("saved-groups", "The file of an MLE, A with 10,000 groups", "the table",
              "reports.saved_groups", 100_000, within=3.5),
    Benchmark("start-mle", "Command line, MLE and report", "`import pymc`",
              "startup.later_run", 1000, {"method": "mle"}, within=2.5),
    Benchmark("start-nuts", "Command line, NUTS and report", "`import pymc`",
              "startup.later_run", 1000, {"method": "nuts"}, within=5),
    Benchmark("start-first", "The same, first run", "`import pymc`",
              "startup.first_run", 1000, within=15),
]
# fmt: on

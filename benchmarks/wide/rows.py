"""The rows: one for each public call or command, and more where it has several routes.

A row's name is what it times, then perhaps ``:variant``. Its function's parameters name its inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from io import BytesIO
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from matplotlib.figure import Figure
from scipy import stats
from sklearn.naive_bayes import GaussianNB

import coarse_pp as cp
from benchmarks.wide.inputs import (
    BINNED,
    COV,
    FOLLOWED,
    GROUPED,
    JOINT,
    LABELLED,
    QUESTIONS,
    SITES,
    SMOOTH,
    data,
    fit,
    fit_balls,
    fit_clinics,
    gradient,
    saved,
    settings,
    surveyed,
)
from coarse_pp.cli import main

K = 1000


@dataclass(frozen=True)
class Row:
    """A call, and the sizes of its inputs. One that has no size has no large run."""

    call: Callable
    large: int | None
    small: int = 200
    # The input that the parameter ``it`` stands for.
    it: str | None = None
    # If set, `call` only prepares, and returns the function to time.
    prepares: bool = field(default=False, kw_only=True)

    @property
    def sizes(self) -> list[int]:
        """The small size, and the large one if there is any."""
        return [self.small, self.large] if self.large else [self.small]


ROWS: dict[str, Row] = {}


def add(name: str, large: int | None, call: Callable, **options: Any) -> None:
    """Add a row."""
    if name in ROWS:
        raise ValueError(f"Two rows are named {name}.")
    ROWS[name] = Row(call, large, **options)


def methods(owner: str, it: str, large: int | None, plain: str = "", **calls: Callable) -> None:
    """Add rows for the methods of the input `it`. Those in `plain` take no argument."""
    calls |= {name: partial(lambda name, it: getattr(it, name)(), name) for name in plain.split()}
    owner, colon, variant = owner.partition(":")
    for name, call in calls.items():
        add(f"{owner}.{name}{colon}{variant}", large, call, it=it)


def parameters(function: Callable) -> list[str]:
    """Return the names of the inputs that a function asks for."""
    given = signature(function).parameters
    return [name for name, each in given.items() if each.default is each.empty]


def _fit(variant: str, large: int, formula: str = BINNED, it: str = "table", **more: Any) -> None:
    add(f"fit:{variant}", large, lambda it: fit(it, formula, **more), it=it)


def _plot(name: str, it: str, large: int, *given: Any, **options: Any) -> None:
    def draw(it: Any) -> None:
        axes = getattr(cp.plots, name)(it, *given, ax=Figure().subplots(), **options)
        axes.figure.savefig(BytesIO(), format="svg")

    add(f"plots.{name}", large, draw, it=it)


def _command(name: str, large: int | None, words: Callable) -> None:
    def run(**inputs: Any) -> None:
        if status := main([name.partition(":")[0], *words(**inputs)]):
            raise RuntimeError(f"The command exited with {status}.")

    run.__signature__ = signature(words)
    add(f"coarse-pp.{name}", large, run)


def _gradient(name: str, large: int, it: str, observe: Callable, **options: Any) -> None:
    add(name, large, lambda it: gradient(partial(observe, it), **options), it=it, prepares=True)


def _coarse(variant: str, large: int, it: str, dist: Callable, **options: Any) -> None:
    def observe(observed: Any, t: Any) -> Any:
        held = pm.Data("held", np.asarray(observed)) if it == "intervals" else observed
        return cp.Coarse("y", dist(t), observed=held)

    _gradient(f"Coarse:{variant}", large, it, observe, **options)


# Reading, observed sets, and the rules that make them.
for kind, size in {"csv": 50 * K, "xlsx": 5 * K, "parquet": 100 * K, "dta": 20 * K}.items():
    add(f"read_table:{kind}", size, lambda it: cp.read_table(it), it=kind)
add("Intervals", 100 * K, lambda table: cp.Intervals(table.lower, table.upper))
add("Intervals.parse", 100 * K, lambda table: cp.Intervals.parse(table.typed))
add("Intervals.as_counts", 100 * K, lambda table: cp.Intervals(table.least, table.most).as_counts())
add(
    "Intervals.cut",
    100 * K,
    lambda intervals, table: intervals.cut(cp.Intervals(table.entry, table.y)),
)
methods("Intervals", "intervals", 100 * K, "included_ends kinds")
add("Delays", 100 * K, lambda table: cp.Delays(table.start, table.end))
add("Boxes", 100 * K, lambda points: cp.Boxes(points, points + 1))
add("Boxes.of", 100 * K, lambda intervals: cp.Boxes.of(intervals))
methods("Boxes", "boxes", 100 * K, "merged")
add("Polytopes", 200, lambda faces: cp.Polytopes(faces), small=10)
methods("Polytopes", "polytopes", 100 * K, "merged rows_by_cell")
add("Polytopes.contains", 100 * K, lambda polytopes, points: polytopes.contains(points))
add("LabelSets", 100 * K, lambda answers: cp.LabelSets([list(each[::2]) for each in answers]))
add("LabelSets.parse", 100 * K, lambda answers: cp.LabelSets.parse(answers))
add("LabelSets.from_mask", 100 * K, lambda sets: cp.LabelSets.from_mask(sets.mask()))
methods("LabelSets", "sets", 100 * K, "mask inseparable merged")
for name, it, rule in [
    ("Bins", "values", lambda: cp.Bins(np.arange(-5, 6))),
    ("Limits", "values", lambda: cp.Limits(-2, 3)),
    ("Rounding", "values", lambda: cp.Rounding(0.5)),
    ("RuleMixture", "values", lambda: cp.RuleMixture([cp.Rounding(1), cp.Rounding(5)])),
    ("Grid", "points", lambda: cp.Grid(0.5)),
    ("ByAxis", "points", lambda: cp.ByAxis([cp.Rounding(1), cp.Limits(0), cp.Bins([0, 1])])),
    ("ReLU", "points", lambda: cp.ReLU()),
    ("Hyperplanes", "points", lambda: cp.Hyperplanes(SITES[:4], 0.5)),
    ("Voronoi", "points", lambda: cp.Voronoi(SITES)),
]:
    add(name, None, rule)
    add(f"{name}.coarsen", 100 * K, lambda it, rule=rule: rule().coarsen(it), it=it)
    add(f"{name}.describe", None, lambda rule=rule: rule().describe())
add("Rounding.around", 100 * K, lambda values: cp.Rounding(1).around(values.round()))
add("Hyperplanes.random", 10 * K, lambda n: cp.Hyperplanes.random(n, 3, seed=0))
add("Voronoi.cells", None, lambda: cp.Voronoi(SITES).cells())

# Regression: each family, method, response and option.
for family in ("normal", "lognormal", "logistic", "loglogistic", "weibull", "exponential"):
    _fit(f"mle-{family}", 100 * K, family=family)
_fit("mle-student_t", 5 * K, family="student_t")
_fit("mle-gamma", 20 * K, family="gamma")
_fit("mle-generalized_gamma", 20 * K, family="generalized_gamma")
_fit("mle-gompertz", 20 * K, family="gompertz")
for family in ("poisson", "negative_binomial"):
    _fit(f"mle-{family}", 20 * K, "interval(least, most) ~ x + z + site", family=family)
_fit("map", 100 * K, method="map")
_fit("nuts", 5 * K, method="nuts")
_fit("nuts-weibull", 5 * K, family="weibull", method="nuts")
_fit("nuts-gamma", K, family="gamma", method="nuts")
_fit("nuts-repeats", 100 * K, "rounded(whole, 1) ~ site", method="nuts")
for method, size in {"mle": 100 * K, "nuts": 2 * K}.items():
    _fit(f"{method}-sigma", size, method=method, sigma="~ x + site")
    _fit(f"{method}-truncation", size, method=method, truncation=("entry", None))
    _fit(f"{method}-groups", 2 * K, GROUPED, method=method)
    _fit(f"{method}-labels", min(size // 2, 20 * K), LABELLED, "poll", family=None, method=method)
_fit("map-groups", 2 * K, GROUPED, method="map")
_fit("map-labels", 10 * K, LABELLED, "poll", family=None, method="map")
for method in ("mle", "nuts"):
    _fit(f"{method}-slopes", K, BINNED + " + (1 + x | clinic)", method=method)
    _fit(f"{method}-crossed", K, GROUPED + " + (1 | people)", method=method)
    _fit(f"{method}-smooth", 2 * K, SMOOTH, method=method)
_fit("nuts-labels-groups", K, LABELLED + " + (1 | clinic)", "poll", family=None, method="nuts")
_fit("formulas", 20 * K, family="gamma", formulas={"shape": "~ x"})
_fit("weights", 100 * K, weights="people")
_fit("fixed", 100 * K, fixed={"sigma": 0.6})
_fit("splines", 20 * K, "interval(lower, upper) ~ bs(x, df=6) + z * site + offset(0.1 * z)")
_fit("flagged", 100 * K, "flagged(y, flag) ~ x + z + site", "flags")
_fit("ordinal", 100 * K, "rating ~ x + z + site", "rated", family="ordinal")
_fit("ordinal-groups", 2 * K, "rating ~ x + (1 | clinic)", "rated", family="ordinal")
_fit("nuts-ordinal", 2 * K, "rating ~ x", "rated", family="ordinal", method="nuts")
_fit("delay", 100 * K, "delay(start, end) ~ site", truncation=(None, "2030-01-01"))
_fit("delay-windows", 10 * K, "delay(-entry, 0, lower, upper, growth=0.1) ~ x")
_fit("delay-coalesce", 10 * K, "delay(coalesce(-entry, -9), 0, lower, upper) ~ x")
_fit("nuts-delay", K, "delay(start, end) ~ site", method="nuts")
_fit("dask", 100 * K, it="partitioned")
for variant, response in {
    "exact": "y",
    "typed": "typed",
    "surv": "surv(y, event)",
    "censored": "censored(y, lower=1.5)",
    "rounded": "rounded(whole, 1)",
    "dilution": "dilution(mic)",
    "titre": "titre(mic)",
    "dates": "surv(end - start, event)",
}.items():
    _fit(variant, 100 * K, f"{response} ~ x + z + site")
for method, size in {"mle": 5 * K, "nuts": 500}.items():
    add(f"families.from_pymc:{method}", size, lambda table, m=method: _fit_beta(table, m))
add("families.ordinal", None, lambda: cp.families.ordinal("probit", ["low", "fair", "high"]))
add("families.cured", 20 * K, lambda table: _fit_cured(table))

# What every fit can do.
for owner, it, size in [
    ("RegressionFit", "regression", 20 * K),
    ("RegressionFit:nuts", "posterior", 5 * K),
    ("RegressionFit:groups", "grouped", K),
    ("RegressionFit:nuts-groups", "hierarchy", K),
    ("CategoricalFit", "categorical", K),
    ("GaussianFit", "gaussian", K),
    ("MixtureFit", "mixture", K),
    ("DistributedFit", "distributed", 20 * K),
]:
    methods(owner, it, size, "summary", save=lambda it: it.save("fit.nc"))
    methods(owner, it, size, report=lambda it: it.report("report.html"))
    add(f"load:{it}", size, lambda it: partial(cp.load, saved(it, "kept")), it=it, prepares=True)
    if it != "distributed":
        methods(owner, it, size, "loo")
        methods(owner, it, min(size, K), idata=lambda it: it.idata, model=lambda it: it.model)
methods("RegressionFit", "posterior", 5 * K, "prior_sensitivity")
add("loo", 2 * K, lambda idata: cp.loo(idata))
add("compare", K, lambda regression, rival: cp.compare({"a": regression, "b": rival}))
add("bounds", 100 * K, lambda intervals: cp.bounds(intervals))

# What each kind of fit adds.
ANSWERS = {
    "impute": lambda it: it.impute(5, seed=0),
    "residuals": lambda it: it.residuals(seed=0),
    "predict": lambda it, table: it.predict(table),
}
methods("RegressionFit", "regression", 20 * K, "family_check information_lost bounds", **ANSWERS)
methods("RegressionFit", "regression", 2 * K, "coarsening_sensitivity")
methods("RegressionFit:groups", "grouped", K, "group_effects family_check", **ANSWERS)
methods("RegressionFit:coarse", "exposed", 2 * K, "average", **ANSWERS)
methods("RegressionFit", "exposed", 2 * K, "impute_predictors")
_fit("coarse", 20 * K, "x ~ log(typed) + z", family="normal", coarse={"typed": "lognormal"})
methods("RegressionFit:nuts", "posterior", 5 * K, **ANSWERS)
methods("RegressionFit", "binned", 20 * K, replicate=lambda it: it.replicate(5, seed=0))
for kind, at in {"quantile": 0.9, "cdf": 3, "survival": 3}.items():
    name = f"RegressionFit.predict:{kind}"
    add(name, 2 * K, lambda regression, table, k=kind, at=at: regression.predict(table, k, at))
for kind in ("hazard", "restricted_mean"):
    name = f"RegressionFit.predict:{kind}"
    add(name, 2 * K, lambda regression, table, k=kind: regression.predict(table, k, 3))
add(
    "RegressionFit.predict:given",
    2 * K,
    lambda regression, table: regression.predict(table, given="y"),
)
TIMES = np.linspace(0.1, 10, 100)
QUESTIONS_OF_A_FIT = {
    "average": lambda it: it.average("survival", TIMES),
    "contrast": lambda it: it.contrast("site", "median"),
    "derive": lambda it: it.derive(lambda p: p["x"] / p["z"]),
    "score": lambda it, table: it.score(table),
}
for variant, it, size in [
    ("", "regression", 100 * K),
    (":nuts", "posterior", 100 * K),
    (":groups", "grouped", K),
    (":survey", "surveyed", 100 * K),
]:
    methods(f"RegressionFit{variant}", it, size, "ratios test", **QUESTIONS_OF_A_FIT)
    add(
        f"RegressionFit.average:restricted{variant.replace(':', '-')}",
        size,
        lambda it: it.average("restricted_mean", TIMES),
        it=it,
    )
    add(
        f"RegressionFit.average:gini{variant.replace(':', '-')}",
        size,
        lambda it: it.average("gini"),
        it=it,
    )
add(
    "RegressionFit.average:profile",
    20 * K,
    lambda regression: regression.average(intervals="profile"),
)
add("Survey", None, lambda: cp.Survey(weights="y", cluster="clinic"))
add("fit:survey", 100 * K, lambda table: surveyed(table))
for groups in ("average", "zero", "new"):
    name = f"RegressionFit.predict:groups-{groups}"
    add(name, K, lambda grouped, table, g=groups: grouped.predict(table, "cdf", 3, groups=g))
methods("OrdinalFit", "ordinal", 20 * K, "shares bounds information_lost", **ANSWERS)
methods("OrdinalFit", "ordinal", 20 * K, "proportionality_check")
methods("OrdinalFit", "ordinal", 2 * K, report=lambda it: it.report("report.html"))
methods("CategoricalFit", "categorical", K, "predict shares bounds information_lost")
methods("CategoricalFit", "categorical", 20 * K, impute=ANSWERS["impute"])
methods(
    "DistributedFit",
    "distributed",
    2 * K,
    "ratios test",
    predict=ANSWERS["predict"],
    average=lambda it, table: it.average("median", data=table),
    contrast=lambda it, table: it.contrast("site", data=table),
    **{name: QUESTIONS_OF_A_FIT[name] for name in ("derive", "score")},
)
add("fit_each", 2 * K, lambda table: fit_clinics(table))
methods("Fits", "clinics", K, "summary predict average ratios test family_check")
methods("Fits", "clinics", K, contrast=lambda it: it.contrast({"x": (0, 1)}))
methods("Fits", "clinics", K, derive=lambda it: it.derive(lambda p: p["x"] / p["sigma"]))
methods("Fits", "clinics", K, report=lambda it: it.report("report.html"))
methods("GaussianFit", "gaussian", K, impute=ANSWERS["impute"])
methods("MixtureFit", "mixture", 20 * K, "memberships", sample=lambda it, n: it.sample(n, seed=0))
methods("MixtureFit", "mixture", 20 * K, density=lambda it, values: it.density(values))
methods("LearnedMixture", "learned", 20 * K, "memberships", sample=lambda it, n: it.sample(n, 0))
methods("LearnedMixture", "learned", 20 * K, density=lambda it, values: it.density(values))

for name in ("estimates", "influence", "prior_sensitivity"):
    _plot(name, "posterior", 5 * K)
for name in ("density", "trace"):
    _plot(name, "posterior", 5 * K, "x")
_plot("coarsening_sensitivity", "regression", 2 * K, "x")
_plot("effect", "regression", 20 * K, "x")
_plot("forest", "regression", 20 * K)
_plot("observed", "regression", 20 * K)
_plot("npmle", "regression", 2 * K)
_plot("residuals", "regression", 20 * K, seed=0)
_plot("replicates", "binned", 20 * K, seed=0)
_plot("group_effects", "grouped", K)
_plot("smooth", "curved", 20 * K, "s(x)")
_plot("level_shares", "ordinal", 20 * K, "site")
_plot("label_shares", "categorical", K)
_plot("label_probabilities", "categorical", K, "x")
_plot("pair", "gaussian", K)
_plot("mixture", "mixture", 20 * K)
add("plots.ppc", 5 * K, lambda table: _ppc(table), prepares=True)

# Curves by group.
add("Curves.test:strata", 100 * K, lambda stratified: stratified.test())
CURVES = {
    "times": ("surv(y, event) ~ site", 1000 * K),
    "nondetects": ("typed ~ site", 100 * K),
    "visits": ("interval(lower, upper) ~ site", 20 * K),
}
for kind, (formula, large) in CURVES.items():
    add(f"curves:{kind}", large, partial(lambda it, table: cp.curves(it, table), formula))
for kind in ("times", "visits"):
    methods(
        f"Curves:{kind}",
        kind,
        20 * K,
        "summary quantile test",
        survival=lambda it: it.survival(TIMES),
        cdf=lambda it: it.cdf(TIMES),
        mean=lambda it: it.mean(5),
        contrast=lambda it: it.contrast("site", "restricted_mean", 5),
        at_risk=lambda it: it.at_risk(TIMES),
        report=lambda it: it.report("curves.html"),
    )
_plot("survival", "times", 20 * K)
_plot("probability", "rival", 2 * K, "site", mark=0.1)

# Hazard models.
for name, formula in [
    ("cox", FOLLOWED),
    ("proportional_odds", BINNED),
    ("spline_hazard", FOLLOWED),
    ("spline_odds", BINNED),
]:
    add(
        f"families.{name}",
        20 * K,
        lambda table, name=name, formula=formula: fit(table, formula, getattr(cp.families, name)()),
    )
_fit("cox-visits", 20 * K, family="cox")
_fit("cox-start-stop", 100 * K, "surv(entry, y, event) ~ x + z + strata(site)", family="cox")
_fit("cox-cluster", 100 * K, FOLLOWED, family="cox", cluster="clinic")
_fit("cox-frailty", 200, FOLLOWED + " + (1 | clinic)", family="cox")
_fit("cox-varying", 20 * K, FOLLOWED, family="cox", formulas={"log_time": "~ x"})
_fit("nuts-cox", K, FOLLOWED, family="cox", method="nuts")
for owner, it in [("StepFit", "steps"), ("StepFit:visits", "visit_steps")]:
    methods(
        owner,
        it,
        5 * K,
        "proportionality_check",
        predict=lambda it, table: it.predict(table, "survival", 3),
        average=lambda it: it.average("survival", TIMES),
        contrast=lambda it: it.contrast("site", "restricted_mean", 3),
    )
methods(
    "StepFit",
    "steps",
    5 * K,
    "family_check information_lost",
    impute=ANSWERS["impute"],
    residuals=ANSWERS["residuals"],
    report=lambda it: it.report("report.html"),
)
add("StepFit.replicate", 5 * K, lambda it: it.replicate(5, seed=0), it="binned_steps")

# Heaped values.
add("fit:heaped", 100 * K, lambda reports: fit(reports, "heaped(y, 0.1, 0.5, 1) ~ x + site"))
methods("HeapedFit", "heaped", 20 * K, "information_lost", replicate=lambda it: it.replicate(5, 0))
_plot("heaps", "heaped", 20 * K)

# Competing causes.
add("fit:causes", 100 * K, lambda failures: fit(failures, "surv(y, event, cause=mode) ~ x"))
add(
    "fit:causes-visits",
    5 * K,
    lambda failures: fit(failures, "interval(lower, upper, cause=mode) ~ x"),
)
methods(
    "CompetingFit",
    "competing",
    20 * K,
    "cause_probabilities",
    predict=lambda it: it.predict(None, "incidence", 3, intervals="wald"),
    average=lambda it: it.average("incidence", 3),
)
methods(
    "CompetingCurves",
    "incidences",
    20 * K,
    incidence=lambda it: it.incidence(TIMES),
    test=lambda it: it.test("a"),
)
_plot("incidence", "competing", 20 * K)

# Estimates with no family, label sets and statistical queries.
add("npmle:intervals", 20 * K, lambda intervals: cp.npmle(intervals))
add(
    "npmle:truncation",
    2 * K,
    lambda intervals, table: cp.npmle(intervals, None, (table.entry, None)),
)
add("npmle:labels", 100 * K, lambda sets: cp.npmle(sets))
methods("IntervalEstimate", "curve", 20 * K, cdf=lambda it, table: it.cdf(table.y))
methods("IntervalEstimate", "curve", 20 * K, survival=lambda it, table: it.survival(table.y))
methods("IntervalEstimate", "curve", 2 * K, band=lambda it: it.band([2, 4], n_jobs=1))
methods("LabelEstimate", "shares", 100 * K, band=lambda it: it.band(n_jobs=1))
add("Coarsening", None, lambda: cp.Coarsening(QUESTIONS))
add("Coarsening.coarsen", 100 * K, lambda questions, classes: questions.coarsen(classes, seed=0))
add("Coarsening.alpha", 8, lambda n: _halves(n).alpha(), small=4)
add("Coarsening.plan", 8, lambda n: _halves(n).plan(0.02), small=4)
add("sq.Oracle", 100 * K, lambda points, sets, questions: cp.sq.Oracle(points, sets, questions))
methods("Oracle", "oracle", 100 * K, "label_weights", query=lambda it: it.query([1, 0, 0, 0]))
add("Oracle.rejection_query", 100 * K, lambda oracle: oracle.rejection_query([1, 0, 0, 0], seed=0))
methods("Answer", "answer", None, "interval")
add("sq.sample_budget", None, lambda: cp.sq.sample_budget(4, tau=0.1, delta=0.1, alpha=0.5))
add("sq.stat_query", 3, lambda questions, n: _stat_query(questions, 1 / n), small=2)
add("sq.descend", 5 * K, lambda oracle: cp.sq.descend(oracle, _loss, [np.zeros((3, 4))], steps=50))
add("CoarseLogisticRegression", None, lambda: cp.CoarseLogisticRegression())
for variant, size, options in [
    ("ridge", 20 * K, {"ridge": 1.0}),
    ("cv", 2 * K, {"n_jobs": 1}),
]:
    name, made = f"CoarseLogisticRegression.fit:{variant}", cp.CoarseLogisticRegression(**options)
    add(name, size, lambda points, sets, made=made: made.fit(points, sets))
for name in ("decision_function", "predict", "predict_proba", "predict_log_proba"):
    call = {name: lambda it, points, name=name: getattr(it, name)(points)}
    methods("CoarseLogisticRegression", "classifier", 100 * K, **call)
call = {"score": lambda it, points, sets: it.score(points, sets)}
methods("CoarseLogisticRegression", "classifier", 100 * K, **call)
add("CoarseClassifier", None, lambda: cp.CoarseClassifier(GaussianNB()))
wrapper = cp.CoarseClassifier(GaussianNB())
add("CoarseClassifier.fit", 5 * K, lambda points, sets: wrapper.fit(points, sets))
for name in ("predict", "predict_proba", "predict_log_proba"):
    call[name] = lambda it, points, name=name: getattr(it, name)(points)
methods("CoarseClassifier", "wrapped_classifier", 20 * K, **call)
add(
    "set_log_score",
    100 * K,
    lambda it, points, sets: cp.set_log_score(it, points, sets),
    it="classifier",
)

# The regressor and the boosters' objective.
add("CoarseRegressor", None, lambda: cp.CoarseRegressor())
add(
    "CoarseRegressor.fit",
    5 * K,
    lambda features, intervals: cp.CoarseRegressor(family="lognormal").fit(features, intervals),
)
methods(
    "CoarseRegressor",
    "regressor",
    100 * K,
    predict=lambda it, features: it.predict(features),
    score=lambda it, features, intervals: it.score(features, intervals),
)
add(
    "interval_log_score",
    100 * K,
    lambda regressor, features, intervals: cp.interval_log_score(regressor, features, intervals),
)
add("objective", 100 * K, lambda intervals: cp.objective("lognormal", intervals))
add("objective:round", 100 * K, lambda loss, scores: loss(scores))
methods(
    "Objective",
    "loss",
    100 * K,
    metric=lambda it, scores, intervals: it.metric(intervals)(None, scores),
    calibrate=lambda it, scores, intervals: it.calibrate(scores, intervals),
)
methods(
    "OutcomeDistribution",
    "calibrated",
    100 * K,
    predict=lambda it, scores: it.predict(scores),
    log_score=lambda it, scores, intervals: it.log_score(scores, intervals),
)

# Gaussians, mixtures and the tournament.
for method, size in {"mle": 20 * K, "map": 20 * K, "nuts": K}.items():
    add(f"fit_gaussian:{method}", size, lambda pairs, m=method: _gaussian(pairs, m))
add("fit_gaussian:boxes", 150, lambda boxes: _gaussian(boxes), small=50)
add("fit_gaussian:polytopes", 20 * K, lambda polytopes: _gaussian(polytopes, cov=COV))
add(
    "fit_gaussian:covariates", 5 * K, lambda pairs, table: _gaussian(pairs, covariates=table[["x"]])
)
_fit("joint", 20 * K, JOINT, "metals")
methods(
    "JointFit",
    "joint",
    20 * K,
    "predict average ratios test impute",
    contrast=lambda it: it.contrast("site"),
    report=lambda it: it.report("report.html"),
)
add("fit_convex", 2 * K, lambda points: fit_balls(points))
methods("ConvexFit", "convex", None, "summary")
add("hardness.max_cut", 14, lambda graph: cp.hardness.max_cut(graph, seed=0), small=5)
add("hardness.sensitivity", None, lambda: cp.hardness.sensitivity(7))
add("hardness.Reduction", 14, lambda graph: cp.hardness.Reduction(graph), small=5)
add("Reduction.simulate", 14, lambda reduction: reduction.simulate(cut=4, seed=0), small=5)
add("Reduction.learn", 14, lambda reduction, samples: reduction.learn(samples), small=5)
add("Reduction.cut_size", 14, lambda reduction, n: reduction.cut_size(np.arange(n) < 2), small=5)
for method in ("mle", "map", "nuts", "tournament"):
    add(f"fit_mixture:{method}", 20 * K, lambda cells, m=method: _mixture(cells, 2, m))
add(
    "fit_mixture:learner",
    20 * K,
    lambda values: cp.fit_mixture(values, 2, learner=_learner, seed=0),
)
add("fit_mixture:choice", 20 * K, lambda cells: _mixture(cells, range(1, 4)))
add("fit_mixture:boxes", 20 * K, lambda points: _mixture(_two_clouds(points), 2))
add("GaussianMixture", None, lambda: cp.GaussianMixture([0.6, 0.4], [-2, 3], [1, 2]))
for name in ("logpdf", "pdf", "cdf", "sf"):
    add(f"GaussianMixture.{name}", 100 * K, lambda law, values, m=name: getattr(law, m)(values))
for name in ("log_masses", "memberships"):
    add(f"GaussianMixture.{name}", 100 * K, lambda law, cells, m=name: getattr(law, m)(cells))
add("GaussianMixture.rvs", 100 * K, lambda law, n: law.rvs(n, random_state=0))
add("GaussianMixture.ppf", 10 * K, lambda law, values: law.ppf(law.cdf(values)))
for method in ("mle", "map", "nuts"):
    add(
        f"fit_mixture:weibull-{method}",
        20 * K,
        lambda values, m=method: _mixture(np.exp(values), 2, m, family="weibull"),
    )
add("fit_mixture:dilutions", 100 * K, lambda mics: _mixture("dilution(mic)", 2, data=mics))
methods("MixtureFit", "strains", K, "crossing ecoff", quantile=lambda it: it.quantile(0.99, 0))
add("FamilyMixture", None, lambda: cp.FamilyMixture("poisson", [0.6, 0.4], {"mu": [0, 2]}))
for name in ("logpdf", "pdf", "cdf", "sf", "log_masses", "memberships"):
    add(
        f"FamilyMixture.{name}", 100 * K, lambda modes, mics, m=name: getattr(modes, m)(mics["mic"])
    )
add("FamilyMixture.ppf", 10 * K, lambda modes, n: modes.ppf(np.linspace(0, 1, n)))
add("FamilyMixture.rvs", 100 * K, lambda modes, n: modes.rvs(n, random_state=0))
methods("FamilyMixture", "modes", None, component=lambda it: it.component(0))
methods("FamilyMixture", "modes", None, quantiles=lambda it: it.quantiles([0.5, 0.99]))
for it in ("values", "cells"):
    add(
        f"tournament:{it}",
        20 * K,
        lambda candidates, it: cp.tournament(candidates, it, seed=0),
        it=it,
    )
add(
    "tournament:mixtures",
    20 * K,
    lambda cells: cp.tournament(
        [cp.GaussianMixture([0.6, 0.4], [-2, m], [1, 2]) for m in range(8)], cells, seed=0
    ),
)
add(
    "tournament:pymc",
    20 * K,
    lambda cells: cp.tournament([pm.Normal.dist(m, 3) for m in range(4)], cells, seed=0),
)
add(
    "tournament:fits",
    20 * K,
    lambda mixture, law, cells: cp.tournament([mixture, law], cells, seed=0),
)
methods("Tournament", "winner", None, "guarantee summary")
methods("Guarantee", "guarantee", None, bound=lambda it: it.bound(0.02))
add(
    "exhaustive_mixture",
    2 * K,
    lambda values: cp.exhaustive_mixture(_learner, [-4, 2, -2, 4], values, 2, accuracy=0.5, seed=0),
)
add("exhaustive_count", None, lambda: cp.exhaustive_count(10, 2, 0.1))
add("mixture_sample_rates", None, lambda: cp.mixture_sample_rates(3, 2, 0.1))

# One value and gradient of a compiled model, as a sampler asks for them.
_coarse("lognormal", 100 * K, "intervals", lambda t: pm.LogNormal.dist(t[0], pt.exp(t[1])))
_coarse("gamma", 100 * K, "intervals", lambda t: pm.Gamma.dist(pt.exp(t[0]), pt.exp(t[1])))
_coarse("logcdf", 100 * K, "intervals", lambda t: pm.Laplace.dist(t[0], pt.exp(t[1])))
_coarse("mixture", 100 * K, "intervals", lambda t: pm.NormalMixture.dist([0.5, 0.5], t[:2], 2))
_coarse(
    "quadrature", 5 * K, "intervals", lambda t: pm.SkewNormal.dist(mu=t[0], sigma=3, alpha=t[1])
)
_coarse("hessian", 100 * K, "intervals", lambda t: pm.LogNormal.dist(t[0], pt.exp(t[1])), order=2)
_coarse("jax", 100 * K, "intervals", lambda t: pm.LogNormal.dist(t[0], pt.exp(t[1])), mode="JAX")
_coarse("labels", 100 * K, "sets", lambda t: pm.Categorical.dist(logit_p=pt.concatenate([t, [0]])))
_coarse("boxes", 2 * K, "boxes", lambda t: pm.MvNormal.dist(t, COV))
_gradient(
    "Coarse:truncation",
    100 * K,
    "table",
    lambda it, t: cp.Coarse(
        "y",
        pm.Weibull.dist(pt.exp(t[1]), pt.exp(t[0])),
        observed=_held(it),
        truncation=(1e-3, None),
    ),
)
_gradient(
    "Coarse:bounds",
    100 * K,
    "table",
    lambda it, t: cp.Coarse(
        "y", pm.Normal.dist(t[0], 3), bounds=(data(it.lower) + t[2], data(it.upper) + t[1])
    ),
)
_gradient(
    "Coarse:minibatch",
    100 * K,
    "intervals",
    lambda it, t: cp.Coarse(
        "y",
        pm.Normal.dist(t[0], 3),
        observed=pm.Minibatch(data(it), batch_size=100),
        total_size=len(it),
    ),
)
_gradient(
    "ops.interval_logp",
    100 * K,
    "table",
    lambda it, t: cp.ops.interval_logp(
        "weibull", data(it.lower), data(it.upper), t[0] + t[2] * data(it.x), pt.exp(t[1])
    ),
)
_gradient(
    "ops.delay_logp",
    20 * K,
    "table",
    lambda it, t: cp.ops.delay_logp(
        "weibull", -1, 0, data(it.lower), data(it.upper), t[0] + t[2] * data(it.x), pt.exp(t[1])
    ),
)
_gradient(
    "ops.set_logp",
    100 * K,
    "sets",
    lambda it, t: cp.ops.set_logp(it, data(np.ones(len(it)))[:, None] * pt.concatenate([t, [0]])),
)
_gradient(
    "ops.box_logp",
    2 * K,
    "boxes",
    lambda it, t: cp.ops.box_logp(data(it.lower), data(it.upper), t, COV),
)
_gradient("ops.polytope_logp", 2 * K, "polytopes", lambda it, t: cp.ops.polytope_logp(it, t, COV))
add(
    "ops.box_error",
    2 * K,
    lambda boxes: cp.ops.box_error(boxes.lower, boxes.upper, np.zeros(3), COV),
)
add(
    "ops.polytope_error",
    2 * K,
    lambda polytopes: cp.ops.polytope_error(polytopes, np.zeros(3), COV),
)

# The commands, run in this process so that their imports are left out.
FIT = [BINNED, "--family", "lognormal", "--seed", "0", "--report", "report.html", "--method", "mle"]
_command("fit:by", K, lambda csv: [csv, "typed ~ x", *FIT[1:], "--by", "site", "--average"])
_command("curves", 20 * K, lambda csv: [csv, "typed ~ site", "--json"])
_command("mixture", 20 * K, lambda csv: [csv, "typed", *FIT[1:]])
_command("average", 20 * K, lambda file: [file, "--by", "site"])
_command("contrast", 20 * K, lambda file: [file, "site"])
_command("sensitivity", 2 * K, lambda file: [file, "x"])
_command("ratios", 20 * K, lambda file: [file])
_command("test", 20 * K, lambda file: [file])
_command("proportionality", 20 * K, lambda cox_file: [cox_file])
_command("score", 20 * K, lambda file, csv: [file, csv])
_command("derive", 20 * K, lambda file: [file, "x / z"])
add("datasets.names", None, lambda: cp.datasets.names())
for name in ("about", "load", "path"):
    add(f"datasets.{name}", None, lambda name=name: getattr(cp.datasets, name)("income_survey"))
_command("dataset", None, lambda: ["fans"])
_command("demo", None, lambda: [])
_command("inspect", 20 * K, lambda csv: [csv])
_command("fit", 20 * K, lambda csv: [csv, *FIT, "--save", "fit.nc", "--summary", "summary.csv"])
_command("predict", 2 * K, lambda file, csv: [file, csv, "--output", "out.csv"])
_command("predict:xlsx", 2 * K, lambda file, csv: [file, csv, "--output", "out.xlsx"])
_command("impute", 20 * K, lambda file: [file, "--seed", "0", "--output", "out.csv"])
_command("report", K, lambda file: [file, "--output", "report.html"])
_command("compare", K, lambda file, rival_file: [file, rival_file])


def _held(table: Any) -> Any:
    return pm.Data("held", table[["lower", "upper"]].to_numpy())


def _fit_cured(table: Any) -> Any:
    times = table.assign(y=table["y"].where(table["event"], 2 * table["y"].max()))
    return fit(times, "surv(y, event) ~ x + z", cp.families.cured(), formulas={"cure": "~ site"})


def _fit_beta(table: Any, method: str) -> Any:
    family = cp.families.from_pymc(pm.Beta, mu="logit", nu="log")
    return fit(table, "interval(cover, cover + 0.2) ~ x + z", family, method)


def _gaussian(observed: Any, method: str = "mle", **options: Any) -> Any:
    return cp.fit_gaussian(observed, **settings(method), **options)


def _mixture(observed: Any, components: Any, method: str = "mle", **options: Any) -> Any:
    return cp.fit_mixture(observed, components, n_jobs=1, **settings(method), **options)


def _ppc(table: Any) -> Callable:
    plot = cp.plots.ppc
    with pm.Model() as model:
        observed = cp.Rounding(1).coarsen(table.y)
        cp.Coarse("y", pm.LogNormal.dist(pm.Normal("mu", 1), 0.7), observed=observed)
        idata = pm.sample(100, tune=100, chains=1, nuts_sampler="pymc", random_seed=0)
    return lambda: plot(idata, model=model, ax=Figure().subplots())


def _halves(labels: int) -> Any:
    """Ask whether a label is among the first few, for every number of them."""
    return cp.Coarsening([[range(cut), range(cut, labels)] for cut in range(1, labels)])


def _stat_query(questions: Any, tau: float) -> Any:
    def draw(n: int, rng: np.random.Generator) -> tuple:
        return np.zeros((n, 1)), questions.coarsen(rng.integers(4, size=n), rng)

    return cp.sq.stat_query(draw, [1, 0, 0, 0], range(4), tau=tau, delta=0.1, alpha=0.5, seed=0)


def _loss(points: Any, slopes: Any) -> Any:
    return -pt.special.log_softmax(points @ slopes, axis=1)


def _two_clouds(points: np.ndarray) -> Any:
    return cp.Grid(1).coarsen(points[:, :2] + 5 * (np.arange(len(points)) % 2)[:, None])


def _learner(rows: np.ndarray) -> Any:
    return stats.norm(rows.mean(), rows.std()) if rows.std() else None

"""Every estimator evaluates the op that a PyMC model would hold, and compiles no graph."""

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.maker import FunctionMaker

import coarse_pp as cp
from coarse_pp.ops.boxes import BoxLogp
from coarse_pp.ops.interval import IntervalLogp
from coarse_pp.ops.sets import SetLogp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
VALUES = X[:, 0] + np.repeat([-3, 3], 100)
ROUNDED = cp.Rounding(1).coarsen(VALUES)
PAIRINGS = cp.Coarsening([[["a", "b"], ["c"]], [["a"], ["b", "c"]]])
SETS = PAIRINGS.coarsen(RNG.choice(list("abc"), 200), seed=0)
TABLE = {"lo": ROUNDED.lower, "hi": ROUNDED.upper, "z": ["|".join(sorted(each)) for each in SETS]}
CALLS = {
    "fit": (
        IntervalLogp,
        lambda: cp.fit("interval(lo, hi) ~ 1", TABLE, family="normal", method="mle"),
    ),
    "fit of labels": (SetLogp, lambda: cp.fit("labels(z) ~ 1", TABLE, method="mle")),
    "fit_gaussian": (BoxLogp, lambda: cp.fit_gaussian(cp.Grid(1).coarsen(X), method="mle")),
    "fit_mixture": (IntervalLogp, lambda: cp.fit_mixture(ROUNDED, 2, method="mle", seed=0)),
    "npmle of labels": (SetLogp, lambda: cp.npmle(SETS)),
    "npmle of intervals": (SetLogp, lambda: cp.npmle(cp.Intervals(VALUES, VALUES + 1))),
    "sq": (SetLogp, lambda: cp.sq.Oracle(X, SETS).query([1, 0, 0])),
    "classifier": (SetLogp, lambda: cp.CoarseLogisticRegression(ridge=1).fit(X, SETS)),
    "alpha": (SetLogp, PAIRINGS.alpha),
    "plan": (SetLogp, lambda: PAIRINGS.plan(0.1)),
    "tournament": (
        IntervalLogp,
        lambda: cp.tournament([pm.Weibull.dist(2, 5), pm.Normal.dist(0, 3)], ROUNDED),
    ),
    "tournament of labels": (
        SetLogp,
        lambda: cp.tournament([pm.Categorical.dist([0.2, 0.3, 0.5])], SETS, coarsening=PAIRINGS),
    ),
}


class Spy:
    """Stands in for a method of an op, and counts the calls that go through it."""

    def __init__(self, method):
        self.method, self.calls = method, 0

    def __get__(self, op, kind):
        def counted(*args, **options):
            self.calls += 1
            return self.method.__get__(op, kind)(*args, **options)

        return counted


@pytest.mark.parametrize("name", CALLS)
def test_an_op_is_evaluated_and_no_graph_is_compiled(name, monkeypatch):
    op, call = CALLS[name]
    # Alpha and Turnbull's Newton steps need the masses before their logs are taken.
    method = {"alpha": "mass", "npmle of intervals": "run_mass"}.get(name, "evaluate")
    spy = Spy(vars(op)[method])
    monkeypatch.setattr(op, method, spy)
    monkeypatch.setattr(FunctionMaker, "__init__", lambda *_, **__: pytest.fail("A graph compiled"))
    call()
    assert spy.calls > 0

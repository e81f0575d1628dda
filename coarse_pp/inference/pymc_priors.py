"""Priors as PyMC distributions: reading the user's, and adding priors to a model."""

from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Transform
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.inference.links import LINKS, Link
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters

# PyMC stores these with other arguments than it takes.
_SPELLINGS = {
    "Exponential": "Exponential(scale={0})",
    "Gamma": "Gamma({0}, scale={1})",
    "HalfNormal": "HalfNormal({1})",
}


class ChosenPriors:
    """The user's priors, compiled into one function of their parameters' working values.

    Attributes
    ----------
    positions : ndarray
        Where their parameters stand among all those with priors.
    support : ndarray
        The least and greatest working values, shaped (2, positions).
    centres : ndarray
        A typical working value of each.
    corners : ndarray
        The working value at which each density has a corner, or NaN.
    """

    def __init__(self, parameters: Parameters, dists: Mapping[str, Any]) -> None:
        self.positions = np.array([parameters.names.index(name) for name in dists])
        links = [parameters.links[at] for at in self.positions]
        self._compiled = compiled = _compile(tuple(map(_Choice.of, dists, dists.values(), links)))
        self.support, self.centres = compiled.support.copy(), compiled.centres.copy()
        self.corners = compiled.corners.copy()
        self.dists, self.descriptions = dict(compiled.dists), dict(compiled.descriptions)
        self.improper = [
            name
            for name, dist in self.dists.items()
            if isinstance(dist.owner.op, pm.Flat | pm.HalfFlat)
        ]

    def __call__(self, working: Floats) -> Floats:
        """Return each log density and its first two derivatives, stacked."""
        with self._compiled.lock:
            return self._compiled.function(working)


class _Choice(NamedTuple):
    """All that compiling a prior depends on. Distributions are equal only if they are one object.

    `arguments` has the numbers in its graph, which ``set_value`` can change between two fits.
    """

    name: str
    dist: TensorVariable
    link: str
    arguments: tuple[bytes, ...]

    @classmethod
    def of(cls, name: str, dist: Any, link: str) -> "_Choice":
        op = getattr(getattr(dist, "owner", None), "op", None)
        if not hasattr(op, "dist_params") or dist.name is not None:
            raise DataError(
                f"The prior for {name!r} must be an unnamed PyMC distribution, such as "
                f"pm.Normal.dist(0, 1), not {dist!r}. To hold a parameter still, use fixed=."
            )
        arguments = [
            (leaf.data if isinstance(leaf, TensorConstant) else leaf.get_value()).tobytes()
            for leaf in graph_inputs([dist])
            if isinstance(leaf, TensorConstant | TensorSharedVariable)
        ]
        return cls(name, dist, link, tuple(arguments))


class _Compiled:
    """The part of `ChosenPriors` that is slow to make, and that later fits can share."""

    def __init__(self, choices: tuple[_Choice, ...]) -> None:
        self.support = np.empty((2, len(choices)))
        self.centres, self.corners = np.full((2, len(choices)), np.nan)
        self.dists: dict[str, TensorVariable] = {}
        self.descriptions: dict[str, str] = {}
        # A term's columns share one distribution, and so one piece of the graph.
        sharing: dict[tuple[TensorVariable, str], list[int]] = {}
        for at, choice in enumerate(choices):
            sharing.setdefault((choice.dist, choice.link), []).append(at)
        working, names = pt.dvector("working"), [choice.name for choice in choices]
        terms = pt.zeros((3, len(choices)))
        for (given, kind), places in sharing.items():
            link = LINKS[kind]
            dist, support = _usable(given, names[places[0]], link)
            self.centres[places] = link.working(_evaluate(support_point(dist)))
            for at in places:
                self.dists[names[at]], self.descriptions[names[at]] = dist, _describe(given)
                self.support[:, at] = support
                if isinstance(dist.owner.op, pm.Laplace) and kind == "identity":
                    self.corners[at] = _arguments(dist)[0]
            terms = terms[:, places].set(_derivatives(dist, working[places], link))
        self.function = pm.compile([working], terms, on_unused_input="ignore")
        # Chains are threads, and a compiled function keeps its arguments in shared storage.
        self.lock = Lock()


_compile = lru_cache(maxsize=16)(_Compiled)


class Scaled(Transform):
    """Divides by a constant, so that PyMC's optimisers and jitter see numbers of order 1."""

    name = "scaled"
    ndim_supp = 0

    def __init__(self, unit: float) -> None:
        self.unit = np.float64(unit)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map a value to the scaled space."""
        return value / self.unit

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map a scaled value back."""
        return value * self.unit

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log slope of `backward`."""
        return pt.full_like(value, np.log(self.unit))


def add_priors(priors: Priors, flat: bool) -> dict[str, TensorVariable]:
    """Add a variable for each parameter to the current model, with its prior or a flat one."""
    parameters, variables = priors.parameters, {}
    chosen = priors.chosen.dists if priors.chosen else {}
    for at, name in enumerate(parameters.names):
        link, centre, spread = parameters.links[at], priors.centre[at], priors.spread[at]
        if name in chosen:
            dist = change_dist_size(chosen[name], ())
        elif link == "atanh":
            working = pm.Normal(variable_name(f"atanh {name}"), centre, spread)
            variables[name] = pm.Deterministic(variable_name(name), pt.tanh(working))
            continue
        elif flat:
            dist = (pm.HalfFlat if link == "log" else pm.Flat).dist()
        else:
            dist = (pm.LogNormal if link == "log" else pm.Normal).dist(centre, spread)
        unbounded = link == "identity" and np.isinf(priors.support[:, at]).all()
        options = {"default_transform": Scaled(parameters.units[at])} if unbounded else {}
        variables[name] = pm.modelcontext(None).register_rv(dist, variable_name(name), **options)
    return variables


def _usable(dist: TensorVariable, name: str, link: Link) -> tuple[TensorVariable, Floats]:
    """Check a prior, cut it to the parameter's range, and find its working support."""
    if dist.ndim or not dist.dtype.startswith("float"):
        raise DataError(f"The prior for {name!r} must be a continuous distribution of one number.")
    if rvs_in_graph(pm.logp(dist, 1.0, warn_rvs=False)):
        raise DataError(f"The prior for {name!r} must have numbers as its arguments.")
    support = np.array([-np.inf, np.inf])
    with pm.Model(model=None) as model:
        variable = model.register_rv(change_dist_size(dist, ()), "prior")
    if transform := model.rvs_to_transforms[variable]:
        ends = transform.backward(pt.as_tensor([-1e300, 1e300]), *variable.owner.inputs)
        support = np.sort(_evaluate(ends))
        support[np.abs(support) >= 1e300] *= np.inf
    low, high = link.ends
    if support[1] <= low or support[0] >= high:
        raise DataError(f"{name!r} must be {link.allows}, but its prior allows none.")
    if support[0] < low or support[1] > high:
        if isinstance(dist.owner.op, pm.Flat | pm.HalfFlat):
            least = max(low, support[0])
            dist = pm.HalfFlat.dist() if np.isinf(high) else pm.Uniform.dist(least, high)
        else:
            dist = pm.Truncated.dist(dist, lower=low, upper=None if np.isinf(high) else high)
    with np.errstate(divide="ignore"):
        return dist, link.working(support.clip(low, high))


def _derivatives(dist: TensorVariable, working: TensorVariable, link: Link) -> TensorVariable:
    one = pt.dscalar()
    terms = [pm.logp(dist, link.natural(one, pt))]
    for _ in range(2):
        terms.append(pytensor.grad(terms[-1], one, disconnected_inputs="ignore"))
    stacked = vectorize_graph(terms, {one: working})
    return pt.stack([pt.broadcast_to(term, working.shape) for term in stacked])


def _describe(dist: TensorVariable) -> str:
    kind = type(dist.owner.op).__name__.removesuffix("RV")
    if rvs_in_graph(dist.owner.op.dist_params(dist.owner)) or isinstance(
        dist.owner.op, pm.Truncated
    ):
        return f"{kind}(...)"
    numbers = [f"{number:.4g}" for number in _arguments(dist)]
    return _SPELLINGS.get(kind, f"{kind}({', '.join(numbers)})").format(*numbers)


def _arguments(dist: TensorVariable) -> list[float]:
    return [n for value in dist.owner.op.dist_params(dist.owner) for n in _evaluate(value).flat]


def _evaluate(value: TensorVariable) -> Floats:
    with np.errstate(over="ignore"):
        return np.array(value.eval(mode="FAST_COMPILE"), dtype=float)

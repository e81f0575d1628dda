"""Priors as PyMC distributions: reading the user's as data, and building them again."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.links import LINKS, Link
from coarse_pp.inference.prior_records import KINDS, Prior

_KINDS_OF_OPS = {getattr(getattr(pm, kind), "rv_type", None): kind for kind in KINDS}
_MAPS = {"tanh": pt.tanh, "exp": pt.exp}
# What PyTensor raises for an op that has no derivative.
_NO_DERIVATIVE = MethodNotDefined, NotImplementedError, pytensor.gradient.NullTypeGradError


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


class ChosenPriors:
    """The user's priors, compiled into one function of their parameters' working values.

    Attributes
    ----------
    names : list of str
        Their parameters.
    support : ndarray
        The least and greatest working values, shaped (2, names).
    centres : ndarray
        A typical working value of each.
    corners : ndarray
        The working value at which each density has a corner, or NaN.
    records : dict
        Each prior as data, cut to its parameter's range.
    """

    def __init__(self, choices: tuple[_Choice, ...]) -> None:
        self.names = [choice.name for choice in choices]
        self.support = np.empty((2, len(choices)))
        self.centres, self.corners = np.full((2, len(choices)), np.nan)
        self.records = dict.fromkeys(self.names, Prior("Flat"))
        # A term's columns share one distribution, and so one piece of the graph.
        sharing: dict[tuple[TensorVariable, str], list[int]] = {}
        for at, choice in enumerate(choices):
            sharing.setdefault((choice.dist, choice.link), []).append(at)
        working, terms = pt.dvector("working"), pt.zeros((3, len(choices)))
        for (given, kind), places in sharing.items():
            link, name = LINKS[kind], self.names[places[0]]
            try:
                prior = cut(_read(given), link)
                centre, derivatives = _derivatives(prior, working[places], link)
            except DataError as reason:
                raise DataError(f"The prior for {name!r} {reason}") from None
            self.records |= {self.names[at]: prior for at in places}
            low, high = prior.support
            with np.errstate(divide="ignore"):
                self.support[:, places] = link.working(np.array([[low], [high]], float))
            self.centres[places] = centre
            if low < prior.corner < high:
                self.corners[places] = link.working(prior.corner)
            terms = terms[:, places].set(derivatives)
        self._function = pm.compile([working], terms, on_unused_input="ignore")
        # Chains are threads, and a compiled function keeps its arguments in shared storage.
        self._lock = Lock()

    def __call__(self, working: Floats) -> Floats:
        """Return each log density and its first two derivatives, stacked."""
        with self._lock:
            return self._function(working)


_compile = lru_cache(maxsize=16)(ChosenPriors)


def compile_priors(dists: Mapping[str, Any], links: Iterable[str]) -> ChosenPriors:
    """Compile the priors of parameters with these links. That is slow, so later fits share it."""
    return _compile(tuple(map(_Choice.of, dists, dists.values(), links)))


def build(prior: Prior) -> TensorVariable:
    """Return the unnamed PyMC distribution. A `DataError` ends a sentence about the prior."""
    if prior.code is not None:
        return change_dist_size(prior.code, ())
    outer, _, kind = prior.kind.rpartition(" of ")
    if kind not in KINDS or outer not in ["", *_MAPS]:
        raise DataError(
            f"was {prior.kind}, which could not be stored as data. Fit again for the model."
        )
    dist = getattr(pm, kind).dist
    arguments = {name: _argument(each) for name, each in prior.arguments.items()}
    if not outer:
        return dist(**arguments)

    def mapped(*inputs: TensorVariable) -> TensorVariable:
        return _MAPS[outer](dist(**dict(zip(arguments, inputs, strict=False)), size=inputs[-1]))

    return pm.CustomDist.dist(*arguments.values(), dist=mapped, class_name=outer.title() + kind)


def _argument(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(each, Prior) for each in value):
        return [build(each) for each in value]
    return build(value) if isinstance(value, Prior) else np.asarray(value, float)


def build_for_sampling(prior: Prior) -> TensorVariable:
    """Return what `build` does, with a support point from which PyMC's samplers can start."""
    dist = build(prior)
    if prior.kind != "Truncated":
        return dist
    # An initval would do, but pm.compute_log_likelihood refuses a model that has one.
    start = _typical(prior, dist)
    return pm.CustomDist.dist(
        dist=lambda size: build(prior),
        support_point=lambda rv, size: pt.full_like(rv, start),
        class_name="Truncated" + prior.arguments["dist"].kind,
    )


def cut(prior: Prior, link: Link) -> Prior:
    """Restrict a prior to its parameter's range. A `DataError` ends a sentence about the prior."""
    (least, greatest), (low, high) = prior.support, link.ends
    if low <= least and greatest <= high:
        return prior
    if greatest <= low or least >= high:
        raise DataError(f"allows no value that the parameter can take: it must be {link.allows}.")
    ends = {"lower": max(low, least), "upper": min(high, greatest)}
    ends = {name: float(end) for name, end in ends.items() if np.isfinite(end)}
    if prior.kind in ("Flat", "HalfFlat", "Uniform"):
        return Prior("Uniform", ends) if "upper" in ends else Prior("HalfFlat")
    if prior.kind in ("Normal", "TruncatedNormal"):
        return Prior("TruncatedNormal", {**prior.arguments, **ends})
    if prior.kind == "Truncated":
        return Prior("Truncated", {**prior.arguments, **ends})
    masses = [_mass(each, link) for each in prior.arguments.get("comp_dists", [prior])]
    if not sum(masses) > 0:
        raise DataError(f"gives no weight to what the parameter can be: {link.allows}.")
    if prior.kind != "Mixture":
        return Prior("Truncated", {"dist": prior, **ends})
    # PyMC cannot truncate a mixture, but that is a mixture of truncated components.
    shares = np.multiply(prior.arguments["w"], masses)
    kept = [cut(prior.arguments["comp_dists"][at], link) for at in np.flatnonzero(shares)]
    weights = (shares[shares > 0] / shares.sum()).tolist()
    return Prior("Mixture", {"w": weights, "comp_dists": kept}) if kept[1:] else kept[0]


def _mass(prior: Prior, link: Link) -> float:
    """Return the probability that a prior gives to its parameter's range."""
    (least, greatest), (low, high) = prior.support, link.ends
    try:
        dist = build(prior)
        above = np.exp(_evaluate(pm.logccdf(dist, float(low)))) if least < low else 1
        beyond = np.exp(_evaluate(pm.logccdf(dist, float(high)))) if high < greatest else 0
    except NotImplementedError:
        raise DataError(
            f"must be cut, since the parameter is {link.allows}, but PyMC has no CDF for "
            f"{prior.kind}. Choose a distribution that has one, or that has only such values."
        ) from None
    return float(above - beyond)


def _read(dist: TensorVariable) -> Prior:
    """Describe a distribution as data, as far as it is made of PyMC's own."""
    if dist.ndim or not dist.dtype.startswith("float"):
        raise DataError("must be a continuous distribution of one number.")
    [prior] = _read_each(dist)
    return prior


def _read_each(dist: TensorVariable) -> list[Prior]:
    """Describe each element of a distribution, which in a mixture may hold all the components."""
    op, name = dist.owner.op, type(dist.owner.op).__name__.removesuffix("RV").strip("_")
    # PyMC makes a new type for each LogitNormal.
    kind = name if name == "LogitNormal" else _KINDS_OF_OPS.get(type(op))
    if name in ("Censored", "Hurdle"):
        raise DataError("must be continuous, but it puts some weight on single values.")
    if name == "PolyaGamma":
        raise DataError("needs a density with a gradient, and PolyaGamma has none.")
    if kind == "Mixture":
        weights, *components = op.dist_params(dist.owner)
        parts = [prior for each in components for prior in _read_each(each)]
        return [Prior.of_inputs(kind, [_numbers(weights).tolist(), parts])]
    if kind == "Truncated":
        *inputs, lower, upper = dist.owner.inputs
        bases = _read_each(op.base_rv_op.make_node(*inputs).default_output())
        each = np.broadcast(np.array(bases), _numbers(lower), _numbers(upper))
        return [Prior.of_inputs(kind, [base, *map(float, ends)]) for base, *ends in each]
    inputs = [_numbers(each) for each in op.dist_params(dist.owner)]
    if kind is None:
        return [Prior(name, code=dist[at] if dist.ndim else dist) for at in range(_size(dist))]
    if kind == "Interpolated":
        return [Prior.of_inputs(kind, [each.ravel().tolist() for each in inputs])]
    table = np.reshape([np.resize(each, _size(dist)) for each in inputs], (-1, _size(dist)))
    return [Prior.of_inputs(kind, row) for row in table.T.tolist()]


def _size(dist: TensorVariable) -> int:
    return int(_evaluate(dist.size)) if dist.ndim else 1


def _numbers(argument: TensorVariable) -> Floats:
    if rvs_in_graph(argument) or np.isnan(values := _evaluate(argument)).any():
        raise DataError("must have numbers as its arguments.")
    return values


def _derivatives(prior: Prior, working: TensorVariable, link: Link) -> tuple[float, TensorVariable]:
    """Return a typical working value, and the log density with its first two derivatives."""
    one = pt.dscalar()
    try:
        dist = build(prior)
        logp = pm.logp(dist, link.natural(one, pt))
        slope = pytensor.grad(logp, one, disconnected_inputs="ignore")
        centre = float(link.working(_typical(prior, dist)))
        logp.eval({one: centre}, mode="FAST_COMPILE", on_unused_input="ignore")
    except _NO_DERIVATIVE:
        raise DataError(f"needs a density with a gradient, and {prior.kind} has none.") from None
    except ParameterValueError as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"is {prior}, whose arguments must satisfy {reason}.") from None
    try:
        curvature = pytensor.grad(slope, one, disconnected_inputs="ignore")
    except _NO_DERIVATIVE:
        step = 1e-6 * (abs(one) + (abs(centre) or 1.0))
        above, below = (vectorize_graph(slope, {one: one + each}) for each in (step, -step))
        curvature = (above - below) / (2 * step)
    stacked = vectorize_graph([logp, slope, curvature], {one: working})
    return centre, pt.stack([pt.broadcast_to(term, working.shape) for term in stacked])


def _typical(prior: Prior, dist: TensorVariable) -> float:
    """Return a value inside the support. PyMC's own can lie on an end of a truncated one."""
    (low, high), value = prior.support, float(_evaluate(support_point(dist)))
    if low < value < high:
        return value
    return low + 1.0 if np.isinf(high) else high - 1.0 if np.isinf(low) else (low + high) / 2


def _evaluate(value: TensorVariable) -> Floats:
    if isinstance(value, TensorConstant):
        return np.array(value.data, dtype=float)
    with np.errstate(all="ignore"):
        return np.array(value.eval(mode="FAST_COMPILE"), dtype=float)

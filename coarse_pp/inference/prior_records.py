"""Priors as plain data, which a fit and its file can hold without PyMC."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from coarse_pp.data.types import Floats

_LINE, _POSITIVE, _SHARE = (-np.inf, np.inf), (0, np.inf), (0, 1)


class _Kind(NamedTuple):
    """A distribution's keywords in the order of its op's inputs, and the ends of its support.

    An end is a number, or the keyword that sets it.
    """

    keywords: str
    support: tuple[float | str, float | str] = _LINE


# The distributions that a record may name. `_` is an input that PyMC fills in itself.
KINDS = {
    "AsymmetricLaplace": _Kind("b kappa mu"),
    "Beta": _Kind("alpha beta", _SHARE),
    "Cauchy": _Kind("alpha beta"),
    "ExGaussian": _Kind("mu sigma nu"),
    "Exponential": _Kind("lam", _POSITIVE),
    "Flat": _Kind(""),
    "Gamma": _Kind("alpha beta", _POSITIVE),
    "Gumbel": _Kind("mu beta"),
    "HalfCauchy": _Kind("beta", _POSITIVE),
    "HalfFlat": _Kind("", _POSITIVE),
    "HalfNormal": _Kind("_ sigma", _POSITIVE),
    "HalfStudentT": _Kind("nu sigma", _POSITIVE),
    "Interpolated": _Kind("x_points pdf_points _", ("x_points", "x_points")),
    "InverseGamma": _Kind("alpha beta", _POSITIVE),
    "Kumaraswamy": _Kind("a b", _SHARE),
    "Laplace": _Kind("mu b"),
    "Logistic": _Kind("mu s"),
    "LogitNormal": _Kind("mu sigma", _SHARE),
    "LogNormal": _Kind("mu sigma", _POSITIVE),
    "Mixture": _Kind("w comp_dists"),
    "Moyal": _Kind("mu sigma"),
    "Normal": _Kind("mu sigma"),
    "Pareto": _Kind("alpha m", ("m", np.inf)),
    "Rice": _Kind("nu sigma", _POSITIVE),
    "SkewNormal": _Kind("mu sigma alpha"),
    "SkewStudentT": _Kind("a b mu sigma"),
    "StudentT": _Kind("nu mu sigma"),
    "Triangular": _Kind("lower c upper", ("lower", "upper")),
    "Truncated": _Kind("dist lower upper", ("lower", "upper")),
    "TruncatedNormal": _Kind("mu sigma lower upper", ("lower", "upper")),
    "Uniform": _Kind("lower upper", ("lower", "upper")),
    "VonMises": _Kind("mu kappa", (-np.pi, np.pi)),
    "Wald": _Kind("mu lam alpha", ("alpha", np.inf)),
    "Weibull": _Kind("alpha beta", _POSITIVE),
}


@dataclass(frozen=True)
class Prior:
    """The name of a PyMC distribution, and the keyword arguments of its ``dist``.

    Attributes
    ----------
    kind : str
        A key of `KINDS`, perhaps after ``tanh of`` or ``exp of``. Any other is not data.
    arguments : dict
        Numbers, other priors, and lists of either.
    code : TensorVariable or None
        The distribution itself if it is not data, as a CustomDist is not. It is never stored.
    """

    kind: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    code: Any = field(default=None, compare=False)

    @classmethod
    def of_inputs(cls, kind: str, inputs: Sequence[Any]) -> Self:
        """Name the inputs of a distribution's op, which are not always what the user gave."""
        arguments = dict(zip(KINDS[kind].keywords.split(), inputs, strict=True))
        if rate := {"Exponential": "lam", "Gamma": "beta"}.get(kind):
            arguments[rate] = 1 / arguments[rate]
        elif kind == "Rice":
            arguments["nu"] *= arguments["sigma"]
        for end, is_open in (("lower", -np.inf), ("upper", np.inf)):
            if kind.startswith("Truncated") and arguments[end] == is_open:
                del arguments[end]
        arguments.pop("_", None)
        return cls(kind, arguments)

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        """Read what `to_json` gave. Every argument must be one that the distribution has."""

        def read(value: Any) -> Any:
            if isinstance(value, list):
                return [read(each) for each in value]
            return cls.from_json(value) if isinstance(value, dict) else float(value)

        kind, arguments = str(saved["kind"]), saved["arguments"]
        known = KINDS.get(kind.rpartition(" of ")[2], _Kind(""))
        if not set(arguments) <= set(known.keywords.split()):
            raise ValueError("a prior's arguments are wrong")
        return cls(kind, {name: read(value) for name, value in arguments.items()})

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read a prior as format 1 printed it: an op's name and inputs, or ``...`` for those."""
        kind, _, inside = text.partition("(")
        kind = {"InvGamma": "InverseGamma", "WeibullBeta": "Weibull"}.get(kind, kind)
        base = kind.removeprefix("tanh of ")
        inputs = re.findall(r"-?(?:inf|\d[\d.e+-]*)", inside)
        inputs = ["0"] * (base == "HalfNormal") + inputs
        if base not in KINDS or len(inputs) != len(KINDS[base].keywords.split()):
            return cls(text)
        return cls(kind, cls.of_inputs(base, [*map(float, inputs)]).arguments)

    def to_json(self) -> Any:
        """Return the kind and the arguments as dicts, lists and numbers."""

        def write(value: Any) -> Any:
            if isinstance(value, list):
                return [write(each) for each in value]
            return value.to_json() if isinstance(value, Prior) else value

        return {"kind": self.kind, "arguments": {k: write(v) for k, v in self.arguments.items()}}

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value, as far as they are known."""
        if self.kind == "Mixture":
            ends = np.array([each.support for each in self.arguments["comp_dists"]])
            return ends.min(), ends.max()
        own = KINDS[self.kind].support if self.kind in KINDS else _LINE
        low, high = (
            self.arguments.get(end, is_open) if isinstance(end, str) else end
            for end, is_open in zip(own, _LINE, strict=True)
        )
        least, greatest = self.arguments["dist"].support if self.kind == "Truncated" else _LINE
        return max(np.min(low), least), min(np.max(high), greatest)

    @property
    def corner(self) -> float:
        """The value at which the density has a corner, or NaN."""
        if self.kind == "Truncated":
            return self.arguments["dist"].corner
        keyword = {"Laplace": "mu", "AsymmetricLaplace": "mu", "Triangular": "c"}.get(self.kind, "")
        return self.arguments.get(keyword, np.nan)

    def __str__(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, list):
                return f"[{', '.join(map(show, value))}]"
            return str(value) if isinstance(value, Prior) else f"{value:.7g}"

        if self.code is not None:
            return f"{self.kind}(...)"
        is_plain = len(self.arguments) == 1 or list(self.arguments) == ["mu", "sigma"]
        shown = [
            show(value) if is_plain or name == "dist" else f"{name}={show(value)}"
            for name, value in self.arguments.items()
        ]
        return f"{self.kind}({', '.join(shown)})"

    def __reduce__(self) -> tuple[type, tuple]:
        # PyMC's code does not survive plain pickle.
        return type(self), (self.kind, self.arguments)

    def __deepcopy__(self, memo: dict) -> Self:
        return self


class PriorRecord(NamedTuple):
    """The priors that a fit used, and the variables that they are on. Empty if it used none.

    Attributes
    ----------
    priors : dict
        The prior of each free variable of the model.
    chosen : list of str
        The variables whose priors are the user's.
    means : dict
        For each intercept that is taken at the means of its predictor's free columns, those.
    """

    priors: dict[str, Prior]
    chosen: list[str]
    means: dict[str, Floats]

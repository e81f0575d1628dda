"""Any univariate PyMC distribution as a family."""

import ast
import inspect
import re
from collections.abc import Callable
from functools import cache, cached_property, reduce
from numbers import Integral, Real
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.traversal import ancestors

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, choice, suggestion
from coarse_pp.families.family import Bounds, Parameter, PerParameter
from coarse_pp.families.links import LINKS
from coarse_pp.families.univariate import Univariate
from coarse_pp.ops.general.graphs import op_of
from coarse_pp.ops.general.mass import has_atoms, log_mass
from coarse_pp.ops.general.quadrature import support
from coarse_pp.ops.general.tails import is_discrete

EXAMPLE = "from_pymc(pm.Beta, mu='logit', nu='log')"
SPELLINGS = ("from_pymc", "cp.families.from_pymc")
# PyMC builds these from other distributions, so they are no subclasses of pm.Distribution.
COMPOSED = "LogitNormal|ChiSquared|ZeroInflated[A-Z].*|Hurdle[A-Z].*"
WHOLE_NUMBERS = {"n", "N", "k", "lower", "upper"}
# Only the masses are worth Numba's time to compile. The rest runs on NumPy.
COMPILED, UNCOMPILED = get_mode("NUMBA"), Mode("py", "fast_compile")
# PyMC's icdf takes one minus an upper tail, which keeps too few digits of one below this.
LEAST_UPPER_TAIL = 1e-6
# PyMC gives these a mean even where they have none.
HAS_MEAN: dict[type, Callable] = {
    pm.StudentT.rv_type: lambda nu, *_: nu > 1,
    pm.SkewStudentT.rv_type: lambda a, b, *_: (a > 0.5) & (b > 0.5),
}


def from_pymc(distribution: Any, /, **keywords: str | float) -> Univariate:
    """Make a family for `cp.fit` from a univariate PyMC distribution, continuous or of counts.

    Parameters
    ----------
    distribution : class
        Such as ``pm.Beta``. A fit can be saved only if this is one of PyMC's own.
    **keywords : {"identity", "log", "logit", "atanh"} or number
        The link of each of its parameters, or a number at which to hold it. The first with a link
        takes the main formula. Each other is one row of the summary, or takes ``formulas=``.

    Raises
    ------
    DataError
        If a keyword or a link is unknown, or the distribution is not univariate.

    Examples
    --------
    >>> import pymc as pm
    >>> cp.families.from_pymc(pm.Binomial, p="logit", n=10)
    from_pymc(Binomial, p='logit', n=10)
    """
    if not (callable(distribution) and hasattr(distribution, "dist")):
        raise DataError(f"from_pymc takes a class, as in {EXAMPLE}, not {distribution!r}.")
    listed = inspect.signature(distribution.dist).parameters.values()
    known = [
        each.name for each in listed if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    for name, given in keywords.items():
        if name not in known:
            hint = suggestion(name, known)
            raise DataError(f"{distribution.__name__} has no parameter {name!r}. {hint}")
        if not isinstance(given, Real):
            keywords[name] = choice("link", given, list(LINKS))
        elif isinstance(given, Integral) and abs(int(given)) < 2**63:
            keywords[name] = int(given)
        elif not isinstance(given, Integral) and np.isfinite(float(given)):
            keywords[name] = float(given)
        else:
            raise DataError(f"{name} is too large, or not finite. For an open end, leave it out.")
    if not any(isinstance(each, str) for each in keywords.values()):
        raise DataError(f"Give at least one parameter a link, as in {EXAMPLE}.")
    return _cached(distribution, tuple(keywords.items()))


def from_text(text: str) -> Univariate:
    """Read a call of `from_pymc`, from a command or a saved file. It is parsed, and never run."""
    try:
        call: Any = ast.parse(text.strip(), mode="eval").body
        [name] = (re.sub(r"^(pm|pymc)\.", "", ast.unparse(each)) for each in call.args)
        keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        is_call = ast.unparse(call.func) in SPELLINGS and len(keywords) == len(call.keywords)
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        is_call = False
    if not is_call:
        raise DataError(f"The family {text[:200]!r} cannot be read. Write it like {EXAMPLE}.")
    own = {
        key: each
        for key, each in vars(pm).items()
        if inspect.isclass(each) and (issubclass(each, pm.Distribution) or re.match(COMPOSED, key))
    }
    if name not in own:
        raise DataError(f"PyMC has no distribution {name[:200]!r}. {suggestion(name, own)}")
    return from_pymc(own[name], **keywords)


class PymcFamily(Univariate):
    """A family whose masses are those that `cp.Coarse` gives a distribution."""

    def __init__(self, distribution: Any, keywords: tuple[tuple[str, Any], ...]) -> None:
        self.distribution, self.keywords, self.name = distribution, keywords, distribution.__name__
        links = {name: each for name, each in keywords if isinstance(each, str)}
        # Beside a location, these two names always mean a scale.
        scales = [("sigma", "log"), ("s", "log")] * (
            next(iter(links.items())) == ("mu", "identity")
        )
        self.parameters = tuple(
            Parameter(*each, power=float(each in scales)) for each in links.items()
        )
        self.ratios = {"odds": None} if self.parameters[0].link == "logit" else {}
        self._held = {name: np.array(each) for name, each in keywords if not isinstance(each, str)}
        self._values = [pt.dvector(each.name) for each in self.parameters]
        self._ends = pt.dvectors("lower", "upper")
        try:
            self._dist = dist = self.to_pymc(*self._values)
            if dist.ndim != 1 or getattr(dist.owner.op, "ndim_supp", 0) or has_atoms(dist):
                raise ValueError("it must be univariate, and either continuous or of counts")
            self._mass = _by_row(dist, log_mass(dist, *self._ends))
            self._slopes = pt.grad(self._mass.sum(), self._values)
            is_size = is_discrete(dist) and "NegativeBinomial" not in self.name
            fractions = [name for name, each in self._held.items() if each % 1]
            if is_size and WHOLE_NUMBERS.intersection([*links, *fractions]):
                raise ValueError("a parameter that is a whole number must be held at one")
        except (TypeError, ValueError, IndexError, AttributeError, NotImplementedError) as error:
            raise DataError(f"{self!r} gives no family: {_reason(error)}.") from error
        self.discrete = is_discrete(dist)
        self.floor, self.ceiling = map(float, self._counts() if self.discrete else self._support())

    def __repr__(self) -> str:
        is_own = getattr(pm, self.name, None) is self.distribution
        name = self.name if is_own else f"{self.distribution.__module__}.{self.name}"
        return f"from_pymc({name}, {', '.join(f'{key}={each!r}' for key, each in self.keywords)})"

    def __reduce__(self) -> tuple:
        return _cached, (self.distribution, self.keywords)

    spelling = property(__repr__)

    def to_pymc(self, *values: Any) -> Any:
        """Return the PyMC distribution."""
        names = [each.name for each in self.parameters]
        return self.distribution.dist(**dict(zip(names, values, strict=True)), **self._held)

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Return the log masses and their slopes, which are 0 where there is no mass."""
        rows = self._masses(sets.lower, sets.upper, *values)
        rows[1:, rows[0] == -np.inf] = 0
        return rows

    def mean(self, *values: Floats) -> Floats | None:
        """Return PyMC's mean, if it has a formula. Where there is no mean, it is not finite."""
        return self._mean and self._mean(*values)

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the values at which PyMC's mean is not finite."""
        return self._mean is not None and ~np.isfinite(self._mean(*values))

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats | None:
        """Return PyMC's quantile, if it has a formula."""
        tail = np.where(is_upper & (log_tail < np.log(LEAST_UPPER_TAIL)), np.nan, np.exp(log_tail))
        return self._icdf and self._icdf(np.where(is_upper, 1 - tail, tail), *values)

    @cached_property
    def _masses(self) -> Callable[..., Floats]:
        return self._function(self._ends, pt.stack([self._mass, *self._slopes]), COMPILED)

    @cached_property
    def _mean(self) -> Any:
        try:
            found, op = mean(self._dist), self._dist.owner.op
            if has_mean := HAS_MEAN.get(type(op)):
                found = pt.switch(has_mean(*op.dist_params(self._dist.owner)), found, np.nan)
        except UndefinedMomentException:
            found = np.nan
        except NotImplementedError:
            return None
        return self._function([], found + pt.zeros_like(self._values[0]))

    @cached_property
    def _icdf(self) -> Any:
        try:
            return self._function([share := pt.dvector()], pm.icdf(self._dist, share))
        except NotImplementedError:
            return None

    def _function(self, first: list, output: Any, mode: Mode = UNCOMPILED) -> Callable[..., Floats]:
        """Compile a function of some arrays and then the parameters, all of which broadcast."""
        mode, lock = mode.including("local_remove_check_parameter"), Lock()
        run = pytensor.function([*first, *self._values], output, mode, on_unused_input="ignore")

        @np.errstate(all="ignore")
        def evaluate(*arguments: Any) -> Floats:
            arrays = np.broadcast_arrays(*arguments)
            with lock:  # A function has one store for its inputs, and Dask has threads.
                found = run(*(each.astype(float).ravel() for each in arrays))
            return found.reshape(*found.shape[:-1], *arrays[0].shape)

        return evaluate

    def _support(self) -> list[float]:
        """Return the ends of the support. One that moves with a parameter counts as open."""
        if self.distribution is pm.LogitNormal:  # PyMC does not record its support.
            return [0.0, 1.0]
        ends = self._function([], pt.stack(support(self._dist)))(*[np.nan] * len(self._values))
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends).tolist()

    def _counts(self) -> list[float]:
        """Find the least count and the greatest, which is 1, a held number or infinite."""
        tried = np.unique([0, 1, *self._held.values()]).round() + np.array([[-1], [0], [1]])
        counts = pt.dvector()
        logp = self._function([counts], pm.logp(self._dist, counts.astype("int64")))
        before, at, after = logp(tried, *[0.5] * len(self._values)) > -np.inf
        return [
            min(tried[1, at & ~before], default=0.0),
            max(tried[1, at & ~after], default=np.inf),
        ]


@cache
def _cached(distribution: Any, keywords: tuple) -> PymcFamily:
    return PymcFamily(distribution, keywords)


def _by_row(dist: Any, mass: Any) -> Any:
    """Give no mass to the rows whose parameters are invalid. PyMC would give none to any row."""

    def conditions(test: Any) -> list:
        if test.ndim and not isinstance(op_of(test), pt.basic.MakeVector):
            return [test.all(axis=tuple(range(1, test.ndim)))]
        return [part for each in getattr(test.owner, "inputs", []) for part in conditions(each)]

    found = ancestors([pm.logp(dist, dist.type())])
    checks = [each.owner.inputs[1] for each in found if type(op_of(each)) is CheckParameterValue]
    is_valid = reduce(pt.and_, [part for each in checks for part in conditions(each)], np.True_)
    return pt.switch(is_valid & ~pt.isnan(mass), mass, -np.inf)


def _reason(error: Exception) -> str:
    if isinstance(error, pytensor.gradient.DisconnectedInputError):
        return "PyMC ignores one of these parameters when it has the others"
    return str(error).strip().split("\n")[0].rstrip(".")

"""What every kind of fit does before and after its own search."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, warn
from coarse_pp.families.links import check_fixed
from coarse_pp.inference.nuts import Sampling
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.priors import Priors, by_parameter
from coarse_pp.results.uncertainty import Uncertainty

# How every problem begins that says that the data leave a parameter undetermined.
ONLY_THE_PRIOR = "Only the prior determines"


class Request(NamedTuple):
    """What the user asked for. `fixed` and `chosen`, the priors, are keyed by summary rows."""

    fixed: dict[str, float]
    chosen: dict[str, Any]
    method: str
    sampling: Sampling

    @classmethod
    def read(
        cls,
        links: Mapping[str, str],
        terms: Mapping[str, list[str]],
        fixed: Mapping[str, float] | None,
        priors: Mapping[str, Any] | None,
        method: str,
        sampling: Sampling,
        limits: Mapping[str, float] | None = None,
    ) -> "Request":
        """Check the options against the rows' links, and the `limits` at which some may be held."""
        held = check_fixed(by_parameter("fixed", fixed, list(links), terms), links, limits or {})
        chosen = by_parameter("priors", priors, list(links), terms)
        if chosen and method == "mle":
            raise DataError("method='mle' uses no priors. Use method='map', or leave priors= out.")
        if both := [name for name in priors or () if name in held]:
            raise DataError(f"{both[0]!r} is fixed, so it cannot also have a prior.")
        return cls(
            held, {name: chosen[name] for name in chosen if name not in held}, method, sampling
        )


class Solution(NamedTuple):
    """What was found. `effects` has an array shaped (draws, levels, effects) for each grouping.

    `aliases` has what warnings call the parameters that the summary hides.
    """

    uncertainty: Uncertainty
    loglik: float
    problems: list[str]
    priors: Priors | None
    effects: Sequence[Floats] = ()
    aliases: dict[str, str] | None = None

    def announce(self, request: Request, notes: Sequence[str] = ()) -> dict[str, Any]:
        """Warn of each problem, and return the fields of every `Fit`."""
        if (diagnostics := self.uncertainty.diagnostics) and self.aliases:
            diagnostics = replace(diagnostics, table=diagnostics.table.rename(self.aliases))
        problems = [*notes, *self.problems, *(diagnostics.problems() if diagnostics else ())]
        for problem in problems:
            warn(problem)
        return {
            "method": request.method,
            "loglik": float(self.loglik),
            "problems": problems,
            "priors": self.priors.describe() if self.priors else {},
            "fixed": request.fixed,
            "seed": int(request.sampling.seed or 0),
            "uncertainty": self.uncertainty,
            "_prior_record": self.priors.record if self.priors else PriorRecord({}, [], {}),
        }

"""Cox's model and proportional odds, whose baselines have no set form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import choice, refuse_rows
from coarse_pp.families.family import Bounds, Parameter, PerParameter
from coarse_pp.families.splines import Knots, Spline, read_knots
from coarse_pp.families.transformation import HAZARD, ODDS, Scale
from coarse_pp.families.univariate import Univariate

TIES = ("efron", "breslow")


def cox(ties: str = "efron", knots: Knots = None) -> Univariate:
    """Make Cox's model of proportional hazards. A positive coefficient raises the hazard.

    Under ``method="mle"`` the baseline is a step function. Exact and right-censored times then
    have the partial likelihood, and intervals the full one. With the other methods, group effects
    or an effect that varies with time, the baseline is a smooth spline that never falls.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        How the partial likelihood treats events at the same time.
    knots : int or sequence of float, optional
        Asks for a spline under every method, with these knots. See `spline_hazard`.

    Examples
    --------
    >>> cp.families.cox(ties="breslow")
    cox(ties='breslow')
    """
    family = FreeBaseline("cox", HAZARD, choice("ties", ties, TIES))
    return family if knots is None else family.smooth(knots)


def proportional_odds(knots: Knots = None) -> Univariate:
    """Make the model in which a positive coefficient raises the odds of the event by any time.

    Its baseline is a step function or a spline, as that of `cox` is.

    Parameters
    ----------
    knots : int or sequence of float, optional
        Asks for a spline under every method, with these knots. See `spline_hazard`.
    """
    family = FreeBaseline("proportional_odds", ODDS)
    return family if knots is None else family.smooth(knots)


@dataclass(frozen=True, repr=False)
class FreeBaseline(Univariate):
    """A model whose baseline is a step function in each stratum, until it is `adapted`."""

    name: str
    scale: Scale
    ties: str | None = None

    parameters = (Parameter("predictor"), Parameter("stratum", spares_ratios=True))
    floor, has_free_baseline, time_parameter = 0.0, True, "log_time"

    def __post_init__(self) -> None:
        vars(self).update(proportional=self.scale.name, ratios={self.scale.name: None})

    def __reduce__(self) -> tuple:
        return (cox, (self.ties,)) if self.ties else (proportional_odds, ())

    @property
    def spelling(self) -> str:
        """The text that stands for the family in a command or a saved file."""
        return f"cox(ties={self.ties!r})" if self.ties else self.name

    def smooth(self, knots: Knots = None) -> Spline:
        """Return the same model with a spline for its baseline."""
        return Spline(self.name, self.scale, read_knots(knots), is_free=True)

    def adapted(self, observed: Intervals, weights: Floats) -> Spline:
        """Return the model with a spline, which is what a fitter of rows can take."""
        return self.smooth().adapted(observed, weights)

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Refuse, since a step function is known only from all the rows together."""
        raise NotImplementedError(f"The {self.name} family has no masses until it is adapted.")

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return 1 for each predictor."""
        return [1.0] * len(eta)

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse negative times. A step function may rise at 0."""
        refuse_rows(np.less(sets.upper, 0), f"{outcome} is negative, but it is a time", labels)

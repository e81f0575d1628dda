"""What the generalised gamma has of its own: Prentice's Q, and a mean that is smooth in it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from coarse_pp.data.types import Floats
from coarse_pp.families.location_scale import Shape

# Beyond this, the distribution is within a few percent of a power law with a sharp end.
FAR = 6.0


@dataclass(frozen=True)
class Skew(Shape):
    """Prentice's Q, which has either sign."""

    name: str = "Q"
    link: str = "identity"
    meaning: str = (
        "{} sets the shape: 0 is the lognormal, 1 the Weibull, and a value equal to sigma the "
        "gamma. Below 0 the upper tail is heavier than a lognormal's."
    )
    why_unbounded: str = "the data do not bound the shape. Hold it still, as with fixed={'Q': 1}"
    has_ridge: bool = True
    move: float = 1.5

    def start(self, log_spread: float) -> float:
        """Start between the lognormal and the Weibull."""
        return 0.5

    def prior(self, log_sigma: float, spread: float) -> tuple[float, float]:
        """Reach well beyond both."""
        return 0.5, 1.5

    def why_no_maximum(self, working: Floats) -> str | None:
        """Explain a search that ended far out, where sigma shrinks as Q grows."""
        if not np.abs(working).min() > FAR:
            return None
        sign, end = ("+", "greatest") if working.mean() > 0 else ("-", "least")
        return (
            f"Q runs to {sign}infinity: the fit keeps improving as the distribution nears a power "
            f"law that stops sharply at the {end} value, which is common in small samples. Use "
            "the weibull or the lognormal family, hold Q still with fixed=, or use method='map'."
        )


@np.errstate(all="ignore")
def mean(mu: Floats, sigma: Floats, q: Floats) -> Floats:
    """Return the mean, where sigma Q is above -1. Near Q = 0 it follows from Stirling's series."""
    a, s = 1 / np.square(q), sigma * q
    direct = gammaln(a * (1 + s)) - gammaln(a) - a * s * np.log(a)
    series = np.polynomial.polynomial.polyval(-s, [1 / 2, 1 / 6, 1 / 12, 1 / 20])
    curve = np.where(np.abs(s) < 1e-3, series, ((1 + s) * np.log1p(s) - s) / s**2)
    near = sigma**2 * curve - np.log1p(s) / 2 - q**2 / 12 * s / (1 + s)
    return np.exp(mu + np.where(np.abs(q) < 0.01, near, direct))

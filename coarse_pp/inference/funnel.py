"""Coordinates that straighten the funnel which a vague sigma makes of a posterior.

As sigma grows, the coefficients scatter more widely, and under censoring or truncation their centre
moves ever faster too. NUTS diverges in the neck of that shape, and crawls along its mouth.
"""

from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Funnel, Target, differenced_hessian

# Below this standard error of log sigma, the funnel is too slight to matter.
VAGUE = 0.1


@dataclass(frozen=True)
class Straightened:
    """A density over coordinates that agree with its points to first order at the mode.

    `tangent` is the drift of the scaled coordinates with log sigma, and they scatter about it as
    sigma to the `power`.
    """

    target: Target
    funnel: Funnel
    origin: Floats
    tangent: Floats
    power: float

    @classmethod
    def of(cls, target: Target, funnel: Funnel, mode: Mode) -> "Straightened | None":
        """Measure the funnel at the mode, and return None if there is hardly one."""
        part, root = funnel.scaled, mode.covariance_root()
        white = funnel.direction @ root
        if white @ white < VAGUE**2:
            return None
        tangent = root @ white / (white @ white)
        below, above = (
            np.linalg.slogdet(target.hessian(mode.point + step * tangent)[part, part])[1]
            for step in (-0.01, 0.01)
        )
        power = np.clip((below - above) / 0.04 / len(tangent[part]), -2, 2)
        return cls(target, funnel, mode.point, tangent[part], power) if abs(power) > 0.1 else None

    def leave(self, free: Floats) -> Floats:
        """Return the points for coordinates along the last axis."""
        return self._expand(free)[0]

    def __call__(self, free: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        point, rise, growth, scatter = self._expand(free)
        (value, gradient), part = self.target(point), self.funnel.scaled
        own, log_volume = gradient[part], self.power * len(self.tangent)
        in_rise = self.power * (own @ scatter) + log_volume
        gradient = gradient + in_rise * self.funnel.direction
        gradient[part] = growth * own
        return value + log_volume * rise.item(), gradient

    hessian = differenced_hessian

    def _expand(self, free: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        part, moves = self.funnel.scaled, free - self.origin
        rise = (moves @ self.funnel.direction)[..., None]
        growth = np.exp(self.power * rise)
        scatter, point = growth * (moves[..., part] - rise * self.tangent), free.copy()
        point[..., part] = self.origin[part] + (growth - 1) / self.power * self.tangent + scatter
        return point, rise, growth, scatter

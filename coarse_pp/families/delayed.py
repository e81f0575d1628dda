"""Any continuous family, as the delay between two events that are each known to a window."""

from typing import Any

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.data.types import Floats
from coarse_pp.families.family import Layers, PerParameter
from coarse_pp.families.relay import Relay
from coarse_pp.ops.delays import delay_masses

# The layers are Gauss-Legendre nodes in equal parts of the exposure window.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
# A part is as wide as this share of the delay's interquartile range, within these numbers of parts.
PART, FEWEST_PARTS, MOST_PARTS = 0.5, 4, 64


class Delayed(Relay):
    """A family of `Delays`, whose masses are the `base` family's, averaged over the exposure.

    Starts and checks take a row as the interval of the delays that it allows.
    """

    base: Any

    def inner(self, sets: Any) -> Any:
        """Return the sets themselves, which are also intervals."""
        return sets

    def masses(self, sets: Delays, values: PerParameter) -> Floats:
        """Integrate over the exposure."""
        return delay_masses(self.base, sets.windows, list(values))

    def layers(self, sets: Delays, values: PerParameter) -> Layers:
        """Give each of some times of exposure a layer. They do not depend on the onset."""
        widths = sets.exposure_width
        few = slice(None, None, len(sets) // 100 + 1)
        *own, own_widths = (each[few] for each in np.broadcast_arrays(*values, widths))
        with np.errstate(all="ignore"):
            low, high = (self.base.inverse(np.full(len(own_widths), p), own) for p in (0.25, 0.75))
            spread = np.where(high < np.inf, high - low, low)  # Some never have the onset.
            needed = np.nan_to_num(own_widths / (PART * spread)).max(initial=0)
        return exposure_layers(sets, int(np.clip(needed, FEWEST_PARTS, MOST_PARTS)))

    def columns(self, sets: Delays) -> list[Floats]:
        """Leave out the place on the calendar, which says nothing of the delay."""
        return [sets.lower, sets.upper, sets.exposure_width, sets.growth]

    def ends(self, sets: Any) -> tuple[Floats, Floats] | None:
        """Return the base family's."""
        return self.base.ends(sets)

    def why_no_maximum(
        self, sets: Delays, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Ask the base family."""
        return self.base.why_no_maximum(sets, eta, flat, far)


def exposure_layers(sets: Delays, parts: int) -> Layers:
    """Return the delays that each row allows, given each of some times of exposure."""
    early, _, opens, closes, growth = sets.windows.T
    places = ((np.arange(parts)[:, None] + (NODES + 1) / 2) / parts).reshape(-1, 1)
    waits = places * sets.exposure_width
    logs = np.log(np.tile(WEIGHTS, parts))[:, None] + growth * waits
    return Layers(opens - early - waits, closes - early - waits, logs - np.logaddexp.reduce(logs))

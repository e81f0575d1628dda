"""Functions of one number as cubics on an even grid, which a million rows look up quickly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coarse_pp.data.types import Floats, Mask

NODES = 4097
# Takes four neighbouring values to the powers of a cubic between the middle two.
_TO_POWERS = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True))


@dataclass(frozen=True)
class Cubics:
    """The `powers` of each cell, shaped (4, functions, cells, points), and which `are_sound`.

    Only the functions that are `used` have powers. The others are 0 throughout.
    """

    first: float
    spacing: float
    powers: Floats
    are_sound: Mask
    used: Mask

    @classmethod
    def of(
        cls, function: Callable[[Floats], tuple[Floats, Floats]], low: float, high: float
    ) -> "Cubics | None":
        """Tabulate from somewhat below `low` to somewhat above `high`.

        The function gives values shaped (functions, nodes, points), and their allowed errors.
        """
        if not 0 < (margin := (high - low) / 4) < np.inf:
            return None
        nodes, spacing = np.linspace(low - margin, high + margin, NODES, retstep=True)
        values, tolerances = function(nodes)
        # The fourth difference bounds a cubic's error many times over, and shows any kink or noise.
        is_close = (np.abs(np.diff(values, 4, axis=1)) <= tolerances[:, 2:-2]).all(axis=(0, 2))
        are_sound = np.pad(is_close[:-1] & is_close[1:], 1)
        used = np.any(values != 0, axis=(1, 2))
        fours = sliding_window_view(values[used], 4, axis=1)
        powers = np.tensordot(_TO_POWERS, np.nan_to_num(fours - fours[..., 1:2]), (1, 3))
        powers[0] = fours[..., 1]
        return cls(nodes[1], spacing, powers, are_sound, used)

    def __call__(self, at: Floats) -> tuple[Floats, Mask]:
        """Return the values, shaped (functions, places, points), and mark the places with none."""
        places = ((at - self.first) / self.spacing).clip(0, len(self.are_sound) - 1)
        cells = places.astype(np.intp)
        within, found = (places - cells)[:, None], self.powers[3].take(cells, axis=1)
        for powers in self.powers[2::-1]:
            found *= within
            found += powers.take(cells, axis=1)
        every = np.zeros((len(self.used), *found.shape[1:]))
        every[self.used] = found
        return every, ~self.are_sound[cells]

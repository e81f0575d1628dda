"""NUTS through nutpie, in coordinates whitened by the curvature at the mode."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from timeit import repeat
from typing import Any

import numpy as np
import xarray as xr

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, require_counts
from coarse_pp.inference.newton import Mode
from coarse_pp.progress import hidden

type Density = Callable[[Floats], tuple[float, Floats]]

MAX_DRAWS = 10_000_000
# Whitening leaves little to tune, so the first attempt is short. The second takes smaller steps,
# and runs only if the first diverges.
ATTEMPTS: list[dict[str, Any]] = [
    {"target_accept": 0.85, "tune": 300},
    {"target_accept": 0.99, "tune": 1000},
]
# Of the slopes in whitened coordinates, where those of a normal distribution are about 1.
STEEPEST = 8.0
# The error in energy that is a divergence, and how much more a step into a barrier may bring.
DIVERGENCE, BARRIER_DEPTH = 1000.0, 30
# Tried before those if the log density is within this of the mode's quadratic, 3 deviations out.
# Long steps are safe there, and give the most effective draws for each gradient.
NEARLY_NORMAL, QUICK_ATTEMPT = 0.25, {"target_accept": 0.65, "tune": 100}
# Tried first if, among draws from the mode's normal, the log density departs from the normal's
# with less than this sd. An integrator that is exact for that normal then needs one step for a
# draw: a little over a quarter turn, so that successive draws are slightly opposed.
ALL_BUT_NORMAL = 0.15
ONE_STEP = QUICK_ATTEMPT | {"exact_normal_trajectory": True, "max_step_size": 2.0, "maxdepth": 1}
# Single steps miss a heavy tail or stick in it, and random draws seldom show one among many
# directions. So the worst direction is sought, and may depart by this much, so many deviations out.
WORST_DEPARTURE, TAIL = 1.25, 4.0
# Its draws are kept only if every chain accepts this share of its steps.
LEAST_ACCEPTED = 0.8
# Seconds for one gradient. Quicker ones are mostly Python, where threads only get in each other's
# way. The draws are the same on any number of threads.
WORTH_THREADS = 2.5e-4


@dataclass(frozen=True)
class Sampling:
    """How to draw from a posterior. A seed of None is replaced by a fresh one, for the record."""

    draws: int = 1000
    chains: int = 4
    cores: int | None = None
    seed: int | None = None
    progressbar: bool = True
    has_barrier: bool = False

    def __post_init__(self) -> None:
        if self.seed is None or isinstance(self.seed, np.random.Generator):
            object.__setattr__(self, "seed", np.random.default_rng(self.seed).integers(2**31))
        if self.cores is None:
            object.__setattr__(self, "cores", os.cpu_count() or 1)
        for option, least in (("draws", 4), ("chains", 1), ("cores", 1), ("seed", 0)):
            require_counts(least, **{option: getattr(self, option)})
            object.__setattr__(self, option, int(getattr(self, option)))
        if self.draws * self.chains > MAX_DRAWS:
            raise DataError(f"draws times chains may be at most {MAX_DRAWS:,}.")


def sample(target: Density, mode: Mode, sampling: Sampling) -> tuple[Floats, xr.Dataset]:
    """Return points shaped (chains, draws, coordinates), and the sampler's statistics.

    The mode's precision may cover only the first coordinates, if the others are white already.
    """
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc  # Undocumented, so the version is capped.

    size, root = len(mode.point), mode.covariance_root()

    def mixed(vectors: Floats, matrix: Floats) -> Floats:
        if len(root) == size:
            return vectors @ matrix
        return np.concatenate([vectors[..., : len(root)] @ matrix, vectors[..., len(root) :]], -1)

    def log_density(white: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            value, gradient = target(mode.point + mixed(white, root.T))
            gradient = mixed(gradient, root)
        # Any force leaves the sampler exact, and a bounded one does not throw it off a barrier.
        return value, gradient.clip(-STEEPEST, STEEPEST) if sampling.has_barrier else gradient

    def first_point(seed: int) -> Floats:
        # Starts spread wider than the posterior, or R-hat could not see a chain that is stuck;
        # but a chain that starts up a steep wall never leaves it.
        white = np.random.default_rng(seed).uniform(-2, 2, size)
        while not log_density(white)[0] > mode.value - 10 - 2 * size and white.any():
            white /= 2
        return white

    # Unlike nutpie's PyMC route, a Python function needs no compiling on each fit.
    model = from_pyfunc(
        ndim=size,
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *_: lambda white: {"white": white.copy()},
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[(size,)],
        expanded_names=["white"],
        make_initial_point_fn=first_point,
    )
    is_slow = min(repeat(lambda: log_density(np.zeros(size)), number=1, repeat=5)) > WORTH_THREADS
    for attempt in _attempts(log_density, mode.value, size):
        running = nutpie.sample(
            model,
            draws=sampling.draws,
            chains=sampling.chains,
            cores=min(sampling.cores or 1, sampling.chains) if is_slow else 1,
            seed=int(np.random.default_rng(sampling.seed).integers(2**63)),
            max_energy_error=DIVERGENCE * (BARRIER_DEPTH if sampling.has_barrier else 1),
            save_warmup=False,
            progress_bar=sampling.progressbar,
            # A blocking call would answer Ctrl-C with a partial trace that looks complete.
            blocking=False,
            **attempt,
        )
        try:
            with hidden():  # nutpie has its own bar
                trace = running.wait()
        except KeyboardInterrupt:
            running.cancel()
            raise
        except RuntimeError as error:
            raise ConvergenceError(f"The sampler failed: {error}") from error
        statistics = trace["sample_stats"].to_dataset()
        if attempt is ONE_STEP:
            if statistics["mean_tree_accept"].mean("draw").min() < LEAST_ACCEPTED:
                continue
            # This flag warns of a trajectory that was cut short, and these have their full length.
            statistics["maxdepth_reached"] = xr.zeros_like(statistics["maxdepth_reached"])
        if not statistics["diverging"].any():
            break
    return mode.point + mixed(trace["posterior"]["white"].to_numpy(), root.T), statistics


def _attempts(log_density: Density, peak: float, size: int) -> list[dict[str, Any]]:
    """Choose the sampler's settings, by how nearly the log density falls as a standard normal's."""

    def departure(white: Floats) -> tuple[float, Floats]:
        value, gradient = log_density(white)
        return value - peak + float(white @ white) / 2, gradient + white

    draws = np.random.default_rng(0).standard_normal((20, size))
    probes = 3 * draws / np.linalg.norm(draws, axis=1, keepdims=True)
    if not all(abs(departure(at)[0]) < NEARLY_NORMAL for at in probes):
        return ATTEMPTS
    with np.errstate(invalid="ignore"):
        is_normal = bool(np.std([departure(at)[0] for at in draws]) < ALL_BUT_NORMAL)
    is_normal = is_normal and all(_has_normal_tails(departure, at) for at in draws[:5])
    return [ONE_STEP] * is_normal + [QUICK_ATTEMPT, *ATTEMPTS]


def _has_normal_tails(departure: Density, direction: Floats) -> bool:
    """Follow the departure's slope from one direction to a worse, looking both ways along each."""
    for _ in range(5):
        at = TAIL * direction / np.linalg.norm(direction)
        value, direction = max(departure(at), departure(-at), key=lambda found: found[0])
        if not value < WORST_DEPARTURE:
            return False
        if not direction.any():
            break
    return True

"""The maximum of the likelihood of label sets, or the reason that there is none."""

import numpy as np
from scipy.special import softmax

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.regression.categorical.likelihood import Likelihood
from coarse_pp.regression.existence import collinear_reasons

# Curvature per person, in internal units, that cannot be told from none.
FLAT = 1e-10
# The same, as a share of the curvature that exact labels would give.
HIDDEN = 1e-7
# A search that ends with a probability this small was taking it to 0.
VANISHED = 1e-6
# Log-likelihoods this close are equal.
TIE = 1e-6


def maxima(likelihood: Likelihood) -> list[Mode]:
    """Return the maxima, highest first, or raise `NoEstimateError` if none is the supremum."""
    if reasons := collinear_reasons(likelihood.bases)[:1] + _inseparable(likelihood):
        raise NoEstimateError(" ".join(reasons))
    modes = distinct_modes(likelihood, likelihood.starts())
    sound = [m for m in modes if m.converged and not _flat_axes(likelihood, m, FLAT).size]
    if sound and sound[0].value > modes[0].value - TIE:
        return sound
    # A search may drift along a level ridge, so the end nearest the origin tells most.
    best = (mode for mode in modes if mode.value > modes[0].value - TIE)
    raise _failure(likelihood, min(best, key=lambda mode: np.linalg.norm(mode.point)))


def _flat_axes(likelihood: Likelihood, mode: Mode, least: float) -> Floats:
    """Return the directions with less than this curvature per person, as columns."""
    # The mode's own precision is from before the last step, and just off a ridge it is not flat.
    curvatures, axes = np.linalg.eigh(likelihood.hessian(mode.point))
    hidden = HIDDEN * np.sum(likelihood.exact_information(mode.point) @ axes * axes, axis=0)
    return axes[:, np.abs(curvatures) < least * likelihood.weights.sum() + hidden]


def _inseparable(likelihood: Likelihood) -> list[str]:
    """Describe labels that always occur together, unless fixed values tell them apart."""
    is_free = [True, *(basis.free.all() for basis in likelihood.bases)]
    together = ([at for at in group if is_free[at]] for group in likelihood.sets.inseparable())
    reasons = []
    for group in (group for group in together if len(group) > 1):
        labels = [repr(likelihood.sets.labels[at]) for at in group]
        # Every coefficient is measured from the base.
        unknown = likelihood.bases if 0 in group else [likelihood.bases[at - 1] for at in group]
        names = [name for basis in unknown for name in basis.free_parameters(False).names]
        reasons.append(
            f"The data do not determine {listing(names, 12)}: {listing(labels)} always occur "
            "together, so no row tells them apart. Merge them into one label."
        )
    return reasons


def _failure(likelihood: Likelihood, mode: Mode) -> Exception:
    """Explain a search that found no maximum, from what is flat where it ended."""
    flat = _flat_axes(likelihood, mode, 100 * FLAT)
    if not flat.size:
        return ConvergenceError("The search for the maximum likelihood did not converge.")
    names = listing(likelihood.parameters.moved_by(flat, 1e-3), 12)
    chances, mask = softmax(likelihood.logits(mode.point), axis=1), likelihood.sets.mask()
    labels = np.array([repr(label) for label in likelihood.sets.labels])
    alone = mask[mask.sum(axis=1) == 1].any(axis=0)
    if (gone := ~alone & (chances.max(axis=0) < VANISHED)).any():
        seen = "seen alone" if mask[:, gone].any() else "seen"
        return NoEstimateError(
            f"There is no finite estimate of {names}: the share of {listing(labels[gone])} runs "
            f"to 0, since the sets are best explained without a label that is never {seen}. Leave "
            "it out, or merge it with another."
        )
    if (ruled_out := chances.min(axis=0) < VANISHED).any():
        return NoEstimateError(
            f"There is no finite estimate of {names}: the predictors separate the labels, so the "
            f"fit keeps improving as the probability of {listing(labels[ruled_out])} runs to 0 in "
            "some rows. Merge rare levels or labels, or leave a term out."
        )
    return NoEstimateError(
        f"The likelihood is flat in {names}: different shares of the labels give the observed "
        "sets the same probabilities."
    )

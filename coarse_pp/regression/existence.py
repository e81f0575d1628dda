"""Why a regression has no maximum-likelihood estimate.

In (beta / sigma, 1 / sigma) the log-likelihood of a log-concave family is concave, and it has no
maximum exactly if along some direction no row's interval gets less likely. Linear programs find
such directions. They rule out a maximum for the other families too, and under truncation, where an
end that a row shares with its window counts as open.
"""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import listing
from coarse_pp.families.family import Parameter
from coarse_pp.inference.constraints import balanced, common_point, freed_constraints
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start


def undetermined_reasons(likelihood: Likelihood) -> list[str]:
    """Return a sentence for each collinear design, and for each fault of the sets."""
    bases, reasons = likelihood.bases, []
    for basis in [bases[0], *bases[likelihood.family.leads :]]:
        if basis.hidden.any():
            names = basis.parameters().moved_by(np.eye(len(basis.hidden))[:, basis.hidden])
            reasons.append(
                f"The column for {names[0]} is 0 in every row that bounds the outcome."
                if len(names) == 1
                else f"The columns for {listing(names, 12)} are collinear: one is a combination of "
                "the others, so their effects cannot be told apart. Leave one out."
            )
    is_free = [bool(basis.free.all()) for basis in bases]
    for unknown, why in likelihood.family.why_undetermined(likelihood.sets, is_free):
        names = [name for at in unknown for name in bases[at].free_parameters(False).names]
        reasons.append(f"The data do not determine {listing(names, 12)}: {why}.")
    return reasons


def runaway_reasons(start: Start) -> list[str]:
    """Return a sentence for each way in which the likelihood rises without end."""
    if start.parts:
        outcome, *models = start.parts
        return runaway_reasons(outcome) + [
            f"In the model of {each.regression.dataset.outcome}, {reason}"
            for each in models
            for reason in runaway_reasons(each)
        ]
    regression, likelihood, unit = start.regression, start.likelihood, start.guess.unit
    ends, rise = likelihood.family.ends(likelihood.sets), regression.family.direction
    if ends is None and not rise:
        return []
    places, mean = _places(start), likelihood.bases[0]
    columns = mean.columns[:, ~mean.hidden] / unit * (rise or 1)
    lower, upper = ((end - mean.base) / unit for end in places)
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    if mean.centred and not (has_lower.any() and has_upper.any()):
        sign = "+" if has_lower.any() == (rise >= 0) else "-"
        bound = "above" if has_lower.any() else "below"
        state = _one_sided(regression, has_lower.any(), has_upper.any())
        may_bound = sign == "+" and regression.names == ["Intercept", "sigma"]
        hint = " Give fixed= a known shape or sigma to get a lower bound." * may_bound
        return [
            f"{mean.predictor.intercept} runs to {sign}infinity: every row is {state}, so the "
            f"location is unbounded {bound}, and no other parameter is determined either.{hint}"
        ]
    if reasons := one_sided_levels(start):
        return reasons
    # Row i holds its fitted value if normals[i] @ point <= limits[i] for each of its ends.
    rows = np.concatenate([np.flatnonzero(has_lower), np.flatnonzero(has_upper)])
    signed: Any = columns[rows]
    signs = np.repeat([-1.0, 1.0], [has_lower.sum(), has_upper.sum()])[:, None]
    is_sparse = isinstance(signed, LevelMatrix)
    normals, limits = balanced(
        (signed.sparse() * signs).tocsr() if is_sparse else signed * signs,
        np.concatenate([-lower[has_lower], upper[has_upper]]),
    )
    reasons = []
    freed, direction = freed_constraints(normals)
    if freed.any():
        rest: Any = normals[~freed]
        if is_sparse:
            free_space = null_space((rest.T @ rest).toarray(), 1e-12)
        else:
            free_space = null_space(np.linalg.qr(rest, mode="r"), 1e-7)
        escaping = np.isin(np.arange(len(lower)), rows[freed])
        reasons.append(_escape(start, escaping, _embed(mean, free_space), _embed(mean, direction)))
    scale = _shrinking_scale(likelihood)
    if ends and scale and (point := common_point(normals, limits)) is not None:
        if len(limits) == len(np.unique(rows)) and np.allclose(normals @ point, limits):
            name, own = scale.name, likelihood.bases[likelihood.family.scale_at or 0]
            held = own.predictor.names[0] if own.predictor.is_shared else name
            return [
                *reasons,
                f"{name} cannot be told from the size of the coefficients: every row says only on "
                f"which side of one limit it lies. Hold it still, as with fixed={{{held!r}: 1}}.",
            ]
        where = "one fitted line lies"
        if not mean.means.any() and len(point) == 1 and mean.centred and not mean.offset.any():
            value = mean(point)[0]
            where = f"the value {np.exp(value) if regression.family.log_link else value:.6g} lies"
        end = "0" if scale.power > 0 else "infinity"
        reasons.append(
            f"{scale.name} runs to {end}: {where} in every row's interval or on its edge, so the "
            "likelihood never falls as the scale shrinks."
        )
    return reasons


def one_sided_levels(start: Start) -> list[str]:
    """Say so if all the rows of some of many levels are open on one side, which needs no search."""
    likelihood, rise = start.likelihood, start.regression.family.direction
    mean, columns = likelihood.bases[0], likelihood.bases[0].columns
    if start.parts or not isinstance(columns, LevelMatrix) or likelihood.family.leads > 1:
        return []
    if not rise and likelihood.family.ends(likelihood.sets) is None:
        return []
    bounded = np.isfinite(_places(start))
    below, above = (np.bincount(columns.levels, each, columns.count + 1) > 0 for each in bounded)
    signs, is_reference = (below * 1.0 - above) * (rise or 1), columns.levels == columns.count
    reference = mean.project(is_reference * 1.0)
    signs[-1] *= np.allclose(columns @ reference, is_reference)
    if not (signs.any() and below.any() and above.any()):
        return []
    axes = np.column_stack([np.eye(mean.size)[:, columns.run], reference])[:, signs != 0]
    escaping = (signs != 0)[columns.levels] & bounded.any(axis=0)
    return [_escape(start, escaping, np.linalg.qr(axes)[0], axes @ signs[signs != 0])]


def _places(start: Start) -> Any:
    """Return the rows' ends. If the predictor is no shift of the outcome, only which are open."""
    ends = start.likelihood.family.ends(start.likelihood.sets)
    return ends or np.where(start.regression.sides, 0, [[-np.inf], [np.inf]])


def _escape(start: Start, rows: Mask, free_space: Floats, direction: Floats) -> str:
    """Say that the fit can move ever further past the limits of some rows."""
    regression, sides = start.regression, np.isfinite(_places(start))[:, rows].any(axis=1)
    return (
        f"{_who_runs(start.likelihood.bases[0], free_space, direction)}: "
        f"{regression.name_rows(rows)} {'is' if rows.sum() == 1 else 'are all'} "
        f"{_one_sided(regression, *sides)}, and the fit can move ever further past their limits at "
        "no cost to the other rows."
    )


def _one_sided(regression: Regression, open_above: np.bool_, open_below: np.bool_) -> str:
    """Say what some rows are that bound the outcome on one side only."""
    sides = ["right-"] * int(open_above) + ["left-"] * int(open_below)
    state = f"{' or '.join(sides)}censored"
    if regression.family.discrete and open_below:
        state = f"0 or {state}"
    return state if regression.dataset.window is None else f"{state} or at the window's edge"


def _shrinking_scale(likelihood: Likelihood) -> Parameter | None:
    """Return the family's scale parameter, if it is free to shrink in every row at once."""
    if not (at := likelihood.family.scale_at):
        return None
    basis = likelihood.bases[at]
    is_free = np.allclose(basis.columns @ basis.project(1.0), 1)
    return likelihood.family.parameters[at] if is_free else None


def _embed(basis: Basis, visible: Floats) -> Floats:
    full = np.zeros((len(basis.hidden), *visible.shape[1:]))
    full[~basis.hidden] = visible
    return full


def _who_runs(basis: Basis, free_space: Floats, direction: Floats) -> str:
    parameters = basis.parameters()
    names = parameters.moved_by(free_space)
    if free_space.shape[1] != 1:
        return f"{listing(names, 12)} run away"
    signs = dict(zip(parameters.names, parameters.matrix @ direction > 0, strict=True))
    return listing((f"{name} runs to {'+' if signs[name] else '-'}infinity" for name in names), 12)

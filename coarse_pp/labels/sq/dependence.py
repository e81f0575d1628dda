"""A test of whether the partition depends on x.

If it does not, some functions of the observed set have the mean 0 whatever x and z are, so they
are uncorrelated with every covariate. Such functions exist when the sets outnumber their rank.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError
from coarse_pp.labels.sq.linear import ROUNDING, KnownForm, LinearForm

FALSE_ALARM_RATE = 1e-4  # over all features and labels together, by Bonferroni's bound
# The normal approximation needs this many rows with a feature.
FEWEST_ROWS = 20
MOST_FEATURES = 16


def require_independence(X: Any, observed: LabelSets, form: LinearForm) -> None:
    """Refuse sets that clearly depend on x, beyond what the labels and the form allow for."""
    n = len(observed)
    if n < FEWEST_ROWS:
        return
    residuals = form.residuals(_set_features(observed))
    residuals = residuals[:, np.abs(residuals).max(axis=0) > 100 * ROUNDING]
    if not residuals.size:
        return
    spreads = np.mean(residuals**2, axis=0)

    def largest_z(covariate: Floats) -> float:
        own = form.covariance_influence(covariate, residuals).var(axis=0)
        # A rare covariate that happens to miss a rare set would otherwise look too certain.
        variance = np.maximum(own, spreads * np.mean(covariate**2))
        return np.max(np.abs(covariate @ residuals) / np.sqrt(n * variance))

    evidence = [(largest_z(covariate), name) for name, covariate in _covariates(X)]
    is_known = isinstance(form, KnownForm)
    overall = largest_z(np.ones(n)) if is_known else 0.0
    limit = -ndtri(FALSE_ALARM_RATE / (2 * (len(evidence) + 1) * residuals.shape[1]))
    z, name = max(evidence, key=lambda pair: pair[0], default=(0.0, None))
    if z > limit:
        cause = f"The partition depends on column {name!r} of X (z = {z:.1f})"
        cause += " in a way that the given probabilities do not describe" if is_known else ""
    elif overall > limit:
        cause = f"The sets are not as frequent as the coarsening says (z = {overall:.1f})"
    else:
        return
    raise NoEstimateError(
        f"{cause}, so the answers would be biased. Give the partitions as coarsening= and each "
        "row's true probabilities of them as probabilities=, or fit the set likelihood with "
        "CoarseLogisticRegression, which does not need them. check=False skips this test."
    )


def _commonest(counts: Any) -> Any:
    order = np.argsort(-counts, kind="stable")[:MOST_FEATURES]
    return order[counts[order] >= FEWEST_ROWS]


def _set_features(observed: LabelSets) -> Callable[[LabelSets], Floats]:
    """Describe a set by its size, by being a common set, and by the common pairs it holds.

    The pairs serve designs whose sets rarely repeat.
    """
    distinct, counts, _ = observed.merged()
    seen = distinct.mask()
    common = seen[_commonest(counts)]
    together = np.triu(seen.T @ (counts[:, None] * seen), 1)
    first, second = np.unravel_index(_commonest(together.ravel()), together.shape)

    def features(sets: LabelSets) -> Floats:
        mask = sets.mask()
        matches = [(mask == each).all(axis=1) for each in common]
        return np.column_stack([sets.sizes * 1.0, *matches, mask[:, first] & mask[:, second]])

    return features


def _covariates(X: Any) -> Iterator[tuple[Any, Floats]]:
    """Yield bounded, centred functions of each column, which its units do not affect."""
    for name, column in _columns(X):
        if pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM":
            ranks = column.rank(na_option="bottom").to_numpy(float)
            shapes = [ranks, np.abs(ranks - ranks.mean())]
        else:
            codes, _ = pd.factorize(column.astype(str), sort=True, use_na_sentinel=False)
            shapes = [(codes == code) * 1.0 for code in _commonest(np.bincount(codes))]
        for shape in shapes:
            if np.ptp(shape) > 0:
                yield name, (shape - shape.mean()) / shape.std()


def _columns(X: Any) -> Iterator[tuple[Any, pd.Series]]:
    if sparse.issparse(X):
        table = sparse.csc_array(X)
        for j in np.flatnonzero(np.diff(table.indptr) >= FEWEST_ROWS):
            yield int(j), pd.Series(table[:, [j]].toarray().ravel())
    elif isinstance(X, pd.DataFrame | pd.Series):
        yield from pd.DataFrame(X).items()
    else:
        yield from pd.DataFrame(np.reshape(X, (len(X), -1))).infer_objects().items()

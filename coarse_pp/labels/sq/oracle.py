"""The oracle: answers about fine labels from one coarsely labelled sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.labels.coarsening import Coarsening, read_sets
from coarse_pp.labels.sq.dependence import require_independence
from coarse_pp.labels.sq.linear import KnownForm, LinearForm, TabulatedForm, read_probabilities
from coarse_pp.labels.sq.queries import Answer, Query, answer, components, tabulate
from coarse_pp.labels.sq.rejection import reject_from_sample
from coarse_pp.progress import shows_progress


@shows_progress
class Oracle:
    """Estimates the mean of any bounded q(x, z) from examples that show only a set holding z.

    Each row's set becomes signed weights over the labels, which average to the true label's
    indicator. No model of the labels is assumed, but the partition must not depend on the label.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix
        The covariates, a row for each example.
    observed : LabelSets or sequence of sets
        The coarse labels.
    coarsening : Coarsening, optional
        The distribution of the partitions. By default it is estimated from the sets.
    probabilities : array of shape (n, partitions), optional
        Each row's known probabilities of the partitions of `coarsening`, where they depend on x.
    check : bool
        Whether to test that the partition does not depend on x, beyond what was given.

    Attributes
    ----------
    X, observed
        The sample.
    labels : list
        The labels, in the order of a query's columns.

    Raises
    ------
    NoEstimateError
        If the sets clearly depend on x, or contradict the given probabilities.

    Examples
    --------
    >>> sets = [["a", "b"], ["c"], ["a"], ["b", "c"]]
    >>> oracle = cp.sq.Oracle([0.0, 1.0, 2.0, 3.0], sets)
    >>> round(oracle.query({"a": 1, "b": 1, "c": 1}).estimate, 6)
    1.0
    """

    def __init__(
        self,
        X: Any,
        observed: Any,
        coarsening: Coarsening | None = None,
        *,
        probabilities: ArrayLike | None = None,
        check: bool = True,
    ) -> None:
        self.observed = read_sets(observed, coarsening)
        self.X, self.labels = X if hasattr(X, "shape") else np.asarray(X), self.observed.labels
        if self.X.shape[:1] != (n := len(self.observed),):
            raise DataError(f"There are {n} sets, but X has the shape {self.X.shape}.")
        if n < 2:
            raise DataError("An answer with a standard error needs at least two rows.")
        self._varies = probabilities is not None
        by_row = read_probabilities(probabilities, n, coarsening) if self._varies else None
        self._form: LinearForm = (
            KnownForm(self.observed, coarsening, by_row)
            if coarsening
            else TabulatedForm(self.observed)
        )
        if check:
            require_independence(self.X, self.observed, self._form)

    def query(self, q: Query) -> Answer:
        """Estimate the mean of q(x, z), with a standard error.

        Parameters
        ----------
        q : array or function of X that returns one
            Entry (i, j) is the query's value if row i has label j. Further axes make it
            vector-valued. A query of the label alone may be k numbers or a dict, and the columns
            of a DataFrame are matched to the labels by name.

        Raises
        ------
        NoEstimateError
            If the query tells apart distributions that the sets cannot.
        """
        return answer(self._form.estimate, self._identified(q))

    def rejection_query(self, q: Query, *, seed: Any = None) -> Answer:
        """Answer a query with values in [-1, 1] by rejection sampling on this one sample.

        This is the estimator of `stat_query`, with every row offered to every label. It is
        noisier than `query`, and needs sets of full rank and a partition independent of x.
        """
        if self._varies:
            raise DataError("Rejection sampling cannot use each row's probabilities. Use query.")
        values, rng = self._identified(q), read_seed(seed)
        self._form.require_full_rank()
        return answer(lambda part: reject_from_sample(part, self.observed, rng), values)

    def label_weights(self, q: Query | None = None) -> Floats:
        """Return the (n, k) weights Y whose mean, given x and z, is the indicator of z.

        Each row sums to 1, and entries may be negative. The mean over rows of
        ``(Y * q).sum(axis=1)`` is the answer to a query.

        Parameters
        ----------
        q : query, optional
            Ask only for weights that are right for this query, which needs less of the sets.

        Raises
        ------
        NoEstimateError
            If the sets' rank is too low.
        """
        if q is None:
            self._form.require_full_rank()
        else:
            self._identified(q)
        return self._form.weights.copy()

    def _identified(self, q: Query) -> Floats:
        values = tabulate(q, self.X, len(self.observed), self.labels)
        for part in components(values):
            self._form.require_identified(part)
        return values

    def __repr__(self) -> str:
        return f"Oracle({len(self.observed):,} rows, {len(self.labels)} labels)"

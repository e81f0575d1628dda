"""From a call of `fit` with the response ``joint(...)`` to its result."""

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.errors import DataError, listing
from coarse_pp.families.spelling import get_family
from coarse_pp.families.standard import FAMILIES
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.joint import joint_outcomes, read_joint_dataset
from coarse_pp.formula.truncation import Truncation
from coarse_pp.gaussian.joint.marginals import regressions
from coarse_pp.gaussian.joint.result import JointFit, log_slopes
from coarse_pp.gaussian.sample import GaussianSample, read_sample
from coarse_pp.gaussian.solution import GaussianProblem
from coarse_pp.inference.nuts import Sampling
from coarse_pp.regression.distributed.result import is_dask
from coarse_pp.regression.posing import Call
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request

ALONE = "Fit each outcome alone for that."


def fit_joint(call: Call, sampling: Sampling) -> JointFit:
    """Read the outcomes as boxes, and fit a Gaussian to them or to their logs."""
    family, reading = joint_family(call.family), call.reading | call.typed
    _refuse_options(call, reading.pop("survey"))
    dataset = read_joint_dataset(
        call.formula, call.columns.table, positive=family.log_link, **reading
    )
    sample = joint_sample(dataset, family)
    links, terms = sample.layout.links, sample.layout.terms
    request = Request.read(links, terms, call.fixed, call.priors, call.method, sampling)
    found = solve(GaussianProblem(sample, request, None))
    to_own_units = float(sample.weights @ log_slopes(sample, family))
    found = found._replace(loglik=found.loglik + to_own_units)
    shared = found.announce(request, dataset.notes)
    return JointFit(**shared, sample=sample, points=None, dataset=dataset, family=family)


def joint_family(given: object) -> Univariate:
    """Return the family that every outcome has."""
    family = None if given is None else get_family(given)  # type: ignore[arg-type]
    if family is None or family not in (FAMILIES["normal"], FAMILIES["lognormal"]):
        raise DataError("For joint(...), the family is 'normal' or 'lognormal'.")
    return family


def joint_sample(dataset: Dataset, family: Univariate) -> GaussianSample:
    """Return a cell for each row of the table, with a weight of 0 if it was left out."""
    design, names, kept = dataset.mean, list(joint_outcomes(dataset.formula)), dataset.kept
    if dataset.groups or dataset.others or design.recipe.smooths or design.offset.any():
        raise DataError(f"joint(...) takes no group terms, smooths, strata or offsets. {ALONE}")
    if design.names[:1] != ["Intercept"]:
        raise DataError("joint(...) needs an intercept. Leave out the 0 or the -1.")
    regressions(dataset, family, names)  # refuses the values that the family does not have
    ends = np.full((len(kept), len(names), 2), [-np.inf, np.inf])
    with np.errstate(divide="ignore"):
        own = np.asarray(dataset.observed)
        ends[kept] = np.log(own.clip(0)) if family.log_link else own
    columns, weights = np.zeros((len(kept), len(design.names) - 1)), np.zeros(len(kept))
    columns[kept], weights[kept] = design.matrix[:, 1:], dataset.weights
    covariates = pd.DataFrame(columns, columns=design.names[1:]) if columns.size else None
    return read_sample(Boxes(*np.moveaxis(ends, -1, 0)), None, weights, covariates, names)


def _refuse_options(call: Call, survey: object) -> None:
    if is_dask(call.columns.table):
        raise DataError("joint(...) needs the table in memory. Pass data.compute().")
    given = {
        "sigma=": call.sigma,
        "formulas=": call.formulas,
        "coarse=": call.columns.readings,
        "truncation=": Truncation.of(call.truncation) != Truncation.of(None),
        "a survey design": survey,
        **{f"{name}=": each is not None for name, each in call.naming.items()},
    }
    if unusable := [name for name, each in given.items() if each]:
        raise DataError(f"joint(...) does not take {listing(unusable)}. {ALONE}")

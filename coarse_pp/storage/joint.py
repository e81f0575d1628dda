"""The part of a saved file that is particular to a fit of ``joint(...)``."""

from typing import Any

from coarse_pp.formula.dataset import Dataset
from coarse_pp.gaussian.joint.fitting import joint_family, joint_sample
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.storage.container import Arrays, Json, expect
from coarse_pp.storage.gaussian import read_saved_cells, write_cells
from coarse_pp.storage.regression import read_saved_sample, write_sample

TYPE = JointFit


def write(fit: JointFit, arrays: Arrays) -> Json:
    """Describe the fitted rows and the family."""
    own = {"family": fit.family.name, "observed": write_cells(fit.dataset.observed, arrays)}
    return write_sample(fit.dataset, arrays) | own


def read(saved: Json, arrays: Arrays, shared: dict[str, Any]) -> JointFit:
    """Read what `write` wrote."""
    dataset = Dataset(
        **read_saved_sample(saved, arrays), observed=read_saved_cells(saved["observed"], arrays)
    )
    sample = joint_sample(dataset, family := joint_family(saved["family"]))
    expect(list(shared["uncertainty"].table.index) == sample.layout.names, "the list of parameters")
    return JointFit(**shared, sample=sample, points=None, dataset=dataset, family=family)

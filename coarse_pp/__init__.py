"""Models for censored, rounded and binned data.

Start with ``help(cp.fit)``, after ``import coarse_pp as cp``:

>>> trial = cp.datasets.load("breast_cancer")
>>> fit = cp.fit("surv(days, event) ~ hormone", trial, family="weibull", method="mle")
>>> ratios = fit.ratios("hazard")

A fit also has ``summary``, ``predict``, ``average``, ``contrast``, ``report`` and ``save``.

read_table, datasets
    Read a CSV, Excel, Parquet, SPSS, Stata or SAS file, or take an example table.
fit, fit_each, families
    Regression, for a whole table or for each analyte or site.
curves, npmle
    Kaplan-Meier and Turnbull estimates.
fit_mixture, fit_gaussian
    Mixtures, and several correlated outcomes.
Coarse, Intervals, LabelSets
    Coarse observations in your own PyMC model.
CoarseClassifier, CoarseRegressor, objective
    Learners for scikit-learn, XGBoost and LightGBM.
plots, compare, load
    Figures, leave-one-out comparisons and saved fits.

In a shell, ``coarse-pp --help`` lists the commands. The README in the clone leads to the manual.
"""

# The public names are listed in __init__.pyi and load on first use, since PyMC is slow to import.
import importlib

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# lazy_loader finds attributes of subpackages, but does not import packages nested in them.
_NESTED = {"hardness": ".gaussian.hardness", "sq": ".labels.sq"}


def __getattr__(name: str) -> object:
    return importlib.import_module(_NESTED[name], __name__) if name in _NESTED else _load(name)

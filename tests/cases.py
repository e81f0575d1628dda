"""The public data sets in `reference/`, with the estimates that R gives for them."""

import json
import re
from pathlib import Path

import pandas as pd

REFERENCE = Path(__file__).parent / "reference"


def read(path):
    return pd.read_csv(REFERENCE / path)


def case(name):
    """Return a case's table and its expected results."""
    expected = json.loads((REFERENCE / "cases" / name / "expected.json").read_text())
    return read(f"cases/{name}/data.csv"), expected


def numbers(fit):
    """Return a fit's summary without its one column of text."""
    return fit.summary().drop(columns="interval")


def prior_arguments(fit):
    """Return the numbers in the text of each prior."""
    pattern = r"-?\d[\d.e+-]*"
    return {name: [*map(float, re.findall(pattern, text))] for name, text in fit.priors.items()}


def r_name(row):
    """Spell a summary row as R does."""
    return re.sub(r"\[T\.(.*)\]", r"\1", row).replace("Intercept", "(Intercept)")


def assert_matches(fit, expected):
    """Check a fit to the stated tolerances: 1e-6, 1e-4 standard errors, and 1e-4 relative."""
    assert abs(fit.loglik - expected["loglik"]) < 1e-6
    wanted = {name: (value, expected["se"][name]) for name, value in expected["coef"].items()}
    for row, key in (("sigma", "scale"), ("shape", "shape")):
        if isinstance(log_error := expected.get(f"se_log_{key}"), float):
            wanted[row] = expected[key], expected[key] * log_error
    summary = fit.summary().rename(index=r_name)
    for name, (value, error) in wanted.items():
        assert abs(summary.estimate[name] - value) < 1e-4 * error, name
        assert abs(summary.std_error[name] / error - 1) < 1e-4, name

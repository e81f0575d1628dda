import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.report.plots.effects import typical_values


@pytest.fixture(params=[None, "Asia/Tokyo"])
def table(request):
    rng = np.random.default_rng(0)
    days = pd.date_range("2021-01-05", periods=41, freq="7D", tz=request.param)
    y = np.arange(41) / 10 + rng.normal(size=41)
    return pd.DataFrame({"day": days, "y": y, "pet": rng.choice(["cat", "dog"], 41)})


def test_a_date_predictor_is_a_curve_and_its_origin_is_printed(table):
    fit = cp.fit("y ~ day", table, family="normal", method="mle")
    assert "Dates: day is the number of days since 2021-01-0" in repr(fit)
    assert typical_values(fit) == {"day": table["day"][20]}
    [curve] = cp.plots.effect(fit, "day", ax=Figure().subplots()).lines
    line = np.polyval(np.polyfit(np.arange(41), table["y"], 1), np.arange(41))
    assert list(curve.get_xdata()) == list(table["day"])
    np.testing.assert_allclose(curve.get_ydata(), line, atol=1e-6)


def test_labels_have_curves_over_dates(table):
    fit = cp.fit("labels(pet) ~ day", table, method="mle")
    assert len(cp.plots.label_probabilities(fit, "day", ax=Figure().subplots()).lines) == 2


def test_dates_as_levels_are_named_by_their_day(table):
    table["day"] = table["day"].iloc[np.arange(41) % 3].array
    fit = cp.fit("y ~ C(day)", table, family="normal", method="mle")
    ax = cp.plots.effect(fit, "day", ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text().startswith("2021-01-05")
    assert "days since" not in repr(fit)

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.regression import large
from tests.regression.distributed.cases import KINDS, assert_close, both, outcomes

QUICK = ["ordinal"]
EVERY = [pytest.param(k, marks=[] if k in QUICK else pytest.mark.slow) for k in KINDS]


@pytest.fixture
def sampled(monkeypatch):
    """Treat a few thousand rows as a large table, for which a sample stands in."""
    monkeypatch.setattr(large, "LEAST_TO_SAMPLE", 2_000)
    monkeypatch.setattr(large, "SAMPLE", 600)
    monkeypatch.setattr(large, "ROWS_PER_PARAMETER", 10)


def asked(fit):
    return ("survival", 1.0) if "surv" in repr(fit) else ()


@pytest.mark.parametrize("kind", EVERY)
def test_each_kind_of_outcome_has_the_fit_in_memory(kind):
    formula, options = KINDS[kind]
    found, wanted = both(formula, outcomes(600), **options)
    assert_close(found.summary(), wanted.summary())
    assert repr(found).split("\n\n")[0] == repr(wanted).split("\n\n")[0]
    assert found.loglik == pytest.approx(wanted.loglik, rel=1e-9)
    assert_close(found.average(*asked(found)), wanted.average(*asked(found)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_large_table_has_it_too_and_is_saved_and_reported(kind, sampled, tmp_path):
    (formula, options), table = KINDS[kind], outcomes(6_000)
    found, wanted = both(formula, table, **options)
    assert found.loglik == pytest.approx(wanted.loglik, rel=1e-9)
    assert_close(found.summary(intervals="wald"), wanted.summary(intervals="wald"))
    assert repr(found).split("\n\n")[0] == repr(wanted).split("\n\n")[0]
    own, change = (*asked(found),), {"x": (0, 1)}
    answers = [
        each.contrast(change, *own, by="stratum", intervals="wald", data=data)
        for each, data in [(found, None), (wanted, table)]
    ]
    assert_close(*answers, 0.01)
    found.save(tmp_path / "fit.nc")
    loaded, rows = cp.load(tmp_path / "fit.nc"), table.head(3)
    assert repr(loaded) == repr(found)
    pd.testing.assert_frame_equal(loaded.predict(rows, *own), found.predict(rows, *own))
    assert loaded.score(table) == pytest.approx(wanted.score(table), rel=1e-6)
    loaded.report(tmp_path / "fit.html")
    assert "6,000 rows" in (tmp_path / "fit.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_posterior_mode_is_that_in_memory(family, sampled):
    found, wanted = both("surv(t, died) ~ x", outcomes(6_000), family=family, method="map")
    assert_close(found.summary(), wanted.summary())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_levels_are_settled_on_the_rows_that_are_used():
    cells = ["1", "2|3", "4", None, "skip", "1", "4", "2|3"] * 10 + ["9"]
    table = pd.DataFrame({"y": cells, "x": [*np.sin(np.arange(80)), np.nan]})
    found, wanted = both("y ~ .", table, family="ordinal", missing="skip")
    assert found.levels == wanted.levels == [1, "2|3", 4]
    assert_close(found.summary(), wanted.summary())
    assert_close(found.shares(), wanted.shares())


DESIGNS = {
    "full": {"survey": cp.Survey(weights="w", strata="stratum", cluster="psu")},
    "rows": {"survey": cp.Survey(weights="w", strata="stratum"), "weights": "n"},
    "cluster": {"cluster": "psu"},
}


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize(
    ("design", "rows"),
    [
        pytest.param("full", 300, marks=pytest.mark.slow),
        pytest.param("rows", 120, marks=pytest.mark.slow),
        pytest.param("full", 6_000, marks=pytest.mark.slow),
        pytest.param("cluster", 6_000, marks=pytest.mark.slow),
    ],
)
def test_a_survey_has_the_errors_in_memory(design, rows, sampled):
    table = outcomes(rows)
    table.loc[table.psu == 3, "x"] = np.nan  # These clusters still count in their strata.
    formula = "surv(t, died) ~ scale(x) * treated + g"
    found, wanted = both(formula, table, family="weibull", **DESIGNS[design])
    assert_close(found.summary(), wanted.summary())
    assert found.aic == pytest.approx(wanted.aic, rel=1e-7)
    assert repr(found).split("\n\n")[0] == repr(wanted).split("\n\n")[0]
    for ask in (
        lambda fit: fit.average("median", by="g"),
        lambda fit: fit.contrast("treated", "survival", [0.5, 1], scale="ratio"),
    ):
        assert_close(ask(found), ask(wanted), 0.005)


@pytest.mark.slow
def test_a_level_in_one_cluster_is_noticed_across_partitions():
    table = outcomes(200).assign(psu=lambda t: np.where(t.g == "c", 99, t.psu))
    with pytest.warns(cp.FitWarning):
        found, wanted = both("y ~ g", table, family="normal", cluster="psu")
    assert found.problems == wanted.problems and "g = c" in found.problems[0]


def test_a_fit_without_its_table_averages_over_one_that_is_given():
    table = outcomes(300).assign(y=lambda t: t.y / 1e3)
    found, wanted = both("y ~ x + g", table, family="normal", weights="n")
    copy, other = pickle.loads(pickle.dumps(found)), table.assign(x=table.x.where(table.g != "a"))
    with pytest.raises(cp.DataError, match="data="):
        copy.average()
    expected = wanted.average("quantile", 0.9, by="g", data=other)
    for data in (other, dd.from_pandas(other, npartitions=12)):
        assert_close(copy.average("quantile", 0.9, by="g", data=data), expected)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("surv(t, died) ~ x", "cox", "ties the rows together"),
        ("delay(early, late) ~ 1", "normal", "whole days"),
        ("delay(exposed, seen, ill, ill) ~ 1", "normal", "whole days"),
        ("y ~ x", "lognormal", "Partition"),
        ("t ~ x", None, "Choose a family. Every row allows a positive t"),
    ],
)
def test_refusals(formula, family, message):
    table = outcomes(90)
    hours = np.where((table.index < 30) | (table.index % 29 == 0), 0, 5)
    table = table.assign(early=table.day + (table.index >= 30) / 3, late=lambda t: t.early + 9)
    table["seen"] = table.exposed + pd.to_timedelta(hours, "h")
    with pytest.raises(cp.DataError, match=message):
        cp.fit(formula, dd.from_pandas(table, npartitions=3), family=family, method="mle")

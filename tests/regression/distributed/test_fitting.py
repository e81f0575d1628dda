import subprocess
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import coarse_pp as cp
from coarse_pp import cli
from coarse_pp.errors import DataError, FitWarning
from coarse_pp.regression.distributed.likelihood import Summed
from coarse_pp.report.kinds import distributed  # noqa: F401
from coarse_pp.report.sections import contents_of
from tests.cases import numbers

MLE = {"family": "normal", "method": "mle", "seed": 1}


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    # Even with no dashboard the scheduler serves HTTP, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def simulated(rows):
    """Sorted, so that partitions differ in their levels and in the range of x."""
    rng = np.random.default_rng(0)
    x, g = np.sort(rng.normal(3, 1, rows)), np.sort(rng.choice(["a", "b", "c"], rows))[::-1]
    y = x + (g == "b") + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "g": g, "y": y, "z": rng.normal(size=rows), "w": 1 + (y > 3)})


def same(formula, table, parts=None, **options):
    parts = dd.from_pandas(table, npartitions=4) if parts is None else parts
    found, wanted = (cp.fit(formula, each, **MLE | options) for each in (parts, table))
    pd.testing.assert_frame_equal(found.summary(), wanted.summary(), rtol=1e-5, atol=1e-6)
    assert found.loglik == pytest.approx(wanted.loglik, rel=1e-9)
    assert found.rows == len(wanted.dataset.weights)
    assert repr(found).splitlines()[2] == repr(wanted).splitlines()[2]  # the counts of values
    return found, wanted


def test_a_lost_worker_and_absent_levels_change_nothing(client, monkeypatch):
    hessian, lost = Summed.hessian, []

    def after_a_loss(self, point):
        if not lost:
            worker = max(client.cluster.workers.values(), key=lambda each: len(each.data))
            lost.append(len(worker.data))
            client.sync(worker.close)
        return hessian(self, point)

    monkeypatch.setattr(Summed, "hessian", after_a_loss)
    same("censored(y, upper=5) ~ scale(x) + g", simulated(60_000), sigma="~ g", weights="w")
    assert lost[0] > 0


def test_a_client_that_is_not_the_scheduler_is_left_alone(client):
    with dask.config.set(scheduler="synchronous"):
        same("y ~ x", simulated(100))


@pytest.mark.slow
def test_partitions_are_read_without_the_distributed_package():
    code = "import sys; sys.modules['distributed'] = None; "
    code += "import coarse_pp.regression.distributed.table"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_categories_that_differ_between_partitions_keep_their_order():
    parts = dd.from_pandas(simulated(400), npartitions=4).astype({"g": "category"})
    same("surv(exp(y), g != 'b') ~ I(g == 'a')", parts.compute(), parts)
    found, _ = same("y ~ g", parts.compute(), parts)
    assert list(found.summary().index[1:3]) == ["g[T.b]", "g[T.a]"]


@pytest.mark.parametrize(
    "right",
    [
        "poly(x, 3) + center(z) * g",
        "bs(x, knots=[3]) + standardize(center(z) ** 2)",
        "0 + cr(x, knots=[2, 4]) + C(w) + I(g == 'a')",
    ],
)
def test_transforms_are_those_of_the_whole_table(right):
    table = simulated(400)
    found, wanted = same(f"y ~ {right}", table)
    # The ends of a prediction come from random draws, so only the estimates must be equal.
    np.testing.assert_allclose(found.predict(table).estimate, wanted.predict(table).estimate, 1e-5)


def test_a_response_may_name_text_that_a_partition_lacks():
    same("surv(exp(y), g == 'b') ~ z", simulated(400), family="weibull", method="map")


def test_text_is_read_alike_in_every_partition():
    cells = ["1,250", "2,500"] * 2 + ["0,5", "3"] * 2 + ["10-19"] * 4 + ["20-29"] * 4
    table = pd.DataFrame({"y": cells})
    same("y ~ 1", table, gaps="floor")
    with pytest.raises(DataError, match="leave a gap"):
        cp.fit("y ~ 1", dd.from_pandas(table, npartitions=4), **MLE)


@pytest.mark.parametrize(
    ("cells", "gaps"),
    [
        (["0-10", "10-20"] * 3 + ["20", "20", "13", "4", "7", "16"], None),
        (["0-10", "10-20"] * 5 + ["20+", "13"], None),
        (["0-9", "10-19"] * 3 + ["20", "23", "13", "4", "7", "16.5"], "floor"),
    ],
)
def test_numbers_among_bands_are_judged_over_all_partitions(cells, gaps):
    same("y ~ 1", pd.DataFrame({"y": cells}), gaps=gaps)


def test_missing_rows_and_empty_partitions():
    table = simulated(400)
    table.loc[100:210, "x"] = np.nan
    parts = dd.from_pandas(table, npartitions=4)
    with pytest.warns(FitWarning):
        found, _ = same("y ~ x + g", table[table.g != "c"], parts[parts.g != "c"])
    assert "left out because x is missing" in found.problems[0]


@pytest.mark.parametrize(("lost", "verdict"), [(5, "note"), (50, "warning")])
def test_the_report_weighs_the_rows_that_were_lost(tmp_path, lost, verdict):
    table = simulated(100)
    table.loc[: lost - 1, "x"] = np.nan
    with pytest.warns(FitWarning, match=f"{lost} of 100 rows"):
        cp.fit("y ~ x", dd.from_pandas(table, npartitions=2), **MLE).save(tmp_path / "fit.nc")
    assert contents_of(cp.load(tmp_path / "fit.nc")).results[0].finding.status == verdict


def test_the_command_line_predicts_for_a_file_of_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = simulated(100).replace({"g": {"a": "1", "b": "2", "c": "other"}})
    fit = cp.fit("y ~ x + I(g == '2')", dd.from_pandas(table, npartitions=2), **MLE)
    fit.save("fit.nc")
    Path("new.csv").write_text("x;g\n2,50;1\n3,25;2\n")
    assert cli.main(["predict", "fit.nc", "new.csv", "--output", "out.csv"]) == 0
    wanted = fit.predict(pd.DataFrame({"x": [2.5, 3.25], "g": ["1", "2"]}))
    np.testing.assert_allclose(pd.read_csv("out.csv")[wanted.columns], wanted)
    for command in ("predict", "impute"):
        assert cli.main([command, "fit.nc"]) == 1
        assert "does not hold the fitted rows" in capsys.readouterr().err


@pytest.mark.slow
def test_the_result_is_saved_and_reported_but_has_no_rows(tmp_path):
    table = simulated(400)
    fit = cp.fit("y ~ x + g", dd.from_pandas(table, npartitions=2), **MLE | {"method": "map"})
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table))
    assert set(loaded.idata.children) == {"posterior", "log_prior"}
    loaded.report(tmp_path / "fit.html")
    assert "400 rows" in (tmp_path / "fit.html").read_text()
    for call in (fit.loo, fit.impute, fit.residuals, fit.prior_sensitivity, lambda: fit.model):
        with pytest.raises(DataError, match="needs every row"):
            call()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | g)", {}, "Group terms"),
        ("y ~ bs(x, df=5)", {}, "all rows at once"),
        ("scale(y) ~ x", {}, "response cannot use"),
        ("y ~ log(z)", {}, "Partition 0: In rows"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(DataError, match=message):
        cp.fit(formula, dd.from_pandas(simulated(100), npartitions=2), **MLE | options)


def spread_work(n_jobs):
    table = simulated(200)
    y = (table.y + 8 * (table.z > 0)).to_numpy()
    sets = cp.LabelSets([["a", "b"] if at % 4 == 0 else g for at, g in enumerate(table.g)])
    classifier = cp.CoarseLogisticRegression([1, 10], cv=2, n_jobs=n_jobs)
    return [
        classifier.fit(table[["y", "z"]], sets).cv_scores_,
        cp.npmle(sets).band(n_jobs=n_jobs),
        cp.npmle(cp.Intervals(y - 1, y + 1)).band([3, 9], n_jobs=n_jobs),
        *(
            numbers(cp.fit_mixture(y, 2, method=method, seed=1, n_jobs=n_jobs))
            for method in ("mle", "tournament")
        ),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_joblib_gives_the_same_results_on_any_backend(client, backend):
    with joblib.parallel_config(backend=backend):
        spread = spread_work(2)
    for found, wanted in zip(spread, spread_work(None), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


def test_a_file_of_the_first_format_still_loads():
    loaded = cp.load(Path(__file__).parents[2] / "storage/format_1/distributed.nc")
    table = simulated(400)
    wanted = cp.fit("y ~ x + g", table, **MLE)
    pd.testing.assert_frame_equal(loaded.summary(), wanted.summary(intervals="wald"), rtol=1e-5)
    np.testing.assert_allclose(loaded.predict(table).estimate, wanted.predict().estimate, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_a_saved_fit_holds_nothing_of_any_row(tmp_path):
    table = simulated(100).assign(entry=lambda t: t.y - 2 - t.z**2, w=lambda t: 7 + t.z**2 // 0.1)
    table.loc[:1, ["g", "y", "entry"]] = "rare", 9.0, -3.0  # A problem names these two rows.
    table.index = [f"Secret {at:03}" for at in table.index]
    options = {"sigma": "~ z", "weights": "w", "truncation": ("entry", None), "method": "map"}
    formula = "censored(y, upper=9) ~ x + g + offset(z)"
    fit = cp.fit(formula, dd.from_pandas(table, npartitions=2), **MLE | options)
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        arrays = [each.to_numpy() for node in tree.subtree for each in node.variables.values()]
        text = str([node.attrs for node in tree.subtree]) + str([a.tobytes() for a in arrays])
    assert "Secret" not in text and "some rows are all" in text
    numbers = np.concatenate([each.ravel() for each in arrays if each.dtype.kind == "f"])
    assert not np.isin(table.select_dtypes(float)[2:], numbers).any()
    assert not np.isin(table[["x", "z", "w"]], numbers).any()
    pd.testing.assert_frame_equal(cp.load(tmp_path / "fit.nc").predict(table), fit.predict(table))


def test_predictions_for_partitions_of_which_one_is_empty():
    table = simulated(100)
    parts = dd.from_pandas(table, npartitions=4)
    fit, chosen = cp.fit("y ~ x + g", parts, **MLE), parts[parts.g != "c"]
    found = chosen.map_partitions(fit.predict, meta=fit.predict(table.head())).compute()
    pd.testing.assert_frame_equal(found, fit.predict(table[table.g != "c"]))


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_an_event_that_is_marked_or_blank_is_judged_over_all_partitions():
    table = simulated(100).assign(t=lambda t: np.exp(t.y), died=[1, np.nan] * 50)
    with pytest.raises(DataError, match="died is blank"):
        cp.fit("surv(t, died) ~ x", dd.from_pandas(table, npartitions=4), **MLE)
    table.loc[90:, "died"] = 0
    same("surv(t, died) ~ x", table, family="weibull")

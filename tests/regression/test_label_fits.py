import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

import coarse_pp as cp
from coarse_pp.cli import main
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.regression.start import Start
from tests.cases import assert_matches, case, numbers

CHILE, EXPECTED = case("chile_coarse_multinomial")
FORMULA = "labels(labels) ~ statusquo + sex"
QUICK = {"method": "mle", "draws": 100, "chains": 2, "seed": 1}
NAMES = np.array(["a", "b", "c"])


def simulated(rows=60, seed=0, exact=0.5):
    """Labels from a known model, most of them joined by one other label at random."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    true = (np.outer(x, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    other = np.where(rng.random(rows) < exact, true, (true + rng.integers(1, 3, rows)) % 3)
    cells = ["|".join(sorted({NAMES[i], NAMES[j]})) for i, j in zip(true, other, strict=True)]
    return pd.DataFrame({"x": x, "y": cells})


def fit(table, right="x", **options):
    return cp.fit(f"labels(y) ~ {right}", table, **QUICK | options)


def counted(counts, **options):
    return fit({"y": list(counts), "n": list(counts.values())}, "1", weights="n", **options)


def test_the_chile_poll_matches_r():
    found = cp.fit(FORMULA, CHILE, **QUICK)
    assert_matches(found, EXPECTED)
    assert found.problems == []
    assert list(found.summary().index[:3]) == ["N:Intercept", "N:statusquo", "N:sex[T.M]"]
    gaps = cp.fit(FORMULA, CHILE, method="map").summary().estimate - found.summary().estimate
    assert (abs(gaps) < 0.2 * found.summary().std_error).all()


def test_nested_sets_have_a_closed_form():
    found = counted({"a": 20, "b": 10, "c": 30, "b|c": 40, "a|b|c": 25})
    assert found.shares().estimate.tolist() == pytest.approx([0.2, 0.2, 0.6])
    assert found.bounds().to_numpy() * 125 == pytest.approx(
        np.array([[20, 45], [10, 75], [30, 95]])
    )
    # The log odds of b to c has the variance 1/10 + 1/30, against 1/25 + 1/75 from 125 labels.
    rebased = counted({"a": 20, "b": 10, "c": 30, "b|c": 40, "a|b|c": 25}, labels=["c", "b", "a"])
    assert rebased.information_lost()["b:Intercept"] == pytest.approx(0.6)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.permutations("abc"), st.sampled_from([1e-6, 1, 1e6]))
def test_the_base_the_units_and_the_order_of_rows_change_no_prediction(seed, order, unit):
    table = simulated(150, seed)
    moved = table.assign(x=(table.x + 100) * unit)[::-1]
    first, second = fit(table), fit(moved, labels=order)
    assert second.loglik == pytest.approx(first.loglik)
    gaps = first.predict().estimate - second.predict().estimate
    assert np.abs(gaps.to_numpy()).max() < 1e-7


def test_the_hessian_is_the_slope_of_the_gradient():
    likelihood = Start.of(fit(simulated()).regression, {"b:x": 0.3}).likelihood
    point = np.array([0.4, -1.0, 2.0])
    assert likelihood.hessian(point) == pytest.approx(differenced_hessian(likelihood, point))


@pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_no_separate_search_finds_a_higher_maximum(seed):
    table = simulated(120, seed, exact=0)
    mask = np.array([[name in cell for name in NAMES] for cell in table.y])

    def loss(b):
        logits = np.outer(table.x, [0, *b[1::2]]) + np.array([0, *b[::2]])
        return -np.log((softmax(logits, axis=1) * mask).sum(axis=1) + 1e-300).sum()

    starts = np.random.default_rng(seed).normal(0, 2, (6, 4))
    best = min((minimize(loss, start) for start in starts), key=lambda found: found.fun)
    if np.abs(best.x).max() > 50:
        with pytest.raises(cp.NoEstimateError, match="separate"):
            fit(table)
    else:
        assert fit(table).loglik == pytest.approx(-best.fun, abs=1e-5)


def test_every_spelling_of_the_sets_gives_one_fit():
    table = simulated()
    lists, wanted = table.y.str.split("|"), fit(table).loglik
    codes = lists.map(lambda cell: [{"a": 2, "b": 10, "c": 11}[name] for name in cell])
    for cells in (lists, lists.map(set), lists.map(np.array), lists.map(" | ".join), codes):
        assert fit(table.assign(y=cells)).loglik == pytest.approx(wanted)
    assert fit(table.assign(y=codes)).labels == [2, 10, 11]
    named = fit(table.replace({"y": {"b|c": "late"}}), taxonomy={"late": ["b", "c"]})
    assert named.loglik == pytest.approx(wanted)


def test_weights_are_repeated_rows():
    table = simulated().assign(n=np.arange(60) % 3)
    weighted = fit(table, weights="n", method="map")
    repeated = fit(table.loc[table.index.repeat(table.n)], method="map")
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary())
    assert weighted.loo().elpd == pytest.approx(repeated.loo().elpd)


def test_a_term_is_fixed_for_every_label_unless_a_row_says_otherwise():
    table = simulated()
    assert fit(table, fixed={"x": 0}).loglik == pytest.approx(fit(table, "1").loglik)
    held = fit(table, fixed={"b:x": 2, "x": 0, "Intercept": 0})
    assert held.summary().estimate.tolist() == [0, 2, 0, 0]
    chances = softmax(np.outer(table.x, [0, 2, 0]), axis=1)
    mask = [[name in cell for name in NAMES] for cell in table.y]
    assert held.loglik == pytest.approx(np.log((chances * mask).sum(axis=1)).sum())


def test_imputed_labels_follow_the_model_inside_their_sets():
    table = {"y": ["a", "b", "c", "b|c", None], "n": [2e4, 1e4, 3e4, 4e4, 1]}
    with pytest.warns(cp.FitWarning, match="y is missing"):
        found = fit(table, "1", weights="n")
    drawn, rows = found.impute(5, seed=0), found.imputed_rows
    assert np.bincount(rows).tolist() == table["n"][:4]
    assert (drawn[:, rows < 3] == NAMES[rows[rows < 3]]).all()
    assert set(drawn[:, rows == 3].ravel()) == {"b", "c"}
    assert np.mean(drawn[:, rows == 3] == "c", axis=1) == pytest.approx([0.75] * 5, abs=0.025)
    with pytest.warns(cp.FitWarning, match="y is missing"):
        assert fit({"y": ["a", None, "b"]}, "1").impute().tolist() == [["a", None, "b"]]
    assert found.predict().loc[4].isna().all(axis=None)


def test_a_predicted_interval_is_the_binomial_one():
    found = counted({"a": 300, "b": 700}, draws=20_000).predict(prob=0.9).loc[(0, "b")]
    reach = 1.645 * np.sqrt(0.21 / 1000)
    assert found.tolist() == pytest.approx([0.7, reach / 1.645, 0.7 - reach, 0.7 + reach], abs=1e-3)


X = np.linspace(-1, 1, 12)


@pytest.mark.parametrize(
    ("table", "right", "message"),
    [
        ({"y": ["a"] * 6 + ["b"] * 6, "x": X}, "x", "b:x.*separate"),
        ({"y": ["a", "b", "c", "a", "b"], "g": list("uuuvv")}, "g", r"of c:g\[T.v\]:.*separate"),
        ({"y": ["a", "b", "b|c", "a"]}, "1", "c:Intercept.*share of 'c' runs to 0"),
        ({"y": ["b", "c", "a|c"]}, "1", "b:Intercept and c:Intercept.*share of 'a'"),
        ({"y": ["a", "b|c"] * 6, "x": X}, "x", "b:x.*'b' and 'c' always occur together"),
        ({"y": ["a|b", "c|d", "a|c", "b|d", "a|b"]}, "1", "flat in"),
        ({"y": ["a", "b"] * 6, "x": X, "z": 2 * X}, "x + z", "b:x and b:z are collinear"),
    ],
)
def test_a_missing_maximum_is_an_error_or_under_a_prior_a_problem(table, right, message):
    with pytest.raises(cp.NoEstimateError, match=message):
        fit(table, right)
    with pytest.warns(cp.FitWarning):
        found = fit(table, right, method="map")
    assert "Only the prior" in found.problems[0]
    assert np.isfinite(numbers(found)).all(axis=None)


def test_a_rare_label_and_one_never_seen_alone_can_have_estimates():
    rare = counted({"a": 1e7, "b": 1}).summary().estimate["b:Intercept"]
    assert rare == pytest.approx(np.log(1e-7))
    assert counted({"a|b": 3, "a|c": 3, "b|c": 3}).shares().estimate.tolist() == pytest.approx(
        [1 / 3] * 3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": "~ x"}, "sigma= applies only"),
        ({"truncation": (0, None)}, "truncation= applies only"),
        ({"family": "normal"}, "only the categorical"),
        ({"labels": ["a", "b"]}, "In row.*'c' is not one of the labels"),
        ({"cell": []}, "In row 7.*empty"),
        ({"cell": "A"}, "In row 7.*letter case"),
        ({"cell": "a, b"}, "In row 7.*several labels"),
    ],
)
def test_bad_input_is_named(options, message):
    table, options = simulated().to_dict("list"), dict(options)
    table["y"][7] = options.pop("cell", "a")
    with pytest.raises(cp.DataError, match=message):
        fit(table, **options)


def test_label_options_need_a_label_response():
    with pytest.raises(cp.DataError, match="needs the response labels"):
        cp.fit("y ~ x", simulated(), family="categorical")
    with pytest.raises(cp.DataError, match="labels= applies only"):
        cp.fit("x ~ 1", simulated(), family="normal", labels=["a"])


def test_fits_with_different_bases_compare():
    table = simulated(200)
    ranks = cp.compare({"flat": fit(table, "1", labels=["c", "a", "b"]), "slope": fit(table)})
    assert list(ranks.index) == ["slope", "flat"]


def test_a_saved_fit_gives_the_same_answers(tmp_path):
    table = simulated()
    found = fit(table.assign(y=table.y.str.split("|")), method="map", labels=["c", "a", "b"])
    found.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    for answer in ("summary", "predict", "shares", "bounds", "prior_sensitivity"):
        pd.testing.assert_frame_equal(getattr(loaded, answer)(), getattr(found, answer)())
    assert (loaded.impute(3, seed=0) == found.impute(3, seed=0)).all()
    assert loaded.idata["log_likelihood"].equals(found.idata["log_likelihood"])


def test_a_file_of_the_first_format_still_loads():
    loaded = cp.load(Path(__file__).parents[1] / "storage/format_1/labels.nc")
    assert loaded.predict().estimate.tolist() == pytest.approx(
        fit(simulated()).predict().estimate.tolist()
    )


def test_the_command_line_fits_predicts_and_imputes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulated().assign(g=["u", "v"] * 30)
    cells = table.y.replace("b|c", "late").str.replace("c", "=<i>$c_$")
    table.assign(y=cells).to_csv("poll.csv", index=False)
    options = ["--method", "mle", "--draws", "50", "--taxonomy", "late=b|=<i>$c_$"]
    options += ["--labels", "a|b|=<i>$c_$", "--save", "fit.nc"]
    assert main(["fit", "poll.csv", "labels(y) ~ x + g", *options]) == 0
    page = Path("poll-report.html").read_text()
    assert "Each label's share" in page and "<i>" not in page
    assert main(["predict", "fit.nc", "poll.csv", "--output", "p.csv"]) == 0
    wanted = fit(table, "x + g").predict().estimate.unstack()["b"]
    assert pd.read_csv("p.csv").estimate_b.tolist() == pytest.approx(wanted.tolist())
    assert main(["impute", "fit.nc", "--seed", "0", "--output", "i.csv"]) == 0
    assert set(pd.read_csv("i.csv").draw_1) == {"a", "b", "'=<i>$c_$"}
    assert main(["predict", "fit.nc", "--kind", "mean"]) == 1


@pytest.mark.slow
def test_the_posterior_matches_quadrature():
    found = counted(
        {"a": 2, "b": 1, "c": 3, "b|c": 4}, method="nuts", draws=2000, progressbar=False
    )
    b, c = np.meshgrid(*[np.linspace(-20, 20, 801)] * 2)
    p = softmax([0 * b, b, c], axis=0)
    density = p[0] ** 2 * p[1] * p[2] ** 3 * (p[1] + p[2]) ** 4 * np.exp(-(b**2 + c**2) / 50)
    summary, wanted = found.summary(), [np.average(each, weights=density) for each in (b, c)]
    assert (abs(summary.estimate - wanted) < 4 * summary.std_error / summary.ess_bulk**0.5).all()


@pytest.mark.slow
def test_the_pymc_model_has_the_same_mode():
    import pymc as pm

    table = simulated().assign(n=1 + np.arange(60) % 3)
    priors = {"x": pm.Normal.dist(0, 0.3)}
    found = fit(table, method="map", weights="n", priors=priors, fixed={"c:Intercept": 0.1})
    with warnings.catch_warnings(action="ignore"):
        mode = pm.find_MAP(model=found.model, progressbar=False, tol=1e-12)
    for name in found.uncertainty.free:
        assert mode[name] == pytest.approx(found.summary().estimate[name], abs=1e-4)
    with pytest.raises(cp.NoEstimateError, match="c:Intercept"):
        counted({"a": 2, "b": 2, "b|c": 1}, method="map", priors={"c:Intercept": pm.Flat.dist()})

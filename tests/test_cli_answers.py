import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp import cli
from coarse_pp.cli.answers import asked_of_fit
from coarse_pp.cli.arguments import parser
from coarse_pp.cli.spelling import with_shell_options
from coarse_pp.cli.writers import Result
from coarse_pp.fitting.each.result import Fits
from coarse_pp.nonparametric.result import Curves

FORMULA = "surv(time, died) ~ arm + age"
MLE = ["--family", "weibull", "--method", "mle"]
NUMBERS = ["estimate", "std_error", "lower", "upper"]


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    columns = {"site": np.repeat(["01", "1", "02"], 30), "arm": np.tile(["a", "b"], 45)}
    columns |= {"age": rng.integers(40, 80, 90), "time": (10 * rng.weibull(1.5, 90)).round(2) + 1}
    columns |= {"w": rng.uniform(1, 3, 90).round(2), "died": (rng.random(90) < 0.8).astype(int)}
    frame = pd.DataFrame(columns)
    return frame.assign(died=frame.died * (frame.site != "02"))


@pytest.fixture(scope="module")
def fit(trial):
    return cp.fit(FORMULA, trial, family="weibull", method="mle")


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return path


@pytest.fixture
def run(trial, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trial.to_csv("trial.csv", index=False)

    def run(*words):
        status = cli.main(list(map(str, words)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def reports(monkeypatch):
    """Skip the drawing of reports, and record what each was asked to show."""
    shown = []
    for owner in (cp.Fit, Fits):
        monkeypatch.setattr(owner, "report", lambda _, path, asked: shown.append(asked))
    return shown


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def document(run, *words):
    status, out, err = run(*words, "--json")
    assert status == 0, err
    return strict(out)


def assert_same(records, table):
    found = pd.DataFrame(records)[table.columns].astype(float)
    np.testing.assert_allclose(found, table, rtol=1e-6)


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        ("average --side lower", lambda it, _: it.average(side="lower")),
        (
            "average trial.csv --kind survival --at 5 9 --by site --given 2",
            lambda it, rows: it.average("survival", [5, 9], by="site", given=2, data=rows),
        ),
        (
            "contrast age=50|60 --kind median --scale ratio --setting arm=b",
            lambda it, _: it.contrast(
                {"age": (50, 60)}, "median", scale="ratio", setting={"arm": "b"}
            ),
        ),
        ("contrast arm --prob 0.9", lambda it, _: it.contrast("arm", prob=0.9)),
        ("ratios --kind hazard", lambda it, _: it.ratios("hazard")),
        ("test", lambda it, _: it.test()),
        ("score trial.csv", lambda it, _: pd.DataFrame({"estimate": [it.loglik / 90]})),
        (
            "derive exp(`arm[T.b]`) shape^2",
            lambda it, _: it.derive(lambda p: [np.exp(p["arm[T.b]"]), p["shape"] ** 2]),
        ),
        (
            "predict trial.csv --kind survival --at age --given time --side upper --intervals wald",
            lambda it, rows: it.predict(
                rows, "survival", "age", given="time", side="upper", intervals="wald"
            ),
        ),
    ],
)
def test_a_command_gives_the_answer_of_its_method(run, saved, fit, trial, words, ask):
    command, *others = words.split()
    found = document(run, command, saved, *others, "--output", "out.json")
    assert_same(found["table"], ask(fit, trial))
    assert found["problems"] == [] and strict(Path("out.json").read_text()) == found


def test_tests_are_printed_with_the_criteria(run, saved, fit):
    _, out, _ = run("test", saved, "--output", "tests.csv")
    assert f"AIC {fit.aic:.3f}, BIC {fit.bic:.3f}" in out and "p_value" in out
    assert pd.read_csv("tests.csv").term.tolist() == ["arm", "age"]


def test_json_tells_infinite_from_missing():
    cells = {"x": [np.inf, -np.inf, np.nan], "day": pd.to_datetime(["2021-03-04", None, None])}
    table = pd.DataFrame(cells).assign(n=pd.array([1, None, 2]), flag=True)
    first, second, third = strict(Result(pd.concat([table, table.n], axis=1)).json())["table"]
    assert first == {"x": "Infinity", "day": "2021-03-04T00:00:00", "n": 1, "flag": True, "n_2": 1}
    assert (second["x"], second["n"], third["x"], third["day"]) == ("-Infinity", None, None, None)


def test_one_command_gives_each_group_its_limit(run, trial):
    words = ["fit", "trial.csv", "surv(time, died) ~ 1", *MLE, "--by", "site", "--average", "mean"]
    found = document(run, *words, "--side", "upper", "--output", "limits.csv")
    assert [row["site"] for row in found["table"]] == ["01", "02", "1"]
    alone = cp.fit("surv(time, died) ~ 1", trial[30:60], family="weibull", method="mle")
    assert_same(found["table"][2:], alone.average(side="upper"))
    (failure,), blank = found["failures"], found["table"][1]
    assert blank["upper"] is None and blank["problem"] == failure["reason"] != ""
    assert cp.read_table("limits.csv").upper.count() == 2
    assert "95% upper confidence limit" in Path("trial-report.html").read_text(encoding="utf-8")


def test_many_fits_are_printed_with_their_failures(run, reports):
    status, out, _ = run("fit", "trial.csv", "surv(time, died) ~ 1", *MLE, "--by", "site")
    assert status == 0 and "2 of 3 groups" in out and "No estimate: 02: " in out
    assert out.count("characteristic_life") == 3


@pytest.mark.filterwarnings("ignore:The design has only")
def test_a_fit_takes_a_design_a_fixed_shape_and_questions(run, trial, reports):
    options = "--sampling-weights w --cluster site --fixed shape=2 --contrast arm --ratios --test"
    found = document(run, "fit", "trial.csv", FORMULA, *MLE, *options.split())
    survey = cp.Survey(weights="w", cluster="site")
    fit = cp.fit(FORMULA, trial, family="weibull", method="mle", survey=survey, fixed={"shape": 2})
    assert "only 2 degrees of freedom" in found["problems"][0]
    assert_same(found["summary"], fit.summary()[NUMBERS])
    assert_same(found["table"][:1], fit.contrast("arm"))
    assert [row["term"] for row in found["table"]] == [None] * 3 + ["arm", "age"]
    assert list(reports[0]) == ["Contrast of arm: mean, difference from a", "Ratios: hazard"]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--average quantile --at .1 --average mean", ["kind=quantile at=.1", "kind=mean"]),
        (
            "--contrast arm --kind median --average quantile --at .5 .975",
            ["kind=median", "kind=quantile at=.5|.975"],
        ),
        (
            "--average quantile --at .1 --average survival --at 9 --at 5 --side lower",
            ["kind=quantile at=.1 side=lower", "kind=survival at=9|5 side=lower"],
        ),
        (
            "--average quantile --at .1 --contrast arm --scale ratio",
            ["kind=quantile at=.1", "scale=ratio"],
        ),
        (
            "--average cdf --contrast arm --kind hazard --at 5",
            ["kind=cdf at=5", "kind=hazard at=5"],
        ),
        (
            "--average cdf --at 5 --average remaining_life",
            ["kind=cdf at=5", "kind=remaining_life"],
        ),
        ("--prob .9 --average --ratios --prob .8 --test", ["prob=0.9", "prob=0.8", ""]),
        (
            "--average incidence --contrast arm --at 2 --cause b --average mean",
            ["kind=incidence at=2 cause=b", "at=2 cause=b", "kind=mean"],
        ),
    ],
)
def test_an_option_goes_to_the_questions_that_it_is_for(words, options):
    found = asked_of_fit(parser().parse_args(["fit", "t.csv", FORMULA, *words.split()]))
    assert [
        " ".join(f"{k}={'|'.join(v) if k == 'at' else v}" for k, v in each.options.items())
        for each in found
    ] == options


def test_one_fit_gives_several_answers(run, fit, reports):
    words = "--average quantile --at 0.1 --average survival --at 9 --contrast arm --scale ratio"
    words += " --average --setting arm=a --average --setting arm=b"
    found = document(run, "fit", "trial.csv", FORMULA, *MLE, *words.split())
    expected = [fit.average("quantile", 0.1), fit.average("survival", 9)]
    expected += [fit.contrast("arm", scale="ratio"), fit.average(setting={"arm": ["a", "b"]})]
    assert_same(found["table"], pd.concat(expected))
    assert list(reports[0])[-1] == "Average: mean (--setting arm=b)"


def test_strata_with_a_cluster_for_each_row_are_the_plain_stratified_design(run, trial, reports):
    trial.to_csv("ids.csv", index_label="id")
    words = ["--family", "cox", "--method", "mle", "--strata", "site", "--cluster", "id"]
    found = document(run, "fit", "ids.csv", FORMULA, *words)
    fit = cp.fit(FORMULA, trial, family="cox", method="mle", survey=cp.Survey(strata="site"))
    assert_same(found["summary"], fit.summary()[NUMBERS])


def test_proportional_hazards_are_tested_in_the_fit_and_from_its_file(run, reports):
    words = ["--family", "cox", "--method", "mle", "--proportionality", "--save", "cox.nc"]
    assert "GLOBAL" in run("fit", "trial.csv", FORMULA, *words)[1]
    found = document(run, "proportionality", "cox.nc")
    assert_same(found["table"], cp.load("cox.nc").proportionality_check())


@pytest.mark.slow
def test_curves_give_answers_and_the_test(run, trial):
    found = document(run, "curves", "trial.csv", "surv(time, died) ~ site", "--kind", "median")
    curves = cp.curves("surv(time, died) ~ site", trial)
    assert_same(found["table"], curves.quantile(0.5))
    assert found["test"]["p_value"] == pytest.approx(curves.test().p_value)
    assert Path("trial-report.html").exists()


@pytest.mark.parametrize("column", ["site", "C(site)"])
def test_the_answers_of_curves_reach_their_report(run, trial, monkeypatch, column):
    shown = {}
    monkeypatch.setattr(Curves, "report", lambda _, path, asked: shown.update(asked))
    words = [
        "--kind",
        "restricted_mean",
        "--at",
        "8",
        "--contrast",
        "site=1|01",
        "--scale",
        "ratio",
    ]
    found = document(run, "curves", "trial.csv", f"surv(time, died) ~ {column}", *words)
    curves = cp.curves("surv(time, died) ~ site", trial)
    ratio = curves.contrast({"site": ["1", "01"]}, "restricted_mean", 8, scale="ratio")
    assert_same(found["table"], pd.concat([curves.mean(8), ratio]))
    assert list(shown) == [
        "Estimates: restricted mean at 8",
        "Contrast of site=1|01: restricted mean at 8, ratio to 1",
    ]


def test_an_inspection_is_json_too_and_notices_sampling_weights(run, trial):
    trial.rename(columns={"w": "survey_weight"}).to_csv("survey.csv", index=False)
    found = document(run, "inspect", "survey.csv")
    assert found["rows"] == 90 and len(found["table"]) == 6
    assert found["responses"][0]["command"][:3] == ["coarse-pp", "fit", "survey.csv"]
    _, out, _ = run("inspect", "survey.csv")
    assert "--sampling-weights survey_weight" in out and "--weights" not in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit --weights w", "pass --sampling-weights w, which"),
        ("fit --by site --save a.nc", "--save keeps one fit"),
        ("fit --side upper", "No question takes --side"),
        ("fit --average mean --at 1", "No question takes --at"),
        ("fit --average cdf --at 1 --average mean --at 2", "--average mean takes none"),
        ("fit --family cox --strata site", "add + strata(site) to the formula."),
        ("fit --family spline_odds --strata site", "also give --sampling-weights or --cluster"),
        ("curves --strata site", "stratified log-rank test, add + strata(site)"),
        ("proportionality", "with --family cox"),
        ("fit --by site --proportionality", "no --by"),
        ("fit --by sight", "no column 'sight'"),
        ("contrast age", "as in 'age=1|2'"),
        ("contrast age=50,60", "numbers, with | between"),
        ("average --by site", "name the table's file"),
        ("average --kind remaining_life", "needs --given"),
        ("derive sigm", "Did you mean 'sigma'"),
        ("derive __import__('os')", "__import__"),
        ("derive center(age)", "applies to a column"),
        ("predict --kind cdf --at 1 age", "numbers or one column"),
        ("curves --contrast arm", "give --kind mean"),
        ("curves --scale ratio", "only with --contrast"),
        ("curves --kind survival", "needs --at"),
    ],
)
def test_a_refusal_is_in_the_words_of_the_shell(run, saved, words, message):
    command, *others = words.split()
    start = {"fit": ["trial.csv", FORMULA, *MLE], "curves": ["trial.csv", "surv(time, died) ~ 1"]}
    status, out, err = run(command, *start.get(command, [saved]), *others, "--json")
    assert (status, out) == (1, "") and message in err
    assert [each.name for each in Path().iterdir()] == ["trial.csv"]


def test_the_keywords_of_a_transform_are_not_respelled():
    message = "The form is scale(x, center=..., scale=...)."
    assert with_shell_options(message) == message


def test_a_title_names_the_defaults_and_what_is_compared(run, saved):
    for words, title in [
        ("ratios", "Ratios: hazard"),
        ("average", "Average: mean"),
        ("contrast arm=b|a --kind median --scale ratio", "Contrast of arm=b|a: median, ratio to b"),
    ]:
        command, *others = words.split()
        assert document(run, command, saved, *others, "--intervals", "wald")["question"] == title


def test_a_column_that_is_set_twice_takes_both_values(run, saved, fit):
    found = document(run, "average", saved, "--setting", "arm=a", "--setting", "arm=b")
    assert_same(found["table"], fit.average(setting={"arm": ["a", "b"]}))


def test_sensitivity_writes_the_table_with_its_tipping_points(run, fit, saved):
    words = ["age", "--tilts", "-2", "3", "--where", "arm=b", "--null", "-1", "--output", "t.csv"]
    assert run("sensitivity", saved, *words)[0] == 0
    found = fit.coarsening_sensitivity("age", [-2, 3], where={"arm": "b"}, null=-1)
    written = pd.read_csv("t.csv")
    np.testing.assert_allclose(written[NUMBERS], found.table)
    assert list(written["tilt"]) == [-2, 0, 3]
    assert written["tipping_point"].isna().all()

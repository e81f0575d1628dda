import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp import cli

REFERENCE = Path(__file__).parent / "reference"
MODEL = ["interval(lower, upper) ~ treat", "--family", "weibull", "--method", "mle"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REFERENCE / "cases/bcdeter_weibull/data.csv", "visits.csv")

    def run(*arguments):
        status = cli.main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


def printed_estimate(output, name):
    line = next(line for line in output.splitlines() if line.split()[:1] == [name])
    return float(line.split()[1])


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-c", "from coarse_pp.cli import main; main()"]
    done = subprocess.run([*command, "fit", "--help"], capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--family" in done.stdout
    assert "argparse" in loaded
    assert not loaded & {"pymc", "pandas", "numba", "matplotlib"}


def test_fit_prints_the_estimates_and_replaces_no_file(run):
    Path("visits-report.html").write_text("mine")
    status, output = run("fit", "visits.csv", *MODEL)
    assert status == 0
    assert printed_estimate(output, "treat[T.radchem]") == pytest.approx(-0.5664, abs=0.005)
    assert Path("visits-report.html").read_text() == "mine"
    assert "treat[T.radchem]" in Path("visits-report-2.html").read_text(encoding="utf-8")
    assert len(os.listdir()) == 3


def test_options_reach_the_reader_and_the_fit(run):
    Path("t.txt").write_text("y;n\n1,000;3\n5,000;1\n", encoding="utf-16")
    options = "--family normal --method MLE --weights n --fixed sigma=7 --decimal , --quiet"
    options += " --encoding utf-16 --report out.html"
    _, output = run("fit", "t.txt", "interval(y, y) ~ 1", *options.split())
    assert printed_estimate(output, "Intercept") == pytest.approx(2)
    assert printed_estimate(output, "sigma") == pytest.approx(7)
    assert Path("out.html").exists()


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("./visits.csv", "would overwrite visits.csv"),
        ("absent/out.html", "out.html: No such file"),
        (".", "Not an ordinary file"),
    ],
)
def test_a_bad_destination_is_refused_before_fitting(run, monkeypatch, report, message):
    monkeypatch.setattr(cp, "fit", lambda *_, **__: pytest.fail("fitted"))
    before = Path("visits.csv").read_bytes()
    status, output = run("fit", "visits.csv", *MODEL, "--report", report)
    assert (status, Path("visits.csv").read_bytes()) == (1, before)
    assert message in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", *MODEL], "absent.csv: No such file"),
        (["visits.csv", MODEL[0]], "weibull"),
        (["visits.csv", "interval(lower, upper) ~ traet", *MODEL[1:]], "'treat'"),
        (
            [REFERENCE / "degenerate/all_right.csv", "interval(lower, upper) ~ 1", *MODEL[1:]],
            "Intercept",
        ),
    ],
)
def test_an_error_is_a_message_and_leaves_no_file(run, arguments, message):
    status, output = run("fit", *arguments)
    assert status == 1
    assert message in output
    assert os.listdir() == ["visits.csv"]


def test_an_error_spells_out_the_control_characters_of_a_cell(run):
    Path("t.csv").write_text("lower,upper,treat\n1,2,a\n3,4,a\n2,5,a\n5,,b\x1b[31m\n")
    status, output = run("fit", "t.csv", *MODEL)
    assert status == 1
    assert r"treat[T.b\x1b[31m]" in output
    assert "\x1b" not in output


def test_a_bad_row_is_named_as_the_user_sees_it(run):
    Path("t.csv").write_text("Visits\n\nlower,upper,treat\n1,2,a\n\n5,4,b\n")
    assert "row 6" in run("fit", "t.csv", *MODEL)[1]


def test_a_row_left_out_is_mentioned_once(run, recwarn):
    with open("visits.csv", "a") as file:
        file.write("1,2,\n")
    assert run("fit", "visits.csv", *MODEL)[1].count("left out") == 1
    assert not recwarn


def test_an_interrupt_leaves_no_file(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(cp, "fit", interrupt)
    assert run("fit", "visits.csv", *MODEL)[0] == 130
    assert os.listdir() == ["visits.csv"]


def test_the_demo_ends_with_a_clean_posterior_and_spares_a_users_file(run):
    Path("income.csv").write_text("mine")
    status, output = run("demo", "--report", "demo.html")
    assert (status, Path("income.csv").read_text()) == (0, "mine")
    assert "chains agree, and are long enough" in Path("demo.html").read_text(encoding="utf-8")

    reference = json.loads((REFERENCE / "cases/income_binned/expected.json").read_text())
    effect, error = reference["coef"]["genderMale"], reference["se"]["genderMale"]
    assert printed_estimate(output, "gender[T.Male]") == pytest.approx(effect, abs=error / 4)
    command = next(line for line in output.splitlines() if "coarse-pp fit" in line)
    _, again = run(*shlex.split(command)[1:], "--method", "mle")
    assert printed_estimate(again, "gender[T.Male]") == pytest.approx(effect, abs=0.005)


@pytest.fixture
def saved(run, monkeypatch):
    """A saved fit of a table whose second row has no treatment. Its report is not drawn."""
    table = pd.read_csv("visits.csv")
    table.loc[1, "treat"] = None
    table.to_csv("visits.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(cp.Fit, "report", lambda *_: None)
        assert run("fit", "visits.csv", *MODEL, "--save", "a.nc", "--summary", "a.tsv")[0] == 0
        assert run("fit", "visits.csv", *MODEL, "--family", "normal", "--save", "b.nc")[0] == 0
    return cp.load("a.nc")


def test_the_summary_and_the_comparison_are_the_librarys(run, saved):
    summary = pd.read_csv("a.tsv", sep="\t", index_col="parameter")
    pd.testing.assert_frame_equal(summary, saved.summary(), check_names=False)
    status, output = run("compare", "b.nc", "a.nc", "--output", "ranks.parquet")
    ranks = pd.read_parquet("ranks.parquet").set_index("fit")
    assert (status, ranks.elpd["a.nc"]) == (0, saved.loo().elpd)
    assert f"{saved.loo().elpd:.2f}" in output
    assert run("report", "a.nc")[0] == 0
    assert "treat[T.radchem]" in Path("a-report.html").read_text(encoding="utf-8")


def test_predictions_and_imputations_keep_the_inputs_rows(run, saved):
    table = pd.read_csv("visits.csv")
    assert run("predict", "a.nc", "visits.csv", "--kind", "quantile", "--at", 0.5, 0.9)[0] == 0
    found = pd.read_csv("visits-predictions.csv")
    pd.testing.assert_frame_equal(found[table.columns], table)
    np.testing.assert_allclose(found["upper_at_0.9"], saved.predict(None, "quantile", 0.9).upper)

    assert "left blank" in run("predict", "a.nc")[1]
    found = pd.read_csv("a-predictions.csv")
    np.testing.assert_allclose(found.predicted_lower, saved.predict().lower)
    assert found.treat.equals(table.treat)

    assert run("impute", "a.nc", "--draws", 2, "--seed", 3)[0] == 0
    found = pd.read_csv("a-imputed.csv")
    np.testing.assert_allclose(found[["draw_1", "draw_2"]].T, saved.impute(2, seed=3))
    assert found.index[found.draw_1.isna()].tolist() == [1]


def test_exported_text_cannot_become_a_formula(run, saved):
    notes = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-5 to -2", "a;=1", "é"]
    table = pd.DataFrame({"treat": "radchem", "=name": notes, "x": -1.5})
    table.to_parquet("new.parquet")
    assert run("predict", "a.nc", "new.parquet", "--output", "out.csv")[0] == 0
    found = pd.read_csv("out.csv")
    assert found["'=name"].tolist() == ["'" + note for note in notes[:4]] + notes[4:]
    assert set(found.x) == {-1.5}


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "visits.csv", *MODEL, "--save", "soft.csv"],
        ["fit", "visits.csv", *MODEL, "--summary", "hard.csv"],
        ["fit", "visits.csv", *MODEL, "--summary", "absent/../visits.csv"],
        ["fit", "visits.csv", *MODEL, "--save", "new", "--report", "./new"],
        ["predict", "a.nc", "soft.csv", "--output", "visits.csv"],
        ["impute", "hard.csv", "--output", "visits.csv"],
        ["report", "a.nc", "--output", "./a.nc"],
        ["compare", "a.nc", "visits.csv", "--output", "soft.csv"],
    ],
)
def test_no_output_replaces_an_input(run, arguments):
    Path("a.nc").write_text("never read")
    os.symlink("visits.csv", "soft.csv")
    os.link("visits.csv", "hard.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, output = run(*arguments)
    assert (status, "would overwrite" in output) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_options_for_text_and_truncation_reach_the_fit(run, monkeypatch):
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    Path("t.csv").write_text("y,entry\nND,1\n10-19,2\n20-29,2\n30-39,3\nRefused,1\n")
    options = "--family normal --method mle --save t.nc --truncation entry none --gaps floor"
    options += " --nondetect 10 --missing Refused"
    status, output = run("fit", "t.csv", "y ~ 1", *options.split())
    assert status == 0, output
    dataset = cp.load("t.nc").dataset
    assert np.asarray(dataset.observed)[:4].tolist() == [[1, 10], [10, 20], [20, 30], [30, 40]]
    assert dataset.window.lower[:4].tolist() == [1, 2, 2, 3]


@pytest.mark.parametrize("codes", [["01", "02", "7A"], ["01", "02", "03"], ["1.1", "1.10", "2"]])
def test_codes_keep_their_spelling(run, codes, monkeypatch):
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    rows = [f"{codes[i % 3]},{10 * (i % 3) + i % 4 / 4}" for i in range(24)]
    Path("sites.csv").write_text("\n".join(["site,y", *rows]))
    Path("new.csv").write_text(f"id,site\n0001,{codes[0]}\n0002,{codes[1]}")
    model = ["y ~ (1 | site)", "--family", "normal", "--method", "mle"]
    assert run("fit", "sites.csv", *model, "--save", "a.nc")[0] == 0
    assert run("predict", "a.nc", "new.csv", "--output", "out.csv")[0] == 0
    found = pd.read_csv("out.csv", dtype={"id": str})
    assert found.id.tolist() == ["0001", "0002"]
    assert found.filter(like="estimate").squeeze().tolist() == pytest.approx([0.4, 10.4], abs=0.1)


def test_predictions_take_groups_and_imputations_have_a_row_for_each_person(run):
    y = np.floor(np.random.default_rng(0).normal(np.arange(24) % 4, 1))
    table = pd.DataFrame({"y": y, "g": list("abcd") * 6, "n": np.arange(24) % 3 + 1})
    table.to_csv("counts.csv", index=False)
    model = ["rounded(y, 1) ~ (1 | g)", "--family", "normal", "--method", "mle", "--weights", "n"]
    assert run("fit", "counts.csv", *model, "--save", "fit.nc")[0] == 0
    assert run("predict", "fit.nc", "--groups", "zero", "--output", "typical.csv")[0] == 0
    intercept = cp.load("fit.nc").summary()["estimate"]["Intercept"]
    np.testing.assert_allclose(pd.read_csv("typical.csv")["estimate"], intercept)
    assert run("impute", "fit.nc", "--output", "people.csv")[0] == 0
    people = pd.read_csv("people.csv")
    assert people["y"].tolist() == y.repeat(table["n"]).tolist()
    assert (abs(people["draw_1"] - people["y"]) <= 0.5).all()


CODES = {
    "plate": ["12E3", "4E1", "7", "1e5", "2", "3"],
    "phone": ["+4420", "+44 20", "-", "+1", "0", "+2"],
    "country": ["NA", "Peru", "null", "N/A", "Chad", "Mali"],
    "id": ["007", "1.10", "1.1", "12345678901234567890", "1.", "08"],
    "note": ["=1+1", "'=x", "a;b", 'say "a"', "@home", "TRUE"],
    "dose": ["1.10", "02", "NA", "3e0", "4", "+5"],
    "y": ["-5 to -2", "<-3", "1.50", "2", ">4", "-1"],
}


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "xlsx", "parquet"])
@pytest.mark.parametrize("mark", ".,")
def test_predict_passes_cells_through_and_fit_reads_them_again(run, monkeypatch, ending, mark):
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    table = pd.DataFrame(CODES).map(lambda cell: cell.replace(".", mark))
    typed = table.replace("'=x", "''=x")  # A reader takes one apostrophe off.
    typed.to_csv("t.csv", index=False, sep="," if mark == "." else ";", quoting=csv.QUOTE_ALL)
    model = ["y ~ dose", "--family", "normal", "--method", "mle"]
    assert run("fit", "t.csv", *model, "--save", "a.nc")[0] == 0
    out = f"out.{ending}"
    assert run("predict", "a.nc", "t.csv", "--output", out)[0] == 0

    if ending in ("xlsx", "parquet"):
        options = {"engine": "openpyxl", "dtype": object, "keep_default_na": False}
        found = pd.read_parquet(out) if ending == "parquet" else pd.read_excel(out, **options)
    else:
        separator = "\t" if ending == "tsv" else ","
        found = pd.read_csv(out, sep=separator, dtype=str, keep_default_na=False)
        table["note"] = ["'=1+1", "''=x", "a;b", 'say "a"', "'@home", "TRUE"]
    assert found[list(table)].to_dict("list") == table.to_dict("list")

    status, output = run("fit", out, *model, "--save", "b.nc")
    assert status == 0, output
    pd.testing.assert_frame_equal(cp.load("b.nc").summary(), cp.load("a.nc").summary())
    np.testing.assert_array_equal(cp.read_table(out).estimate, cp.load("a.nc").predict().estimate)


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_plain_numbers_are_stored_as_numbers_and_repeated_names_are_kept(run, saved, ending):
    Path("t.csv").write_text("treat,n,x,x\nrad,1,0.25,a\nrad,,3,b\n")
    out = f"out.{ending}"
    assert run("predict", "a.nc", "t.csv", "--output", out)[0] == 0
    found = (
        pd.read_parquet(out)
        if ending == "parquet"
        else pd.read_excel(out, engine="openpyxl", dtype=object)
    )
    assert found.iloc[0, :4].tolist() == ["rad", 1, 0.25, "a"]


def test_thousandths_after_a_decimal_comma_read_back(run, saved):
    Path("t.csv").write_text("treat;dose;depth\nrad;1,234;0,5\nrad;2,500;1,5\n")
    assert run("predict", "a.nc", "t.csv", "--output", "out.csv")[0] == 0
    assert cp.read_table("out.csv")["dose"].tolist() == [1.234, 2.5]


def test_a_level_named_na_is_predicted_for(run, monkeypatch):
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    Path("t.csv").write_text("country,y\nNA,1\nZA,5\nNA,2\nZA,7\n")
    model = ["y ~ country", "--family", "normal", "--method", "mle", "--na", "level"]
    assert run("fit", "t.csv", *model, "--save", "a.nc")[0] == 0
    assert run("predict", "a.nc", "t.csv")[0] == 0
    assert pd.read_csv("t-predictions.csv").estimate.tolist() == pytest.approx([1.5, 6] * 2)


def test_dates_reach_the_formula_truncation_and_predictions(run, monkeypatch):
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)
    rows = ["01/03/2021,05/03/2021", "02/03/2021,04/03/2021", "04/03/2021,09/03/2021"]
    Path("t.csv").write_text("\n".join(["exposed,onset", *rows, "03/03/2021,06/03/2021"]))
    model = ["t.csv", "onset - exposed ~ exposed", "--family", "normal", "--method", "mle"]
    status, output = run("fit", *model)
    assert (status, "--date-order dmy" in output) == (1, True)
    options = ["--date-order", "dmy", "--truncation", "exposed - exposed", "2021-03-31"]
    status, output = run("fit", *model, *options, "--save", "a.nc")
    assert status == 0, output
    fit = cp.load("a.nc")
    assert np.asarray(fit.dataset.window).tolist() == [[0, 30], [0, 29], [0, 27], [0, 28]]
    Path("new.csv").write_text("exposed\n03/02/2021\n")
    assert run("predict", "a.nc", "new.csv", "--date-order", "mdy")[0] == 0
    assert pd.read_csv("new-predictions.csv").estimate[0] == pytest.approx(
        fit.predict().estimate.iloc[1]
    )


def test_a_table_too_long_for_a_sheet_is_refused_before_any_draw(run, monkeypatch):
    table = {"y": ["1-2", "2-4", "4-5"], "n": [2**20, 5, 9]}
    cp.fit("y ~ 1", table, family="normal", method="mle", weights="n").save("a.nc")
    monkeypatch.setattr(type(cp.load("a.nc")), "impute", lambda *_: pytest.fail("drawn"))
    status, output = run("impute", "a.nc", "--output", "out.xlsx")
    assert (status, "A sheet holds" in output) == (1, True)

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp import cli
from coarse_pp.cli.spelling import with_shell_options

REFERENCE = Path(__file__).parent / "reference"
# Tables, each with the words that follow its name in the first command that is suggested.
TABLES = {
    "zinc\n<0.5\n1.3\n2.9\n0.7\n>9": "'zinc ~ 1' --family lognormal",
    "change\n<-2\n-1\n0 to 2\n3": "'change ~ 1' --family normal",
    "kids\n0\n0\n0\n1\n2\n5\n0\n6+": "'kids ~ 1' --family negative_binomial",
    "y,LOD\nND,0.3\n1.3,0.3\n2.9,0.4\nND,0.7": "'y ~ 1' --family lognormal --nondetect LOD",
    "y\nND\n1.3\n2.9\n0.7": "'y ~ 1' --family lognormal --nondetect 0.7",
    "Your age\n10-19\n20-29\n30-39\nRefused\n20-29": (
        "'`Your age` ~ 1' --family lognormal --missing Refused --gaps floor"
    ),
    "AgeMin,AgeMax,n\n0,5,3\n5,10,9\n10,20,7\n20,,2": (
        "'interval(AgeMin, AgeMax) ~ 1' --family lognormal --weights n"
    ),
    "time,status\n3,1\n5,2\n9,2\n4,2\n12,1": "'surv(time, status == 2) ~ 1' --family weibull",
    "days,censored\n3,1\n5,0\n9,0\n4,0\n12,1": "'surv(days, censored == 0) ~ 1' --family weibull",
    "start,end,died\n2020-01-01,2020-03-01,yes\n2020-01-05,2020-02-01,yes\n"
    "2020-01-09,2020-06-01,no": "'surv(end - start, died) ~ 1' --family weibull",
    "age_in,age_out,died\n1,5,1\n2,7,1\n1,6,0\n3,9,1\n0,4,1": (
        "'surv(age_out, died) ~ 1' --family weibull --truncation age_in none"
    ),
    "time,censored\n3,0\n5,0\n4,0\n" + "9,1\n" * 5: (
        "'surv(time, censored == 0) ~ 1' --family weibull"
    ),
    "AVAL,CNSR\n3,0\n5,0\n4,1\n9,2\n7,0": "'surv(AVAL, CNSR == 0) ~ 1' --family weibull",
    "time,state,quantity\n4,F,2\n13,F,2\n16,S,5": (
        """'surv(time, state == "F") ~ 1' --family weibull --weights quantity"""
    ),
    "Start,End,Freq\n*,2,5\n2,6,16\n6,9,12\n9,*,7": (
        "'interval(Start, End) ~ 1' --family lognormal --missing '*' --weights Freq"
    ),
    "age,yearsSmoking,ttr,relapse\n21-34,9,14,1\n35-49,20,5,1\n50-64,31,90,0\n21-34,4,30,1": (
        "'surv(ttr, relapse) ~ 1' --family weibull"
    ),
    "days,relapse\n0,1\n5,1\n9,0\n4,1": "'surv(days, relapse) ~ 1' --family cox",
    "Pyrene,d_Pyrene\n28,0\n28,0\n31,1\n35,0\n47,1\n90,1": (
        "'flagged(Pyrene, d_Pyrene, below=[0]) ~ 1' --family lognormal"
    ),
    "id,HI\na,<1:10\nb,1:40\nc,1:80\nd,1:320": "'titre(HI) ~ 1' --family lognormal",
    "id,MIC\na,0.5\nb,2\nc,4\nd,2": "'dilution(MIC) ~ 1' --family lognormal",
    "id,AMP\na,<=0.12\nb,2\nc,4\nd,>8": "'dilution(AMP) ~ 1' --family lognormal",
    "MIC\n0.19\n0.25\n0.38\n1.5": "'dilution(MIC, factor=sqrt(2)) ~ 1' --family lognormal",
    'y\nND\n"1,200"\n"3,400"\n"2,950.5"': "'y ~ 1' --family lognormal --nondetect 1200",
    "y,at,lot\n1.5,09:30,2B1\n2.5,10:20,3B2\n0.7,1:40,4B7": "'y ~ 1' --family lognormal",
    "pet\ncat\ndog\ncat|dog\nrat\ndog|rat": "'labels(pet) ~ 1'",
    "y,x\n1.5,a\n2.5,b\n0.7,a": "'y ~ 1' --family lognormal",
    "hours\n" + "0\n" * 9 + "\n".join(f"{at}.5" for at in range(12)): (
        "'censored(hours, lower=0.0) ~ 1' --family normal"
    ),
}
FILES = {
    "field/remark_column.csv": "'flagged(nitrite, remark) ~ 1' --family lognormal",
    "field/portal_blank_result.csv": (
        "'flagged(result, condition, limit=limit) ~ 1' --family lognormal"
    ),
    "field/mic_dilutions.csv": "'dilution(flagged(value, sign)) ~ 1' --family lognormal",
    "field/exposure_dates.csv": (
        "'delay(exposed_from, exposed_to, onset, onset) ~ 1' --family lognormal"
    ),
    "field/failed_suspended.csv": """'surv(hours, state == "F") ~ 1' --family weibull""",
}
CASES = TABLES | {(REFERENCE / name).read_text(): words for name, words in FILES.items()}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)

    def run(*arguments):
        status = cli.main(list(arguments))
        output = "".join(capsys.readouterr())
        assert status == 0, output
        return output

    return run


def commands(output):
    return [line.strip() for line in output.splitlines() if line.startswith("  coarse-pp fit")]


def row_of(output, name):
    return next(" ".join(line.split()) for line in output.splitlines() if line.startswith(name))


@pytest.mark.parametrize(("text", "words"), CASES.items(), ids=CASES.values())
def test_the_suggested_command_runs_and_has_the_same_counts(run, text, words):
    Path("t.csv").write_text(text)
    output = run("inspect", "t.csv")
    assert commands(output)[0] == f"coarse-pp fit t.csv {words}"
    fitted = run(*shlex.split(commands(output)[0])[1:], "--method", "mle")
    assert row_of(fitted, "Values:").removeprefix("Values") in output


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("yearsSmoking,ttr,relapse\n9,14,1\n20,5,1\n31,90,0", "its name, over yearsSmoking."),
        ("lead,lead_cen\n1,1\n1,1\n3,0\n4,0", "lead_cen is 1 for a value below its limit."),
        ("lead,d_lead\n1,0\n1,0\n3,1\n4,1", "d_lead is 0 for a value below its limit."),
    ],
)
def test_a_guess_states_its_assumption(run, text, sentence):
    Path("t.csv").write_text(text)
    assert sentence in run("inspect", "t.csv")


def test_failures_found_at_inspections_are_intervals_and_suspensions_start_at_their_end(run):
    head = "Number in State,Last Inspected,State F or S,State End Time\n"
    Path("t.csv").write_text(f"{head}5,0,F,2\n9,2,F,6\n1,7,F,7\n4,0,S,8\n6,9,S,9")
    [command] = commands(run("inspect", "t.csv"))
    run(*shlex.split(command)[1:], "--method", "mle", "--summary", "found.csv")
    ends = {"low": [0, 2, 7, 8, 9], "high": [2, 6, 7, np.inf, np.inf], "n": [5, 9, 1, 4, 6]}
    fit = cp.fit("interval(low, high) ~ 1", ends, family="weibull", weights="n", method="mle")
    np.testing.assert_allclose(pd.read_csv("found.csv").estimate, fit.summary().estimate)


def test_stacked_analytes_are_fitted_apart(run):
    rows = [f"Zn,{y},mg/L" for y in ("<0.5", 1.3, 2.9)] + [f"Pb,{y},ug/L" for y in (0.7, 9, 4)]
    Path("t.csv").write_text("\n".join(["metal,y,units", *rows]))
    [command] = commands(run("inspect", "t.csv"))
    assert command.endswith("--by metal")
    fitted = run(*shlex.split(command)[1:], "--method", "mle")
    assert "Zn" in fitted and "Pb" in fitted


def test_the_file_and_each_column_are_described(run):
    rows = ["1;2021-03-04;<;0,5;é;1,5", "2;2021-03-09;;1,25;é;2.5", "3;;;2,75;b;1"]
    Path("t.csv").write_text("\n".join(["Wells", "", "id;day;flag;y;site;odd", *rows]), "utf-16")
    output = run("inspect", "t.csv")
    assert "t.csv: 3 rows, 6 columns" in output
    assert "16" in row_of(output, "Encoding")
    assert row_of(output, "Separator") == "Separator: ';'"
    assert row_of(output, "Header") == "Header: row 3"
    assert "row 1" in row_of(output, "Left out")
    assert row_of(output, "day") == "day dates 1 2021-03-04 to 2021-03-09"
    assert row_of(output, "flag ") == "flag censoring flags 2 '<' (1)"
    assert row_of(output, "y") == "y numbers 0 0.5 to 2.75"
    assert row_of(output, "site") == "site text 0 'é' (2), 'b' (1)"
    assert "in doubt" in row_of(output, "odd")
    assert "different decimal marks" in row_of(output, "odd")
    assert "flagged(y, flag): 2 exact, 1 below a limit, 0 above a limit" in output


def test_options_are_used_and_repeated(run):
    Path("-my t.txt").write_text("03/04/2021\tND\n05/04/2021\t1.5\n06/04/2021\t-9\n07/04/2021\t2.5")
    assert "--date-order dmy" in row_of(run("inspect", "./-my t.txt", "--no-header"), "column_1")
    options = "--no-header --separator tab --date-order dmy --nondetect 0.2 --missing=-9"
    output = run("inspect", "./-my t.txt", *options.split())
    assert "2021-04-03 to 2021-04-07" in output
    fitted = run(*shlex.split(commands(output)[0])[1:], "--method", "mle")
    assert "Values: 2 exact, 1 below a limit" in fitted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y\n<1\n2.5\n3.5\nhigh", "'high'"),
        ("y\n<1\n<2\n<5", "cannot show how values vary"),
        ("Result,Units\n1.5,mg/kg\n2.5,mg/kg\n900,ug/kg", "Convert them"),
        ("metal,y,units\nZn,<1,mg/L\nZn,900,ug/L\nPb,2,mg/L\nPb,3,mg/L", "Convert them"),
        (
            "exposure,onset,admitted,died\n2020-03-01,2020-01-05,2020-04-01,1\n"
            "2020-03-02,2020-01-09,2020-04-07,0\n2020-03-09,2020-01-06,2020-04-02,1",
            "delay(exposure, onset): not readable",
        ),
        ("days,event\n3,1\n-5,0\n9,1", "negative"),
        ("mic\n" + "2\n4\n8\n" * 30 + "3", "not in one series"),
        ("N gene\nND\n25.1\n31.9\n36.4", "--nondetect"),
        ("analyte,y\nzinc,ND\nzinc,70\nlead,0.2", "--nondetect"),
    ],
)
def test_a_response_that_cannot_be_fitted_gets_its_message_and_no_command(run, text, message):
    Path("t.csv").write_text(text)
    output = run("inspect", "t.csv")
    assert message in output.partition("\n\n")[2].partition("\n\n")[2]
    assert not commands(output)


def test_no_control_character_reaches_the_terminal_and_a_shell_gets_the_name(run):
    name = "it's `$y`\x1b[2J"
    pd.DataFrame({name: ["<1", "2.5", "3.5"], "note": "\x1b]0;a\x07\x9b"}).to_csv(
        "t.csv", index=False
    )
    output = run("inspect", "t.csv")
    assert output.replace("\n", "").isprintable()
    echo = commands(output)[0].replace("coarse-pp", r"printf '%s\0'", 1)
    words = subprocess.run(["bash", "-c", echo], capture_output=True, text=True, check=True).stdout
    assert "2 exact, 1 below" in run(*words.split("\0")[:-1], "--method", "mle")


def test_a_wide_table_shows_what_matters(run):
    table = pd.DataFrame(np.random.default_rng(0).random((4, 2000))).add_prefix("gene")
    table.insert(1500, "zinc", ["<1", "1.5", "2.5", "7"])
    table.to_csv("t.csv", index=False)
    output = run("inspect", "t.csv")
    assert len(output.splitlines()) < 80
    assert "typed values" in row_of(output, "zinc")
    assert "1,941 more columns" in output
    assert "gene1999" in run("inspect", "t.csv", "--all")


def test_inspect_does_not_load_pymc():
    code = "import sys; from coarse_pp.cli import main; main(); assert 'pymc' not in sys.modules"
    path = REFERENCE / "field/remark_column.csv"
    done = subprocess.run([sys.executable, "-c", code, "inspect", path], capture_output=True)
    assert (done.returncode, b"flagged(" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Give it with nondetect=, a number.", "Give it with --nondetect, a number."),
        ("gaps='floor' if a row's age; gaps='keep'", "--gaps floor if a row's age; --gaps keep"),
        (
            """with missing=["Don't know", '-9']""",
            """with --missing 'Don'"'"'t know' --missing=-9""",
        ),
        ("date_order='dmy' or header_row=0.", "--date-order dmy or --header-row 0."),
        ("as with fixed={'sigma': 1}.", "as with --fixed sigma=1."),
        ("as in cp.fit_each(..., by='Units'), or", "as in --by Units, or"),
        ("truncation=('entry', None)", "--truncation entry none"),
        ("keep_totals=True, value_labels=False", "--keep-totals, --no-value-labels"),
        ("give formulas={'log_time': '~ x'}.", "give --formulas 'log_time ~ x'."),
        ("coarse={'x': ('normal', 'flagged(x, q)')}.", "--coarse 'x=normal: flagged(x, q)'."),
        ("sigma='~ 0 + C(g)'", "--sigma '~ 0 + C(g)'"),
        ("y holds 'gaps=1'. Write flagged(y, `at=q`, limit=lod).",) * 2,
    ],
)
def test_messages_name_the_commands_options(message, reworded):
    assert with_shell_options(message) == reworded

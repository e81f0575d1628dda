import gzip
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.cli.outputs import new_name, outputs
from coarse_pp.cli.writers import TableWriter
from coarse_pp.data.tables import read_table

RUNNABLE = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-1+cmd|' /C calc'!A0", " =1", "-5 to SUM(A1)"]
HARMLESS = ["-5 to -2", "+4420", "-1,5", "-5%", "-2 or less", "-", "+/-", "-inf", "-1e-3"]


def written(table, path):
    TableWriter(path)(pd.DataFrame(table), path)
    return path


def test_a_workbooks_text_stays_text(tmp_path):
    texts = [*RUNNABLE, *HARMLESS, "{=A1}", "https://example.org", "007", "12E3", "TRUE", "'a"]
    texts += ["<r><t>a</t></r>", "<r>&</r>", "2021-03-04"]
    sheet = openpyxl.load_workbook(written({"=name": texts}, tmp_path / "t.xlsx")).active
    assert [cell.value for cell in sheet["A"]] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}


def test_a_workbook_keeps_numbers_dates_and_blanks(tmp_path):
    table = {
        "end": [-np.inf, 0.25, np.nan, np.inf],
        "id": pd.array([2**62 + 1, 7, None, 10**15 - 1], "Int64"),
        "when": pd.to_datetime(
            ["2021-03-04", "2021-03-04 05:06", None, "1850-01-02"], format="mixed"
        ),
        "day": [date(2020, 2, 29), None, None, None],
        "wait": pd.to_timedelta([90.5, 0, None, 1], unit="D"),
        "seen": [True, False, True, False],
    }
    path = written(table, tmp_path / "t.xlsx")
    columns = {
        name: cells
        for name, *cells in zip(*openpyxl.load_workbook(path).active.values, strict=True)
    }
    assert columns["id"] == [str(2**62 + 1), 7, None, 10**15 - 1]
    assert columns["when"][:3] == [datetime(2021, 3, 4), datetime(2021, 3, 4, 5, 6), None]
    assert columns["when"][3].startswith("1850-01-02")
    assert columns["day"][0] == datetime(2020, 2, 29)
    assert columns["wait"][0] == timedelta(days=90.5)
    assert columns["seen"] == table["seen"]
    np.testing.assert_array_equal(read_table(path)["end"], table["end"])


def test_what_a_sheet_cannot_hold_is_refused(tmp_path):
    writer = TableWriter(Path("t.xlsx"))
    writer.check_size(2**20 - 1, 2**14)
    for size in [(2**20, 1), (1, 2**14 + 1)]:
        with pytest.raises(cp.DataError, match="A sheet holds"):
            writer.check_size(*size)
    with pytest.raises(cp.DataError, match="row 3 of column 1 needs 32,768"):
        written({"note": ["a", "a" * 2**15]}, tmp_path / "t.xlsx")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.tsv.bz2", "t.CSV.xz"])
def test_only_text_that_could_run_gets_an_apostrophe(tmp_path, name):
    path = written({"=name": RUNNABLE + HARMLESS}, tmp_path / name)
    found = pd.read_csv(path, sep="\t" if "tsv" in name else ",")["'=name"]
    assert found.tolist() == ["'" + text for text in RUNNABLE] + HARMLESS


def test_a_compressed_table_does_not_name_its_scratch_file(tmp_path):
    TableWriter(Path("out.csv.gz"))(pd.DataFrame({"x": [1]}), tmp_path / "scratch")
    content = (tmp_path / "scratch").read_bytes()
    assert b"out.csv\0" in content
    assert gzip.decompress(content).decode("utf-8-sig").split() == ['"x"', "1"]


@pytest.mark.parametrize("name", ["t.xls", "t.gz", "t.xlsx.gz", "t"])
def test_an_unknown_format_is_refused(name):
    with pytest.raises(cp.DataError, match="End its name in"):
        TableWriter(Path(name))


def test_new_names_drop_compression_and_stay_out_of_an_input_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "parts").mkdir()
    monkeypatch.chdir(tmp_path)
    assert new_name(Path("data/x.v2.csv.gz"), "report.html") == Path("x.v2-report.html")
    assert new_name(Path("parts/"), "report.html") == Path("parts-report.html")
    with (
        pytest.raises(cp.DataError, match="would write into parts"),
        outputs({"--output": Path("parts/year=1/out.parquet")}, [Path("parts")]),
    ):
        pass
    monkeypatch.chdir(folder)
    assert new_name(Path(), "report.html") == tmp_path.resolve() / "parts-report.html"


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet"])
def test_random_text_reads_back_as_it_was_written(tmp_path, name):
    rng = np.random.default_rng(0)
    pieces = [*"=+-@'\",;|<>&(1é\t\n\x1b", " to ", "E3", "NA", "_x0041_", "<r>", "</r>", "0.10"]
    cells = ["".join(rng.choice(pieces, rng.integers(1, 5))) + "z" for _ in range(500)]
    table = {"row": range(len(cells)), "cell": cells}
    found = read_table(written(table, tmp_path / name), role=lambda _: "raw")
    assert found["cell"].tolist() == cells


def test_three_decimals_read_back_from_a_workbook(tmp_path):
    (source := tmp_path / "in.csv").write_text("x,g\n7.120,a\n5.250,b\n")
    cells = read_table(source, role=lambda _: "raw")
    TableWriter(path := tmp_path / "out.xlsx")(cells, path, cells.attrs)
    assert read_table(path)["x"].tolist() == [7.12, 5.25]
    assert openpyxl.load_workbook(path).active["A2"].number_format == "0.000"


def test_a_full_width_sign_is_guarded_and_reads_back(tmp_path):
    table = pd.DataFrame({"g": ["\uff1dSUM(A1)", "b"], "y": [1, 2]})
    TableWriter(path := tmp_path / "out.csv")(table, path)
    assert "'\uff1d" in path.read_text(encoding="utf-8")
    assert read_table(path)["g"].tolist() == table["g"].tolist()

"""Files as laboratories, surveys and registries save them, each fitted by one command."""

import gzip
import shlex
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp import cli

FIELD = Path(__file__).parent / "reference" / "field"
# The intercept and sigma of a lognormal fit by maximum likelihood.
ZINC, MIC = (-0.01987, 0.71888), (0.72827, 1.38186)
CELLS = pd.read_csv(FIELD / "no_header.csv", header=None)[3].tolist()
ROWS = [f"well {at},{cell}" for at, cell in enumerate(CELLS)]
CLEAN = "\n".join(["site,zinc", *ROWS, ""])


@pytest.fixture
def fit(tmp_path, monkeypatch, capsys):
    """Run a command, and give its intercept and sigma, or else its message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cp.Fit, "report", lambda *_: None)

    def fit(path, words):
        model = ["--family", "lognormal", "--method", "mle", "--summary", "found.csv"]
        if cli.main(["fit", str(path), *model, *shlex.split(words)]):
            return capsys.readouterr().err
        return tuple(pd.read_csv("found.csv")["estimate"])

    return fit


def near(wanted):
    return pytest.approx(wanted, abs=2e-5)


def saved(text, name="t.csv", encoding="utf-8"):
    Path(name).write_text(text, encoding)
    return name


@pytest.mark.parametrize(
    ("name", "words", "wanted"),
    [
        ("shared_thousands.csv", "'pay ~ 1'", (10.72817, 0.74241)),
        ("remark_column.csv", "'flagged(nitrite, remark) ~ 1'", ZINC),
        ("portal_blank_result.csv", "'flagged(result, condition, limit=limit) ~ 1'", ZINC),
        ("negative_word.csv", "'copies ~ 1' --nondetect 50", (4.38688, 1.74034)),
        ("rdb_format_row.txt", "'zinc ~ 1'", ZINC),
        ("repeated_unused_name.csv", "'zinc ~ 1'", ZINC),
        ("no_header.csv", "'column_4 ~ 1' --no-header", ZINC),
        ("mic_dilutions.csv", "'dilution(mic) ~ 1'", MIC),
        ("mic_dilutions.csv", "'dilution(flagged(value, sign)) ~ 1'", MIC),
        ("mic_dilutions.csv", "'dilution(combination) ~ 1'", MIC),
        (
            "exposure_dates.csv",
            "'interval(onset - exposed_to, onset - exposed_from) ~ 1'",
            (2.05506, 0.30165),
        ),
    ],
)
def test_a_file_gives_the_right_estimates(fit, name, words, wanted):
    assert fit(FIELD / name, words) == near(wanted)


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("remark_column.csv", "'nitrite ~ 1'", "flagged(nitrite, remark)"),
        (
            "portal_blank_result.csv",
            "'result ~ 1' --nondetect limit",
            "flagged(result, condition, limit=limit)",
        ),
        ("top_band_lost_plus.csv", "'income ~ 1'", "120000+"),
        ("negative_word.csv", "'copies ~ 1'", "--nondetect"),
        ("no_header.csv", "'column_4 ~ 1'", "--no-header"),
    ],
)
def test_a_file_that_would_be_misread_gets_a_message(fit, name, words, message):
    assert message in fit(FIELD / name, words)


@pytest.mark.parametrize("word", ["neg", "TND", "Target Not Detected"])
def test_other_words_for_a_nondetect(fit, word):
    path = saved((FIELD / "negative_word.csv").read_text().replace("negative", word))
    assert fit(path, "'copies ~ 1' --nondetect 50") == near((4.38688, 1.74034))


LAYOUTS = {
    "write.table": "\n".join(['"zinc"', *(f'"{at}" "{cell}"' for at, cell in enumerate(CELLS, 1))]),
    "title with a comma": "Zinc in wells, spring 2021\n" + CLEAN,
    "two tiers": "\n".join(["Sample,,Result", "year,site,zinc", *(f"2021,{row}" for row in ROWS)]),
    "footnote": CLEAN + "\n* Limits differ between laboratories\n",
    "first value in brackets": "\n".join(["zinc", f"({CELLS[3]})", *CELLS[:3], *CELLS[4:]]),
    "flags after values": "\n".join(["zinc", *(c[1:] + " U" if "<" in c else c for c in CELLS)]),
    "powers of ten": CLEAN.replace("0.85", "8.5 x 10^-1"),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_and_spellings(fit, text):
    assert fit(saved(text), "'zinc ~ 1'") == near(ZINC)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(fit, encoding):
    path = saved(CLEAN.replace("zinc", "zinc µg").replace("well", "forêt"), encoding=encoding)
    assert fit(path, "'`zinc µg` ~ 1'") == near(ZINC)


def test_a_compressed_file_and_a_folder_of_parquet_files(fit):
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    Path("parts").mkdir()
    for at in range(2):
        pd.DataFrame({"zinc": CELLS[at::2]}).to_parquet(f"parts/{at}.parquet")
    assert fit("t.csv.gz", "'zinc ~ 1'") == near(ZINC)
    assert fit("parts", "'zinc ~ 1'") == near(ZINC)
    assert {path.name for path in Path().glob("*.html")} == {"t-report.html", "parts-report.html"}


@pytest.mark.parametrize(
    "rows",
    [
        "Total,5.8 a,1.2 b,0.8 c,2.1 d,1.7",
        "a,1.2 b,0.8 c,2.1 d,1.7 Total,5.8 Source:laboratory",
        "a,1.2 b,0.8 c,2.1 d,1.7 Gesamt,5.8",
        "a,1.2 b,0.8 c,2.1 d,1.7 Average,1.45",
    ],
)
def test_a_total_is_not_an_observation(fit, rows):
    path = saved("\n".join(["site,y", *rows.split()]))
    assert fit(path, "'y ~ 1' --family normal")[0] == pytest.approx(1.45)


@pytest.mark.parametrize(
    ("typed", "plain", "words"),
    [
        ('y,x "1,200",a 950,a "2,400",a', "y,x 1200,a 950,a 2400,a", "'y ~ 1'"),
        (
            'a,b "$10,000","$20,000" "$20,000","$40,000" "$50,000","$70,000"',
            "a,b 10000,20000 20000,40000 50000,70000",
            "'interval(a, b) ~ 1'",
        ),
        ("y,x 1,5% 3,10% 2,15% 6,20%", "y,x 1,5 3,10 2,15 6,20", "'y ~ x'"),
        ("y 0-1 1-3 3-5 1-3 5-", "y 0-1 1-3 3-5 1-3 5+", "'y ~ 1'"),
        ("y -18 18-30 30-45 45+", "y <18 18-30 30-45 45+", "'y ~ 1'"),
        ("y 20s 30s 30s 50s", "y 20-30 30-40 30-40 50-60", "'y ~ 1' --gaps floor"),
        ("y 5-9 10 11 12-15 16-19", "y 5-10 10-11 11-12 12-16 16-20", "'y ~ 1' --gaps floor"),
    ],
)
def test_typed_cells_give_the_result_of_plain_ones(fit, typed, plain, words):
    wanted = fit(saved("\n".join(plain.split())), words)
    assert isinstance(wanted, tuple)
    assert fit(saved("\n".join(typed.split())), words) == pytest.approx(wanted)


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_a_workbook_with_notes_and_signs_in_its_number_format(fit):
    book = workbook([["site", "zinc"], *(["a", float(cell.lstrip("<"))] for cell in CELLS)])
    for cell, typed in zip(book.active["B"][1:], CELLS, strict=True):
        cell.number_format = '"<"0.00' if "<" in typed else "0.00"
    book.create_sheet("Notes").append(["Sampled in spring."])
    book.save("t.xlsx")
    assert fit("t.xlsx", "'zinc ~ 1'") == near(ZINC)


def test_a_workbook_gives_what_its_sheet_shows(fit):
    book = workbook([["low", "high"], [1, 2], [3, 6], [4, None], [7, 9]])
    book.active.merge_cells("B3:B4")
    book.save("t.xlsx")
    words = "'interval(low, high) ~ 1'"
    assert fit("t.xlsx", words) == near(fit(saved("low,high\n1,2\n3,6\n4,6\n7,9"), words))


def test_percentages_beside_a_typed_limit_are_not_taken_for_fractions(fit):
    book = workbook([["y"], [0.12], [0.3], ["<5"], [0.08]])
    for cell in book.active["A"]:
        cell.number_format = "0%"
    book.save("t.xlsx")
    assert "Write it on every cell or on none" in fit("t.xlsx", "'y ~ 1'")


def test_a_formula_with_no_saved_value_is_not_an_open_end(fit):
    workbook([["low", "high"], [1, 2], [3, "=A3*2"], [7, 9]]).save("t.xlsx")
    assert "row 3 holds a formula" in fit("t.xlsx", "'interval(low, high) ~ 1'")

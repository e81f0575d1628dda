"""Text files as laboratories, surveys and programs lay them out."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.data.tables import TotalsWarning, read_table
from coarse_pp.formula.reader import read_dataset

FIELD = Path(__file__).parents[1] / "reference" / "field"
ZINC = [1.2, 0.8, 2.1, 1.7]
ROWS = "A,1.2\nB,0.8\nC,2.1\nD,1.7\n"
CLEAN = "site,zinc\n" + ROWS


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    ("name", "column", "options"),
    [
        ("rdb_format_row.txt", "zinc", {}),
        ("repeated_unused_name.csv", "zinc", {}),
        ("no_header.csv", "column_4", {"header_row": 0}),
    ],
)
def test_field_files_give_the_reference_fit(name, column, options):
    fit = cp.fit(
        f"{column} ~ 1", read_table(FIELD / name, **options), family="lognormal", method="mle"
    )
    np.testing.assert_allclose(fit.summary()["estimate"], [-0.01987, 0.71888], atol=1e-5)


def test_a_file_with_no_header_is_told_of_the_option():
    with pytest.raises(cp.DataError, match=r"Row 1 .*header_row=0"):
        cp.read_table(FIELD / "no_header.csv")


@pytest.mark.parametrize(
    "text",
    [
        "Zinc in wells, 2024\n" + CLEAN,
        "Zinc, dissolved\n" + CLEAN,
        "Zinc in wells,spring survey\n" + CLEAN,
        "Lab,Acme\nDate,2024-01-01\nBatch,17\n\n" + CLEAN,
        "Lab:,Acme\nBatch:,17\nRun:,4\n" + CLEAN,
        "# a, b\n# c, d\n" * 700 + CLEAN,
        "Place,Result\n\n" + CLEAN,
        "Sample,\n" + CLEAN,
        ("# a, b\n" * 700 + CLEAN.replace(",", "\t")).replace("\n", "\r\r\n"),
        ("site,zinc\n5s,12s\n" + ROWS).replace(",", "\t").replace("\n", "\r\r\n"),
        "```csv\n" + CLEAN + "```\n",
        "site,zinc\n-,-\n" + ROWS,
        "site,Result\n,zinc\n" + ROWS,
        "site,zinc\n,mg/L\n" + ROWS,
        "site\tzinc\n5s\t12n\n" + ROWS.replace(",", "\t"),
        "site,zinc\n-----,-----\n" + ROWS + "\n(4 rows affected)\n",
        'site,zinc\nWhere?,How much?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\n' + ROWS,
        CLEAN + "* measured twice\n",
        CLEAN + "Source: the lab, 2024\n",
        CLEAN + "Note: the limit is 0,5\n",
        CLEAN + "* limit,0.5\n",
        CLEAN + "a) See the map, 2024\n",
        CLEAN + "\nChecked\n",
        CLEAN + "\nAll values in mg/L, as received\nND = not detected\n",
        CLEAN + "Values were measured by the county laboratory,\n",
        CLEAN.replace("C,", "# second day\nC,"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        '"site" "zinc"\n"1" "A" 1.2\n"2" "B" 0.8\n"3" "C" 2.1\n"4" "D" 1.7\n',
        '"site","zinc"\n"w","A",1.2\n"x","B",0.8\n"y","C",2.1\n"z","D",1.7\n',
        "site\tzinc\n1\tA\t1.2\n2\tB\t0.8\n5\tC\t2.1\n7\tD\t1.7\n",
        "site   zinc\nA      1.2\nB      0.8\nC      2.1\nD      1.7\n",
    ],
)
def test_a_layout_gives_the_clean_table(read, text):
    table = read(text)
    assert (list(table["site"]), list(table["zinc"])) == (list("ABCD"), ZINC)


@pytest.mark.parametrize("cell", ["a\0b", "\x1b[2Jb", "a;b", 'a "b"', "it's", "a|b", "a\\"])
def test_an_odd_cell_is_only_text(read, cell):
    frame = pd.DataFrame({"g": [cell, "c"], "negative": [1, 2]})
    assert read(frame.to_csv(index=False)).to_dict("list") == frame.to_dict("list")


def test_random_tables_keep_their_header_and_every_row(read):
    rng = np.random.default_rng(0)
    kinds = [
        ["0.25", "1.5", "7", "12.75"],
        ["<0.5", "1.2", "3", "ND", "", "Not sampled"],
        ["North fork", "Lake", "Smith, J", "a;b", ""],
        ["$10,000 to $20,000", "Over $20,000", "Refused", "I would rather not say this"],
        ["", "", "<"],
        ["", "", "", "sample was lost in transit"],
    ]
    names = ["y", "site name", "zinc (mg/L)", "What is your income?", "age, years"]
    for _ in range(150):
        chosen = rng.permutation(names)[: rng.integers(2, 5)].tolist()
        frame = pd.DataFrame({name: rng.choice(kinds[rng.integers(6)], 12) for name in chosen})
        frame = frame[(frame != "").any(axis=1)]
        text = frame.to_csv(index=False, sep=rng.choice([",", ";", "\t"]))
        table = read(text, role=lambda _: "raw")
        assert table.fillna("").to_dict("list") == frame.to_dict("list")


def test_names_may_be_years_or_look_like_missing_values(read):
    table = read("site,2020,2021\nA,1.5,2\nB,pending,lost\nC,3,4\nD,5,7\n")
    assert (list(table), len(table)) == (["site", "2020", "2021"], 4)
    assert list(read("Ions, by well\nK,Na\n1,2\n3,5\n")) == ["K", "Na"]


def test_headings_tell_repeated_names_apart(read):
    table = read("id,Zinc,,Lead,\n,low,high,low,high\n1,1,2,3,4\n2,2,3,5,7\n")
    assert list(table) == ["id", "Zinc low", "Zinc high", "Lead low", "Lead high"]


@pytest.mark.parametrize(
    "cells",
    [
        ["(<0.05)", "0.3", "0.4"],
        ["(ND)", "0.3", "0.4"],
        ["20s", "30s", "20s"],
        ["Refused", "10 to 20", "20 to 30", "Prefer not to say"],
        ["$10,000 to $20,000", "$20,000 to $30,000", "over $30,000"],
        ["< 5", "< 3", "< 4"],
        ["a|b", "a|c", "b", "b|c"],
        ["red fox", "badger", "grey wolf"],
        ["<1", "2", "Not detected at the reporting limit"],
    ],
)
def test_one_column_keeps_every_cell(read, cells):
    assert read("\n".join(["y", *cells])).to_dict("list") == {"y": cells}


@pytest.mark.parametrize("row", ["E,pending", "E,", "North fork of the river,ND", "E,Not sampled"])
@pytest.mark.parametrize("layout", ["site,zinc\n{}\n" + ROWS, CLEAN + "{}\n", CLEAN + "\n{}\n"])
def test_a_first_or_last_row_of_words_is_data(read, layout, row):
    table = read(layout.format(row))
    assert (list(table), len(table)) == (["site", "zinc"], 5)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("word", ["µg/L", "20°", "é", "£10–£20", "±5", "Größe"])
def test_an_encoding_needs_no_option(read, encoding, word):
    assert read(f"y,g\n1,{word}\n", encoding)["g"].item() == word


def test_an_accent_far_down_a_file_is_read(read):
    assert read("y,g\n" + "1.5,abcdefgh\n" * 20_000 + "2,é\n", "cp1252")["g"].iloc[-1] == "é"


@pytest.mark.parametrize(
    ("text", "values"),
    [('y,x\n"1,200",1\n900,2\n', [1200, 900]), ('y,x\n"1,200","<0,5"\n900,2\n', [1.2, 900])],
)
def test_a_quoted_comma_between_commas(read, text, values):
    assert list(read(text)["y"]) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y;x\n2;1\n1.234;3\n", r"'y', '1.234' in row 3.*--decimal"),
        ("y;x\n1.5;1\n2,5;3\n", r"'1.5' in row 2 and '2,5' in row 3"),
        ("y,x, y\n1,1,3\n2,3,4\n", "2 columns named 'y'"),
        ("y,x\nFR,1\nNA,3\n", r"'NA' in row 3.*--na level"),
    ],
)
def test_a_doubt_stops_only_a_fit_that_uses_its_column(read, text, message):
    table = read(text)
    assert list(read_dataset("x ~ 1", table).observed.lower) == [1, 3]
    with pytest.raises(cp.DataError, match=message):
        read_dataset("x ~ y", table)


def test_na_can_be_a_level(read):
    text = "g,y\nFR,1\nNA,NA\n,3\n"
    assert read(text, na="level").isna().to_numpy().tolist() == [[0, 0], [0, 1], [1, 0]]
    assert list(read(text, na="missing")["g"].isna()) == [False, True, True]


def test_raw_cells_are_unchanged(read):
    cells = ["12E3", "+4420", "NA", "007", "-5 to -2", "1.10", "true", "a ", "'tis"]
    text = "\n".join(["a,b", *(f"{cell},1.0" for cell in cells)])
    table = read(text, role=lambda _: "raw")
    assert table.to_dict("list") == {"a": cells, "b": ["1.0"] * len(cells)}


def test_the_apostrophe_that_guards_a_cell_is_taken_off(read):
    table = read("'=a,b\n'-5 to -2,1\n''=x,2\n'@home,4\n")
    assert list(table["=a"]) == ["-5 to -2", "'=x", "@home"]


@pytest.mark.parametrize("late", ["", '"two\nlines",1\n', "\n", 'b, "2"\n'])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_long_file_keeps_its_cells_and_line_numbers(read, late, ending):
    rows = "".join(f'"a,{at}",{at % 7}\n' for at in range(1200))
    text = f"Title\ng,y\n{rows}{late}NA,5\n"
    table = read(text.replace("\n", ending), role=lambda _: "raw")
    assert list(table.iloc[1199]) == ["a,1199", "2"]
    assert list(table.loc[text.count("\n")]) == ["NA", "5"]


@pytest.mark.parametrize("late", ['a,"1\nb,2\n', "a,1,5\n"])
def test_a_fault_far_down_a_file_names_its_row(read, late):
    with pytest.raises(cp.DataError, match="Row 1202 "):
        read("g,y\n" + "a,1\n" * 1200 + late + "c,3\n")


def test_numbers_that_start_far_down_a_column(read):
    table = read("x,y,z\n" + "1,,+1\n" * 150 + "2,2.50,7\n")
    assert (table["y"].iloc[-1], table["z"].iloc[-1], table["z"].dtype) == (2.5, 7, int)


def test_a_wide_file_with_decimal_commas(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 900)).round(2)).add_prefix("x")
    np.testing.assert_array_equal(read(frame.to_csv(sep=";", decimal=",", index=False)), frame)


def test_the_frame_says_how_it_was_read(read):
    reading = read("Café\n" + CLEAN + "* twice\n", "cp1252").attrs["reading"]
    assert reading == {
        "Format": "text",
        "Encoding": "windows-1252",
        "Separator": "','",
        "Header": "row 2",
        "Left out": "titles in row 1; footnotes in row 7",
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,5.8\n",
        "site,zinc\nTotal,5.8\n" + ROWS,
        "site,zinc\nAll sites,5.8\n" + ROWS,
        CLEAN + "Total,5.8\n* measured twice\n",
        CLEAN + "Yhteensä,5.8\n",
        CLEAN + ",5.8\n",
        CLEAN + "E,1.45\n",
        CLEAN + "Average,1.5\n",
        CLEAN + "Mean,1.45\nSD,0.57\nMax,2.1\nn,4\n",
        CLEAN + "Suma,5.8\nPromedio,1.45\n",
        "zinc\n1.2\n0.8\n2.1\n1.7\n5.8\n",
        "site,zinc\nA,1.2\nB,0.8\nSubtotal,2\nC,2.1\nD,1.7\nSubtotal,3.8\nGrand total,5.8\n",
        "g,zinc\nA,1.2\nA,0.8\nA,2.1\nA Total,4.1\nB,1.7\nB Total,1.7\nGrand Total,5.8\n",
        "g,zinc\nA,1.2\nA,0.8\n,2.0\nB,2.1\nB,1.7\n,3.8\n",
    ],
)
def test_totals_are_left_out_with_a_warning(read, text):
    with pytest.warns(TotalsWarning, match="Left out row"):
        assert list(read(text)["zinc"]) == ZINC
    assert len(read(text, keep_totals=True)) > len(ZINC)


@pytest.mark.parametrize(
    "text",
    [
        "site,zinc\nTotal,9\n" + ROWS,
        "site,zinc\nA,<1\nB,<2\nC,3\nTotal,3\n",
        "g,y,n\nA,1-2,5\nA,2-3,6\nSubtotal,,3\nB,1-2,4\nSubtotal,,9\nC,1-2,1\n",
    ],
)
def test_a_total_that_does_not_add_up_is_refused(read, text):
    with pytest.raises(cp.DataError, match=r"marked '(Subt|T)otal'.*keep_totals"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "y\n1\n2\n3\n2\n",
        "y\n1\n2\n3\n6\n",
        "y\n1\n1\n2\n4\n8\n16\n32\n",
        "y\n10\n20\n30\n40\n100\n",
        "id,y\n1,1.2\n2,0.8\n3,2.1\n4,1.7\n5,5.8\n",
        "fraction,y\nDissolved,1\nTotal,4\nDissolved,2\nTotal,5\nDissolved,1\nTotal,3\n",
        "surgery,y\nPartial,3\nSubtotal,9\nPartial,2\nTotal,7\nSubtotal,4\nPartial,8\n",
        "name,y\nAda,1\nBo,2\nCy,3\nMax,3\n",
        "analyte,y\nZinc,1\nLead,2\nIron,3\nTotal nitrogen,2\n",
    ],
)
def test_an_observation_is_not_taken_for_a_total(read, text):
    assert len(read(text)) == text.count("\n") - 1


def test_random_samples_keep_all_their_rows(read):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="error", category=TotalsWarning):
        for _ in range(150):
            values = rng.lognormal(1, 0.5, rng.integers(4, 30)).round(rng.integers(3))
            assert list(read("\n".join(["y", *map(str, values)]))["y"]) == list(values)


@pytest.mark.parametrize("separator", [",", ", ", ";"])
@pytest.mark.parametrize("last", ["End of treatment", "*D", "NB 4", "d) not good"])
def test_a_last_row_with_a_result_is_no_footnote(read, last, separator):
    table = read(CLEAN.replace("D", last).replace(",", separator))
    assert table.to_dict("list") == {"site": [*"ABC", last], "zinc": ZINC}


def test_rows_that_all_start_like_notes_are_data(read):
    answers = ["a) very good", "b) quite good", "c) not good"]
    assert read("\n".join(["answer", *answers]))["answer"].tolist() == answers


@pytest.mark.parametrize("header", ["site,zinc,note,note", "#site,zinc,a,b", "site,zinc,2020,b"])
@pytest.mark.parametrize("word", ["TNTC", "trace", "Not sampled"])
def test_a_first_result_in_words_is_not_the_header(read, header, word):
    table = read(f"{header}\nA,{word},x,y\nB,2,z,w\nC,3,q,r\nD,4,s,t\n")
    assert table["zinc"].tolist() == [word, "2", "3", "4"]


@pytest.mark.parametrize("row", ['3,"4"5\n', '3,"4'])
def test_stray_quotes_are_refused_late_in_a_long_file(read, row):
    with pytest.raises(cp.DataError, match=r"Row 1502 .* quotes"):
        read("a,b\n" + "1,2\n" * 1500 + row)

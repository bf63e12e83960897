"""Reading files: each form gives the clean file's numbers, or a message with the line."""

import io
import sys
import tracemalloc

import numpy as np
import pytest

import fastcov as fc
from fastcov._files import Options, read_table, text

VALUES = np.round(np.random.default_rng(0).normal([10, 2000, 0], [3, 500, 1], (12, 3)), 2)
NAMES = ["a", "b", "c"]
BODY = "".join(f"{a},{b},{c}\n" for a, b, c in VALUES)
CLEAN = "a,b,c\n" + BODY
GROUPED = "a;b;c\n" + "".join(f"{a};{b:,};{c}\n" for a, b, c in VALUES)


@pytest.fixture
def read(tmp_path):
    def run(content=None, **options):
        path, notes = tmp_path / "data", []
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), Options(**options), False, notes.append), "\n".join(notes)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred lines span several blocks, and end beyond the sample."""
    monkeypatch.setattr(text, "CELLS_IN_SMALL_TABLE", 1)
    monkeypatch.setattr("fastcov._files.binary._CELLS_IN_BLOCK", 1)
    monkeypatch.setattr("fastcov._files.layout.CELLS_IN_SAMPLE", 1)


def assert_holds(table, values=VALUES, names=NAMES):
    assert (table.names, table.n) == (names, len(values))
    if np.isnan(values).any():
        np.testing.assert_array_equal(table.data, values)
    else:
        np.testing.assert_allclose(table.data.mean, values.mean(0), rtol=1e-12)
        np.testing.assert_allclose(table.data.matrix / table.n, np.cov(values.T, bias=True), rtol=1e-12)


def with_column(name, cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.split(), strict=True))


def swap_marks(content):
    return content.translate(str.maketrans(".,", ",."))


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces and tabs": CLEAN.replace(",", " \t", 5).replace(",", " "),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";").replace("a;b", '"a";"b"'),
    "decimal commas": swap_marks(CLEAN.replace(",", ";")),
    "decimal commas and spaces": swap_marks(CLEAN.replace(",", " ")),
    "quoted decimal commas": "".join(
        '"' + '","'.join(x.replace(".", ",") for x in row.split(",")) + '"\n' for row in CLEAN.split()
    ),
    "spaces between thousands": swap_marks(GROUPED.replace(",", "\N{NO-BREAK SPACE}")),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "padding": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n", 4) + " \n,,\n",
    "a comma ends each line": CLEAN.replace("\n", ",\n"),
    "a comma ends each row of data": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "NumPy's header": "# " + CLEAN.replace(",", " "),
}

SAME_WITH_NOTE = {
    "title": ("Trial 7, plot B\n\n" + CLEAN, "skipped line 1, above the table: 'Trial 7 plot B'"),
    "padded title": ("Trial,,\nRows,12,\n,,\n" + CLEAN, "skipped lines 1 to 2"),
    "title over spaces": ("My own trial data\n" + CLEAN.replace(",", " "), "skipped line 1"),
    "Excel's separator line": ("sep=;\n" + CLEAN.replace(",", ";"), "skipped line 1"),
    "comments": ("# 1,2,3\n# by me\n" + CLEAN, "skipped lines 1 to 2"),
    "thousands commas": (GROUPED, "read ',' as a thousands mark"),
    "thousands points": (swap_marks(GROUPED), "read '.' as a thousands mark"),
    "a row of missing cells": (
        CLEAN + "NA,,n/a\n",
        "left out 1 row with no value in the chosen columns, first at line 14",
    ),
    "text": (with_column("site", ['"north, upper"', '"two\nlines"'] * 6), "'site': it holds text"),
    "dates": (with_column("on", ["31.01.2024", "01.02.2024"] * 6), "'on': it holds dates"),
    "serial dates": (with_column("StartDate", range(45300, 45312)), "'StartDate': it holds dates"),
    "years": (with_column("year", [2007, 2008] * 6), "'year': it is part of a date"),
    "row numbers": (with_column("k", range(1, 13)), "'k': it numbers the rows"),
    "pandas' index": (with_column("", range(12)), "'x0': it numbers the rows"),
    "R's row names": (with_column("", range(1, 13))[1:], "'x0': it numbers the rows"),
    "identifiers": (with_column("plant_id", range(70, 10, -5)), "'plant_id': it labels the rows"),
    "units": (with_column("mass", ["3.5 kg", "12kg"] * 6), "'mass': its cells have units, such as '3.5 kg'"),
    "empty column": (with_column("later", [""] * 12), "'later': it has no values"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_clean_result(read, form):
    table, notes = read(SAME[form])
    assert_holds(table)
    assert notes == ""


@pytest.mark.parametrize("form", SAME_WITH_NOTE)
def test_what_is_set_aside_or_assumed_is_said(read, form):
    content, note = SAME_WITH_NOTE[form]
    table, notes = read(content)
    assert_holds(table)
    assert note in notes


def test_columns_brings_back_what_was_set_aside_in_the_order_given(read):
    table, notes = read(with_column("year", [2007, 2008] * 6), columns=["c", "year"])
    assert_holds(table, np.column_stack([VALUES[:, 2], [2007, 2008] * 6]), ["c", "year"])
    assert notes == ""


def test_a_column_named_like_a_date_is_kept_if_its_values_are_not(read):
    assert read(with_column("day", [40, 55] * 6))[0].names == ["day", *NAMES]


def test_without_a_header_the_first_row_is_data(read):
    table, notes = read(BODY)
    assert_holds(table, names=["x0", "x1", "x2"])
    assert "line 1 holds numbers, so it is read as data" in notes


def test_a_sparse_first_row_is_data_too(read):
    assert_holds(read("1.5,,\n" + BODY)[0], np.vstack([[1.5, np.nan, np.nan], VALUES]), ["x0", "x1", "x2"])


def test_options_settle_an_ambiguous_file(read):
    assert_holds(read("2019,2020,2021\n" + BODY, header=True)[0], names=["2019", "2020", "2021"])
    assert read("2019,2020,2021\n" + BODY, header=False)[0].n == 13
    assert_holds(read("p,q,r\n1,2,3\n" + CLEAN, skip=2)[0])
    assert_holds(read(CLEAN.replace(",", ":"), delimiter=":")[0])
    ambiguous, whole = "a;b\n1.234;5\n2.345;7\n", np.array([[1234, 5], [2345, 7]])
    assert_holds(read(ambiguous, decimal=",")[0], whole, ["a", "b"])
    assert_holds(read(ambiguous, decimal=".")[0], whole / [1000, 1], ["a", "b"])
    assert "'1.234' (line 2) as a decimal point" in read(ambiguous.replace(";", "\t"))[1]


@pytest.mark.parametrize(
    "cell", ["", "NA", "n/a", "NaN", "null", "None", "#N/A", ".", "?", " NA ", "lost", "-999.0"]
)
def test_spellings_of_a_missing_cell(read, cell):
    table, _ = read(CLEAN + f"1,{cell},2\n", na_values=["lost", "-999"])
    assert_holds(table, np.vstack([VALUES, [1, np.nan, 2]]))


@pytest.mark.parametrize("form", ["clean", "tabs", "decimal commas"])
def test_missing_cells_side_by_side_and_at_the_ends_of_lines(read, form):
    rows = ",,7\n7,NA,NA\n,7,\n".replace(",", SAME[form][1])
    gaps = [[np.nan, np.nan, 7], [7, np.nan, np.nan], [np.nan, 7, np.nan]]
    assert_holds(read(SAME[form] + rows)[0], np.vstack([VALUES, gaps]))


def test_a_likely_code_for_missing_is_pointed_out(read):
    table, notes = read(CLEAN + "1,-999,2\n")
    assert_holds(table, np.vstack([VALUES, [1, -999, 2]]))
    assert "--na-values=-999" in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,oops,2\n", "line 14, column 'b' is 'oops'.*--na-values"),
        ("a,b,c\n1,oops,2\n" + BODY, "line 2, column 'b' is 'oops'"),
        (CLEAN + "inf,1,2\n", "line 14, column 'a' is 'inf'"),
        (CLEAN + "1e999,1,2\n", "line 14, column 'a' is '1e999'"),
        (CLEAN + "1_0,1,2\n", "line 14, column 'a' is '1_0'"),
        (CLEAN + '"1,234",1,2\n', "line 14, column 'a' is '1,234'.*decimals or thousands; pass --decimal"),
        ("a;b\n1.234;5\n2.345;7\n", "line 2, column 'a' is '1.234'.*decimals or thousands"),
        (SAME["decimal commas"] + "1.234;1;2\n", "line 14, column 'a' is '1.234'.*decimals or thousands"),
        (SAME["semicolons"] + "1,5;1;2\n", "line 14, column 'a' is '1,5'.*use one throughout"),
        ("a\n1,5\n2,5\n", "line 1 has 1 cells.*--delimiter"),
        (with_column("loss", ["(1.5)", "<2", "3"] * 4), r"line 2, column 'loss' is '\(1.5\)'"),
        ("0,1,2\n" + BODY, "line 1 may be a header or data.*--no-header"),
        ("a,450,500\n" + BODY, "line 1 may be a header or data"),
        ("a,b,c\ncm,g,s\n" + BODY, "line 2 .* a row of units"),
        (CLEAN + "\n" + CLEAN, "line 15 .* second table"),
        (CLEAN + "\nx,y\n1,2\n", "line 15 has 2 cells .* second table"),
        ("x,y\n1,2\n3,4\n\n" + CLEAN, "line 2 holds numbers but is not part of the table"),
        (CLEAN + "1,2,3,4\n", "line 14 has 4 cells"),
        (CLEAN + ",".join(f"{x:.2f}" for x in VALUES.sum(0)), "line 14 is the total"),
        (with_column("site", "n" * 12) + "Mean,1,2,3\n", "line 14 is labelled 'Mean'"),
        (with_column("site", ["n", '"', '"', *"n" * 9]), "line 3 opens a quote"),
        ("a,a,c\n" + BODY, "2 columns are named 'a'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\n", "no column of measurements"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((CLEAN + "1,,2\n").encode())))
    assert_holds(read_table("-", Options(), False, print), np.vstack([VALUES, [1, np.nan, 2]]))


@pytest.mark.usefixtures("small_blocks")
def test_blocks_merge_and_keep_count_of_lines(read):
    cells = ["x", '"one\ntwo\nthree"', "x"] * 4  # some straddle the end of a block
    header, _, body = with_column("note", cells).partition("\n")
    content, values = f"{header}\n{body * 30}", np.tile(VALUES, (30, 1))
    table, _ = read(content)
    assert isinstance(table.data, fc.Scatter)
    assert_holds(table, values)
    assert_holds(read(content + "x,1,,2\n")[0], np.vstack([values, [1, np.nan, 2]]))
    with pytest.raises(ValueError, match="line 602, column 'b' is 'oops'"):
        read(content + "x,1,oops,2\n")
    with pytest.raises(ValueError, match="line 362 has 4 cells"):
        read(CLEAN + BODY * 29 + "1,2,3,4\n")


def test_memory_does_not_grow_with_complete_rows(read, tmp_path, small_blocks):
    def peak(copies):
        (tmp_path / "data").write_text(CLEAN + BODY * copies)
        tracemalloc.start()
        assert read()[0].n == 12 * (copies + 1)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(100)  # loads the kernel
    assert peak(2100) - peak(100) < 2000 * VALUES.nbytes / 2


@pytest.mark.usefixtures("small_blocks")
def test_parquet(read, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    values = np.tile(VALUES, (20, 1))
    columns = dict(zip(NAMES, values.T.tolist(), strict=True))
    extras = {"site": ["north"] * 240, "on": np.arange(240).astype("datetime64[D]")}
    parquet.write_table(arrow.table(extras | columns), tmp_path / "data")
    table, notes = read()
    assert_holds(table, values)
    assert "'site': it holds text" in notes
    assert "'on': it holds dates" in notes

    columns["a"][200], values[200, 0] = None, np.nan
    columns["b"] = list(map(str, columns["b"]))
    parquet.write_table(arrow.table(columns), tmp_path / "data")
    assert_holds(read()[0], values)
    columns["b"][230] = "oops"
    parquet.write_table(arrow.table(columns), tmp_path / "data")
    with pytest.raises(ValueError, match="row 231, column 'b' is 'oops'"):
        read()


def test_xlsx(read, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["Trial"], [], ["site", *NAMES], *(["north", *row] for row in VALUES.tolist())]:
        book.active.append(row)
    other = book.create_sheet("other")
    for row in [["p", "q"], [1, 2.5], [3], ["4", 1e-20]]:
        other.append(row)
    book.save(tmp_path / "data")
    table, notes = read()
    assert_holds(table)
    assert "skipped line 1" in notes
    assert "--sheet" in notes
    assert_holds(read(sheet="other")[0], np.array([[1, 2.5], [3, np.nan], [4, 1e-20]]), ["p", "q"])
    with pytest.raises(ValueError, match="not a readable xlsx"):
        read((tmp_path / "data").read_bytes()[:500])


@pytest.mark.usefixtures("small_blocks")
def test_npy(read):
    def saved(array):
        np.save(buffer := io.BytesIO(), array)
        return buffer.getvalue()

    values = np.tile(VALUES, (20, 1))
    assert_holds(read(saved(np.asfortranarray(values)))[0], values, ["x0", "x1", "x2"])
    assert_holds(read(saved(np.rec.fromarrays(values.T, names=NAMES)))[0], values)
    assert_holds(read(saved(values[:, 0]))[0], values[:, :1], ["x0"])
    with pytest.raises(ValueError, match=r"shape \(n, d\), not \(2, 2, 2\)"):
        read(saved(np.ones((2, 2, 2))))


@pytest.mark.parametrize(("start", "library"), [(b"PAR1\x15", "pyarrow.parquet"), (b"PK\3\4", "openpyxl")])
def test_a_missing_reader_names_the_install_command(read, monkeypatch, start, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[files\]"'):
        read(start)

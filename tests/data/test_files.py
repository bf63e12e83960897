"""Reading files: each form gives the clean file's numbers, or a message with the line."""

import io
import re
import sys
import tracemalloc
import zipfile
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

from fastcov._data.files import open_table, text
from fastcov._data.files.source import Options

VALUES = np.round(np.random.default_rng(0).normal([10, 2000, 0], [3, 500, 1], (12, 3)), 2)
NAMES = ["a", "b", "c"]
BODY = "".join(f"{a},{b},{c}\n" for a, b, c in VALUES)
CLEAN = "a,b,c\n" + BODY
GROUPED = "a;b;c\n" + "".join(f"{a};{b:,};{c}\n" for a, b, c in VALUES)


class Table(NamedTuple):
    names: list
    values: np.ndarray


def read_table(file, options, say):
    with open_table(file, options, say) as table:
        return Table(table.names, np.concatenate(list(table.blocks)))


@pytest.fixture(params=["csv", "arrow"])
def read(request, tmp_path, monkeypatch):
    """With each of the two parsers of text as the first choice."""
    if request.param == "arrow":
        monkeypatch.setattr(text, "_FEWEST_BYTES_FOR_ARROW", 0)

    def run(content=None, **options):
        path, notes = tmp_path / "data", []
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), Options(**options), notes.append), "\n".join(notes)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred lines span several blocks, and end beyond the sample."""
    monkeypatch.setattr(text, "_BYTES_IN_STRETCH", 1000)
    monkeypatch.setattr("fastcov._data.files.binary._CELLS_IN_BLOCK", 1)
    monkeypatch.setattr("fastcov._data.files.layout.CELLS_IN_SAMPLE", 1)
    monkeypatch.setattr("fastcov._data.files.binary.CELLS_IN_SAMPLE", 1)


def assert_holds(table, values=VALUES, names=NAMES):
    assert table.names == names
    np.testing.assert_array_equal(table.values, values)


def as_text(values, header="a,b,c"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in np.asarray(values).tolist())


def with_column(name, cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.split(), strict=True))


def swap_marks(content):
    return content.translate(str.maketrans(".,", ",."))


MONTHLY = with_column("", range(202001, 202013))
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
    "full-width digits": CLEAN.translate(str.maketrans("1.", "\uff11\uff0e")),
    "a rule below the header": "a|b|c\n---+---+---\n" + BODY.replace(",", "|"),
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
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
    "pandas' index": (with_column("", range(12)), "'x0': it has no name"),
    "months as pandas' index": (MONTHLY, "'x0': it has no name"),
    "times as pandas' index": (with_column("Unnamed: 0", np.arange(12) / 8), "it labels the rows"),
    "months in digits": (with_column("month", range(202001, 202013)), "'month': it holds dates"),
    "bare comments": ("# site 4\n#\n" + CLEAN.replace(",", " "), "skipped line 1"),
    "a row of units": ("a,b,c\ncm,1/s,-\n" + BODY, "skipped line 2, 'cm 1/s -', taking it for units"),
    "a title as wide as the table": ("Trial, plot B, May\n\n" + CLEAN, "skipped line 1"),
    "sections": (with_column("site", "n" * 12).replace("\nn", "\n\nEast,,,\nn", 2), "left out 2 rows"),
    "a footer among numbered rows": (MONTHLY + ",,,\nRows,12,,\n", "the table ends above line 15"),
    "comments among the rows": (
        CLEAN.replace("\n10", "\n# pause\n10") + "# n = 12\n",
        "skipped line 2, '# pause'",
    ),
    "labels like comments": (with_column("tag", [f"#{k}" for k in range(12)]), "'tag': it holds text"),
    "names of groups": ("leaf,leaf,stem\n" + CLEAN, "skipped line 1"),
    "a code fence": (f"```csv\n{CLEAN}```\n", "the table ends above line 15"),
    "a count of rows": (CLEAN + "(12 rows)\n", "the table ends above line 14"),
    "a footer": (MONTHLY + "\nCopyright 2024, by me\n", "the table ends above line 15"),
    "a padded footer": (MONTHLY + ",,,\nSource: me,,,\nRows,12,,\n", "the table ends above line 15"),
    "summaries as a footer": (with_column("site", "n" * 12) + "\nMean,1,2,3\nSD,1,2,3\n", "above line 15"),
    "a second table": (MONTHLY + "\nAnnual\n,a,b,c\n2020,1,2,3\n", "above line 15, 'Annual'"),
    "a second table, padded": (MONTHLY + ",,,\nAnnual,,,\n,a,b,c\n2020,1,2,3\n", "above line 15"),
    "a longer second table": (CLEAN + "\nTable 2\nx,y\n" + "1,2\n" * 40, "above line 15, 'Table 2'"),
    "R's row names": (with_column("", range(1, 13))[1:], "'x0': it has no name"),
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
    assert read("2019,2020,2021\n" + BODY, header=False)[0].values.shape == (13, 3)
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


def test_a_comment_of_as_many_words_as_columns_is_no_header(read):
    table, _ = read("# tank log\n1 2 3\n2 1 5\n4 4 2\n0 3 1\n")
    assert_holds(table, [[1, 2, 3], [2, 1, 5], [4, 4, 2], [0, 3, 1]], ["x0", "x1", "x2"])


@pytest.mark.parametrize("code", [-200, -999, -9999, 9999, 999.9, -99.9, 32767, 1e20])
def test_a_repeated_far_value_is_settled_by_the_user(read, code):
    values = np.array([[1.5, 2.1], [2.5, 1.2], [3.1, code], [0.4, 2.8], [code, 1.7], [2.2, 2.0]])
    with pytest.raises(ValueError, match=r"--na-values=(\S+) if it means missing, or --data-values=\1 "):
        read(as_text(values, "a,b"))
    assert_holds(read(data_values=[code])[0], values, ["a", "b"])
    assert_holds(read(na_values=[str(code)])[0], np.where(values == code, np.nan, values), ["a", "b"])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("rows", "codes"),
    [("1,-999,2\n", "-999"), ("-999,2000,0\n-888,2000,0\n9999,2000,0\n" * 2, "-999,-888,9999")],
)
def test_codes_are_found_anywhere_and_do_not_hide_each_other(read, rows, codes):
    with pytest.raises(ValueError, match=f"--na-values={codes} if"):
        read(CLEAN + BODY * 20 + rows + BODY * 20)


@pytest.mark.parametrize("n", [8, 30, 1000])
def test_honest_columns_are_not_taken_for_codes(read, n):
    g = np.random.default_rng(n)
    columns = [
        *(g.integers(2, size=(5, n)) * np.array([[1], [100], [99], [-50], [1000]])),
        *g.integers(1, 6, (20, n)),
        *g.integers(-3, 4, (20, n)),
        g.integers(2, size=n) * g.normal(1000, 5, n).round(),
        g.choice([1, 10, 100, 1000], n),
        g.choice([19, 29, 49, 99], n),
        np.minimum(g.lognormal(10, 1, n).round(), 100_000),
        *g.poisson(0.3, (20, n)),
        *(10 * g.standard_t(2, (20, n))).round(),
    ]
    names = [f"v{at}" for at in range(len(columns))]
    assert_holds(read(as_text(np.transpose(columns), ",".join(names)))[0], np.transpose(columns), names)


@pytest.mark.usefixtures("small_blocks")
def test_a_column_that_starts_below_the_sample_is_judged_there(read):
    early, late = BODY.replace("\n", ",,,\n"), BODY.replace("\n", ",,,7.5\n")
    table, notes = read("a,b,c,remark,never,d\n" + early * 15 + "1,2,3,wet,,\n" + early * 15 + late)
    assert table.names == [*NAMES, "d"]
    np.testing.assert_array_equal(table.values[:, 3], [np.nan] * 361 + [7.5] * 12)
    assert "'remark': it holds text" in notes
    assert "'never': it has no values" in notes


@pytest.mark.usefixtures("small_blocks")
def test_the_end_of_a_long_table_is_found_wherever_the_blocks_end(read):
    for n in range(120, 190, 3):
        values = np.resize(VALUES, (n, 3))
        content = as_text(values).replace("\n", ",n\n")
        assert_holds(read(content + "\nSite 2\n" + content)[0], values)
        with pytest.raises(ValueError, match=f"line {n + 2} is labelled 'Total'"):
            read(content + "1,2,3,Total\n")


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
        ("a,b,c\n<1,<2,<3\n" + BODY, "line 2, column 'a' is '<1'"),
        (CLEAN + "\nn.d.,n.d.,n.d.\n" + BODY, "line 15, column 'a' is 'n.d.'"),
        (CLEAN + "\nafter lunch\n" + BODY, "line 15 has 1 cells"),
        (CLEAN + "\n1,oops,2\n", "line 15, column 'b' is 'oops'"),
        (CLEAN + "\n1,2\n3,4\n", "line 15 has 2 cells"),
        (CLEAN + "12.5", "line 14 has 1 cells"),
        ("a,b,c\n1,2\n" + BODY, "line 2 has 2 cells"),
        ("a\n1.5\n2.5\n3\noops\n", "line 5, column 'a' is 'oops'"),
        (as_text(17 * 10**17 + np.array([[2], [1], [4]]), "t"), "rounds its spread away"),
        (CLEAN + "\n" + CLEAN, "line 15 .* second table"),
        ("Range,1,2,3\n\n" + CLEAN, "line 1 holds numbers but is not part of the table"),
        ("x,y\n1,2\n3,4\n\n" + CLEAN, "line 5 .* second table"),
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
    assert_holds(read_table("-", Options(), print), np.vstack([VALUES, [1, np.nan, 2]]))


@pytest.mark.usefixtures("small_blocks")
def test_blocks_merge_and_keep_count_of_lines(read):
    cells = ["x", '"one\ntwo\nthree"', "x"] * 4  # some straddle the end of a block
    header, _, body = with_column("note", cells).partition("\n")
    content, values = f"{header}\n{body * 30}", np.tile(VALUES, (30, 1))
    for line_end in "\r\n", "\r", "\n":
        assert_holds(read(content.replace("\n", line_end))[0], values)
        with pytest.raises(ValueError, match="line 362 has 4 cells"):
            read(("\ufeff" + CLEAN + BODY * 29 + "1,2,3,4\n").replace("\n", line_end))
    assert_holds(read(content + "x,1,,2\n")[0], np.vstack([values, [1, np.nan, 2]]))
    with pytest.raises(ValueError, match="line 602, column 'b' is 'oops'"):
        read(content + "x,1,oops,2\n")


@pytest.mark.usefixtures("small_blocks", "read")
def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak(copies):
        (tmp_path / "data").write_text(CLEAN + BODY * copies)
        tracemalloc.start()
        with open_table(str(tmp_path / "data"), Options(), print) as table:
            assert sum(map(len, table.blocks)) == 12 * (copies + 1)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(100)  # imports the parser
    assert peak(600) - peak(100) < 500 * VALUES.nbytes / 2


@pytest.mark.usefixtures("small_blocks")
def test_parquet(read, tmp_path):
    values = np.tile(VALUES, (20, 1))
    columns = dict(zip(NAMES, values.T.tolist(), strict=True))
    extras = {"site": ["north"] * 240, "on": np.arange(240).astype("datetime64[D]")}
    parquet.write_table(pa.table(extras | columns), tmp_path / "data")
    table, notes = read()
    assert_holds(table, values)
    assert "'site': it holds text" in notes
    assert "'on': it holds dates" in notes

    columns["a"][200], values[200, 0] = None, np.nan
    columns["b"] = list(map(str, columns["b"]))
    parquet.write_table(pa.table(columns), tmp_path / "data")
    assert_holds(read()[0], values)
    columns["b"][230] = "oops"
    parquet.write_table(pa.table(columns), tmp_path / "data")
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


def test_a_missing_reader_names_the_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[files\]"'):
        read(b"PK\3\4")


def test_parquet_goes_by_its_declared_types(read, tmp_path):
    columns = {
        "price": [Decimal("1.234"), Decimal("2.500"), None],
        "flag": [True, None, False],
        "code": pa.array([4, None, 7]).dictionary_encode(),
        "wait": pa.array([5, 9, 6], pa.duration("s")),
        "pair": [[1, 2], [3, 4], [5, 6]],
    }
    parquet.write_table(pa.table(columns), tmp_path / "data")
    expected = [[1.234, 1, 4], [2.5, np.nan, np.nan], [np.nan, 0, 7]]
    for decimal in None, ",":
        assert_holds(read(decimal=decimal)[0], expected, ["price", "flag", "code"])


def test_parquet_from_pandas_leaves_out_its_index_and_periods(read, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(VALUES, columns=NAMES).assign(
        quarter=pd.period_range("2020", periods=12, freq="Q"), band=pd.interval_range(0, 12)
    )
    for index in pd.Index(VALUES[:, 0] / 7), pd.Index(VALUES[:, 0], name="depth"):
        frame.set_index(index).to_parquet(tmp_path / "data")
        table, notes = read()
        assert_holds(table)
        assert "it labels the rows" in notes
        assert "'quarter': it holds dates" in notes


def test_a_folder_of_parquet_files(read, tmp_path):
    table = pa.table(dict(zip(NAMES, VALUES.T, strict=True)) | {"batch": [7] * 6 + [8] * 6})
    parquet.write_to_dataset(table, tmp_path / "data", ["batch"])
    (tmp_path / "data" / "_SUCCESS").touch()
    found, notes = read()
    assert_holds(found)
    assert "'batch': it names the folders" in notes
    parquet.write_table(table, tmp_path / "data" / "more.parquet")
    with pytest.raises(ValueError, match=r"more\.parquet has the columns"):
        read()


@pytest.mark.parametrize(
    ("stored", "is_calculated", "value"),
    [
        ("><f>A4</f><v/>", True, None),
        ("><f>A4</f><v>0</v>", False, None),
        ("><f>A4</f><v>0</v>", True, 0),
        ("><f>A4</f><v>4</v>", False, 4),
        (' t="str"><f>A4</f><v/>', True, np.nan),
    ],
)
def test_an_xlsx_formula_needs_its_value(read, stored, is_calculated, value):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["p", "q"], [1, 2.5], [3, 0], [4, "=A4"]]:
        book.active.append(row)
    book.calculation.fullCalcOnLoad = not is_calculated
    book.save(written := io.BytesIO())
    with zipfile.ZipFile(written) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(b"><f>A4</f>.*?(?=</c>)", stored.encode(), old.read(name)))
    if value is None:
        with pytest.raises(ValueError, match="cell B4 is a formula with no stored value"):
            read(edited.getvalue())
    else:
        assert_holds(read(edited.getvalue())[0], [[1, 2.5], [3, 0], [4, value]], ["p", "q"])

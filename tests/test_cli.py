"""The command line and its file reader."""

import numpy as np
import pytest
from helpers import random_rows, run_python

import fastcov as fc
from fastcov.cli import main

VALUES = np.round(random_rows(12, 2), 2)
CLEAN = "a,b\n" + "".join(f"{a},{b}\n" for a, b in VALUES)
EXPECTED = fc.fit(fc.Scatter.from_data(VALUES, names=["a", "b"]), fc.Jeffreys()).summary().to_string() + "\n"


@pytest.fixture
def fit(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["fit", str(path), "--prior", "jeffreys", *options])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("a;b", '"a";"b"'),
        CLEAN.replace(",", ";").replace(".", ","),
        "\n" + CLEAN.replace(",", " , ").replace("\n", "\n\n") + ",\n",
    ],
)
def test_forms_of_a_file_give_the_clean_result(fit, content):
    assert fit(content) == (0, EXPECTED, "")


def test_text_and_row_numbers_are_set_aside_aloud(fit):
    lines = CLEAN.splitlines()
    content = f"id,{lines[0]},site\n" + "".join(f"{k},{line},north\n" for k, line in enumerate(lines[1:], 1))
    status, out, err = fit(content)
    assert (status, out) == (0, EXPECTED)
    assert "'id': it numbers the rows" in err
    assert "'site': it holds no numbers" in err
    assert "id, b" in fit(content, "--columns", "id,b")[1]


def test_a_file_without_a_header_keeps_its_first_row(fit):
    _, out, err = fit(CLEAN.removeprefix("a,b\n"))
    assert "n = 12" in out
    assert "read as data" in err


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "1,NA\n", [], "line 14, column 'b' is missing"),
        (CLEAN + "1,oops\n", [], "line 14, column 'b' is 'oops'"),
        (CLEAN + "inf,1\n", [], "line 14, column 'a' is 'inf'"),
        (CLEAN + '"1,234",1\n', [], "decimals or thousands"),
        (CLEAN + "1,2,3\n", [], "line 14 has 3 cells"),
        (CLEAN + CLEAN, [], "line 14, column 'a' is 'a'"),
        (CLEAN.encode("utf-16"), [], "not UTF-8"),
        ("", [], "empty"),
        ("a,b\n", [], "no rows"),
        ("a,b\n1.5,2\n2,2\n4,2\n", [], "column 1 ('b') of the data is constant"),
        (CLEAN, ["--columns", "a,z"], "no columns are named 'z'"),
        (CLEAN, ["--level", "95"], "level must be below 1"),
    ],
)
def test_an_error_is_one_line(fit, content, options, message):
    status, out, err = fit(content, *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_the_module_runs_the_default_fit(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    expected = fc.fit(fc.Scatter.from_data(VALUES, names=["a", "b"]), rng=4).summary().to_string()
    assert run_python("-m", "fastcov", "fit", tmp_path / "data.csv", "--seed", 4) == expected + "\n"

"""The manual's examples and the example programs run."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import run_python

from fastcov.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"pandas": "pandas", "plot": "matplotlib", "sklearn": "sklearn", "arviz": "arviz"}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    code = "\n".join(blocks(page, "python"))
    for word, module in OPTIONAL.items():
        if word in code:
            pytest.importorskip(module)
    exec(code, {"__name__": "__docs__"})
    if "plt" in code:
        pytest.importorskip("matplotlib.pyplot").close("all")


def test_the_readme_shows_what_its_command_prints(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (command,) = re.findall(r"python -m fastcov (fit .*)", "".join(blocks(PAGES[0], "sh")))
    assert main(shlex.split(command)) == 0

    def without_digits(text):  # which differ between processors
        return re.sub(r"[-\d.,\s]+", " ", text).strip()

    assert without_digits(blocks(PAGES[0], "text")[0]) in without_digits(capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("hierarchical_gibbs", [], r"between\[0, 1\]: 95% interval [01]\.\d+ to [12]\.\d+"),
        ("changing_covariance", [], r"holds the truth at (9\d|100)%"),
        ("coverage_study", [], r"Jeffreys +sds 9[45]\.\d%"),
        ("dask_run", ["1e8"], r"first variance 1\.10\d+ .*\nexact +1\.100980"),
    ],
)
def test_example_programs_run(name, arguments, expected, monkeypatch, capsys):
    path = ROOT / "examples" / f"{name}.py"
    if "dask" in name:  # its workers import the main program
        pytest.importorskip("distributed")
        output = run_python(path, *arguments)
    else:  # here, where much of what they need is compiled already
        monkeypatch.setattr("sys.argv", [str(path), *arguments])
        runpy.run_path(str(path), run_name="__main__")
        output = capsys.readouterr().out
    assert re.search(expected, output)

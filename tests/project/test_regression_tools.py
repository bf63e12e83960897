"""The scripts that compare revisions and plot trends, on simulated times."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    spec = importlib.util.spec_from_file_location("compare_revisions", SCRIPTS / "compare_revisions.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def verdict(compare, slowdown, rng):
    """Each process is 4% lucky or unlucky, and one turn in five meets a neighbour that doubles its time."""

    def process(base):
        level = base * rng.lognormal(0, 0.04)
        return lambda: level * rng.lognormal(0, 0.03) * (2 if rng.random() < 0.2 else 1)

    comparison = compare.Comparison(0.1)
    while not comparison.is_settled:
        comparison.add_trial(process(1), process(slowdown))
    return comparison.verdict


@pytest.mark.parametrize(
    ("slowdown", "expected", "share"), [(1, "", 0.99), (1.25, "SLOWER", 0.9), (0.8, "faster", 0.9)]
)
def test_verdicts_see_through_noise(compare, slowdown, expected, share):
    rng = np.random.default_rng(0)
    assert np.mean([verdict(compare, slowdown, rng) == expected for _ in range(500)]) >= share


FAKE_WORKER = """
import json, sys, fastcov
for line in sys.stdin:
    print(json.dumps(fastcov.TIMES[line.strip()] if line.strip() else list(fastcov.TIMES)), flush=True)
"""


@pytest.fixture
def run_on(compare, tmp_path, monkeypatch, capsys):
    """Compare HEAD with a working tree, in a repository whose package is only a table of times."""
    for folder in "fastcov", "benchmarks":
        (tmp_path / folder).mkdir()
    (tmp_path / "benchmarks" / "worker.py").write_text(FAKE_WORKER)
    package = tmp_path / "fastcov" / "__init__.py"
    package.write_text("TIMES = {'draws': 1e-6, 'fit': 2e-3, 'new': 'AttributeError: none'}")
    monkeypatch.setattr(compare, "ROOT", tmp_path)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in ["init"], ["add", "."], [*identity, "commit", "-m", "start"]:
        compare.git(*command)

    def run(times, *arguments):
        package.write_text(f"TIMES = {times!r}")
        monkeypatch.setattr(sys, "argv", ["compare_revisions.py", *arguments])
        return compare.main(), capsys.readouterr().out

    return run


def test_a_slowdown_gives_a_table_and_a_failing_status(run_on):
    status, out = run_on({"draws": 1.25e-6, "fit": 2e-3, "new": 1.0}, "HEAD")
    assert status == 1
    assert "| draws | 1 µs | 1.25 µs | +25% | SLOWER |\n| fit | 2 ms | 2 ms | +0% |  |" in out
    assert "not compared: AttributeError" in out


@pytest.mark.parametrize(
    "arguments", [["HEAD", "HEAD", "-k", "draws"], ["HEAD", "-k", "fit"], ["HEAD", "--threshold", "30"]]
)
def test_what_is_not_compared_or_is_within_the_threshold_passes(run_on, arguments):
    assert run_on({"draws": 1.25e-6, "fit": 2e-3}, *arguments)[0] == 0


def test_a_wrong_answer_fails(run_on):
    status, out = run_on({"draws": "AssertionError: wrong"}, "HEAD")
    assert (status, "FAILS: AssertionError: wrong" in out) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["nowhere"], "nowhere"), (["HEAD", "-k", "zzz"], "no case")]
)
def test_a_comparison_that_cannot_be_made_says_why(run_on, capsys, arguments, cause):
    with pytest.raises(SystemExit, match="2"):
        run_on({"draws": 1e-6}, *arguments)
    assert cause in capsys.readouterr().err


def test_a_trend_is_drawn_from_saved_runs(tmp_path):
    pytest.importorskip("matplotlib")
    (folder := tmp_path / ".benchmarks" / "machine").mkdir(parents=True)
    info = {"items": 10, "target": 20, "rival": None}
    for day in 1, 2:
        records = [
            {"group": "draws", "stats": {"min": seconds}, "extra_info": info | {"contender": name}}
            for name, seconds in [("fastcov", 1e-6 * day), ("numpy", 3e-5)]
        ]
        run = {"datetime": f"2027-01-0{day}", "commit_info": {"id": f"{day}" * 40, "dirty": False}}
        (folder / f"{day}.json").write_text(json.dumps(run | {"benchmarks": records}))

    def plot(*arguments):
        command = [sys.executable, SCRIPTS / "plot_trend.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert plot("--out", "trend.svg").returncode == 0
    figure = (tmp_path / "trend.svg").read_text(encoding="utf-8")
    assert all(label in figure for label in ("1111111", "2222222", "numpy ÷ 15.0"))
    assert "not a run saved by pytest-benchmark" in plot("trend.svg").stderr

"""The commands. How files are read is in test_files.py."""

import json
import os
import re
import signal
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.stats
from helpers import random_rows, run_python

import fastcov as fc
from fastcov._kernels.base.blocks import BlockKernel
from fastcov._runtime.threads import thread_count
from fastcov.cli import main
from fastcov.cli import precompile as ahead

VALUES = np.round(random_rows(30, 3), 2)
CLEAN = "a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in VALUES)
SCATTER = fc.Scatter.from_data(VALUES, names=["a", "b", "c"])
WITH_GAP = np.vstack([VALUES, [1, np.nan, 2]])
JEFFREYS = "fit data.csv --prior jeffreys"
WISHART = "sample wishart --df 5 --dim 2 --out draws.npy"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, content=CLEAN):
        (tmp_path / "data.csv").write_text(content)
        return main(command.split()), *capsys.readouterr()

    return run


def parsed(result):
    status, out, err = result
    assert status == 0, err
    return json.loads(out, parse_constant=pytest.fail)


def test_the_module_runs_the_default_fit_without_optional_libraries(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    for library in "pandas", "polars", "openpyxl", "matplotlib", "sklearn":
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    output = run_python("-m", "fastcov", "fit", tmp_path / "data.csv", "--seed", 4, PYTHONPATH=path)
    assert output == fc.fit(SCATTER, rng=4).summary().to_string() + "\n"


def test_json_is_alone_on_standard_output(run):
    result = run(f"{JEFFREYS} --json --level 0.8 --assume-centered", "A title\n" + CLEAN)
    report, posterior = parsed(result), fc.conjugate(VALUES, fc.Jeffreys(), assume_centered=True)
    assert list(report) == ["names", "n", "covariance", "correlation", "partial_correlation", "diagnostics"]
    assert (report["names"], report["n"], report["diagnostics"]["level"]) == (["a", "b", "c"], 30, 0.8)
    for of in "covariance", "correlation", "partial_correlation":
        found = [report[of][key] for key in ("mean", "low", "high")]
        np.testing.assert_allclose(found, [posterior.mean(of), *posterior.interval(0.8, of)], rtol=1e-10)
    assert "skipped line 1" in result[2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--method conjugate", lambda: fc.conjugate(SCATTER, fc.IndependenceJeffreys())),
        (
            "--prior jeffreys --likelihood robust --ordered",
            lambda: fc.fit(SCATTER, fc.Jeffreys(), likelihood="robust", ordered=True, rng=1),
        ),
        ("--likelihood student", lambda: fc.fit(VALUES, likelihood="student", rng=1)),
        ("--factors 1", lambda: fc.fit(SCATTER, fc.FactorShrinkage(1), rng=1)),
        (
            "--prior inverse-wishart --prior-df 7 --prior-scale 2,1,0;1,3,0;0,0,4",
            lambda: fc.fit(SCATTER, fc.InverseWishart(7, [[2, 1, 0], [1, 3, 0], [0, 0, 4]])),
        ),
        ("--prior inverse-wishart", lambda: fc.fit(SCATTER, fc.InverseWishart(5, np.diag(VALUES.var(0))))),
        (
            "--method gibbs --prior-df 3 --prior-scale 1,2,3 --draws 500",
            lambda: fc.gibbs(SCATTER, fc.HuangWand(3, [1, 2, 3]), draws=500, rng=1),
        ),
        (
            "--method importance --prior lkj --eta 2 --prior-scale 3 --draws 5e3",
            lambda: fc.importance(SCATTER, fc.LKJ(2, scipy.stats.lognorm(1, scale=3)), draws=5000, rng=1),
        ),
        (
            "--method empirical-bayes --target identity --prior-df 9",
            lambda: fc.empirical_bayes(SCATTER, target="identity", df=9),
        ),
    ],
)
def test_options_reach_the_method_and_the_prior(run, options, expected):
    report = parsed(run(f"fit data.csv --json --seed 1 {options}"))
    np.testing.assert_allclose(report["covariance"]["mean"], expected().mean(), rtol=1e-9)


def test_missing_cells_are_used_and_keep_the_names(run):
    report = parsed(run(f"{JEFFREYS} --json --seed 1 --na-values lost", CLEAN + "1,lost,2\n"))
    assert (report["names"], report["n"], report["diagnostics"]["n_missing"]) == (["a", "b", "c"], 31, 1)
    np.testing.assert_allclose(report["covariance"]["mean"], fc.fit(WITH_GAP, fc.Jeffreys(), rng=1).mean())


def test_a_code_for_missing_stops_the_run_until_it_is_settled(run):
    content = "a,b\n1.5,2.1\n2.5,1.2\n3.1,-200\n0.4,2.8\n-200,1.7\n2.2,2.0\n"
    command = "fit data.csv --json --method mle"
    assert run(command, content)[:2] == (1, "")
    for option, sds in ("--na-values=-200", [0.859, 0.580]), ("--data-values=-200", [75.263, 75.268]):
        covariance = parsed(run(f"{command} {option}", content))["covariance"]["mean"]
        np.testing.assert_allclose(np.sqrt(np.diag(covariance)), sds, atol=1e-3)


def test_a_value_that_does_not_exist_is_null(run):
    nulls = [[None] * 3] * 3
    estimate = parsed(run("fit data.csv --json --method mle", CLEAN + "1,,2\n"))
    np.testing.assert_allclose(estimate["covariance"]["mean"], fc.mle(WITH_GAP))
    assert estimate["correlation"]["low"] == nulls

    def first(rows):
        return "\n".join(CLEAN.split()[: 1 + rows])

    assert parsed(run("fit data.csv --json --method mle", first(3)))["partial_correlation"]["mean"] == nulls
    heavy_tailed = parsed(run("fit data.csv --json --method conjugate", first(4)))["covariance"]
    assert heavy_tailed["mean"] == nulls
    assert 0 < heavy_tailed["low"][0][0] < heavy_tailed["high"][0][0]
    at_boundary = parsed(run("fit data.csv --json --method empirical-bayes --target sample"))
    assert at_boundary["diagnostics"]["prior_df"] is None
    assert np.less(at_boundary["covariance"]["mean"], at_boundary["covariance"]["high"]).all()


def test_an_unreliable_run_is_one_line(run):
    result = run("fit data.csv --json --method gibbs --draws 8 --seed 1")
    (problem,) = parsed(result)["diagnostics"]["problems"]
    assert result[2] == f"fastcov: warning: {problem}\n"


@pytest.mark.parametrize(
    ("command", "content", "status", "message"),
    [
        ("", CLEAN, 2, "required: COMMAND"),
        ("fit", CLEAN, 2, "required: FILE"),
        ("fit data.csv --prior flat", CLEAN, 2, "invalid choice: 'flat'"),
        ("fit data.csv --level 95", CLEAN, 2, "between 0 and 1"),
        ("fit data.csv --seed -1", CLEAN, 2, "--seed: must be a whole number"),
        ("fit data.csv --eta 2", CLEAN, 2, "--eta does not apply"),
        (f"{JEFFREYS} --method gibbs", CLEAN, 2, "takes --prior huang-wand"),
        (f"{JEFFREYS} --method mle", CLEAN, 2, "takes no --prior"),
        ("fit absent.csv", CLEAN, 1, "absent.csv: No such file"),
        (f"{JEFFREYS} --columns a,z", CLEAN, 1, "no column is named 'z'"),
        (JEFFREYS, CLEAN + "1,oops,2\n", 1, "data.csv: line 32, column 'b' is 'oops'"),
        (JEFFREYS, "a,b\n1.5,2\n2,2\n4,2\n", 1, "('b') of the data is constant"),
        ("fit data.csv --method conjugate", CLEAN + "1,,2\n", 1, "missing in ['b']"),
        ("fit data.csv --prior inverse-wishart --prior-scale 1,2", CLEAN, 1, "3 numbers or a 3 x 3 matrix"),
        (f"{WISHART} --size 1e17", CLEAN, 1, "would take 3,200,000,000,000,000,128 bytes"),
        (f"{WISHART} --size 5 --df 0.5", CLEAN, 1, "df must be"),
        (f"{WISHART} --size 5 --out absent/draws.npy", CLEAN, 1, "absent/draws.npy: No such file"),
        (f"{WISHART} --size 5 --out .", CLEAN, 1, "not a regular file"),
        ("sample posterior data.csv --size 5 --out data.csv", CLEAN, 1, "it is the input"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(run, command, content, status, message):
    found, out, err = run(command, content)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert message in err
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("command", ["", "fit", "sample", "sample posterior", "info", "study"])
def test_help_has_examples(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert f"\n  python -m fastcov {command}" in out


def test_plot_is_written_whole_or_not_at_all(run, tmp_path):
    pytest.importorskip("matplotlib")
    assert run(f"{JEFFREYS} --plot out.png") == (0, f"{fc.fit(SCATTER, fc.Jeffreys()).summary()}\n", "")
    image = (tmp_path / "out.png").read_bytes()
    assert image.startswith(b"\x89PNG")
    assert run(f"{JEFFREYS} --plot out.png", CLEAN + "1,oops,2\n")[0] == 1
    assert run(f"{JEFFREYS} --plot out.doc")[0] == 2
    assert (tmp_path / "out.png").read_bytes() == image
    assert sorted(os.listdir()) == ["data.csv", "out.png"]


def test_plot_without_matplotlib_names_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert 'pip install ".[plot]"' in run(f"{JEFFREYS} --plot out.png")[2]


@pytest.mark.parametrize(
    ("options", "distribution", "cholesky"),
    [
        ("inverse-wishart --scale 4,1.5;1.5,2", fc.InverseWishart(5, [[4, 1.5], [1.5, 2]]), False),
        ("wishart --scale 4,2 --cholesky", fc.Wishart(5, np.diag([4, 2])), True),
        ("wishart --dim 3", fc.Wishart(5, np.eye(3)), False),
    ],
)
def test_sample_writes_the_draws_of_rvs(run, options, distribution, cholesky):
    assert run(f"sample {options} --df 5 --size 100 --seed 3 --out draws.npy") == (0, "", "")
    np.testing.assert_array_equal(np.load("draws.npy"), distribution.rvs(100, rng=3, cholesky=cholesky))


@pytest.mark.parametrize(("name", "prior"), [("jeffreys", fc.Jeffreys()), ("huang-wand", fc.HuangWand())])
def test_sample_draws_from_the_posterior_of_a_file(run, name, prior):
    assert run(f"sample posterior data.csv --prior {name} --size 500 --seed 3 --out draws.npy")[0] == 0
    posterior = fc.fit(SCATTER, prior, rng=(rng := np.random.default_rng(3)))
    np.testing.assert_allclose(np.load("draws.npy"), posterior.rvs(500, rng=rng))


def test_sample_holds_a_fraction_of_its_output(run):
    run(f"{WISHART} --size 1e5")  # loads the kernels
    tracemalloc.start()
    run(f"{WISHART} --size 2e6")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < os.path.getsize("draws.npy") / 2
    os.remove("draws.npy")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sample_leaves_nothing(run, monkeypatch, number):
    def blocks(*_, **__):
        yield np.ones((1, 2, 2))
        assert len(os.listdir()) == 2
        signal.raise_signal(number)

    monkeypatch.setattr(fc.Wishart, "iter_rvs", blocks)
    result = run(f"{WISHART} --size 2")
    assert result == (130, "", "fastcov: interrupted\n")
    assert os.listdir() == ["data.csv"]


def test_info(run):
    status, out, _ = run("info")
    facts = dict(line.partition(" ")[::2] for line in out.splitlines())
    assert (status, facts["fastcov"].strip(), facts["numpy"].strip()) == (0, fc.__version__, np.__version__)
    assert {"features", "threads", "cache", "kernels"} < set(facts)


def test_compiling_ahead_runs_kernels_both_serially_and_on_threads(run, monkeypatch):
    used = set()
    for kind in "serial", "parallel":
        original = getattr(BlockKernel, kind)

        def spy(kernel, kind=kind, original=original):
            used.add((kernel._function.__name__, kind))
            return original.__get__(kernel)

        monkeypatch.setattr(BlockKernel, kind, property(spy))
    chosen = [
        (name, call) for name, call in ahead.calls() if name.endswith("d = 2")
    ]  # all would take minutes
    monkeypatch.setattr(ahead, "calls", lambda: chosen)
    status, _, err = run("info --compile")
    assert (status, err.count("ready")) == (0, len(chosen))
    kinds = ["serial", "parallel"] if thread_count(None) > 1 else ["serial"]
    assert {(name, kind) for name in ("_fill_blocks", "_weigh_blocks") for kind in kinds} <= used


def test_json_has_every_entry_of_a_wide_or_singular_table(run, monkeypatch):
    monkeypatch.setattr("fastcov._methods.fit.MOST_STORED_COLUMNS", 2)
    monkeypatch.setattr("fastcov.posterior.streamed._PAIRS_SHOWN", 1)
    report = parsed(run("fit data.csv --json --seed 1"))
    assert report["correlation"]["high"] == fc.fit(SCATTER, rng=1).interval(of="correlation")[1].tolist()
    with_constant = "a,b,c,k\n" + "".join(f"{a},{b},{c},7\n" for a, b, c in VALUES)
    report = parsed(run("fit data.csv --json --seed 1", with_constant))
    assert report["covariance"]["mean"][3] == [0, 0, 0, 0]
    assert report["partial_correlation"]["mean"][0][1] is None


def penguin_like(n):
    """Larger kinds have smaller b, but within a kind a and b rise together."""
    rng = np.random.default_rng(0)
    kinds, age, copies = rng.integers(3, size=n), rng.normal(size=n).round(2), rng.integers(4, size=n)
    rows = (
        rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n) + np.outer(kinds, [4, -3]) + age[:, None] / 4
    )
    return rows.round(3), kinds, age, copies


@pytest.mark.parametrize(("n", "has_gaps"), [(90, False), (90, True), (6000, False), (6000, True)])
def test_groups_covariates_and_weights(run, n, has_gaps):
    rows, kinds, age, copies = penguin_like(n)
    rows[-5:, 0] = np.nan if has_gaps else rows[-5:, 0]
    labels = np.array(["Adelie", '"Chin, strap"', " NA"])[kinds]
    lines = (
        ",".join(map(str, cells)) for cells in zip(labels, rows[:, 0], age, rows[:, 1], copies, strict=True)
    )
    content = "kind,a,age,b,copies\n" + "\n".join(lines)
    result = run(f"{JEFFREYS} --json --seed 1 --groups kind --covariates age --weights copies", content)
    expected = fc.fit(rows, fc.Jeffreys(), groups=kinds, covariates=age, weights=copies, rng=1)
    assert (parsed(result)["names"], parsed(result)["n"]) == (["a", "b"], copies.sum())
    np.testing.assert_allclose(parsed(result)["covariance"]["mean"], expected.mean(), rtol=1e-5)
    assert result[2] == "fastcov: took 'NA' in column 'kind' as a group of its own\n"
    assert re.search(r"at -0\.\d+ pooled and \+0\.\d+ within.*--groups kind", run(JEFFREYS, content)[2])
    assert (
        f"line {n + 2} has no usable value in column 'kind'"
        in run(f"{JEFFREYS} --groups kind", content + "\n,1,2,3,1")[2]
    )


def test_labels_that_split_nothing_get_no_advice(run):
    content = "kind,a,b,c\n" + "".join(f"k{row % 3},{a},{b},{c}\n" for row, (a, b, c) in enumerate(VALUES))
    assert "--groups" not in run(JEFFREYS, content)[2]


def test_a_covariance_matrix_is_not_taken_for_rows(run):
    matrix = np.cov(VALUES.T)
    content = ",a,b,c\n" + "".join(
        f"{name},{a},{b},{c}\n" for name, (a, b, c) in zip("abc", matrix, strict=True)
    )
    status, _, message = run(JEFFREYS, content)
    assert (status, "--covariance-of" in message) == (1, True)
    report = parsed(run(f"{JEFFREYS} --json --covariance-of 30", content))
    np.testing.assert_allclose(report["covariance"]["mean"], fc.conjugate(VALUES, fc.Jeffreys()).mean())
    assert "--covariance-of" in run(f"{JEFFREYS} --columns c,a", content)[2]
    report = parsed(run(f"{JEFFREYS} --json --covariance-of 30 --columns c,a", content))
    np.testing.assert_allclose(
        report["covariance"]["mean"], fc.conjugate(VALUES[:, [2, 0]], fc.Jeffreys()).mean()
    )


def test_edges_are_those_of_the_library(run):
    edges = fc.conjugate(SCATTER, fc.Jeffreys()).edges(0.2)
    listed = parsed(run(f"{JEFFREYS} --edges 0.2 --json"))["edges"]
    assert [
        ["abc".index(each[end]) for end in ("source", "target")] for each in listed
    ] == edges.pairs.tolist()
    assert len(edges)
    assert edges.to_string() in run(f"{JEFFREYS} --edges 0.2")[1]
    assert run("fit data.csv --method mle --edges")[0] == 2

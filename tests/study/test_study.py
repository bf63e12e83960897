"""The study, against closed forms. Random results are held to multiples of their standard errors."""

import ast
import contextlib
import io
import itertools
import json
import math
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

import fastcov as fc
from fastcov import study

pytest.importorskip("matplotlib")
pytest.importorskip("sklearn")

from fastcov.study import design, figures, findings, methods, misprints, monte_carlo, risk
from fastcov.study.design import CLASSROOM, PRIORS, SAMPLE_SIZES, Scenario, only, select

SEED, REPLICATES = 7, 200
SIGMAS = 4
expect_failed_runs = pytest.mark.filterwarnings("ignore::fastcov.UnreliableRunWarning")


def run(out, seed, replicates):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        study.run(out, seed, replicates=replicates)
    results = json.loads((out / "results.json").read_text(), parse_constant=pytest.fail)
    return SimpleNamespace(out=out, stdout=stdout.getvalue(), stderr=stderr.getvalue(), results=results)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(tmp_path_factory.mktemp("study") / "new" / "folder", SEED, REPLICATES)


@pytest.fixture(scope="module")
def results(finished):
    return finished.results


def near(expected, error, rounding=0.0):
    return pytest.approx(expected, abs=SIGMAS * error + rounding)


def stein_risk_of_mle(n, d):
    return sum(math.log(n / 2) - special.digamma((n - i) / 2) for i in range(d))


def test_risk_of_the_mle(results):
    assert [stein_risk_of_mle(n, 2) for n in SAMPLE_SIZES] == pytest.approx(
        [0.323887, 0.0302187, 0.00300217], rel=2e-6
    )
    for row in select(results["risk"], method="MLE"):
        n, d, truth = row["n"], row["d"], Scenario(row["family"], row["d"], row["n"]).truth
        assert row["stein"] == (None if n < d else near(stein_risk_of_mle(n, d), row["stein_se"]))
        assert row["frobenius"] == near((np.trace(truth) ** 2 + (truth**2).sum()) / n, row["frobenius_se"])


def test_stein_loss_and_its_standard_error_on_many_data_sets():
    data = CLASSROOM[10].simulate(100_000, np.random.default_rng(0))
    losses = risk.stein_loss(fc.mle(data, assume_centered=True), np.diag([1.0, 2.0]))
    mean, error = design.mean_and_error("loss", losses).values()
    assert mean == near(0.323887, error)
    assert error == pytest.approx(losses.reshape(1000, 100).mean(1).std() / 1000**0.5, rel=SIGMAS / 2000**0.5)


def test_prior_b_is_unbiased_but_a_has_more_ess_and_evidence(results):
    for n in SAMPLE_SIZES:
        a, b = (only(results["priors"], n=n, prior=name) for name in "ab")
        assert 2 < a["ess_fraction"] / b["ess_fraction"] < 3
        assert 2 < math.exp(a["log_evidence"] - b["log_evidence"]) < 3
        for name, row, bias in ("a", a, 2 / (n + 2)), ("b", b, 0):
            simulated = only(results["risk"], family="classroom", n=n, method=f"Conjugate ({name})")
            assert row["bias_11"] == pytest.approx(bias, abs=1e-12)
            assert simulated["mean_11"] == near(1 + bias, simulated["mean_11_se"])


def test_limiting_ess(results):
    limits = [row["ess_fraction"] for row in select(results["priors"], prior="a")]
    assert limits == [near(0.25, 0, 0.006), near(0.014, 0, 0.0005), near(0.0005, 0, 0.00005)]
    # This figure is for the prior whose mean is the truth, which extends (b) and not (a).
    data = Scenario("independent", 5, 100).typical_data()
    limit = monte_carlo.limiting_ess_fraction(data, fc.InverseWishart(8, data.matrix / 50))
    assert limit == near(4e-13, 0, 0.5e-13)


def test_ess_collapses_for_the_prior_only(results):
    for row in results["ess_collapse"]:
        expected = row["limit"] * monte_carlo.COLLAPSE_DRAWS
        if expected > 100:  # the ESS varies about as a count does
            assert row["prior"] == pytest.approx(row["limit"], rel=SIGMAS / math.sqrt(expected))
        assert row["prior_unreliable"] or expected > 50
        assert row["adaptive"] > 0.9


@expect_failed_runs
def test_monte_carlo_error_and_ess_over_repeated_runs():
    predictions = {}
    for row in select(monte_carlo.error_rows(SEED, 50), m=100_000):
        data, prior = CLASSROOM[row["n"]].typical_data(), PRIORS[row["prior"]]
        # The delta method: squared weights turn the prior into the posterior of the data taken twice.
        once, twice = fc.conjugate(data, prior), fc.conjugate(data + data, prior)
        fraction = monte_carlo.limiting_ess_fraction(data, prior)
        spread = np.hypot(twice.std(), twice.mean() - once.mean()) / once.mean()[0, 0]
        predictions[row["prior"], row["n"]] = predicted = spread[0, 0] / math.sqrt(fraction * row["m"])
        assert row["rmse"] == near(predicted, row["rmse_se"])
        # A ratio of sums is biased, by about one draw.
        assert row["ess_fraction"] == near(fraction, row["ess_fraction_se"], 1 / row["m"])
    assert [round(100 * predictions["a", n], 1) for n in SAMPLE_SIZES] == [0.2, 0.3, 0.5]


def test_monte_carlo_table_is_whole_and_marks_failed_runs(finished):
    rows = finished.results["monte_carlo"]
    cells = [(row["n"], row["prior"], row["m"]) for row in rows]
    assert cells == list(itertools.product((10, 100, 1000), "ab", (1000, 10_000, 100_000)))
    for row in rows:
        assert (
            row["exact"]
            == only(finished.results["estimates"], n=row["n"], method=f"Conjugate ({row['prior']})")[
                "estimate"
            ]
        )
        if not row["unreliable"]:
            assert (np.abs(np.subtract(row["estimate"], row["exact"])) < SIGMAS * np.array(row["mcse"])).all()
        assert row["unreliable"] or row["ess"] >= 100
        mark = " !" if row["unreliable"] else ""
        assert re.search(rf"\| {row['n']} +\| {row['prior']} +\| {row['m']}{mark} +\| \S+, ", finished.stdout)
    assert {row["unreliable"] for row in rows} == {False, True}


@pytest.mark.parametrize("n", SAMPLE_SIZES)
def test_estimates_of_one_data_set(results, n):
    rows = design.observed_rows(SEED, n)
    scatter = rows.T @ rows
    expected = {
        "MLE": scatter / n,
        "Conjugate (a)": (scatter + np.diag([4, 5])) / (n + 2),
        "Conjugate (b)": (scatter + np.diag([2, 4])) / (n + 2),
        "Conjugate (a), MAP": (scatter + np.diag([4, 5])) / (n + 8),
        "Jeffreys": scatter / (n - 2),
        "Independence Jeffreys": scatter / (n - 3),
        "EB sample, best nu": scatter / n,
        "EB sample, nu=5": scatter / n * (n + 5) / (n + 2),
    }
    for method, matrix in expected.items():
        assert only(results["estimates"], n=n, method=method)["estimate"] == pytest.approx(
            matrix.flat[[0, 1, 3]]
        )
    ends = only(results["estimates"], n=n, method="EB sample, best nu")["interval_11"]
    assert stats.chi2.sf(scatter[0, 0] / np.array(ends), n) == near([0.025, 0.975], 0.0025)
    for df in 2, 5:
        row = only(results["gibbs"], n=n, nu=df)
        assert row["estimate"][0] == near(row["long_run"][0], row["mcse"][0])
        assert row["estimate"][1] == pytest.approx(scatter[0, 1] / (n + df - 2))


def test_coverage_where_it_is_exactly_95_percent(results):
    # Under the Jeffreys prior at d = 2, S_11 / Sigma_11 is chi-square on n both before and after the data.
    rows = select(results["risk"], d=2, method="Jeffreys")
    coverage = np.mean([row["coverage_11"] for row in rows])
    assert coverage == near(0.95, math.sqrt(0.95 * 0.05 / (len(rows) * REPLICATES)))


def test_empirical_bayes_covers_independent_columns(results):
    rows = select(results["risk"], family="classroom", method="EB diagonal")
    assert np.mean([row["coverage_11"] for row in rows]) == near(
        0.95, math.sqrt(0.95 * 0.05 / 3 / REPLICATES)
    )
    assert min(row["coverage_12"] for row in rows) > 0.9


@pytest.mark.parametrize("name", ["EB identity", methods.HUANG_WAND])
def test_intervals_from_draws_agree_with_the_library(name):
    scenario, rng, copies = Scenario("correlated", 5, 15), np.random.default_rng(0), 50
    rows = scenario.simulate(1, rng)
    ends = methods.methods_for(scenario)[name](rows.repeat(copies, 0), rng).ends
    if name == "EB identity":
        post = fc.empirical_bayes(rows[0], target="identity", assume_centered=True)
    else:
        post = fc.gibbs(rows[0], draws=50_000, assume_centered=True, rng=rng)
    errors = ends.mean(0) - np.array(post.interval())[:, 0, :2]
    assert (np.abs(errors) < SIGMAS * ends.std(0) * math.sqrt(1 / copies + 1 / 200)).all()


@expect_failed_runs
def test_slices_of_replicates_are_all_counted(monkeypatch):
    scenario = Scenario("correlated", 2, 15)
    monkeypatch.setitem(methods._ONE_IN, "Jeffreys", {2: 2})
    whole = only(risk.risk_rows(scenario, SEED, 29), method="Jeffreys")
    monkeypatch.setattr(risk, "_REPLICATES_IN_SLICE", 12)
    rows = risk.risk_rows(scenario, SEED, 29)
    sliced = only(rows, method="Jeffreys")
    assert (sliced["replicates"], only(rows, method="MLE")["replicates"]) == (14, 29)
    assert (sliced["stein"], sliced["stein_se"]) == pytest.approx((whole["stein"], whole["stein_se"]))


def test_factor_shrinkage_is_the_default_of_fit(results):
    rows = design.observed_rows(SEED, 10)
    post = fc.fit(
        rows[None], likelihood="gaussian", assume_centered=True, rng=design.stream(SEED, methods.FACTOR, 10)
    )
    mean, stein = (
        only(results["estimates"], n=10, method=name) for name in (methods.FACTOR, methods.FACTOR_STEIN)
    )
    assert mean["estimate"] == pytest.approx(post.mean().flat[[0, 1, 3]])
    assert mean["interval_11"] == pytest.approx([end[0, 0, 0] for end in post.interval()], rel=0.02)
    assert stein["estimate"] == pytest.approx(np.linalg.inv(post.mean("precision")).flat[[0, 1, 3]])


def test_a_method_with_fewer_replicates_is_paired_and_says_so(finished):
    rows, scenario = finished.results["risk"], Scenario("correlated", 10, 15)
    assert {row["replicates"] for row in select(rows, d=2) if "Factor" not in row["method"]} == {REPLICATES}
    assert len(select(rows, method=methods.FACTOR)) == len(select(rows, method="MLE"))
    row = only(rows, method=methods.FACTOR, **scenario._asdict())
    assert 2 <= row["replicates"] < REPLICATES
    assert re.search(rf"\| {re.escape(methods.FACTOR)} +\| {row['replicates']} ", finished.stdout)
    data = scenario.simulate(row["replicates"], design.stream(SEED, "replicates", *scenario))
    rival = methods.methods_for(scenario)["Ledoit-Wolf"](data, None).matrices
    assert row["stein_ratio"] == pytest.approx(row["stein"] / risk.stein_loss(rival, scenario.truth).mean())


def test_standard_errors_of_ratios_and_shares():
    bottom, extra = np.random.default_rng(0).gamma(3, size=(2, 1000, 100))
    rows = [risk.ratio_and_error("r", *pair) for pair in zip(bottom + extra, bottom, strict=True)]
    ratios, errors = np.array([[row["r"], row["r_se"]] for row in rows]).T
    assert errors.mean() == pytest.approx(ratios.std(), rel=SIGMAS / 2000**0.5)
    assert risk.share_and_error("p", np.ones(50, bool)) == {"p": 1, "p_se": near(0.026, 0, 0.001)}
    assert risk.share_and_error("p", np.arange(10_000) < 9000)["p_se"] == pytest.approx(0.003, rel=0.01)


def test_misprinted_shape(results):
    stated = {10: (37, 1.57, 0.005), 100: (35, 1.04, 0.005), 1000: (36, 1.004, 0.0005)}
    for n, (printed, right, rounding) in stated.items():
        wide, narrow = (only(results["misprinted_shape"], A=scale, n=n) for scale in (25, 0.05))
        assert wide["printed"] == near(printed, wide["printed_se"], 0.5)
        assert wide["right"] == near(right, wide["right_se"], rounding)
        assert narrow["printed"] == pytest.approx(narrow["right"], rel=0.01)


def test_the_studys_sampler_is_right_with_the_right_shape(results):
    means = misprints.gibbs_chain_means(CLASSROOM[10].typical_data(), 25, 2, np.random.default_rng(0))
    mean, error = design.mean_and_error("mean", means).values()
    library = only(results["misprinted_shape"], A=25, n=10)
    assert mean == near(library["right"], math.hypot(error, library["right_se"]))


@pytest.mark.parametrize("n", SAMPLE_SIZES)
def test_misprinted_objective(results, n):
    row = only(results["misprinted_objective"], n=n)
    assert (row["printed_nu"], row["printed_ratio"]) == pytest.approx((1, (n + 1) / (n - 2)), rel=1e-5)
    assert (row["right_nu"], row["right_ratio"]) == (None, pytest.approx(1))
    dfs, data = np.array([1.5, 5, 300]), design.observed_data(SEED, n)
    evidence = [fc.empirical_bayes(data, target="sample", df=df).log_evidence for df in dfs]
    assert np.diff(misprints.printed_objective(dfs, n)) == pytest.approx(-np.diff(evidence))


def test_one_parameter(results):
    beta, normal = (
        [row[key] for key in ("mle", "mode", "mean", "evidence")] for row in results["one_parameter"]
    )
    assert beta == pytest.approx([0.2, 1 / 13, 2 / 15, 0.247252747])
    assert normal == pytest.approx([0.2, 0.131, 0.149915, 0.310272], abs=2e-6)


def test_findings_follow_the_numbers(results):
    rows = [row | {"stein_gap": 1, "stein_gap_se": 0.1} for row in results["risk"]]
    only(rows, family="classroom", n=10, method="Jeffreys").update(
        stein=0.0123, stein_se=0.001, stein_ratio=0.05
    )
    only(rows, family="classroom", n=10, method="MLE").update(stein_gap=0.15)
    sentence = findings.best_at_two_columns(results | {"risk": rows})[0]
    assert "Lowest Stein risk: Jeffreys, 0.0123 (0.0010), tied with MLE." in sentence


def test_report_figures_and_progress(finished):
    report = (finished.out / "report.md").read_text()
    images = re.findall(r"^!\[.+\]\((.+)\)$", report, re.MULTILINE)
    assert sorted(images) == sorted(path.name for path in finished.out.glob("*.png"))
    assert len(images) == len(figures.FIGURES)
    assert re.sub(r"\n!\[.+\n", "", report) == finished.stdout
    assert f"--seed {SEED} --replicates {REPLICATES}" in report
    assert not re.search(r"\b(nan|None)\b", report)
    assert "risk 11 of 11" in finished.stderr


def test_risk_figure_shows_the_results(results):
    ax = figures.FIGURES["risk"](results, SEED).axes[1]
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    ours, theirs = (
        np.array([row["stein"] for row in select(results["risk"], family="correlated", method=method)])
        for method in ("EB diagonal", "Ledoit-Wolf")
    )
    assert drawn["Empirical Bayes, diagonal"] == pytest.approx(ours / theirs)
    for method in methods.FACTOR, methods.FACTOR_STEIN:
        rows = select(results["risk"], family="correlated", method=method)
        assert drawn[method] == pytest.approx([row["stein_ratio"] for row in rows])


def test_a_seed_fixes_every_file(finished, tmp_path):
    first, second = (run(tmp_path / name, SEED + 1, 2) for name in "ab")
    files = [{path.name: path.read_bytes() for path in each.out.iterdir()} for each in (first, second)]
    assert files[0] == files[1]
    for table in "estimates", "monte_carlo", "gibbs", "ess_collapse", "misprinted_shape":
        assert first.results[table] != finished.results[table]


@pytest.mark.parametrize("module", ["matplotlib", "sklearn"])
def test_a_missing_library_fails_at_once(module, monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[study\]"'):
        study.run(tmp_path / "out", SEED)
    assert not (tmp_path / "out").exists()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["file", "file/out", "folder"])
def test_an_unwritable_folder_fails_at_once(name, tmp_path, capsys):
    (tmp_path / "file").touch()
    (tmp_path / "folder" / "report.md").mkdir(parents=True)
    with pytest.raises(OSError, match="cannot write the study to"):
        study.run(tmp_path / name, SEED)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("seed", "replicates", "error", "message"),
    [(-1, 10, ValueError, "seed"), (1.5, 10, TypeError, "seed"), (1, 1, ValueError, "replicates")],
)
def test_bad_arguments(seed, replicates, error, message, tmp_path):
    with pytest.raises(error, match=message):
        study.run(tmp_path, seed, replicates=replicates)


def test_the_study_uses_the_public_api_alone():
    for path in Path(study.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match("_(?!_|asdict|replace)", node.attr):
                assert ast.unparse(node.value) == "self", f"{path.name}: {ast.unparse(node)}"
            if isinstance(node, ast.ImportFrom | ast.Import) and getattr(node, "module", "") != "_extras":
                assert not re.search(r"from \.\.|[ .]_", ast.unparse(node)), (
                    f"{path.name}: {ast.unparse(node)}"
                )

"""Run every benchmark, and rewrite the figures in docs/benchmarks.md, docs/performance.md and the README.

    python benchmarks/report.py           # about twenty minutes; needs NumPyro
    python benchmarks/report.py --readme  # only the README's table, in about a minute
    python benchmarks/report.py --monte-carlo  # only that table of docs/performance.md, likewise

It should have the machine to itself. Each figure stands between two comments, such as <!-- speed --> and
<!-- /speed -->; the text around them is edited by hand.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from llvmlite import binding
from matplotlib.figure import Figure
from results import (
    MONTE_CARLO,
    NUMBA,
    ONE_THREAD,
    PRANGE,
    README_ERROR_ROWS,
    README_ROWS,
    THREADS,
    THREADS_NOTE,
    duration,
    results_of,
    speed_table,
    table,
    target_text,
    times,
)

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
LIBRARIES = ["numpy", "scipy", "numba", "scikit-learn", "numpyro"]
CHARTED = ["draws", "weighted Monte Carlo", "Gibbs sweeps", "logpdf"]


def run_suite(*options, **environment):
    """The records of pytest-benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "run.json")
        command = [sys.executable, "-m", "pytest", HERE, "-q", f"--benchmark-json={saved}", *options]
        subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)
        return json.loads(saved.read_bytes())


def printed_by(script):
    return subprocess.check_output([sys.executable, HERE / script], text=True).strip()


def hardware(run):
    processor, features = run["machine_info"]["cpu"], binding.get_host_cpu_features()
    vectors = "AVX-512" if features.get("avx512f") else "AVX2" if features.get("avx2") else "no AVX2"
    installed = (name for name in LIBRARIES if name != "numpyro" or importlib.util.find_spec(name))
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in installed)
    return (
        f"Measured on {processor.get('brand_raw')} ({binding.get_host_cpu_name()}, {vectors}, "
        f"{processor['count']} cores), with Python {platform.python_version()}, {versions}."
    )


def avx2_table(native, narrow):
    if not narrow:
        return "The processor above has no AVX-512 to switch off."
    rows = (
        (
            name,
            duration(result.seconds),
            times(result.seconds / native[name].seconds),
            f"{result.peer} {times(result.ratio)}",
        )
        for name, result in narrow.items()
    )
    return table(("Work", "AVX2 only", "Over the time above", "Peer"), rows) + f"\n\n{THREADS_NOTE}"


def memory_table(results):
    """For the largest job of each kind that holds a megabyte."""
    peaks = {name: result.info["peak_bytes"] for name, result in results.items()}
    largest = {results[name].info["work"]: name for name in sorted(peaks, key=peaks.get)}
    chosen = (name for name in peaks if name in largest.values() and peaks[name] > 1e6)
    return table(("Work", "Peak"), ((name, f"{peaks[name] / 1e6:,.0f} MB") for name in chosen))


def monte_carlo_table(run, results):
    rows = (
        (name, duration(each.seconds), f"{each.peer} {times(each.ratio)}", target_text(each))
        for name, each in results.items()
        if name.startswith(MONTE_CARLO)
    )
    return f"{table(('Work', 'fastcov', 'Peer', 'Target'), rows)}\n\n{hardware(run)}"


def readme_table(run, results):
    def row(name):
        result = results[name]
        ours = map(duration, (result.seconds, result.times[ONE_THREAD]))
        library = min(ratio for peer, ratio in result.ratios.items() if peer in ("numpy", "scipy"))
        return README_ROWS[name], *ours, *map(times, (library, result.ratios[NUMBA], result.ratios[PRANGE]))

    ours = f"fastcov, {THREADS} threads", "fastcov, 1 thread"
    library = f"Best of NumPy and SciPy, 1 thread (BLAS {THREADS})"
    header = "Work", *ours, library, "`@njit` loop, 1 thread", f"`prange` loop, {THREADS} threads"
    to_an_error = (
        (label, duration(results[name].seconds), times(results[name].ratio))
        for name, label in README_ERROR_ROWS.items()
    )
    work = "Posterior mean under LKJ, to a relative error of 1e-5"
    error_header = work, f"On Sobol points, {THREADS} threads", "On our independent draws"
    return f"{table(header, map(row, README_ROWS))}\n\n{table(error_header, to_an_error)}\n\n{hardware(run)}"


def draw_chart(native, narrow, path):
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, work in zip(figure.subplots(1, len(CHARTED), sharey=True), CHARTED, strict=True):
        for results, style, label in (native, "o-", "this processor"), (narrow, "s--", "AVX2 only"):
            # Later rows are the longer runs of the same d.
            points = {r.info["d"]: r.ratio for r in results.values() if r.info["work"] == work}
            if points:
                axes.loglog(points.keys(), points.values(), style, label=label, markersize=4)
        axes.axhline(1, color="grey", linewidth=1)
        axes.set(title=work[0].upper() + work[1:].replace("ogpdf", "og density"), xlabel="Columns, d")
        axes.set_xticks(ticks := [d for d in (2, 5, 10, 30, 100, 500) if d < axes.get_xlim()[1]], ticks)
        axes.yaxis.set_major_formatter("{x:g}×")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_yticks([1, 2, 5, 10, 20, 50])
    figure.supxlabel(f"fastcov on {THREADS} threads; NumPy and SciPy on 1 (BLAS {THREADS})", size="small")
    figure.axes[0].set_ylabel("Times faster than the fastest library")
    if narrow:
        figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def fill(page, **figures):
    text = page.read_text(encoding="utf-8")
    for name, figure in figures.items():
        before, _, after = re.split(rf"<!-- /?{name} -->", text)
        text = f"{before}<!-- {name} -->\n\n{figure}\n\n<!-- /{name} -->{after}"
    page.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--readme", action="store_true", help="measure and rewrite only the README's table")
    parser.add_argument("--monte-carlo", action="store_true", help="only the Monte Carlo table")
    full, page = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "performance.md"
    if (arguments := parser.parse_args()).monte_carlo:
        run = run_suite("-m", "monte_carlo")
        fill(page, monte_carlo=monte_carlo_table(run, results_of(run["benchmarks"])))
        return
    if arguments.readme:
        runs = [run_suite("-m", "readme") for _ in range(3)]
        records = (record for run in runs for record in run["benchmarks"])
        fill(ROOT / "README.md", speed=readme_table(runs[0], results_of(records)))
        return
    if not importlib.util.find_spec("numpyro"):
        sys.exit("error: the report needs NumPyro: python -m pip install numpyro")
    # A shared machine has slow spells that outlast a case, so each gets a second pass, minutes later.
    run, again = run_suite(), run_suite("-k", "not numpyro")
    native, narrow = results_of(run["benchmarks"] + again["benchmarks"]), {}
    if binding.get_host_cpu_features().get("avx512f"):
        narrow = results_of(r for _ in range(2) for r in run_suite("-m", "headline", **AVX2)["benchmarks"])
    others = (result for name, result in native.items() if not name.startswith(MONTE_CARLO))
    fill(full, hardware=hardware(run), speed=speed_table(others), avx2=avx2_table(native, narrow))
    fill(
        page, hardware=hardware(run), memory=memory_table(native), monte_carlo=monte_carlo_table(run, native)
    )
    fill(ROOT / "README.md", speed=readme_table(run, native))
    draw_chart(native, narrow, ROOT / "docs" / "images" / "speed.png")
    fill(page, nuts=printed_by("versus_nuts.py"))
    fill(page, latency=printed_by("latency.py"))


if __name__ == "__main__":
    main()

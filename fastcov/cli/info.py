"""The `info` command."""

import argparse
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from .. import __version__, _kernels
from .._kernels.compilation import cpu_features
from .._kernels.draws import draw_kernel
from .._runtime.threads import thread_count
from .ahead import compile_everything
from .output import show

_CORE = ["numpy", "scipy", "numba", "llvmlite"]
_OPTIONAL = ["matplotlib", "pandas", "pyarrow", "openpyxl", "scikit-learn", "dask"]
_VECTOR_FEATURES = ("sse4", "avx", "fma", "neon", "sve", "vsx")


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "info",
        help="print versions, CPU features, threads and the state of the cache",
        description="Print versions, CPU features, threads and the state of the cache of compiled kernels.",
        epilog="example:\n  python -m fastcov info --compile",
    )
    parser.set_defaults(run=_run)
    parser.add_argument("--compile", action="store_true", help="first compile every kernel; it is slow")


def _run(arguments: argparse.Namespace) -> None:
    dispatcher: Any = draw_kernel(2).serial
    folder = dispatcher.stats.cache_path
    if arguments.compile:
        if folder is None:
            raise RuntimeError("there is no writable cache folder to compile into; set NUMBA_CACHE_DIR")
        compile_everything()
    facts = {
        "fastcov": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _version(name) for name in _CORE + _OPTIONAL},
        "cpu": numba.config.CPU_NAME or binding.get_host_cpu_name(),
        "features": " ".join(sorted(name for name in cpu_features() if name.startswith(_VECTOR_FEATURES))),
        "threads": f"{thread_count(None)} of {os.cpu_count()} cores; NUMBA_NUM_THREADS sets it",
        "cache": folder or "none, so each process compiles anew; set NUMBA_CACHE_DIR to a writable folder",
        "kernels": _cache_contents(Path(folder)) if folder else "0",
    }
    show("\n".join(f"{name:<14}{value}" for name, value in facts.items()))


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _cache_contents(folder: Path) -> str:
    """A change to any kernel's source makes all the earlier ones stale."""
    changed = max(path.stat().st_mtime for path in Path(_kernels.__file__).parent.rglob("*.py"))
    files = [path.stat() for path in folder.glob("*.nbc")]
    stale = sum(file.st_mtime < changed for file in files)
    megabytes = sum(file.st_size for file in files) / 1e6
    return f"{len(files) - stale} compiled, and {stale} older than their source; {megabytes:.1f} MB"

"""The `info` command."""

import argparse
import importlib.metadata
import math
import os
import platform
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from .. import __version__
from .._kernels.base.cache import BITCODE_SUFFIX, SUFFIX, cache_folders
from .._kernels.base.compilation import build_digest, cpu_features
from .._runtime.machine import cores, cpu_quota, memory_bytes
from .._runtime.memory import size_text
from .output import show
from .precompile import compile_everything

_CORE = ["numpy", "scipy", "numba", "llvmlite", "narwhals", "pyarrow", "threadpoolctl"]
_OPTIONAL = ["matplotlib", "pandas", "openpyxl", "scikit-learn", "dask"]
_NO_CACHE = "no writable folder, so other kernels compile in each process; set NUMBA_CACHE_DIR"
_VECTOR_FEATURES = ("sse4", "avx", "fma", "neon", "sve", "vsx")


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "info",
        help="print versions, CPU features, threads, memory and the state of the cache",
        description="Print versions, CPU features, threads, memory and the state of the kernels' cache.",
        epilog="example:\n  python -m fastcov info --compile",
    )
    parser.set_defaults(run=_run)
    parser.add_argument("--compile", action="store_true", help="first compile every kernel; it is slow")


def _run(arguments: argparse.Namespace) -> None:
    readable, writable = cache_folders()
    if arguments.compile:
        if writable is None:
            raise RuntimeError("there is no writable cache folder to compile into; set NUMBA_CACHE_DIR")
        compile_everything()
    quota = f", under a quota of {cpu_quota():g}" if cpu_quota() < math.inf else ""
    facts = {
        "fastcov": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _version(name) for name in _CORE + _OPTIONAL},
        "cpu": numba.config.CPU_NAME or binding.get_host_cpu_name(),
        "features": " ".join(sorted(name for name in cpu_features() if name.startswith(_VECTOR_FEATURES))),
        "threads": f"{cores()} of {os.cpu_count()} cores{quota}; NUMBA_NUM_THREADS caps it",
        "memory": size_text(memory_bytes()) if memory_bytes() < math.inf else "not known",
        "cache": writable or _NO_CACHE,
        "kernels": _cache_contents(readable),
    }
    show("\n".join(f"{name:<14}{value}" for name, value in facts.items()))


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _cache_contents(folders: list[Path]) -> str:
    files = [path for folder in folders for path in folder.glob(f"*{SUFFIX}")]
    current = sum(build_digest() in path.name for path in files)
    callees = [path for folder in folders for path in folder.glob(f"*{BITCODE_SUFFIX}")]
    megabytes = sum(path.stat().st_size for path in files + callees) / 1e6
    return (
        f"{current} compiled, and {len(files) - current} for another version or processor; {megabytes:.1f} MB"
    )

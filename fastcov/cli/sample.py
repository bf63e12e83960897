"""The `sample` command."""

import argparse
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import ExactPosterior, InverseWishart, Wishart
from . import model, reading, values
from .output import UsageError, say, whole_file

_FLOATS_IN_BLOCK = 2**20
_HEADER_BYTES = 128
_EXAMPLES = """examples:
  python -m fastcov sample inverse-wishart --df 5 --scale '4,1.5;1.5,2' --size 1e6 --out draws.npy
  python -m fastcov sample wishart --df 12 --dim 10 --size 1000 --seed 1 --out draws.npy
  python -m fastcov sample posterior data.csv --prior jeffreys --size 1e5 --out draws.npy"""


def add_to(commands: Any) -> None:
    kinds = commands.add_parser(
        "sample",
        help="write random covariance matrices to a .npy file",
        description="Write an array of shape (size, d, d), in bounded memory.",
        epilog=_EXAMPLES,
    ).add_subparsers(required=True, metavar="KIND")

    def add_kind(name: str, description: str) -> argparse.ArgumentParser:
        parser = kinds.add_parser(name, help=description, epilog=_EXAMPLES)
        parser.add_argument("--size", type=values.count, required=True, metavar="N", help="how many draws")
        parser.add_argument("--out", type=Path, required=True, metavar="FILE.npy")
        return parser

    for name, family in ("wishart", Wishart), ("inverse-wishart", InverseWishart):
        parser = add_kind(name, f"from {family.__name__}(df, scale)")
        parser.set_defaults(run=_from_distribution, family=family)
        parser.add_argument("--df", type=float, required=True, help="any number above d - 1")
        parser.add_argument(
            "--scale",
            type=values.numbers,
            help="a matrix such as '4,1.5;1.5,2', its diagonal, or a .npy file (default: the identity)",
        )
        parser.add_argument("--dim", type=values.count, metavar="D", help="d, if --scale does not show it")
        parser.add_argument("--cholesky", action="store_true", help="write lower Cholesky factors")
        parser.add_argument("--seed", type=values.count, metavar="N", help="for a repeatable result")

    parser = add_kind("posterior", "from the posterior of a table")
    parser.set_defaults(run=_from_posterior)
    reading.add_options(parser)
    model.add_options(parser)


def _from_distribution(arguments: argparse.Namespace) -> None:
    if arguments.scale is None and arguments.dim is None:
        raise UsageError("give --scale, or --dim for the identity")
    scale = np.array(1.0) if arguments.scale is None else arguments.scale
    distribution = arguments.family(arguments.df, values.as_matrix(scale, arguments.dim, "--scale"))
    with whole_file(arguments.out, None) as file:
        _check_room(arguments.out, arguments.size, distribution.dim)
        blocks = distribution.iter_rvs(arguments.size, rng=arguments.seed, cholesky=arguments.cholesky)
        _write(file, arguments.size, distribution.dim, blocks)


def _from_posterior(arguments: argparse.Namespace) -> None:
    model.check_options(arguments)
    if arguments.method == "mle":
        raise UsageError("--method mle has no posterior to draw from")
    size, rng = arguments.size, np.random.default_rng(arguments.seed)
    with whole_file(arguments.out, arguments.file) as file:
        data, _ = read = reading.read(arguments)
        d = data.dim
        _check_room(arguments.out, size, d)
        posterior = model.posterior(read, arguments, rng)
        if type(posterior) is ExactPosterior:
            blocks = posterior.distribution.iter_rvs(size, rng=rng)
        else:
            if not isinstance(posterior, ExactPosterior):
                say("the draws are resampled from a Monte Carlo run, so they may repeat")
            step = max(1, _FLOATS_IN_BLOCK // d**2)
            blocks = (posterior.rvs(min(step, size - start), rng=rng) for start in range(0, size, step))
        _write(file, size, d, blocks)
    say(f"the rows and columns of each draw are {data.names}")


def _check_room(path: Path, size: int, d: int) -> None:
    needed, free = _HEADER_BYTES + 8 * size * d * d, shutil.disk_usage(path.resolve().parent).free
    if needed > free:
        raise ValueError(f"{path} would take {needed:,} bytes, but its disk has {free:,} free; lower --size")


def _write(file: BinaryIO, size: int, d: int, blocks: Iterable[np.ndarray]) -> None:
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (size, d, d)}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(block.data)

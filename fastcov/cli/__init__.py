"""The command line: ``python -m fastcov``."""

import argparse
import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from .. import __version__
from . import fit, info, sample, study
from .output import UsageError, say


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 for a failure, 2 for bad options, or 130 if it was interrupted."""
    try:
        with warnings.catch_warnings(action="default", category=UserWarning), _termination_as_interrupt():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            arguments = _parser().parse_args(argv)
            arguments.run(arguments)
            sys.stdout.flush()
    except SystemExit as stop:  # after --help or --version
        return int(stop.code or 0)
    except BrokenPipeError:  # as when piped into `head`; Python would fail again in its last flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except Exception as error:
        say(f"error: {_describe(error)}")
        return 2 if isinstance(error, UsageError) else 1
    return 0


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter  # keeps each example on its own line
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "python -m fastcov",
        description="Bayesian estimation of a covariance matrix.",
        epilog="example:\n  python -m fastcov fit data.csv --plot correlations.png",
    )
    parser.add_argument("--version", action="version", version=f"fastcov {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in fit, sample, info, study:
        command.add_to(commands)
    return parser


@contextlib.contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """So that `kill` and `timeout` remove unfinished output, as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    is_expected = isinstance(error, ValueError | TypeError | ImportError | RuntimeError | OSError)
    return str(error) if is_expected else f"{type(error).__name__}: {error}"

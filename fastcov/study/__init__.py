"""A simulation study that compares the six methods, written on fastcov's public API alone."""

import json
import numbers
import tempfile
from pathlib import Path

from .._extras import require
from .design import DEFAULT_REPLICATES, DEFAULT_SEED

__all__ = ["DEFAULT_REPLICATES", "DEFAULT_SEED", "run"]

_REPORT, _NUMBERS = "report.md", "results.json"


def run(out: Path, seed: int, *, replicates: int = DEFAULT_REPLICATES) -> None:
    """Run the study, print its tables, and write report.md, its figures and results.json.

    Progress goes to standard error.

    Parameters
    ----------
    out : Path
        The folder to write in. It is created if need be, and an earlier report there is replaced.
    seed : int
        Non-negative. One seed gives the same files on one machine and version.
    replicates : int
        The number of simulated data sets behind each risk and coverage; at least 2. The slowest methods
        get a fixed share of them, which the tables give.

    Raises
    ------
    ImportError
        If matplotlib or scikit-learn is missing.
    OSError
        If `out` cannot be written. Both are raised before any work is done.
    """
    seed, replicates, out = _integer(seed, "seed", 0), _integer(replicates, "replicates", 2), Path(out)
    for module in "matplotlib", "sklearn":
        require(module, "study")
    _require_writable(out)
    from . import figures, report
    from .measurements import Progress, measure

    progress = Progress()
    results = measure(seed, replicates, progress)
    document = json.dumps({"seed": seed, "replicates": replicates} | results, indent=1, allow_nan=False)
    (out / _NUMBERS).write_text(document + "\n", encoding="utf-8")
    progress("figures")
    figures.save_all(results, seed, out)
    sections = report.sections(results, seed, replicates)
    (out / _REPORT).write_text(report.markdown(sections), encoding="utf-8")
    progress(f"wrote {out / _REPORT}")
    print(report.terminal_text(sections), end="")


def _integer(value: int, name: str, smallest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < smallest:
        raise ValueError(f"{name} must be at least {smallest}, not {value}")
    return int(value)


def _require_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        for earlier in filter(Path.exists, (out / _REPORT, out / _NUMBERS)):
            earlier.open("a").close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write the study to {out}: {error.strerror}") from error

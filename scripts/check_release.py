"""Check that programs which follow the manual of a release still work with the working tree's package.

    python scripts/check_release.py [REVISION]

It runs that revision's Python examples, its `python -m fastcov` commands and its example programs, and looks
for each of its public names, members and parameters. The default is 0.1.0. The exit status is 1 on a failure.
"""

import contextlib
import importlib
import inspect
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "8ae2724"
MODULES = ["", ".jit", ".lowdim", ".plot", ".reference", ".sklearn", ".study"]


def own_names(module):
    defined = (name for name, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__)
    return getattr(module, "__all__", [name for name in defined if not name.startswith("_")])


def describe(path, value, is_member=False):
    """One line for a name, and one for each of its parameters and public members."""
    yield path
    # Posteriors are returned, and never constructed by a user.
    if not re.search("(Posterior|Summary)$", path):
        with contextlib.suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(value, "py_func", value)).parameters.values()
            for place, each in enumerate(parameters):
                yield f"{path}({each.name})"
                if each.kind < each.KEYWORD_ONLY:
                    yield f"{path}({each.name} in place {place})"
    if inspect.isclass(value) and not is_member:
        for name, member in inspect.getmembers(value):
            if not name.startswith("_"):
                yield from describe(f"{path}.{name}", member, is_member=True)


def print_names():
    for module in (importlib.import_module(f"fastcov{suffix}") for suffix in MODULES):
        for name in own_names(module):
            print(*describe(f"{module.__name__}.{name}", getattr(module, name)), sep="\n")


def python(package, folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(package), "MPLBACKEND": "agg"}
    command = [sys.executable, "-P", *map(str, arguments)]  # -P keeps the release's package off the path
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def programs(release):
    """The name and the interpreter's arguments of each example."""
    for page in release / "README.md", *sorted(release.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8")
        if code := re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            yield page.name, ["-c", "\n".join(code)]
        for command in re.findall(r"(?:^|&& )python (-m fastcov .*)", text, re.MULTILINE):
            quick = re.sub(r"--replicates \d+", "--replicates 4", command)
            yield quick, shlex.split(quick)
    for path in sorted(release.glob("examples/*.py")):
        yield path.name, [path, *["1e8"] * ("dask" in path.name)]


def main(revision):
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "--format=zip", revision])
    with tempfile.TemporaryDirectory() as folder:
        release, failures = Path(folder), 0
        zipfile.ZipFile(io.BytesIO(archive)).extractall(release)
        old, new = (
            python(package, release, Path(__file__).resolve(), "--names") for package in (release, ROOT)
        )
        if old.returncode or new.returncode:
            sys.exit(old.stderr + new.stderr)
        lost = sorted(set(old.stdout.splitlines()) - set(new.stdout.splitlines()))
        print(f"{len(lost)} of {len(old.stdout.splitlines())} names are lost", *lost, sep="\n  ")
        for name, arguments in programs(release):
            result = python(ROOT, release, *arguments)
            failures += result.returncode != 0
            print(
                f"FAILED {name}\n{result.stderr[-2000:]}" if result.returncode else f"ok {name}", flush=True
            )
    return bool(lost or failures)


if __name__ == "__main__":
    sys.exit(print_names() if "--names" in sys.argv else main(sys.argv[1] if sys.argv[1:] else RELEASE))

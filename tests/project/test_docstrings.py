"""The reference is complete, and the calls that the manual shows fit their functions."""

import ast
import inspect
import re
import runpy
from pathlib import Path

import pytest

import fastcov as fc
from fastcov._models.base import Prior

pytest.importorskip("sklearn")

ROOT = Path(__file__).parents[2]
extension = runpy.run_path(ROOT / "docs" / "docstrings.py")


def exported(module):
    def is_own(name, item):
        return name[0] != "_" and getattr(item, "__module__", None) == module.__name__

    return getattr(module, "__all__", [name for name, item in vars(module).items() if is_own(name, item)])


def members(kind):
    """Without those that scikit-learn adds, and those that a prior has for the samplers."""
    for base in kind.__mro__:
        for name, item in vars(base).items() if base.__module__.startswith("fastcov") else ():
            is_internal = issubclass(kind, Prior) and name not in ("logpdf", "rvs", "df", "scale")
            if name[0] != "_" and hasattr(item, "__get__") and not (is_internal or name.endswith("_request")):
                yield name, getattr(kind, name)


MODULES = fc, fc.jit, fc.lowdim, fc.plot, fc.reference, fc.sklearn
TOP = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in exported(module)}
PUBLIC = TOP | {
    f"{path}.{name}": member
    for path, kind in TOP.items()
    if inspect.isclass(kind)
    for name, member in members(kind)
}


def test_every_public_name_is_in_the_reference():
    listed = set()
    for page in (ROOT / "docs" / "reference").glob("*.md"):
        module, *names = re.findall(r"^\.\. \w+:: (\S+)", page.read_text(encoding="utf-8"), re.MULTILINE)
        listed |= {f"{module}.{name}" for name in names}
    assert listed == set(TOP)


def test_every_public_object_and_parameter_is_described():
    assert {"fastcov.jit.gamma", "fastcov.Wishart.rvs", "fastcov.ChainPosterior.ess"} < set(PUBLIC)
    faults = []
    for path, item in PUBLIC.items():
        docstring, texts = inspect.getdoc(item), extension["parameters"](path, item)
        faults += [f"{path} has no docstring"] * (not docstring)
        faults += [f"{path} does not describe {name}" for name, text in texts.items() if not text]
        faults += [f"{path} has no {name}" for name in extension["described"](docstring) if name not in texts]
    assert faults == []


def test_calls_in_the_text_fit_their_signatures():
    faults, checked = [], 0
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for code, name in re.findall(r"`((?:fc\.)?([\w.]+)\([^`\n]*\))`", page.read_text(encoding="utf-8")):
            paths = (f"fastcov.{prefix}{name}" for prefix in ("", "jit.", "lowdim.", "plot."))
            path = next(filter(PUBLIC.__contains__, paths), None)
            if path and "..." not in code:
                call = ast.parse(code, mode="eval").body
                while not isinstance(call, ast.Call) or ast.unparse(call.func).removeprefix("fc.") != name:
                    call = next(ast.iter_child_nodes(call))  # the first call of a chain
                checked += 1
                try:
                    inspect.signature(PUBLIC[path]).bind(*call.args, **{k.arg: k for k in call.keywords})
                except TypeError as error:
                    faults.append(f"{page.name}: {code}: {error}")
    assert checked > 10
    assert faults == []

"""The layers of the package, and what importing it costs."""

import ast
import importlib.util
from collections import namedtuple
from pathlib import Path

from helpers import run_code

import fastcov as fc

ROOT = Path(fc.__file__).parent
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text()) for path in ROOT.rglob("*.py")
}

# A part may import from its own layer and from those before it.
LAYERS = [
    {"_kernels/base"},
    {"_kernels/linalg", "_kernels/random"},
    {"_kernels/weights"},
    {"_kernels/chains", "_kernels"},
    {"_runtime", "_checks", "_linalg", "_extras", "_warnings", "jit"},
    {"_integration"},
    {"distributions"},
    {"_data"},
    {"_likelihoods"},
    {"_models"},
    {"_samplers"},
    {"posterior"},
    {"_methods"},
    {"__init__"},
    {"lowdim", "reference", "plot", "sklearn", "study", "cli", "__main__"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}


def part_of(module):
    return next((part for part in ("/".join(module[:2]), *module[:1]) if part in RANK), "__init__")


def imports():
    """Pairs of the importing module and the imported name, as tuples below the package."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            targets = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                name, package = "." * node.level + (node.module or ""), ".".join(["fastcov", *module[:-1]])
                targets = [
                    f"{importlib.util.resolve_name(name, package)}.{alias.name}" for alias in node.names
                ]
            for top, *rest in (target.split(".") for target in targets):
                if top == "fastcov":
                    yield module, tuple(rest)


def test_imports_point_down_the_layers():
    assert all(module[0] in RANK for module in MODULES)
    found = {(part_of(user), part_of(used)) for user, used in imports()}
    assert ("_samplers", "_kernels/chains") in found
    assert not {(user, used) for user, used in found if RANK[used] > RANK[user]}
    assert not {used for user, used in found if user == "reference"}
    assert {used for user, used in found if user == "study"} <= {
        "__init__",
        "study",
        "plot",
        "lowdim",
        "_extras",
    }


def test_samplers_and_posteriors_know_no_prior_by_name():
    used = {
        name[1] for user, name in imports() if user[0] in ("_samplers", "posterior") and name[0] == "_models"
    }
    assert used == {"base", "density", "target"}


def test_no_module_reaches_into_the_private_members_of_another():
    def is_private(name):
        return name.startswith("_") and not name.endswith("__") and not hasattr(namedtuple("Any", []), name)

    def defined(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) or isinstance(getattr(node, "ctx", None), ast.Store):
                yield getattr(node, "name", None) or getattr(node, "attr", None) or getattr(node, "id", None)

    ours = {name for tree in MODULES.values() for name in defined(tree) if name and is_private(name)}
    assert "_parameters" in ours
    reached = [
        (module, ast.unparse(node))
        for module, tree in MODULES.items()
        for foreign in [ours - set(defined(tree))]
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in foreign
        if ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    assert reached == []
    assert [name for _, name in imports() if name and name[-1] in ours and name not in MODULES] == []


def test_importing_loads_no_optional_library_and_compiles_nothing():
    output = run_code("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compilations:
            import fastcov, fastcov.cli
        heavy = {"pandas", "pyarrow", "narwhals", "dask"}
        heavy |= {"matplotlib", "sklearn", "arviz", "scipy.stats", "scipy.optimize"}
        print(len(compilations.buffer), sorted(heavy & set(sys.modules)))
    """)
    assert output.strip() == "0 []"

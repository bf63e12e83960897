"""The layers of the package, and what importing it costs."""

import ast
import importlib.util
from pathlib import Path

from helpers import run_code

import fastcov as fc

# A part may import from its own layer and from those before it.
LAYERS = [
    {"_kernels"},
    {"_runtime", "_checks", "_linalg", "_extras", "_warnings", "jit"},
    {"_data", "_incomplete", "_moments", "scatter", "distributions", "priors"},
    {"posterior"},
    {"inference"},
    {"__init__"},
    {"lowdim", "reference", "plot", "sklearn", "study", "cli", "__main__"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}


def imports():
    """Pairs of the importing part and the imported one."""
    root = Path(fc.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), ".".join(parts[:-1])
                )
                targets = [f"{module}.{alias.name}" for alias in node.names]
            else:
                targets = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for top, *rest in (target.split(".") for target in targets):
                if top == "fastcov":
                    yield parts[1], rest[0] if rest and rest[0] in RANK else "__init__"


def test_imports_point_down_the_layers():
    found = set(imports())
    assert ("inference", "_kernels") in found
    assert not {(user, used) for user, used in found if RANK[used] > RANK[user]}
    assert not {used for user, used in found if user == "reference"}
    assert {used for user, used in found if user == "study"} <= {
        "__init__",
        "study",
        "plot",
        "lowdim",
        "_extras",
    }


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

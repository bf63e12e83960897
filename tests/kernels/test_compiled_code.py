"""Checks of speed that need no clock: vector code, a warm start, and one signature for each kernel."""

import json
import re
from pathlib import Path

import pytest
from helpers import run_python

from fastcov._kernels.base.compilation import cpu_features

PROGRAM = Path(__file__).parents[1] / "programs" / "compiled_code.py"


def test_the_hot_loops_are_vector_code():
    if not {"avx2", "fma"} <= cpu_features():
        pytest.skip("reads x86 assembly")
    register = "zmm" if "avx512f" in cpu_features() else "ymm"
    assembly = run_python(PROGRAM, "assembly")
    functions = re.findall(r"^(_ZN7fastcov\w+):$(.*?)\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
    for name in "_weigh_blocks", "fill_normal", "normals_to_chis", "accumulate", "solve", "gram", "multiply":
        bodies = [body for symbol, body in functions if re.search(rf"\d{name}", symbol)]
        assert bodies, name
        for body in bodies:
            packed = re.findall(rf"\bv(?:mul|fn?madd\d+|sub|add)pd\b.*%{register}", body)
            scalar = re.findall(r"\bv(?:mul|fn?madd\d+|sub|add)sd\b", body)
            assert len(packed) > len(scalar), name
            assert re.search(r"andq\s+\$-(64|128), %rsp", body), (
                f"{name} may spill vectors across cache lines"
            )
            assert not re.search(r"\b(?:call|movabs)\w*\s+\$?(?:log|exp|sqrt|pow)\b", body), name


def test_a_warm_start_compiles_nothing_and_each_kernel_has_one_signature():
    run_python(PROGRAM, "use")
    report = json.loads(run_python(PROGRAM, "use"))
    assert report["compiled"] == []
    assert sum(report["signatures"].values()) >= 8
    assert {name: count for name, count in report["signatures"].items() if count > 1} == {}

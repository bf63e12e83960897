"""The disk cache: never stale, never mixed up, and not required."""

import errno
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import run_code

import fastcov as fc
from fastcov._kernels.base.compilation import cpu_features, kernel

# The smallest kernel that has specialisations, and a callee among the package's kernels.
BITS = """
import numpy as np, fastcov as fc
from fastcov._kernels.base.compilation import kernel
from fastcov._kernels.random.bits import next_bits

def last_bits(word):
    state = word, word, word, word
    for _ in range(count):
        state, bits = next_bits(state)
    return bits

dispatcher = kernel(last_bits, count={count})
print(dispatcher(np.uint64(7)), sum(dispatcher.stats.cache_misses.values()), fc.__file__)
"""


def expected(count):
    generator = np.random.SFC64()
    generator.state = generator.state | {"state": {"state": np.full(4, 7, np.uint64)}}
    return str(generator.random_raw(count)[-1])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A copy of the package with no cache, which child processes import."""
    shutil.copytree(
        Path(fc.__file__).parent, tmp_path / "fastcov", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return tmp_path / "fastcov"


def test_cold_processes_share_a_cache_that_an_edit_makes_stale(install):
    counts = [5, 6, 70, 5]
    children = [
        subprocess.Popen([sys.executable, "-c", BITS.format(count=k)], stdout=subprocess.PIPE, text=True)
        for k in counts
    ]
    assert [child.communicate(timeout=240)[0].split()[0] for child in children] == [*map(expected, counts)]
    for k in set(counts):
        assert run_code(BITS.format(count=k)).split() == [expected(k), "0", str(install / "__init__.py")]

    # A constant in a callee in another file, which Numba's own cache would not notice.
    source = install / "_kernels" / "random" / "bits.py"
    source.write_text(source.read_text().replace("rotate_left(c, 24)", "rotate_left(c, 25)"))
    value, compilations, _ = run_code(BITS.format(count=5)).split()
    assert (value != expected(5), compilations) == (True, "1")


def test_a_new_kernel_takes_its_callees_from_the_cache(install):
    watched = "from numba.core import event\npasses = event.RecordingListener()\n"
    watched += "event.register('numba:run_pass', passes)\n{}"
    watched += "print(*sorted({{record.data['qualname'][:9] for _, record in passes.buffer}}))"
    assert "next_bits" in run_code(watched.format(BITS.format(count=5))).split()
    value, _, _, *compiled = run_code(watched.format(BITS.format(count=6))).split()
    assert (value, compiled) == (expected(6), ["last_bits"])


def test_it_runs_with_nowhere_to_write(install):
    # Permissions do not stop root, so files stand where the cache folders would have to be.
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    blocked = str(install / "py.typed" / "home")
    files = set(install.parent.rglob("*"))
    code = BITS.format(count=5) + "print(fc.mle(np.arange(60_000.0).reshape(-1, 3) % 7).sum().hex())"
    *output, estimate = run_code(code, HOME=blocked, XDG_CACHE_HOME=blocked).split()
    assert output == [expected(5), "1", str(install / "__init__.py")]
    assert estimate == fc.mle(np.arange(60_000.0).reshape(-1, 3) % 7).sum().hex()
    assert set(install.parent.rglob("*")) == files


def _double(x):
    return 2 * x


def compilations():
    """Of a small kernel in a new dispatcher, which knows no more than a new process."""
    dispatcher = kernel(_double)
    assert dispatcher(21) == 42
    return sum(dispatcher.stats.cache_misses.values())


@pytest.fixture
def cached_files(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file()]


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "a hole": lambda content: content[:40] + bytes(40) + content[80:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_compiled_again_and_repaired(cached_files, damage):
    assert (compilations(), compilations()) == (1, 0)
    assert cached_files()
    for path in cached_files():
        path.write_bytes(damage(path.read_bytes()))
        assert (compilations(), compilations()) == (1, 0)


def test_on_a_full_disk_it_runs_uncached_and_leaves_nothing(cached_files):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # writes fail part of the way through
    try:
        counts = compilations(), compilations()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (counts, cached_files()) == ((1, 1), [])


def test_a_filled_cache_is_used_when_it_is_read_only(cached_files, monkeypatch):
    def refuse(**options):
        raise OSError(errno.EROFS, "Read-only file system")

    assert compilations() == 1
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # Numba's probe; permissions do not stop root
    assert compilations() == 0


def test_a_processor_without_avx512_gets_the_same_draws():
    """Its tiles are narrower, but each sum runs in the same order."""
    if not {"avx2", "fma"} <= cpu_features():
        pytest.skip("needs an x86 processor with AVX2")
    code = """
        import numpy as np, fastcov as fc
        for d in 7, 70:
            distribution = fc.InverseWishart(d + 2, np.eye(d) + 1)
            draws = distribution.rvs(9, rng=0)
            print(draws.sum().hex(), distribution.logpdf(draws).sum().hex())
    """
    assert run_code(code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="") == run_code(code)

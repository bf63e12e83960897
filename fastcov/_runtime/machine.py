"""The memory and the cores that this process may use: the host's, or less in a container."""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numba

_PROCESS = Path("/proc/self")


def cores() -> int:
    """Numba's count follows the affinity mask and NUMBA_NUM_THREADS, but no quota."""
    count, quota = numba.config.NUMBA_NUM_THREADS, cpu_quota()
    return count if count <= quota else math.ceil(quota)


@functools.cache
def cpu_quota() -> float:
    """In cores; infinite if there is none."""
    quota = math.inf
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):  # "max" and -1 mean none
            quota = min(quota, int(words[0]) / int(words[1]))
    return quota


@functools.cache
def memory_bytes() -> float:
    # Windows has no sysconf, and refuses an oversized allocation by itself.
    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    ]
    for group in _control_groups("memory"):
        words = _words(group / "memory.max", group / "memory.limit_in_bytes")
        # In version 1 this also covers the parents that a container cannot see.
        words += re.findall(r"^hierarchical_memory_limit (\d+)", _text(group / "memory.stat"), re.MULTILINE)
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of the process's cgroup and its parents, in version 1 and 2. Each one's limit binds."""
    paths = {
        name: PurePosixPath(path)
        for names, path in re.findall(r"^\d+:([^:\n]*):(.*)$", _text(_PROCESS / "cgroup"), re.MULTILINE)
        for name in names.split(",")
    }
    mount = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, folder, kind, options in re.findall(mount, _text(_PROCESS / "mountinfo"), re.MULTILINE):
        path = paths.get("" if kind == "cgroup2" else controller)
        if path is None or (kind == "cgroup" and controller not in options.split(",")):
            continue
        root = _unescaped(root)  # a container may have only its own branch mounted
        branch = path.relative_to(root) if path.is_relative_to(root) else PurePosixPath()
        if ".." not in branch.parts:
            yield from (Path(_unescaped(folder), group) for group in (branch, *branch.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _words(*files: Path) -> list[str]:
    return [word for file in files for word in _text(file).split()]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""

"""A container's limits, on control groups made of plain folders."""

import math

import numba
import numpy as np
import pytest

import fastcov as fc
from fastcov._runtime import machine
from fastcov._runtime.workers import thread_count
from fastcov.cli import main

V2 = "30 25 0:26 {root} {top}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 25 0:27 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 25 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 25 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
)
V1_GROUPS = "5:cpuset:/other\n4:memory:/pod/box\n3:cpu,cpuacct:/pod/box\n0::/\n"

# The mounts and their root, the process's groups, and files that limit it to 50 MB and 2.5 cores.
LIMITED = {
    "v2, own namespace": (
        V2,
        "/",
        "0::/\n",
        {"unified/memory.max": "50000000", "unified/cpu.max": "250000 100000"},
    ),
    "v2, nested": (
        V2,
        "/",
        "0::/pod/box/job\n",
        {
            "unified/pod/memory.max": "50000000",
            "unified/pod/box/memory.max": "90000000",
            "unified/pod/box/job/memory.max": "max",
            "unified/pod/cpu.max": "max 100000",
            "unified/pod/box/cpu.max": "25000 10000",
            "unified/pod/box/job/cpu.max": "400000 100000",
            "unified/pod/neighbour/memory.max": "1000",
        },
    ),
    "v1, nested, beside an empty v2": (
        V1 + V2,
        "/",
        V1_GROUPS,
        {
            "memory/memory.limit_in_bytes": "9223372036854771712",
            "memory/pod/box/memory.limit_in_bytes": "50000000",
            "cpu,cpuacct/pod/cpu.cfs_quota_us": "250000",
            "cpu,cpuacct/pod/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/pod/box/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/pod/box/cpu.cfs_period_us": "100000",
        },
    ),
    "v1, only its own branch mounted": (
        V1,
        "/pod/box",
        V1_GROUPS,
        {
            "memory/memory.limit_in_bytes": "9223372036854771712",
            "memory/memory.stat": "cache 5\nhierarchical_memory_limit 50000000\nhierarchical_memsw_limit 7",
            "cpu,cpuacct/cpu.cfs_quota_us": "250000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ),
}
UNLIMITED = {
    "no limit": (V2, "/", "0::/\n", {"unified/memory.max": "max", "unified/cpu.max": "max 100000"}),
    "outside the namespace": (V2, "/", "0::/../job\n", {"unified/memory.max": "1", "unified/cpu.max": "1 1"}),
    "unreadable": (V2, "/", "0::/\n", {"unified/memory.max": "", "unified/cpu.max": "5 0"}),
    "no cgroups": ("", "/", "", {}),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def forget():
        machine.cpu_quota.cache_clear(), machine.memory_bytes.cache_clear()

    def enter(mounts, root, groups, files):
        top = tmp_path / "c groups"
        mountinfo = mounts.format(root=root, top=str(top).replace(" ", r"\040"))
        for name, text in {"mountinfo": mountinfo, "cgroup": groups, **files}.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text + "\n")
        monkeypatch.setattr(machine, "_PROCESS", top)
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
        forget()

    yield enter
    forget()


@pytest.mark.parametrize("container", LIMITED.values(), ids=LIMITED)
def test_refusals_threads_and_info_follow_the_limits(enter, container, capsys):
    enter(*container)
    with pytest.raises(MemoryError, match=r"64,000,000 bytes.*may use 50 MB"):
        fc.Wishart(5, np.eye(2)).rvs(2_000_000)
    assert (thread_count(None), thread_count(-1), thread_count(8)) == (3, 3, 8)
    main(["info"])
    facts = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (facts["memory"], facts["threads"][:4]) == ("50 MB", "3 of")
    assert "quota of 2.5" in facts["threads"]


@pytest.mark.parametrize("container", UNLIMITED.values(), ids=UNLIMITED)
def test_without_limits_the_hosts_figures_hold(enter, container):
    enter(*container)
    assert (thread_count(None), machine.cpu_quota()) == (64, math.inf)
    assert machine.memory_bytes() > 5e8

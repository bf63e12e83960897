"""What a benchmark is made of."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

RNG = np.random.Generator(np.random.SFC64(0))  # NumPy's fastest, for the peers' sake


class Run(NamedTuple):
    """Slow peers do fewer items; times are compared for each item."""

    call: Callable[[], Any]
    items: int
    check: Callable[[Any], None]


class Case(NamedTuple):
    work: str
    d: int
    size: int
    build: Callable[[int, int], dict[str, Run]]  # from d and the size, to fastcov's run and its peers'
    peers: tuple[str, ...]
    target: float | None  # the least ratio of a peer's time to fastcov's
    rival: str | None  # that peer, if not the fastest library

    @property
    def name(self):
        return f"{self.work}, d={self.d}, m={self.size:,}"

    @functools.lru_cache(maxsize=1)  # noqa: B019 (one case's inputs at a time)
    def runs(self):
        return self.build(self.d, self.size)


def cases(work, build, peers, *rows, rival=None):
    """Each row is d, the size of the job, and the target if there is one."""
    return [Case(work, d, size, build, peers, *target or [None], rival) for d, size, *target in rows]

"""A one-line progress bar on standard error."""

import sys
import time
from typing import Self

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 30


class Progress:
    """`show` is True, False, or None for a bar only on a terminal and only once a run proves long."""

    def __init__(self, total: int, show: bool | None) -> None:
        if show not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, not {show!r}")
        self._total, self._done = total, 0
        self._show = sys.stderr is not None and (sys.stderr.isatty() if show is None else show)
        self._start = time.monotonic()
        self._next_draw = self._start + (0 if show else _QUIET_SECONDS)
        self._drawn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn:
            self._draw(end="\n")

    def advance(self, steps: int) -> None:
        self._done += steps
        if self._show and time.monotonic() >= self._next_draw:
            self._draw(end="")

    def _draw(self, end: str) -> None:
        now, share = time.monotonic(), self._done / self._total
        self._drawn, self._next_draw = True, now + _REDRAW_SECONDS
        elapsed, bar = now - self._start, "#" * int(share * _BAR_WIDTH)
        left = elapsed / share - elapsed
        line = f"fastcov [{bar:<{_BAR_WIDTH}}] {share:4.0%}  {elapsed:.0f} s, {left:.0f} s left"
        print(f"\r{line:<72}", end=end, file=sys.stderr, flush=True)

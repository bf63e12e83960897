"""Running tasks on the caller's `concurrent.futures` executor."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_TASKS_IN_FLIGHT = 1024


def in_order(
    executor: Executor, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]
) -> Generator[Result, None, None]:
    """The results of function(*task), in the order of the tasks.

    Tasks are taken only as there is room for them, and the room grows as results come in, so a run that
    stops early wastes little. Closing the generator cancels those that have not started.
    """
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
    tasks, room = iter(tasks), 4
    pending: collections.deque[Any] = collections.deque()
    try:
        while True:
            pending.extend(
                executor.submit(function, *task) for task in itertools.islice(tasks, room - len(pending))
            )
            if not pending:
                return
            yield pending[0].result()
            pending.popleft()
            room = min(room + 1, _MOST_TASKS_IN_FLIGHT)
    finally:
        for future in pending:
            future.cancel()

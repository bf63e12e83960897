"""Helper threads that run only compiled code, so that they never wait for the GIL.

Each has a *seat*, a few words in a table. A caller hires the helpers that are free, offers them its job and
sets to work itself. It then takes back the offers that nobody took up, so a slow waking delays nothing.
"""

import functools

from numba import types

from .atomics import WORD, add, c_function, pause, read, swap, swap_if
from .blocks import DRIVER, take_pieces
from .compilation import address_of, inline, kernel, subroutine

SEAT_BYTES = 128  # so that no two share a cache line

# The words of a seat. _START and _DONE are semaphores: a count, then a lock to sleep on.
_EMPLOYER, _OFFER, _SPINS, _START, _DONE = 0, WORD, 2 * WORD, 3 * WORD, 5 * WORD
_VACANT, _FREE = 0, 1  # in place of an employer's job; the first vacant seat ends the table
_LEAVE = 1  # in place of a job on offer

_spins = 0  # bound by `pool_driver`

# Python's portable locks and threads, which work without an interpreter state.
_new_lock = c_function("PyThread_allocate_lock", types.intp)
_acquire = c_function("PyThread_acquire_lock", types.intc, types.intp, types.intc)
_release = c_function("PyThread_release_lock", types.void, types.intp)
_start_thread = c_function("PyThread_start_new_thread", types.long_, types.intp, types.intp)


@inline
def _post(semaphore: int) -> None:
    if add(semaphore, 1) < 0:
        _release(read(semaphore + WORD))


@subroutine
def _wait(semaphore: int, spins: int) -> None:
    for _ in range(spins):
        if read(semaphore) > 0:
            break
        pause()
    if add(semaphore, -1) <= 0:
        _acquire(read(semaphore + WORD), 1)


def _serve(seat: int) -> None:
    job = 0
    while job != _LEAVE:
        _wait(seat + _START, read(seat + _SPINS))
        job = swap(seat + _OFFER, 0)
        if job:
            if job != _LEAVE:
                take_pieces(job)
            _post(seat + _DONE)


serve = kernel(_serve, options={"no_cfunc_wrapper": False})


@functools.cache
def pool_driver(spins: int) -> int:
    """Its address. A thread that waits checks so many times before it sleeps."""
    return address_of(kernel(_share, _spins=spins), DRIVER)


def _share(job: int, threads: int, seats: int) -> None:
    end, hired = seats, 1
    while hired < threads and read(end + _EMPLOYER) != _VACANT:
        if swap_if(end + _EMPLOYER, _FREE, job):
            swap(end + _SPINS, _spins)
            swap(end + _OFFER, job)
            _post(end + _START)
            hired += 1
        end += SEAT_BYTES
    take_pieces(job)
    for seat in range(seats, end, SEAT_BYTES):
        if read(seat + _EMPLOYER) == job:
            if not swap(seat + _OFFER, 0):
                _wait(seat + _DONE, read(seat + _SPINS))
            swap(seat + _EMPLOYER, _FREE)


def _resize(seats: int, count: int, entry: int) -> None:
    """Start helpers at `entry` until there are `count`, or the system refuses. Dismiss any beyond that."""
    end = seats + count * SEAT_BYTES
    for seat in range(seats, end, SEAT_BYTES):
        if read(seat + _EMPLOYER) == _VACANT:
            for lock in seat + _START + WORD, seat + _DONE + WORD:
                if not read(lock):
                    swap(lock, _new_lock())
                    _acquire(read(lock), 1)
            if _start_thread(entry, seat) == -1:
                return
            swap(seat + _EMPLOYER, _FREE)
    while swap_if(end + _EMPLOYER, _FREE, _VACANT):
        swap(end + _OFFER, _LEAVE)
        _post(end + _START)
        _wait(end + _DONE, read(end + _SPINS))
        end += SEAT_BYTES


resize = kernel(_resize, options={"nogil": False})  # starting a thread reads the interpreter's stack size

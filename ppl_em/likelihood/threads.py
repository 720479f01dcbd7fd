"""Share a large pass among threads. The kernels run free of the interpreter's lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

# Nanoseconds of work that repay waking a thread.
_LEAST_SHARE = 4e5

_allowed: ContextVar[int] = ContextVar("threads", default=0)


@contextmanager
def allowing(count: int) -> Iterator[None]:
    """An outer allowance stands."""
    token = _allowed.set(_allowed.get() or count)
    try:
        yield
    finally:
        _allowed.reset(token)


def threads_for(cost: float) -> int:
    return max(min(_allowed.get(), int(cost / _LEAST_SHARE)), 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process, since a fork does not take the threads with it."""
    return ThreadPoolExecutor(os.cpu_count(), "ppl_em")


def shared[T, R](work: Callable[[T], R], shares: Sequence[T]) -> list[R]:
    """The results in order. This thread does the first share itself."""
    others = [_pool(os.getpid()).submit(work, share) for share in shares[1:]]
    return [work(shares[0]), *(other.result() for other in others)]

"""The numerical settings under which every public call runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def computing() -> Iterator[None]:
    """Trial points may overflow, and the matrices here are too small to gain from BLAS's threads."""
    with np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
        yield

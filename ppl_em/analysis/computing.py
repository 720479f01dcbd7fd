"""The numerical settings under which every public call runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from ppl_em.likelihood.threads import allowing


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def computing() -> Iterator[None]:
    """Trial points may overflow. The matrices here are too small to gain from BLAS's threads, so the pass takes them.

    Users, joblib and Dask all have ways to limit BLAS, which so limit the pass too.
    """
    threads = min([numba.config.NUMBA_NUM_THREADS, *(library.num_threads for library in _blas().lib_controllers)])
    with np.errstate(all="ignore"), allowing(threads), _blas().limit(limits=1):
        yield

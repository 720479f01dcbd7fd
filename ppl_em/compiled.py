"""Compile numba kernels once and keep them on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Reordering lets sums vectorise. The flags that assume away NaN and infinity stay off.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@cache
def source_stamp() -> str:
    """A hash of every file that holds a kernel, or a piece of one."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    compiled = (source for source in sources if b"ppl_em.compiled" in source or b"from numba" in source)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    # numba checks only a kernel's own file, and would serve stale code after a change to one that it calls.
    dispatcher._cache._cache_file._source_stamp = source_stamp()
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    # Left unsaid, the flags would be those of whichever kernel calls this one first.
    return _compile(function, fastmath=False)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays, and so need not count references to them, which can be most of a short one."""
    return _compile(function, fastmath=False, _nrt=False)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """An inner kernel that always becomes part of its caller, so that a loop around it can be optimised whole."""
    return _compile(function, fastmath=False, _nrt=False, forceinline=True)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose arithmetic may be reordered."""
    return _compile(function, fastmath=_REORDER, _nrt=True)


def inner_vector_kernel(function: Callable[..., Any]) -> Any:
    return _compile(function, fastmath=_REORDER, _nrt=False)

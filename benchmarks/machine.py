"""Say where a benchmark ran, and on how many of its cores."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_limits


def describe(*peers: str) -> str:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(
        f"{name} {installed[name]}" for name in ("numpy", "numba", "pymc", *peers) if name in installed
    )
    return f"{get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n"


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Hold every thread of this process, and those that it starts, to so many cores (Linux)."""

    def hold(chosen: list[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), chosen)

    every = sorted(os.sched_getaffinity(0))
    hold(every[:count])
    try:
        with threadpool_limits(count):
            yield
    finally:
        hold(every)

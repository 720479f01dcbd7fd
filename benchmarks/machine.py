"""Say where a benchmark ran."""

import os
import platform
from importlib import metadata

from llvmlite.binding import get_host_cpu_name


def describe(*peers: str) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba", "pymc", *peers))
    return f"{get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n"

"""Join a Dask cluster, or start one on this machine, for the length of a command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import click
import joblib

_SECONDS_TO_ANSWER = 10


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    """Within this, Dask frames and joblib's tasks go to the cluster."""
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise click.ClickException("--scheduler needs Dask. In a clone of ppl_em, run: pip install '.[dask]'")
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        if address == "local":
            # Anyone who can reach a Dask cluster can run code on it. Models are built one at a time in a process.
            cluster = LocalCluster(
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                n_workers=joblib.cpu_count(),
                threads_per_worker=1,
                silence_logs=logging.ERROR,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            stack.enter_context(Client(address, timeout=_SECONDS_TO_ANSWER))
        except (OSError, ValueError) as error:
            raise click.ClickException(f"No Dask scheduler answers at {address}: {error}") from error
        stack.enter_context(joblib.parallel_config("dask", n_jobs=-1))
        yield

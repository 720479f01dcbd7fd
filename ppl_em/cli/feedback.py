"""What standard error shows while a command works: notices about the data and, on a terminal, progress bars."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ppl_em.cli.terminal import printable, say
from ppl_em.errors import DataWarning, EstimateWarning
from ppl_em.progress import Report, reporting_to


@contextmanager
def notices() -> Iterator[None]:
    """Show each distinct warning once, as a plain line."""
    said = set()

    def show(message: Warning | str, *where: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(message)

    with warnings.catch_warnings():
        # The findings say all that this warning would.
        warnings.simplefilter("ignore", EstimateWarning)
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def progress_bars() -> Iterator[None]:
    console = Console(stderr=True)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)

    @contextmanager
    def show(description: str, steps: int | None) -> Iterator[Report]:
        # The display lasts only as long as some stage does, so that it never draws over results.
        task = bars.add_task(printable(description), total=steps)
        try:
            bars.start()
            # A run that is killed could not bring a hidden cursor back.
            console.show_cursor()
            yield lambda done: advance(task, done)
        finally:
            bars.remove_task(task)
            if not bars.task_ids:
                bars.stop()

    def advance(task: TaskID, done: int) -> None:
        # Another thread may report just after its stage has ended.
        with suppress(KeyError):
            bars.update(task, completed=done)

    try:
        with reporting_to(show):
            yield
    finally:
        bars.stop()

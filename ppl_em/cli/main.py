"""The entry point: run a command, and turn whatever ends it into a message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence

from ppl_em.cli import interrupts
from ppl_em.cli.terminal import say
from ppl_em.errors import DataError, ModelError

UNUSABLE, CLOSED_PIPE = 1, 141


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv`, this is the process's own command, and takes over its Ctrl-C."""
    try:
        if argv is None:
            interrupts.take_over()
        status = _status_of(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes both streams once more as it exits.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        status = CLOSED_PIPE
    except BaseException:
        # Libraries turn an interrupt into errors of their own, above all while they are imported.
        if not interrupts.happened():
            raise
    return interrupts.acknowledge() if interrupts.happened() else status


def _status_of(words: list[str]) -> int:
    # Imported here, so that Ctrl-C is already in hand.
    import click

    from ppl_em.cli.commands import ppl_em

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with ppl_em.make_context("ppl-em", list(words), obj=tuple(words)) as context:
            ppl_em.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        say(shown.getvalue().rstrip(), prefix="")
        return error.exit_code
    except (ModelError, DataError, OSError, MemoryError) as error:
        if isinstance(error, BrokenPipeError) or interrupts.happened():
            raise
        say(str(error) or "There is not enough memory.")
        return UNUSABLE
    return 0

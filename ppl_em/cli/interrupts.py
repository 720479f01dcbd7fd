"""Make Ctrl-C end the process with one line, whatever it is doing."""

import os
import signal
import sys
import threading

STATUS = 130
_SECONDS_TO_CLEAN_UP = 2.0
_happened = threading.Event()
_unsaid = threading.Lock()


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which some libraries catch in order to carry on with partial results."""


def take_over() -> None:
    # A shell starts background jobs with Ctrl-C ignored.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)


def happened() -> bool:
    return _happened.is_set()


def acknowledge() -> int:
    if _unsaid.acquire(blocking=False):
        os.write(2, b"ppl-em: interrupted\n")
    return STATUS


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGINT, _leave)
    _happened.set()
    # Raised in a finaliser or in a callback from C, the exception is printed and lost. The timer ends the run then.
    sys.unraisablehook = lambda unraisable: None
    timer = threading.Timer(_SECONDS_TO_CLEAN_UP, _leave)
    timer.daemon = True
    timer.start()
    raise Interrupted


def _leave(*_: object) -> None:
    os._exit(acknowledge())

"""Tell whoever is listening how far long work has got. With no listener, nothing is shown."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

# Called with the number of steps done so far, possibly from another thread.
type Report = Callable[[int], None]
# Called with a stage's description and its number of steps, None if that is not known.
type Listener = Callable[[str, int | None], AbstractContextManager[Report]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """None silences the stages of work that is itself one step of something longer."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def stage(description: str, steps: int | None = None) -> AbstractContextManager[Report]:
    listener = _listener.get()
    return nullcontext(lambda done: None) if listener is None else listener(description, steps)


def tracked[T](items: Iterable[T], description: str, steps: int | None = None) -> Iterator[T]:
    with stage(description, steps) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)

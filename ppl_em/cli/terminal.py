"""Text that is safe to show on a terminal."""

import re
import sys

# Control characters, and those that reverse the direction of the text.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(message: object, prefix: str = "ppl-em: ") -> None:
    """Write to standard error, as standard output is kept for results."""
    print(prefix + printable(message), file=sys.stderr)

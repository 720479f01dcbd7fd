"""Options that take several items, with spaces or commas between them."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import click


def is_option(word: str) -> bool:
    """A lone dash and a negative number are values."""
    return bool(re.match(r"--|-[^\d.]", word))


def split(words: Iterable[str], is_whole: Callable[[str], bool] = lambda word: False) -> list[str]:
    r"""Part the words at their commas, except at `\,` and in a word that `is_whole`."""
    pieces = (piece for word in words for piece in ([word] if is_whole(word) else re.split(r"(?<!\\),", word)))
    return [piece.strip().replace(r"\,", ",") for piece in pieces if piece.strip()]


class Words(tuple[str, ...]):
    """Items still to be split, as a word with a comma may turn out to be the name of a column."""


class ListOption(click.Option):
    """Its value is None if it is not given, a list if its items have an `item_type`, and otherwise `Words`."""

    def __init__(self, declarations: Sequence[str], item_type: Any = None, **kwargs: Any) -> None:
        super().__init__(declarations, multiple=True, **kwargs)
        self.item_type = item_type

    def process_value(self, ctx: click.Context, value: Any) -> Any:
        words = super().process_value(ctx, value)
        if not isinstance(words, tuple) or not words:
            return None
        if self.item_type is None:
            return Words(words)
        return [click.types.convert_type(self.item_type)(item, self, ctx) for item in split(words)]


def spread(words: Sequence[str], list_flags: Collection[str]) -> list[str]:
    """Repeat a list's flag for each of its items, as click gives an option a fixed number of words."""
    result, flag = [], None
    for word in words:
        if is_option(word):
            name, _, first = word.partition("=")
            flag = name if name in list_flags else None
            # With no items, the flag still has to be seen: it stands for an empty list.
            result.append(f"{flag}={first}" if flag else word)
        else:
            result.append(f"{flag}={word}" if flag else word)
    return result

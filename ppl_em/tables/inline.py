"""A few values, typed in place of a file."""

import re

import pandas as pd

from ppl_em.errors import DataError
from ppl_em.tables.cells import with_numbers, without_missing
from ppl_em.tables.grid import grid_of
from ppl_em.tables.numerals import is_number
from ppl_em.tables.reading import announced

COLUMN = "value"


def looks_inline(text: str) -> bool:
    """Whether this is a list of values, and not the name of a file that does not exist."""
    if re.search(r"[/\\]|\.[A-Za-z]\w*$", text):
        return False
    words = text.split()
    is_short = all(len(word) <= 3 or is_number(word) or "=" in word for word in words)
    return bool(re.search("[,;，]", text)) or (len(words) > 1 and is_short)


def inline_table(text: str) -> pd.DataFrame:
    """`1,2,3` is one column, called `value`. `a=1,b=2` is one row, with those names."""
    text = re.sub(r"\s*=\s*", "=", text.replace("，", ", ")).strip(" ,;")
    if re.search(r"\d,\d", text) and re.search(r"[\s;]", text):
        raise DataError(
            f"In {text!r}, a comma might part two values or belong to a number. Write numbers with a decimal point "
            "and no thousands separator, and part them all alike."
        )
    items = re.split(r"\s*[,;]\s*|\s+", text)
    if "" in items:
        raise DataError(f"A value is lacking in {text!r}. Write NA for one that is missing.")
    if "=" in text:
        pairs = dict(item.split("=") for item in items if item.count("=") == 1)
        if len(pairs) < len(items):
            raise DataError(f"In {text!r}, give each value a name of its own, as in a=1,b=2, or give none a name.")
        table = grid_of([list(pairs.values())]).set_axis(list(pairs), axis=1)
    else:
        table = grid_of([[item] for item in items]).set_axis([COLUMN], axis=1)
    notices: list[str] = []
    return announced(with_numbers(without_missing(table, None, notices), ".", True, notices), notices)

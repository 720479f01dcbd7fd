"""Numbers written as text, with either decimal mark and with or without thousands separators."""

import re

import pandas as pd


def _pattern(decimal: str, thousands: str) -> str:
    # The second grouping is the Indian one, 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"[-+−]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?".replace(r"\d", "[0-9]")


OTHER_MARK = {".": ",", ",": "."}
PATTERNS = {decimal: _pattern(decimal, thousands) for decimal, thousands in OTHER_MARK.items()}
_EITHER = re.compile("|".join(PATTERNS.values()))


def is_number(cell: object) -> bool:
    return bool(_EITHER.fullmatch(cell)) if isinstance(cell, str) else pd.notna(cell)


def values_of(texts: pd.Series, decimal: str) -> pd.Series:
    """NaN for a text that is no number with this decimal mark."""
    bare = texts.where(texts.str.fullmatch(PATTERNS[decimal])).str.replace(
        f"[{OTHER_MARK[decimal]} '’]", "", regex=True
    )
    return bare.str.replace(",", ".").str.replace("−", "-").astype(float)

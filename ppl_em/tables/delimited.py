"""The rows of CSV and its relatives."""

import csv
import io
import re

import chardet
import clevercsv

from ppl_em.errors import DataError
from ppl_em.tables.limits import check_shape

# Left to choose among all encodings, a detector takes short accented tables for Cyrillic or Hebrew ones.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252")
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 100_000


def decoded(content: bytes, encoding: str | None, notices: list[str]) -> str:
    name = encoding or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise DataError("This is not text, Excel, Parquet or Stata. Save it as one of those, or give `--encoding`.")
    try:
        text = content.decode(name)
    except (UnicodeError, LookupError) as error:
        raise DataError(f"The text cannot be read as {name} ({error}). Give the right `--encoding`.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"Line {line} holds a null character. The file is damaged, or needs another `--encoding`.")
    if encoding is None and not name.lower().startswith("utf") and not text.isascii():
        notices.append(f"The text is read as {name}. If its labels look wrong, give `--encoding`.")
    return re.sub(r"\r*\n|\r", "\n", text.removeprefix("\ufeff"))


def split(text: str, delimiter: str | None) -> tuple[list[list[str]], str]:
    """The rows, and the delimiter between their cells."""
    if declared := re.match(r'"?sep=(.)"?\1*$', text, re.IGNORECASE | re.MULTILINE):
        delimiter, text = delimiter or declared[1], text[declared.end() :]
    if delimiter is None:
        sample = "\n".join(text[:_SAMPLE_CHARACTERS].strip("\n").split("\n")[:_SAMPLE_LINES])
        delimiter = getattr(clevercsv.Sniffer().sniff(sample, _DELIMITERS), "delimiter", None) or _NO_DELIMITER
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise DataError(f"`--delimiter` must be one character, or `tab`, not {delimiter!r}.")
    rows: list[list[str]] = []
    widest = 0
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append(row)
            widest = max(widest, len(row))
            check_shape(len(rows), widest)
    except csv.Error as error:
        raise DataError(
            f"Row {len(rows) + 1} cannot be split into cells ({error}). Look there for a stray quotation mark."
        ) from error
    if delimiter == "," and _is_one_column_of_decimals(rows):
        return [[",".join(row)] for row in rows], _NO_DELIMITER
    return rows, delimiter


def _is_one_column_of_decimals(rows: list[list[str]]) -> bool:
    """One name above cells such as 2,5: the commas are part of the numbers."""
    cut = [row for row in rows if len(row) > 1]
    return (
        bool(cut)
        and len(next(filter(None, rows))) == 1
        and all(re.fullmatch(r"\s*[-+−]?[\d.]+,\d[\d.]*([eE][-+]?\d+)?\s*", ",".join(row)) for row in cut)
    )

"""Tell the columns that describe a row, such as its identifier or its time of entry, from those that are data."""

import re

import numpy as np
import pandas as pd

IDENTIFIER = "an identifier"
# With fewer values than this, that they all differ says little.
_MANY = 20
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|identifier)(?:$|[\W_]))|[a-z]I[dD]$|(?:编号|序号|学号|工号)$")
_UNIT_NAME = re.compile(
    r"(?:respondent|participant|subject|person|patient|student|case|record|row|obs|serial)[\W_]*(?:no|nr|number|code|id)?\.?"
    r"|no\.?|nr\.?|#|index|rownames|unnamed.*|(?:\w+ )?name|e-?mail.*|姓名",
    re.IGNORECASE,
)
_COMMENT_NAME = re.compile(
    r"\b(?:comments?|remarks?|notes|feedback|suggestions|anything else|please specify)\b|备注|建议", re.IGNORECASE
)
_AMOUNT = re.compile(r"[-+(]?[$€£¥]? ?-?[\d.,]+ ?[-%$€£¥)]?")
_MOMENT = re.compile(
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d:\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d\d?, \d{4}"
)


def role_of(column: pd.Series) -> str | None:
    """What a column clearly is, if it is not data."""
    cells, name = column.dropna(), str(column.name).strip()
    if cells.empty:
        return "empty"
    if pd.api.types.is_datetime64_any_dtype(cells):
        return "a date or time"
    distinct, numbers = cells.nunique(), pd.to_numeric(cells.astype(object), errors="coerce")
    # A few bad cells among numbers are to be reported, and must not turn the column into text.
    is_text = 2 * numbers.count() <= len(cells)
    if not is_text and (numbers % 1 > 0).any():
        return None
    if name.casefold() == "id" or (_ID_NAME.search(name) and (2 * distinct > len(cells) or distinct > _MANY)):
        return IDENTIFIER
    if _UNIT_NAME.fullmatch(name) and distinct >= max(0.9 * len(cells), 3):
        return IDENTIFIER
    if is_text:
        return _role_of_text(cells.astype(str), name, len(column))
    # A run of whole numbers from zero may be the values of a frequency table.
    counts_rows = len(cells) >= _MANY and numbers.min() != 0 and (np.diff(np.sort(numbers.astype(float))) == 1).all()
    return IDENTIFIER if counts_rows else None


def _role_of_text(texts: pd.Series, name: str, rows: int) -> str | None:
    sample, distinct = texts.head(1000), texts.nunique()
    if np.mean([bool(_MOMENT.match(text)) for text in sample]) >= 0.9:
        return "a date or time"
    if np.mean([bool(_AMOUNT.fullmatch(text)) for text in sample]) > 0.5:
        # Percentages and prices are data, if not yet numbers.
        return None
    is_prose = np.mean([len(text.split()) >= 3 or len(text) >= 12 for text in sample]) >= 0.5
    if distinct == rows >= _MANY and not _COMMENT_NAME.search(name):
        return IDENTIFIER
    # A question may well ask about comments, so a long name announces them only if most rows skip it.
    is_comment = _COMMENT_NAME.search(name) and (2 * len(texts) < rows or (is_prose and len(name.split()) <= 4))
    is_varied = 2 * distinct > len(texts) and (distinct >= _MANY or (is_prose and rows >= _MANY))
    return "free text" if is_comment or is_varied else None


def may_identify(column: pd.Series) -> bool:
    """Whether a column that is taken for data has an identifier's name, or whole numbers that only ever rise."""
    cells = column.dropna()
    rises = pd.api.types.is_numeric_dtype(cells) and len(cells) >= _MANY and (np.diff(cells.astype(float)) > 0).all()
    return bool(_ID_NAME.search(str(column.name)) or (rises and (cells % 1 == 0).all()))

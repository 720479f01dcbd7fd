"""Read a table of data from a file."""

import io
import re
import warnings
from pathlib import Path

import pandas as pd

from ppl_em.errors import DataError

# pandas would also take "None" for missing, which is an ordinary answer in a survey.
_MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "#N/A", "NULL", "null", "."]


def read_table(path: Path) -> pd.DataFrame:
    """UTF-8 text with a header, and commas, semicolons or tabs between the cells."""
    try:
        text = path.read_text("utf-8-sig").strip("\n")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    header, _, body = text.partition("\n")
    # With one column there is nothing to separate, so a comma in a cell is a decimal one.
    separator = max(";,\t", key=header.count)
    commas = [] if separator == "," else re.findall(r"(?<![^;\t\n ])-?\d+,\d+(?![^;\t\n ])", body)
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", number) for number in commas):
        raise DataError(
            f"In {path}, the comma in {commas[0]} could mark decimals or thousands. Save the numbers with a decimal "
            "point and no thousands separator."
        )
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                decimal="," if commas else ".",
                index_col=False,
                skipinitialspace=separator != "\t",
                # With one column, an empty line is an empty cell, and in a series that is a gap.
                skip_blank_lines=separator in header,
                keep_default_na=False,
                na_values=_MISSING,
                low_memory=False,
            )
    except (ValueError, pd.errors.ParserWarning) as error:
        raise DataError(
            f"{path} cannot be read as a table: "
            f"{str(error).strip() if isinstance(error, ValueError) else 'a row is longer than the header'}. Its first "
            "line must name the columns, and every row must have as many cells."
        ) from error
    table = table.rename(columns=str.strip)
    table = table.loc[:, ~(table.columns.str.startswith("Unnamed: ") & table.isna().all())]
    if table.empty:
        raise DataError(f"{path} has no rows of data under its header.")
    if pd.to_numeric(table.columns.str.replace(r"(?<=.)\.\d+$", "", regex=True), errors="coerce").notna().all():
        raise DataError(f"The first line of {path} holds numbers, not names. Add a header that names the columns.")
    return table

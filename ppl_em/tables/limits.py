"""How large a table may be."""

from ppl_em.errors import DataError

MOST_BYTES = 500_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 50_000_000


def check_bytes(size: int, what: str = "The file") -> None:
    if size > MOST_BYTES:
        raise DataError(f"{what} is over the limit of {MOST_BYTES / 1e6:g} MB. Keep only the rows and columns needed.")


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(f"The table spans {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep those needed.")
    if rows * columns > MOST_CELLS:
        raise DataError(
            f"The table spans {rows:,} rows by {columns:,} columns, and the limit is {MOST_CELLS:,} cells. Keep only "
            "those needed, and delete any stray cell far from the rest."
        )

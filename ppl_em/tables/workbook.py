"""The rows of one sheet of an Excel workbook."""

import io
import re
import zipfile
import zlib
from functools import partial
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ppl_em.errors import DataError
from ppl_em.findings import listed
from ppl_em.tables.grid import tidy
from ppl_em.tables.limits import check_bytes, check_shape

ZIP, LEGACY = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def sheet_rows(content: bytes, sheet: str | None) -> list[list[Any]]:
    try:
        if content.startswith(ZIP):
            _check_unpacked(content)
        chosen = _chosen(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise DataError(
            f"This cannot be opened as a workbook ({error}). Save it again as .xlsx, with no password."
        ) from error
    last_row, last_column = chosen.end or (0, 0)
    check_shape(last_row + 1, last_column + 1)
    return [[_plain(cell) for cell in row] for row in chosen.to_python(skip_empty_area=False, preserve_errors=True)]


def _check_unpacked(content: bytes) -> None:
    """A small file can unpack to a huge one, and opening a sheet allocates the rectangle that its cells span."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), "Unpacked, the workbook")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            last_row, columns = 0, set()
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                last_row = max(last_row, int(cell[2]))
                columns.add(cell[1])
            check_shape(last_row, max(map(_column_number, columns), default=0))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _chosen(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [sheet.name for sheet in sheets]
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        name = (by_number | {tidy(name).casefold(): name for name in names}).get(tidy(wanted).casefold())
        if name is None:
            raise DataError(f"There is no sheet `{wanted}`. The sheets are {listed(names, 20)}.")
        return open_sheet(name)
    visible = (open_sheet(sheet.name) for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in visible if sheet.height]
    if not filled:
        raise DataError("The workbook is empty.")
    if len(filled) > 1:
        raise DataError(
            f"Several sheets hold data: {listed([sheet.name for sheet in filled], 20)}. Choose one with `--sheet`."
        )
    return filled[0]


def _plain(cell: Any) -> Any:
    """A number, or the text that stands for anything else."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, int) else str(cell)

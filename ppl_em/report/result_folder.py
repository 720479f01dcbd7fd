"""What the reports of simulations, studies and selections share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_em.analysis.folder import check_folder, write_folder
from ppl_em.analysis.records import as_json
from ppl_em.report.document import Block, Document, Text
from ppl_em.report.escaping import for_spreadsheet
from ppl_em.report.page import report_files


def write_results(
    folder: Path, document: Document, files: Mapping[str, str], name: str, record: dict[str, Any]
) -> Path:
    """The report, the files, and the record as `name`.json. Returns the page's path."""
    write_folder(folder, {**report_files(document), **files, f"{name}.json": as_json(record) + "\n"})
    return folder / "report.html"


def prepare(folder: Path, name: str, files: Iterable[str]) -> None:
    """Fail before the work, and not after it, if the results could not be written."""
    folder.mkdir(parents=True, exist_ok=True)
    check_folder(folder, ["report.html", "report.md", f"{name}.json", *files])


def spreadsheet(table: pd.DataFrame) -> str:
    """CSV at full precision. The byte order mark tells Excel that the labels are UTF-8."""
    cells = (
        table.reset_index().astype(object).map(lambda cell: for_spreadsheet(cell) if isinstance(cell, str) else cell)
    )
    return "\ufeff" + cells.to_csv(index=False, lineterminator="\n")


def noted(notes: Iterable[str]) -> list[Block]:
    return [Text(note.replace("`", "")) for note in notes]


def reproduced_by(command: str) -> list[Block]:
    return [Text(command, "code", "To reproduce it")] if command else []

"""Everything that `Comparison.save` writes."""

from dataclasses import replace
from pathlib import Path

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.folder import check_folder, write_folder
from ppl_em.analysis.saved import ARCHIVE, DRAWS, RESULT, SavedComparison, result_files
from ppl_em.analysis.saved_source import ROWS
from ppl_em.report.document import Document
from ppl_em.report.page import report_files
from ppl_em.report.sections import COMMAND, comparison_document
from ppl_em.report.tables import as_csv, as_latex


def check_destination(folder: Path) -> None:
    """Refuse, before any work, a folder in which saving would overwrite a file of the user's."""
    check_folder(folder, ["report.html", "report.md", "table.csv", "table.tex", RESULT, DRAWS, ARCHIVE, ROWS])


def document_of(comparison: Comparison, title: str = "", command: str = "") -> Document:
    """A loaded comparison has no model to draw from, so it keeps the document that it was saved with."""
    document = (
        Document.from_record(comparison.report)
        if isinstance(comparison, SavedComparison)
        else comparison_document(comparison)
    )
    document = replace(document, title=title or document.title)
    return document.with_text(COMMAND, command) if command else document


def save_comparison(comparison: Comparison, folder: Path, title: str, command: str) -> Path:
    document = document_of(comparison, title, command)
    tables = {"table.csv": as_csv(comparison.table), "table.tex": as_latex(comparison.table)}
    write_folder(folder, {**report_files(document), **tables, **result_files(comparison, document.as_record())})
    return folder / "report.html"

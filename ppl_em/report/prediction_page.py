"""Predictions as CSV, with a page that sums them up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.report.document import Block, Document, Picture, Table, Text, attempted, some_of
from ppl_em.report.drawing import DATA, drawing, finished, panel
from ppl_em.report.escaping import for_spreadsheet
from ppl_em.report.result_folder import reproduced_by, write_results

PREDICTIONS = "predictions.csv"
_ROWS_SHOWN = 10


def as_csv(table: pd.DataFrame, header: bool = True) -> str:
    text = {
        name: cells.astype(object).map(for_spreadsheet, na_action="ignore")
        for name, cells in table.select_dtypes(exclude=["number", "bool"]).items()
    }
    safe = pd.DataFrame({name: text.get(name, cells) for name, cells in table.items()})
    return safe.rename(columns=for_spreadsheet).to_csv(index=False, header=header, lineterminator="\n")


def _shown(rows: pd.DataFrame, title: str, caption: str) -> Table:
    cells = rows.astype(object).map(lambda c: "" if pd.isna(c) else f"{c:.3f}" if isinstance(c, float) else c)
    return Table.of(cells.rename_axis("row").rename(columns=lambda name: str(name).replace("_", " ")), title, caption)


def _states(table: pd.DataFrame) -> Iterator[Block]:
    for name in (str(name) for name in table.columns if str(name).endswith("most_likely")):
        prefix = name.removesuffix("most_likely")
        chances = table.loc[:, table.columns.astype(str).str.startswith(f"{prefix}probability_")]
        labels = [column.removeprefix(f"{prefix}probability_") for column in chances.columns]
        chosen = [int((table[name].astype(str) == label).sum()) for label in labels]
        sizes = pd.DataFrame({"most likely for": chosen, "expected": chances.sum().round(1).to_numpy()}, labels)
        whose = f" ({prefix.strip('_')})" if prefix else ""
        yield Table.of(
            sizes.rename_axis("state"), f"Rows in each state{whose}", "Expected is the sum of probabilities."
        )
        axes = panel(across="the highest probability", up="rows")
        axes.hist(chances.max(axis=1), np.linspace(0, 1, 21), color=DATA)
        yield Picture(f"How sure the states are{whose}", "A row near 1 is clearly in one state.", [finished(axes)])


def write_predictions(table: pd.DataFrame, folder: Path, record: dict[str, Any], title: str, command: str) -> Path:
    numbered = table if table.index.name == "row" else table.set_axis(range(1, len(table) + 1))
    scored = numbered.dropna(subset="log_density")
    left_out = f" {len(table) - len(scored):,} could not be scored." if len(scored) < len(table) else ""
    with drawing():
        sections: dict[str, list[Block]] = {
            "The predictions": [
                Text(f"{PREDICTIONS} has {len(table):,} rows.{left_out}"),
                *attempted("The states", _states, scored),
            ],
            "The rows": [
                _shown(numbered.head(_ROWS_SHOWN), "From the top", some_of(_ROWS_SHOWN, len(table), "rows").strip()),
                _shown(scored.nsmallest(_ROWS_SHOWN, "log_density"), "Least expected", "Those of lowest density."),
                *reproduced_by(command),
            ],
        }
    return write_results(
        folder, Document(title, sections), {PREDICTIONS: f"\ufeff{as_csv(table)}"}, "prediction", record
    )

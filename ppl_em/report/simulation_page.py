"""A simulated table as a file, with a page that shows what was drawn."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.report.document import Block, Document, Picture, Table, Text, attempted, some_of
from ppl_em.report.drawing import DATA, drawing, finished, panel, rows_panel
from ppl_em.report.result_folder import reproduced_by, write_results

DATA_FILE = "data.csv"
_FIRST_ROWS, _MOST_COLUMNS, _MOST_LEVELS, _MOST_VALUES = 10, 12, 12, 3000


def as_data(table: pd.DataFrame) -> str:
    """CSV that reads back as this table. Unlike a table of results, its labels are left exactly as they are."""
    whole = [
        name
        for name, cells in table.select_dtypes(float).items()
        if ((cells % 1 == 0) & (cells.abs() < 2**53) | cells.isna()).all()
    ]
    return table.astype(dict.fromkeys(whole, "Int64")).to_csv(index=False, lineterminator="\n")


def _columns(table: pd.DataFrame, weights: str | None) -> Iterator[Picture]:
    frequencies = table[weights] if weights else pd.Series(1, table.index)
    names, panels = [name for name in table.columns if name != weights], []
    for name in names[:_MOST_COLUMNS] if frequencies.sum() > _FIRST_ROWS else ():
        cells = table[name].dropna()
        if pd.api.types.is_numeric_dtype(cells) and cells.nunique() > _MOST_LEVELS:
            axes, values = panel(name, up="rows"), cells.to_numpy(float)
            step = max(np.ceil(np.ptp(values) / 30), 1)
            bins = 30 if (values % 1).any() else np.arange(values.min() - 0.5, values.max() + step, step)
            axes.hist(values, bins, weights=frequencies[cells.index], color=DATA)
        elif 0 < len(counts := frequencies.groupby(cells).sum()) <= _MOST_LEVELS:
            axes = rows_panel(
                [f"{level:g}" if isinstance(level, float) else level for level in counts.index], name, "rows"
            )
            axes.barh(range(len(counts)), counts, color=DATA)
        else:
            continue
        panels.append(finished(axes))
    if panels:
        yield Picture(
            "The columns", "How often each value occurs." + some_of(len(panels), len(names), "columns"), panels
        )


def _values(table: pd.DataFrame) -> Table:
    values = np.concatenate([np.ravel(array) for array in table.attrs["values"].values()]).round(12)
    rows = [(label, f"{value:.6g}") for label, value in zip(table.attrs["labels"], values, strict=True)]
    return Table(
        ["parameter", "value"], rows[:_MOST_VALUES], caption=some_of(_MOST_VALUES, len(rows), "values").strip()
    )


def write_simulation(table: pd.DataFrame, folder: Path, record: dict[str, Any], title: str, command: str) -> Path:
    first = table.head(_FIRST_ROWS).set_axis(pd.RangeIndex(1, 1 + min(len(table), _FIRST_ROWS), name="row"))
    cells = first.astype(object).map(
        lambda cell: "" if pd.isna(cell) else f"{cell:.6g}" if isinstance(cell, float) else cell
    )
    with drawing():
        sections: dict[str, list[Block]] = {
            "The table": [
                Text(f"{DATA_FILE} has {len(table):,} rows, drawn at {record['drawn_at']} with seed {record['seed']}."),
                Table.of(cells, caption=some_of(len(first), len(table), "rows").strip()),
                *attempted("The columns", _columns, table, record["weights"]),
            ],
            "The parameters": [_values(table), *reproduced_by(command)],
        }
    return write_results(folder, Document(title, sections), {DATA_FILE: as_data(table)}, "simulation", record)

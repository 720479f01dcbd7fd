"""Tables as plain data for JSON."""

from typing import Any

import numpy as np
import pandas as pd


def rows_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A dict for each row, its index included, with None for what JSON has no number for."""
    cells = table.reset_index().replace([np.inf, -np.inf], np.nan).astype(object)
    return cells.where(cells.notna(), None).to_dict("records")

"""Round a table to the digits that its uncertainty supports."""

import numpy as np
import pandas as pd

HEADINGS = {
    "em": "EM",
    "em_se": "se",
    "map": "MAP",
    "mean": "mean",
    "sd": "sd",
    "lower": "2.5%",
    "upper": "97.5%",
    "r_hat": "R-hat",
    "ess_bulk": "ESS",
    "em_lower": "EM 2.5%",
    "em_upper": "EM 97.5%",
    "gap": "gap",
    "se_ratio": "se/sd",
}
# What fits across a terminal or a printed page.
BRIEF = ["em", "em_se", "map", "mean", "sd", "lower", "upper", "r_hat", "ess_bulk"]
_FIXED_DECIMALS = {"r_hat": 3, "ess_bulk": 0, "gap": 2, "se_ratio": 2}


def written(value: float, decimals: int) -> str:
    if not np.isfinite(value):
        return "–"
    value = round(value, decimals) + 0.0
    if value == 0 or -6 <= decimals <= 7:
        return f"{value:.{min(max(decimals, 0), 7)}f}"
    return f"{value:.{min(max(int(np.floor(np.log10(abs(value)))) + decimals, 0), 15)}e}"


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Text, with three significant digits of each row's uncertainty, under readable headings."""
    size = table[next(name for name in ("em", "map", "mean") if name in table)].abs()
    spread = table.get("sd", table.get("em_se", 1e-3 * size))
    spread = spread.where(spread > 1e-14 * size, 0.1 * size.clip(lower=1e-1))
    decimals = (2 - np.floor(np.log10(spread))).fillna(3).astype(int)
    cells = {
        HEADINGS[name]: [
            written(value, _FIXED_DECIMALS.get(name, digits))
            for value, digits in zip(table[name], decimals, strict=True)
        ]
        for name in HEADINGS
        if name in table
    }
    return pd.DataFrame(cells, table.index)

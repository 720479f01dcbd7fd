"""How a column's cells stand for a model's observed values, learnt from pairs of the two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ppl_em.columns import MOST_LEVELS

# From a cell to its value, before any change of origin and unit, and back.
_TRANSFORMS: tuple[tuple[Callable[..., Any], Callable[..., Any]], ...] = (
    (np.positive, np.positive),
    (np.log, np.exp),
    (np.log1p, np.expm1),
    (np.sqrt, np.square),
    (logit, expit),
    (np.reciprocal, np.reciprocal),
)


@dataclass(frozen=True)
class Coding:
    """`labels` holds the cell for each value seen. Any other value is `inverse(origin + unit * value)`."""

    labels: pd.Series | None
    inverse: Callable[..., Any] | None = None
    origin: float = 0.0
    unit: float = 1.0

    @property
    def is_identity(self) -> bool:
        return self.inverse is np.positive and (self.origin, self.unit) == (0, 1)

    def cells(self, values: np.ndarray) -> pd.Series:
        """Empty where a value has no cell."""
        if self.inverse is None:
            return pd.Series(values).map(self.labels)
        cells = pd.Series(self.inverse(self.origin + self.unit * values))
        return cells if self.labels is None else pd.Series(values).map(self.labels).fillna(cells)


def learn_coding(cells: pd.Series, values: np.ndarray, discrete: bool) -> Coding | None:
    """None unless the values are the cells under a simple transform, or codes for them."""
    if cells.isna().any():
        return None
    numeric = pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)
    # Numbers may be stored as text.
    is_written = (
        not numeric
        and not pd.api.types.is_bool_dtype(cells)
        and pd.to_numeric(cells.iloc[:1], errors="coerce").notna().all()
    )
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float) if numeric or is_written else None
    if numbers is not None and np.array_equal(numbers, values):
        return Coding(None, np.positive)
    labels = _labels(cells, values, numeric) if discrete else None
    for forward, inverse in _TRANSFORMS if numbers is not None and np.ptp(values) > 0 else ():
        transformed, low, high = forward(numbers), values.argmin(), values.argmax()
        unit = (transformed[high] - transformed[low]) / (values[high] - values[low])
        origin = transformed[low] - unit * values[low]
        if unit != 0 and np.abs(origin + unit * values - transformed).max() < 1e-9 * np.ptp(transformed):
            return Coding(labels, inverse, origin, unit)
    return None if labels is None else Coding(labels)


def _labels(cells: pd.Series, values: np.ndarray, numeric: bool) -> pd.Series | None:
    """The first cell seen for each value, if equal cells have equal values. Text may have several spellings."""
    if cells.nunique() > MOST_LEVELS:
        return None
    pairs = pd.DataFrame({"cell": cells.to_numpy(), "value": values}).drop_duplicates()
    # A number that is cut into classes cannot be got back from its class.
    if pairs["cell"].duplicated().any() or (numeric and pairs["value"].duplicated().any()):
        return None
    return pairs.drop_duplicates("value").set_index("value")["cell"]

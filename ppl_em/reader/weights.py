"""Check frequency weights and give them to the units."""

from typing import Any

import numpy as np

from ppl_em.errors import DataError, ModelError, WeightsMismatch
from ppl_em.reader.units import Group


def checked_weights(weights: Any) -> np.ndarray:
    try:
        frequencies = np.array(weights, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"`weights` must be numbers: {error}.") from error
    if (bad := ~(np.isfinite(frequencies) & (frequencies >= 0))).any():
        raise DataError(
            f"`weights` are frequencies and must be finite and not negative, but entry {bad.argmax()} is "
            f"{frequencies.flat[bad.argmax()]}."
        )
    return frequencies


def assign_weights(groups: list[Group], weights: Any) -> None:
    if weights is None:
        return
    frequencies = checked_weights(weights)
    if not frequencies.any():
        raise DataError("`weights` are all zero, which leaves no data to fit.")
    for group in groups:
        name = group.name
        if group.kind == "chain":
            raise ModelError(
                f"`weights` cannot apply to the steps of the chain `{name}`. Repeat the sequences instead."
            )
        shape = group.latents[0].shape if group.latents and group.latents[0].unit_axis is None else (group.units,)
        if frequencies.shape not in ((group.units,), shape, shape[:1]):
            raise WeightsMismatch(
                f"`weights` has the shape {frequencies.shape}, but `{name}` has {group.units} units. Give one "
                "frequency for each unit."
            )
        group.weights = np.repeat(frequencies.ravel(), group.units // frequencies.size)

"""Which units repeat others, and which have the same gaps."""

from collections.abc import Sequence

import numpy as np

from ppl_em.algebra.arrays import distinct_rows, mixed, packed
from ppl_em.compiled import kernel
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.points import SHORTEST_PIECE

_PROBED_UNITS, _SORTED_FROM = 20_000, 500


def distinct_units(factors: Sequence[Factor], units: int) -> tuple[np.ndarray, np.ndarray] | None:
    """One unit of each kind and each unit's kind, or None if too few units repeat for that to pay."""
    for factor in factors if units > _PROBED_UNITS else ():
        if factor.is_column(units) and len(distinct_rows(factor.values[:_PROBED_UNITS])[0]) > 0.995 * _PROBED_UNITS:
            return None
    codes = np.zeros((units, 2), np.int64)
    for index, factor in enumerate(factors):
        data = factor.values if factor.covariates is None else np.column_stack([factor.covariates, factor.values])
        bits = packed(data, float if data.dtype.kind == "f" else np.int64).reshape(len(factor.unit), -1).view(np.int64)
        _add_row_hashes(
            codes, index, factor.groups, packed(factor.unit, np.int32), packed(factor.group, np.int32), bits
        )
    first, kind = distinct_rows(codes)
    return (first, kind) if len(first) < units else None


@kernel
def _add_row_hashes(
    codes: np.ndarray, salt: int, groups: int, unit: np.ndarray, group: np.ndarray, bits: np.ndarray
) -> None:
    """Sums do not depend on the order of a unit's rows, and 128 bits rule out a chance match."""
    seeds = np.empty((groups, 2), np.int64)
    for own in range(len(seeds)):
        for half in range(2):
            seeds[own, half] = mixed(mixed(np.int64(half + 1), salt << 2), own)
    for row in range(len(unit)):
        low, high = seeds[np.uint32(group[row]), 0], seeds[np.uint32(group[row]), 1]
        for column in range(bits.shape[1]):
            low, high = mixed(low, bits[row, column]), mixed(high, bits[row, column])
        codes[np.uint32(unit[row]), 0] += low
        codes[np.uint32(unit[row]), 1] += high


def by_pattern(factors: Sequence[Factor], units: int) -> np.ndarray | None:
    """An order of the units that makes long pieces, if their Normal points fall into a few patterns of groups."""
    patterns = []
    for factor in factors if units >= _SORTED_FROM else ():
        is_patchy = not factor.is_column(units) and 0 < len(factor.unit) <= units
        if isinstance(factor.family, Gaussian) and is_patchy and factor.groups < len(factor.unit):
            patterns.append(np.full(units, -1, np.int32))
            patterns[-1][factor.unit] = factor.group
    if not patterns:
        return None
    pattern = distinct_rows(np.column_stack(patterns))[1]
    is_common = np.bincount(pattern)[pattern] >= SHORTEST_PIECE
    return np.argsort(pattern, kind="stable") if is_common.mean() > 0.5 else None

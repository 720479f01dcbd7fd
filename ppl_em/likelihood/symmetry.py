"""Label symmetries: swaps of two latent values that a change of the parameters undoes exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.forms import skeleton
from ppl_em.likelihood.families.given import Given
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Part
from ppl_em.likelihood.problem import Problem

_MOST_LABELS = 40
_MOST_GROUPS = 5000
# A general density holds all its parameters in one expression, and this many views of it tell them apart.
_VARIANTS = 8
# Responsibilities are alike if they differ by less than this in all, for the average unit.
_ALIKE = 0.05


@dataclass(frozen=True, eq=False)
class Swap:
    """The values `matrix @ values + offset` give the same likelihood, with the two `labels` exchanged.

    `orders` holds, for each part, the state that takes each state's place.
    """

    latent: str
    labels: tuple[int, int]
    orders: tuple[np.ndarray, ...]
    matrix: sparse.csr_array
    offset: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Along the last axis of a vector or a matrix."""
        return (self.matrix @ values.T).T + self.offset


def _candidates(problem: Problem) -> Iterator[tuple[str, tuple[int, int], tuple[np.ndarray, ...]]]:
    """Swaps in one latent, and the same swap in all the latents at once."""
    tables = [
        np.column_stack([np.zeros(p.states, int), *(z.by_state.reshape(p.states, -1) for z in p.latents)])[:, 1:]
        for p in problem.parts
    ]
    names = [[z.name for z in part.latents for _ in range(z.by_state[0].size)] for part in problem.parts]
    columns = [(part, column) for part, table in enumerate(tables) for column in range(table.shape[1])]
    for chosen in [[column] for column in columns] + [columns] * (len(columns) > 1):
        labels = sorted(set.intersection(*(set(tables[part][:, column].tolist()) for part, column in chosen)))
        for a, b in combinations(labels if len(labels) <= _MOST_LABELS else (), 2):
            swapped = [table.copy() for table in tables]
            for part, column in chosen:
                own = tables[part][:, column]
                swapped[part][:, column] = np.where(own == a, b, np.where(own == b, a, own))
            orders = tuple(
                distinct_rows(np.vstack(pair))[1][len(pair[0]) :] for pair in zip(tables, swapped, strict=True)
            )
            name = ", ".join(dict.fromkeys(names[part][column] for part, column in chosen))
            yield name, (a, b), tuple(o if t.size else np.arange(len(t)) for o, t in zip(orders, tables, strict=True))


def _reordered(cells: np.ndarray, part: Part, index: int, order: np.ndarray) -> np.ndarray | None:
    """A factor's (groups, states, ...) array with its states in a new order; None if it does not have them all."""
    states = part.factors[index].states
    if not np.isin(order[states], states).all():
        return None
    cells = cells[:, np.searchsorted(states, order[states])]
    return cells[:, :, order] if isinstance(part, Chain) and index == len(part.factors) - 1 else cells


def find_swaps(problem: Problem, generic: np.ndarray) -> list[Swap]:
    """The symmetries of the likelihood that are affine in the parameters, checked at the values `generic`.

    The arguments of each state must become those of its partner. Their skeletons make that a linear system.
    """
    candidates, size = list(_candidates(problem)), problem.space.size
    if not candidates:
        return []
    blocks, matrices, offsets = [], [], list[np.ndarray]()
    for place, part in enumerate(problem.parts):
        for index, factor in enumerate(part.factors):
            for argument in (argument[:: 1 + factor.groups // _MOST_GROUPS] for argument in factor.arguments):
                for variant in range(
                    0 if argument.constant.all() else _VARIANTS if type(factor.family) is Given else 1
                ):
                    matrix, offset = skeleton(argument, size, variant)
                    blocks.append(
                        (place, index, sum(map(len, offsets)) + np.arange(argument.size).reshape(argument.shape))
                    )
                    matrices.append(matrix)
                    offsets.append(offset)
    if not blocks:
        return []
    # The last column holds the offsets.
    system = sparse.hstack([sparse.vstack(matrices), sparse.csr_array(np.concatenate(offsets)[:, None])], "csr")
    system.data[~np.isfinite(system.data)] = 0
    transposed = system[:, :size].T.tocsr()
    normal = transposed @ system[:, :size]
    inverse = _block_inverse(normal + sparse.diags_array(1e-10 * normal.diagonal() + 1e-200))
    swaps, before = [], problem.coefficients(generic)
    for name, labels, orders in candidates:
        partners = [_reordered(rows, problem.parts[place], index, orders[place]) for place, index, rows in blocks]
        if any(rows is None for rows in partners):
            continue
        wanted = transposed @ (system[np.concatenate([np.ravel(rows) for rows in partners])] - system)  # type: ignore[arg-type]
        change = inverse @ wanted
        change = sparse.csr_array(change + inverse @ (wanted - normal @ change))
        change.data = np.where(np.abs(change.data - change.data.round()) < 1e-5, change.data.round(), change.data)
        change.eliminate_zeros()
        swap = Swap(
            name,
            labels,
            orders,
            sparse.eye_array(size, format="csr") + change[:, :size],
            change[:, [size]].toarray()[:, 0],
        )
        if _holds(swap, problem, generic, before):
            swaps.append(swap)
    return swaps


def _block_inverse(matrix: sparse.csr_array) -> sparse.csr_array:
    """Most parameters share no argument with any other, so the matrix falls into small blocks."""
    block = connected_components(matrix, directed=False)[1]
    sizes, order, entries = np.bincount(block)[block], np.argsort(block, kind="stable"), []
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        rows, columns = (each.ravel() for each in np.broadcast_arrays(members[:, :, None], members[:, None, :]))
        entries.append((np.linalg.inv(matrix[rows, columns].reshape(-1, size, size)).ravel(), rows, columns))
    numbers, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((numbers, (rows, columns)), shape=matrix.shape)


def _holds(swap: Swap, problem: Problem, generic: np.ndarray, before: list) -> bool:
    after = problem.coefficients(swap(generic))
    for part, order, old, new in zip(problem.parts, swap.orders, before, after, strict=True):
        if not np.allclose(new.anchors, old.anchors[order], rtol=1e-9, atol=0):
            return False
        for index in range(len(part.factors)):
            wanted = _reordered(part.cells(index, old.natural), part, index, order)
            if wanted is None or not np.allclose(part.cells(index, new.natural), wanted, rtol=1e-8, atol=1e-12):
                return False
    return True


def _allowed(problem: Problem, values: np.ndarray) -> bool:
    return problem.space.allows(values) and np.allclose(problem.space.clipped(values), values, 1e-9, 1e-14)


def _log_prior(problem: Problem, values: np.ndarray) -> float:
    return 0.0 if problem.prior is None else float(problem.prior.log_density(problem.space.clipped(values))[0])


def permitted(swaps: list[Swap], problem: Problem, values: np.ndarray) -> list[Swap]:
    """The swaps that keep these values within their constraints, and leave any prior unchanged there."""
    here = _log_prior(problem, values)
    options = ((swap, swap(values)) for swap in swaps)
    return [
        s
        for s, moved in options
        if _allowed(problem, moved) and np.isclose(_log_prior(problem, moved), here, 1e-10, 1e-9)
    ]


def swapped(swaps: list[Swap], problem: Problem, values: np.ndarray) -> np.ndarray:
    """The values after each of the swaps in turn."""
    for swap in swaps:
        values = problem.space.clipped(swap(values))
    return values


def favoured_swaps(swaps: list[Swap], problem: Problem, values: np.ndarray) -> list[Swap]:
    """Swaps, to be made in turn, that lead to the labelling that the problem's prior likes best."""
    made: list[Swap] = []
    # Rounding in a swap could otherwise gain a little for ever.
    while len(made) <= len(swaps) ** 2 and (options := [swap for swap in swaps if _allowed(problem, swap(values))]):
        best = max(options, key=lambda swap: _log_prior(problem, swap(values)))
        if not _log_prior(problem, best(values)) > _log_prior(problem, values) + 1e-6:
            break
        made.append(best)
        values = swapped([best], problem, values)
    return made


def is_relabelling(problem: Problem, values: np.ndarray, other: np.ndarray) -> bool:
    """Whether two optima score and sort the units alike, under different labels. This needs no affine swap."""
    reordered = False
    for part, here, there in zip(problem.parts, problem.coefficients(values), problem.coefficients(other), strict=True):
        (scores, own), (their_scores, theirs) = part.posterior(here), part.posterior(there)
        if np.nanmean(np.abs(scores - their_scores)) > 2 * _ALIKE:
            return False
        distances = cdist(own.T, theirs.T, "cityblock")
        states, partners = linear_sum_assignment(distances)
        if distances[states, partners].sum() > _ALIKE * len(own):
            return False
        reordered |= bool(part.latents) and distances.trace() > 2 * _ALIKE * len(own)
    return reordered


def sorting_swaps(swaps: list[Swap], problem: Problem, values: np.ndarray) -> list[Swap]:
    """Swaps, to be made in turn, that put exchangeable states in ascending order of the mean of their data."""
    if not swaps:
        return []
    profiles = [_profile(*pair) for pair in zip(problem.parts, problem.responsibilities(values), strict=True)]
    made: list[Swap] = []
    for _ in range(len(swaps) ** 2 + 1):
        swap = next((s for s in swaps if _out_of_order(s, profiles) and _allowed(problem, s(values))), None)
        if swap is None:
            break
        made.append(swap)
        values = swapped([swap], problem, values)
        profiles = [profile[order] for profile, order in zip(profiles, swap.orders, strict=True)]
    return made


def _out_of_order(swap: Swap, profiles: list[np.ndarray]) -> bool:
    for profile, order in zip(profiles, swap.orders, strict=True):
        low = int((order != np.arange(len(order))).argmax())
        rise = profile[order[low]] - profile[low]
        if (clear := np.abs(rise) > 1e-5).any():
            return bool(rise[clear][0] < 0)
    return False


def _profile(part: Part, shares: np.ndarray) -> np.ndarray:
    """(states, variables): each state's mean of each standardised variable and, to break ties, of its square."""
    shares = shares * part.weights[:, None] if len(part.weights) else shares
    columns = [np.zeros(part.states)]
    for power in (1, 2):
        for factor in (factor for factor in part.factors if factor.observed and len(factor.unit)):
            table = factor.values.reshape(len(factor.unit), -1)
            line = table @ np.arange(table.shape[1]) if factor.family.has_trials else table[:, 0]
            own = shares[factor.unit]
            columns.append(
                ((line - line.mean()) / (line.std() or 1)) ** power @ own / np.maximum(own.sum(axis=0), 1e-300)
            )
    return np.column_stack(columns)

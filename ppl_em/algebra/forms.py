"""Recognise the form of expressions: affine, monomial, or an inequality."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_em.algebra import scalar as s
from ppl_em.algebra.store import ONE, Store, reached_from
from ppl_em.algebra.symbolic import Symbolic


class Expansion(NamedTuple):
    """Flat expressions as weighted leaves: entry `i` gives `leaf[i]` the weight `weight[i]` in `row[i]`.

    `position` is a leaf's place among the parameters, or -1 if it is no parameter. Constants are left out;
    `offset` has each row's weight on the constant one.
    """

    row: np.ndarray
    leaf: Symbolic
    weight: np.ndarray
    position: np.ndarray
    offset: np.ndarray


class _Pairs(NamedTuple):
    """The operand pairs of some nodes, with each pair's node's operation and width."""

    op: np.ndarray
    width: np.ndarray
    left: np.ndarray
    right: np.ndarray
    scaled: np.ndarray
    number: np.ndarray


# Gives each pair's weight on its left and right operands; NaN makes the whole node a leaf.
type _Rule = Callable[[_Pairs], tuple[np.ndarray, np.ndarray]]


def _expand(expressions: Symbolic, rule: _Rule) -> Expansion:
    store = expressions.graph.store
    shape = (expressions.size, int(store.used[0]))
    row, node, weight = np.arange(shape[0]), expressions.nodes.ravel(), np.ones(shape[0])
    settled = [(row[:0], node[:0], weight[:0])]
    while len(row):
        owner, pairs = _pairs_of(store, node)
        on_left, on_right = rule(pairs)
        is_leaf = (store.op[node] <= s.CONTEXT) | (np.bincount(owner, np.isnan(on_left), len(node)) > 0)
        settled.append((row[is_leaf], node[is_leaf], weight[is_leaf]))
        owner, share = np.tile(owner, 2), np.concatenate([on_left, on_right])
        keep = ~is_leaf[owner] & (share != 0)
        operands = np.concatenate([pairs.left, pairs.right])[keep]
        row, node, weight = _merged(row[owner[keep]], operands, weight[owner[keep]] * share[keep], shape)
    row, node, weight = map(np.concatenate, zip(*settled, strict=True))
    row, node, weight = _merged(row, node, weight, shape)
    offset = np.bincount(row, np.where(node == ONE, weight, 0), shape[0])
    keep = (store.op[node] != s.CONSTANT) & (weight != 0)
    row, node, weight = row[keep], node[keep], weight[keep]
    position = np.where(store.op[node] == s.PARAMETER, store.left[store.start[node]], -1)
    return Expansion(row, Symbolic(expressions.graph, node), weight, position, offset)


def _pairs_of(store: Store, nodes: np.ndarray) -> tuple[np.ndarray, _Pairs]:
    widths = np.where(store.op[nodes] <= s.CONTEXT, 0, store.start[nodes + 1] - store.start[nodes])
    owner = np.repeat(np.arange(len(nodes)), widths)
    at = np.arange(len(owner)) + (store.start[nodes] - np.cumsum(widths) + widths)[owner]
    left, right = store.left[at], store.right[at]
    scaled = store.op[right] == s.CONSTANT
    return owner, _Pairs(store.op[nodes][owner], widths[owner], left, right, scaled, store.number[right])


def _merged(row: np.ndarray, node: np.ndarray, weight: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    keys, where = np.unique(row.astype(np.int64) * shape[1] + node, return_inverse=True)
    return keys // shape[1], keys % shape[1], np.bincount(where, weight, len(keys))


def affine(expressions: Symbolic) -> Expansion:
    """Each expression as `offset + sum(weight * leaf)`."""
    return _expand(expressions, lambda p: (np.where((p.op == s.SUM) & p.scaled, p.number, np.nan), 0 * p.width))


def monomial(expressions: Symbolic) -> Expansion:
    """Each expression as a constant times `prod(leaf ** weight)`."""

    def rule(p: _Pairs) -> tuple[np.ndarray, np.ndarray]:
        product = (p.op == s.SUM) & (p.width == 1)
        return np.select([product, p.op == s.POWER], [1.0, p.number], np.nan), 1.0 * product

    return _expand(expressions, rule)


def skeleton(expressions: Symbolic, size: int, variant: int = 0) -> tuple[sparse.csr_array, np.ndarray]:
    """A matrix and offset: the expressions with links made factors, products made sums and log-sums made means.

    Two expressions that a relabelling of the parameters exchanges have skeletons that it exchanges too. Each
    `variant` gives the operations other factors, which tells apart parameters that share an expression.
    """

    def rule(p: _Pairs) -> tuple[np.ndarray, np.ndarray]:
        is_sum = p.op == s.SUM
        factor = 1 + 0.5 * np.sin(variant * (p.op + np.sqrt(2) * np.where(p.op == s.POWER, p.number, 0)))
        cases = [is_sum & p.scaled, (p.op == s.LOGSUMEXP) | (p.op == s.CALL)]
        return np.select(cases, [p.number, 1 / p.width], factor), factor * (is_sum & ~p.scaled)

    form = _expand(expressions, rule)
    keep = form.position >= 0
    entries = (form.weight[keep], (form.row[keep], form.position[keep]))
    return sparse.csr_array(entries, shape=(expressions.size, size)), form.offset


def parameters_of(expressions: Symbolic) -> np.ndarray:
    """The positions of the parameters that any of the expressions depends on."""
    store = expressions.graph.store
    reached = np.flatnonzero(reached_from(store, np.array(expressions.nodes, np.int32).ravel()))
    return store.left[store.start[reached[store.op[reached] == s.PARAMETER]]]


def slacks(log_densities: Symbolic) -> Symbolic:
    """Expressions that must be positive for the log densities not to be minus infinity.

    Conditions that are no conjunction of inequalities are passed over.
    """
    graph = log_densities.graph
    never = int(graph.lift(-np.inf).nodes)

    def parts(node: int) -> tuple[int, list[int], int]:
        store = graph.store
        return (
            store.op[node],
            list(store.left[store.start[node] : store.start[node + 1]]),
            store.right[store.start[node]],
        )

    def in_density(node: int) -> Iterator[tuple[int, int]]:
        op, operands, _ = parts(node)
        if op == s.SUM:
            for operand in operands:
                yield from in_density(operand)
        elif op == s.LOG:
            yield from in_condition(operands[0], True)
        elif op == s.SELECT and never in operands[1:]:
            yield from in_condition(operands[0], operands[2] == never)
            yield from in_density(operands[1 if operands[2] == never else 2])

    def in_condition(node: int, holds: bool) -> Iterator[tuple[int, int]]:
        op, (first, *_), second = parts(node)
        if op in (s.LESS, s.LESS_EQUAL):
            yield (first, second) if holds else (second, first)
        elif op == s.NOT:
            yield from in_condition(first, not holds)
        elif op == (s.AND if holds else s.OR):
            yield from in_condition(first, holds)
            yield from in_condition(second, holds)

    found = {pair for node in np.unique(log_densities.nodes) for pair in in_density(node)}
    sides = Symbolic(graph, np.array(sorted(found), np.int32).reshape(-1, 2))
    slack = sides[:, 1] - sides[:, 0]
    return slack[~slack.constant]

"""Where expression nodes live. Equal expressions are one node, and constants are folded as they come."""

from typing import NamedTuple

import numpy as np

from ppl_em.algebra import scalar as s
from ppl_em.compiled import inner_kernel, kernel

ZERO, ONE, MINUS_ONE = range(3)


class Store(NamedTuple):
    """Node `i` applies `op[i]` to the pairs `(left[t], right[t])` for `t` in `start[i]:start[i + 1]`.

    Operands come before the nodes that use them. A leaf's one pair holds its position or its bits instead.
    """

    op: np.ndarray
    start: np.ndarray
    left: np.ndarray
    right: np.ndarray
    number: np.ndarray
    positive: np.ndarray
    table: np.ndarray
    used: np.ndarray


def with_room(store: Store | None, nodes: int, pairs: int) -> Store:
    """The store, or a larger copy, able to take so many more nodes and pairs."""
    if store is None:
        dtypes = (np.int8, np.int64, np.int32, np.int32, np.float64, np.bool_, np.int32, np.int64)
        store = with_room(Store(*(np.zeros(1, dtype) for dtype in dtypes)), 2048, 4096)
        make_constants(store, np.array([0.0, 1.0, -1.0]))
    count = int(store.used[0])
    pairs += int(store.start[count])
    if pairs >= len(store.left):
        store = store._replace(left=_grown(store.left, 2 * pairs), right=_grown(store.right, 2 * pairs))
    if count + nodes + 1 >= len(store.op):
        size = 1 << (count + nodes + 1).bit_length()
        grown = {name: _grown(getattr(store, name), size) for name in ("op", "start", "number", "positive")}
        store = store._replace(table=np.full(2 * size, -1, np.int32), **grown)
        _index_all(store)
    return store


@inner_kernel
def has_room(store: Store, nodes: int, pairs: int) -> bool:
    return store.used[0] + nodes + 1 < len(store.op) and store.start[store.used[0]] + pairs < len(store.left)


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    grown = np.zeros(size, array.dtype)
    grown[: len(array)] = array
    return grown


@inner_kernel
def _find(store: Store, node: int) -> int:
    """The earlier node equal to this one; failing that, this one, now indexed."""
    op, start, left, right, table = store.op, store.start, store.left, store.right, store.table
    first, width = start[node], start[node + 1] - start[node]
    code = np.int64(op[node])
    for t in range(first, first + width):
        code = (code ^ left[t]) * -7046029254386353131
        code = (code ^ (code >> 32) ^ right[t]) * -4658895280553007687
    slot = (code >> 24) & (len(table) - 1)
    while table[slot] >= 0:
        other = table[slot]
        same = op[other] == op[node] and start[other + 1] - start[other] == width
        t = 0
        while same and t < width:
            same = left[start[other] + t] == left[first + t] and right[start[other] + t] == right[first + t]
            t += 1
        if same:
            return other
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = node
    return node


@inner_kernel
def _index_all(store: Store) -> None:
    for node in range(store.used[0]):
        _find(store, node)


@inner_kernel
def _commit(store: Store, op: int, width: int, positive: bool) -> int:
    """Make a node of the `width` pairs just written past the end."""
    node = store.used[0]
    store.op[node] = op
    store.start[node + 1] = store.start[node] + width
    found = _find(store, node)
    if found == node:
        store.positive[node] = positive
        store.used[0] += 1
    return found


@inner_kernel
def _pair(store: Store, op: int, a: int, b: int, positive: bool) -> int:
    end = store.start[store.used[0]]
    store.left[end], store.right[end] = a, b
    return _commit(store, op, 1, positive)


@inner_kernel
def _constant(store: Store, value: float) -> int:
    bits = np.float64(value + 0.0).view(np.int64)
    node = _pair(store, np.int64(s.CONSTANT), bits >> 32, bits & 0xFFFFFFFF, value > 0)
    store.number[node] = value + 0.0
    return node


@inner_kernel
def _is_multiple(store: Store, node: int) -> bool:
    first = store.start[node]
    single = store.op[node] == s.SUM and store.start[node + 1] == first + 1
    return single and store.op[store.right[first]] == s.CONSTANT


@inner_kernel
def _negated(store: Store, node: int) -> int:
    if _is_multiple(store, node) and store.right[store.start[node]] == MINUS_ONE:
        return store.left[store.start[node]]
    return _pair(store, np.int64(s.SUM), node, np.int64(MINUS_ONE), np.bool_(False))


@kernel
def make_constants(store: Store, values: np.ndarray) -> np.ndarray:
    nodes = np.empty(len(values), np.int32)
    for i in range(len(values)):
        nodes[i] = _constant(store, values[i])
    return nodes


@kernel
def make_plain(store: Store, op: int, left: np.ndarray, right: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """A node for each row of pairs, with no simplification."""
    nodes = np.empty(len(left), np.int32)
    for i in range(len(left)):
        end = store.start[store.used[0]]
        for t in range(left.shape[1]):
            store.left[end + t], store.right[end + t] = left[i, t], right[i, t]
        nodes[i] = _commit(store, op, left.shape[1], positive[i])
    return nodes


@inner_kernel
def sum_node(store: Store, left: np.ndarray, right: np.ndarray, kept: np.ndarray) -> int:
    """A sum of products. Zero times anything is zero, and a constant goes on the right. `kept` is room for pairs."""
    op, number = store.op, store.number
    width, offset = 0, 0.0
    for t in range(len(left)):
        a, b = np.int64(max(left[t], right[t])), np.int64(min(left[t], right[t]))
        if b == ZERO:
            continue
        if op[a] == s.CONSTANT:
            a, b = b, a
        if op[a] == s.CONSTANT:
            offset += number[a] * number[b]
            continue
        if op[b] == s.CONSTANT and _is_multiple(store, a):
            inner = store.start[a]
            a, b = store.left[inner], _constant(store, number[b] * number[store.right[inner]])
        kept[width, 0], kept[width, 1] = a, b
        width += 1
    if width == 0 or not np.isfinite(offset):
        return _constant(store, offset)
    if width == 1 and offset == 0 and kept[0, 1] == ONE:
        return kept[0, 0]
    if width == 1 and offset == 1 and kept[0, 1] == MINUS_ONE and op[kept[0, 0]] == s.SIGMOID:
        # Subtracting would round a small complement to zero.
        logit = _negated(store, np.int64(store.left[store.start[kept[0, 0]]]))
        return _pair(store, np.int64(s.SIGMOID), logit, np.int64(ZERO), np.bool_(True))
    if offset != 0:
        kept[width, 0], kept[width, 1] = ONE, _constant(store, offset)
        width += 1
    end, positive = store.start[store.used[0]], np.bool_(True)
    for t in range(width):
        store.left[end + t], store.right[end + t] = kept[t, 0], kept[t, 1]
        positive &= store.positive[kept[t, 0]] and store.positive[kept[t, 1]]
    return _commit(store, np.int64(s.SUM), width, positive)


@inner_kernel
def function_node(store: Store, op: int, a: int, b: int) -> int:
    """An application of a scalar function, in its simplest and most stable form."""
    inner_op, inner = store.op[a], int(np.int64(store.left[store.start[a]]))
    if op == s.POWER and inner_op == s.POWER and store.positive[inner]:
        a, b = inner, _constant(store, store.number[b] * store.number[store.right[store.start[a]]])
    if store.op[a] == s.CONSTANT and store.op[b] == s.CONSTANT:
        return _constant(store, s.value_of(op, store.number[a], store.number[b]))
    if op == s.POWER and b <= ONE:
        return a if b == ONE else ONE
    if op == s.LOG and inner_op == s.EXP:
        return inner
    if op == s.LOG and inner_op == s.SIGMOID:
        softplus = _pair(store, np.int64(s.SOFTPLUS), _negated(store, inner), np.int64(ZERO), np.bool_(True))
        return _negated(store, softplus)
    if op == s.ABS and store.positive[a]:
        return a
    if op == s.SIGN and store.positive[a]:
        return ONE
    if s.LESS <= op <= s.EQUAL and min(a, b) == ZERO and store.positive[max(a, b)]:
        return ONE if a == ZERO and op != s.EQUAL else ZERO
    if s.AND <= op <= s.OR and min(a, b) <= ONE:
        decisive = ZERO if op == s.AND else ONE
        return decisive if min(a, b) == decisive else max(a, b)
    return _pair(store, op, a, b, op in (s.EXP, s.SIGMOID, s.SOFTPLUS) or (op == s.POWER and store.positive[a]))


@inner_kernel
def make_sums(store: Store, left: np.ndarray, right: np.ndarray, kept: np.ndarray, nodes: np.ndarray, done: int) -> int:
    """Go on making a node for each row for as long as there is room, and say how many are done."""
    most = left.shape[1] + 2
    while done < len(left) and has_room(store, most, 2 * most):
        nodes[done] = sum_node(store, left[done], right[done], kept)
        done += 1
    return done


@kernel
def make_functions(store: Store, op: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    nodes = np.empty(len(first), np.int32)
    for i in range(len(first)):
        nodes[i] = function_node(store, op, np.int64(first[i]), np.int64(second[i]))
    return nodes


@kernel
def reached_from(store: Store, nodes: np.ndarray) -> np.ndarray:
    """Which nodes these depend on, themselves included."""
    reached = np.zeros(store.used[0], np.bool_)
    reached[nodes] = True
    for node in range(len(reached) - 1, -1, -1):
        if reached[node] and store.op[node] > s.CONTEXT:
            for t in range(store.start[node], store.start[node + 1]):
                reached[store.left[t]] = reached[store.right[t]] = True
    return reached

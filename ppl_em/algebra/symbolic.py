"""Arrays of expressions, with the part of NumPy's interface that densities need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from ppl_em.algebra import scalar as s
from ppl_em.algebra import store as stored
from ppl_em.algebra.arrays import compact

type Operand = Symbolic | np.ndarray | float


class External(Protocol):
    """A function between flat vectors that the interpreter has no operation for."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray: ...

    def pullback(self, inputs: np.ndarray, cotangent: np.ndarray) -> np.ndarray: ...


class Graph:
    """The nodes of one model's expressions."""

    def __init__(self) -> None:
        self.store = stored.with_room(None, 0, 0)
        self.externals: dict[int, tuple[External, np.ndarray]] = {}
        # Nodes, since a Symbolic would make a cycle, which keeps the graph in memory until it is collected.
        self.calls: dict[Any, np.ndarray] = {}
        self.context_size = 0

    def room(self, nodes: int, pairs: int) -> stored.Store:
        self.store = stored.with_room(self.store, nodes, pairs)
        return self.store

    def _plain(self, op: int, left: np.ndarray, right: Any = stored.ZERO, positive: Any = False) -> np.ndarray:
        flags = np.array(np.broadcast_to(positive, len(left)))
        right = np.broadcast_to(right, left.shape)
        return stored.make_plain(self.room(len(left), left.size), op, _packed(left), _packed(right), flags)

    def parameters(self, positions: np.ndarray, positive: Any = False) -> Symbolic:
        """Elements of the vector that a program is differentiated in."""
        flags = np.broadcast_to(positive, positions.shape).ravel()
        # The flag is part of the identity, since charts use the same positions for other quantities.
        nodes = self._plain(s.PARAMETER, positions.reshape(-1, 1), flags[:, None], flags)
        return Symbolic(self, nodes.reshape(positions.shape))

    def context(self, shape: tuple[int, ...]) -> tuple[Symbolic, slice]:
        """New inputs that are held fixed, and where they lie in the context vector."""
        where = slice(self.context_size, self.context_size + int(np.prod(shape)))
        self.context_size = where.stop
        nodes = self._plain(s.CONTEXT, np.arange(where.start, where.stop)[:, None])
        return Symbolic(self, nodes.reshape(shape)), where

    @contextmanager
    def fresh_context(self) -> Iterator[None]:
        """Within this, contexts lie in a vector of their own."""
        size, self.context_size = self.context_size, 0
        try:
            yield
        finally:
            self.context_size = size

    def lift(self, value: Operand) -> Symbolic:
        if isinstance(value, Symbolic):
            return value
        values = np.asarray(value)
        small = np.array(compact(values), np.float64, order="C")
        nodes = stored.make_constants(self.room(small.size, small.size), small.ravel())
        return Symbolic(self, np.broadcast_to(nodes.reshape(small.shape), values.shape))

    def _mapped(self, make: Callable[..., np.ndarray], operands: Sequence[Operand], core: int = 0) -> Symbolic:
        """Apply `make` to flat rows of the operands, once for each row that broadcasting does not repeat."""
        nodes = [self.lift(operand).nodes for operand in operands]
        shape = np.broadcast_shapes(*(array.shape for array in nodes))
        small = np.broadcast_arrays(*(compact(array, core) for array in nodes))
        batch = small[0].shape[: len(shape) - core]
        rows = (int(np.prod(batch)), *shape[len(batch) :])
        made = make(*(_packed(array).reshape(rows) for array in small))
        return Symbolic(self, np.broadcast_to(made.reshape(batch), shape[: len(batch)]))

    def dot(self, a: Operand, b: Operand) -> Symbolic:
        """The sum of products along the last axis."""

        def make(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            nodes, kept, done = np.empty(len(left), np.int32), np.empty((left.shape[1] + 1, 2), np.int64), 0
            while done < len(left):
                # Few products need a constant of their own, so the kernel comes back for more room if they do.
                store = self.room(len(left) - done + len(kept) + 1, 2 * (len(left) - done + len(kept) + 1))
                done = stored.make_sums(store, left, right, kept, nodes, done)
            return nodes

        return self._mapped(make, (a, b), core=1)

    def combination(self, a: Operand, b: Operand, sign: int) -> Symbolic:
        """`a` plus `b` times the node `sign`."""
        return self.dot(self.stack([a, b]), Symbolic(self, np.array([stored.ONE, sign])))

    def function(self, op: int, a: Operand, b: Operand | None = None) -> Symbolic:
        def make(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            room = (3 if op in (s.LOG, s.POWER) else 1) * len(first)
            return stored.make_functions(self.room(room, room), op, first, second)

        return self._mapped(make, (a, Symbolic(self, np.array(stored.ZERO)) if b is None else b))

    def where(self, condition: Operand, a: Operand, b: Operand) -> Symbolic:
        def make(test: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
            nodes = np.where(test == stored.ZERO, no, yes)
            open_ = (self.store.op[test] != s.CONSTANT) & (yes != no)
            if open_.any():
                nodes[open_] = self._plain(s.SELECT, np.stack([test, yes, no], axis=1)[open_])
            return nodes

        return self._mapped(make, (condition, a, b))

    def logsumexp(self, a: Operand) -> Symbolic:
        return self._mapped(lambda rows: self._plain(s.LOGSUMEXP, rows), (a,), core=1)

    def stack(self, items: Sequence[Operand], axis: int = -1) -> Symbolic:
        nodes = [self.lift(item).nodes for item in items]
        shape = list(np.broadcast_shapes(*(array.shape for array in nodes)))
        shape.insert(axis % (len(shape) + 1), len(nodes))
        small = np.broadcast_arrays(*(compact(array) for array in nodes))
        return Symbolic(self, np.broadcast_to(np.stack(small, axis), shape))

    def concatenate(self, items: Sequence[Operand], axis: int = -1) -> Symbolic:
        return Symbolic(self, np.concatenate([self.lift(item).nodes for item in items], axis))

    def flatten(self, items: Sequence[Operand]) -> Symbolic:
        """All the items' elements in one vector."""
        return self.concatenate([np.zeros(0), *(self.lift(item).reshape(-1) for item in items)])

    def call(self, external: External, inputs: Symbolic, size: int) -> Symbolic:
        """The `size` outputs of an external function of the flat `inputs`."""
        serial = self.lift(float(len(self.externals))).nodes
        hub = int(self._plain(s.CALL, inputs.nodes[None], serial)[0])
        results = self._plain(s.RESULT, np.full((size, 1), hub), self.lift(np.arange(size)).nodes[:, None])
        self.externals[hub] = (external, results)
        return Symbolic(self, results)


def _packed(nodes: np.ndarray) -> np.ndarray:
    """A plain writable copy, so that each kernel is compiled for one array type."""
    return np.array(nodes, np.int32, order="C")


class Symbolic:
    """An array of scalar expressions, held as the numbers of their nodes."""

    __array_ufunc__ = None

    def __init__(self, graph: Graph, nodes: np.ndarray) -> None:
        self.graph = graph
        self.nodes = np.asarray(nodes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.nodes.shape

    @property
    def ndim(self) -> int:
        return self.nodes.ndim

    @property
    def size(self) -> int:
        return self.nodes.size

    @property
    def numbers(self) -> np.ndarray:
        """The value of each constant element, and NaN for the others."""
        return np.where(self.constant, self.graph.store.number[self.nodes], np.nan)

    @property
    def constant(self) -> np.ndarray:
        return self.graph.store.op[self.nodes] == s.CONSTANT

    def rearranged(self, move: Callable[..., np.ndarray], *arguments: Any) -> Symbolic:
        """The result of a NumPy function that only moves elements about."""
        return Symbolic(self.graph, move(self.nodes, *arguments))

    def __getitem__(self, index: Any) -> Symbolic:
        return Symbolic(self.graph, self.nodes[index])

    def reshape(self, *shape: int) -> Symbolic:
        return self.rearranged(np.reshape, shape)

    @property
    def mT(self) -> Symbolic:
        return self.rearranged(np.swapaxes, -1, -2)

    def apply(self, op: int, other: Operand | None = None) -> Symbolic:
        return self.graph.function(op, self, other)

    def log(self) -> Symbolic:
        return self.apply(s.LOG)

    def exp(self) -> Symbolic:
        return self.apply(s.EXP)

    def sum(self) -> Symbolic:
        """The sum along the last axis."""
        return self.graph.dot(self, np.ones(1))

    def __add__(self, other: Operand) -> Symbolic:
        return self.graph.combination(self, other, stored.ONE)

    def __sub__(self, other: Operand) -> Symbolic:
        return self.graph.combination(self, other, stored.MINUS_ONE)

    def __rsub__(self, other: Operand) -> Symbolic:
        return self.graph.combination(other, self, stored.MINUS_ONE)

    def __mul__(self, other: Operand) -> Symbolic:
        return self.graph.dot(self[..., None], self.graph.lift(other)[..., None])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Symbolic:
        return self * -1.0

    def __truediv__(self, other: Operand) -> Symbolic:
        return self * self.graph.lift(other) ** -1.0

    def __rtruediv__(self, other: Operand) -> Symbolic:
        return self**-1.0 * other

    def __pow__(self, other: Operand) -> Symbolic:
        exponent = self.graph.lift(other)
        if exponent.rearranged(compact).constant.all():
            return self.apply(s.POWER, exponent)
        return (exponent * self.log()).exp()

    def __matmul__(self, other: Operand) -> Symbolic:
        return self.graph.dot(self[..., :, None, :], self.graph.lift(other).mT[..., None, :, :])

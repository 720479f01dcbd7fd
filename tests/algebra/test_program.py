import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ppl_em import compiled
from ppl_em.algebra import forms, program, scalar, series
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Graph
from ppl_em.likelihood.lines import exponentiate
from ppl_em.reader import interpreted
from ppl_em.reader.tracer import Traced, Tracer

UNARY = [
    "exp",
    "log",
    "log1p",
    "expm1",
    "sigmoid",
    "softplus",
    "gammaln",
    "erf",
    "erfc",
    "erfcx",
    "sin",
    "cos",
    "tanh",
    "sqrt",
    "arctan",
    "psi",
]
EXPRESSIONS = {
    **{name: lambda x, name=name: getattr(pt, name)(x) for name in UNARY},
    "tails": lambda x: pt.erfcx(40 * x) + pt.gammaln(100 * x) + pt.log1mexp(-30 * x) + pt.log1mexp(-x),
    "powers": lambda x: x ** x[::-1] + (x**2) ** -1.5 + 2**x,
    "pieces": lambda x: pt.clip(x, 0.4, 0.8) * pt.abs(x - 0.5) + pt.maximum(x, x.T) + x.min(axis=0),
    "reductions": lambda x: (
        pt.logsumexp(x, axis=0) + x.prod(axis=1) + x.cumsum(0)[1] + pt.special.softmax(x, axis=0)[:, 0]
    ),
    "updates": lambda x: x[[0, 0, 2]].inc(x**2)[1:, 0].set(3.0),
    "products": lambda x: pt.einsum("ij,kj->ik", x, x) @ x[0],
    "factorisations": lambda x: pt.linalg.solve_triangular(pt.linalg.cholesky(x @ x.T + np.eye(3)), x, lower=True),
    "inverses": lambda x: pt.linalg.inv(x @ x.T) + pt.linalg.inv(x) + pt.linalg.det(x),
    "incomplete": lambda x: pt.gammainc(x, 2 * x) + pt.betainc(x, 2.0, x / 2),
    "integers": lambda x: x * pt.reciprocal(pt.as_tensor(5)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_values_and_gradients_are_pytensors(name):
    x, graph, rng = pt.matrix(shape=(3, 3)), Graph(), np.random.default_rng(0)
    at, expression = rng.uniform(0.1, 1, (3, 3)), EXPRESSIONS[name](x)
    with interpreted.interpreting():
        traced = Program(Tracer(graph, {x: Traced(graph.parameters(np.arange(9).reshape(3, 3)))}).symbolic(expression))
        cotangent = rng.normal(size=traced.shape)
        value, gradient = interpreted.function([x], [expression, pytensor.grad((expression * cotangent).sum(), x)])(at)
    outputs, tape = traced.run(at.ravel())
    assert_allclose(outputs, value.ravel(), rtol=1e-10)
    assert_allclose(traced.pullback(tape, cotangent.ravel(), 9), gradient.ravel(), rtol=1e-7)


def test_a_logit_far_out_keeps_its_logarithms():
    p = Graph().parameters(np.arange(1)).apply(scalar.SIGMOID)
    assert_allclose(Program(p.graph.flatten([(1 - p).log(), p.log()]))(np.array([800.0])), [-800, 0])


@pytest.mark.parametrize("a", [0.3, 14.9, 15.1, 1e4, 1e12])
def test_the_rising_factorial_does_not_cancel(a):
    rising = scalar.value_of(scalar.LOG_RISING, a, 7.0)
    assert rising == pytest.approx(np.log(a + np.arange(7)).sum(), rel=1e-13)
    assert scalar.slope_of(scalar.LOG_RISING, a, 7.0, rising) == pytest.approx(
        (1 / (a + np.arange(7))).sum(), rel=1e-11
    )


def test_the_vectorised_exponential():
    block = np.stack([np.zeros(500), -np.geomspace(1e-9, 690, 500)])
    exact = np.exp(block)
    exponentiate(block, 500, np.empty(500))
    assert_allclose(block, exact, rtol=1e-13)
    numbers = np.concatenate([np.geomspace(1e-300, 1e300, 500), np.linspace(0.5, 2, 500), [1 + 1e-12]])
    assert_allclose([series.logarithm(x) for x in numbers], np.log(numbers), rtol=2e-15)


@pytest.mark.parametrize(
    ("ours", "exact"),
    [(series.exponential, np.exp), (series.sigmoid, expit), (series.softplus, lambda x: np.logaddexp(0, x))],
)
def test_the_links_over_their_whole_range(ours, exact):
    sizes = np.concatenate([np.geomspace(1e-20, 700, 2000), [0, 710, 2000, 1e300, np.inf, np.nan]])
    with np.errstate(all="ignore"):
        for numbers in (sizes, -sizes):
            assert_allclose([ours(x) for x in numbers], exact(numbers), rtol=1e-13, atol=1e-305)


ROW_BY_ROW = {
    "lines": lambda b, x, group: (x @ b - x[:, 0]) ** 2 * b[0],
    "links": lambda b, x, group: pt.stack([pt.sigmoid(x @ b), pt.exp(x @ b), pt.log(pt.sigmoid(x @ b[::-1]))]),
    "groups": lambda b, x, group: pt.gammaln(pt.exp(x[:, 0] * b[0]) + b[group]) * (x @ b)[group * 7],
    "reversed": lambda b, x, group: (x @ b)[::-1] * pt.tanh(x @ b) + (x @ b)[::2].repeat(2),
    "branches": lambda b, x, group: pt.switch(x @ b > 0, pt.log(x @ b), pt.abs(x @ b)),
    "softmax": lambda b, x, group: pt.special.log_softmax(x * b, axis=1),
    "through pytensor": lambda b, x, group: pt.exp(x[:, 0] * pt.arctan(x @ b)) * pt.psi(b[0]),
}


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_runs_of_rows_are_pytensors(name):
    b, graph, rng = pt.vector(shape=(4,)), Graph(), np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(2500, 2)), rng.integers(3, size=2500), np.ones(2500)])
    at, expression = rng.uniform(0.1, 1, 4), ROW_BY_ROW[name](b, pt.constant(x), rng.integers(4, size=2500))
    with interpreted.interpreting():
        traced = Program(Tracer(graph, {b: Traced(graph.parameters(np.arange(4)))}).symbolic(expression))
        cotangent = rng.normal(size=traced.shape)
        value, gradient = interpreted.function([b], [expression, pytensor.grad((expression * cotangent).sum(), b)])(at)
    outputs, tape = traced.run(at)
    assert np.diff(traced._runs.spans[:, :2]).sum() > len(tape) / 2
    assert_allclose(outputs, value.ravel(), rtol=1e-9, atol=1e-12)
    assert_allclose(traced.pullback(tape, cotangent.ravel(), 4), gradient, rtol=1e-9)


def test_forms():
    graph = Graph()
    a, b = graph.parameters(np.array(0)), graph.parameters(np.array(1))
    linear, power = forms.affine(2 * (a + 3) - b / 4 + a.exp()), forms.monomial(3 * a**2 / b * a)
    assert dict(zip(linear.position, linear.weight, strict=True)) == {0: 2, 1: -0.25, -1: 1} and linear.offset == 6
    assert dict(zip(power.position, power.weight, strict=True)) == {0: 3, 1: -1}


def test_a_change_to_any_kernel_makes_every_cached_one_stale():
    cache = program._forward._cache._cache_file
    Program(Graph().lift(1.0))(np.zeros(1))
    assert cache._source_stamp == compiled.source_stamp() and cache._load_index()
    try:
        cache._source_stamp = "after a change"
        assert not cache._load_index()
    finally:
        cache._source_stamp = compiled.source_stamp()

"""A model's statements as text, and which of them use which."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import indices_from_subtensor

from ppl_em.distributions.merged import MergedRV
from ppl_em.reader.layout import evaluating
from ppl_em.reader.operations import op_name
from ppl_em.reader.reading import Reading
from ppl_em.reader.rearranging import passes_on
from ppl_em.reader.tracer import is_random

_MOST_LISTED, _MOST_REPEATED, _DEEPEST, _LONGEST = 12, 4, 12, 400
_CONDITION, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_INFIX = {
    "Add": (" + ", _SUM),
    "Sub": (" − ", _SUM),
    "Mul": (" · ", _PRODUCT),
    "TrueDiv": (" / ", _PRODUCT),
    "Dot": (" @ ", _PRODUCT),
    "Pow": ("^", _POWER),
} | {
    name: (f" {sign} ", _CONDITION)
    for name, sign in zip(("LT", "LE", "GT", "GE", "EQ", "NEQ", "AND", "OR"), [*"<≤>≥=≠", "and", "or"], strict=True)
}
# These change an array's shape or type, which a statistician would not write down.
_UNWRITTEN = {
    *("DimShuffle", "Alloc", "Reshape", "JoinDims", "SplitDims", "Cast", "Identity"),
    *("CheckAndRaise", "Assert", "CheckParameterValue"),
}
_INDEXING = ("Subtensor", "AdvancedSubtensor")
_FUNCTIONS = {
    "Switch": "where",
    "Sigmoid": "logistic",
    "ExtractDiag": "diagonal",
    "MatrixInverse": "inverse",
    "AllocDiag": "diag",
    "SortOp": "sort",
}
# Named where PyTensor's arguments are not the ones that a reader would assume.
_ARGUMENTS = {
    "Gamma": ("shape", "scale"),
    "Exponential": ("mean",),
    "Normal": ("mean", "sd"),
    "NegativeBinomial": ("n", "p"),
    "StudentT": ("nu", "location", "scale"),
    "Wishart": ("nu", "scale_chol"),
    "Censored": ("", "lower", "upper"),
    "MarkovChain": ("initial", "transition", "lengths"),
}


@dataclass(frozen=True)
class Statement:
    """`role` is "parameter", "latent", "observed", "derived" or "potential". `uses` names other statements."""

    name: str
    role: str
    definition: str
    shape: tuple[int, ...]
    uses: tuple[str, ...]


def statements(reading: Reading) -> list[Statement]:
    """In the order of the generative story. Large constants are written as "data" with their shape."""
    variables, writer = reading.variables, _Writer(reading)
    shapes = reading.quantities.shapes
    incomplete = {joined.name: values.shape for joined, values in variables.incomplete.items()}
    entries = [
        *((rv.name, "parameter", rv, shapes[rv.name]) for rv in variables.parameters),
        *((own.name, "latent", own.sites[0].distribution, own.shape) for own in variables.latents),
        *((s.name, "observed", s.distribution, incomplete.get(s.name, s.values.shape)) for s in variables.observations),
        *((own.name, "derived", own, shapes[own.name]) for own in variables.derived),
        *((own.name, "potential", own, ()) for own in variables.model.potentials),
    ]
    stated, found = {name for name, *_ in entries}, []
    with evaluating(variables):
        for name, role, variable, shape in entries:
            writer.used, writer.is_abridged = [], False
            text = writer.definition(variable)[0]
            text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
            parents = sorted(parent.name for parent in variables.parents(variable.owner.inputs))
            # What was too long to write out in full still counts as used.
            uses = writer.used + (parents if writer.is_abridged else [])
            found.append(Statement(name, role, text, shape, tuple(dict.fromkeys(u for u in uses if u in stated))))
    return found


class _Writer:
    """Each method gives text, and how tightly it binds."""

    def __init__(self, reading: Reading) -> None:
        variables = self._variables = reading.variables
        self._tracer = reading.layout.tracer
        self._named = {*variables.model.basic_RVs, *variables.incomplete, *variables.derived}
        self._named |= {variable for variable in variables.data if variable.name}
        sites = [*variables.observations, *(site for latent in variables.latents for site in latent.sites)]
        # Where cells are missing, PyMC has indexed each argument, which is no part of what the user wrote.
        self._cut = {site.distribution.owner for site in sites if site.places is not None}
        self.used: list[str] = []
        self.is_abridged = False

    def _written(self, variable: Any, depth: int) -> tuple[str, int]:
        if variable in self._named:
            self.used.append(variable.name)
            return variable.name, _ATOM
        if self._is_constant(variable):
            text = _constant(np.asarray(self._tracer(variable).value))
            return text, _PRODUCT if text.startswith("−") or ("/" in text and "[" not in text) else _ATOM
        self.is_abridged |= depth > _DEEPEST
        return ("…", _ATOM) if depth > _DEEPEST else self.definition(variable, depth + 1)

    def _is_constant(self, variable: Any) -> bool:
        if self._variables.parents([variable]):
            return False
        sources = ancestors([variable], blockers=self._named)
        return not any(v in self._variables.data if v in self._named else is_random(v) for v in sources)

    def _within(self, variable: Any, binding: int, depth: int) -> str:
        text, own = self._written(variable, depth)
        return text if own >= binding else f"({text})"

    def _list(self, variables: Any, depth: int) -> str:
        texts = [self._written(variable, depth)[0] for variable in variables[:_MOST_LISTED]]
        self.is_abridged |= len(variables) > _MOST_LISTED
        return ", ".join(texts + ["…"] * (len(variables) > _MOST_LISTED))

    def definition(self, variable: Any, depth: int = 0) -> tuple[str, int]:
        node = variable.owner
        if is_random(variable):
            return self._distribution(node, depth), _ATOM
        scalar, inputs = getattr(node.op, "scalar_op", None), node.inputs
        name = op_name(node) if op_name(node) != "Elemwise" else type(scalar).__name__
        if name == "DimShuffle" and (order := list(node.op.shuffle)) != sorted(order):
            return f"{self._within(inputs[0], _ATOM, depth)}ᵀ", _ATOM
        if _is_unwritten(node) or name == "Second":
            return self._written(inputs[name == "Second"], depth - 1)
        if name == "Dot" and all(own.ndim == 2 for own in inputs) and inputs[0].type.shape[1] == 1:
            return f"outer({self._list(inputs, depth)})", _ATOM
        if name in _INFIX:
            sign, binding = _INFIX[name]
            right = binding + (name not in ("Add", "Mul"))
            first = self._within(inputs[0], binding + (name == "Pow"), depth)
            return sign.join([first, *(self._within(other, right, depth) for other in inputs[1:])]), binding
        if name in ("Neg", "Reciprocal", "Sqr"):
            pattern, binding = {"Neg": ("−{}", _PRODUCT), "Reciprocal": ("1 / {}", _PRODUCT)}.get(name, ("{}²", _POWER))
            return pattern.format(self._within(inputs[0], _ATOM, depth)), binding
        if name in ("MakeVector", "Join"):
            return f"[{self._list([own for own in inputs if own.ndim or name != 'Join'], depth)}]", _ATOM
        if name in ("IncSubtensor", "AdvancedIncSubtensor"):
            index = ", ".join(self._index(own, depth) for own in indices_from_subtensor(inputs[2:], node.op.idx_list))
            change = f"[{index}] {'←' if node.op.set_instead_of_inc else '+='} {self._written(inputs[1], depth)[0]}"
            return f"({self._within(inputs[0], _ATOM, depth)} with {change})", _ATOM
        if name == "CumOp":
            name = "cumsum" if node.op.mode == "add" else "cumprod"
        if name in _INDEXING:
            index = ", ".join(self._index(own, depth) for own in indices_from_subtensor(inputs[1:], node.op.idx_list))
            return f"{self._within(inputs[0], _ATOM, depth)}[{index}]", _ATOM
        axes = np.ravel(axis) if variable.ndim and (axis := getattr(node.op, "axis", None)) is not None else ()
        along = f", axis={', '.join(map(str, axes))}" if len(axes) else ""
        return f"{_FUNCTIONS.get(name, name.lower())}({self._list(inputs, depth)}{along})", _ATOM

    def _index(self, index: Any, depth: int) -> str:
        if not isinstance(index, slice):
            return self._written(index, depth)[0]
        ends = (index.start, index.stop, index.step)[: 2 + (index.step is not None)]
        return ":".join("" if end is None else self._written(end, depth)[0] for end in ends)

    def _distribution(self, node: Any, depth: int) -> str:
        op, title = node.op, node.op._print_name[0]
        if isinstance(op, MergedRV):
            counts, merging = op.dist_params(node)
            name, cells = self._written(counts, depth)[0], np.squeeze(self._tracer(merging).value)
            if cells.ndim == 2 and len(cells) <= 2 * _MOST_LISTED:
                sums = (" + ".join(f"{name}[{cell}]" for cell in np.flatnonzero(total)) for total in cells.T)
                return f"Merged({', '.join(sums)})"
            return f"Merged({name})"
        arguments = arguments_of(node)
        arguments = list(map(_unindexed, arguments)) if node in self._cut else arguments
        # A zero-sum Normal's second argument is a shape.
        arguments = arguments[:1] if title == "ZeroSumNormal" else arguments
        names = [*_ARGUMENTS.get(title, ()), *[""] * len(arguments)]
        if isinstance(op, TruncatedRV):
            names[len(arguments) - 2 : len(arguments)] = "lower", "upper"
        texts = [
            self._written(own, depth)[0] if own not in self._variables.data or own.name else "data" for own in arguments
        ]
        written = [
            f"{name}={text}" if name not in ("", text) else text for name, text in zip(names, texts, strict=False)
        ]
        return f"{title}({', '.join(text for text in written if text not in ('lower=−∞', 'upper=∞'))})"


def arguments_of(node: Any) -> list[Any]:
    """A distribution's arguments, without its generator and its size."""
    if isinstance(node.op, _BaseMixtureRV):
        return list(node.inputs[1:])
    if getattr(node.op, "signature", None):
        return list(node.op.dist_params(node))
    arrays = [own for own in node.inputs if hasattr(own.type, "dtype")]
    # With no signature to go by, a leading vector of whole numbers is the size.
    return arrays[bool(arrays) and arrays[0].ndim == 1 and arrays[0].dtype == "int64" :]


def _is_unwritten(node: Any) -> bool:
    return op_name(node) in _UNWRITTEN or passes_on(node)


def _unindexed(argument: Any) -> Any:
    inner = argument
    while inner.owner and _is_unwritten(inner.owner):
        inner = inner.owner.inputs[0]
    return inner.owner.inputs[0] if inner.owner and op_name(inner.owner) in _INDEXING else argument


def _constant(array: np.ndarray) -> str:
    array = np.squeeze(array)
    if array.size > _MOST_REPEATED and (array == array.flat[0]).all():
        return "[{0}, …, {0}]".format(_number(array.flat[0]))
    if array.size > _MOST_LISTED:
        return f"data⟨{'×'.join(map(str, array.shape))}⟩"
    return _nested(array)


def _nested(array: np.ndarray) -> str:
    return f"[{', '.join(map(_nested, array))}]" if array.ndim else _number(array)


def _number(value: Any) -> str:
    value = float(value)
    text = f"{value:.0f}" if value.is_integer() and abs(value) < 1e12 else f"{value:.4g}"
    if 0 < value < 1 and float(text) != value and float(near := Fraction(value).limit_denominator(12)) == value:
        text = str(near)
    return text.replace("inf", "∞").replace("-", "−")

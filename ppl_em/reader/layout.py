"""A model's variables, sorted and cut into units: what the likelihood and the marginal model both start from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ppl_em.algebra.symbolic import Graph
from ppl_em.errors import DataError, ModelError
from ppl_em.reader.interpreted import interpreting
from ppl_em.reader.tracer import Traced, Tracer
from ppl_em.reader.units import find_groups
from ppl_em.reader.variables import Variables
from ppl_em.reader.weights import assign_weights


@contextmanager
def evaluating(variables: Variables) -> Iterator[None]:
    """Report a graph that cannot be evaluated as a fault of the model."""
    try:
        with interpreting():
            yield
    except (ModelError, DataError):
        raise
    except (IndexError, ValueError, NotImplementedError) as error:
        names = ", ".join(f"`{site.name}`" for site in variables.observations[:6])
        raise ModelError(
            f"The model of {names} cannot be evaluated in every latent state: {error}. Check that shapes agree, that "
            "every index is in range, and that no shape depends on a latent."
        ) from error


class Layout:
    """`symbols` gives the expressions that stand for each parameter."""

    def __init__(self, variables: Variables, graph: Graph, symbols: dict[Any, Any], weights: Any) -> None:
        self.variables = variables
        self.tracer = Tracer(graph, {v: Traced(value) for v, value in (variables.data | symbols).items()})
        self.groups = find_groups(variables, self.tracer)
        assign_weights(self.groups, weights)

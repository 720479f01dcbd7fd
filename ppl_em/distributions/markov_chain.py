"""A hidden chain of discrete states."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete
from pytensor.tensor.random.op import RandomVariable

from ppl_em.errors import ModelError


class MarkovChainRV(RandomVariable):
    """`initial` has one row or one for each sequence; `transition` has one matrix or one for each step."""

    name = "markov_chain"
    signature = "(a,k),(b,k,k),(s)->(t)"
    dtype = "int64"
    _print_name = ("MarkovChain", "\\operatorname{MarkovChain}")

    def _supp_shape_from_params(self, dist_params: Sequence[Any], param_shapes: Any = None) -> list[Any]:
        return [pt.as_tensor_variable(dist_params[2]).sum()]

    @classmethod
    def rng_fn(
        cls, rng: np.random.Generator, initial: np.ndarray, transition: np.ndarray, lengths: np.ndarray, size: Any
    ) -> np.ndarray:
        steps, states = int(lengths.sum()), initial.shape[-1]
        uniform = rng.random((steps, 1))
        # Where each step would go from every state, so that the walk itself is one look-up a step.
        moves = (uniform[..., None] > transition.cumsum(-1)[..., :-1]).sum(-1)
        first = np.cumsum(lengths) - lengths
        moves[first] = (uniform[first] > initial.cumsum(-1)[:, :-1]).sum(-1, keepdims=True)
        table, state, path = moves.ravel().tolist(), 0, []
        for step in range(0, steps * states, states):
            state = table[step + state]
            path.append(state)
        return np.array(path)


class MarkovChain(Discrete):
    """States of one or more Markov chains, the sequences laid end to end.

    Parameters
    ----------
    initial
        The first state's probabilities, of shape (states,) or (sequences, states), or `"stationary"`.
    transition
        `transition[i, j]` is the probability of moving from `i` to `j`. With the shape (steps, states, states),
        `transition[t]` is the move into step `t`, and is ignored where a sequence starts.
    lengths
        The number of steps in each sequence.
    """

    rv_op = MarkovChainRV()

    @classmethod
    def dist(cls, initial: Any, transition: Any, lengths: Sequence[int], **kwargs: Any) -> Any:
        counts = np.atleast_1d(lengths)
        if counts.ndim != 1 or counts.dtype.kind not in "iu" or (counts < 1).any():
            raise ModelError("MarkovChain needs `lengths` to be a list of whole numbers, each at least 1.")
        transition = pt.as_tensor_variable(transition).astype("float64")
        if isinstance(initial, str):
            if initial != "stationary" or transition.ndim != 2:
                raise ModelError(
                    'MarkovChain takes probabilities as `initial`, or "stationary" with one transition matrix.'
                )
            initial = _stationary(transition)
        initial = pt.as_tensor_variable(initial).astype("float64")
        if initial.ndim not in (1, 2) or transition.ndim not in (2, 3):
            raise ModelError("MarkovChain needs a vector as `initial` and a square matrix as `transition`.")
        initial, transition = pt.atleast_Nd(initial, n=2), pt.atleast_Nd(transition, n=3)
        check_shapes(initial.type.shape, transition.type.shape, counts)
        shape = kwargs.pop("shape", None)
        if kwargs.get("size") is not None or (isinstance(shape, tuple | list) and len(shape) != 1):
            raise ModelError("MarkovChain is one vector: lay its sequences end to end and give their `lengths`.")
        return super().dist([initial, transition, counts.astype("int64")], **kwargs)

    def support_point(rv: Any, size: Any, initial: Any, transition: Any, lengths: Any) -> Any:
        return pt.zeros_like(rv) + pt.argmax(initial[0])

    def logp(value: Any, initial: Any, transition: Any, lengths: Any) -> Any:
        inside = pt.all((value >= 0) & (value < initial.shape[-1]))
        steps = step_logp(pt.clip(value, 0, initial.shape[-1] - 1), initial, transition, lengths)
        return check_parameters(
            pt.switch(inside, steps.sum(), -np.inf),
            *(condition for p in (initial, transition) for condition in (p >= 0, pt.isclose(p.sum(-1), 1))),
            msg="probabilities that sum to one",
        )


def check_shapes(initial: tuple[int | None, ...], transition: tuple[int | None, ...], lengths: np.ndarray) -> None:
    states = {initial[1], *transition[1:]} - {None}
    if len(states) > 1 or initial[0] not in (None, 1, len(lengths)) or transition[0] not in (None, 1, lengths.sum()):
        raise ModelError(
            f"MarkovChain has {len(lengths)} sequences and {lengths.sum()} steps, which do not fit `initial` of "
            f"shape {initial} and `transition` of shape {transition}. Give one vector or one for each sequence, "
            "and one square matrix or one for each step, all over the same states."
        )


def step_logp(path: Any, initial: Any, transition: Any, lengths: Any) -> Any:
    """The log probability of each step of a path, given the step before it."""
    first = pt.cumsum(lengths) - lengths
    moves = transition[pt.arange(path.shape[0]) % transition.shape[0], pt.roll(path, 1), path]
    starts = initial[pt.arange(lengths.shape[0]) % initial.shape[0], path[first]]
    return pt.log(moves[first].set(starts))


def _stationary(transition: Any) -> Any:
    states = transition.shape[0]
    return pt.linalg.solve((pt.eye(states) - transition + 1).T, pt.ones(states))

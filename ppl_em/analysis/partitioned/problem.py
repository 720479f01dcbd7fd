"""A `Problem` whose pass is the sum of its partitions' passes. The EM that runs on it is the usual one."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ppl_em.analysis.partitioned.asking import Partitions
from ppl_em.likelihood.problem import Expectation, Problem


class PartitionedProblem(Problem):
    """Its `parts` are those of the sample, which give it its structure and its starts.

    Where all partitions lay their statistics out alike, a pass adds them up, and the M step needs nothing more. With
    covariates there are statistics for each row. Those stay with their partitions, which the M step asks for its sums,
    and a context is the sample's, scaled up, followed by the values at which the E step was made.
    """

    in_memory = False

    def __init__(self, sample: Problem, partitions: Partitions) -> None:
        vars(self).update(vars(sample))
        self._sample, self.partitions, self.summaries = sample, partitions, partitions.ask("summary")
        self._adds_up = all(summary.is_alike for summary in self.summaries)

    def sample(self, size: int, rng: np.random.Generator) -> Problem:
        return self._sample.sample(size, rng).with_prior(self.prior)

    @property
    def size(self) -> float:
        return sum(summary.size for summary in self.summaries)

    @property
    def sample_size(self) -> float:
        return sum(summary.sample_size for summary in self.summaries)

    @property
    def cost(self) -> float:
        return sum(summary.cost for summary in self.summaries)

    def expect(self, values: np.ndarray) -> Expectation:
        shares = self.partitions.ask("expect", values, self._adds_up)
        height, loglik, gradient, total, cancelled = (reduce(add, field) for field in zip(*shares, strict=True))
        context, statistics = self.anchored(values), self._expected_places
        if self._adds_up:
            context[statistics] = total[statistics]
        else:
            context[statistics] = self._sample.expect(values).context[statistics] * (self.size / self._sample.size)
            context = np.append(context, values)
        return Expectation(self._with_log_prior(values, height, gradient), loglik, gradient, context, cancelled)

    def surrogate(self, values: np.ndarray, context: np.ndarray) -> tuple[float, np.ndarray]:
        if self._adds_up:
            return super().surrogate(values, context)
        total = np.sum(self.partitions.ask("surrogate", values, context[-len(values) :]), axis=0)
        return self._with_log_prior(values, total[-1], total[:-1]), total[:-1]

    def summed(self, update: Any, numerical: np.ndarray, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        if self._adds_up:
            return super().summed(update, numerical, values, context)
        at = context[-len(values) :]
        of_data = self.partitions.ask("sums", type(update), numerical, values, at)
        return np.sum([update.sums(values, self.anchored(at)), *of_data], axis=0)


class Averages:
    """The partitions' sums for the quantities that are means over the rows, as a function that expressions can call."""

    def __init__(self, ask: Callable[..., list[Any]]) -> None:
        self._ask = ask

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.sum(self._ask("averages", inputs, None), axis=0)

    def pullback(self, inputs: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        return np.sum(self._ask("averages", inputs, cotangent), axis=0)

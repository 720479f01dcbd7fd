"""Standard errors from the observed information, and the directions in which it gives none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from ppl_em.algebra.program import Program
from ppl_em.em.curvature import differences, in_coordinates, probe
from ppl_em.likelihood.problem import Problem

FEW_OBSERVATIONS = 2
_STEP = 2e-4
# A value is on its bound within this many complete-data standard errors.
_ON_BOUND = 1e-2
# The curvatures ahead and behind may differ by this share of the complete-data curvature.
_LOPSIDED = 0.2
# A direction is flat if the data keep less than this share of its complete-data information...
_FLAT = 1e-6
# ...or if differences cannot tell its scaled information from zero.
_NOISE = 1e-9
_SADDLE = -1e-4
# At an optimum, no direction gains more than this for a complete-data standard error.
_LEVEL = 0.1


@dataclass(frozen=True)
class Errors:
    """For some quantities: the standard errors, and masks of the reasons that some have none."""

    standard: np.ndarray
    on_bound: np.ndarray
    irregular: np.ndarray
    flat: np.ndarray
    missing_information: np.ndarray


class Information:
    """The curvature at an optimum, from central differences of the exact gradient.

    Coordinates are in units of their complete-data standard errors. Those on a bound, and those where the
    objective is not locally quadratic, are held fixed; the rest move along any slack that is used up.
    """

    def __init__(self, problem: Problem, values: np.ndarray, context: np.ndarray) -> None:
        self.problem, self.values, self._context = problem, values, context
        space = problem.space
        self._x = space.to_coordinates(values)
        self._free = space.free(self._x)
        self._complete_gradient = in_coordinates(lambda v: problem.surrogate(v, context)[1], space, self._x, self._free)
        self.scale = probe(self._complete_gradient, self._x[self._free]).scale
        self._on_bound = np.abs(space.from_bound(self._x))[self._free] < _ON_BOUND * self.scale

    @property
    def barely_informed(self) -> np.ndarray:
        """The places of the probabilities that rest on fewer than `FEW_OBSERVATIONS` observations."""
        space = self.problem.space
        places = space.source[self._free]
        is_share = space.on_simplex[places] | ((space.lower[places] >= 0) & (space.upper[places] <= 1))
        # In these coordinates, each observation gives an information of about four.
        return np.flatnonzero(space.tied_to(places[is_share & (4 * FEW_OBSERVATIONS * self.scale**2 > 1)]))

    def _slopes(self, program: Program) -> np.ndarray:
        """The change in each output for one unit of each coordinate."""
        ahead, behind = differences(lambda own: self._outputs(program, own), self._x[self._free], _STEP * self.scale)
        return (ahead + behind) / 2 * self.scale

    def _outputs(self, program: Program, own: np.ndarray) -> np.ndarray:
        return program(self.problem.space.moved(self._x, self._free, own))

    @cached_property
    def _active_slacks(self) -> np.ndarray:
        """The slopes of the slacks that are used up."""
        slack = self.problem.space.slack
        if slack is None:
            return np.zeros((0, len(self._free)))
        slopes = self._slopes(slack)
        return slopes[slack(self.values) < _ON_BOUND * np.linalg.norm(slopes, axis=1)]

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The observed and the complete-data information, and which coordinates are irregular."""
        problem = self.problem
        if problem.prior is not None and len(self._active_slacks):
            # A potential is minus infinity a step away, so the likelihood's curvature has to serve.
            problem = problem.with_prior(None)
        inner, matrices = np.flatnonzero(~self._on_bound), []
        irregular = np.zeros(len(self._free), bool)
        for gradient in (lambda v: problem.expect(v).gradient, lambda v: problem.surrogate(v, self._context)[1]):
            restricted = in_coordinates(gradient, problem.space, self._x, self._free[inner])
            sides = differences(restricted, self._x[self._free[inner]], _STEP * self.scale[inner])
            ahead, behind = (-side * self.scale[inner] * self.scale[inner, None] for side in sides)
            irregular[inner] |= ~(np.abs(ahead - behind).diagonal() < _LOPSIDED)
            matrices.append(np.zeros((len(self._free),) * 2))
            matrices[-1][np.ix_(inner, inner)] = (
                np.nan_to_num(ahead + behind + ahead.T + behind.T, posinf=0, neginf=0) / 4
            )
        # A smooth function has the curvature that set the scale, whatever the step.
        complete = np.abs(matrices[1].diagonal())
        return matrices[0], matrices[1], irregular | ((complete > 0) & (np.abs(np.log(complete)) > 1))

    @cached_property
    def _basis(self) -> np.ndarray:
        """Columns that span the directions in which the estimate may move."""
        basis = np.eye(len(self._free))[:, ~(self._on_bound | self._matrices[2])]
        return (
            basis @ null_space(self._active_slacks @ basis, 1e-7) if len(self._active_slacks) and basis.size else basis
        )

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The observed information's eigenvalues and eigenvectors, and which of them are flat."""
        observed, complete, _ = self._matrices
        eigenvalues, vectors = np.linalg.eigh(self._basis.T @ observed @ self._basis)
        vectors = self._basis @ vectors
        return (
            eigenvalues,
            vectors,
            eigenvalues < np.maximum(_FLAT * ((complete @ vectors) * vectors).sum(axis=0), _NOISE),
        )

    @property
    def is_saddle(self) -> bool:
        return bool(self._spectrum[0].min(initial=0) < _SADDLE) and not (
            len(self._active_slacks) or self._matrices[2].any()
        )

    @property
    def is_on_slope(self) -> bool:
        """EM stops where its M step does, and this looks at the gradient alone."""
        if not self.problem.smooth or len(self._active_slacks) or self._matrices[2].any():
            return False
        return bool(
            np.abs(self._complete_gradient(self._x[self._free]) * self.scale @ self._basis).max(initial=0) > _LEVEL
        )

    @property
    def is_regular(self) -> bool:
        """Whether the optimum is interior and clearly curved in every direction, which proves it identified."""
        return self._basis.shape[1] == len(self._free) and bool(self._spectrum[0].min(initial=1) > 1e-4)

    @cached_property
    def root(self) -> np.ndarray | None:
        """Moves of the coordinates, each of which costs a half, that span all but those on a bound.

        None if there is a flat direction, a corner or a slack that is used up.
        """
        eigenvalues, vectors, flat = self._spectrum
        if flat.any() or self._matrices[2].any() or len(self._active_slacks):
            return None
        root = np.zeros((len(self._x), len(eigenvalues)))
        root[self._free] = self.scale[:, None] * vectors / np.sqrt(eigenvalues)
        return root

    @cached_property
    def off_bounds(self) -> np.ndarray:
        """A very small move that takes each coordinate on a bound inside it."""
        move, gap = np.zeros(len(self._x)), self.problem.space.from_bound(self._x)[self._free]
        move[self._free] = np.copysign(self._on_bound * _ON_BOUND * self.scale, gap)
        return move

    def _reach(self, program: Program, which: np.ndarray) -> np.ndarray:
        """How far each output moves when some of the fixed coordinates move by about their scale."""
        x, rng = self._x[self._free], np.random.default_rng(0)
        moves = [sign * which * self.scale * rng.uniform(0.5, 1, len(x)) for sign in (1, -1) if which.any()]
        here = self._outputs(program, x)
        changes = [np.abs(self._outputs(program, x + move) - here) for move in moves]
        reach = np.nan_to_num(np.max([np.zeros_like(here), *changes], axis=0), nan=np.inf)
        return np.where(reach > 1e-13 * np.abs(here), reach, 0)

    def reach(self, program: Program) -> np.ndarray:
        """A rough size for each output's uncertainty, also where it has no standard error; zero for a constant."""
        return self._reach(program, np.ones(len(self._free), bool))

    def wald(self, program: Program, deviate: float) -> np.ndarray:
        """(2, outputs): each output's range along the path on which it changes most for the least loss.

        The path is straight on the log or logit scale of bounded values, so it never leaves the support.
        """
        eigenvalues, vectors, flat = self._spectrum
        along = self._slopes(program) @ vectors[:, ~flat] / np.sqrt(eigenvalues[~flat])
        unit = np.nan_to_num(along / np.linalg.norm(along, axis=1, keepdims=True))
        moves = np.zeros((len(along), len(self._x)))
        moves[:, self._free] = deviate * unit / np.sqrt(eigenvalues[~flat]) @ vectors[:, ~flat].T * self.scale
        paths = [
            [program(self.problem.space.along(self._x, share * move))[index] for share in (-1, -0.5, 0, 0.5, 1)]
            for index, move in enumerate(moves)
        ]
        return np.array([np.min(paths, axis=1), np.max(paths, axis=1)])

    def errors(self, program: Program) -> Errors:
        """By the delta method. A quantity that leans on a flat direction gets NaN, and the others keep theirs."""
        eigenvalues, vectors, flat = self._spectrum
        slopes = self._slopes(program)
        along = slopes @ vectors
        standard = np.sqrt((along[:, ~flat] ** 2 / eigenvalues[~flat]).sum(axis=1))
        leaning = np.linalg.norm(along[:, flat], axis=1) > 1e-4 * np.linalg.norm(along, axis=1) + 1e-11 * np.abs(
            program(self.values)
        )
        against = np.abs(slopes @ self._active_slacks.T).sum(axis=1) > 1e-6 * np.linalg.norm(
            slopes, axis=1
        ) * np.linalg.norm(self._active_slacks)
        on_bound = against | (standard < 1e-3 * self._reach(program, self._on_bound)) & ~leaning
        irregular = (self._reach(program, self._matrices[2]) > 1e-2 * standard) & ~on_bound
        complete = vectors[:, ~flat].T @ self._matrices[1] @ vectors[:, ~flat]
        known = (along[:, ~flat] @ np.linalg.pinv(complete, hermitian=True) * along[:, ~flat]).sum(axis=1)
        standard = np.where(on_bound | irregular | leaning, np.nan, np.where(self.reach(program) > 0, standard, 0))
        return Errors(standard, on_bound, irregular, leaning & ~on_bound & ~irregular, 1 - known / standard**2)

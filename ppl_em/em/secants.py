"""What a climb remembers of its steps, and the limited-memory BFGS step that they give.

A history is (3, slots, coordinates): for each step its move, and the falls in the gradient and in the EM step.
"""

import numpy as np

from ppl_em.compiled import vector_kernel

REMEMBERED = 64
# The EM step is stretched by as much as these latest steps found it too short.
_STRETCHED_BY, _MOST_STRETCH = 4, 100.0
# Two steps see one quadratic if each bends the other alike, to this share.
_SYMMETRIC = 0.02
_MOVE, _GRADIENT, _EM_STEP = range(3)


@vector_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vector_kernel
def _add(to: np.ndarray, share: float, other: np.ndarray) -> None:
    for i in range(len(to)):
        to[i] += share * other[i]


@vector_kernel
def remember(
    history: np.ndarray,
    count: int,
    move: np.ndarray,
    length: float,
    gradient: np.ndarray,
    new_gradient: np.ndarray,
    step: np.ndarray,
    new_step: np.ndarray,
) -> int:
    """Add a step. Where the objective bends the wrong way, blend in the bend that was expected (Powell's damping)."""
    expected = length * _dot(gradient, move)
    if not expected > 0:
        return count
    bend = _dot(gradient, move) - _dot(new_gradient, move)
    trust = 1.0 if bend > 0.03 * expected else 0.85 * expected / (expected - bend)
    slot = count % history.shape[1]
    for i in range(len(move)):
        history[_MOVE, slot, i] = move[i]
        history[_GRADIENT, slot, i] = trust * (gradient[i] - new_gradient[i]) + (1 - trust) * length * gradient[i]
        history[_EM_STEP, slot, i] = trust * (step[i] - new_step[i]) + (1 - trust) * length * step[i]
    if count and trust == 1:
        _make_conjugate(history, slot, (count - 1) % history.shape[1], bend)
    return count + 1


@vector_kernel
def _make_conjugate(history: np.ndarray, new: int, old: int, bend: float) -> None:
    """On a quadratic, this leaves the step that an exact search along the one before would have led to."""
    moves, falls = history[_MOVE], history[_GRADIENT]
    there, back = _dot(moves[new], falls[old]), _dot(moves[old], falls[new])
    old_bend = _dot(moves[old], falls[old])
    if (there - back) ** 2 <= _SYMMETRIC**2 * old_bend * bend and there * back < (1 - 1e-4) * old_bend * bend:
        for field in range(3):
            _add(history[field, new], -there / old_bend, history[field, old])


@vector_kernel
def quasi_newton(history: np.ndarray, count: int, gradient: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The two-loop recursion. The first guess is never formed: its products are the remembered EM steps."""
    moves, falls, em_falls, slots = history[_MOVE], history[_GRADIENT], history[_EM_STEP], history.shape[1]
    residual, direction, shares, bends = gradient.copy(), step.copy(), np.zeros(slots), np.zeros(slots)
    log_stretch = 0.0
    for entry in range(count - 1, max(count - slots, 0) - 1, -1):
        slot = entry % slots
        bends[slot] = _dot(moves[slot], falls[slot])
        shares[slot] = _dot(moves[slot], residual) / bends[slot]
        _add(residual, -shares[slot], falls[slot])
        _add(direction, -shares[slot], em_falls[slot])
        em_bend = _dot(falls[slot], em_falls[slot]) if entry >= count - _STRETCHED_BY else 0.0
        if em_bend > 0:
            log_stretch += np.log(bends[slot] / em_bend) / min(count, _STRETCHED_BY)
    _add(direction, min(max(np.exp(log_stretch), 1.0), _MOST_STRETCH) - 1, direction)
    for entry in range(max(count - slots, 0), count):
        slot = entry % slots
        _add(direction, shares[slot] - _dot(falls[slot], direction) / bends[slot], moves[slot])
    return direction

"""Models that could be fitted, but whose estimates would not mean what their authors intend."""

from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import ancestors

from ppl_em.algebra.program import Program
from ppl_em.errors import ModelError
from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.space import Mapped, Space
from ppl_em.reader.tracer import Tracer
from ppl_em.reader.variables import Variables


def _random_effect(effect: str, scale: str, reason: str) -> ModelError:
    return ModelError(
        f"{reason}, which makes `{effect}` a random effect. EM here sums out discrete latents only, and treating "
        f"effects as parameters would bias `{scale}`. Fix `{scale}` at a value, or sample "
        "`ppl_em.marginal_model(model)` with `pm.sample`."
    )


def check_priors(variables: Variables) -> None:
    for rv in variables.parameters:
        if parents := sorted(parent.name for parent in variables.parents(rv.owner.inputs)):
            if rv not in variables.parents([i for other in variables.model.basic_RVs for i in other.owner.inputs]):
                raise ModelError(
                    f"`{rv.name}` depends on `{parents[0]}`, but is not observed and nothing depends on it. Give it "
                    "`observed=` or, if it is a prediction, leave it out while fitting."
                )
            raise _random_effect(rv.name, parents[0], f"The prior of `{rv.name}` depends on `{parents[0]}`")


def _is_standard(rv: Any, tracer: Tracer) -> bool:
    if rv.owner.op.name == "normal":
        return all(
            np.all(tracer.number(argument) == value)
            for argument, value in zip(rv.owner.inputs[2:], (0, 1), strict=True)
        )
    return rv.owner.op.name == "ZeroSumNormal"


def check_non_centred(variables: Variables, problem: Problem, tracer: Tracer) -> None:
    """Random effects in disguise: standard Normals that reach the data only times a free scale."""
    space = problem.space
    effects = [
        p
        for p, rv in zip(space.parameters, variables.parameters, strict=True)
        if p.index.size > 1 and _is_standard(rv, tracer)
    ]
    scales = [
        p
        for p in space.parameters
        if (space.lower[p.places] == 0).all() or (isinstance(p.support, Mapped) and p.support.matrix)
    ]
    if not (effects and scales):
        return
    values = space.arbitrary()

    def rescaled(*changes: tuple[Any, float]) -> np.ndarray:
        moved = values.copy()
        for parameter, factor in changes:
            moved[parameter.places] *= factor
        return np.concatenate([np.ravel(array) for at in problem.coefficients(moved) for array in at])

    def unchanged(*changes: tuple[Any, float]) -> bool:
        return np.allclose(rescaled(*changes), before, 1e-10, 1e-12)

    before = rescaled()
    for effect in (effect for effect in effects if not unchanged((effect, 2))):
        for scale in scales:
            if any(unchanged((effect, 2), (scale, factor)) for factor in (0.5, 0.25, 4)):
                raise _random_effect(
                    effect.name, scale.name, f"`{effect.name}` is standard Normal and is scaled by `{scale.name}`"
                )


def check_potentials_hold_no_data(variables: Variables, space: Space, tracer: Tracer) -> None:
    """A potential scores data if it uses a density with free arguments, or has more rows than parameters."""
    for potential in variables.model.potentials:
        program = Program(tracer.symbolic(potential))
        leaves = (v for v in ancestors([potential], blockers=variables.parameters) if v.owner is None)
        rows = max((max(np.shape(tracer(leaf).value), default=0) for leaf in leaves), default=0)
        checks = (v.owner for v in ancestors([potential], blockers=variables.parameters) if v.owner is not None)
        conditions = [c for node in checks if isinstance(node.op, CheckParameterValue) for c in node.inputs[1:]]
        if variables.parents(conditions):
            reason = "scores values under a distribution whose arguments are parameters"
        elif rows > max(len(program.inputs), 2) and not np.isin(program(space.arbitrary()), (0, -np.inf)).all():
            reason = f"holds {rows} rows of data"
        else:
            continue
        raise ModelError(
            f"The potential `{potential.name}` {reason}, so it is part of the likelihood, and a likelihood written as "
            "a Potential cannot be read. Write it as a distribution with `observed=`: `pm.Censored` and "
            "`pm.Truncated` take censored and truncated data, `pm.CustomDist` any log density, and `weights=` "
            "frequencies."
        )

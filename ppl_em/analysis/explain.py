"""Say what was derived from a model."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ppl_em.em.m_step import MStep
from ppl_em.findings import listed
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Latent, Part
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.symmetry import Swap
from ppl_em.reader.reading import Reading
from ppl_em.reader.units import Group


def explanation(reading: Reading, m_step: MStep, swaps: Sequence[Swap], exact: Sequence[Swap]) -> str:
    lines = ["Latent structure" + ("" if reading.problem.in_memory else ", in the sample of the partitions")]
    for group, part in zip(reading.layout.groups, reading.problem.parts, strict=True):
        lines += [f"  {_structure(group, part)}", *(f"    {line}" for line in _observations(part))]
    lines.append("Updates in the M step")
    for parameter in reading.space.parameters:
        methods = Counter(m_step.method_of(place) for place in parameter.places)
        described = [
            method if len(methods) == 1 else f"{method} for {count} values" for method, count in methods.items()
        ]
        lines.append(f"  {parameter.name}: {'; '.join(described)}")
    if reading.space.slack is not None:
        bound = listed(reading.space.names_of(reading.space.slack.inputs))
        lines.append(f"  A constrained Newton step replaces any update that would break the constraints on {bound}.")
    if potentials := [potential.name for potential in reading.variables.model.potentials]:
        lines.append(
            "  Potentials count as part of the prior, and as constraints where they are minus infinity: "
            f"{listed(potentials)}."
        )
    lines.append("Label symmetries")
    for latent in dict.fromkeys(swap.latent for swap in swaps):
        own = [swap for swap in swaps if swap.latent == latent]
        labels = sorted({label for swap in own for label in swap.labels})
        pairs = listed([f"{a} with {b}" for a, b in (swap.labels for swap in own)])
        which = (
            f"any order of the labels {listed(list(map(str, labels)), 8)}"
            if len(own) == len(labels) * (len(labels) - 1) // 2
            else f"swapping {pairs}"
        )
        kept = all(swap in exact for swap in own)
        lines.append(
            f"  {latent}: {which} gives the same likelihood"
            + (" and prior" if kept else ", but the prior or a constraint tells them apart")
        )
    return "\n".join(lines if swaps else [*lines, "  none"])


def _structure(group: Group, part: Part) -> str:
    if isinstance(part, Split):
        totals = f"{part.counts.shape[-1]} totals"
        if part.repeats.size > 1:
            totals += f" in each of {part.repeats.size} tables"
        story = f"{part.latent}: a split of the counts in {part.name}, {len(part.into)} cells merged into"
        if not part.latent:
            story = f"no latent: {part.name} has"
        return f"{story} {totals}; the unit is one of {part.size:g} cases"
    distinct = f"{group.units} units" + (f", {part.units} of them distinct" if part.units < group.units else "")
    if not part.latents:
        return f"no latent: {distinct}"
    names, latent = listed([latent.name for latent in part.latents]), part.latents[0]
    if isinstance(part, Chain):
        extent = f"steps: {group.units}, sequences: {(part.move < 0).sum()}"
        return f"{names}: a Markov chain over {part.states} states; the unit is a step ({extent})"
    kind = "the choice that its mixture implies," if group.kind == "mixture" else "a choice"
    unit = {None: "one element", Latent.WHOLE: "the whole"}.get(
        latent.unit_axis, f"one index along axis {latent.unit_axis}"
    )
    joint = "joint " if len(part.latents) > 1 or latent.by_state.ndim > 1 else ""
    return f"{names}: {kind} among {part.states} {joint}states; the unit is {unit} ({distinct})"


def _observations(part: Part) -> list[str]:
    factors = [
        factor
        for factor in part.factors
        if factor.observed and not np.all([a.constant.all() for a in factor.arguments])
    ]
    return list(dict.fromkeys(f"{factor.name}: {factor.family.name}" for factor in factors))

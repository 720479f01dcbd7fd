"""Explain a run that collapsed, or values at which the likelihood cannot be evaluated."""

import numpy as np

from ppl_em.em.climb import Climb
from ppl_em.errors import DataError, NoEstimate
from ppl_em.findings import listed
from ppl_em.reader.reading import Reading
from ppl_em.reader.witness import scored_rows

_WAY_OUT = (
    "towards zero, where the likelihood has no maximum. Leave out any column that repeats others, share one variance "
    "among the states, use fewer states, or give the variance a prior that vanishes at zero and fit with "
    '`objective="posterior"`.'
)


def describe_collapse(reading: Reading, climb: Climb) -> str:
    """Which state collapsed, on which rows, and the way out."""
    collapse = climb.collapse
    assert collapse is not None
    part, group = reading.problem.parts[collapse.part], reading.layout.groups[collapse.part]
    site = next(site for site in group.unit if site.name == part.factors[collapse.factor].name)
    spread = listed(reading.quantities.labels_of(collapse.places), 4)
    if collapse.state is None:
        return f"the rows of `{site.name}` that {spread} describes are too few or too alike, so it went {_WAY_OUT}"
    shares = part.for_users(reading.problem.responsibilities(collapse.values)[collapse.part][:, collapse.state])
    rows = np.flatnonzero(scored_rows(site, group) & (shares[group.unit[site]] > 0.5 * shares.max()))
    values = site.values.reshape(len(group.unit[site]), -1)[rows]
    state = f"state {collapse.state} of `{part.latents[0].name}`" if part.latents else f"`{site.name}`"
    where = (
        listed([site.describe_row(row) for row in rows[:50]], 4)
        if len(rows) <= 50
        else f"{len(rows)} rows of `{site.name}`"
    )
    distinct, counts = np.unique(values, axis=0, return_counts=True)
    value = ", ".join(f"{number:g}" for number in distinct[counts.argmax()]) if len(rows) else ""
    if len(rows) and counts.max() >= max(10, 0.9 * len(rows)):
        return (
            f"{state} collapsed onto the value {value}, which {counts.max()} rows of `{site.name}` hold exactly, so "
            f"{spread} went to zero and the likelihood has no maximum. Give that value a probability of its own, as a "
            "hurdle model does (`pm.HurdleLogNormal`, `pm.HurdleGamma`, or a Bernoulli for it and a model of the rest)."
        )
    return (
        f"{state} collapsed onto {where}{f' (the value {value})' if len(distinct) == 1 else ''}, so {spread} went "
        f"{_WAY_OUT}"
    )


def _invalid_arguments(reading: Reading, points: list[np.ndarray]) -> DataError | None:
    """The error for rows whose arguments are invalid at every one of some points."""
    problem = reading.problem
    by_part = zip(*(problem.coefficients(values) for values in points), strict=True)
    for group, part, coefficients in zip(reading.layout.groups, problem.parts, by_part, strict=True):
        for index, factor in enumerate(part.factors):
            invalid = ~np.any(
                [(part.cells(index, at.natural) < np.inf).all(axis=(1, 2)) for at in coefficients], axis=0
            )
            if invalid.any():
                affected = np.zeros(part.units, bool)
                affected[factor.unit[invalid[factor.group]]] = True
                units = part.for_users(affected)
                where = f" in {units.sum()} of {group.units} units, starting with unit {units.argmax()}"
                return DataError(
                    f"The arguments of `{factor.name}` are NaN or outside their range{where if units.any() else ''}. "
                    "Look for a missing or infinite covariate, or keep the arguments in range with a link such as "
                    "`exp` or `sigmoid`."
                )
    return None


def check_possible(reading: Reading) -> None:
    """Refuse data that no state and no parameter values could have produced."""
    if reading.problem.holds_nan and (
        invalid := _invalid_arguments(reading, [reading.space.arbitrary(seed) for seed in range(5)])
    ):
        raise invalid
    for group, part in zip(reading.layout.groups, reading.problem.parts, strict=True):
        if not (part.natural.numbers == -np.inf).any():
            continue
        counted = part.weights > 0 if len(part.weights) else True
        if (impossible := part.for_users(~part.possible.any(axis=1) & counted)).any():
            unit = int(impossible.argmax())
            sites = [site for site in group.unit if not site.is_latent]
            rows = [site.describe_row(int(row)) for site in sites for row in np.flatnonzero(group.unit[site] == unit)]
            what = (
                f"count {unit} of `{sites[0].name}`"
                if group.kind == "split"
                else listed([f"`{row}`" for row in rows], 4)
            )
            raise DataError(
                f"The model gives {what} a probability of zero in every latent state, whatever the parameters. Correct "
                "the data, or loosen the fixed zeros in the model."
            )


def failure(reading: Reading, climb: Climb, starts: int) -> ValueError:
    """The error for a search in which no start gave an estimate."""
    opening = "The one start failed" if starts == 1 else f"All {starts} starts failed"
    if climb.collapse is not None:
        return NoEstimate(f"{opening}: {describe_collapse(reading, climb)}")
    if (invalid := _invalid_arguments(reading, [climb.values])) is not None:
        return invalid
    names = listed([f"`{site.name}`" for site in reading.variables.observations])
    return NoEstimate(
        f"{opening}: the density of {names}, or the prior, is zero or has no gradient at the values tried. Pass "
        "`init=` with values at which the data are possible."
    )

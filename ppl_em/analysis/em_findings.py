"""The findings that EM can make on its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl_em.algebra.forms import parameters_of
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.analysis.failures import describe_collapse
from ppl_em.em.climb import Status
from ppl_em.findings import Finding, listed, ranked
from ppl_em.likelihood.latents.part import Coefficients

if TYPE_CHECKING:
    from ppl_em.analysis.em_fit import EMFit

POOR_FIT_BELOW = 0.01
# Another optimum is a rival if its objective is within this of the best.
RIVAL_WITHIN = 2.0
# Collapsed starts are a finding from this share; fewer are the ordinary cost of starting at random.
COLLAPSED_FROM = 0.25
# A potential that the likelihood leaves out is a finding from this many standard errors of pull.
POTENTIAL_MOVES = 0.5
_EMPTY_BELOW = 1e-3


def em_findings(fit: EMFit) -> list[Finding]:
    checks = (
        _convergence,
        _identification,
        _boundaries,
        _collapses,
        empty_states,
        _optima,
        _goodness,
        ignored_potentials,
    )
    return ranked(finding for check in checks for finding in check(fit))


def unidentified(labels: Sequence[str]) -> str:
    return f"The model is not identified: the start decides {listed(labels)}. See `findings`."


def _convergence(fit: EMFit) -> Iterator[Finding]:
    best = fit.search.best
    causes = {
        Status.OUT_OF_PASSES: (
            f"it reached the limit of {best.passes} passes, about {np.sqrt(best.distance):.2g} standard errors short "
            "of the optimum. Raise `max_passes`"
        ),
        Status.FELL: "the objective fell in a plain EM step. Rescale the data, and try other starts",
        Status.STALLED: (
            "it stalled where the gradient is not zero, as it does where the likelihood jumps, or at a corner in "
            "very many parameters. Use the posterior"
        ),
    }
    status = Status.STALLED if best.status == Status.CONVERGED and fit.information.is_on_slope else best.status
    if status in causes:
        yield Finding("not_converged", f"EM did not converge: {causes[status]}. Do not use these estimates.")
    elif fit.information.is_saddle:
        yield Finding(
            "not_converged", "EM stopped on a saddle, not a maximum. Try more starts, and do not use these estimates."
        )


def _identification(fit: EMFit) -> Iterator[Finding]:
    found = fit.identifiability
    if not found.identified:
        ridges = "; and another in ".join(listed(ridge) for ridge in found.ridges[:3])
        known = (
            f"The data determine {listed(found.determined)}, which can be reported."
            if found.determined
            else "Add the combination that you need as a `pm.Deterministic`, to see whether the data determine it."
        )
        yield Finding(
            "not_identified",
            f"Only {found.rank} of {found.n_parameters} directions {'is' if found.rank == 1 else 'are'} identified. "
            f"The likelihood is flat along a ridge in {ridges}, so the start decides EM's answer "
            f"and the prior decides the posterior, however many data there are. {known}",
            found.undetermined,
        )
    if fit.converged and not fit.information.is_saddle and (flat := fit.labels_where(fit.errors.flat)):
        yield Finding(
            "not_identified",
            f"The likelihood is flat at this estimate in {listed(flat)}, so there is no standard error, although other "
            "data of this design could determine it. That happens when states coincide or are empty, or covariates "
            "nearly repeat one another. Use fewer states, or centre the covariates.",
            flat,
        )


def _boundaries(fit: EMFit) -> Iterator[Finding]:
    if fit.converged and (labels := fit.labels_where(fit.errors.on_bound)):
        estimates = fit.table["em"]
        shown = listed([f"{label} = {round(estimates[label], 9):.4g}" for label in labels], 4)
        count = "1 estimate lies" if len(labels) == 1 else f"{len(labels)} estimates lie"
        consequence = "No standard error holds there, and the other errors treat these values as known."
        if fit.unbounded:
            consequence = "The posterior density is unbounded at that edge, so it has no mode, but it can be sampled."
        if few := [own for own in fit.reading.quantities.labels_of(fit.information.barely_informed) if own in labels]:
            consequence += f" The data barely inform {listed(few, 4)}: an observation or two decide the estimate."
        yield Finding("boundary", f"{count} on a boundary ({shown}). {consequence} Use the posterior interval.", labels)
    if fit.converged and (labels := fit.labels_where(fit.errors.irregular)):
        yield Finding(
            "boundary",
            f"The likelihood is not locally quadratic in {listed(labels)}: the estimate runs off to infinity, or sits "
            "on a corner or at the edge of the data. There is no standard error. Use the posterior interval.",
            labels,
        )


def _collapses(fit: EMFit) -> Iterator[Finding]:
    ends = fit.search.ends
    collapsed = [end for end in ends if end.status == Status.COLLAPSED]
    if len(collapsed) >= COLLAPSED_FROM * len(ends):
        account = describe_collapse(fit.reading, collapsed[0])
        yield Finding(
            "degenerate", f"{len(collapsed)} of {len(ends)} starts collapsed and were set aside. In one, {account}"
        )


def empty_states(fit: EMFit) -> Iterator[Finding]:
    for index, part in enumerate(fit.problem.parts):
        if len(part.latents) != 1 or part.latents[0].by_state.ndim > 1 or part.size < 5 * part.states:
            continue
        # The counts for the latent's own probabilities usually show, with no further pass, that no state is empty.
        expected = fit.problem.expected(part, fit.search.best.point.expectation.context)
        own = [k for k, factor in enumerate(part.factors) if not factor.observed and len(factor.states) == part.states]
        if own and sum(part.cells(k, expected).sum(axis=(0, 2)) for k in own).min() > len(own) * _EMPTY_BELOW:  # type: ignore[union-attr]
            continue
        sizes = part.totals(part.posterior(fit.problem.coefficients(fit.values)[index])[1])
        if not len(empty := np.flatnonzero((sizes < _EMPTY_BELOW) & part.possible.any(axis=0))):
            continue
        # An empty state matters only if it has parameters that no occupied state informs.
        observed = Symbolic(
            fit.reading.space.graph, part.of_observations(Coefficients(part.natural.nodes, sizes)).natural
        )
        if len(np.setdiff1d(parameters_of(observed[empty]), parameters_of(observed[sizes >= _EMPTY_BELOW]))):
            states = listed([str(part.latents[0].by_state[state]) for state in empty])
            yield Finding(
                "degenerate",
                f"State {states} of `{part.latents[0].name}` is empty, so the data say nothing about its parameters. "
                "Use fewer states, or other starts.",
            )


def _optima(fit: EMFit) -> Iterator[Finding]:
    if fit.mirrors:
        labels = fit.reading.quantities.labels_of(np.flatnonzero(~np.isclose(fit.mirrors[0], fit.values, 1e-2, 1e-6)))
        yield Finding(
            "local_optima",
            f"{len(fit.mirrors) + 1} separate optima fit exactly as well, and differ in {listed(labels)}. The start "
            "decides which one EM gives. Constrain the model to one of them, or use the posterior.",
            tuple(labels),
        )
    optima, starts = fit.search.optima, len(fit.search.ends)
    rivals = [run for run in fit.search.finalists[1:] if run.objective > fit.search.best.objective - RIVAL_WITHIN]
    lonely = len(optima) > 1 and len(optima[0]) == 1
    if lonely or (len(optima) > 1 and any(run.status == Status.CONVERGED for run in rivals)):
        reached = listed(
            [f"{optima[0][0].objective - group[0].objective:.3g} lower ({len(group)})" for group in optima[1:]], 4
        )
        advice = (
            "The best was reached only once, so a better one may exist: raise `starts`."
            if lonely
            else "Another is almost as good, and the standard errors take no account of it: use the posterior."
        )
        yield Finding(
            "local_optima",
            f"{starts} starts reached {len(optima)} distinct optima: the best ({len(optima[0])} of them), then "
            f"{reached}. {advice}",
        )


def ignored_potentials(fit: EMFit) -> Iterator[Finding]:
    """Nothing tells a potential that scores a number from the data apart from a prior, so say when one is left out."""
    for name, potential in fit.reading.potentials.items() if fit.objective == "likelihood" and fit.converged else ():
        # A term's standard error is also how far adding it would move the estimate, in standard errors.
        if (pull := fit.information.errors(potential).standard[0]) > POTENTIAL_MOVES:
            yield Finding(
                "prior_sensitive",
                f"The potential `{name}` counts as part of the prior, so this fit leaves it out, but it would move the "
                f"estimate by about {pull:.2g} standard errors. If it stands for data, write it as a distribution with "
                '`observed=`, or use `objective="posterior"`.',
            )


def _goodness(fit: EMFit) -> Iterator[Finding]:
    test = fit.goodness_of_fit
    if fit.converged and test is not None and test.p_value < POOR_FIT_BELOW:
        yield Finding(
            "poor_fit",
            f"The model fits these counts badly: X² = {test.pearson:.1f} and G² = {test.deviance:.1f} on "
            f"{test.degrees_of_freedom} degrees of freedom (p = {test.p_value:.1g}). Estimates and intervals from "
            "every method describe a model that the data contradict. Revise the model.",
        )

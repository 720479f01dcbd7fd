"""Figures of the fit and of EM's work, chosen by the model's structure."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_em.analysis.compare import Comparison
from ppl_em.analysis.em_fit import EMFit
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.reader.witness import scored_rows
from ppl_em.report.drawing import DATA, EM, Picture, picture, shortened

_MOST_CELLS, _MOST_STEPS, _MOST_CLIMBS = 40, 2000, 60
_AVERAGED_DRAWS = 200


def counts(fit: EMFit) -> Iterator[Picture]:
    test, parts = fit.goodness_of_fit, fit.problem.parts
    if test is None or len(test.observed) > _MOST_CELLS or not all(isinstance(part, Split) for part in parts):
        return
    axes_of = fit.reading.quantities.labelling.axes
    splits = [part for part in parts if isinstance(part, Split)]
    labels = [label for s in splits for label in scalar_labels(s.name, axes_of(s.name, s.counts.shape).values())]
    figure, places = Figure((min(9.0, 3.0 + 0.6 * len(labels)), 3.0)), np.arange(len(labels))
    axes = figure.subplots()
    axes.bar(places - 0.2, test.observed, 0.4, color=DATA, label="observed")
    axes.bar(places + 0.2, test.expected, 0.4, color=EM, label="expected at EM's estimate")
    axes.set_xticks(places, [shortened(label, 20) for label in labels], rotation=90 if len(labels) > 8 else 0)
    axes.set_ylabel("count")
    figure.legend(loc="outside upper center", ncols=2)
    chance = f" (p = {test.p_value:.2g})" if np.isfinite(test.p_value) else ""
    caption = (
        f"X² = {test.pearson:.2f} and G² = {test.deviance:.2f} on {test.degrees_of_freedom} degrees of freedom{chance}."
    )
    yield picture(figure, "Observed and expected counts", caption)


def chain_states(comparison: Comparison) -> Iterator[Picture]:
    fit = comparison.em
    for index, (group, part) in enumerate(zip(fit.reading.layout.groups, fit.problem.parts, strict=True)):
        if not isinstance(part, Chain) or not group.unit:
            continue
        steps, colours = min(part.units, _MOST_STEPS), colormaps["tab10"](np.arange(part.states) % 10)
        draws = comparison.sampled.values.reshape(-1, fit.reading.space.size)
        draws = draws[:: -(-len(draws) // int(np.clip(2e7 / part.units, 20, _AVERAGED_DRAWS)))]
        at, *others = (fit.problem.coefficients(values)[index] for values in (fit.values, *draws))
        path, averaged = (
            part.most_likely_path(at),
            sum(part.posterior(other)[1][:steps] for other in others) / len(others),
        )
        site = next((site for site in group.unit if not site.is_latent), next(iter(group.unit)))
        unit = group.unit[site]
        rows = np.flatnonzero(scored_rows(site, group) & (unit < steps))
        rows = rows[np.unique(unit[rows], return_index=True)[1]]
        series = site.values.reshape(len(unit), -1)[rows, 0].astype(float)
        series[site.missing.reshape(len(unit), -1)[rows, 0] if site.missing is not None else []] = np.nan
        figure = Figure((9.0, 5.2))
        top, *bands = figure.subplots(3, sharex=True, height_ratios=[2.2, 1, 1])
        top.plot(unit[rows], series, color=DATA, linewidth=0.6)
        top.scatter(unit[rows], series, s=12, c=colours[path[unit[rows]]], zorder=3, linewidths=0, rasterized=True)
        top.set_ylabel(shortened(site.name))
        for axes, shares, name in zip(
            bands, (part.posterior(at)[1][:steps], averaged), ("EM", "posterior"), strict=True
        ):
            areas = axes.stackplot(
                np.arange(steps), np.transpose(shares), colors=colours, step="mid", linewidth=0, rasterized=True
            )
            axes.set(ylabel=name, ylim=(0, 1), yticks=[0, 1], xlim=(-0.5, steps - 0.5))
        begins = np.flatnonzero(part.move[1:steps] < 0) + 0.5
        top.vlines(
            begins[: 0 if len(begins) > 50 else None],
            0,
            1,
            transform=top.get_xaxis_transform(),
            color="black",
            linewidth=0.5,
            linestyle=":",
        )
        bands[-1].set_xlabel("step")
        figure.legend(
            areas,
            [f"state {state}" for state in range(part.states)],
            loc="outside upper center",
            ncols=min(part.states, 8),
        )
        caption = (
            "The series is coloured by the Viterbi path at EM's estimate. Under it are each state's probabilities at "
            f"that estimate, and averaged over {len(others)} posterior draws."
        )
        if steps < part.units:
            caption += f" Shown are the first {steps} of {part.units} steps."
        yield picture(figure, f"The series and the states of {part.latents[0].name}", caption)


def climbs(fit: EMFit) -> Iterator[Picture]:
    ends = [end for end in fit.search.ends if end.usable][:_MOST_CLIMBS]
    if max((len(end.heights) for end in ends), default=0) < 3:
        return
    best, figure = max(ends, key=lambda end: (end is fit.search.best, end.objective)), Figure((6.0, 3.2))
    axes, top = figure.subplots(), max(end.objective for end in ends)
    for end in ends:
        style: Any = {"color": EM, "linewidth": 2, "zorder": 3} if end is best else {"color": DATA, "linewidth": 0.7}
        axes.plot(np.log10(np.maximum(top - np.array(end.heights), 1e-10)), **style)
    axes.set(xlabel="step", ylabel="log10 of the shortfall from the best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()
    caption = (
        f"The objective along {len(ends)} starts, the winner in red. Starts are screened loosely, and the winner is "
        "then finished."
    )
    yield picture(figure, "EM's climb from each start", caption)

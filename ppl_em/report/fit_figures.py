"""Choose the pictures of the fit from the model's structure."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ppl_em.analysis.compare import Comparison
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.split import Split
from ppl_em.report import count_figures, value_figures
from ppl_em.report.document import Block, Picture, Text, attempted, some_of
from ppl_em.report.drawing import DATA, colour_of, finished, in_panels, panel
from ppl_em.report.observed import Observed

_MOST_GROUPS, _MOST_REGRESSIONS, _MOST_RATED = 6, 2, 2
_STEPS_IN_A_PANEL, _MOST_STRETCHES = 120, 6


def fit_pictures(comparison: Comparison) -> Iterator[Block]:
    groups = comparison.em.reading.layout.groups
    for index in range(min(len(groups), _MOST_GROUPS)):
        yield from attempted("The fit", _of_group, comparison, index)
    if len(groups) > _MOST_GROUPS:
        yield Text(some_of(_MOST_GROUPS, len(groups), "independent parts of the model").strip(), "note")


def _of_group(comparison: Comparison, index: int) -> Iterator[Block]:
    seen = Observed(comparison.em, index)
    if isinstance(seen.part, Split):
        yield from count_figures.split_counts(seen, seen.part)
        return
    draw = partial(attempted, "A picture of the fit")
    has_states, is_chain = seen.part.states > 1 and seen.group.units > 1, isinstance(seen.part, Chain)
    categories = [column for column in seen.columns if column.is_categorical]
    explained = [column for column in seen.columns if next(column.model.covariates(), None)]
    rated = [column for column in categories if column.is_repeated and has_states and column not in explained]
    items = [column for column in categories if not column.is_repeated]
    numbers = [column for column in seen.columns if column not in rated and column not in items]
    if is_chain and seen.columns:
        yield from draw(_series, seen, comparison)
    if seen.part.latents and seen.group.units == 1:
        yield from draw(value_figures.one_unit, seen)
    for column in rated[:_MOST_RATED]:
        yield from draw(count_figures.confusion, seen, column)
    if items and seen.shows_states:
        yield from draw(count_figures.profiles, seen, items)
    if items:
        yield from draw(count_figures.patterns, seen, items)
    for column in explained[:_MOST_REGRESSIONS]:
        yield from draw(value_figures.regression, seen, column)
    if len(paired := [column for column in numbers if not column.is_repeated]) > 1:
        yield from draw(value_figures.scatters, seen, paired)
    for column in [column for column in numbers if column.is_censored_on_one_side][:_MOST_REGRESSIONS]:
        yield from draw(value_figures.survival, seen, column)
    if counted := [column for column in numbers if not column.is_censored_on_one_side]:
        yield from draw(value_figures.histograms, seen, counted)


def _series(seen: Observed, comparison: Comparison) -> Iterator[Picture]:
    """In stretches, so that each step can be made out on a narrow screen."""
    chain, column, name = seen.part, seen.columns[0], seen.part.latents[0].name
    assert isinstance(chain, Chain)
    steps = min(chain.units, _STEPS_IN_A_PANEL * _MOST_STRETCHES)
    series, shown = np.full(steps, np.nan), column.unit < steps
    series[column.unit[shown]] = column.values[shown]
    path, chances = comparison.em.most_likely[name].values, comparison.latent[name].values[:, :steps]
    low, high = (column.values[shown].min(), column.values[shown].max()) if shown.any() else (0, 1)
    span, panels = (high - low) or 1, []
    for own in in_panels(steps, _STEPS_IN_A_PANEL):
        axes = panel(across="step", up=column.name, height=2.7)
        place, edges = axes.get_xaxis_transform(), np.append(own, own[-1] + 1) - 0.5
        axes.plot(own, series[own], color=DATA, linewidth=0.7)
        for state in np.unique(path[own]):
            axes.plot(
                own[path[own] == state],
                series[own][path[own] == state],
                "o",
                color=str(colour_of(state)),
                markersize=2.5,
            )
        for method, bottom, shares in zip(("EM", "posterior"), (0.15, 0.01), chances, strict=True):
            tops = bottom + 0.12 * np.cumsum(shares[own], axis=1).T
            for state in reversed(range(len(tops))):
                axes.stairs(
                    tops[state], edges, baseline=bottom, fill=True, color=str(colour_of(state)), transform=place
                )
            axes.text(-0.015, bottom + 0.06, method, transform=axes.transAxes, ha="right", va="center", fontsize=7)
        axes.vlines(
            own[(chain.move[own] < 0) & (own > 0)] - 0.5,
            0,
            1,
            transform=place,
            color="black",
            linewidth=0.6,
            linestyle=":",
        )
        axes.set(xlim=(edges[0], edges[-1]), ylim=(low - 0.5 * span, high + 0.05 * span))
        axes.set_yticks(
            [
                tick
                for tick in axes.yaxis.get_major_locator().tick_values(low, high)
                if low - 0.08 * span <= tick <= high
            ]
        )
        panels.append(finished(axes, margin=0.62))
    caption = (
        "The series is coloured by the most likely path at EM's estimate. The bands give each state's probability at "
        "that estimate, and averaged over the posterior."
    )
    caption += " A dotted line begins a new sequence." if (chain.move[1:steps] < 0).any() else ""
    caption += some_of(steps, chain.units, "steps, from the beginning")
    yield Picture(f"The series and the states of {name}", caption, panels, seen.legend("dot"))

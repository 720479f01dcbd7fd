"""Pictures of the fit to categories: counts, patterns of answers, class profiles and confusion matrices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.findings import listed
from ppl_em.likelihood.latents.part import log_sum
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.report.document import Picture, some_of
from ppl_em.report.drawing import DATA, EM, colour_of, evenly, finished, in_panels, panel, rows_panel
from ppl_em.report.escaping import folded, shortened, width_of
from ppl_em.report.observed import Column, Observed

_MOST_CELLS, _MOST_PATTERNS, _MOST_PROFILED, _MOST_MATRICES, _MOST_LEVELS = 36, 12, 72, 12, 12
_MOST_ITEMS_IN_A_PATTERN, _CASES_PER_PATTERN = 10, 5
_LEGEND = (("observed", DATA, "area"), ("expected at EM's estimate", EM, "area"))


def _bars(labels: Sequence[str], observed: np.ndarray, expected: np.ndarray, widest: int = 22) -> list[str]:
    panels = []
    for own in in_panels(len(labels), 6 if len(labels) <= 18 else 12):
        axes = rows_panel([labels[row] for row in own], across="count", pitch=0.34, widest=widest)
        for counts, shift, colour, form in ((observed, -0.2, DATA, "{:.8g}"), (expected, 0.2, EM, "{:.1f}")):
            bars = axes.barh(np.arange(len(own)) + shift, counts[own], 0.4, color=colour)
            axes.bar_label(bars, [form.format(count) for count in counts[own]], padding=2, fontsize=7.5)
        axes.set_xlim(0, 1.25 * max(observed.max(), expected.max()))
        panels.append(finished(axes))
    return panels


def split_counts(seen: Observed, split: Split) -> Iterator[Picture]:
    observed = split.counts * split.repeats[..., None]
    expected = observed.sum(axis=-1, keepdims=True) * Program(split.chances)(seen.fit.values)
    observed, expected = observed.ravel(), expected.ravel()
    labels = scalar_labels(
        split.name, seen.fit.reading.quantities.labelling.axes(split.name, split.counts.shape).values()
    )
    misfit = np.nan_to_num((observed - expected) ** 2 / expected)
    cells = np.sort(np.argsort(-misfit, kind="stable")[:_MOST_CELLS])
    caption = "Where the model fits, the two bars of each pair are about as long."
    caption += some_of(len(cells), len(labels), "cells, those that fit worst")
    panels = _bars([labels[cell] for cell in cells], observed[cells], expected[cells])
    yield Picture(f"Observed and expected counts of {split.name}", caption, panels, _LEGEND)


def _chances(seen: Observed, column: Column, rows: np.ndarray) -> Symbolic:
    """(rows, states, levels)."""
    by_state = [column.model.expressions(state, rows)[0] for state in range(seen.part.states)]
    graph = by_state[0].graph
    return graph.stack([p if p.ndim == 2 else graph.stack([1 - p, p]) for p in by_state], axis=1)


def _level_names(seen: Observed, chances: Symbolic) -> list[str]:
    axis = seen.names.along(chances.nodes[0])
    return axis.labels if axis else list(map(str, range(chances.shape[-1])))


def patterns(seen: Observed, columns: list[Column]) -> Iterator[Picture]:
    """The commonest patterns of answers, among the units that answered everything."""
    # Among many thin cells the commonest are those that chance has favoured, which would look like misfit.
    cells = np.cumprod([column.values.max() + 1 for column in columns[:_MOST_ITEMS_IN_A_PATTERN]])
    items, columns = len(columns), columns[: max(int((_CASES_PER_PATTERN * cells <= seen.weights.sum()).sum()), 2)]
    position = np.full((seen.group.units, len(columns)), -1)
    for place, column in enumerate(columns):
        position[column.unit, place] = np.arange(len(column.unit))
    units = np.flatnonzero((position >= 0).all(axis=1))
    if not len(units):
        return
    answers = np.column_stack([c.values[at] for c, at in zip(columns, position[units].T, strict=True)]).astype(int)
    first, kind = distinct_rows(answers)
    observed = np.bincount(kind, seen.weights[units])
    top = np.argsort(-observed, kind="stable")[:_MOST_PATTERNS]
    shown = answers[first[top]]
    # Units that the model treats alike are worked out once.
    alike = units if seen.part.kind is None else seen.part.kind[units]
    examples, sort = distinct_rows(alike[:, None])
    logs, levels = np.log(seen.shares[units[examples]])[None], []
    for place, column in enumerate(columns):
        chances = _chances(seen, column, column.rows[position[units[examples], place]])
        logs = logs + np.log(np.moveaxis(Program(chances)(seen.fit.values)[..., shown[:, place]], -1, 0))
        levels.append(_level_names(seen, chances))
    expected = np.exp(log_sum(logs.reshape(-1, seen.part.states))).reshape(len(top), -1) @ np.bincount(
        sort, seen.weights[units]
    )
    labels = [" ".join(own[answer] for own, answer in zip(levels, pattern, strict=True)) for pattern in shown]
    names = listed([column.name for column in columns], _MOST_ITEMS_IN_A_PATTERN)
    if len(columns) == 1:
        labels, title = [f"{names} = {label}" for label in labels], f"Observed and expected counts of {names}"
        caption = "Where the model fits, the two bars of each pair are about as long."
    else:
        title, caption = "Observed and expected patterns of answers", f"Each row is one way of answering {names}."
    if max(map(width_of, labels)) > 48:
        labels = [" ".join(map(str, pattern)) for pattern in shown]
        keys = [", ".join(map(shortened, own[:_MOST_LEVELS])) for own in levels]
        key = keys[0] if len(set(keys)) == 1 else "; then ".join(keys)
        caption += f" The answers are numbered from 0, in this order: {key}."
    caption += some_of(len(columns), items, "items, so that each pattern has enough cases")
    caption += some_of(len(top), len(first), "patterns in the data, the commonest")
    caption += (
        f" Only the {len(units):,} rows with all these answers count."
        if len(units) < np.count_nonzero(seen.weights)
        else ""
    )
    yield Picture(title, caption, _bars(labels, observed[top], expected, 26), _LEGEND)


def profiles(seen: Observed, columns: list[Column]) -> Iterator[Picture]:
    labels, chances = [], []
    for column in columns:
        rows = evenly(len(column.rows), 500)
        own = _chances(seen, column, column.rows[rows])
        levels = _level_names(seen, own)
        # Of two levels, the second says it all.
        kept = range(len(levels) == 2, len(levels))
        labels += [f"{column.name} = {levels[level]}" for level in kept]
        chances += list(np.average(Program(own)(seen.fit.values), 0, seen.weights[column.unit[rows]]).T[kept])
    table = np.array(chances)
    rows = np.sort(np.argsort(-np.ptp(table, axis=1), kind="stable")[:_MOST_PROFILED])
    panels = []
    for own_rows in in_panels(len(rows)):
        axes = rows_panel([labels[row] for row in rows[own_rows]], across="probability")
        places, shown = np.arange(len(own_rows)), table[rows[own_rows]]
        axes.hlines(places, shown.min(axis=1), shown.max(axis=1), color=DATA, linewidth=1)
        for state, nudge in enumerate(np.linspace(-0.12, 0.12, seen.part.states)):
            axes.plot(shown[:, state], places + nudge, "o", color=str(colour_of(state)), markersize=5, clip_on=False)
        axes.set(xlim=(-0.03, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1], xticklabels=["0", "", "0.5", "", "1"])
        panels.append(finished(axes))
    caption = "The probability of each answer within each state, at EM's estimate. Long rows tell the states apart."
    caption += some_of(len(rows), len(labels), "answers, those that differ most")
    yield Picture("Profiles of the states", caption, panels, seen.legend("dot"))


def confusion(seen: Observed, column: Column) -> Iterator[Picture]:
    """For units that were each rated several times: a matrix for each distinct source of ratings."""
    chances = _chances(seen, column, column.rows)
    first, source = distinct_rows(chances.nodes)
    busiest = np.sort(np.argsort(-np.bincount(source), kind="stable")[:_MOST_MATRICES])
    levels, panels = _level_names(seen, chances)[:_MOST_LEVELS], []
    slanted = 0.45 if len(levels) * max(map(width_of, levels)) > 26 else 0.0
    for number in busiest:
        own = chances[first[number]]
        matrix = Program(own)(seen.fit.values)[:_MOST_LEVELS, :_MOST_LEVELS]
        title = (
            seen.names.common(own.nodes)
            or seen.names.common(own.nodes[:, -1])
            or column.site.describe_row(column.rows[first[number]])
        )
        axes = panel(title, "rated as", height=1.0 + slanted + 0.3 * len(matrix))
        axes.pcolor(
            np.arange(len(levels) + 1) - 0.5, np.arange(len(matrix) + 1) - 0.5, matrix, cmap="Blues", vmin=0, vmax=1
        )
        for (down, across), chance in np.ndenumerate(matrix if len(levels) <= 6 else np.zeros((0, 0))):
            axes.text(
                across, down, f"{chance:.2f}", ha="center", va="center", color="white" if chance > 0.55 else "black"
            )
        axes.set_yticks(range(len(matrix)), [folded(name, 13) for name in seen.state_names[: len(matrix)]])
        slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(range(len(levels)), [shortened(level, 14) for level in levels], fontsize=7.5, **slant)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        panels.append(finished(axes, below=slanted))
    caption = "Each row is a true state, and gives the probability of each rating at EM's estimate. Darker is likelier."
    caption += some_of(len(busiest), len(first), "matrices, those with the most ratings")
    caption += some_of(len(levels), chances.shape[-1], "levels") + some_of(len(matrix), seen.part.states, "states")
    yield Picture(f"Confusion matrices of {column.name}", caption, panels)

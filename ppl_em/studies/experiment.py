"""A study at one size: what is settled once, and the replication that workers repeat."""

import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module, metadata
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import run_em
from ppl_em.analysis.source import Source
from ppl_em.errors import DataError, ModelError, NoEstimate
from ppl_em.likelihood.symmetry import Swap, permitted
from ppl_em.reader.reading import Reading
from ppl_em.studies.design import Design, Draw, Writer, written
from ppl_em.studies.methods import Settings, Trial
from ppl_em.studies.replicates import Replicates, cause_of, digest, verified_writer
from ppl_em.studies.simulation import with_frequencies

type Methods = dict[str, Callable[..., Any] | None]

_PILOTS = 6
_WARM = threading.Event()


@dataclass(frozen=True, eq=False)
class Replication:
    """Called with an index, it draws that data set and gives each method's record."""

    replicates: Replicates
    swaps: list[Swap]
    methods: Methods
    settings: Settings
    table: Callable[[Draw], pd.DataFrame] | None

    def __call__(self, index: int) -> dict[str, Any]:
        replicates = self.replicates
        try:
            draw = replicates.drawn(index)
            reading = replicates.read(draw.values)
        except (ModelError, DataError) as error:
            return {name: {"failure": cause_of(error), "seconds": 0.0} for name in self.methods}
        _warm_up(reading, replicates.values, "posterior" in self.methods)
        generator = partial(replicates.generator, replicates.key(index, draw))
        trial = Trial(reading, replicates.values, self.swaps, self.settings, generator, lambda: self.table(draw))  # type: ignore[misc]
        return {name: trial.record(name, function) for name, function in self.methods.items()}


def _warm_up(reading: Reading, values: np.ndarray, samples: bool) -> None:
    """Load kernels and libraries, so that a process's first replication is not timed with them."""
    if samples:
        import_module("nutpie")
    if not _WARM.is_set():
        _WARM.set()
        with suppress(ValueError):
            _ = run_em(reading, "likelihood", np.random.default_rng(0), [values], 1).errors


class Experiment:
    """
    Attributes
    ----------
    truth, labels
        The flat quantities at the true values. One that averages over covariates can differ a little between sizes.
    scored, identified
        Masks of the quantities that are not constant, and of those that data of this design can determine.
    """

    def __init__(
        self, design: Design, size: int, values: np.ndarray, methods: Methods, settings: Settings, seed: int
    ) -> None:
        self.size, self._design, self._seed = size, design, seed
        self.replicates = Replicates(design, values, (seed, size))
        needs_table = any(methods.values())
        writer, pilot = verified_writer(design, self.replicates, needs_table), self._pilot()
        self.is_verified = writer is not None
        table = partial(_table, writer, design.source) if writer and needs_table else None
        swaps = permitted(pilot.swaps, design.reading.problem, values)
        self.replication = Replication(self.replicates, swaps, methods, settings, table)
        quantities, space = design.reading.quantities.summarised, design.reading.space
        self.truth, self.labels = quantities.program(values), quantities.labels
        self.identified = ~np.isin(self.labels, pilot.identifiability.undetermined)
        elsewhere = [quantities.program(space.arbitrary(seed)) for seed in range(2)]
        self.scored = ~np.isclose(elsewhere, self.truth, rtol=1e-12, atol=0).all(axis=0)

    def _pilot(self) -> EMFit:
        """A few steps on data of its own, which have PyMC check the reading, and show the design's symmetries."""
        for attempt in range(_PILOTS):
            draw, rng = self.replicates.pilot(attempt)
            reading = Reading(self.replicates.draw.variables(draw.values))
            try:
                return run_em(reading, "likelihood", rng, [self.replicates.values], 1, max_passes=1)
            except NoEstimate as error:
                failure = error
        raise ModelError(f"At a size of {self.size}, EM fails even from the true values. {failure}")

    def fingerprint(self) -> dict[str, Any]:
        """All that a replication depends on. The model and its data are known by what they compute."""
        reading, values, replication = self._design.reading, self.replicates.values, self.replication
        points, drawn = [values, reading.space.arbitrary()], self.replicates.pilot()[0].values
        simulated = self.replicates.read(drawn)
        return {
            "version": metadata.version("ppl-em"),
            "seed": self._seed,
            "methods": [
                [name, function and _source_digest(function)] for name, function in replication.methods.items()
            ],
            **asdict(replication.settings),
            "truth": values.tolist(),
            "model or data": [
                self.labels,
                self.truth.tolist(),
                [float(drawn @ np.cos(np.arange(len(drawn))))],
                [float(p.expect(at).objective) for p in (simulated.problem, simulated.posterior) for at in points],
            ],
        }


def _table(writer: Writer, source: Source | None, draw: Draw) -> pd.DataFrame:
    return with_frequencies(written(writer, draw), source)


def _source_digest(function: Callable[..., Any]) -> str:
    """Of a function's text, and of the plain values that it was given or has closed over."""
    inner, text = getattr(function, "func", function), ""
    held = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).items()]
    with suppress(TypeError, ValueError):
        variables = inspect.getclosurevars(inner)
        held += [*variables.nonlocals.values(), *variables.globals.values(), *(inner.__defaults__ or ())]
    try:
        text = inspect.getsource(inner)
    except (OSError, TypeError):
        code = getattr(inner, "__code__", None)
        text, held = (
            type(inner).__name__ if code is None else code.co_code.hex(),
            held + list(code.co_consts if code else ()),
        )
    plain = [value for value in held if isinstance(value, int | float | str | tuple) and " at 0x" not in repr(value)]
    return f"{digest(f'{text}{plain}'.encode()):x}"

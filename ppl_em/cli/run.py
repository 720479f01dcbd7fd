"""One run of a command: its models, its table and its shared options."""

import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property, partial, update_wrapper
from os.path import lexists
from pathlib import Path
from typing import Any

import click
import pandas as pd

from ppl_em import columns
from ppl_em.cli import lists
from ppl_em.cli.model_files import ModelFile, running
from ppl_em.cli.model_options import flag_of
from ppl_em.cli.terminal import say
from ppl_em.errors import DataWarning
from ppl_em.findings import Finding, listed
from ppl_em.tables import folders
from ppl_em.tables.inline import inline_table, looks_inline
from ppl_em.tables.reading import NOTICES, read_table

FAILED_ON_FINDINGS = 3
_FILE_OPTIONS = ("sheet", "header_row", "encoding", "delimiter", "decimal", "missing")


@dataclass
class Run:
    """
    Attributes
    ----------
    given
        The models' options that the user gave.
    words
        The command line, after the program's name.
    """

    models: Sequence[ModelFile]
    given: dict[str, Any]
    words: Sequence[str]
    _: KW_ONLY
    data: str | None = None
    values: Sequence[str] | None = None
    weights: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    out: Path | None = None
    seed: int = 0
    scheduler: str | None = None
    as_json: bool = False
    fail_on: Sequence[str] | None = None

    @classmethod
    def shared_options(cls) -> list[str]:
        return [option.name for option in fields(cls) if option.kw_only]

    @property
    def model(self) -> ModelFile:
        return self.models[0]

    @property
    def command_line(self) -> str:
        """What to type in a shell to repeat this run."""
        return shlex.join(["ppl-em", *self.words])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The data: a file, typed values, or the first model's example."""
        if self.data is not None and self.values is not None:
            raise click.UsageError("Give either --data or --values, not both.")
        if self.data is not None and (
            lexists(self.data) or folders.names_many(self.data) or not looks_inline(self.data)
        ):
            return self.read(self.data)
        if unused := [name for name in _FILE_OPTIONS if getattr(self, name) is not None]:
            raise click.UsageError(f"{flag_of(unused[0])} is for reading a file, and --data names none.")
        if self.values is not None:
            return inline_table(" ".join(self.values))
        if self.data is not None:
            return inline_table(self.data)
        return self.model.example(self._options(self.model, lambda word: False))

    def read(self, name: str, lazily: bool = False) -> Any:
        """A file or many, or standard input for `-`. With a scheduler, `lazily` gives a Dask DataFrame."""
        if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise click.UsageError("- stands for standard input, but nothing is piped in.")
        settings = {option: getattr(self, option) for option in _FILE_OPTIONS}
        if lazily and self.scheduler is not None and name != "-":
            return folders.read_lazily(name, **settings)
        if folders.names_many(name):
            return folders.read_together(name, **settings)
        return read_table(sys.stdin.buffer if name == "-" else name, **settings)

    def _options(self, model: ModelFile, is_whole: Callable[[str], bool]) -> dict[str, Any]:
        own = {option.name for option in model.options}
        return {
            name: lists.split(value, is_whole) if isinstance(value, lists.Words) else value
            for name, value in self.given.items()
            if name in own
        }

    def function(self, model: ModelFile | None = None) -> Callable[..., Any]:
        model = model or self.model
        return update_wrapper(partial(_build, model.module.model, model.path), model.module.model)

    def inputs(self, model: ModelFile | None = None, lazily: bool = False) -> dict[str, Any]:
        """The keywords that `fit_em` and its like take: `model`, `data`, `options`, `weights` and `seed`."""
        is_lazy = lazily and self.scheduler is not None and self.data is not None and self.values is None
        model, table = model or self.model, self.read(str(self.data), lazily) if is_lazy else self.table
        return {
            "model": self.function(model),
            "data": table,
            "options": self._options(model, partial(columns.has, table)),
            "weights": self.weights,
            "seed": self.seed,
        }

    def fail_on_findings(self, findings: Iterable[Finding]) -> None:
        """Apply `--fail-on`. Call it last, when all the results are out."""
        wanted = () if self.fail_on is None else self.fail_on or ["any"]
        if kinds := list(dict.fromkeys(f.kind for f in findings if f.kind in wanted or "any" in wanted)):
            sys.stdout.flush()
            say(f"failing on {listed(kinds, len(kinds))}")
            raise click.exceptions.Exit(FAILED_ON_FINDINGS)


def _build(function: Callable[..., Any], path: str, data: pd.DataFrame, /, **options: Any) -> Any:
    # What is said while a model is built goes into its report, where the notices about its file belong too.
    for notice in data.attrs.get(NOTICES, ()):
        warnings.warn(notice, DataWarning, stacklevel=2)
    with running(path):
        return function(data, **options)

"""Parameter values on the command line."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ppl_em.cli.lists import ListOption

option = click.option(
    "--truth",
    cls=ListOption,
    metavar="NAME=VALUES...",
    help="Every parameter's value, as in theta=0.3 mu=0,4, or a JSON file such as fit.json. Later ones replace "
    "earlier ones.  [default: the estimate from the data]",
)


def parsed(words: Sequence[str] | None) -> dict[str, Any] | None:
    if words is None:
        return None
    values: dict[str, Any] = {}
    for word in filter(None, words):
        for name, value in (_from_file(Path(word)) if Path(word).suffix == ".json" else _typed(word)).items():
            # The order decides between an array and one of its elements.
            values.pop(name, None)
            values[name] = value
    return values


def _typed(word: str) -> dict[str, Any]:
    name, _, text = word.rpartition("=")
    try:
        numbers = [float(item) for item in text.replace("[", "").replace("]", "").split(",")]
    except ValueError:
        name = ""
    if not name:
        raise click.BadParameter(
            f"{word!r} is neither NAME=NUMBERS, as in mu=0,4, nor a .json file.", param_hint="--truth"
        )
    return {name.strip(): numbers if len(numbers) > 1 else numbers[0]}


def _from_file(path: Path) -> dict[str, Any]:
    """A dict of values, or the record of a fit or a simulation."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise click.BadParameter(f"{path} is not JSON: {error}.", param_hint="--truth") from error
    if not isinstance(record, dict):
        raise click.BadParameter(f"{path} must hold one object, with the values by name.", param_hint="--truth")
    return next((record[key] for key in ("estimates", "values") if isinstance(record.get(key), dict)), record)

"""Find and load model files, and turn their keyword options into command-line options."""

import argparse
import ast
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module, resources, util
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from ppl_em.errors import DataError, ModelError


def catalogue() -> dict[str, str]:
    """The first line of each shipped model's docstring. The files are parsed, not imported, so this is quick."""
    files = sorted(resources.files("ppl_em.models").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for file in files
        if file.name.endswith(".py") and not file.name.startswith("_")
    }


@contextmanager
def running(module_path: str) -> Iterator[None]:
    """Report an exception in a model file with its line, and no traceback."""
    try:
        yield
    except (ModelError, DataError):
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module_path]
        where = f"{Path(module_path).name}{f', line {lines[-1]}' if lines else ''}"
        raise ModelError(f"The model file failed ({where}): {type(error).__name__}: {error}") from error


def load(name: str) -> ModuleType:
    shipped, path = catalogue(), Path(name).resolve()
    if name in shipped:
        return import_module(f"ppl_em.models.{name}")
    if (
        not path.is_file()
        or (spec := util.spec_from_file_location(f"ppl_em_user_{path.stem}", path)) is None
        or spec.loader is None
    ):
        guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, shipped, 1))
        raise ModelError(
            f"`{name}` is neither a shipped model nor a Python file.{guess} `ppl-em list` shows the models."
        )
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    # As for a script, modules beside the file can be imported.
    sys.path.append(str(path.parent))
    with running(str(path)):
        spec.loader.exec_module(module)
    if not callable(getattr(module, "model", None)):
        raise ModelError(f"{path.name} defines no function `model`. Add `def model(data): ...`, returning a pm.Model.")
    return module


def options_of(function: Callable[..., Any], skip: int = 1) -> list[inspect.Parameter]:
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
    return [p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]


def add_options(parser: argparse.ArgumentParser, function: Callable[..., Any]) -> None:
    """Each option's help is its entry in the function's numpydoc docstring."""
    group = parser.add_argument_group("options of this model")
    described = dict(re.findall(r"^(\w+).*\n((?: {4}.+\n?)+)", inspect.getdoc(function) or "", re.MULTILINE))
    for option in options_of(function):
        required = option.default is option.empty
        text = " ".join(described.get(option.name, "").split()) + (
            "" if required or option.default is None else f" (default: {option.default})"
        )
        try:
            group.add_argument(
                f"--{option.name.replace('_', '-')}",
                dest=f"model.{option.name}",
                required=required,
                default=argparse.SUPPRESS,
                help=text.replace("%", "%%"),
                **_parsing(option),
            )
        except argparse.ArgumentError as error:
            raise ModelError(
                f"The model's option `{option.name}` has the name of one of the command's own. Rename it."
            ) from error


def _parsing(option: inspect.Parameter) -> dict[str, Any]:
    kind = option.annotation
    if kind is option.empty:
        kind = str if option.default in (None, option.empty) else type(option.default)
    if get_origin(kind) in (Union, UnionType):
        members = [member for member in get_args(kind) if member is not type(None)]
        kind = next((member for member in members if get_origin(member) not in (None, Literal)), members[0])
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) is Literal:
        return {"choices": get_args(kind), "type": type(get_args(kind)[0])}
    if kind in (list, tuple) or get_origin(kind) is not None:
        examples = option.default if isinstance(option.default, list | tuple) and option.default else [""]
        return {"nargs": "*", "action": _Items, "const": (get_args(kind) or [type(examples[0])])[0], "metavar": "NAME"}
    return {"type": kind if kind in (int, float, Path) else str, "metavar": "N" if kind is int else option.name.upper()}


class _Items(argparse.Action):
    """A list, with spaces or commas between its items."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            items = [self.const(item.strip()) for value in values for item in value.split(",") if item.strip()]
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from error
        setattr(namespace, self.dest, getattr(namespace, self.dest, []) + items)

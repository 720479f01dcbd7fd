"""Turn the keyword options of model files into command-line options."""

import inspect
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from ppl_em.cli.lists import ListOption
from ppl_em.cli.model_files import ModelFile


class IntegerOrRange(click.ParamType):
    """`3` is that number, and `1-6` is `range(1, 7)`."""

    name = "integer or range"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int | range:
        if not (ends := re.fullmatch(r"(\d+)(?:-|–|\.\.)(\d+)", str(value))):
            return click.INT.convert(value, param, ctx)
        if int(ends[1]) > int(ends[2]):
            self.fail(f"{value} runs backwards.", param, ctx)
        return range(int(ends[1]), int(ends[2]) + 1)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def options_of(models: Sequence[ModelFile], taken: Collection[str], ranges: bool) -> dict[str, click.Option]:
    """An option for each keyword of any of the models. Its value is None unless it is given.

    One whose flag is `taken` by the command is spelled `--model-NAME`. Help comes from the numpydoc docstring.
    """
    declared: dict[str, list[tuple[ModelFile, inspect.Parameter]]] = {}
    for model in models:
        for keyword in model.options:
            declared.setdefault(keyword.name, []).append((model, keyword))
    options = {}
    for number, (name, uses) in enumerate(declared.items()):
        kinds = [_kind(keyword) for _, keyword in uses]
        if all(get_origin(kind) is Literal for kind in kinds):
            kinds[0] = Literal[tuple(choice for kind in kinds for choice in get_args(kind))]
        flag = flag_of(f"model_{name}" if flag_of(name) in taken else name)
        required = any(keyword.default is keyword.empty for _, keyword in uses)
        options[name] = _option(flag, f"keyword_{number}", kinds[0], ranges, required=required, help=_help(*uses[0]))
    return options


def _help(model: ModelFile, keyword: inspect.Parameter) -> str:
    entry = re.search(
        rf"^{keyword.name}\b.*\n((?: {{4}}.+\n?)+)", inspect.getdoc(model.module.model) or "", re.MULTILINE
    )
    has_default = keyword.default is not None and keyword.default is not keyword.empty
    return " ".join(entry[1].split() if entry else []) + (f"  [default: {keyword.default}]" if has_default else "")


def _kind(keyword: inspect.Parameter) -> Any:
    """The keyword's type, from its annotation or else its default, with a list's type of item spelled out."""
    kind, default = keyword.annotation, keyword.default
    if kind is keyword.empty:
        kind = str if default is None or default is keyword.empty else type(default)
    if get_origin(kind) in (Union, UnionType):
        members = [member for member in get_args(kind) if member is not type(None)]
        kind = next((member for member in members if get_origin(member) not in (None, Literal)), members[0])
    if kind in (list, tuple):
        return list[type(default[0]) if isinstance(default, list | tuple) and default else str]  # type: ignore[misc]
    return kind


def _click_type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    return click.Path(path_type=Path) if kind is Path else kind if kind in (int, float, bool) else None


def _option(flag: str, name: str, kind: Any, ranges: bool, **settings: Any) -> click.Option:
    if kind is bool:
        unset: dict[str, Any] = {} if settings["required"] else {"default": None}
        return click.Option([f"{flag}/--no-{flag[2:]}", name], **unset, **settings)
    if kind is int:
        metavar = "N|LOW-HIGH" if ranges else "N"
        return click.Option([flag, name], type=IntegerOrRange() if ranges else int, metavar=metavar, **settings)
    if get_origin(kind) not in (None, Literal):
        item_type = _click_type(next(iter(get_args(kind)), str))
        return ListOption([flag, name], item_type=item_type, metavar="ITEM..." if item_type else "NAME...", **settings)
    return click.Option([flag, name], type=_click_type(kind), **settings)

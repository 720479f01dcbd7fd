"""Options that commands share. On a `ModelCommand`, their values go to the `Run`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ppl_em.cli.lists import ListOption
from ppl_em.findings import KINDS

type Decorator = Callable[[Any], Any]


def count(flag: str, default: int | None, text: str, least: int = 1) -> Decorator:
    return click.option(flag, type=click.IntRange(least), default=default, show_default=True, metavar="N", help=text)


def out(text: str) -> Decorator:
    return click.option("--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help=text)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


table = _together(
    click.option(
        "--data",
        metavar="FILE",
        help="CSV, TSV, Excel, Parquet or Stata; a folder or pattern of files; - for standard input; "
        "or values, as in 125,18,20,34.  "
        "[default: the model's example]",
    ),
    click.option("--values", cls=ListOption, metavar="VALUE...", help="The data themselves, in place of a file."),
    click.option("--weights", metavar="COLUMN", help="The column with each row's frequency."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet, by name or number."),
    count("--header-row", None, "The row with the columns' names."),
    click.option("--encoding", metavar="NAME", help="The text's encoding, such as gb18030."),
    click.option("--delimiter", metavar="CHAR", help="What parts the cells, such as ';' or tab."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--missing",
        cls=ListOption,
        item_type=str,
        metavar="WORD...",
        help="What stands for a missing value, in place of NA and the like.",
    ),
)
seed = count("--seed", 0, "The seed of all random numbers.", least=0)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address, or on a new one for `local`."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
fail_on = click.option(
    "--fail-on",
    cls=ListOption,
    item_type=click.Choice([*KINDS, "any"]),
    metavar="KIND...",
    help=f"Exit with status 3 after such a finding: any, {', '.join(KINDS)}.",
)

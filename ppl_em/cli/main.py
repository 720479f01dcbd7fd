"""Parse the command line. PyMC is imported only once a model is named, so that help is immediate."""

import argparse
import io
import itertools
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from ppl_em.cli import model_files
from ppl_em.errors import DataError, ModelError

_EXAMPLES = """examples:
  ppl-em list
  ppl-em compare four_outcomes
  ppl-em fit mixture --data waits.csv --columns minutes --components 2
  ppl-em compare my_model.py --data survey.csv --out results
  ppl-em fit mixture --help      (the options of one model)"""


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        "ppl-em",
        description="EM, MAP and the posterior from one PyMC model, with a verdict on the point estimate.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("list", help="show the shipped models")
    fit = commands.add_parser("fit", help="fit by EM, with standard errors and findings", allow_abbrev=False)
    compare = commands.add_parser("compare", help="fit by EM, MAP and NUTS, and write a report", allow_abbrev=False)
    for command, out in (
        (fit, "also write fit.json into this folder"),
        (compare, "the folder for report.html (default: reports/MODEL)"),
    ):
        command.add_argument("model", help="a name from `ppl-em list`, or the path of a model file")
        command.add_argument(
            "--data", type=Path, metavar="FILE", help="a CSV table (default: the model's example data)"
        )
        command.add_argument("--weights", metavar="COLUMN", help="the column with each row's frequency")
        command.add_argument("--out", type=Path, metavar="DIR", help=out)
        command.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="(default: 0)")
    for command in (listing, fit, compare):
        command.add_argument("--json", action="store_true", help="print one JSON object, and nothing else")
    fit.add_argument(
        "--objective", choices=("likelihood", "posterior"), default="likelihood", help="(default: likelihood)"
    )
    fit.add_argument("--starts", type=_at_least(1), metavar="N", help="(default: more, the more optima turn up)")
    fit.add_argument(
        "--max-passes", type=_at_least(1), default=10_000, metavar="N", help="for each start (default: 10000)"
    )
    fit.add_argument("--explain", action="store_true", help="show what was derived from the model")
    compare.add_argument(
        "--draws", type=_at_least(10), default=1000, metavar="N", help="for each chain (default: 1000)"
    )
    compare.add_argument("--chains", type=_at_least(1), default=4, metavar="N", help="(default: 4)")
    return parser, {"fit": fit, "compare": compare}


def _model_named(words: Sequence[str]) -> str | None:
    """The first word after the command that is neither an option nor an option's value."""
    switches = {"--json", "--explain", "--help", "-h", "fit", "compare"}
    pairs = itertools.pairwise(words)
    return next(
        (
            w
            for before, w in pairs
            if not w.startswith("-") and (before in switches or "=" in before or before[:1] != "-")
        ),
        None,
    )


def _list(as_json: bool) -> None:
    models = model_files.catalogue()
    print(
        json.dumps({"models": models}) if as_json else "\n".join(f"{name:21}{story}" for name, story in models.items())
    )


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser, with_models = _parsers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if words and words[0] in with_models and (name := _model_named(words)) is not None:
            with redirect_stdout(sys.stderr):
                module = model_files.load(name)
            with model_files.running(str(module.__file__)):
                model_files.add_options(with_models[words[0]], module.model)
            arguments = parser.parse_args(words)
            from ppl_em.cli.commands import run

            run(module, arguments)
        else:
            _list(parser.parse_args(words).json)
    except (ModelError, DataError, OSError) as error:
        print(f"ppl-em: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ppl-em: interrupted", file=sys.stderr)
        return 130
    return 0

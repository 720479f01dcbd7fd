"""What `fit` and `compare` do, once their arguments are parsed."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from ppl_em.analysis import records
from ppl_em.analysis.compare import compare
from ppl_em.analysis.fit import fit_em
from ppl_em.cli import model_files, output
from ppl_em.cli.tables import read_table
from ppl_em.errors import DataError, DataWarning, EstimateWarning
from ppl_em.report.files import write_atomically


@contextmanager
def _in_model_file(module: ModuleType) -> Iterator[None]:
    """Standard output is kept for the results, whatever a model file prints."""
    with model_files.running(str(module.__file__)), redirect_stdout(sys.stderr):
        yield


def _inputs(module: ModuleType, arguments: argparse.Namespace) -> dict[str, Any]:
    given = vars(arguments).items()
    options = {name.removeprefix("model."): value for name, value in given if name.startswith("model.")}
    if arguments.data is not None:
        table = read_table(arguments.data)
    elif hasattr(module, "example"):
        wanted = {option.name for option in model_files.options_of(module.example, skip=0)}
        with _in_model_file(module):
            table = module.example(**{name: value for name, value in options.items() if name in wanted})
    else:
        raise DataError("This model file has no `example()` data. Give it a table with `--data FILE`.")
    function = _in_model_file(module)(module.model)
    return {"model": function, "data": table, "options": options, "weights": arguments.weights, "seed": arguments.seed}


def run(module: ModuleType, arguments: argparse.Namespace) -> None:
    # The findings say all that this warning would.
    warnings.simplefilter("ignore", EstimateWarning)
    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = lambda message, *where: print(f"ppl-em: {message}", file=sys.stderr)
    inputs = _inputs(module, arguments)
    name = Path(arguments.model).stem
    if arguments.command == "fit":
        fit = fit_em(
            **inputs,
            objective=arguments.objective,
            starts=arguments.starts,
            max_passes=arguments.max_passes,
        )
        record = records.fit_record(fit) | ({"explanation": fit.explain()} if arguments.explain else {})
        if not arguments.json:
            print(f"{fit.explain()}\n\n" if arguments.explain else "", end="")
            output.show_fit(fit)
        if arguments.out is not None:
            write_atomically(arguments.out / "fit.json", records.as_json(record))
    else:
        folder = arguments.out or Path("reports", name)
        # A folder that cannot be made should fail before the work, not after it.
        folder.mkdir(parents=True, exist_ok=True)
        comparison = compare(**inputs, draws=arguments.draws, chains=arguments.chains)
        if not arguments.json:
            output.show_comparison(comparison)
        report = comparison.save(folder, title=name)
        record = records.comparison_record(comparison) | {"report": str(report)}
        print(f"\nReport: {report}", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        print(records.as_json(record))

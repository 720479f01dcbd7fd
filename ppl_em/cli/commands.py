"""What `fit` and `compare` do, once their arguments are parsed."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from pymc.exceptions import ImputationWarning

from ppl_em import columns
from ppl_em.analysis.compare import compare
from ppl_em.analysis.fit import fit_em
from ppl_em.cli import model_files, output
from ppl_em.cli.tables import read_table
from ppl_em.distributions.markov_chain import MarkovChainRV
from ppl_em.errors import DataError, DataWarning, EstimateWarning, WeightsMismatch
from ppl_em.reader.reading import read
from ppl_em.report.files import write_atomically

_MOST_REPEATED = 10_000_000


@contextmanager
def _in_model_file(module: ModuleType) -> Iterator[None]:
    """Standard output is kept for the results, whatever a model file prints."""
    with model_files.running(str(module.__file__)), redirect_stdout(sys.stderr):
        yield


def _built(module: ModuleType, arguments: argparse.Namespace) -> tuple[Any, Any]:
    """The model on its data, and the weights."""
    given = vars(arguments).items()
    options = {name.removeprefix("model."): value for name, value in given if name.startswith("model.")}

    def build(rows: pd.DataFrame) -> Any:
        with _in_model_file(module):
            return module.model(rows.reset_index(drop=True), **options)

    if arguments.data is not None:
        table = read_table(arguments.data)
    elif hasattr(module, "example"):
        wanted = {option.name for option in model_files.options_of(module.example, skip=0)}
        with _in_model_file(module):
            table = module.example(**{name: value for name, value in options.items() if name in wanted})
    else:
        raise DataError("This model file has no `example()` data. Give it a table with `--data FILE`.")
    data = table.dropna(how="all")
    if arguments.weights is None:
        model = build(data)
        # An empty row is nothing, except in a series, where it is a gap.
        return build(table) if len(data) < len(table) and _has_chain(model) else model, None
    weights, data = columns.numbers(data, arguments.weights), data.drop(columns=columns.find(data, arguments.weights))
    model = build(data)
    if _takes_weights(model, weights):
        return model, weights
    return build(data.loc[data.index.repeat(weights.astype(int))]), None


def _has_chain(model: Any) -> bool:
    return any(isinstance(rv.owner.op, MarkovChainRV) for rv in getattr(model, "free_RVs", ()))


def _takes_weights(model: Any, weights: Any) -> bool:
    """Where rows are not the model's units, as with ratings or a table of counts, they have to be repeated."""
    try:
        read(model, weights)
    except WeightsMismatch:
        if (weights % 1).any() or weights.sum() > _MOST_REPEATED:
            raise
        return False
    return True


def run(module: ModuleType, arguments: argparse.Namespace) -> None:
    # Missing cells are summed out, not imputed, and the findings say all that the other warning would.
    for category in (ImputationWarning, EstimateWarning):
        warnings.simplefilter("ignore", category)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        model, weights = _built(module, arguments)
    for notice in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"ppl-em: {notice}", file=sys.stderr)
    name = Path(arguments.model).stem
    if arguments.command == "fit":
        fit = fit_em(
            model,
            weights=weights,
            objective=arguments.objective,
            starts=arguments.starts,
            max_passes=arguments.max_passes,
            seed=arguments.seed,
        )
        record = output.fit_record(fit) | ({"explanation": fit.explain()} if arguments.explain else {})
        if not arguments.json:
            print(f"{fit.explain()}\n\n" if arguments.explain else "", end="")
            output.show_fit(fit)
        if arguments.out is not None:
            write_atomically(arguments.out / "fit.json", output.as_json(record))
    else:
        folder = arguments.out or Path("reports", name)
        # A folder that cannot be made should fail before the work, not after it.
        folder.mkdir(parents=True, exist_ok=True)
        comparison = compare(
            model, weights=weights, draws=arguments.draws, chains=arguments.chains, seed=arguments.seed
        )
        if not arguments.json:
            output.show_comparison(comparison)
        report = comparison.save(folder, title=name)
        record = output.comparison_record(comparison) | {"report": str(report)}
        print(f"\nReport: {report}", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        print(output.as_json(record))

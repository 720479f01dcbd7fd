"""What `fit` and `compare` do, once their arguments are parsed."""

import argparse
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from pymc.exceptions import ImputationWarning

from ppl_em import columns
from ppl_em.analysis.compare import compare
from ppl_em.analysis.fit import fit_em
from ppl_em.cli import model_files, output
from ppl_em.cli.tables import read_table
from ppl_em.errors import DataError, EstimateWarning, WeightsMismatch
from ppl_em.reader.reading import read
from ppl_em.report.files import write_atomically

_MOST_REPEATED = 10_000_000


def _built(module: ModuleType, arguments: argparse.Namespace) -> tuple[Any, Any]:
    """The model on its data, and the weights."""
    options = {
        name.removeprefix("model."): value for name, value in vars(arguments).items() if name.startswith("model.")
    }
    if arguments.data is None and not hasattr(module, "example"):
        raise DataError("This model file has no `example()` data. Give it a table with `--data FILE`.")
    data, weights = None if arguments.data is None else read_table(arguments.data), None
    # Standard output is kept for the results, whatever a model file prints.
    with model_files.running(str(module.__file__)), redirect_stdout(sys.stderr):
        if data is None:
            wanted = {option.name for option in model_files.options_of(module.example, skip=0)}
            data = module.example(**{name: value for name, value in options.items() if name in wanted})
        if arguments.weights is not None:
            data, weights = (
                data.drop(columns=columns.find(data, arguments.weights)),
                columns.numbers(data, arguments.weights),
            )
        model = module.model(data, **options)
    if weights is None or _takes_weights(model, weights):
        return model, weights
    with model_files.running(str(module.__file__)), redirect_stdout(sys.stderr):
        return module.model(data.loc[data.index.repeat(weights.astype(int))].reset_index(drop=True), **options), None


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
    model, weights = _built(module, arguments)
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

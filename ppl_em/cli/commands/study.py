"""`ppl-em study`"""

import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ppl_em.cli import options
from ppl_em.cli import truth as true_values
from ppl_em.cli.lists import ListOption
from ppl_em.cli.model_command import ModelCommand, examples
from ppl_em.cli.model_files import running

if TYPE_CHECKING:
    from ppl_em.cli.run import Run

jobs = options.count("--jobs", None, "The number of workers.  [default: one a core, if the work repays them]")


@click.command(
    "study",
    cls=ModelCommand,
    epilog=examples(
        "study four_outcomes --truth theta=0.3 --sizes 20 80 320",
        "study mixture --data waits.csv --sizes 50 200 --methods wald profile --replications 1000",
        "study my_model.py --truth fit.json --methods em mine.py:moments --out results",
    ),
)
@options.table
@true_values.option
@click.option(
    "--sizes",
    cls=ListOption,
    item_type=click.IntRange(1),
    metavar="N...",
    help="The rows, items, sequences or total counts.  [default: as in the data]",
)
@options.count("--replications", 200, "The data sets of each size.", least=2)
@click.option(
    "--methods",
    cls=ListOption,
    item_type=str,
    metavar="METHOD...",
    help="Of em, plain_em, wald, profile, bootstrap, map, posterior and FILE.py:FUNCTION.  [default: wald posterior]",
)
@click.option(
    "--prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    metavar="P",
    help="The intervals' level.",
)
@options.count("--starts", None, "EM's starts.  [default: more, the more optima turn up]")
@options.count("--draws", 1000, "The draws of each chain.", least=10)
@options.count("--chains", 4, "The number of chains.")
@options.count("--bootstrap", 500, "The replicates of each bootstrap interval.", least=2)
@jobs
@options.scheduler
@options.out(
    "The folder for the report, and for the journal that a rerun goes on from.  [default: reports/MODEL_study]"
)
@options.seed
@options.as_json
def command(run: "Run", truth: list[str] | None, methods: list[str] | None, **settings: Any) -> None:
    """Compare methods on many data sets drawn at known values."""
    from ppl_em.analysis.records import as_json
    from ppl_em.cli.output import show_text
    from ppl_em.report.result_folder import prepare
    from ppl_em.report.study_page import TABLES
    from ppl_em.studies.study import study

    inputs, folder = run.inputs(), run.out or Path("reports", f"{run.model.name}_study")
    settings |= {"truth": true_values.parsed(truth)} | (
        {} if methods is None else {"methods": list(map(_method, methods))}
    )
    prepare(folder, "study", [f"{name}.csv" for name in TABLES])
    result = study(**inputs, **settings, out=folder)
    report = result.save(folder, f"A study of {run.model.name}", run.command_line)
    if run.as_json:
        print(as_json(result.as_record() | {"report": str(report)}))
    else:
        show_text(f"{result!r}\n\nReport: {report}")


def _method(word: str) -> Any:
    path, _, name = word.rpartition(":")
    if not path:
        return word
    with running(path):
        function = runpy.run_path(path).get(name)
    if not callable(function):
        raise click.BadParameter(f"{path} defines no function `{name}`.", param_hint="--methods")
    return function

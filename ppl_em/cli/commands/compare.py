"""`ppl-em compare`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ppl_em.cli import options
from ppl_em.cli.model_command import ModelCommand, examples

if TYPE_CHECKING:
    from ppl_em.cli.run import Run


@click.command(
    "compare",
    cls=ModelCommand,
    epilog=examples(
        "compare four_outcomes --data 125,18,20,34",
        "compare latent_class --data survey.xlsx --classes 3",
        "compare my_model.py --data counts.csv --out results --fail-on any",
    ),
)
@options.table
@options.count("--draws", 1000, "The draws of each chain.", least=10)
@options.count("--chains", 4, "The number of chains.")
@options.out("The folder for report.html.  [default: reports/MODEL]")
@options.seed
@options.scheduler
@options.as_json
@options.fail_on
def command(run: "Run", draws: int, chains: int) -> None:
    """Fit by EM, MAP and NUTS, and write a report."""
    from ppl_em.analysis import records
    from ppl_em.analysis.compare import compare
    from ppl_em.cli import output
    from ppl_em.report.saving import check_destination

    inputs, folder = run.inputs(lazily=True), run.out or Path("reports", run.model.name)
    # A folder that cannot be made should fail before the work, not after it.
    folder.mkdir(parents=True, exist_ok=True)
    check_destination(folder)
    comparison = compare(**inputs, draws=draws, chains=chains)
    # Saved before anything is printed, so that a closed pipe does not cost the report.
    report = comparison.save(folder, title=run.model.name, command=run.command_line)
    if run.as_json:
        print(records.as_json(records.comparison_record(comparison) | {"report": str(report)}))
    else:
        output.show_comparison(comparison, report)
    run.fail_on_findings(comparison.findings)

"""`ppl-em fit`"""

from typing import TYPE_CHECKING, Any

import click

from ppl_em.cli import options
from ppl_em.cli.model_command import ModelCommand, examples

if TYPE_CHECKING:
    from ppl_em.cli.run import Run


@click.command(
    "fit",
    cls=ModelCommand,
    epilog=examples(
        "fit three_coins --data H,T,H,H --explain",
        "fit mixture --data waits.csv --columns minutes --components 2",
        "fit my_model.py --data counts.csv --json --fail-on not_converged",
    ),
)
@options.table
@click.option(
    "--objective",
    type=click.Choice(["likelihood", "posterior"]),
    default="likelihood",
    show_default=True,
    help="What EM maximises.",
)
@options.count("--starts", None, "The number of starts.  [default: more, the more optima turn up]")
@options.count("--max-passes", 10_000, "The most passes over the data for each start.")
@click.option("--explain", is_flag=True, help="Show what was derived from the model.")
@options.out("Also write fit.json into this folder.")
@options.seed
@options.scheduler
@options.as_json
@options.fail_on
def command(run: "Run", explain: bool, **settings: Any) -> None:
    """Fit by EM, with standard errors and findings."""
    from ppl_em.analysis import records
    from ppl_em.analysis.fit import fit_em
    from ppl_em.cli import output
    from ppl_em.report.files import write_atomically

    fit = fit_em(**run.inputs(lazily=True), **settings)
    record = records.as_json(records.fit_record(fit) | ({"explanation": fit.explain()} if explain else {}))
    if run.out is not None:
        write_atomically(run.out / "fit.json", record)
    if run.as_json:
        print(record)
    else:
        output.show_fit(fit, explain)
    run.fail_on_findings(fit.findings)

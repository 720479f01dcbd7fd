"""`ppl-em simulate`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ppl_em.cli import options
from ppl_em.cli import truth as true_values
from ppl_em.cli.model_command import ModelCommand, examples

if TYPE_CHECKING:
    from ppl_em.cli.run import Run


@click.command(
    "simulate",
    cls=ModelCommand,
    epilog=examples(
        "simulate four_outcomes --truth theta=0.3 --size 500",
        "simulate latent_class --data survey.csv --classes 3 --size 5000 --latent --out simulated",
        "simulate my_model.py --prior --out drawn.csv",
    ),
)
@options.table
@true_values.option
@click.option("--prior", is_flag=True, help="Draw the parameters from their prior.")
@options.count("--size", None, "The rows, items, sequences or total count.  [default: as in the data]")
@click.option("--latent", is_flag=True, help="Add the latents as columns.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR|FILE.csv",
    help="A folder for data.csv and a report, or a file for the table alone.  [default: standard output]",
)
@options.seed
@options.as_json
def command(run: "Run", truth: list[str] | None, prior: bool, size: int | None, latent: bool) -> None:
    """Draw a table from a model, in the layout that fit reads."""
    if prior and truth is not None:
        raise click.UsageError("Give either --truth or --prior, not both.")
    from ppl_em.analysis.records import as_json
    from ppl_em.cli.output import show_text
    from ppl_em.report.files import write_atomically
    from ppl_em.report.simulation_page import DATA_FILE, as_data, write_simulation
    from ppl_em.studies.simulation import simulate

    to_file = run.out is not None and run.out.suffix.lower() == ".csv"
    if run.out is not None and run.data is not None and run.out.resolve() == Path(run.data).resolve():
        raise click.UsageError("--out names the data themselves, which would be lost. Choose another name.")
    table = simulate(**run.inputs(), values="prior" if prior else true_values.parsed(truth), size=size, latent=latent)
    origin = "values from the prior" if prior else "the estimate from the data" if truth is None else "the values given"
    record = {"rows": len(table), "columns": list(table.columns), "weights": run.weights, "drawn_at": origin}
    record |= {"values": table.attrs["values"], "seed": run.seed}
    if run.out is None:
        record["data"] = json.loads(table.to_json(orient="records", double_precision=15)) if run.as_json else None
    elif to_file:
        write_atomically(run.out, as_data(table))
        record["file"] = str(run.out)
    else:
        report = write_simulation(table, run.out, record, f"Simulated from {run.model.name}", run.command_line)
        record |= {"file": str(run.out / DATA_FILE), "report": str(report)}
    if run.as_json:
        print(as_json(record))
    elif run.out is None:
        sys.stdout.write(as_data(table))
    else:
        show_text(f"{len(table):,} rows: {record['file']}" + ("" if to_file else f"\nReport: {record['report']}"))

"""`ppl-em predict`"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ppl_em.cli import options
from ppl_em.cli.lists import ListOption
from ppl_em.cli.model_command import ModelCommand, examples
from ppl_em.cli.model_files import catalogue

if TYPE_CHECKING:
    from ppl_em.cli.run import Run


class _FromModelOrFolder(ModelCommand):
    """A folder of results may stand for the shipped model that they are of."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in catalogue() and Path(args[0]).is_dir():
            name = None
            with suppress(OSError, ValueError, AttributeError):
                name = json.loads(Path(args[0], "result.json").read_bytes()).get("model")
            if not isinstance(name, str) or name not in catalogue():
                raise click.UsageError(
                    f"{args[0]} holds no comparison of a shipped model that has rows to predict. For a model file of "
                    f"your own: ppl-em predict my_model.py --from {args[0]}",
                    ctx,
                )
            args = [name, "--from", *args]
        return super().parse_args(ctx, args)


@click.command(
    "predict",
    cls=_FromModelOrFolder,
    epilog=examples(
        "predict latent_class --data survey.xlsx --classes 3 > classes.csv",
        "predict latent_class --data survey.xlsx --new later.xlsx --posterior --out later",
        "predict reports/latent_class --data later.xlsx",
        "predict my_model.py --from results --data later.xlsx",
    ),
)
@options.table
@click.option("--new", metavar="FILE", help="The rows to predict.  [default: the data]")
@click.option("--from", "saved", metavar="DIR", help="Use this saved comparison, and fit nothing.")
@click.option("--posterior", is_flag=True, help="Also average over the posterior.")
@click.option(
    "--keep", cls=ListOption, item_type=str, metavar="COLUMN...", help="Columns to copy.  [default: the identifiers]"
)
@options.out("The folder for predictions.csv and a report.  [default: the table on standard output]")
@options.seed
@options.scheduler
@options.as_json
def command(run: "Run", new: str | None, saved: str | None, posterior: bool, keep: list[str] | None) -> None:
    """Give each row its class probabilities and log density."""
    from ppl_em.analysis.compare import compare
    from ppl_em.analysis.fit import fit_em
    from ppl_em.analysis.predict import predict
    from ppl_em.analysis.source import is_partitioned
    from ppl_em.cli.terminal import say

    if saved is None:
        inputs = run.inputs(lazily=True)
        result, function = (compare if posterior else fit_em)(**inputs), None
        rows = inputs["data"] if new is None else run.read(new, lazily=True)
        for finding in result.findings if not is_partitioned(inputs["data"]) else ():
            say(finding)
    else:
        if run.given or run.weights or (new and (run.data or run.values)):
            raise click.UsageError("Saved results are already fitted. Give just the rows to predict.")
        result, function = saved, run.function()  # type: ignore[assignment]
        name = new or run.data
        rows = (
            run.read(name, lazily=True)
            if name and (new or run.scheduler)
            else run.table
            if name or run.values
            else None
        )
    if is_partitioned(rows) and run.out is None:
        raise click.UsageError("Predictions on a cluster are written in parts. Name a folder with --out.")
    table = predict(result, rows, model=function, keep=keep)
    (_write_parts if is_partitioned(table) else _write)(table, run)


def _write(table: Any, run: "Run") -> None:
    from ppl_em.analysis.records import as_json
    from ppl_em.cli.output import show_text
    from ppl_em.cli.terminal import printable
    from ppl_em.report.prediction_page import PREDICTIONS, as_csv, write_predictions

    record: dict[str, Any] = {"rows": len(table), "columns": list(table.columns)}
    if run.out is not None:
        report = write_predictions(table, run.out, record, f"Predictions from {run.model.name}", run.command_line)
        record |= {"file": str(run.out / PREDICTIONS), "report": str(report)}
    if run.as_json:
        rows = json.loads(table.to_json(orient="records", double_precision=15, date_format="iso"))
        print(as_json(record | {"predictions": rows}))
    elif run.out is None:
        sys.stdout.write(printable(as_csv(table)))
    else:
        show_text(f"{len(table):,} rows: {record['file']}\nReport: {record['report']}")


def _write_parts(table: Any, run: "Run") -> None:
    """The folder gets its name once every part is in it."""
    from ppl_em.analysis.records import as_json
    from ppl_em.cli.output import show_text

    assert run.out is not None
    folder, draft = run.out.resolve() / "predictions", run.out.resolve() / ".ppl_em_predictions"
    if folder.exists():
        raise FileExistsError(f"{folder} exists already. Move it, or choose another folder.")
    table.to_parquet(draft, write_index=False, overwrite=True)
    draft.rename(folder)
    if run.as_json:
        print(as_json({"partitions": table.npartitions, "columns": list(table.columns), "folder": str(folder)}))
    else:
        show_text(f"{table.npartitions:,} Parquet files: {folder}")

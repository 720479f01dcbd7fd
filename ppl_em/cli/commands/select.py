"""`ppl-em select`"""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ppl_em.cli import lists, options
from ppl_em.cli.commands.study import jobs
from ppl_em.cli.model_command import ModelCommand, examples

if TYPE_CHECKING:
    from ppl_em.cli.run import Run


@click.command(
    "select",
    cls=ModelCommand,
    several=True,
    ranges=True,
    epilog=examples(
        "select latent_class --data survey.csv --classes 1-6 --lrt",
        "select mixture --data flowers.csv --components 3 --over covariance=full,tied,diagonal",
        "select mixture hidden_markov my_model.py --data counts.csv --loo --json",
    ),
)
@options.table
@click.option("--over", metavar="OPTION=A,B,...", help="Values to try for an option that is no range of whole numbers.")
@options.count("--starts", None, "EM's starts.  [default: more, the more optima turn up]")
@click.option("--lrt", is_flag=True, help="Test each candidate against the one before it, by the parametric bootstrap.")
@options.count("--replicates", 99, "The replicates of each such test.", least=19)
@click.option("--loo", is_flag=True, help="Sample each posterior, for leave-one-out cross-validation.")
@options.count("--draws", 1000, "The draws of each chain.", least=10)
@options.count("--chains", 4, "The number of chains.")
@jobs
@options.scheduler
@options.out("The folder for the report.  [default: reports/MODEL_selection]")
@options.seed
@options.as_json
def command(run: "Run", over: str | None, lrt: bool, replicates: int, **settings: Any) -> None:
    """Choose the number of classes, or among several models."""
    from ppl_em.analysis.records import as_json
    from ppl_em.cli.output import show_text
    from ppl_em.report.result_folder import prepare
    from ppl_em.studies.selection import select

    candidates, names = _candidates(run, _varying(run, over)), list(dict.fromkeys(model.name for model in run.models))
    prepare(folder := run.out or Path("reports", f"{names[0]}_selection"), "selection", ["table.csv"])
    result = select(**candidates, **settings, lrt=replicates * lrt)
    report = result.save(folder, f"Choosing a model: {', '.join(names)}", run.command_line)
    if run.as_json:
        print(as_json(result.as_record() | {"report": str(report)}))
    else:
        show_text(f"{result!r}\n\nReport: {report}")


def _varying(run: "Run", over: str | None) -> dict[str, Any]:
    """The option that takes several values, if one does, with those values."""
    varying: dict[str, Any] = {name: value for name, value in run.given.items() if isinstance(value, range)}
    if over is not None:
        name, _, text = over.partition("=")
        name = name.strip().lstrip("-").replace("-", "_")
        if not text or not any(option.name == name for model in run.models for option in model.options):
            raise click.BadParameter(
                "it takes an option of the model and its values, as in family=poisson,gamma.", param_hint="--over"
            )
        varying[name] = list(map(_literal, lists.split([text])))
    if len(varying) > 1:
        raise click.UsageError(f"Only one option can vary, not {' and '.join(varying)}.")
    if not varying and len(run.models) < 2:
        raise click.UsageError("Give a range, as in --classes 1-6, or --over, or name several models.")
    return varying


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def _candidates(run: "Run", varying: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `select`. With several models, each that has the varying option takes all its values."""
    fixed = {name: value for name, value in run.given.items() if name not in varying}
    # The example data are those of the first model, with the options that do not vary.
    run.given = fixed
    if len(run.models) == 1:
        return run.inputs() | {"over": varying}
    models: dict[str, Any] = {}
    for model in run.models:
        inputs = run.inputs(model)
        label = model.name if sum(other.name == model.name for other in run.models) == 1 else model.path
        own = [(name, value) for name in varying if name in [o.name for o in model.options] for value in varying[name]]
        variants = {f"{label} {name}={value}": {name: value} for name, value in own} or {label: {}}
        models |= {name: (inputs["model"], inputs["options"] | more) for name, more in variants.items()}
    return run.inputs() | {"model": models, "options": None}

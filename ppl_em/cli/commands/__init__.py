"""The commands, a file each. A command imports the engine inside its function, so that help is immediate."""

import click

from ppl_em.cli.commands import compare, fit, listing, predict, select, simulate, study
from ppl_em.cli.model_command import examples


@click.group(
    commands=[
        listing.command,
        fit.command,
        compare.command,
        predict.command,
        select.command,
        simulate.command,
        study.command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=examples(
        "list",
        "compare four_outcomes --data 125,18,20,34",
        "compare latent_class --data survey.xlsx --classes 3",
        "fit my_model.py --data counts.csv --weights count --json",
        "fit mixture --help",
    ),
)
@click.version_option(package_name="ppl-em", message="%(prog)s %(version)s")
def ppl_em() -> None:
    """EM, MAP and the posterior from one PyMC model, with a verdict on the point estimate."""

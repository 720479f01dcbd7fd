"""`ppl-em list`"""

import json

import click

from ppl_em.cli import options
from ppl_em.cli.model_files import catalogue


@click.command("list")
@options.as_json
def command(as_json: bool) -> None:
    """Show the shipped models."""
    models = catalogue()
    lines = (f"{name:21}{story}" for name, story in models.items())
    print(json.dumps({"models": models}) if as_json else "\n".join(lines))

"""A command that takes a model, and with it that model's own options."""

from collections.abc import Sequence
from typing import Any

import click

from ppl_em.cli import lists, model_files
from ppl_em.cli.model_options import flag_of, options_of
from ppl_em.cli.terminal import say

_MODELS, _OPTIONS = "ppl_em.models", "ppl_em.model_options"


def examples(*lines: str) -> str:
    """An epilog for a command's help. The backspace keeps click from rewrapping it."""
    return "\b\nExamples:\n" + "\n".join(f"  ppl-em {line}" for line in lines)


class ModelCommand(click.Command):
    """Its function is called with a `Run`, and with the values of the options that the `Run` does not take.

    Parameters
    ----------
    several
        Whether more than one model may be named.
    ranges
        Whether a model's integer options may be ranges, such as `1-6`.
    """

    allow_extra_args = True

    def __init__(self, *args: Any, several: bool = False, ranges: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.several, self.ranges = several, ranges

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["MODEL..." if self.several else "MODEL", *super().collect_usage_pieces(ctx)]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *ctx.meta.get(_OPTIONS, {}).values()]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {"Options of the model": ctx.meta.get(_OPTIONS, {}).values(), "Options": super().get_params(ctx)}
        for title, options in sections.items():
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        stories = [f"{model.name}: {model.module.__doc__ or model.path}" for model in ctx.meta.get(_MODELS, ())]
        with formatter.indentation():
            for text in stories or ["MODEL is a name from `ppl-em list`, or a model file. Name it to see its options."]:
                formatter.write_paragraph()
                formatter.write_text(text)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {flag: option for option in super().get_params(ctx) for flag in (*option.opts, *option.secondary_opts)}
        places = self._places_of_models(args, own)
        if not places and set(args).isdisjoint(ctx.help_option_names):
            raise click.UsageError("Name a model: one from `ppl-em list`, or the path of a model file.", ctx)
        ctx.meta[_MODELS] = [model_files.load(args[place]) for place in places]
        ctx.meta[_OPTIONS] = options_of(ctx.meta[_MODELS], own, self.ranges)
        words = [word for place, word in enumerate(args) if place not in places]
        list_flags = [option.opts[0] for option in self.get_params(ctx) if isinstance(option, lists.ListOption)]
        if extra := super().parse_args(ctx, lists.spread(words, list_flags)):
            raise click.UsageError(
                f"Unexpected {' '.join(extra)!r}. A table goes after --data, and typed values after --values.", ctx
            )
        given = {word.partition("=")[0] for word in words}
        for name, option in ctx.meta[_OPTIONS].items():
            if flag_of(name) in given and option.opts[0] not in given and flag_of(name) in own:
                say(f"{flag_of(name)} is the command's own option. The model's `{name}` is set with {option.opts[0]}.")
        return []

    def _places_of_models(self, words: Sequence[str], own: dict[str, Any]) -> list[int]:
        """Which words name models. Until they are loaded, it is not known how many words their options take."""
        free, doubtful, spare = [], [], []
        flag, taken = None, 0
        for place, word in enumerate(words):
            if lists.is_option(word):
                flag, taken = word.partition("=")[0], int("=" in word)
                continue
            option = own.get(flag or "")
            if flag is not None and (option is None or isinstance(option, lists.ListOption)):
                doubtful.append(place)
                spare += [place] * bool(taken)
            elif option is None or option.is_flag or taken:
                free.append(place)
            taken += 1
        shipped = model_files.catalogue()
        recognised = [place for place in free + doubtful if words[place] in shipped or words[place].endswith(".py")]
        if self.several:
            return free or recognised or spare[-1:]
        if free and free[0] == 0:
            return [0]
        return [place for place in recognised if place in free][:1] or recognised[-1:] or free[:1] or spare[-1:]

    def invoke(self, ctx: click.Context) -> None:
        from ppl_em.cli import cluster, feedback
        from ppl_em.cli.run import Run

        values = dict(ctx.params)
        options = {name: values.pop(option.name) for name, option in ctx.meta[_OPTIONS].items()}
        shared = {name: values.pop(name) for name in Run.shared_options() if name in values}
        given = {name: value for name, value in options.items() if value is not None}
        run = Run(ctx.meta[_MODELS], given, ctx.obj or (), **shared)
        assert self.callback is not None
        with feedback.notices(), feedback.progress_bars(), cluster.joined(run.scheduler):
            ctx.invoke(self.callback, run, **values)

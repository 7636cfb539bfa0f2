"""Arguments and options that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import click

import mvdist

if TYPE_CHECKING:
    from mvdist.data.base import Corpus

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

data_argument = click.argument("data", nargs=-1, required=True, metavar="CORPUS|NAME=FILE...")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the file at PATH.")
ordered_option = click.option(
    "--ordered/--no-ordered",
    default=None,
    help="The rows are a series, or their order means nothing.  [default: find out]",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead of local threads."
)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _count_or_auto(text: str) -> int | str:
    if not (text == "auto" or text.isdecimal()):
        raise ValueError(f"{text!r} is neither a whole number nor auto.")
    return text if text == "auto" else int(text)


def estimator_options(methods: Iterable[str], usual_components: int | str = 2) -> Decorator:
    default = "[default: RidgeCCA, or GCCA for more than two views]"
    return together(
        click.option("--method", help=f"One of {', '.join(methods)}.  {default}"),
        click.option(
            "-k",
            "--n-components",
            type=_count_or_auto,
            metavar="N|auto",
            help="How many components. auto keeps those that help on held-out rows.  "
            f"[default: {usual_components}]",
        ),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="NAME=VALUE",
            help="A parameter of the method, such as shrinkage=0.1 or 'scale=[true, false]'. "
            "Repeatable.",
        ),
    )


def given_params(settings: Sequence[str], n_components: int | str | None) -> dict[str, Any]:
    params = dict(map(_setting, settings))
    if n_components is not None and params.setdefault("n_components", n_components) != n_components:
        raise click.UsageError("-k and --set n_components disagree.")
    return params


def default_method(corpus: "Corpus", *not_fitted: str | None) -> str:
    return "GCCA" if len(corpus.views.keys() - set(not_fitted)) > 2 else "RidgeCCA"


def cluster(scheduler: str | None) -> AbstractContextManager[Any]:
    return mvdist.connect(scheduler) if scheduler else nullcontext()


def _setting(text: str) -> tuple[str, Any]:
    from ruamel.yaml import YAML, YAMLError

    name, equals, value = text.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes NAME=VALUE, got {text!r}.")
    try:
        # YAML 1.2, in which 1e-3 is a number.
        return name.strip(), YAML(typ="safe").load(value)
    except (YAMLError, ValueError):
        raise click.UsageError(f"--set cannot read the value in {text!r}.") from None

"""The entry point, which lists the commands and turns a user's mistake into a one-line error."""

import os
import signal
import sys
import warnings
from threading import Timer
from typing import Any, NoReturn

import click

from mvdist.cli import (
    answer_commands,
    corpus_commands,
    demo,
    factor_commands,
    flow_commands,
    inference_commands,
    info,
    model_commands,
    registry_commands,
    report_command,
)
from mvdist.cli.output import notice
from mvdist.errors import MvdistError, MvdistWarning
from mvdist.version import __version__


@click.group(
    commands=[
        demo.demo,
        corpus_commands.ingest,
        info.info,
        model_commands.fit,
        model_commands.transform,
        model_commands.embed,
        answer_commands.predict,
        factor_commands.factors,
        factor_commands.impute,
        answer_commands.match,
        answer_commands.evaluate,
        report_command.report,
        answer_commands.export,
        inference_commands.significance,
        inference_commands.bootstrap,
        inference_commands.stability,
        corpus_commands.delete,
        corpus_commands.compact,
        flow_commands.run,
        flow_commands.serve,
        registry_commands.models,
        registry_commands.held,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="mvdist")
def commands() -> None:
    """Find what several views of the same items have in common. Start with: mvdist demo"""


def main() -> None:
    _unwind_on_sigterm()
    show_other_warning = warnings.showwarning

    def show_warning(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, MvdistWarning):
            notice(f"Note: {message}")
        else:
            show_other_warning(message, category, *where, **more)

    warnings.showwarning = show_warning
    try:
        sys.exit(commands.main(prog_name="mvdist", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mvdist"
        _fail(f"{error.format_message()} See '{command} --help'.", 2)
    except click.Abort:
        _fail("interrupted", 130)
    except (MvdistError, OSError) as error:
        _fail(str(error), 1)


def _unwind_on_sigterm() -> None:
    """Make SIGTERM raise, because unwinding stops the processes that a command has started."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    report_unraisable = sys.unraisablehook

    def send_again(unraisable: Any) -> None:
        # Python drops what is raised inside a finaliser, and the command would then run on. Within
        # a flow, Prefect's handler stands in for this one, and raises an exception of its own.
        if unraisable.exc_type.__name__ in ("SystemExit", "TerminationSignal"):
            Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            report_unraisable(unraisable)

    sys.unraisablehook = send_again


def _fail(message: str, status: int) -> NoReturn:
    for line in message.splitlines():
        notice(f"Error: {line}")
    sys.exit(status)

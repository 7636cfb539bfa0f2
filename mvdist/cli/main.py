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
from mvdist.cli.listing import SectionedGroup, Sections
from mvdist.cli.output import notice
from mvdist.errors import MvdistError, MvdistWarning
from mvdist.version import __version__

_SECTIONS: Sections = {
    "Start": {
        demo.demo: "--out my-demo",
        info.info: "corpus.zarr",
    },
    "Store rows": {
        corpus_commands.ingest: "corpus.zarr genes=genes.csv lipids=lipids.xlsx --id mouse",
        corpus_commands.delete: "corpus.zarr mouse-7 mouse-12",
        corpus_commands.compact: "corpus.zarr --grace 24h",
    },
    "Fit and check a model": {
        model_commands.fit: "corpus.zarr --method KernelCCA -k 5 --out model",
        answer_commands.evaluate: "model new-rows.zarr",
        report_command.report: "model corpus.zarr --out report.html",
        inference_commands.significance: "corpus.zarr -k 3",
        inference_commands.bootstrap: "corpus.zarr -k 2",
        inference_commands.stability: "corpus.zarr --method SparseCCA",
    },
    "Use a model": {
        model_commands.transform: "model corpus.zarr --out scores.parquet",
        answer_commands.predict: "model corpus.zarr --target lipids --out lipids.csv",
        answer_commands.match: "model corpus.zarr --source text --target image -k 5",
        model_commands.embed: "model corpus.zarr --out vectors.parquet",
        factor_commands.factors: "model corpus.zarr --out factors.csv",
        factor_commands.impute: "model corpus.zarr --target protein --out protein.csv",
        answer_commands.export: "model --out weights.npz",
    },
    "Keep a model up to date": {
        flow_commands.run: "job.yaml",
        flow_commands.serve: 'job.yaml --cron "0 2 * * *"',
        registry_commands.models: "list models",
        registry_commands.held: "list corpus.zarr",
    },
}
commands = click.version_option(__version__, prog_name="mvdist")(
    SectionedGroup(
        "mvdist",
        _SECTIONS,
        help="Find what several views of the same items have in common.",
        epilog="Start with 'mvdist demo'. 'mvdist COMMAND --help' gives options and an example.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
)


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

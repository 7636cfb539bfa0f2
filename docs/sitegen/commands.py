"""docs/reference/commands.md, from what `--help` shows."""

import inspect
import re
from collections.abc import Iterator

import click

from docs.sitegen.markdown import page, table
from mvdist.cli.file_options import EPILOG, file_options
from mvdist.cli.listing import SectionedGroup
from mvdist.cli.main import commands

_INTRODUCTION = """\
# Commands

`mvdist COMMAND --help` prints the same as this page. [Command line](../guide/cli.md) explains the
output and the exit status, and [Job file](job-file.md) lists what `run` and `serve` read."""

_FILE_OPTIONS = click.command()(file_options(lambda: None))


def commands_page() -> str:
    """Return the page: the commands by task, and then the options that many of them share."""
    root = click.Context(commands, info_name="mvdist")
    overview = [
        (task, ", ".join(f"[`{command.name}`](#mvdist-{command.name})" for command in examples))
        for task, examples in commands.sections.items()
    ]
    parts = [_INTRODUCTION, table(("Task", "Commands"), overview)]
    for task, examples in commands.sections.items():
        parts.append(f"## {task}")
        for command in examples:
            parts.extend(_entry(command, root))
    parts += [
        "## Options for files",
        "A command that takes `NAME=FILE` reads the view `NAME` from `FILE`. "
        "[Files](../guide/files.md) has the details.",
        _code("text", EPILOG),
        _options_table(_FILE_OPTIONS.params, click.Context(_FILE_OPTIONS)),
    ]
    return page(parts)


def _entry(command: click.Command, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, info_name=command.name)
    words = f"{parent.command_path} {command.name}"
    shared = {option.name for option in _FILE_OPTIONS.params}
    reads_files = shared <= {option.name for option in command.params}
    options = [option for option in command.params if not (reads_files and option.name in shared)]
    example, *notes = (command.epilog or "").replace(EPILOG, "").split("\n\n")

    yield f"{'###' if parent.parent is None else '####'} {words}"
    yield _mark_options(inspect.cleandoc(command.help or ""))
    yield _code("text", " ".join([words, *command.collect_usage_pieces(context)]))
    yield _options_table(options, context)
    if reads_files:
        yield "It also takes the [options for files](#options-for-files)."
    yield from (_code("text", note) for note in notes if note)
    if isinstance(command, SectionedGroup):
        for subcommand in command.commands.values():
            yield from _entry(subcommand, context)
    else:
        yield "For example:"
        yield _code("sh", example.splitlines()[-1])


def _options_table(parameters: list[click.Parameter], context: click.Context) -> str:
    options = [parameter for parameter in parameters if isinstance(parameter, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = [(f"`{usage}`", _mark_options(meaning)) for usage, meaning in records]
    return table(("Option", "Meaning"), rows) if rows else ""


def _mark_options(text: str) -> str:
    return re.sub(r"--[\w-]+", r"`\g<0>`", text)


def _code(language: str, text: str) -> str:
    # Click marks the paragraphs that it must not wrap with a backspace.
    lines = text.replace("\b", "").strip()
    return f"```{language}\n{lines}\n```"

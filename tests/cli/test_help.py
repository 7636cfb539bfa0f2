"""What --help shows."""

import shlex

import click
import pytest
from click.testing import CliRunner

from mvdist.cli.main import commands


def paths(group):
    for name, command in group.commands.items():
        yield [name]
        if isinstance(command, click.Group):
            yield from ([name, *path] for path in paths(command))


def help_of(path):
    return CliRunner().invoke(commands, [*path, "--help"], catch_exceptions=False).stdout


@pytest.mark.parametrize("path", list(paths(commands)), ids=" ".join)
def test_a_command_is_listed_whole_and_its_example_parses(path):
    parent = commands.commands[path[0]] if path[1:] else commands
    command = parent.commands[path[-1]]
    sentence = command.help.splitlines()[0].split(". ")[0]
    assert f"{path[-1]} {sentence}" in " ".join(help_of(path[:-1]).split())

    words = shlex.split(help_of(path).split("Example:\n")[1].splitlines()[0])
    assert words[: len(path) + 1] == ["mvdist", *path]
    assert command.make_context(path[-1], words[len(path) + 1 :]).command is command

"""A group of commands whose help lists them by task, and gives each an example."""

from collections.abc import Mapping
from typing import Any

import click

# By heading, each command with the arguments of its example.
Sections = Mapping[str, Mapping[click.Command, str]]


class SectionedGroup(click.Group):
    """Lists its commands under headings, each with the whole first sentence of its help.

    `words` are what a user types to reach the group, such as "mvdist models".
    """

    def __init__(self, words: str, sections: Sections, **options: Any) -> None:
        super().__init__(words.split()[-1], **options)
        self.sections = sections
        for examples in sections.values():
            for command, arguments in examples.items():
                self.add_command(command)
                # \b keeps Click from wrapping the line.
                example = f"\b\nExample:\n  {words} {command.name} {arguments}"
                command.epilog = "\n\n".join(filter(None, [example, command.epilog]))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(str(command.name), command.get_short_help_str(200)) for command in commands]
                )

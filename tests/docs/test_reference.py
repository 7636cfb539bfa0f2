"""The reference pages cover every export, command and key, as the code has them now."""

import re

import pytest
from ruamel.yaml import YAML

import mvdist
from docs.sitegen.reference import REFERENCE, reference_pages
from mvdist import extend, plots
from mvdist.cli.main import commands
from mvdist_flows.schema import Job


def text_of(name):
    return (REFERENCE / name).read_text("utf-8")


@pytest.mark.parametrize("name", ["api.md", "commands.md", "job-file.md"])
def test_a_page_is_what_the_code_gives_now(name):
    assert text_of(name) == reference_pages()[name], "run `python -m docs.sitegen`"


def test_the_api_index_lists_every_export_once():
    exports = [name for name in mvdist.__all__ if name not in ("plots", "__version__")]
    exports += [f"plots.{name}" for name in plots.__all__]
    exports += [f"extend.{name}" for name in extend.__all__]
    listed = re.findall(r"^\| \[`([\w.]+)`\]\(.+?\) \| \S.+ \|$", text_of("api.md"), re.MULTILINE)
    assert sorted(listed) == sorted(exports), "give each export a topic in docs/sitegen/topics.py"


def test_every_command_has_an_entry_with_all_its_options():
    entries = dict(re.findall(r"^#+ (.+)\n((?:(?!#).*\n)*)", text_of("commands.md"), re.MULTILINE))
    by_words = {f"mvdist {name}": command for name, command in commands.commands.items()}
    for words, group in list(by_words.items()):
        by_words |= {f"{words} {name}": c for name, c in getattr(group, "commands", {}).items()}
    for words, command in by_words.items():
        entry = entries[words]
        if "#options-for-files" in entry:
            entry += entries["Options for files"]
        flags = {flag for option in command.params for flag in option.opts if flag[0] == "-"}
        assert flags <= set(re.findall(r"-[\w-]+", entry)), words


def test_the_example_job_is_valid():
    example = text_of("job-file.md").split("```yaml\n")[1].split("```")[0]
    assert Job.model_validate(YAML(typ="safe").load(example)).cluster.workers == 4

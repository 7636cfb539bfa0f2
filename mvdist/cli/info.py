"""mvdist info"""

import click

import mvdist
from mvdist.cli.describe import corpus_facts, corpus_lines, model_facts, model_lines
from mvdist.cli.output import json_option, show


@click.command()
@click.argument("path")
@json_option
def info(path: str, as_json: bool) -> None:
    """Describe the corpus, model or registry at PATH."""
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import require

    folder = Location.of(path)
    kind = require(folder, "corpus", "model", "registry")
    if kind == "corpus":
        facts = corpus_facts(mvdist.open_corpus(path))
        show(facts, corpus_lines(facts), as_json)
        return
    version = None
    if kind == "registry":
        from mvdist.models.registry import Registry

        version = Registry(folder).entry()["version"]
    facts = model_facts(mvdist.load_model(path, version), str(folder), version)
    show(facts, model_lines(facts), as_json)

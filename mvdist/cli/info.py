"""The command that describes a corpus, a model or a registry."""

import click

import mvdist
from mvdist.cli.describe import corpus_facts, corpus_lines, model_facts, model_lines
from mvdist.cli.output import json_option, show


@click.command()
@click.argument("path")
@click.option("--verify", is_flag=True, help="Check every chunk of a corpus.")
@json_option
def info(path: str, verify: bool, as_json: bool) -> None:
    """Describe the corpus, model or registry at PATH."""
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import require

    folder = Location.of(path)
    kind = require(folder, "corpus", "model", "registry")
    if kind == "corpus":
        corpus = mvdist.open_corpus(path)
        facts = corpus_facts(corpus)
        lines = corpus_lines(facts)
        if verify:
            facts["n_chunks_verified"] = corpus.verify()
            lines += ["", f"All {facts['n_chunks_verified']:,} chunks are whole."]
        show(facts, lines, as_json)
        return
    version = mvdist.current_version(path) if kind == "registry" else None
    facts = model_facts(mvdist.load_model(path, version), str(folder), version)
    show(facts, model_lines(facts), as_json)

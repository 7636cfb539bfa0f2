"""The commands that change a stored corpus: ingest, delete and compact."""

from typing import IO, TYPE_CHECKING, Any

import click

import mvdist
from mvdist.cli.describe import corpus_facts, corpus_lines
from mvdist.cli.file_options import EPILOG, file_options, open_named_files
from mvdist.cli.output import json_option, show

if TYPE_CHECKING:
    from mvdist.data.store.stored import StoredCorpus


@click.command(epilog=EPILOG)
@click.argument("corpus")
@click.argument("views", nargs=-1, required=True, metavar="NAME=FILE...")
@file_options
@click.option("--replace", is_flag=True, help="Overwrite different values of a stored id.")
@json_option
def ingest(
    corpus: str, views: tuple[str, ...], replace: bool, as_json: bool, **options: Any
) -> None:
    """Create CORPUS from files, or append to it."""
    from mvdist.data.store.manifest import latest_manifest
    from mvdist.ingestion.ingest import append
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import check_writable

    if "=" in corpus and corpus.partition("=")[0].isidentifier():
        raise click.UsageError(f"The corpus's path comes first, before {corpus!r}.")
    root = Location.of(corpus)
    check_writable(root, "corpus")
    result = append(root, open_named_files(views, options, latest_manifest(root).views), replace)
    counts = result.counts
    outcome = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    _show(result.corpus, counts, f"Rows: {outcome or 'none in these files'}", as_json)


@click.command()
@click.argument("corpus")
@click.argument("ids", nargs=-1)
@click.option(
    "--ids-from",
    type=click.File(encoding="utf-8-sig"),
    help="A UTF-8 file with one id a line, or - for standard input.",
)
@json_option
def delete(corpus: str, ids: tuple[str, ...], ids_from: IO[str] | None, as_json: bool) -> None:
    """Delete the rows with these IDS from CORPUS."""
    if not ids and ids_from is None:
        raise click.UsageError("Give the ids to delete, or --ids-from.")
    try:
        listed = list(filter(None, map(str.strip, ids_from or ())))
    except UnicodeDecodeError:
        raise click.UsageError("The file of --ids-from is not UTF-8 text.") from None
    before = len(mvdist.open_corpus(corpus))
    after = mvdist.delete(corpus, [*ids, *listed])
    count = before - len(after)
    line = f"Rows: {count:,} deleted" + "; mvdist compact removes their bytes" * bool(count)
    _show(after, {"deleted": count}, line, as_json)


@click.command()
@click.argument("corpus")
@click.option(
    "--grace",
    default="24h",
    show_default=True,
    metavar="DURATION",
    help="How long earlier versions stay readable. 0 removes them now.",
)
@json_option
def compact(corpus: str, grace: str, as_json: bool) -> None:
    """Merge CORPUS's small segments, and remove deleted rows and earlier versions."""
    result = mvdist.compact(corpus, grace)
    counts = {
        "segments_rewritten": result.n_rewritten,
        "versions_removed": result.n_expired,
        "versions_waiting": result.n_waiting,
        "segments_apart": result.n_apart,
    }
    line = f"Segments rewritten: {result.n_rewritten:,}. Versions removed: {result.n_expired:,}."
    if result.n_waiting:
        line += (
            f" Versions kept for running readers: {result.n_waiting:,}; compact again after "
            f"{grace} to remove them."
        )
    if result.n_apart:
        line += f" Segments not merged, as they have not passed the gate: {result.n_apart:,}."
    _show(result.corpus, counts, line, as_json)


def _show(corpus: "StoredCorpus", counts: dict[str, int], outcome: str, as_json: bool) -> None:
    facts = corpus_facts(corpus)
    show(facts | counts, [outcome, *corpus_lines(facts)], as_json)

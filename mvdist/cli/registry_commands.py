"""The operator's commands: models for a registry's versions, and held for quarantined rows."""

from dataclasses import asdict
from typing import Any

import click

import mvdist
from mvdist.cli.listing import SectionedGroup
from mvdist.cli.output import json_option, show, table


@click.command("list")
@click.argument("registry")
@json_option
def list_versions(registry: str, as_json: bool) -> None:
    """List the versions in REGISTRY. --json adds their lineage."""
    versions = mvdist.list_models(registry)
    headings = ["version", "status", "created (UTC)", "method", "rows", "held out", "moved", "from"]
    headings += ["width", "recall@1", "in index", "of"]
    lines = table([headings, *map(_row, versions)]) if versions else ["There is no version yet."]
    show({"versions": versions}, lines, as_json)


@click.command()
@click.argument("registry")
@click.argument("version", type=int, required=False)
@json_option
def rollback(registry: str, version: int | None, as_json: bool) -> None:
    """Go back to VERSION, or to the one that was current before, and stay there."""
    current = mvdist.rollback(registry, version)
    lines = [
        f"Version {current} is current, and pinned: runs will add versions but not promote them.",
        "'mvdist models promote' lifts the pin.",
    ]
    show({"version": current, "pinned": True}, lines, as_json)


@click.command()
@click.argument("registry")
@click.argument("version", type=int)
@json_option
def promote(registry: str, version: int, as_json: bool) -> None:
    """Make VERSION current without the gate, and let later runs replace it."""
    current = mvdist.promote(registry, version)
    line = f"Version {current} is current. The next candidate that passes the gate will replace it."
    show({"version": current, "pinned": False}, [line], as_json)


@click.command()
@click.argument("registry")
@click.argument("version", type=int, required=False)
@json_option
def embedded(registry: str, version: int | None, as_json: bool) -> None:
    """Say that your index holds the vectors of VERSION, or of the current one."""
    number = mvdist.mark_embedded(registry, version)
    line = f"Later runs will test their queries against the vectors of version {number}."
    show({"embedded": number}, [line], as_json)


@click.command()
@click.argument("registry")
@click.option("--keep", type=int, required=True, help="How many of the newest versions stay.")
@json_option
def prune(registry: str, keep: int, as_json: bool) -> None:
    """Remove old versions for good. The current one and the embedded one stay."""
    removed = mvdist.prune_models(registry, keep)
    show({"removed": removed}, [f"Versions removed: {len(removed):,}."], as_json)


@click.command("list")
@click.argument("corpus")
@json_option
def list_held(corpus: str, as_json: bool) -> None:
    """List CORPUS's held segments, with the reasons."""
    segments = mvdist.held_segments(corpus)
    lines = [str(segment) for segment in segments] or ["No segment is held."]
    show({"held": [asdict(segment) for segment in segments]}, lines, as_json)


@click.command()
@click.argument("corpus")
@click.argument("segment")
@json_option
def ids(corpus: str, segment: str, as_json: bool) -> None:
    """List the ids of SEGMENT's rows, one a line."""
    row_ids = mvdist.held_ids(corpus, segment)
    show({"ids": row_ids}, list(map(str, row_ids)), as_json)


@click.command()
@click.argument("corpus")
@click.argument("segment")
@json_option
def accept(corpus: str, segment: str, as_json: bool) -> None:
    """Let the next run train on SEGMENT. The start of its name is enough."""
    mvdist.accept_segment(corpus, segment)
    show({"accepted": segment}, [f"The next run will train on segment {segment}."], as_json)


@click.command()
@click.argument("corpus")
@click.argument("segment")
@json_option
def drop(corpus: str, segment: str, as_json: bool) -> None:
    """Delete the rows that SEGMENT added, and restore those that it changed."""
    result = mvdist.drop_segment(corpus, segment)
    line = f"Rows: {result.n_deleted:,} deleted, {result.n_restored:,} restored"
    show({"deleted": result.n_deleted, "restored": result.n_restored}, [line], as_json)


def _row(version: dict[str, Any]) -> list[Any]:
    held_out, movement = version.get("held_out_correlations"), version.get("movement")
    held_out = held_out or [version.get("held_out_accuracy", version.get("held_out_r2"))]
    index = version.get("index", {})
    own, in_index = (
        None if recall is None else f"{recall:.1%}"
        for recall in (
            index.get("own_recall") or version.get("retrieval", {}).get("candidate"),
            index.get("recall"),
        )
    )
    if index.get("embed_again"):
        in_index = (in_index or "none") + " (embed again)" * (version["status"] != "rejected")
    return [
        version["version"],
        version["status"],
        version["created"][:16].replace("T", " "),
        version.get("method"),
        version.get("n_training_rows"),
        f"{sum(held_out) / len(held_out):.4f}" if None not in held_out else None,
        movement and f"{movement['distance']:.3f}",
        version.get("parent"),
        version.get("width"),
        own,
        in_index,
        index.get("version"),
    ]


models = SectionedGroup(
    "mvdist models",
    {
        "Commands": {
            list_versions: "models",
            rollback: "models",
            promote: "models 4",
            embedded: "models 3",
            prune: "models --keep 5",
        }
    },
    help="List a registry's versions, and choose the current one.",
)
held = SectionedGroup(
    "mvdist held",
    {
        "Commands": {
            list_held: "corpus.zarr",
            ids: "corpus.zarr 3f2a9c1b",
            accept: "corpus.zarr 3f2a9c1b",
            drop: "corpus.zarr 3f2a9c1b",
        }
    },
    help="List the segments that the gate holds back, and accept or drop them.",
)

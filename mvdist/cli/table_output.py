"""A table with a line for each row, to standard output or to the path that --out names."""

import sys
from typing import TYPE_CHECKING

import click

from mvdist.cli.options import cluster
from mvdist.cli.output import show

if TYPE_CHECKING:
    from mvdist.model.tables import Table

out_option = click.option(
    "--out",
    metavar="PATH",
    help="A path that ends in .parquet or .csv.  [default: CSV on standard output]",
)


def write_table(
    table: "Table",
    what: str,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Write the table, and if that is to a path, say there `what` it holds."""
    from mvdist.storage.location import Location

    if out is None:
        if as_json or scheduler:
            raise click.UsageError("--json and --scheduler need --out.")
        table.stream_csv(sys.stdout.buffer)
        return
    with cluster(scheduler):
        table.write(path := Location.of(out), overwrite)
    facts = {"path": str(path), "n_rows": len(table.corpus), "views": list(table.views)}
    show(facts, [f"Wrote {what} for {len(table.corpus):,} rows to {path}"], as_json)

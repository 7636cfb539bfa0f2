"""The former name of `table`, until every adapter imports that."""

from mvdist.ingestion.sources.table import (  # noqa: F401
    BATCH_BYTES,
    MAX_ARRAY_COLUMNS,
    MAX_TABLE_COLUMNS,
    Batch,
    EmptyFileError,
    Table,
    batch_rows,
    check_width,
)

Piece = Table

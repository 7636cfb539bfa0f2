"""Ids and scores as Zarr, Parquet or CSV, written by the tasks that read the rows."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import IO, Any

import numpy as np
import pandas as pd

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.corpus.names import check_storable_names
from mvdist.engine.lazy import Output, store_rows
from mvdist.engine.passes import map_parts
from mvdist.errors import ClusterError, InputError, listing
from mvdist.models.scores import Scorer
from mvdist.storage.location import Location
from mvdist.storage.ownership import check_writable, claim, marker

_ZARR_CHUNK_BYTES = 16 * 2**20
_OWN_ENTRY = re.compile(r"part-[0-9]{12}\.parquet|_mvdist\.json|zarr\.json|\.DS_Store")
# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r])(?![+-]?\d+(?:\.\d+)?$)"


def write_scores(corpus: Corpus, scorer: Scorer, target: Location, overwrite: bool) -> None:
    if not scorer.n_components:
        raise InputError("the model has no components, so there are no scores to write")
    """The scores appear whole or not at all."""
    suffix = os.path.splitext(target.name)[1].lower()
    if suffix not in _WRITERS:
        raise InputError(f"cannot tell a format from {target}; end it in .zarr, .parquet or .csv")
    if not corpus.n_rows:
        raise InputError("the views have no rows")
    _check_replaceable(target, suffix, overwrite)
    draft, earlier = target.unfinished_sibling(), target.unfinished_sibling()
    try:
        _WRITERS[suffix](corpus, scorer, draft)
        if target.exists():
            target.move_to(earlier)
        draft.move_to(target)
        earlier.remove()
    finally:
        draft.remove()


def stream_csv(corpus: Corpus, scorer: Scorer, output: IO[bytes]) -> None:
    """Write CSV to one stream. The tasks run on this machine, whose scratch files they use."""
    with tempfile.TemporaryDirectory(prefix="mvdist-scores-") as scratch:
        work = partial(_write_csv_part, scorer, scratch)
        for path in map_parts(corpus, scorer.views, work, "Scoring", local=True):
            with open(path, "rb") as part:
                shutil.copyfileobj(part, output)


def _table(scorer: Scorer, block: Block) -> pd.DataFrame:
    scores = np.hstack([scorer.scores(view, block) for view in scorer.maps])
    names = [f"{view}_{index}" for view in scorer.maps for index in range(scorer.n_components)]
    return pd.concat([pd.DataFrame({"id": block.ids}), pd.DataFrame(scores, columns=names)], axis=1)


def _write_csv(corpus: Corpus, scorer: Scorer, draft: Location) -> None:
    with draft.writing() as output:
        stream_csv(corpus, scorer, output)


def _write_csv_part(scorer: Scorer, folder: str, first_row: int, blocks: Iterator[Block]) -> str:
    path = os.path.join(folder, f"{first_row}.csv")
    with open(path, "w", encoding="utf-8", newline="") as file:
        for index, block in enumerate(blocks):
            table = _table(scorer, block)
            table.columns = _inert(table.columns)
            if block.ids.dtype == object:
                table["id"] = _inert(table["id"])
            table.to_csv(file, header=first_row == index == 0, index=False, lineterminator="\n")
    return path


def _inert(texts: Any) -> Any:
    return texts.astype(object).str.replace(_FORMULA_START, "'", regex=True)


def _check_replaceable(target: Location, suffix: str, overwrite: bool) -> None:
    """Nothing marks a CSV file as scores: a file of embeddings can have the very same header."""
    if suffix == ".csv":
        if target.exists() and not (overwrite and target.is_file()):
            raise InputError(
                f"{target} exists; choose another path, or replace a file with overwrite=True "
                "(--overwrite)"
            )
        return
    check_writable(target, "scores")
    added = [
        name
        for name in target.names()
        if not (_OWN_ENTRY.fullmatch(name) or (target / name / "zarr.json").is_file())
    ]
    if added:
        raise InputError(f"{target} also holds {listing(added)}; choose another path")


def _write_parquet(corpus: Corpus, scorer: Scorer, draft: Location) -> None:
    claim(draft, "scores")
    work = partial(_write_parquet_part, scorer, draft)
    written = map_parts(corpus, scorer.views, work, "Scoring")
    if not set(written) <= set(draft.names()):
        raise ClusterError(_UNSHARED)


def _write_parquet_part(
    scorer: Scorer, folder: Location, first_row: int, blocks: Iterator[Block]
) -> str:
    import pyarrow as pa
    import pyarrow.parquet as pq

    name = f"part-{first_row:012d}.parquet"
    tables = (pa.Table.from_pandas(_table(scorer, b), preserve_index=False) for b in blocks)
    first = next(tables)
    with (folder / name).writing() as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return name


def _write_zarr(corpus: Corpus, scorer: Scorer, draft: Location) -> None:
    import zarr
    from zarr.codecs import Crc32cCodec

    check_storable_names(scorer.maps)
    group = zarr.create_group(draft.url, attributes=marker("scores"))
    height = max(1, min(corpus.n_rows, _ZARR_CHUNK_BYTES // (8 * scorer.n_components)))
    create = partial(
        group.create_array,
        compressors=[Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    ids_dtype = str if corpus.text_ids else np.int64
    ids = create("ids", shape=(corpus.n_rows,), chunks=(height,), dtype=ids_dtype)
    outputs = [Output([], attrgetter("ids"), ids)]
    for view in scorer.maps:
        width = scorer.n_components
        array = create(
            view,
            shape=(corpus.n_rows, width),
            chunks=(height, width),
            dtype="f8",
            fill_value=np.nan,
        )
        outputs.append(Output(*scorer.of_view(view), array))
    store_rows(corpus, outputs, "Scoring")
    if any(own.array.nchunks_initialized != own.array.nchunks for own in outputs):
        raise ClusterError(_UNSHARED)


_UNSHARED = "the workers wrote to a disk that this machine does not see; use a shared path or a URL"
_WRITERS = {".zarr": _write_zarr, ".parquet": _write_parquet, ".csv": _write_csv}

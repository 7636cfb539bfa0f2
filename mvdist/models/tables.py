"""A table of results for each block, as Parquet or CSV, written by the tasks that read the rows."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pandas as pd

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.engine.passes import map_parts
from mvdist.errors import ClusterError, InputError, listing
from mvdist.storage.location import Location
from mvdist.storage.ownership import Kind, check_writable, claim

UNSHARED = "the workers wrote to a disk that this machine does not see; use a shared path or a URL"

_OWN_ENTRY = re.compile(r"part-[0-9]{12}\.parquet|_mvdist\.json|zarr\.json|\.DS_Store")
# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r])(?![+-]?\d+(?:\.\d+)?$)"

Writer = Callable[[Location], None]


@dataclass(frozen=True)
class Table:
    """What `of_block` gives for these views of every block, always with the same dtypes."""

    corpus: Corpus
    views: Sequence[str]
    of_block: Callable[[Block], pd.DataFrame]
    kind: Kind
    title: str

    def write(self, target: Location, overwrite: bool, **more: Writer) -> None:
        """Write the format that the suffix names. `more` adds formats, by suffix."""
        if not self.corpus.n_rows:
            raise InputError("the views have no rows")
        writers = {"parquet": self._write_parquet, "csv": self._write_csv} | more
        write_whole(target, self.kind, writers, overwrite)

    def stream_csv(self, output: IO[bytes]) -> None:
        """The tasks run on this machine, whose scratch files they use."""
        with tempfile.TemporaryDirectory(prefix="mvdist-table-") as scratch:
            work = partial(_write_csv_part, self.of_block, scratch)
            for path in map_parts(self.corpus, self.views, work, self.title, local=True):
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, output)

    def _write_csv(self, draft: Location) -> None:
        with draft.writing() as output:
            self.stream_csv(output)

    def _write_parquet(self, draft: Location) -> None:
        claim(draft, self.kind)
        work = partial(_write_parquet_part, self.of_block, draft)
        written = map_parts(self.corpus, self.views, work, self.title)
        if not set(written) <= set(draft.names()):
            raise ClusterError(UNSHARED)


def write_whole(
    target: Location, kind: Kind, writers: Mapping[str, Writer], overwrite: bool
) -> None:
    """Call the writer for the target's suffix. The result appears whole or not at all."""
    suffix = os.path.splitext(target.name)[1].lower().removeprefix(".")
    if suffix not in writers:
        known = " or ".join(f".{own}" for own in writers)
        raise InputError(f"cannot tell a format from {target}; end it in {known}")
    _check_replaceable(target, kind, suffix, overwrite)
    draft, earlier = target.unfinished_sibling(), target.unfinished_sibling()
    try:
        writers[suffix](draft)
        if target.exists():
            target.move_to(earlier)
        draft.move_to(target)
        earlier.remove()
    finally:
        draft.remove()


def csv_text(table: pd.DataFrame, header: bool = True) -> str:
    """CSV without the index, in which no name or text cell is a formula to a spreadsheet."""
    table = table.apply(lambda own: own if own.dtype.kind in "biuf" else _inert(own))
    table.columns = _inert(table.columns)
    return table.to_csv(header=header, index=False, lineterminator="\n")


def _inert(texts: Any) -> Any:
    return texts.astype("string").str.replace(re.compile(_FORMULA_START), "'", regex=True)


def _write_csv_part(
    of_block: Callable[[Block], pd.DataFrame], folder: str, first_row: int, blocks: Iterator[Block]
) -> str:
    path = os.path.join(folder, f"{first_row}.csv")
    with open(path, "w", encoding="utf-8", newline="") as file:
        for index, block in enumerate(blocks):
            file.write(csv_text(of_block(block), header=first_row == index == 0))
    return path


def _check_replaceable(target: Location, kind: Kind, suffix: str, overwrite: bool) -> None:
    """Nothing marks a single file as ours: a file of embeddings can have the very same header."""
    if suffix not in ("parquet", "zarr"):
        if target.exists() and not (overwrite and target.is_file()):
            raise InputError(
                f"{target} exists; choose another path, or replace a file with overwrite=True "
                "(--overwrite)"
            )
        return
    check_writable(target, kind)
    added = [
        name
        for name in target.names()
        if not (_OWN_ENTRY.fullmatch(name) or (target / name / "zarr.json").is_file())
    ]
    if added:
        raise InputError(f"{target} also holds {listing(added)}; choose another path")


def _write_parquet_part(
    of_block: Callable[[Block], pd.DataFrame],
    folder: Location,
    first_row: int,
    blocks: Iterator[Block],
) -> str:
    import pyarrow as pa
    import pyarrow.parquet as pq

    name = f"part-{first_row:012d}.parquet"
    tables = (pa.Table.from_pandas(of_block(block), preserve_index=False) for block in blocks)
    first = next(tables)
    with (folder / name).writing() as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return name

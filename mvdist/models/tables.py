"""A table of results for each block, as Parquet or CSV, written by the tasks that read the rows."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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


def write_frames(
    frames: Iterator[pd.DataFrame], target: Location, kind: Kind, overwrite: bool
) -> None:
    """The same formats for a table that this machine makes piece by piece."""

    def parquet(draft: Location) -> None:
        claim(draft, kind)
        _write_parquet_file(frames, draft / _part_name(0))

    def csv(draft: Location) -> None:
        with draft.writing() as output:
            stream_frames(frames, output)

    write_whole(target, kind, {"parquet": parquet, "csv": csv}, overwrite)


def stream_frames(frames: Iterator[pd.DataFrame], output: IO[bytes], header: bool = True) -> None:
    for index, frame in enumerate(frames):
        output.write(csv_text(frame, header and not index).encode())


def write_whole(
    target: Location, kind: Kind, writers: Mapping[str, Writer], overwrite: bool
) -> None:
    """Call the writer for the target's suffix. The result appears whole or not at all."""
    suffix = check_target(target, kind, writers, overwrite)
    draft, earlier = target.unfinished_sibling(), target.unfinished_sibling()
    try:
        writers[suffix](draft)
        if target.exists():
            target.move_to(earlier)
        draft.move_to(target)
        earlier.remove()
    finally:
        draft.remove()


def check_target(target: Location, kind: Kind, suffixes: Collection[str], overwrite: bool) -> str:
    """The target's suffix, if it is one of these and nothing there would be lost."""
    suffix = os.path.splitext(target.name)[1].lower().removeprefix(".")
    if suffix not in suffixes:
        known = " or ".join(f".{own}" for own in suffixes)
        raise InputError(f"cannot tell a format from {target}; end it in {known}")
    _check_replaceable(target, kind, suffix, overwrite)
    return suffix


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
    with open(path, "wb") as file:
        stream_frames(map(of_block, blocks), file, header=not first_row)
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
    _write_parquet_file(map(of_block, blocks), folder / _part_name(first_row))
    return _part_name(first_row)


def _part_name(first_row: int) -> str:
    return f"part-{first_row:012d}.parquet"


def _write_parquet_file(frames: Iterator[pd.DataFrame], path: Location) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with path.writing() as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)

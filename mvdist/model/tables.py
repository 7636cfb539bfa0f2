"""A table of results for each block, as Parquet or CSV, written by the tasks that read the rows."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, Any

import pandas as pd

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import map_parts
from mvdist.errors import ClusterError, InputError, listing
from mvdist.storage.location import Location
from mvdist.storage.ownership import Kind, check_writable, claim
from mvdist.storage.replacing import replacing

UNSHARED = "the workers wrote to a disk that this machine does not see; use a shared path or a URL"

_OWN_ENTRY = re.compile(r"part-[0-9]{12}\.parquet|_mvdist\.json|zarr\.json|\.DS_Store")
# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r\n])(?![+-]?\d+(?:\.\d+)?$)"

Writer = Callable[[Location], None]


@dataclass(frozen=True)
class Table:
    """What `of_block` gives for these views of every block, always with the same dtypes.

    That is a DataFrame or, with `has_lists`, an Arrow table, which CSV cannot hold.
    """

    corpus: Corpus
    views: Sequence[str]
    of_block: Callable[[Block], Any]
    kind: Kind
    title: str
    has_lists: bool = False

    def write(self, target: Location, overwrite: bool = False, **more: Writer) -> None:
        """Write the format that the suffix names. `more` adds formats, by suffix."""
        if not self.corpus.n_rows:
            raise InputError("the views have no rows")
        writers: dict[str, Writer] = {"parquet": self._write_parquet}
        if not self.has_lists:
            writers["csv"] = self._write_csv
        write_whole(target, self.kind, writers | more, overwrite)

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
        folder = draft if draft.is_local else draft / "parts"
        work = partial(_write_parquet_part, self.of_block, folder)
        written = map_parts(self.corpus, self.views, work, self.title)
        if not set(written) <= set(folder.names()):
            raise ClusterError(UNSHARED)
        if not draft.is_local:
            # An object store can replace one file at once, but not several.
            parts = (_read_row_groups(folder / name) for name in written)
            _write_parquet_file(chain.from_iterable(parts), draft / _part_name(0))
            folder.remove()


def write_frames(
    frames: Iterator[pd.DataFrame], target: Location, kind: Kind, overwrite: bool
) -> None:
    """The same formats for a table that this machine makes piece by piece."""

    def parquet(draft: Location) -> None:
        claim(draft, kind)
        _write_parquet_file(map(_as_arrow, frames), draft / _part_name(0))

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
    with replacing(target, kind) as draft:
        writers[suffix](draft)


def check_target(target: Location, kind: Kind, suffixes: Collection[str], overwrite: bool) -> str:
    """The target's suffix, if it is one of these and nothing there would be lost."""
    suffix = os.path.splitext(target.name)[1].lower().removeprefix(".")
    if suffix not in suffixes:
        known = " or ".join(f".{suffix}" for suffix in suffixes)
        raise InputError(f"cannot tell a format from {target}; end it in {known}")
    _check_replaceable(target, kind, suffix, overwrite)
    return suffix


def csv_text(table: pd.DataFrame, header: bool = True) -> str:
    """CSV without the index, in which no name or text cell is a formula to a spreadsheet."""
    table = table.apply(lambda column: column if column.dtype.kind in "biuf" else _inert(column))
    table.columns = _inert(table.columns)
    # Python quotes only those line breaks that are in the terminator, so both have to be.
    pieces = table.to_csv(header=header, index=False, lineterminator="\r\n").split('"')
    pieces[::2] = [unquoted.replace("\r\n", "\n") for unquoted in pieces[::2]]
    return '"'.join(pieces)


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
        if not (_OWN_ENTRY.fullmatch(name) or _is_zarr_array(target / name))
    ]
    if added:
        raise InputError(f"{target} also holds {listing(added)}; choose another path")


def _is_zarr_array(folder: Location) -> bool:
    """An interrupted write to an object store leaves the chunks without their metadata."""
    return not folder.is_file() and set(folder.names()) <= {"zarr.json", "c"}


def _write_parquet_part(
    of_block: Callable[[Block], pd.DataFrame],
    folder: Location,
    first_row: int,
    blocks: Iterator[Block],
) -> str:
    _write_parquet_file(map(_as_arrow, map(of_block, blocks)), folder / _part_name(first_row))
    return _part_name(first_row)


def _part_name(first_row: int) -> str:
    return f"part-{first_row:012d}.parquet"


def _as_arrow(table: Any) -> Any:
    import pyarrow as pa

    if isinstance(table, pd.DataFrame):
        return pa.Table.from_pandas(table, preserve_index=False)
    return table


def _read_row_groups(file: Location) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with file.access() as (filesystem, path), filesystem.open(path, "rb") as stream:
        parquet = pq.ParquetFile(stream)
        yield from map(parquet.read_row_group, range(parquet.num_row_groups))


def _write_parquet_file(tables: Iterator[Any], path: Location) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with path.writing() as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)

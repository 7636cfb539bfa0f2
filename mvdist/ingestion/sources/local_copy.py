"""A file on the local disk, for the libraries that cannot be given a stream."""

import shutil
from contextlib import ExitStack
from tempfile import NamedTemporaryFile

from fsspec.utils import infer_compression

from mvdist.ingestion.sources.request import open_bytes
from mvdist.storage.location import Location


def local_path(file: Location, stack: ExitStack) -> str:
    """Return the file's path or, if it is remote or compressed, that of a scratch copy.

    h5py holds its lock while it waits for a stream. It hangs for good if fsspec's thread, which
    fetches the bytes, needs that lock to collect some garbage.
    """
    if file.is_local and not infer_compression(file.name):
        return file.url
    copy = stack.enter_context(NamedTemporaryFile(prefix="mvdist-"))  # noqa: SIM115
    with open_bytes(file) as stream:
        shutil.copyfileobj(stream, copy, 2**23)
    copy.flush()
    return copy.name

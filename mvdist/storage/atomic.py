"""Creating a file only if its name is free, as one step. Every commit relies on this."""

import errno
import os
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

from mvdist.errors import InputError

# The clients of these send a conditional put. fsspec's default looks first and then writes.
_CONDITIONAL_PROTOCOLS = {"s3", "gcs", "abfs"}
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)
_CONFLICT_WAITS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_memory_store_lock = threading.Lock()


def link_new(draft: str, path: str) -> None:
    """Give the local file `draft` the name `path`, or raise FileExistsError."""
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        raise InputError(
            f"the file system of {os.path.dirname(path)} has no hard links (as on FAT, exFAT and "
            "many network and bucket mounts), and without them two writers could overwrite each "
            "other; keep corpora and registries on another disk, or give an s3:// URL"
        ) from error


def put_new(filesystem: Any, path: str, data: bytes, probe_name: str, shown_as: str) -> None:
    """Create an object in an fsspec store, or raise FileExistsError.

    A store that cannot do so in one step is refused with an InputError about `shown_as`.
    `probe_name` is a free name under which the store can be tried out.
    """
    protocols = filesystem.protocol
    protocols = {protocols} if isinstance(protocols, str) else set(protocols)
    if "memory" in protocols:
        with _memory_store_lock:
            filesystem.pipe_file(path, data, mode="create")
        return
    if not protocols & _CONDITIONAL_PROTOCOLS:
        raise InputError(
            f"cannot write {shown_as}: this kind of store has no atomic way to create a file, so "
            "two writers could overwrite each other; keep corpora and registries on a disk, or at "
            "an s3://, gs:// or abfs:// URL"
        )
    folder = path.rpartition("/")[0]
    bucket = path.lstrip("/").partition("/")[0]
    if bucket not in _sound_buckets(filesystem):
        if not _refuses_second_put(filesystem, f"{folder}/{probe_name}"):
            raise InputError(
                f"cannot write {shown_as}: the store ignores conditional writes (If-None-Match), "
                "so two writers could overwrite each other; upgrade the store or use another"
            )
        _sound_buckets(filesystem).add(bucket)
    _conditional_put(filesystem, path, data)


@cache
def _sound_buckets(filesystem: Any) -> set[str]:
    """The buckets of this store that have been seen to honour a conditional put."""
    return set()


def _refuses_second_put(filesystem: Any, path: str) -> bool:
    try:
        # Three times, as a compaction may clear the probe away between two of them.
        for _ in range(3):
            _conditional_put(filesystem, path, b"probe")
    except FileExistsError:
        return True
    finally:
        with suppress(OSError):
            filesystem.rm_file(path)
    return False


def _conditional_put(filesystem: Any, path: str, data: bytes) -> None:
    for wait in (*_CONFLICT_WAITS, None):
        try:
            filesystem.pipe_file(path, data, mode="create")
            return
        except OSError as error:
            # s3fs raises FileExistsError only for Amazon's wording of a 412.
            response = getattr(error.__cause__, "response", None) or {}
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if status == 412:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path) from error
            # A 409 says that another write of this key was under way, and may yet fail.
            if status != 409 or wait is None:
                raise
            time.sleep(wait)

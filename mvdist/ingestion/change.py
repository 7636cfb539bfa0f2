"""One atomic change to a stored corpus."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from mvdist.data.store.manifest import Manifest, manifests
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import ClusterError, ConcurrentWriteError, DamagedDataError
from mvdist.ingestion.segment_writer import Staging
from mvdist.storage.location import Location


@contextmanager
def staged(root: Location, base: Manifest) -> Iterator[Staging]:
    """On leaving, remove whatever was written and not committed."""
    staging = Staging(root)
    try:
        yield staging
    except (DamagedDataError, ClusterError, FileNotFoundError, FileExistsError) as error:
        # A compaction clears away files that no version lists, this change's among them. A folder
        # that it removes in the middle of os.makedirs shows as either of the last two errors.
        if manifests(root).latest() > base.version:
            raise ConcurrentWriteError(
                f"another writer changed {root} meanwhile; nothing was changed, so retry"
            ) from error
        raise
    finally:
        staging.discard()


def commit(staging: Staging, manifest: Manifest, operation: str) -> StoredCorpus:
    """Make this the next version after the one that it was derived from."""
    manifest = replace(
        manifest, version=manifest.version + 1, operation=operation, created=datetime.now(UTC)
    )
    # After any failure but a lost race the commit may have landed, so its files must stay.
    files, staging.files = staging.files, []
    try:
        manifest.commit(staging.root)
    except ConcurrentWriteError:
        staging.files = files
        raise
    return StoredCorpus(staging.root, manifest)

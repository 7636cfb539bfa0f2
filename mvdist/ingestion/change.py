"""One atomic change to a stored corpus."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mvdist.corpus.manifest import Manifest, manifests
from mvdist.corpus.stored import StoredCorpus
from mvdist.errors import ConcurrentWriteError
from mvdist.ingestion.segment_writer import Staging
from mvdist.storage.location import Location


def latest_manifest(root: Location) -> Manifest:
    version = manifests(root).latest()
    return Manifest.read(root, version) if version else Manifest()


@contextmanager
def staged(root: Location) -> Iterator[Staging]:
    """On leaving, remove whatever was written and not committed."""
    staging = Staging(root)
    try:
        yield staging
    finally:
        staging.discard()


def commit(staging: Staging, manifest: Manifest) -> StoredCorpus:
    """Make this the next version after the one that it was derived from."""
    manifest = replace(manifest, version=manifest.version + 1)
    # After any failure but a lost race the commit may have landed, so its files must stay.
    files, staging.files = staging.files, []
    try:
        manifest.commit(staging.root)
    except ConcurrentWriteError:
        staging.files = files
        raise
    return StoredCorpus(staging.root, manifest)

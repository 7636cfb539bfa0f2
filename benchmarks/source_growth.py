"""What taking in an hour's files costs while the sources keep a month's files, or a year's.

    python benchmarks/source_growth.py

The earlier files are recorded as read without being read, so this times the listing and the records
beside one small append. `retrain_growth.py` times the growth of the corpus itself.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import mvdist
from mvdist.data.store.stored import StoredCorpus
from mvdist.ingestion.file_records import FileRecord
from mvdist.ingestion.source_files import list_source

VIEWS, HOURS, ROUNDS, HOURLY_ROWS = ("image", "text"), (730, 8760), 15, 20


def deliver_and_ingest(job: Path, hour: int) -> tuple[StoredCorpus, float]:
    """Return the corpus, and the CPU seconds that the ingest took."""
    rng, ids = np.random.default_rng(hour), [f"{hour}-{row}" for row in range(HOURLY_ROWS)]
    for view in VIEWS:
        (job / view).mkdir(parents=True, exist_ok=True)
        rows = pd.DataFrame(rng.normal(size=(HOURLY_ROWS, 16))).add_prefix(view).assign(id=ids)
        rows.to_parquet(job / view / f"{hour}.parquet")
    start = time.process_time()
    result = mvdist.ingest_new_files(job / "corpus", {view: job / view for view in VIEWS}, id="id")
    return result.corpus, time.process_time() - start


def add_history(job: Path, n_hours: int) -> None:
    corpus, _ = deliver_and_ingest(job, 0)
    records = {}
    for view in VIEWS:
        for hour in range(1, n_hours):
            (job / view / f"{hour}.parquet").touch()
        listing = list_source(corpus.root, view, job / view)
        for key, stamp in zip(listing.keys, listing.stamps, strict=True):
            records[key] = str(FileRecord(stamp, tuple(corpus.manifest.segment_names), key))
    replace(corpus.manifest, version=2, operation="compact", files=records).commit(corpus.root)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        jobs = {hours: Path(folder, str(hours)) for hours in HOURS}
        for hours, job in jobs.items():
            add_history(job, hours)
        seconds = [
            [deliver_and_ingest(job, hours + later)[1] for hours, job in jobs.items()]
            for later in range(ROUNDS)
        ]
    print("| Files kept | Ingest, CPU s |\n|---|---|")
    for hours, median in zip(HOURS, np.median(seconds, axis=0), strict=True):
        print(f"| {len(VIEWS) * hours:,} | {median:.3f} |")


if __name__ == "__main__":
    main()

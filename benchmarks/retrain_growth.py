"""What a retrain costs after a year of hourly appends, beside its cost in the first month.

    MVDIST_SHARED=FOLDER python benchmarks/retrain_growth.py [--hours 8760] [--every 1]

Each hour appends 7 of MNIST's digits, as halves pooled to 7 by 4 pixels, and nobody compacts or
prunes. Runs are timed in the last 48 hours of the first month and of the year. Between those,
`--every 24` retrains only daily, which takes a fifth of the time and leaves fewer versions.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from soak import halves, megabytes

import mvdist

MONTH, TIMED_HOURS, FIRST_ROWS, HOURLY_ROWS = 730, 48, 8000, 7
PARTS = ("corpus/manifests", "corpus/verdicts", "corpus/summaries", "models/journal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=8760)
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    with np.load(Path(os.environ["MVDIST_SHARED"], "data/mnist/mnist.npz")) as mnist:
        images = np.concatenate([mnist["images_train"], mnist["images_test"]])
    padded = np.pad(images, ((0, 0), (0, 0), (2, 2)))
    views = halves(padded.reshape(-1, 7, 4, 8, 4).mean(axis=(2, 4), dtype=np.float32) / 255)

    headings = ["After hour", "Append, CPU s", "Retrain, CPU s", "Segments", "Versions", "Held"]
    print("|", " | ".join([*headings, *(f"{part}, MB" for part in PARTS)]), "|")
    print("|---" * (len(headings) + len(PARTS)) + "|")
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), []
        for hour in range(options.hours + 1):
            end = FIRST_ROWS + HOURLY_ROWS * hour
            rows = slice(end - HOURLY_ROWS if hour else 0, end)
            batch = {view: frame[rows] for view, frame in views.items()}
            # One run before the timed ones catches up.
            is_hourly = any(0 <= last - hour <= TIMED_HOURS for last in (MONTH, options.hours))
            start = time.process_time()
            corpus = mvdist.ingest(folder / "corpus", batch)
            appended = time.process_time()
            if is_hourly or not hour % options.every:
                report = mvdist.retrain(mvdist.RidgeCCA(5), folder / "corpus", folder / "models")
                seconds.append((appended - start, time.process_time() - appended))
            if hour in (MONTH, options.hours):
                cells = [
                    f"{hour:,}",
                    *(f"{mean:.3f}" for mean in np.mean(seconds[-TIMED_HOURS:], axis=0)),
                    len(corpus.manifest.segments),
                    report.candidate,
                    len(report.held),
                    *(f"{megabytes(folder / part):.2f}" for part in PARTS),
                ]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

"""A year of daily drops of real data through `ingest_new_files` and `retrain`, with its mishaps.

    MVDIST_SHARED=FOLDER python benchmarks/soak.py [--days 365]

The views are the left and right halves of MNIST's digits, pooled to 98 columns each. Views come
late, rows are deleted, cells are wild, whole files are bad, runs are killed, and the job's folder
is moved. An operator drops what is quarantined, up to three days later, and has bad files
delivered again.
The exit status is 1 unless every check holds.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mvdist

Views = dict[str, pd.DataFrame]

N_COMPONENTS = 5
FAULTS = {
    "scrambled": lambda rows: rows.set_axis(np.roll(rows.index, 1)).rename_axis("id"),
    "in other units": lambda rows: rows * 255,
    "columns reversed": lambda rows: rows.iloc[:, ::-1].set_axis(rows.columns, axis=1),
    "zeroed": lambda rows: rows * 0,
    "halved": lambda rows: rows / 2,
}
# Each mishap comes every so many days. The periods share no factor, so mishaps also coincide.
LATE, DELETION, WILD, BAD, KILL = 4, 7, 9, 13, 11
# Rows are deleted only after so many days, when their files will not be delivered again.
SETTLED = 8


def mnist_halves(folder: Path) -> Views:
    with np.load(folder / "mnist/mnist.npz") as mnist:
        images = np.concatenate([mnist["images_train"], mnist["images_test"]])
    return halves(images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype=np.float32) / 255)


def halves(images: Any) -> Views:
    """The left and right halves of images, (rows, height, width), shuffled and with text ids."""
    images = np.random.default_rng(0).permutation(images).astype(np.float32)
    ids = pd.Index([f"digit-{number:05d}" for number in range(len(images))], name="id")
    return {
        view: pd.DataFrame(half.reshape(len(ids), -1), ids).add_prefix(view)
        for view, half in zip(("left", "right"), np.split(images, 2, axis=2), strict=True)
    }


def run_job(folder: Path) -> mvdist.Retrained:
    """What a scheduled run does."""
    sources = {view: folder / "drops" / view / "*.parquet" for view in ("left", "right")}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "left out .* rows, which lack a view")
        mvdist.ingest_new_files(folder / "corpus", sources, id="id")
        return mvdist.retrain(mvdist.RidgeCCA(N_COMPONENTS), folder / "corpus", folder / "models")


def run_job_until_killed(folder: Path, n_changes: int) -> None:
    """In a process of its own, which gets SIGKILL just before that many changes to files."""
    changes = count()

    def strike(event: str, arguments: Any) -> None:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = writes or event in ("os.link", "os.rename", "os.remove")
        if is_change and str(arguments[0]).startswith(str(folder)) and next(changes) == n_changes:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(strike)
    run_job(folder)


class Soak:
    """The supplier of the files, the operator of the job, and a record of what should be stored."""

    def __init__(self, folder: Path, views: Views, n_first: int, n_days: int) -> None:
        self.folder, self.views, self.n_days = folder / "job", views, n_days
        ids = views["left"].index
        self.ids_of_day = [ids[:n_first]] + [
            ids[rows] for rows in np.array_split(np.arange(n_first, len(ids)), n_days)
        ]
        self.rng, self.faults = np.random.default_rng(0), cycle(FAULTS.values())
        # By the day of arrival: the view, the day that the rows belong to, and the rows.
        self.on_the_way: dict[int, list[tuple[str, int, pd.DataFrame]]] = defaultdict(list)
        self.bad_days: dict[int, int] = {}
        self.wild_ids: set[str] = set()
        self.removed_ids: set[str] = set()
        self.decide_on: dict[str, int] = {}
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self.seconds: list[float] = []

    def play(self) -> None:
        # The last days bring no new rows. Late files arrive in them, and holds are settled.
        for day in range(self.n_days + 7):
            if day <= self.n_days:
                self.prepare_files(day)
            self.operate(day)
            for view, of_day, rows in self.on_the_way.pop(day, []):
                self.deliver(view, of_day, rows)
            if day % KILL == 5:
                self.kill_a_run()
            start = time.process_time()
            report = run_job(self.folder)
            self.seconds.append(time.process_time() - start)
            self.check_run(day, report)
        self.check_corpus_and_model()

    def prepare_files(self, day: int) -> None:
        files = {view: rows.loc[self.ids_of_day[day]] for view, rows in self.views.items()}
        delay = int(self.rng.integers(1, 4)) if day % LATE == 2 else 0
        self.counts["late views"] += bool(delay)
        if day % BAD == 3:
            files["right"] = next(self.faults)(files["right"])
            self.bad_days[day] = day + delay
            self.counts["bad days"] += 1
        elif day % WILD in (1, 8) and not delay:
            rows = files[str(self.rng.choice(list(files)))]
            row, column = self.rng.integers(rows.shape)
            rows.iloc[row, column] = -9999
            self.wild_ids.add(rows.index[row])
            self.counts["wild rows"] += 1
        self.on_the_way[day].append(("left", day, files["left"]))
        self.on_the_way[day + delay].append(("right", day, files["right"]))

    def deliver(self, view: str, day: int, rows: pd.DataFrame) -> None:
        (self.folder / "drops" / view).mkdir(parents=True, exist_ok=True)
        rows.reset_index().to_parquet(self.folder / "drops" / view / f"{day:04d}.parquet")

    def operate(self, day: int) -> None:
        corpus = self.folder / "corpus"
        for name in [name for name, due in self.decide_on.items() if due == day]:
            ids = set(mvdist.held_ids(corpus, name))
            mvdist.drop_segment(corpus, name)
            del self.decide_on[name]
            for bad_day in [bad for bad in self.bad_days if ids & self.bad_ids(day - 1, bad)]:
                self.deliver("right", bad_day, self.views["right"].loc[self.ids_of_day[bad_day]])
                del self.bad_days[bad_day]
        if day % DELETION == 0 and SETTLED <= day <= self.n_days:
            settled = {row for ids in self.ids_of_day[: day - SETTLED + 1] for row in ids}
            ids = self.rng.choice(sorted(settled - self.removed_ids - self.wild_ids), 5, False)
            mvdist.delete(corpus, ids.tolist())
            self.removed_ids.update(ids.tolist())
            self.counts["rows deleted"] += len(ids)
        if day == self.n_days // 2:
            self.folder = self.folder.rename(self.folder.with_name("moved job"))
            self.counts["moves"] += 1

    def kill_a_run(self) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["mvdist.lifecycle.retrain", "mvdist.ingestion.arrivals"])
        arguments = (self.folder, int(self.rng.integers(40)))
        process = context.Process(target=run_job_until_killed, args=arguments)
        process.start()
        process.join()
        self.counts["kills"] += process.exitcode == -signal.SIGKILL
        if process.exitcode not in (0, -signal.SIGKILL):
            self.failures.append(f"a run that was to be killed ended with {process.exitcode}")

    def bad_ids(self, today: int, *days: int) -> set[str]:
        """The ids in those of these days' bad files that have arrived and are not yet mended."""
        arrived = [day for day in days if self.bad_days[day] <= today]
        return {row for day in arrived for row in self.ids_of_day[day]}

    def check_run(self, day: int, report: mvdist.Retrained) -> None:
        corpus = self.folder / "corpus"
        bad, quarantined = self.bad_ids(day, *self.bad_days), set()
        for segment in report.held:
            ids = set(mvdist.held_ids(corpus, segment.name))
            quarantined |= ids
            if segment.name in self.decide_on:
                continue
            self.decide_on[segment.name] = day + int(self.rng.integers(1, 4))
            if ids - bad - self.wild_ids:
                self.failures.append(f"day {day}: sound rows were blocked. {segment}")
        if bad - quarantined:
            self.failures.append(f"day {day}: {len(bad - quarantined)} bad rows passed the gate")
        if report.outcome == "rejected" or report.unchecked or report.n_withheld:
            self.failures.append(f"day {day}: {report.headline}")
        self.counts["versions promoted"] = report.current
        if report.record:
            # Held rows lie in segments of their own, which the version must not have read.
            stored = mvdist.open_corpus(corpus)
            used = [
                one for one in stored.manifest.segments if one.name in report.record["segments"]
            ]
            used_ids = {row for block in blocks_of(stored.only(used, False)) for row in block.ids}
            if used_ids & (bad | self.wild_ids) or len(used_ids) + len(quarantined) != len(stored):
                self.failures.append(f"day {day}: the model was not fitted to just the sound rows")

    def check_corpus_and_model(self) -> None:
        gone = sorted(self.removed_ids | self.wild_ids)
        expected = {view: rows.drop(gone) for view, rows in self.views.items()}
        for view, rows in stored_views(self.folder / "corpus").items():
            same_ids = list(rows.index) == list(expected[view].index)
            if not (same_ids and np.array_equal(rows, expected[view])):
                self.failures.append(f"view {view!r} has other rows than it should")
        self.counts["rows at the end"] = len(expected["left"])

        model = mvdist.load_model(self.folder / "models")
        fresh = mvdist.RidgeCCA(N_COMPONENTS).fit(mvdist.training_rows(expected))
        ours, theirs = (np.hstack(list(m.transform(expected).values())) for m in (model, fresh))
        self.score_error = np.abs(ours * np.sign((ours * theirs).sum(axis=0)) - theirs).max()
        if model.n_rows_ != fresh.n_rows_ or not self.score_error < 1e-3:
            self.failures.append(
                f"the model's scores are {self.score_error:.1e} from a fresh fit's"
            )


def blocks_of(corpus: mvdist.Corpus) -> list[Any]:
    return [block for part in corpus.split(list(corpus.views), 64) for block in part.read({})]


def stored_views(path: Path) -> Views:
    """Every stored row of each view, sorted by id."""
    corpus = mvdist.open_corpus(path)
    blocks = blocks_of(corpus)
    return {
        view: pd.concat(
            pd.DataFrame(block.values[view], block.ids)[block.present[view]] for block in blocks
        ).sort_index()
        for view in corpus.views
    }


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    n_days, n_first = parser.parse_args().days, 4300
    views = mnist_halves(Path(os.environ["MVDIST_SHARED"], "data"))
    views = {view: rows[: n_first + 180 * n_days] for view, rows in views.items()}
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), views, n_first, n_days)
        soak.play()
        parts = ("corpus/segments", "corpus/manifests", "corpus/summaries", "models/journal")
        first, last = soak.seconds[1:31], soak.seconds[1 : n_days + 1][-30:]
        figures = {
            **{name: f"{number:,}" for name, number in soak.counts.items()},
            "largest difference from a fresh fit's scores": f"{soak.score_error:.1e}",
            "CPU seconds a day, first month": f"{np.mean(first):.2f}",
            "CPU seconds a day, last month": f"{np.mean(last):.2f}",
            "segments at the end": len(
                mvdist.open_corpus(soak.folder / "corpus").manifest.segments
            ),
            **{f"MB in {part}": f"{megabytes(soak.folder / part):.1f}" for part in parts},
            "failed checks": len(soak.failures),
        }
    print(f"| Over {n_days} days | |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in figures.items()))
    sys.exit("\n".join(soak.failures) or 0)


if __name__ == "__main__":
    main()

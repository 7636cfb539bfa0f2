"""A progress bar that tasks advance block by block, wherever they run."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Lock

import dask
from distributed import Client, get_worker
from distributed.client import ClosedClientError
from tqdm import tqdm

Tick = Callable[[int], object]
Watcher = Callable[[str, int, int], object]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watch_progress(watcher: Watcher) -> Iterator[None]:
    """Call `watcher(title, rows_done, n_rows)` as the passes inside this block advance.

    It is called from other threads, and must return at once.
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress(title: str, n_rows: int, client: Client | None) -> Iterator[Tick]:
    """Yield a function for tasks to call with the rows they have just finished.

    The bar appears only in a terminal, and only once the pass has gone on for a while.
    """
    delay = dask.config.get("mvdist.progress-delay", 2)
    watcher, lock, done = _watcher.get(), Lock(), 0

    def advance(rows: int) -> None:
        nonlocal done
        with lock:
            # A task that is run again counts its rows again.
            rows = min(rows, n_rows - done)
            done += rows
            bar.update(rows)
            if watcher:
                watcher(title, done, n_rows)

    with tqdm(
        desc=title,
        total=n_rows,
        unit="row",
        unit_scale=True,
        delay=delay,
        disable=None,
        leave=False,
    ) as bar:
        advance(0)
        if client is None:
            yield advance
        elif bar.disable and not watcher:
            yield ignore
        else:
            topic = f"mvdist-progress-{uuid.uuid4().hex}"
            client.subscribe_topic(topic, lambda event: advance(event[1]["rows"]))
            try:
                yield _Announce(topic)
            finally:
                # A client that has lost its scheduler must not hide the pass's own error.
                with suppress(ClosedClientError):
                    client.unsubscribe_topic(topic)
        advance(n_rows)


def ignore(n_rows: int) -> None:
    pass


@dataclass(frozen=True)
class _Announce:
    topic: str

    def __call__(self, n_rows: int) -> None:
        get_worker().log_event(self.topic, {"rows": n_rows})

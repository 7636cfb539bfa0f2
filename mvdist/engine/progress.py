"""A progress bar that tasks advance block by block, wherever they run."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import dask
from distributed import Client, get_worker
from distributed.client import ClosedClientError
from tqdm import tqdm

Tick = Callable[[int], object]
Watcher = Callable[[str, int, int], object]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

# All passes share one topic, because a scheduler keeps every topic for as long as it runs.
_TOPIC = "mvdist-progress"
_watched_passes: WeakKeyDictionary[Client, dict[str, Tick]] = WeakKeyDictionary()
_subscribing = Lock()


@contextmanager
def watch_progress(watcher: Watcher) -> Iterator[None]:
    """Report the progress of the passes inside a `with` block to a function.

    Parameters
    ----------
    watcher : callable
        Called as `watcher(title, rows_done, n_rows)` while a pass advances. It is called from
        other threads, and must return at once.

    Examples
    --------
    >>> with watch_progress(print):  # doctest: +SKIP
    ...     model = mvdist.RidgeCCA().fit(corpus)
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
            with _ticks_from_workers(client, advance) as tick:
                yield tick
        advance(n_rows)


def ignore(n_rows: int) -> None:
    pass


@contextmanager
def _ticks_from_workers(client: Client, advance: Tick) -> Iterator[Tick]:
    """Yield a function that, called on a worker, has `advance` called here."""
    pass_id = uuid.uuid4().hex
    with _subscribing:
        passes = _watched_passes.setdefault(client, {})
        if not passes:
            client.subscribe_topic(_TOPIC, partial(_deliver, passes))
        passes[pass_id] = advance
    try:
        yield partial(_announce, pass_id)
    finally:
        # A client that has lost its scheduler must not hide the pass's own error.
        with _subscribing, suppress(ClosedClientError):
            del passes[pass_id]
            if not passes:
                client.unsubscribe_topic(_TOPIC)


def _announce(pass_id: str, n_rows: int) -> None:
    get_worker().log_event(_TOPIC, {"pass": pass_id, "rows": n_rows})


def _deliver(passes: dict[str, Tick], event: tuple[float, dict[str, Any]]) -> None:
    _, message = event
    passes.get(message["pass"], ignore)(message["rows"])

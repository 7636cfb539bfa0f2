"""The passes of a task, as a progress artifact."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Event, Thread
from typing import Any

from httpx import HTTPError
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.exceptions import PrefectException

import mvdist

_SECONDS_BETWEEN_UPDATES = 2


@contextmanager
def shown_progress(activity: str) -> Iterator[None]:
    """A thread of its own talks to Prefect, so that a slow server cannot stall a pass."""
    latest = shown = (0.0, f"{activity}: starting")
    artifact: Any = create_progress_artifact(latest[0], description=latest[1])
    stopped = Event()

    def note(title: str, done: int, n_rows: int) -> None:
        nonlocal latest
        if n_rows:
            latest = (
                100 * done / n_rows,
                f"{activity}: {title.lower()}, {done:,} of {n_rows:,} rows",
            )

    def show() -> None:
        nonlocal shown
        if latest != shown:
            shown = latest
            # A missed update is no reason to give up a fit.
            with suppress(HTTPError, PrefectException):
                update_progress_artifact(artifact, shown[0], description=shown[1])

    def keep_showing() -> None:
        while not stopped.wait(_SECONDS_BETWEEN_UPDATES):
            show()

    thread = Thread(target=copy_context().run, args=(keep_showing,), daemon=True)
    thread.start()
    try:
        with mvdist.watch_progress(note):
            yield
        latest = 100.0, f"{activity}: done"
    finally:
        stopped.set()
        thread.join()
    show()

"""The passes of a task, as a progress artifact."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Thread
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact

import mvdist
from mvdist_flows.artifacts import optional_artifact

_SECONDS_BETWEEN_UPDATES = 2
_LAST_UPDATE_SECONDS = 30


@contextmanager
def shown_progress(activity: str) -> Iterator[None]:
    """A thread of its own talks to Prefect, so that a slow or failing server cannot stop a pass."""
    latest = (0.0, f"{activity}: starting")
    stopped = Event()

    def note(title: str, done: int, n_rows: int) -> None:
        nonlocal latest
        if n_rows:
            latest = (
                100 * done / n_rows,
                f"{activity}: {title.lower()}, {done:,} of {n_rows:,} rows",
            )

    def keep_showing() -> None:
        with optional_artifact("progress"):
            shown, is_last = latest, False
            artifact: Any = create_progress_artifact(shown[0], description=shown[1])
            while not is_last:
                is_last = stopped.wait(_SECONDS_BETWEEN_UPDATES)
                if latest != shown:
                    shown = latest
                    update_progress_artifact(artifact, shown[0], description=shown[1])

    thread = Thread(target=copy_context().run, args=(keep_showing,), daemon=True)
    thread.start()
    try:
        with mvdist.watch_progress(note):
            yield
        latest = 100.0, f"{activity}: done"
    finally:
        stopped.set()
        thread.join(_LAST_UPDATE_SECONDS)

"""A progress bar that tasks advance block by block, wherever they run."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dask
from distributed import Client, get_worker
from tqdm import tqdm

Tick = Callable[[int], object]


@contextmanager
def progress(title: str, n_rows: int, client: Client | None) -> Iterator[Tick]:
    """Yield a function for tasks to call with the rows they have just finished.

    The bar appears only in a terminal, and only once the pass has gone on for a while.
    """
    delay = dask.config.get("mvdist.progress-delay", 2)
    with tqdm(
        desc=title,
        total=n_rows,
        unit="row",
        unit_scale=True,
        delay=delay,
        disable=None,
        leave=False,
    ) as bar:
        if client is None:
            yield bar.update
        elif bar.disable:
            yield ignore
        else:
            topic = f"mvdist-progress-{uuid.uuid4().hex}"
            client.subscribe_topic(topic, lambda event: bar.update(event[1]["rows"]))
            try:
                yield _Announce(topic)
            finally:
                client.unsubscribe_topic(topic)


def ignore(n_rows: int) -> None:
    pass


@dataclass(frozen=True)
class _Announce:
    topic: str

    def __call__(self, n_rows: int) -> None:
        get_worker().log_event(self.topic, {"rows": n_rows})

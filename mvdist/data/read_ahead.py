"""Read the next block while the last one is worked on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mvdist.data.block import Block


def read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    with ThreadPoolExecutor(1, "mvdist-read") as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block

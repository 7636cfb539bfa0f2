"""A stored corpus reads its next block in the background."""

import threading

import mvdist
from mvdist.data.store.segment_reader import SegmentReader
from tests.support.views import linked_views

X, Y = linked_views(200)


def test_the_next_block_is_read_while_the_last_is_in_use(tmp_path, monkeypatch):
    corpus, read = mvdist.ingest(tmp_path, [X, Y], block_rows=100), SegmentReader.read
    second_is_read = threading.Event()

    def announced(reader, block, *arguments, **options):
        if block:
            second_is_read.set()
        return read(reader, block, *arguments, **options)

    monkeypatch.setattr(SegmentReader, "read", announced)
    blocks = corpus.split(["view0"], 2)[0].read({})
    assert len(next(blocks)) == 100
    assert second_is_read.wait(30)
    assert [len(block) for block in blocks] == [100]

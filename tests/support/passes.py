"""A pass that runs a function of the test's choice on the workers."""

from types import SimpleNamespace

import mvdist
from mvdist.engine.passes import reduce
from tests.support.views import linked_views


def pass_that(action):
    """A pass that calls `action` on a worker, for each block."""

    def summarise(block):
        action()
        return len(block)

    counting = SimpleNamespace(
        summarise=summarise, merge=lambda a, b: a + b, summary_bytes=0, scratch_bytes=0
    )
    return reduce(mvdist.as_corpus(linked_views()), ["view0"], counting, "Counting")

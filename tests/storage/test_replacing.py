"""What interrupted writers leave beside their results."""

import pandas as pd
import pytest

import mvdist
from mvdist.storage.location import Location
from mvdist.storage.replacing import replacing
from tests.support.views import linked_views

X, Y = linked_views(30)


def test_a_write_clears_the_drafts_of_its_own_target_only(tmp_path):
    writers = [replacing(Location.of(tmp_path / name), "scores") for name in ("s.csv", "t.csv")]
    drafts = [writer.__enter__() for writer in writers]
    for draft in drafts:
        draft.write(b"half")
    mvdist.CCA(1).fit([X, Y]).write_scores([X, Y], tmp_path / "s.csv")
    assert {path.name for path in tmp_path.iterdir()} == {"s.csv", drafts[1].name}
    with pytest.raises(FileNotFoundError):
        writers[0].__exit__(None, None, None)
    assert len(pd.read_csv(tmp_path / "s.csv")) == 30

"""A reader's warning points at the line that asked for the files."""

import numpy as np
import pandas as pd
import pytest

import mvdist


@pytest.mark.parametrize("is_stored", [False, True])
def test_warnings_of_readers_name_the_callers_file(tmp_path, is_stored):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    table.loc[3, "a"] = np.nan
    table.assign(empty=np.nan).to_csv(tmp_path / "x.csv", index=False)
    views = {"x": tmp_path / "x.csv"}
    read = (mvdist.ingest, tmp_path / "corpus") if is_stored else (mvdist.open_files,)
    with pytest.warns(mvdist.MvdistWarning) as caught:
        read[0](*read[1:], views, missing="mean")
    assert {warning.filename for warning in caught} == {__file__}

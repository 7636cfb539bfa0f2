import numpy as np
import pytest
from click.testing import CliRunner

import mvdist
from mvdist.cli.main import commands
from tests.support.dependent_rows import series


@pytest.mark.parametrize(("flags", "is_series"), [([], True), (["--no-ordered"], False)])
def test_fit_says_what_it_found_and_can_be_overruled(tmp_path, flags, is_series):
    corpus, model = str(tmp_path / "corpus"), str(tmp_path / "model")
    mvdist.ingest(corpus, series(np.random.default_rng(0)))
    command = ["fit", corpus, "--out", model, "--method", "CCA", "-k", "1", *flags]
    result = CliRunner().invoke(commands, command, catch_exceptions=False)
    assert ("are a series" in " ".join(result.output.split())) == is_series
    assert hasattr(mvdist.load_model(model), "design_") == is_series

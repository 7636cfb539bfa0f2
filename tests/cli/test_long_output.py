"""A model of many components is described on one screen."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mvdist
from mvdist.cli.main import commands


@pytest.mark.parametrize(
    ("n_components", "listed"), [(30, list(range(1, 31))), (31, [*range(1, 11), 31])]
)
def test_only_json_lists_all_of_many_components(tmp_path, n_components, listed):
    views = list(np.random.default_rng(0).normal(size=(2, 200, 32)))
    mvdist.CCA(n_components).fit(views).save(tmp_path / "model")

    def info(*options):
        return CliRunner().invoke(commands, ["info", str(tmp_path / "model"), *options]).stdout

    table = info().split("Correlations:\n")[1].split("\n\n")[0]
    first_words = [line.split()[0] for line in table.splitlines()]
    assert [int(word) for word in first_words if word.isdigit()] == listed
    assert ("Components 11 to 30 are not listed" in table) == (n_components == 31)
    assert len(json.loads(info("--json"))["correlations"]) == n_components

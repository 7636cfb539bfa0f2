import numpy as np

import mvdist


def test_diablo_says_when_a_component_is_only_depth(tmp_path):
    rng = np.random.default_rng(0)
    ill = np.arange(120) % 2
    depth = rng.lognormal(ill, 0.4)[:, None]
    counts = {view: rng.poisson(depth * rng.lognormal(3, size=20)) for view in ("rna", "protein")}
    mvdist.DIABLO(1, keep=10).fit(counts, ill).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    assert [caution.kind for caution in model.cautions_] == ["totals"]
    assert model.space_.cautions_ == model.cautions_
    assert "row's total" in model.summary()["cautions"]
    mended = mvdist.DIABLO(1, keep=10, preprocess="pearson_residuals").fit(counts, ill)
    assert not mended.cautions_

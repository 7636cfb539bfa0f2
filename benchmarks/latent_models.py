"""The latent models on outliers, heavy tails, repeated rows and mixtures, with default settings.

    python benchmarks/latent_models.py outliers|counts|planted [--draws N]
    MVDIST_SHARED=FOLDER python benchmarks/latent_models.py real

Real views are cut to 10 principal components. Models are fitted to half of the rows, and judged on
the other half. `GaussianMixture` and `CCAClustering` are told the number of classes.
"""

import argparse
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import mvdist

sys.path.append(str(Path(__file__).parents[1]))
from tests.support import latent_designs as designs


def generators(draws):
    return map(np.random.default_rng, range(draws))


def outliers(draws=20):
    for share, shift in [(0, 0), (0.04, 8), (0.1, 8), (0.1, 2), (0.1, 1.5), (0.1, 1.25), (0.2, 8)]:
        kept, left_out, count = [], [], round(200 * share)
        for rng in generators(draws):
            views, factor = designs.with_like_outliers(rng, share, shift)
            model = mvdist.RobustCCA(1).fit(views)
            scores = model.transform(views)[0][count:, 0]
            kept.append(abs(np.corrcoef(scores, factor[count:])[0, 1]) > 0.7)
            left_out.append(model.n_like_outliers_)
        yield {"share": share, "shift": shift, "kept": sum(kept), "left out": np.mean(left_out)}


def counts(draws=100):
    for kind in designs.AWKWARD_ROWS:
        noise = (designs.awkward_views(rng, kind) for rng in generators(draws))
        linked = [designs.awkward_views(rng, kind, (0.8, 0.6)) for rng in generators(draws // 4)]
        models = [mvdist.BayesianCCA().fit(views) for views in linked]
        test = designs.awkward_views(np.random.default_rng(draws), "gaussian", (0.8, 0.6), 2000)
        yield {
            "rows": kind,
            "invents": np.mean([mvdist.BayesianCCA().fit(v).n_components_ > 0 for v in noise]),
            "finds 2 of 2": np.mean([model.n_components_ == 2 for model in models]),
            "new rows' correlation": np.mean([model.score(test) for model in models]),
        }


def planted(draws=8):
    for name, correlations in designs.MIXTURES.items():
        results, wanted = [], sorted(np.count_nonzero(correlations, axis=1))
        for rng in generators(draws):
            views, clusters, best = designs.planted_mixture(rng, correlations)
            model, inliers = mvdist.MixtureCCA().fit(views), clusters >= 0
            found = np.bincount(model.component_clusters_, minlength=model.n_clusters_)
            guesses = {"MixtureCCA": model.predict(views), "true model": best}
            if (size := len(wanted)) > 1:
                # One more for the outliers.
                gaussian = GaussianMixture(size + 1, n_init=5, random_state=0)
                guesses["GaussianMixture"] = gaussian.fit_predict(np.hstack(views))
                guesses["CCAClustering"] = mvdist.CCAClustering(size).fit_predict(views)
            results.append(
                {
                    "clusters right": model.n_clusters_ == size,
                    "components right": sorted(found) == wanted,
                    "outliers found": np.mean(guesses["MixtureCCA"][~inliers] == -1),
                }
                | {
                    method: adjusted_rand_score(clusters[inliers], labels[inliers])
                    for method, labels in guesses.items()
                    if size > 1
                }
            )
        yield {"design": name, **pd.DataFrame(results).mean()}


def real_sets():
    data, wine = Path(os.environ["MVDIST_SHARED"], "data"), load_wine()
    yield "wine", np.split(wine.data, [6], axis=1), wine.target
    digits = [np.loadtxt(data / f"mfeat/mfeat-{name}") for name in ("fou", "kar")]
    yield "mfeat", digits, np.arange(2000) // 200
    pages = np.load(data / "wikipedia/wikipedia.npz")
    yield "wikipedia", [pages["image_train"], pages["text_train"][:, 1:]], pages["y_train"]


def real():
    for name, views, classes in real_sets():
        halves = np.array_split(np.random.default_rng(0).permutation(len(classes)), 2)
        views = [
            PCA(10, svd_solver="full").fit(view[halves[0]]).transform(view)
            if view.shape[1] > 10
            else view
            for view in views
        ]
        training, test = ([view[rows] for view in views] for rows in halves)
        started = time.process_time()
        model = mvdist.MixtureCCA().fit(training)
        seconds, rows = time.process_time() - started, np.hstack(training)
        gaussian = GaussianMixture(len(set(classes)), n_init=5, random_state=0).fit(rows)
        clustering = mvdist.CCAClustering(len(set(classes))).fit(training)
        single = mvdist.MixtureCCA(1).fit(training).score_samples(test).mean()
        yield {
            "set": name,
            "clusters": model.n_clusters_,
            "CPU seconds": seconds,
            "gain": model.score_samples(test).mean() - single,
            "Gaussian gain": gaussian.score(np.hstack(test)) - single,
        } | {
            method: adjusted_rand_score(classes[halves[1]], labels)
            for method, labels in [
                ("MixtureCCA", model.predict(test)),
                ("GaussianMixture", gaussian.predict(np.hstack(test))),
                ("CCAClustering", clustering.predict(test)),
            ]
        }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (outliers, counts, planted, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--draws", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = parts[options.part](*[options.draws] if options.draws else [])
    print(pd.DataFrame(table).round(2).to_string(index=False))

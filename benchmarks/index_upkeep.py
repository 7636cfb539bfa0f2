"""Whether the first version's index still serves after 30 retrains, on real sentence embeddings.

    MVDIST_SHARED=FOLDER python benchmarks/index_upkeep.py [--first 3000] [--encoder multi_de]

The index holds 7,000 `minilm_en` vectors from version 1, and 1,000 queries that no version has seen
come from the other encoder. Each line gives their recall@1 beside what the run itself reported.
Last, a candidate with two components faces the gate.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

import mvdist

N_TRAINING, N_INDEXED, N_QUERIES = 9000, 7000, 1000


def recall(queries, index):
    """The queries' partners are the last rows of the index. All have the same length."""
    return np.mean((queries @ index.T).argmax(axis=1) == np.arange(len(index))[-len(queries) :])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=3000, help="rows of the first version")
    parser.add_argument("--encoder", default="multi_de", choices=["multi_de", "e5_en"])
    parser.add_argument("--bits", type=int, help="use CrossModalHashing in place of RidgeCCA")
    parser.add_argument("--retrains", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data = np.load(Path(os.environ["MVDIST_SHARED"]) / "data/embeddings/embeddings.npz")
    order = np.random.default_rng(options.seed).permutation(len(data["minilm_en"]))
    new, old = data[options.encoder][order], data["minilm_en"][order]
    estimator = mvdist.CrossModalHashing(options.bits) if options.bits else mvdist.RidgeCCA(128)

    def vectors(model, space=None):
        scores = model.transform({"new": new[-N_QUERIES:], "old": old[-N_INDEXED:]})
        return [(space or model.fitted_.search_space).vectors(*item) for item in scores.items()]

    ends = np.linspace(options.first, N_TRAINING, options.retrains + 1).astype(int)
    print("version  outcome   own  first index  not turned | reported: own  index  embed again")
    with tempfile.TemporaryDirectory() as folder:
        corpus, registry, index = f"{folder}/corpus", f"{folder}/models", None
        for start, end in zip([0, *ends], ends, strict=False):
            mvdist.ingest(corpus, {"new": new[start:end], "old": old[start:end]})
            run = mvdist.retrain(estimator, corpus, registry)
            model = mvdist.load_model(registry)
            queries, own_index = vectors(model)
            index = own_index if index is None else index
            unturned = (
                queries if options.bits else vectors(model, model.fitted_.weighted_space())[0]
            )
            reported = run.record.get("index", {})
            print(
                f"{run.candidate:7} {run.outcome:>8} {recall(queries, own_index):6.1%} "
                f"{recall(queries, index):11.1%} {recall(unturned, index):11.1%} | "
                f"{reported.get('own_recall', np.nan):13.1%} {reported.get('recall', np.nan):6.1%} "
                f"{'yes' if run.embed_again else 'no':>12}",
                flush=True,
            )
        narrow = mvdist.retrain(mvdist.RidgeCCA(2), corpus, registry)
        print(narrow.headline, *narrow.details(), sep="\n")


if __name__ == "__main__":
    main()

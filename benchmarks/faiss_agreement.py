"""Whether FAISS, filled from the Parquet of `write_vectors`, answers as `match` does.

    MVDIST_SHARED=FOLDER python benchmarks/faiss_agreement.py

It needs faiss-cpu. 1,000 German queries seek their ten nearest of 7,000 English rows.
"""

import os
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pandas as pd

import mvdist

K = 10
INDEXES = {
    "cosine": faiss.IndexFlatIP,
    "euclidean": faiss.IndexFlatL2,
    "hamming": lambda n_bytes: faiss.IndexBinaryFlat(8 * n_bytes),
}

if __name__ == "__main__":
    data = np.load(Path(os.environ["MVDIST_SHARED"]) / "data/embeddings/embeddings.npz")
    german, english = data["multi_de"], data["minilm_en"]
    queries, gallery = {"de": german[11_000:]}, {"en": english[5000:]}
    for model in (mvdist.RidgeCCA(128), mvdist.RidgeCCA(4), mvdist.CrossModalHashing(64)):
        model.fit({"de": german[:5000], "en": english[:5000]})
        with tempfile.TemporaryDirectory() as folder:
            metric = model.write_vectors(gallery, f"{folder}/vectors.parquet")["metric"]
            vectors = np.stack(pd.read_parquet(f"{folder}/vectors.parquet")["en"])
        index = INDEXES[metric](vectors.shape[1])
        index.add(vectors)
        values, rows = index.search(model.embed(queries)["de"], K)
        table = mvdist.match(model, queries, gallery=gallery, k=K)
        n_same = (rows == table["match"].to_numpy().reshape(-1, K)).all(axis=1).sum()
        gap = np.abs(np.abs(values.ravel()) - table["similarity"].abs()).max()
        print(f"{model}, {metric}: {n_same:,} queries agree in order; values within {gap:.1g}")

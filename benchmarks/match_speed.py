"""`match` beside FAISS's exact index, and against brute force in float64.

    python benchmarks/match_speed.py --peer-python PYTHON [--rows 1000000] [--queries 10000]

PYTHON is an interpreter that has faiss-cpu. mvdist reads a stored corpus and scores its rows in the
time shown. FAISS is given the finished vectors in memory, and only its search is timed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, report, run, side_by_side, use_own_blas_kernels

WIDTH, K, CHECKED = 64, 10, 200


def prepare(folder, n_rows, n_queries):
    import mvdist

    rng = np.random.default_rng(0)
    noise = np.linspace(0.3, 2, WIDTH, dtype="f4")
    texts = rng.standard_normal((n_rows, WIDTH), "f4")
    images = texts[:n_queries] + noise * rng.standard_normal((n_queries, WIDTH), "f4")
    model = mvdist.CCA(WIDTH).fit({"image": images, "text": texts[:n_queries]})
    model.save(folder / "model")
    mvdist.ingest(folder / "gallery", {"text": texts})
    np.save(folder / "images.npy", images)
    arrays, vectors = mvdist.export_linear(model), {}
    for view, rows in (("image", images), ("text", texts)):
        vectors[view] = (rows - arrays[f"{view}_mean"]) @ arrays[f"{view}_matrix"]
        vectors[view] /= np.linalg.norm(vectors[view], axis=1, keepdims=True)
        np.save(folder / f"{view}-vectors.npy", vectors[view].astype("f4"))
    best = [
        np.argsort(-(vectors["text"] @ query))[:K].copy() for query in vectors["image"][:CHECKED]
    ]
    np.save(folder / "brute-force.npy", best)


def with_mvdist(folder):
    import mvdist

    model, gallery = mvdist.load_model(folder / "model"), mvdist.open_corpus(folder / "gallery")
    queries, match = {"image": np.load(folder / "images.npy")}, mvdist.match
    report(lambda: match(model, queries, gallery=gallery, k=K)["match"].tolist())


def with_faiss(folder):
    import faiss

    index, queries = faiss.IndexFlatIP(WIDTH), np.load(folder / "image-vectors.npy")
    index.add(np.load(folder / "text-vectors.npy"))
    report(lambda: index.search(queries, K)[1].ravel().tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.step:
        name, folder = asked.step[0], Path(asked.step[1])
        if name == "prepare":
            return report(lambda: prepare(folder, asked.rows, asked.queries))
        return {"mvdist": with_mvdist, "FAISS": with_faiss}[name](folder)
    with tempfile.TemporaryDirectory() as scratch:
        run([sys.executable, *sys.argv, "--step", "prepare", scratch])
        pythons = {"FAISS": asked.peer_python, "mvdist": sys.executable}
        commands = {
            name: [python, __file__, "--step", name, scratch] for name, python in pythons.items()
        }
        results = side_by_side(commands, asked.rounds)
        expected = np.load(Path(scratch, "brute-force.npy"))
    print_table(results, "FAISS")
    found = {name: np.reshape(result.answer, (-1, K)) for name, result in results.items()}
    exact = (found["mvdist"][:CHECKED] == expected).all(axis=1)
    print(f"\n{exact.sum()} of {CHECKED} queries have brute force's matches, in order")
    same = (found["mvdist"] == found["FAISS"]).all(axis=1)
    return print(f"{same.sum():,} of {len(same):,} have FAISS's, which are in float32")


if __name__ == "__main__":
    use_own_blas_kernels()
    main()

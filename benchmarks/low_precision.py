"""Whether bfloat16 or int8 products would make a RidgeCCA fit or `match` faster on this processor.

    pip install faiss-cpu onnx onnxruntime py-cpuinfo
    MVDIST_SHARED=FOLDER python benchmarks/low_precision.py [CASE ...]

rates: the products alone, and the rounding. errors: what rounding does to a covariance, beside the
sampling error. fit, match: the whole job, with a prototype from rounded_products.py in place of
mvdist's float32 products. The rows are sentence embeddings of English and German captions. Where
more are needed, each is a weighted sum of two. Times are processor time on one thread.
"""

import argparse
import statistics
import time
from functools import partial
from unittest.mock import patch

import cpuinfo
import faiss
import numkong
import numpy as np
import rounded_products as rounded
from harness import print_machine, use_own_blas_kernels
from hidden_pairs import data_folder
from threadpoolctl import threadpool_limits

import mvdist
from mvdist.compute.gram import gram
from mvdist.compute.neighbours import ProductSearch

INSTRUCTIONS = (
    *("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16"),
    *("asimddp", "i8mm", "bf16"),
)
SLICE_ROWS, K = 8192, 10


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    show(*cells)
    show(*["---"] * len(cells))


def embeddings(n_rows=None):
    """The 12,000 real pairs, or so many mixtures of two of them."""
    file = np.load(data_folder() / "embeddings/embeddings.npz")
    views = {"en": file["minilm_en"].astype("f4"), "de": file["multi_de"].astype("f4")}
    if n_rows is None:
        return views
    first, second = np.random.default_rng(0).integers(len(views["en"]), size=(2, n_rows))
    mixtures = {view: rows[first] for view, rows in views.items()}
    for view, rows in views.items():
        for some in np.array_split(np.arange(n_rows), 100):
            mixtures[view][some] += np.float32(0.7) * rows[second[some]]
    return mixtures


def centred_slice():
    matrix = np.hstack(list(embeddings().values()))[:SLICE_ROWS]
    matrix = matrix[:, matrix.std(axis=0) > 1e-6]
    return np.ascontiguousarray(matrix - matrix.mean(axis=0))


def in_turns(jobs, rounds):
    """Each job's median time and last result."""
    times, results = {name: [] for name in jobs}, {}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.process_time()
            results[name] = job()
            times[name].append(time.process_time() - start)
    return {name: statistics.median(times[name]) for name in jobs}, results


def rates(asked):
    matrix = centred_slice()
    queries, rows = matrix[:256, :256].copy(), matrix[:2048, :256].copy()
    left, right = (rounded.to_int8(part * (63 / np.abs(rows).max())) for part in (queries, rows))
    halves = [numkong.astype(part, "bfloat16") for part in (queries, rows)]
    searches = {
        "float32, OpenBLAS": partial(np.matmul, queries, rows.T.copy()),
        "bfloat16, numkong": partial(numkong.dots_packed, halves[0], numkong.dots_pack(halves[1])),
        "int8, numkong": partial(numkong.dots_packed, left, numkong.dots_pack(right)),
        "7 bits, ONNX Runtime": partial(
            rounded.byte_product, rounded.unsigned(left), right.T.copy()
        ),
    }
    grams, roundings = {"float32, OpenBLAS": partial(gram, matrix)}, {}
    for kind, (to_columns, triangle) in rounded.GRAMS.items():
        roundings[kind] = partial(to_columns, matrix)
        grams[kind] = partial(triangle, to_columns(matrix)[0])
    search_times, _ = in_turns(searches, 20 * asked.rounds)
    gram_times, rounding_times = (
        in_turns(jobs, 3 * asked.rounds)[0] for jobs in (grams, roundings)
    )
    header("Numbers", "Search, Gop/s", "Covariance, Gop/s", "Its product, ms", "Its rounding, ms")
    for kind, seconds in gram_times.items():
        show(
            kind,
            f"{2 * queries.size * len(rows) / search_times[kind] / 1e9:.0f}",
            f"{matrix.size * matrix.shape[1] / seconds / 1e9:.0f}",
            f"{1e3 * seconds:.0f}",
            f"{1e3 * rounding_times.get(kind, 0):.0f}",
        )


def errors(_):
    """Errors in correlations, times the root of the rows: sampling gives about 1."""
    matrix = centred_slice()
    exact = gram(matrix.astype(np.float64))
    variances, axes = np.linalg.eigh(exact)
    bases = [np.diag(np.diag(exact) ** -0.5), (axes / np.sqrt(np.abs(variances)))[:, ::-1]]
    bases = [bases[0], bases[1][:, :256], bases[1][:, :700]]
    header("Numbers", "Columns", "First 256 principal axes", "First 700")
    products = {"float32, OpenBLAS": gram(matrix)}
    products |= {kind: rounded.rounded_gram(kind, matrix) for kind in rounded.GRAMS}
    for kind, found in products.items():
        squares = (np.mean((basis.T @ (found - exact) @ basis) ** 2) for basis in bases)
        show(kind, *(f"{np.sqrt(len(matrix) * square):.2g}" for square in squares))


def fit(asked):
    views = embeddings(asked.rows)
    matrix = np.hstack([rows[:SLICE_ROWS] for rows in views.values()])

    # The first fit imports what it needs.
    mvdist.RidgeCCA(64).fit(embeddings())

    def bare_products():
        for start in range(0, asked.rows, SLICE_ROWS):
            gram(matrix[: asked.rows - start])

    def fit_with(product):
        with patch("mvdist.compute.products.gram", product):
            return mvdist.RidgeCCA(64).fit(views).correlations_

    jobs = {"float32, as mvdist is": partial(fit_with, gram), "Bare products": bare_products}
    jobs |= {kind: partial(fit_with, partial(rounded.rounded_gram, kind)) for kind in rounded.GRAMS}
    times, results = in_turns(jobs, asked.rounds)
    usual = next(iter(jobs))
    header(f"RidgeCCA(64), {asked.rows:,} rows", "CPU s", "Times mvdist", "Correlations move by")
    for name, found in results.items():
        moved = "" if found is None else f"{np.abs(found - results[usual]).max():.0e}"
        show(name, f"{times[name]:.2f}", f"{times[name] / times[usual]:.2f}", moved)


def match(asked):
    views = embeddings(asked.rows + asked.queries)
    queries, gallery = {"en": views["en"][asked.rows :].copy()}, {"de": views["de"][: asked.rows]}
    del views
    header("Components", "Search", "CPU s", "Times mvdist", "Queries with mvdist's matches")
    for width in (64, 256):
        model = mvdist.RidgeCCA(width).fit(embeddings())
        index = faiss.IndexFlatIP(width)
        index.add(model.embed(gallery)["de"].astype("f4"))
        vectors = model.embed(queries)["en"].astype("f4")

        def match_with(search, model=model):
            with patch("mvdist.retrieval.matching.ProductSearch", search):
                found = mvdist.match(model, queries, gallery=gallery, k=K)
            return found["match"].to_numpy().reshape(-1, K)

        mvdist.match(model, queries, gallery={"de": gallery["de"][:K]}, k=K)
        jobs = {
            "float32, as mvdist is": partial(match_with, ProductSearch),
            "7 bits, ranked again": partial(match_with, rounded.ByteSearch),
            "FAISS": lambda index=index, vectors=vectors: index.search(vectors, K)[1],
        }
        times, results = in_turns(jobs, asked.rounds)
        usual = next(iter(jobs))
        for name, found in results.items():
            same = (np.sort(found) == np.sort(results[usual])).all(axis=1).mean()
            ratio = times[name] / times[usual]
            show(width, name, f"{times[name]:.2f}", f"{ratio:.2f}", f"{same:.2%}")


def main():
    cases = {"rates": rates, "errors": errors, "fit": fit, "match": match}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--queries", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    asked, processor = parser.parse_args(), cpuinfo.get_cpu_info()
    print_machine()
    for words, has in (("has", True), ("lacks", False)):
        names = [name for name in INSTRUCTIONS if (name in processor["flags"]) == has]
        print(f"{processor['brand_raw']} {words}: {', '.join(names)}")
    with threadpool_limits(1):
        for case in asked.cases or cases:
            cases[case](asked)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()

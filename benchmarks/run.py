"""Run the benchmarks one after another, and keep what each prints.

    MVDIST_SHARED=FOLDER python benchmarks/run.py OUT [--only NAME ...]

It installs the other tools into OUT/peers. All of them take some hours on two cores.
"""

import argparse
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

from harness import use_own_blas_kernels

HERE = Path(__file__).parent
PEERS = ("cca-zoo==4.0.1", "xeofs", "statsmodels", "dask[array]", "zarr", "faiss-cpu")
# Each script, and the arguments of each of its runs. PEER stands for the peers' interpreter, and
# DATA for the folder of real data.
RUNS = {
    "cca_speed": ["", "--kinds embeddings --workers"],
    "cca_peers": [
        "--peer-python PEER",
        "--peer-python PEER --only cca-zoo 'cca-zoo in memory' --rows 524288",
    ],
    "main_job": [""],
    "small_jobs": ["--peer-python PEER"],
    "kernel_speed": ["--peer-python PEER"],
    "mnist_halves": ["--landmarks 1000 4000 16000"],
    "auto_components": [""],
    "preprocess_quality": ["real", "nulls"],
    "latent_models": ["outliers", "counts", "planted", "real"],
    "clustering": ["accuracy DATA", "size"],
    "group_factors": [""],
    "tensor_and_local": ["planted", "digits", "objects --draws 1", "local", "nulls --draws 20"],
    "billion_rows": [""],
    "separate_hosts": [""],
    "cost_model": [""],
    "ingest_speed": [""],
    "inspection_cost": [""],
    "index_upkeep": [""],
    "hash_codes": [""],
    "append_growth": [""],
    "retrain_speed": [""],
    "retrain_gate": [""],
    "retrain_growth": ["--every 24"],
    "soak": [""],
    "source_growth": [""],
    "wide_views": [""],
    "route_borders": [""],
    "family_speed": ["--peer-python PEER"],
    "encoder_upgrade": ["adapter", "shared --pairs 25 100 300 1000", "refusals --seeds 0"],
    "semi_paired_accuracy": ["table", "curves"],
    "semi_paired_correlation": [""],
    "semi_paired_cost": [""],
    "semi_paired_speed": ["--rounds 1"],
    "match_speed": ["--peer-python PEER"],
    "retrieval_quality": [""],
    "report_speed": [""],
    "inference_calibration": ["designs", "methods --sets 100", "coverage --sets 50"],
    "view_disagreement": ["gaussians", "digits DATA"],
    "selection_calibration": [
        "DATA outcomes --draws 50",
        "DATA columns --draws 20",
        "DATA rules --draws 2",
    ],
    "co_training": ["DATA"],
    "kernel_choices": [""],
    "kernel_classifier_accuracy": [""],
    "kernel_classifier_speed": [""],
    "image_accuracy": [""],
    "image_filters": [""],
    "image_encoding": ["speed", "mnist"],
}


def main() -> None:
    use_own_blas_kernels()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS), metavar="NAME")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    peer = options.out / "peers" / "bin" / "python"
    if any("PEER" in argument for name in options.only for argument in RUNS[name]):
        venv.create(peer.parents[1], with_pip=True)
        subprocess.run([peer, "-m", "pip", "install", "-q", *PEERS], check=True)
    places = {"PEER": peer, "DATA": Path(os.environ.get("MVDIST_SHARED", ""), "data")}
    failed = []
    for name in options.only:
        print(name, flush=True)
        with open(options.out / f"{name}.md", "w") as output:
            for arguments in RUNS[name]:
                words = [places.get(word, word) for word in shlex.split(arguments)]
                command = [sys.executable, HERE / f"{name}.py", *words]
                failed += [name] * bool(subprocess.run(command, stdout=output).returncode)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

"""Binary codes beside the real scores that they are made from.

    MVDIST_SHARED=FOLDER python benchmarks/hash_codes.py

Wikipedia gives the mean average precision on its test rows, as a mean of five seeds. The sentence
embeddings give the recall@1 of 1,000 German queries among 7,000 English rows, from 5,000 pairs.
"""

import os
from pathlib import Path

import numpy as np

import mvdist

DATA = Path(os.environ["MVDIST_SHARED"]) / "data"


def wikipedia(n_bits, similarity):
    data, precisions = np.load(DATA / "wikipedia/wikipedia.npz"), []
    for seed in range(5):
        model = mvdist.CrossModalHashing(n_bits, random_state=seed)
        model.fit([data["image_train"], data["text_train"]])
        test = [data["image_test"], data["text_test"]]
        table = mvdist.evaluate(model, test, data["y_test"], similarity=similarity).retrieval
        precisions.append(table.query("measure == 'mAP'")["value"])
    return np.mean(precisions, axis=0)


def sentences(n_bits, similarity):
    data = np.load(DATA / "embeddings/embeddings.npz")
    order = np.random.default_rng(0).permutation(12_000)
    german, english = data["multi_de"][order], data["minilm_en"][order]
    model = mvdist.CrossModalHashing(n_bits).fit([german[:5000], english[:5000]])
    best = mvdist.match(model, [german[11_000:], english[5000:]], k=1, similarity=similarity)
    return np.mean(best["match"] == best["id"] + 6000)


if __name__ == "__main__":
    print("| Code | Image to text | Text to image | German to English |\n|---|---|---|---|")
    rows = {"Real scores": (64, "weighted")} | {f"{n} bits": (n, "auto") for n in (16, 64, 256)}
    for name, settings in rows.items():
        to_text, to_image = wikipedia(*settings)
        print(
            f"| {name} | {to_text:.3f} | {to_image:.3f} | {sentences(*settings):.1%} |", flush=True
        )

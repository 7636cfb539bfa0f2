"""From Parquet files of embeddings, with ids missing on either side, to matches.

    python examples/match_embeddings.py FOLDER

It makes synthetic `images.parquet` and `texts.parquet` in FOLDER unless they are there. Each has
the columns `item` and `embedding`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mvdist


def make_files(folder: Path) -> None:
    """3,000 items. For the last 200, the text is filed under an id that no image has."""
    rng = np.random.default_rng(0)
    meanings, numbers = rng.normal(size=(3000, 16)), np.arange(3000)
    for name, width, stray in (("images", 48, "item"), ("texts", 32, "caption")):
        vectors = meanings @ rng.normal(size=(16, width)) + 2 * rng.normal(size=(3000, width))
        ids = [f"{'item' if number < 2800 else stray}-{number}" for number in numbers]
        table = pd.DataFrame({"item": ids, "embedding": list(np.float32(vectors))})
        table.sample(frac=1, random_state=width).to_parquet(folder / f"{name}.parquet", index=False)


folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
files = {"image": folder / "images.parquet", "text": folder / "texts.parquet"}
if not any(file.exists() for file in files.values()):
    make_files(folder)

corpus = mvdist.ingest(folder / "corpus.zarr", files, id="item")
model = mvdist.RidgeCCA(n_components=16).fit(mvdist.training_rows(corpus))
print(mvdist.evaluate(model, mvdist.held_out_rows(corpus)).retrieval)

# Each image that has no text gets the three likeliest of the texts that have no image.
mvdist.match(model, corpus, "image", "text", k=3, unpaired=True, out=folder / "partners.parquet")
print(pd.read_parquet(folder / "partners.parquet").head(6))

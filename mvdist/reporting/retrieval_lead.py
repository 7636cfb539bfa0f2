"""When a report leads with retrieval, and the sentence that it then opens with."""

import re

import pandas as pd

from mvdist.data.base import ViewSpec
from mvdist.model.embedding import Embedding

# Encoders give at least this many columns. Fewer can be read one by one, even without names.
_NARROWEST_EMBEDDING = 64
# Among fewer rows a recall says little, and the rows are more likely a study than an index.
_SMALLEST_GALLERY = 100


def retrieval_headline(embedding: Embedding, retrieval: pd.DataFrame | None) -> str | None:
    """Return a sentence on the recall in `evaluate`'s table, if the views are embeddings."""
    if retrieval is None or not all(_is_embedding(embedding.views[v]) for v in embedding.maps):
        return None
    recalls = retrieval[retrieval["measure"] == "recall@1"]
    if target := embedding.search_space.target:
        recalls = recalls[recalls["target"] == target]
    if recalls.empty or recalls["gallery"].max() < _SMALLEST_GALLERY:
        return None
    share = _span(recalls["value"], "{:.1%}")
    among = _span(recalls["gallery"], "{:,}")
    return f"A held-out row finds its partner first, among {among} rows, {share} of the time."


def _is_embedding(view: ViewSpec) -> bool:
    """Names such as emb_0 and emb_1 say no more than none."""
    stems = {re.sub(r"\d+", "", name) for name in view.column_names}
    return view.width >= _NARROWEST_EMBEDDING and not view.sparse and len(stems) == 1


def _span(values: pd.Series, form: str) -> str:
    """Return the lowest and highest of the directions' values, or one if they read the same."""
    return " to ".join(dict.fromkeys(map(form.format, (values.min(), values.max()))))

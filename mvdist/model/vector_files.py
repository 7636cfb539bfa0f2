"""The vectors of `embed`, in the container that the rows came in or as Parquet."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.search_space import SearchSpace
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.model.tables import Table
from mvdist.storage.location import Location
from mvdist.storage.serialiser import Packed


def vectors_like(space: SearchSpace, view: str, scores: Any) -> Any:
    """Return the vectors of a view's scores: an array, DataFrame or Dask array, as they are."""
    if isinstance(scores, pd.DataFrame):
        return pd.DataFrame(space.embed(view, scores.to_numpy()), index=scores.index)
    if isinstance(scores, np.ndarray):
        return space.embed(view, scores)
    no_rows = space.embed(view, np.empty((0, scores.shape[1])))
    chunks = scores.chunks[0], no_rows.shape[1]
    return scores.map_blocks(partial(space.embed, view), chunks=chunks, meta=no_rows)


def space_for_vectors(embedding: Embedding) -> SearchSpace:
    """Return the model's search space, or raise if it has no components."""
    if not embedding.n_components:
        raise InputError("the model has no components: it found nothing that the views share")
    return embedding.search_space


def write_vectors(corpus: Corpus, embedding: Embedding, target: Location) -> dict[str, str]:
    """Write `id` and a list column for each view, and return the metadata written with them."""
    space, scorer = space_for_vectors(embedding), embedding.scorer(corpus)
    if "id" in scorer.maps:
        raise InputError("a view called 'id' would clash with the column of ids; rename it")
    version = embedding.provenance.get("registry_version")
    metadata = {
        "metric": space.metric,
        "model_version": str(version or Packed((embedding.maps, space)).fingerprint()),
    }
    of_block = partial(_vector_table, scorer, space, metadata)
    Table(corpus, scorer.views, of_block, "vectors", "Embedding", has_lists=True).write(target)
    return metadata


def _vector_table(
    scorer: Scorer, space: SearchSpace, metadata: dict[str, str], block: Block
) -> Any:
    import pyarrow as pa

    scored = scorer.scored(block)
    columns = {"id": pa.array(block.ids, pa.string() if block.ids.dtype == object else None)}
    for view, present in scored.present.items():
        vectors = space.embed(view, scored.values[view][present])
        offsets = np.append(0, np.cumsum(present)) * vectors.shape[1]
        columns[view] = pa.ListArray.from_arrays(offsets, vectors.ravel(), mask=pa.array(~present))
    return pa.table(columns, metadata=metadata)

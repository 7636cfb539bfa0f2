"""Ids and scores as Zarr, Parquet or CSV."""

from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.names import check_storable_names
from mvdist.engine.lazy import Output, store_rows
from mvdist.errors import ClusterError, InputError
from mvdist.model.scores import Scorer
from mvdist.model.tables import UNSHARED, Table
from mvdist.storage.location import Location
from mvdist.storage.ownership import marker

_ZARR_CHUNK_BYTES = 16 * 2**20


def write_scores(corpus: Corpus, scorer: Scorer, target: Location, overwrite: bool) -> None:
    score_table(corpus, scorer).write(target, overwrite, zarr=partial(_write_zarr, corpus, scorer))


def score_table(corpus: Corpus, scorer: Scorer) -> Table:
    if not scorer.n_components:
        raise InputError("the model has no components, so there are no scores to write")
    return Table(corpus, scorer.views, partial(_table, scorer), "scores", "Scoring")


def _table(scorer: Scorer, block: Block) -> pd.DataFrame:
    scores = np.hstack([scorer.scores(view, block) for view in scorer.maps])
    names = [f"{view}_{index}" for view in scorer.maps for index in range(scorer.n_components)]
    return pd.concat([pd.DataFrame({"id": block.ids}), pd.DataFrame(scores, columns=names)], axis=1)


def _write_zarr(corpus: Corpus, scorer: Scorer, draft: Location) -> None:
    import zarr
    from zarr.codecs import Crc32cCodec

    check_storable_names(scorer.maps)
    group = zarr.create_group(draft.url, zarr_format=3, attributes=marker("scores"))
    height = max(1, min(corpus.n_rows, _ZARR_CHUNK_BYTES // (8 * scorer.n_components)))
    create = partial(
        group.create_array,
        compressors=[Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    ids_dtype = str if corpus.text_ids else np.int64
    ids = create("ids", shape=(corpus.n_rows,), chunks=(height,), dtype=ids_dtype)
    outputs = [Output([], attrgetter("ids"), ids)]
    for view in scorer.maps:
        width = scorer.n_components
        array = create(
            view,
            shape=(corpus.n_rows, width),
            chunks=(height, width),
            dtype="f8",
            fill_value=np.nan,
        )
        outputs.append(Output(*scorer.of_view(view), array))
    store_rows(corpus, outputs, "Scoring")
    if any(output.array.nchunks_initialized != output.array.nchunks for output in outputs):
        raise ClusterError(UNSHARED)

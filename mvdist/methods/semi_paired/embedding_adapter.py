"""Map new encoders' vectors into the space of an index that stays as it is."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.inputs import Views
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Projection, Rescale
from mvdist.features.search_space import SearchSpace
from mvdist.linalg.moments import Moments, total
from mvdist.methods.semi_paired.alignment.adapter_choice import METHODS, ChosenMap, MapChooser
from mvdist.methods.semi_paired.alignment.adapter_pass import AdapterPass
from mvdist.model.display import view_settings
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import one_of, seed_of
from mvdist.model.preprocess import Preprocess
from mvdist.model.review.held_out import HeldOut
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.model.unpaired import stacked_if_unequal


class _Settings(NamedTuple):
    target: str
    method: str | None
    seed: int


class EmbeddingAdapter(SharedSpace):
    """Maps each other view into the target view's own space, and leaves the target as it is.

    Queries from a new encoder can then search an index that the target's encoder made. Each source
    gets one matrix and offset: of the orthogonal, ridge, whitened and self-learned maps, the one
    with which held-out pairs best find their partners by cosine. Self-learning matches the unpaired
    rows, and so needs few pairs. With fewer than ten, independent starts must agree. A map that
    neither test supports is refused with an `InputError`.

    It takes one pass, for the pairs' covariances and for samples of up to 5,000 rows. Arrays of
    different lengths count as having no pairs. docs/guide/adapters.md describes the methods.

    Parameters
    ----------
    target : str, optional
        The name of the view whose space is kept. By default it is the last view.
    method : {"auto", "orthogonal", "ridge", "whitened", "self-learned"}
        The kind of map. "auto" compares them all.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "unit_length". See docs/guide/preprocessing.md.
    random_state : int
        Seeds the samples, the folds and the starts.

    Attributes
    ----------
    target_ : str
        The view whose space is kept.
    method_ : dict
        For each source view, the kind of map that was chosen.
    cv_recall_ : dict
        For each source view, how often held-out pairs found their partner first. It is NaN with
        fewer than ten pairs. `n_held_out_` and `n_gallery_` count the queries and the rows ranked.
    agreement_ : dict
        For each source view with fewer than ten pairs, how well independent starts agreed, up to 1.
    comparison_ : DataFrame
        Each source's candidates, with their held-out recall and mean cosine to the partners.
    weights_ : dict of arrays (columns, the target's columns)
        Each view's matrix. `mvdist.export_linear` gives it together with its offset.
    correlations_ : array (the target's columns,)
        Between the mapped and the true columns on the training pairs; NaN without pairs.
    n_rows_, n_pairs_ : int
        How many rows have a view, and how many of them have two or more.

    Notes
    -----
    Self-learning is mvdist's own method, and reproduces no one paper. It alternates a Procrustes
    rotation with a soft matching of the unpaired rows, by entropic optimal transport.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 8))
    >>> new = old @ np.linalg.qr(rng.normal(size=(8, 8)))[0] + 5
    >>> adapter = EmbeddingAdapter(target="old").fit({"new": new, "old": old})
    >>> adapter.method_, adapter.cv_recall_
    ({'new': 'orthogonal'}, {'new': 1.0})
    >>> np.allclose(adapter.transform({"new": new})["new"], old)
    True
    """

    tags = Tags(partial_rows=True, needs_pairs=False)

    def __init__(
        self,
        target: str | None = None,
        *,
        method: str = "auto",
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.target = target
        self.method = method
        self.preprocess = preprocess
        self.random_state = random_state

    @property
    def comparison_(self) -> pd.DataFrame:
        """Each source's candidates, with their held-out recall and mean cosine to the partners."""
        return pd.DataFrame(self.fitted_.details["maps_compared"])

    def _tables(self) -> dict[str, Any]:
        maps = self.comparison_
        return {"Views": view_settings(self.fitted_)} | ({"Maps": maps} if len(maps) else {})

    def _training_corpus(
        self, views: Views, y: Any, groups: Any, known: Mapping[str, ViewSpec]
    ) -> Corpus:
        return super()._training_corpus(stacked_if_unequal(views), y, groups, known)

    def _settings(self, passes: PassRunner) -> _Settings:
        target = list(passes.views)[-1] if self.target is None else self.target
        if not (isinstance(target, str) and target in passes.views):
            raise InputError(
                f"target must name one of the views {listing(passes.views)}, got {target!r}"
            )
        method = one_of("auto", *METHODS)("method", self.method)
        settings = _Settings(target, method, seed_of(self.random_state))
        require_local_memory(AdapterPass(passes.widths, target, settings.seed).bytes_needed)
        return settings

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        target, method, seed = settings
        n_rows, n_pairs, links = AdapterPass(passes.widths, target, seed).run(passes)
        chosen = {
            source: MapChooser((source, target), sample, by_fold, method, seed).choose()
            for source, (sample, by_fold) in links.items()
        }
        width = passes.widths[target]
        zeros, ones = np.zeros(width), np.ones(width)
        maps = {target: Chain((Projection(zeros, np.eye(width)),))}
        for source, choice in chosen.items():
            projection = Projection(choice.map.mean, choice.map.matrix)
            maps[source] = Chain((projection, Rescale(-choice.map.offset, ones)))
        pairs = {source: total(link.by_fold) for source, link in links.items()}
        return Embedding(
            n_rows=n_rows,
            maps={view: maps[view] for view in passes.views},
            correlations=_correlations(chosen, pairs, width),
            # The components are the target's columns, and none counts for more than another.
            objective=ones,
            chosen_space=SearchSpace("cosine", dict.fromkeys(passes.views, ones), target=target),
            details={"target": target, "n_pairs": n_pairs, **_details(chosen)},
        )


def _correlations(
    chosen: Mapping[str, ChosenMap], pairs: Mapping[str, Moments], width: int
) -> Array:
    by_source = [
        pairs[source]
        .covariance(choice.map.matrix.shape)
        .correlations([choice.map.matrix, np.eye(width)])
        for source, choice in chosen.items()
        if choice.n_held_out
    ]
    return np.mean(by_source, axis=0) if by_source else np.full(width, np.nan)


def _details(chosen: Mapping[str, ChosenMap]) -> dict[str, Any]:
    details: dict[str, Any] = {
        name: {source: getattr(choice, name) for source, choice in chosen.items()}
        for name in ("method", "cv_recall", "n_held_out", "n_gallery", "agreement")
    }
    compared = [{"view": source, **row} for source in chosen for row in chosen[source].candidates]
    evidence = " ".join(_evidence(source, choice) for source, choice in chosen.items())
    return details | {"maps_compared": compared, "held_out": HeldOut(evidence)}


def _evidence(source: str, choice: ChosenMap) -> str:
    subject = f"View {source!r} has the {choice.method} map"
    if not choice.n_held_out:
        return (
            f"{subject}, on which independent starts agree by {choice.agreement:.2f}. It has too "
            "few pairs to measure its recall."
        )
    return (
        f"{subject}: {choice.cv_recall:.1%} of {choice.n_held_out:,} held-out pairs find their "
        f"partner first among {choice.n_gallery:,} rows."
    )

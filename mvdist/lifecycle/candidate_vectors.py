"""A candidate's vectors beside the current version's and those that fill the user's index."""

from dataclasses import asdict

from mvdist.arrays import Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.comparison import Comparison
from mvdist.lifecycle.gate.retrieval import PartnerSearch, ScoredSample
from mvdist.lifecycle.index_upkeep import IndexRecall, index_recall, turned_space
from mvdist.lifecycle.index_versions import indexed_version, space_of
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.saved_models import load_model
from mvdist.model.embedding import Embedding
from mvdist.retrieval.similarity import require_components
from mvdist.storage.documents import Document


class CandidateVectors:
    """Scores one sample of `rows` of the `corpus` with each version, to turn and compare them.

    Only the rows that `is_held_out` marks serve as queries.

    Attributes
    ----------
    new : the candidate's scores, and its space as far as it has been turned
    record : entries for the candidate's record
    notes : sentences for the run's report
    """

    def __init__(
        self,
        candidate: Embedding,
        current: CurrentModel,
        corpus: Corpus,
        rows: Block,
        is_held_out: Mask,
    ) -> None:
        self._corpus, self._rows, self._is_held_out = corpus, rows, is_held_out
        self._current = current.version
        self._old = ScoredSample.of(current.model.fitted_, corpus, rows)
        self.new = ScoredSample.of(candidate, corpus, rows)
        self.record: Document = {}
        self.notes: list[str] = []

    def follow_index(self, registry: Registry) -> None:
        """Turn the vectors onto the current version's, and record if they still suit the index."""
        version, indexed = self._indexed(registry)
        # The current version may have been put there by hand, with vectors that the index lacks.
        is_astray = space_of(version) != space_of(self._current)
        if not (is_astray and self._turn_onto(version, indexed)):
            self._turn_onto(self._current, self._old)
        if self.record.get("space_of") != space_of(version):
            self.record["index"] = asdict(IndexRecall(version.number, embed_again=True))
        elif self.new.space.rotatable and (search := self._search(indexed)):
            self.record["index"] = asdict(index_recall(self.new, indexed, version.number, search))

    def compare_recall(self, tolerance: float) -> Comparison | None:
        """Compare the candidate's recall with the current version's, and record both.

        Return None for too few pairs.
        """
        if not (search := self._search(self._old)):
            return None
        recall = search.compare(search.hits(self.new), search.hits(self._old), tolerance)
        self.record["retrieval"] = asdict(recall) | {"n_gallery": search.n_gallery}
        return recall

    def _turn_onto(self, version: Version, earlier: ScoredSample) -> bool:
        if space := turned_space(self.new, earlier, self._rows, self._is_held_out):
            self.new, self.record["space_of"] = self.new.with_space(space), space_of(version)
        return space is not None

    def _search(self, other: ScoredSample) -> PartnerSearch | None:
        return PartnerSearch.among(self._rows, self._is_held_out, self.new, other)

    def _indexed(self, registry: Registry) -> tuple[Version, ScoredSample]:
        """Return the version that the index is taken to hold, with its scores."""
        version = indexed_version(registry)
        if not registry.embedded and (first := space_of(version)) != version.number:
            self.notes.append(
                f"Version {first} was pruned, so an index is taken to hold version "
                f"{version.number}. 'mvdist models embedded' names the right one, and keeps it."
            )
        if version.number == self._current.number:
            return version, self._old
        try:
            require_components(model := load_model(registry.root.url, version.number))
            return version, ScoredSample.of(model.fitted_, self._corpus, self._rows)
        except InputError as error:
            self.notes.append(f"An index of version {version.number} was not checked: {error}.")
            return self._current, self._old

"""The best of the semi-paired methods, or ridge CCA if the unpaired rows do not help."""

from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.errors import InputError
from mvdist.methods.semi_paired.accuracy import LabelledRows
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.contest import NONE, Contest
from mvdist.methods.semi_paired.plan import GraphRequest, Plan
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.study import Study
from mvdist.methods.semi_paired.tournament import Tournament
from mvdist.model.parameters import PerView, one_of

_MINUS_ONE = (-1, "-1")


class SemiPairedCCA(SemiPaired):
    """Uses the unpaired rows in whichever way held-out pairs show to help, or not at all.

    It compares `RidgeCCA` on the pairs alone with `I2SCCA`, `NeCA` in both forms, `SemiLRCCA` and
    `SemiCCA`, each with its scale and shrinkage tuned. The best then adds the unpaired rows that
    are each other's nearest as new pairs, round by round, while that helps. Ridge CCA stays unless
    the leader is clearly ahead. All share two passes with exact graphs, and four with anchors.

    Parameters
    ----------
    n_components : how many components to keep
    judge : "correlation" of held-out pairs, or cross-view "accuracy" of the rows' class labels,
        which may prefer a model with lower correlations. No fit sees a label
    unlabelled : -1 if that marks a row without a label, or None if -1 is a class. With "auto",
        judging by accuracy refuses a label of -1
    n_clusters, scale, graph, n_neighbors, n_anchors, random_state : as for `I2SCCA`

    Attributes
    ----------
    method_, rounds_ : the winner, and how many rounds of matching it had
    n_matched_ : how many matches its last round added
    comparison_ : a DataFrame of the candidates and their held-out scores, pairs-only first

    `SemiPaired` lists the others.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        judge: str = "correlation",
        unlabelled: int | str | None = "auto",
        n_clusters: int | str = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.judge = judge
        self.unlabelled = unlabelled
        self.n_clusters = n_clusters
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.random_state = random_state

    @property
    def comparison_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return pd.DataFrame(self.candidates_)

    def _settings(self, corpus: Corpus) -> tuple[Plan, bool]:
        by_label = one_of("correlation", "accuracy")("judge", self.judge) == "accuracy"
        if str(self.unlabelled) not in ("None", "auto", "-1"):
            raise InputError(f"unlabelled must be -1, None or 'auto', got {self.unlabelled!r}")
        plan = Plan.of(self, corpus, GraphRequest.of(self, "plain", "clustered"))
        if by_label and not corpus.has_labels:
            raise InputError("judge='accuracy' needs labels; pass y, or ingest with --label")
        if by_label and plan.n_components < 2:
            raise InputError("judge='accuracy' needs two or more components, to measure angles in")
        return plan, by_label

    def _fit(self, corpus: Corpus, settings: Any) -> None:
        plan, by_label = settings
        blanks = _MINUS_ONE if self.unlabelled in _MINUS_ONE else ()
        study = Study(corpus, plan, Samples(corpus, plan, blanks=blanks if by_label else None))
        contest = Contest(study)
        tournament = Tournament(contest, self._labelled_rows(study) if by_label else None)
        winner, held_out = contest.decide(tournament.winner)
        self._adopt(study, winner, held_out)
        self.method_, self.rounds_ = winner.terms.method, winner.rounds
        matches = study.matches(winner).values() if winner.rounds else ()
        self.n_matched_ = sum(link.n_rows for link in matches)
        self.candidates_ = [
            {
                "method": own.terms.method,
                "rounds": own.rounds,
                "scale": list(own.scales),
                "shrinkage": [setting.shrinkage for setting in own.settings],
                "correlation": contest.correlation(own, NONE),
                **({"accuracy": tournament.score(own, NONE)} if by_label else {}),
                "to_beat": tournament.to_beat(own, NONE) if index else None,
                "chosen": own == winner,
            }
            for index, own in enumerate(tournament.entrants(NONE))
        ]

    def _labelled_rows(self, study: Study) -> LabelledRows:
        labelled = LabelledRows(study.evidence, study.samples)
        if self.unlabelled == "auto" and any(own in _MINUS_ONE for own in labelled.classes):
            raise InputError(
                "some labels are -1, which may be a class or may mean no label; set unlabelled=-1 "
                "if it means no label, or unlabelled=None if it is a class"
            )
        return labelled

"""The fitted model of a classifier."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.errors import InputError, listing
from mvdist.model.decider import Decider, Rule
from mvdist.model.fitted import FittedModel
from mvdist.model.tables import Table


@dataclass(frozen=True, kw_only=True, eq=False)
class DecisionRule(FittedModel, ABC):
    """A rule from a row's views to its class. Each family subclasses it with its fitted parts.

    Attributes
    ----------
    classes : array (classes,)
        The labels, in the order of the rule's columns.
    blanks : tuple, optional
        The labels, besides None, that the user has said mean no label.
    """

    classes: NDArray[Any]
    blanks: tuple[Any, ...] | None = None

    @abstractmethod
    def rule(self) -> Rule:
        """Return the function from a block to (rows, classes), in which the highest wins.

        It is sent to the workers, so it must pickle and hold little else.
        """

    def probability_rule(self) -> Rule:
        """Return the function from a block to probabilities (rows, classes), if the tags say so."""
        raise NotImplementedError(f"{type(self).__name__} defines no probability_rule")

    def findings(self) -> dict[str, Any]:
        """Return what the fit chose or learnt, for commands and reports.

        Each heading has a plain value, or a dict of plain values by name.
        """
        return {}

    def decider(self, corpus: Corpus) -> Decider:
        """Return what decides this corpus's rows, whichever views and column order it has."""
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        decider = Decider.matching(self.rule(), self.classes, self.views, corpus)
        # A decider puts the columns in order first.
        return replace(decider, preprocessing=replace(self.preprocessing_for(corpus), orders={}))

    def predictions(self, corpus: Corpus) -> Table:
        decider = self.decider(corpus)
        return Table(corpus, decider.views, decider.table, "predictions", "Predicting")

    def require_known_labels(self, confusion: Counter[tuple[Any, Any]]) -> None:
        """Raise unless these counts of (label, prediction) have a label among the classes."""
        labels, classes = {label for label, _ in confusion}, self.classes.tolist()
        if not labels:
            raise InputError("accuracy needs labels, as in score([X, Y], y), but no row has one")
        if labels.isdisjoint(classes):
            raise InputError(
                f"none of the labels {listing(sorted(labels, key=str))} is among the model's "
                f"classes {listing(classes)}"
            )

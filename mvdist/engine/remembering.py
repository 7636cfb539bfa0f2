"""What a corpus that is fitted again and again can carry over from one fit to the next."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mvdist.data.base import Corpus
from mvdist.data.block import Block

Value = TypeVar("Value")


class Remembering(Corpus):
    grows = True

    @abstractmethod
    def summary(self, views: Sequence[str], reduction: Any, title: str) -> Any:
        """What `reduce` is to return."""

    @abstractmethod
    def kept(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        """What `keep` is to return."""

    def plain_rows(self) -> Corpus:
        """The rows at hand, as a corpus that can be read without counting as a pass."""
        return self


def plain_rows(corpus: Corpus) -> Corpus:
    """The corpus without any cache round it, for reading a few blocks."""
    return corpus.plain_rows() if isinstance(corpus, Remembering) else corpus


def keep(
    corpus: Corpus, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
) -> Value:
    """A choice, such as of landmarks, that later fits may reuse although rows have been added.

    `choose` returns it with the rows, if any, that it holds copies of. It is made again when one of
    those is deleted, or when `settings` differ. A pass that depends on no other fitted arrays than
    kept ones is incremental.
    """
    return corpus.kept(name, settings, choose) if isinstance(corpus, Remembering) else choose()[0]

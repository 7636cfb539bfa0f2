"""A reduction of the rows as a model's preprocessing leaves them."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from mvdist.data.block import Block
from mvdist.features.preprocessing import Preprocessing
from mvdist.records import storable
from mvdist.reductions.combined import Wrapper


@storable("preprocessed")
@dataclass(frozen=True)
class Preprocessed(Wrapper):
    """The inner reduction of each block after `preprocessing`, which may make sparse rows dense."""

    preprocessing: Preprocessing

    def summarise(self, block: Block) -> Any:
        slices = map(self.preprocessing, self.preprocessing.slices(block))
        return reduce(self.inner.merge, map(self.inner.summarise, slices))


def after_preprocessing(reduction: Any, preprocessing: Preprocessing) -> Any:
    """Return the reduction of preprocessed rows. Without steps it keeps its name in caches."""
    return Preprocessed(reduction, preprocessing) if preprocessing else reduction

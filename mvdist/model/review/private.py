"""Components that only one view has. They have no correlation, so nothing can hold or fail."""

from itertools import compress

import numpy as np

from mvdist.arrays import Positions
from mvdist.model.embedding import Embedding


def views_by_component(fitted: Embedding) -> dict[int, list[str]]:
    """Return, for each component from 1, the views that have it."""
    has = fitted.has_components()
    by_component = zip(*has.values(), strict=True)
    return {number: list(compress(has, row)) for number, row in enumerate(by_component, 1)}


def private_components(fitted: Embedding) -> dict[int, str]:
    """Return, by their numbers from 1, the view of each component that no other view has."""
    by_component = views_by_component(fitted)
    return {number: views[0] for number, views in by_component.items() if len(views) == 1}


def order_of_testing(fitted: Embedding) -> Positions:
    """Return the positions of the shared components, in the order in which a test takes them.

    A stepwise test stops at the first that fails. A model whose views have different components
    does not order them by their agreement, so there the strongest correlation comes first.
    """
    has = np.array(list(fitted.has_components().values()))
    if has.all():
        return np.arange(fitted.n_components)
    shared = np.flatnonzero(has.sum(axis=0) > 1)
    return shared[np.argsort(-fitted.correlations[shared], kind="stable")]


def describe_private(fitted: Embedding) -> list[str]:
    """Return a sentence on the private components, if there are any."""
    private = private_components(fitted)
    if not private:
        return []
    by_view = {
        view: [str(number) for number in private if private[number] == view] for view in fitted.maps
    }
    lists = [f"{', '.join(numbers)} in {view!r}" for view, numbers in by_view.items() if numbers]
    return [
        f"Some components are private to one view: {'; '.join(lists)}. They have no correlation "
        "to test, so judge them by the variance that they explain."
    ]

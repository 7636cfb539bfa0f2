"""Neighbourhood correlation analysis."""

from mvdist.engine.runner import PassRunner
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.settings import NECA, PR_NECA, GraphSettings, SemiPairedSettings
from mvdist.model.parameters import PerView, true_or_false
from mvdist.model.preprocess import Preprocess


class NeCA(SemiPaired):
    """CCA between rows that have paired neighbours in common, after Zhou, Chen and Chen (2013).

    With E the weights from a view's rows to its paired rows, every x is coupled with every y by
    S = E_x E_y'. This is ridge CCA on the covariance of those weighted couples. It takes two passes
    with exact graphs and four with anchors, in memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep.
        "auto" keeps those that help on held-out rows.
    pca : bool
        Whether shrinkage pulls towards the principal components of all rows. That is the
        PCA-regularised form, PRNeCA.
    shrinkage : float or "auto", for all views or for each
        c, from 0 to 1. "auto" is chosen on held-out pairs.
    scale : bool, "view" or "auto", for all views or for each
        True standardises the columns over all rows, False leaves them, and "view" divides them all
        by their median deviation. "auto" is chosen on held-out pairs.
    graph : {"auto", "exact", "anchors"}
        Whether rows are linked to rows, or to landmarks and paired rows. "auto" is exact while no
        view has more than 3,000 rows.
    n_neighbors, n_anchors : int
        How many neighbours a row has in an exact graph, and the most landmarks of an anchor graph.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of each other view on all
        rows that have both. Scoring new rows then needs it too.
    random_state : int
        Seeds the samples and the folds.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its rows less the mean of its paired rows.
    correlations_, cv_correlations_ : array (components,)
        On the training pairs, and on held-out pairs if anything was chosen.
    objective_ : array (components,)
        The eigenvalues, over the number of views less one.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    n_rows_, n_pairs_ : int
        How many rows have a view, and how many of them have two or more.
    graph_ : str
        "exact" or "anchors".

    Notes
    -----
    This is mvdist's own reading of the paper. It was not checked against the text, so results can
    differ from the authors'.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> first, second = np.split(load_wine().data, [6], axis=1)
    >>> first[0::3] = second[1::3] = np.nan
    >>> model = NeCA(pca=True).fit([first, second])
    >>> model.graph_, model.n_pairs_
    ('exact', 59)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        pca: bool = False,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.pca = pca
        self.shrinkage = shrinkage
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> SemiPairedSettings:
        terms = PR_NECA if true_or_false("pca", self.pca) else NECA
        graphs = GraphSettings.checked(self.graph, self.n_neighbors, self.n_anchors)
        return SemiPairedSettings.checked(
            passes,
            (terms,),
            self.n_components,
            self.shrinkage,
            self.scale,
            self.random_state,
            graphs,
        )

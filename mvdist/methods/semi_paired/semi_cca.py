"""CCA on the pairs, pulled towards the principal components of all rows."""

from mvdist.engine.runner import PassRunner
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.settings import SEMI_CCA, SemiPairedSettings
from mvdist.model.parameters import PerView
from mvdist.model.preprocess import Preprocess


class SemiCCA(SemiPaired):
    """A blend of CCA on the pairs and PCA on all rows of each view, after Kimura et al. (2010).

    With C the covariance over the pairs and T that over all of a view's rows, it solves A w = λ B w
    for A_xy = (1 - c) C_xy, A_xx = c T_xx and B_xx = (1 - c) C_xx + c I. So c = 0 is CCA, and c = 1
    is PCA. Each view is first scaled so that T's largest eigenvalue is 1. It takes one pass, in
    memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep.
        "auto" keeps those that help on held-out rows.
    shrinkage : float or "auto", for all views or for each
        c, from 0 to 1. "auto" is chosen on held-out pairs.
    scale : bool, "view" or "auto", for all views or for each
        True standardises the columns over all rows, False leaves them, and "view" divides them all
        by their median deviation. "auto" is chosen on held-out pairs.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of each other view on all
        rows that have both. Scoring new rows then needs it too.
    random_state : int
        Seeds the folds.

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
    >>> model = SemiCCA().fit([first, second])
    >>> model.n_rows_, model.n_pairs_
    (178, 59)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> SemiPairedSettings:
        return SemiPairedSettings.checked(
            passes, (SEMI_CCA,), self.n_components, self.shrinkage, self.scale, self.random_state
        )

"""CCA on the pairs, pulled towards the principal components of all rows."""

from mvdist.data.base import Corpus
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.plan import GraphRequest, Plan
from mvdist.methods.semi_paired.recipes import SEMI_CCA, Terms
from mvdist.model.parameters import PerView


class SemiCCA(SemiPaired):
    """A blend of CCA on the pairs and PCA on all rows of each view, after Kimura et al. (2010).

    With β = 1 - c, C the covariance over the pairs and T that over all of a view's rows, it solves
    A w = λ B w for A_xy = β C_xy, A_xx = c T_xx and B_xx = β C_xx + c I. Each view is first scaled
    so that T's largest eigenvalue is 1. It takes one pass.

    Parameters
    ----------
    n_components : how many components to keep
    shrinkage : c, from 0 (CCA) to 1 (PCA, with each component in one view only), or "auto"; one
        value or one a view
    scale : True standardises the columns over all rows, and "view" or False leaves their relative
        sizes; or "auto"; one value or one a view
    random_state : seeds the folds

    `SemiPaired` lists the attributes.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> top, bottom = np.split(load_digits().data, 2, axis=1)
    >>> top[100:900] = bottom[900:] = np.nan
    >>> model = SemiCCA().fit([top, bottom])
    >>> model.n_rows_, model.n_pairs_
    (1797, 100)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> tuple[Plan, Terms]:
        plan = Plan.of(self, corpus, GraphRequest())
        return plan, SEMI_CCA

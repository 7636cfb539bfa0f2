"""CCANet"""

from typing import Any

from mvdist.data.base import Corpus
from mvdist.errors import InputError, listing
from mvdist.linalg.covariance import Array
from mvdist.methods.networks.base import ImageNetwork, Settings, Stage
from mvdist.methods.networks.filters import canonical_filters
from mvdist.model.parameters import number


class CCANet(ImageNetwork):
    """Classify two views of images with filters from CCA (Yang, Liu, Tao and Cheng 2017).

    Views are stacks (rows, height, width). A stage's filters are the canonical directions between
    patches at the same place in the two views, from one pass. The signs after the last stage make
    a code for each pixel, the codes' histograms in blocks are the features, and with labels a
    linear SVM learns from them. Unlike plain CCA, the default shrinks the covariances: two views
    of one picture agree best in their faintest detail, which makes poor filters.

    Parameters
    ----------
    n_filters : filters of a stage; one number, or one for each stage. The last gives a code's bits
    n_stages : how many banks of filters follow each other
    patch_size : a filter's side, which is odd; one number, or one for each stage. "auto" is 5, or
        7 if both of the images' sides have 48 pixels or more
    block_size : the side, or (height, width), of a histogram's block. "auto" is half of a shorter
        side under 24 pixels, 5 under 48, and a quarter of it from there on
    overlap : the share of a block's side that it has in common with the next
    mean_removal : what is taken off each patch: its own mean ("patch"), its image's mean patch
        ("image") or nothing ("none"). "auto" tries the first two on 200 labelled rows
    shrinkage : from 0 (CCA) to 1 (most covariance), the share of each view's patch covariance
        that is replaced by its mean variance
    C : the classifier's penalty on a row's squared hinge loss, over its features' squared length
    tol, max_iter : it stops once no row's margin is off by `tol`, or with a warning after
        `max_iter` rounds over the batches
    batch_size : how many rows' features the classifier holds. "auto" is as many as surely fit 1 GB
    random_state : for the order in which the classifier takes the rows

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> images, y = digits.images[:300], digits.target[:300]
    >>> from scipy.ndimage import gaussian_filter
    >>> blurred = gaussian_filter(images, (0, 1, 1))
    >>> model = CCANet().fit([images[:200], blurred[:200]], y[:200])
    >>> model.score([images[200:], blurred[200:]], y[200:]) > 0.9
    True
    """

    def __init__(
        self,
        n_filters: Any = 8,
        *,
        n_stages: int = 2,
        patch_size: Any = "auto",
        block_size: Any = "auto",
        overlap: float = 0.5,
        mean_removal: str = "auto",
        shrinkage: float = 0.5,
        C: float = 30.0,
        tol: float = 0.1,
        max_iter: int = 50,
        batch_size: int | str = "auto",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_filters,
            n_stages=n_stages,
            patch_size=patch_size,
            block_size=block_size,
            overlap=overlap,
            mean_removal=mean_removal,
            C=C,
            tol=tol,
            max_iter=max_iter,
            batch_size=batch_size,
            random_state=random_state,
        )
        self.shrinkage = shrinkage

    def _check_views(self, corpus: Corpus) -> None:
        if len(corpus.views) != 2:
            raise InputError(
                f"CCANet needs two views, as in fit([X, Y]), but got {listing(corpus.views)}; "
                "PCANet takes any number"
            )
        super()._check_views(corpus)

    def _settings(self, corpus: Corpus) -> Settings:
        number("from 0 to 1", lambda value: 0 <= value <= 1)("shrinkage", self.shrinkage)
        return super()._settings(corpus)

    def _banks(self, stage: Stage) -> list[Array]:
        return canonical_filters(stage.covariance(), stage.views, stage.n_filters, self.shrinkage)

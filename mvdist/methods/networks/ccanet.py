"""CCANet: an image network whose filters are canonical directions of two views' patches."""

from typing import Any

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.methods.networks.base import ImageNetwork, NetworkSettings
from mvdist.methods.networks.filters import Stage, canonical_filters
from mvdist.model.parameters import number


class CCANet(ImageNetwork):
    """Classify two views of images with filters from CCA (Yang, Liu, Tao and Cheng 2017).

    Views are stacks (rows, height, width). A stage's filters are the canonical directions between
    patches at the same place in the two views. The signs after the last stage make a code for each
    pixel, the codes' histograms in blocks are the features, and with labels a linear SVM learns
    from them. Its probabilities are calibrated on held-out rows. Unlike plain CCA, the default
    shrinks the covariances: two views of one picture agree best in their faintest detail, which
    makes poor filters.

    A fit takes a pass to count rows, and one for each stage. Labels add one to count classes, one
    to choose the mean removal, and one for each batch of features in each round, or only one if
    there is a single batch. Memory holds twice a batch, and a weight for each class and feature.

    Parameters
    ----------
    n_filters : int or list of int, default=8
        The filters of a stage; one number, or one for each stage. The last gives a code's bits.
    n_stages : int, default=2
        How many banks of filters follow each other, at most 4.
    patch_size : int, list of int or "auto", default="auto"
        A filter's side, which is odd; one number, or one for each stage. "auto" is 5, or 7 if both
        of the images' sides have 48 pixels or more.
    block_size : int, (int, int) or "auto", default="auto"
        The side, or height and width, of a histogram's block. "auto" is half of a shorter side
        under 24 pixels, 5 under 48, and a quarter of it from there on.
    overlap : float, default=0.5
        The share of a block's side that it has in common with the next.
    mean_removal : {"auto", "patch", "image", "none"}, default="auto"
        What is taken off each patch: its own mean, its image's mean patch, or nothing. "auto" tries
        the first two on 200 labelled rows.
    shrinkage : float, default=0.5
        From 0 (CCA) to 1 (most covariance), the share of each view's patch covariance that is
        replaced by its mean variance.
    C : float, default=30.0
        The classifier's penalty on a row's squared hinge loss, over its features' squared length.
    tol : float, default=0.1
        The classifier stops once no row's margin is off by this much.
    max_iter : int, default=50
        Otherwise it stops, with a warning, after this many rounds over the batches.
    batch_size : int or "auto", default="auto"
        How many rows' features are in memory at once. "auto" is as many as surely fit 1 GB.
    random_state : int, default=0
        Seeds the sampled rows and the order in which the classifier takes rows.

    Attributes
    ----------
    filters_ : dict of list of ndarray of shape (filters, size, size)
        For each view, each stage's filters, every one of unit length.
    mean_removal_ : str
        As given or chosen.
    n_features_out_ : int
        How many columns `transform` gives.
    classes_ : ndarray of shape (classes,)
        Empty after a fit without labels, which can only `transform`.
    coef_ : ndarray of shape (classes, n_features_out_)
        Its product with the features is each class's decision value.
    n_iter_, n_batches_ : int
        The classifier's rounds, and the batches in each.
    n_rows_, n_rows_left_out_ : int
        How many rows have every view, and how many do not.

    Notes
    -----
    This is mvdist's own reading of the paper's abstract and introduction, and of its first author's
    later code, which lacks the training of the filters. Results can differ from the authors'.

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

    def _settings(self, passes: PassRunner) -> NetworkSettings:
        number("from 0 to 1", lambda value: 0 <= value <= 1)("shrinkage", self.shrinkage)
        return super()._settings(passes)

    def _choose_filters(self, stage: Stage) -> list[Array]:
        return canonical_filters(stage.covariance(), stage.views, stage.n_filters, self.shrinkage)

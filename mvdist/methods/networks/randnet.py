"""RandNet: an image network whose filters are random."""

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.networks.base import ImageNetwork
from mvdist.methods.networks.filters import Stage, as_bank


class RandNet(ImageNetwork):
    """Classify images with random filters (Chan, Jia, Gao, Lu, Zeng and Ma 2015).

    It takes one or more views, which are stacks (rows, height, width). The filters are independent
    and Gaussian, which shows what learning them is worth. The signs after the last stage make a
    code for each pixel, the codes' histograms in blocks are the features, and with labels a linear
    SVM learns from them. Its probabilities are calibrated on held-out rows.

    A fit takes a pass to count rows. Labels add one to count classes, one to choose the mean
    removal, and one for each batch of features in each round, or only one if there is a single
    batch. Memory holds twice a batch, and a weight for each class and feature.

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
    C : float, default=30.0
        The classifier's penalty on a row's squared hinge loss, over its features' squared length.
    tol : float, default=0.1
        The classifier stops once no row's margin is off by this much.
    max_iter : int, default=50
        Otherwise it stops, with a warning, after this many rounds over the batches.
    batch_size : int or "auto", default="auto"
        How many rows' features are in memory at once. "auto" is as many as surely fit 1 GB.
    random_state : int, default=0
        Seeds the filters, the sampled rows and the order in which the classifier takes rows.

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
    This is mvdist's own reading of the paper, from the account of it in CCANet's introduction and
    code. It was not checked against the text, so results can differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> images, y = digits.images[:300], digits.target[:300]
    >>> RandNet().fit([images[:200]], y[:200]).score([images[200:]], y[200:]) > 0.9
    True
    """

    def _choose_filters(self, stage: Stage) -> list[Array]:
        random = np.random.default_rng([stage.seed % 2**64, stage.index])
        shape = (stage.patches.size**2, stage.n_filters)
        return [as_bank(random.normal(size=shape)) for _ in stage.views]

"""RandNet"""

import numpy as np

from mvdist.linalg.covariance import Array
from mvdist.methods.networks.base import ImageNetwork, Stage
from mvdist.methods.networks.filters import as_bank


class RandNet(ImageNetwork):
    """`CCANet` for one or more views, with independent Gaussian filters.

    Views are stacks (rows, height, width). It shows what learning the filters is worth.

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
    C : the classifier's penalty on a row's squared hinge loss, over its features' squared length
    tol, max_iter : it stops once no row's margin is off by `tol`, or with a warning after
        `max_iter` rounds over the batches
    batch_size : how many rows' features the classifier holds. "auto" is as many as surely fit 1 GB
    random_state : for the filters, and the order in which the classifier takes the rows

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> images, y = digits.images[:300], digits.target[:300]
    >>> RandNet().fit([images[:200]], y[:200]).score([images[200:]], y[200:]) > 0.9
    True
    """

    def _banks(self, stage: Stage) -> list[Array]:
        random = np.random.default_rng([stage.seed % 2**64, stage.index])
        shape = (stage.patches.size**2, stage.n_filters)
        return [as_bank(random.normal(size=shape)) for _ in stage.views]

"""Binary codes from the scores of ridge CCA."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import Objective, linear_requests
from mvdist.linalg.criteria import maxvar, sum_of_covariances
from mvdist.methods.hashing.quantisation import quantising_rotation
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, positive_integer
from mvdist.model.preprocess import Preprocess
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags

_MOST_BITS = 4096
_ROUNDS = 50


class _Settings(NamedTuple):
    objective: Objective
    n_bits: int


class CrossModalHashing(SharedSpace):
    """Short binary codes in which the views of one item differ by few bits.

    The scores of `RidgeCCA`, or of `GCCA` for more views, are weighted as `match` weights them.
    Iterative quantisation then finds the rotation R that minimises ||sign(SR) - SR||, where S
    stacks all views' weighted scores of up to 5,000 rows. A code is the signs of a row of SR. The
    sample is drawn in the pass of the CCA, so the passes and memory are those of that method.

    `embed` gives the codes, packed eight bits to a byte, and `match` searches them by Hamming
    distance. `transform` gives the real scores.

    Parameters
    ----------
    n_bits : int, default=64
        The length of a code: a multiple of 8, up to 4,096. It may exceed the number of components.
    n_components : int or "auto", default="auto"
        How many components the codes are made from. "auto" is chosen on held-out rows.
    shrinkage : float or "auto", for all views or for each
        From 0 to 1, how far each view's covariance is shrunk towards the identity.
    scale : bool, "view" or "auto", for all views or for each
        Whether to standardise the columns before shrinkage, as `RidgeCCA` describes it.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view to regress out of the others. Coding new rows then needs it too.
    random_state : int, default=0
        Seeds the folds and the first rotation.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, from its centred rows to their real scores.
    correlations_, cv_correlations_ : array (components,)
        Of the real scores on the training rows, and on held-out rows if anything was chosen.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.

    Notes
    -----
    This is mvdist's own reading of linear cross-modal hashing (Zhu and others 2013), from its
    abstract, and of iterative quantisation. Results can differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> model = CrossModalHashing(n_bits=32).fit({"top": pixels[:, :32], "bottom": pixels[:, 32:]})
    >>> codes = model.embed({"top": pixels[:5, :32]})["top"]
    >>> codes.shape, codes.dtype.name
    ((5, 4), 'uint8')
    """

    # Without `column_moments`, the first pass also draws the sample that the rotation needs.
    tags = Tags(confounds="summaries", wide_views=True, predicts_views=True, finds_components=True)

    def __init__(
        self,
        n_bits: int = 64,
        *,
        n_components: int | str = "auto",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_bits = n_bits
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        n_bits = positive_integer("n_bits", self.n_bits)
        if n_bits % 8 or n_bits > _MOST_BITS:
            raise InputError(f"n_bits must be a multiple of 8, up to {_MOST_BITS:,}, got {n_bits}")
        requests = linear_requests(passes.views, self.shrinkage, self.scale)
        criterion = sum_of_covariances if len(requests) == 2 else maxvar
        objective = Objective.checked(
            requests, criterion, self.n_components, self.random_state, "auto"
        )
        return _Settings(objective, n_bits)

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        objective, n_bits = settings
        embedding = fit_linear(passes, objective)
        assert passes.notes and passes.notes.sample is not None
        scores = Scorer(embedding.maps, embedding.confounding).scored(passes.notes.sample).values
        space = embedding.weighted_space()
        points = np.vstack([space.coordinates(view, scores[view]) for view in scores])
        rotation = quantising_rotation(points, n_bits, _ROUNDS, objective.seed)
        return replace(embedding, chosen_space=replace(space, metric="hamming", rotation=rotation))

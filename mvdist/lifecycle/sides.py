"""The rows that `retrain` fits and those that it holds out, for a user's own fits and checks."""

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.stored import StoredCorpus
from mvdist.ingestion.quarantine import without_quarantined
from mvdist.lifecycle.giant_groups import known_giants, survey_without_giants
from mvdist.lifecycle.holdout import Holdout, TrainingRows, check_share
from mvdist.lifecycle.kept_design import design_for_holdout
from mvdist.lifecycle.registry import Registry
from mvdist.lifecycle.run_rows import RunRows, opened
from mvdist.lifecycle.saved_models import load_model
from mvdist.storage.location import Location, PathLike


def training_rows(
    corpus: PathLike | Views,
    holdout: float = 0.1,
    *,
    registry: PathLike | None = None,
    ordered: bool | None = None,
) -> Corpus:
    """Return the rows that `retrain` fits: all that are neither held out nor quarantined.

    Parameters
    ----------
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes.
    holdout : float, default=0.1
        The share of the rows that is held out, as given to `retrain`: above 0 and at most 0.5.
    registry : str or Path, optional
        The registry whose current version cut a series into stretches. Without it, a series is cut
        as a first run of `retrain` would cut it now.
    ordered : bool, optional
        Whether the rows are a series, as given to `retrain`.

    Returns
    -------
    Corpus
        The rows, to pass to `fit`, `transform` or `evaluate`. Finding them takes one pass.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> model = mvdist.RidgeCCA(2).fit(mvdist.training_rows(views))
    """
    return _side_of(corpus, holdout, registry, ordered, held_out=False)


def held_out_rows(
    corpus: PathLike | Views,
    holdout: float = 0.1,
    *,
    registry: PathLike | None = None,
    ordered: bool | None = None,
) -> Corpus:
    """Return the rows that `retrain` holds out, without the quarantined ones.

    A hash of a row's group, or else of its values, decides, so it keeps its side as rows are added.
    Of a series, consecutive rows are held out.

    Parameters
    ----------
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes.
    holdout : float, default=0.1
        The share of the rows that is held out, as given to `retrain`: above 0 and at most 0.5.
    registry : str or Path, optional
        The registry whose current version cut a series into stretches. Without it, a series is cut
        as a first run of `retrain` would cut it now.
    ordered : bool, optional
        Whether the rows are a series, as given to `retrain`.

    Returns
    -------
    Corpus
        The rows, to pass to `fit`, `transform` or `evaluate`. Finding them takes one pass.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> len(mvdist.held_out_rows(views)) + len(mvdist.training_rows(views))
    1797
    """
    return _side_of(corpus, holdout, registry, ordered, held_out=True)


def _side_of(
    corpus: PathLike | Views,
    share: float,
    registry: PathLike | None,
    ordered: bool | None,
    held_out: bool,
) -> Corpus:
    rows, share, before, model = opened(corpus), check_share("holdout", share), None, None
    if registry is not None:
        model = load_model(registry)
        before = Holdout.of_version(Registry.read(Location.of(registry)).version().record, model)
    design = design_for_holdout(rows, model, before.design if before else None, ordered)
    holdout = Holdout(share, known_giants(rows, before), design)
    if isinstance(rows, StoredCorpus):
        rows = without_quarantined(rows, GateDecisions.read(rows.root))
    holdout, surveyed, _ = survey_without_giants(RunRows(rows), holdout)
    return TrainingRows(rows, holdout, surveyed.tally, held_out)

"""`retrain`: check the arguments, and run until no other writer gets in the way."""

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.data.store.manifest import read_manifest
from mvdist.data.store.stored import StoredCorpus
from mvdist.design.study import check_ordered
from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.lifecycle.holdout import check_share
from mvdist.lifecycle.report import Retrained
from mvdist.lifecycle.run import Run
from mvdist.lifecycle.run_rows import opened
from mvdist.model.catalogue import saved_name
from mvdist.model.estimator import Estimator
from mvdist.model.missing_cells import for_fit
from mvdist.model.parameters import number
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable

_ATTEMPTS = 5


def retrain(
    estimator: Estimator,
    corpus: PathLike | Views,
    registry: PathLike,
    *,
    holdout: float = 0.1,
    tolerance: float = 0.001,
    refresh: bool = False,
    ordered: bool | None = None,
) -> Retrained:
    """Bring a registry of models up to date with a corpus.

    New segments are checked against the current model, and faulty ones are quarantined. A candidate
    is then fitted to the other rows, reading only new ones where the method allows. It becomes the
    current version unless it is worse on held-out rows. docs/guide/retraining.md gives the rules.

    Parameters
    ----------
    estimator : estimator
        The method and its parameters. It is cloned, and not changed.
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes. Only a stored corpus is
        checked and cached, for which the run writes into its folder.
    registry : str or Path
        The folder or URL of the versions. It is created by the first run.
    holdout : float, default=0.1
        The share of the rows that no version is trained on: above 0 and at most 0.5.
    tolerance : float, default=0.001
        How far the candidate's mean held-out correlation and its recall, or its accuracy, may be
        below the current model's, beyond noise.
    refresh : bool, default=False
        Whether to draw new landmarks, where otherwise the current model's are kept, and to cut
        a series into stretches anew.
    ordered : bool, optional
        Whether the rows are a series, of which consecutive rows are held out. By default the first
        run finds that out, and later runs keep its answer.

    Returns
    -------
    Retrained
        The outcome, the versions' numbers, the quarantined segments and notes. A rejected
        candidate or a quarantined segment is reported there, and raises nothing.

    Raises
    ------
    InputError
        If a parameter is wrong, the method is not registered, or the current model has other
        columns or is of the other kind (classifier or shared space).
    ConcurrentWriteError
        If other writers changed the registry during each of five attempts.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as registry:
    ...     print(mvdist.retrain(mvdist.RidgeCCA(2), views, registry).headline)
    Promoted version 1.
    """
    if not isinstance(estimator, Estimator):
        raise InputError(f"retrain takes an mvdist estimator, not a {type(estimator).__name__}")
    # Before the fit, in case the model could not be saved after it.
    saved_name(type(estimator))
    tolerance = number("0 or more", lambda value: value >= 0)("tolerance", tolerance)
    check_ordered(ordered)
    share = check_share("holdout", holdout)
    run = Run(estimator, Location.of(registry), share, tolerance, refresh, ordered)
    check_writable(run.root, "registry")
    for _ in range(_ATTEMPTS):
        rows = for_fit(estimator, opened(corpus), getattr(estimator, "confounds", None))
        try:
            return run.attempt(rows)
        except ConcurrentWriteError:
            # The candidate has to face the version that got there first. A corpus that the caller
            # opened stays at its version, so wild rows cannot be set aside in an old one.
            pass
        except DamagedDataError:
            if rows is corpus or not _was_compacted_away(rows):
                raise
    raise ConcurrentWriteError(
        f"other writers kept changing {run.root} or its corpus; retry, with the corpus as a path"
    )


def _was_compacted_away(rows: Corpus) -> bool:
    return isinstance(rows, StoredCorpus) and read_manifest(rows.root, rows.version) is None

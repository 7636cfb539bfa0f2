"""Everything that a ridge correlation method chooses on held-out rows, in the order of choosing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mvdist.errors import InputError
from mvdist.fitting.objective import Objective
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import ViewPairs
from mvdist.selection.components import (
    FIRST_COMPONENTS,
    MOST_COMPONENTS,
    choose_n_components,
    n_helpful,
)
from mvdist.selection.folds import ScoredFolds
from mvdist.selection.prediction_ridge import FoldFit, choose_prediction_ridges, needs_ridge
from mvdist.selection.search import best
from mvdist.selection.tuning import (
    RidgeRequest,
    RidgeSearch,
    ShrinkagePath,
    Validated,
    shrinkage_paths,
    tune_among,
)
from mvdist.selection.validation import RidgeValidation, Settings

# For a number of components, what scores settings on one set of features.
# It is asked for the same number repeatedly.
Validations = Callable[[int], RidgeValidation]


@dataclass(frozen=True)
class RidgeChoice:
    """What to solve on all rows, and what the held-out rows showed.

    Attributes
    ----------
    n_components, settings : as given or as chosen
    features : the position of the winning set of features
    validated : the held-out correlations, if the objective left anything open
    paths : by position, the strengths tried for each view whose shrinkage was open
    more_would_hold : whether a further component helps, if their number was given and that is known
    prediction_ridges : for each view, the ridge by which to predict it, if the rows are few
    """

    n_components: int
    settings: Settings
    features: int = 0
    validated: Validated | None = None
    paths: Mapping[int, ShrinkagePath] = field(default_factory=dict)
    more_would_hold: bool | None = None
    prediction_ridges: Sequence[float] | None = None


def choose_ridge(objective: Objective, options: Sequence[Validations]) -> RidgeChoice:
    """Choose the number of components, then the settings for that number, then how to predict.

    `options` has an entry for each set of features to compare.
    """
    count, requests = objective.n_components, list(objective.requests.values())
    if not objective.validate:
        return _as_given(objective, options[0])
    with threads_for(max(options[0](count).widths)):
        if objective.most_components:
            count = count_components(requests, options, objective.most_components)
        validations = [option(count) for option in options]
        features, settings, validated = tune_among(validations, requests)
        paths = shrinkage_paths(validations[features], requests)
        choice = RidgeChoice(count, settings, features, validated, paths)
        return _with_last_fits(choice, validations[features], objective)


def count_components(
    requests: Sequence[RidgeRequest], options: Sequence[Validations], most: int = MOST_COMPONENTS
) -> int:
    """Return how many components help, under the settings and features that suit the first few."""
    searches = [RidgeSearch(option(min(FIRST_COMPONENTS, most)), requests) for option in options]
    winner = best(range(len(options)), lambda at: searches[at].score(searches[at].common_point()))
    search = searches[winner]
    settings, n_scored = search.settings(search.common_point()), search.validation.folds.n_scored()
    return choose_n_components(
        lambda count: options[winner](count).scores(settings), n_scored, most
    )


def _as_given(objective: Objective, validations: Validations) -> RidgeChoice:
    choice = RidgeChoice(objective.n_components, objective.fixed_settings())
    if not objective.holds_out:
        return choice
    try:
        validation = validations(objective.n_components)
    except InputError:
        # Too few rows to hold some out, which a fit with every setting given does not ask for.
        return choice
    with threads_for(max(validation.widths)):
        return _with_last_fits(choice, validation, objective)


def with_fold_fits(
    choice: RidgeChoice,
    fits: Mapping[int, FoldFit],
    folds: ScoredFolds,
    is_count_given: bool,
    pairs: ViewPairs = None,
) -> RidgeChoice:
    """Add what needs the chosen settings, from each fold's fit with one further component."""
    count, widths = choice.n_components, next(iter(fits.values())).training.widths
    if is_count_given:
        by_fold = {
            fold: fit.held_out.correlations(fit.weights, pairs) for fold, fit in fits.items()
        }
        n_helping = n_helpful(folds.combine(by_fold), folds.n_scored())
        choice = replace(choice, more_would_hold=n_helping > count)
    if not needs_ridge(folds.n_independent, widths):
        return choice
    kept = [fit._replace(weights=[w[:, :count] for w in fit.weights]) for fit in fits.values()]
    scales = [setting.scale for setting in choice.settings]
    return replace(choice, prediction_ridges=choose_prediction_ridges(kept, scales))


def _with_last_fits(
    choice: RidgeChoice, validation: RidgeValidation, objective: Objective
) -> RidgeChoice:
    if objective.is_judged_elsewhere:
        return choice
    fits = validation.fold_fits(choice.settings, choice.n_components + 1)
    is_count_given = not objective.most_components
    return with_fold_fits(choice, fits, validation.folds, is_count_given, objective.pairs)

"""The commands that resample rows: test, bootstrap and stability."""

import re
from typing import TYPE_CHECKING, Any

import click

import mvdist
from mvdist.cli.file_options import EPILOG, corpus_or_files, file_options
from mvdist.cli.options import (
    cluster,
    data_argument,
    default_method,
    estimator_options,
    given_params,
    ordered_option,
    overwrite_option,
    scheduler_option,
    together,
)
from mvdist.cli.output import json_option, show
from mvdist.methods import SHARED_SPACES

if TYPE_CHECKING:
    from mvdist.data.base import Corpus
    from mvdist.model.estimator import Estimator

_shared_options = together(
    data_argument,
    click.option("--model", metavar="MODEL", help="Take the method and parameters of this model."),
    estimator_options([*SHARED_SPACES, "DIABLO"]),
    click.option("--confounds", metavar="VIEW", help="Regress this view out of the others."),
    click.option(
        "--strata", metavar="COLUMN", help="Sites or types: a column, FILE#COLUMN or a view."
    ),
    ordered_option,
    click.option("--seed", type=int, help="Seeds the resamples.  [default: 0]"),
)
_ESTIMATOR = ("model", "method", "n_components", "settings")


@click.command("test", epilog=EPILOG)
@_shared_options
@click.option("--permutations", type=int, help="How many permutations.  [default: 999]")
@click.option("--wilks", is_flag=True, help="Run the classical tests of two views instead.")
@scheduler_option
@file_options
@json_option
def significance(
    data: tuple[str, ...],
    confounds: str | None,
    strata: str | None,
    ordered: bool | None,
    seed: int | None,
    permutations: int | None,
    wilks: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Test how many components of CORPUS, or of files, are real."""
    choice = {name: options.pop(name) for name in _ESTIMATOR}
    if wilks and any(given not in (None, ()) for given in (*choice.values(), seed, permutations)):
        raise click.UsageError("--wilks tests every component, with no method and no permutations.")
    if wilks and strata:
        raise click.UsageError("--wilks permutes nothing; give the strata among --confounds.")
    views, by_row = _views_and_strata(data, options, confounds, strata, choice)
    with cluster(scheduler):
        if wilks:
            result: Any = mvdist.wilks_test(views, confounds, ordered=ordered)
            facts = {"ranks": result.ranks, "overall": _records(result.overall)}
        else:
            count = 999 if permutations is None else permutations
            estimator = _estimator(views, confounds, strata, **choice)
            result = mvdist.permutation_test(
                estimator,
                views,
                count,
                confounds,
                strata=by_row,
                ordered=ordered,
                random_state=seed or 0,
            )
            facts = {"n_permutations": count, "n_groups": result.n_groups, "notes": result.notes}
    facts |= {"n_rows": result.n_rows, "n_significant": result.n_significant()}
    show(facts | {"components": _records(result.to_frame())}, repr(result).split("\n"), as_json)


@click.command(epilog=EPILOG)
@_shared_options
@click.option("--resamples", type=int, help="How many draws.  [default: 1000, or 100 refits]")
@click.option("--confidence", default=0.95, show_default=True, help="Of each interval.")
@click.option("--out", metavar="PATH", help="Write every interval to this .csv file.")
@overwrite_option
@scheduler_option
@file_options
@json_option
def bootstrap(
    data: tuple[str, ...],
    confounds: str | None,
    strata: str | None,
    ordered: bool | None,
    seed: int | None,
    resamples: int | None,
    confidence: float,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give intervals for the correlations and loadings of CORPUS, or of files."""
    from mvdist.model.tables import check_target, write_frames
    from mvdist.storage.location import Location

    choice = {name: options.pop(name) for name in _ESTIMATOR}
    views, by_row = _views_and_strata(data, options, confounds, strata, choice)
    estimator = _estimator(views, confounds, strata, **choice)
    if out is not None:
        check_target(Location.of(out), "scores", ["csv"], overwrite)
    count = "auto" if resamples is None else resamples
    with cluster(scheduler):
        found = mvdist.bootstrap(
            estimator,
            views,
            count,
            confidence,
            confounds=confounds,
            strata=by_row,
            ordered=ordered,
            random_state=seed or 0,
        )
    if out is not None:
        write_frames(iter([found.to_frame()]), Location.of(out), "scores", overwrite)
    facts = {name: getattr(found, name) for name in ("n_rows", "n_groups", "n_resamples")} | {
        "confidence": confidence,
        "notes": found.notes,
        "correlations": _records(found.correlations),
        "loadings": {
            view: _records(table.assign(qvalue=found.qvalues[view]))
            for view, table in found.loadings.items()
        },
    }
    show(facts, repr(found).split("\n"), as_json)


@click.command(epilog=EPILOG)
@_shared_options
@click.option("--resamples", default=100, show_default=True, help="How many halves to fit.")
@click.option(
    "--expected-false", default=1.0, show_default=True, help="The bound on false stable columns."
)
@click.option("--out", metavar="PATH", help="Write every column's frequency to this .csv file.")
@overwrite_option
@scheduler_option
@file_options
@json_option
def stability(
    data: tuple[str, ...],
    confounds: str | None,
    strata: str | None,
    ordered: bool | None,
    seed: int | None,
    resamples: int,
    expected_false: float,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the columns that a sparse method selects again and again.

    The method is SparseCCA, unless --method or --model gives DIABLO, or PLS with keep.
    """
    from mvdist.model.tables import check_target, write_frames
    from mvdist.storage.location import Location

    choice = {name: options.pop(name) for name in _ESTIMATOR}
    if not (choice["model"] or choice["method"]):
        choice["method"] = "SparseCCA"
    views, by_row = _views_and_strata(data, options, confounds, strata, choice)
    estimator = _estimator(views, confounds, strata, **choice)
    if out is not None:
        check_target(Location.of(out), "scores", ["csv"], overwrite)
    with cluster(scheduler):
        found = mvdist.stability_selection(
            estimator,
            views,
            expected_false=expected_false,
            n_resamples=resamples,
            confounds=confounds,
            strata=by_row,
            ordered=ordered,
            random_state=seed or 0,
        )
    if out is not None:
        write_frames(iter([found.to_frame()]), Location.of(out), "scores", overwrite)
    facts = {name: getattr(found, name) for name in ("n_rows", "n_groups", "n_resamples", "stable")}
    show(facts | {"bounds": _records(found.bounds)}, repr(found).split("\n"), as_json)


def _views_and_strata(
    data: tuple[str, ...],
    options: dict[str, Any],
    confounds: str | None,
    strata: str | None,
    choice: dict[str, Any],
) -> tuple["Corpus", Any]:
    """Return the rows, and any strata as the name of their view or as a value for each row."""
    from mvdist.data.arrays import ArrayCorpus

    model = mvdist.load_model(choice["model"]) if choice["model"] else None
    confounds = confounds or given_params(choice["settings"], None).get("confounds")
    names = [argument.partition("=")[0] for argument in data]
    if strata is None or len(data) == 1 or strata in names:
        if strata in names:
            options = options | {"categories": (*options["categories"], strata)}
        return corpus_or_files(data, options, model, confounds), strata
    if options["label"] not in ((), (strata,)):
        raise click.UsageError("With --label, give the strata as a view: site=FILE --strata site.")
    # A column of strata is read, and kept out of the views, just as one of labels is.
    try:
        views = corpus_or_files(data, options | {"label": (strata,)}, model, confounds)
    except mvdist.InputError as error:
        raise mvdist.InputError(re.sub(r"(?<= )label(?=[ ;])", "--strata", str(error))) from error
    assert isinstance(views, ArrayCorpus)
    return views, views.rows.labels


def _estimator(
    views: "Corpus",
    confounds: str | None,
    strata: str | None,
    model: str | None,
    method: str | None,
    n_components: int | str | None,
    settings: tuple[str, ...],
) -> "Estimator[Any]":
    params = given_params(settings, n_components)
    if model is None:
        method = method or default_method(views, confounds or params.get("confounds"), strata)
        return mvdist.make_estimator(method, params)
    if method:
        raise click.UsageError("Give --model or --method, not both.")
    saved = mvdist.load_model(model)
    # The fitted model knows its views, and whether the rows need groups.
    mvdist.make_estimator(type(saved).__name__, params)
    return saved.set_params(**params)


def _records(table: Any) -> list[dict[str, Any]]:
    table = table.reset_index().astype(object)
    return table.where(table.notna(), None).to_dict("records")

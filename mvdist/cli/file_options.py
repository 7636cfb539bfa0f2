"""NAME=FILE arguments, and the options that say how to read the files."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import mvdist

if TYPE_CHECKING:
    from mvdist.data.arrays import ArrayCorpus
    from mvdist.data.base import Corpus, ViewSpec
    from mvdist.model.estimator import Estimator

_PER_VIEW = {
    "id": ("COLUMN", "Join rows on this column, or on FILE#COLUMN in the rows' order."),
    "label": ("COLUMN", "The labels: a column, or FILE#COLUMN."),
    "group": ("COLUMN", "Groups that validation keeps together: a column, or FILE#COLUMN."),
    "items": ("AXIS", "Where a file has its items: rows or columns."),
    "na": ("VALUE", "A number or word that stands for an empty cell. Repeatable."),
    "real": ("VALUE", "A number or column that is a measurement, not a code or key. Repeatable."),
    "categories": ("VIEW", "Make indicators of this view's columns of text."),
    "missing": ("HOW", "For empty cells: refuse (the default), keep, absent, mean or a number."),
    "separator": ("CHAR", "Of a text file: one character, tab or space."),
    "decimal": ("MARK", "Of a text file: . or ,"),
    "header": ("LINE", "The line of the column names, 1-2 to skip units too, or 0 for none."),
    "encoding": ("NAME", "Of a text file that is not UTF-8 or UTF-16, such as cp1252."),
}
_REPEATABLE = ("na", "real", "categories")
_FLAGS = {
    "by-position": "Pair rows by position although the files seem to have ids.",
    "gaps-are-fill": "A missing chunk of a Zarr array stands for its fill value.",
}

EPILOG = """\
\b
A FILE is a file, folder, glob or URL: Parquet, Arrow, CSV, TSV, JSON Lines, word
vectors, libsvm, xlsx, npy, npz, mat, mtx, 10x, Zarr, HDF5, NetCDF, h5ad or h5mu.
After it, # picks an array, a sheet or columns:
  cells.h5ad#obsm/X_pca   d.npz#image   t.csv#gini,farm   t.csv#4:461   t.csv#-year
A folder of images has a subfolder for each class, and # derives the view:
  photos#red   photos#64x48   photos#blur   photos#gradient   #wavelet   #lbp
An option for files can be given for one view, as in --id genes=Sample.
"""


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, text in reversed(_FLAGS.items()):
        command = click.option(f"--{name}", is_flag=True, help=text)(command)
    for name, (metavar, text) in reversed(_PER_VIEW.items()):
        command = click.option(f"--{name}", multiple=True, metavar=metavar, help=text)(command)
    return command


def corpus_or_files(
    arguments: Sequence[str],
    options: dict[str, Any],
    model: "Estimator[Any] | None" = None,
    confounds: str | None = None,
) -> "Corpus":
    """Open one stored corpus, or the views of NAME=FILE arguments.

    `model` is the fitted model that the rows are for. Empty cells that it takes are kept for it.
    Without one, `confounds` names the view of
    confounds, whose text becomes indicators.
    """
    first = arguments[0]
    is_path = "=" not in first or "/" in first.partition("=")[0] or os.path.exists(first)
    if len(arguments) > 1 or not is_path:
        if model is not None:
            confounds = confounds or model.fitted_.confounds
            given_views = {argument.partition("=")[0] for argument in arguments}
            kept = given_views.intersection(model.fitted_.missing_cell_views or ())
            options = options | {"missing": options["missing"] or [f"{v}=keep" for v in kept]}
        if any(argument.startswith(f"{confounds}=") for argument in arguments):
            options = options | {"categories": (*options["categories"], confounds)}
        return open_named_files(arguments, options, None if model is None else model.views_)
    if given := [name for name, value in options.items() if value]:
        raise click.UsageError(
            f"--{given[0].replace('_', '-')} is for NAME=FILE, not for a corpus."
        )
    return mvdist.open_corpus(first)


def corpora_or_files(
    groups: Sequence[Sequence[str]], options: dict[str, Any], model: "Estimator[Any]"
) -> list[Any]:
    """Open each group of arguments with the options that concern it. An empty group gives None."""
    names = [
        {argument.partition("=")[0] for argument in group if "=" in argument} for group in groups
    ]
    opened = []
    for group, group_names in zip(groups, names, strict=True):
        others = tuple(f"{name}=" for name in set().union(*names) - group_names)
        kept = {name: [v for v in options[name] if not v.startswith(others)] for name in _PER_VIEW}
        kept["categories"] = [view for view in options["categories"] if f"{view}=" not in others]
        group_options = options | kept if group_names or not others else {}
        opened.append(corpus_or_files(group, group_options, model) if group else None)
    return opened


def open_named_files(
    arguments: Sequence[str],
    options: dict[str, Any],
    expected: "Mapping[str, ViewSpec] | None" = None,
) -> "ArrayCorpus":
    """Open NAME=FILE arguments with the command line's options for files."""
    views = {}
    for argument in arguments:
        name, _, source = argument.partition("=")
        if not name or not source:
            raise click.UsageError(
                f"Give each view as NAME=FILE, with any glob in quotes; got {argument!r}."
            )
        if name in views:
            raise click.UsageError(f"View {name!r} is given twice; use a folder or a quoted glob.")
        views[name] = source
    per_view = {name: _by_view(name, options[name], views) for name in _PER_VIEW}
    return mvdist.open_files(views, expected=expected, **options | per_view)


def _by_view(option: str, values: Sequence[str], views: dict[str, str]) -> Any:
    by_view: dict[str | None, Any] = {}
    for value in values:
        name, equals, view_value = value.partition("=")
        key, value = (name, view_value) if equals and name in views else (None, value)
        if option in _REPEATABLE:
            by_view.setdefault(key, []).append(value)
        elif by_view.setdefault(key, value) != value:
            raise click.UsageError(f"--{option} is given twice; for one view, write VIEW={value}.")
    return by_view if by_view.keys() - {None} else by_view.get(None)

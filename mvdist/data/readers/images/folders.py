"""A folder of images, with a subfolder for each class, read into one view."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.base import size_of
from mvdist.data.pairing import checked_ids
from mvdist.data.readers.images.decoding import opened, read_plane
from mvdist.data.readers.images.recipes import MAX_VIEW_PIXELS, Plane, Recipe
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.labels import file_labels
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.spill import Spill
from mvdist.data.readers.table import Table
from mvdist.data.rows import ViewRows
from mvdist.errors import InputError, listing
from mvdist.storage.location import Location

_FAULTS_NAMED = 10


def read_image_view(
    source: Location, request: Request, files: Sequence[Location], gives_labels: bool
) -> SourceView:
    """An image's id is its path below the folder, and its label the subfolder that it is in."""
    recipe, folder = Recipe.of(request.selectors), _folder_of(source)
    ids = checked_ids(pd.Index([_id_of(folder, file) for file in files]), str(source))
    side = _from_subfolders(source, ids, request, gives_labels)
    named = dict(zip(ids, files, strict=True))
    # Every header first, so that nothing is decoded for a folder that is over a limit.
    for _ in _planes(source, named, recipe, decode=False):
        pass
    by_shape: dict[Any, list[str]] = {}
    spill = None
    for name, plane in _planes(source, named, recipe, decode=True):
        by_shape.setdefault(plane.shape, []).append(name)
        if len(by_shape) == 1:
            spill = spill or Spill(plane.size, plane.dtype)
            spill.append(plane.reshape(1, -1))
    rows = ViewRows.whole(spill).as_images(_one_shape(source, by_shape), str(recipe))
    about = Table(str(source), "image", None, range(rows.spec.width), (), "'path'", own_ids=True)
    own_ids = None if request.by_position else ids
    return SourceView(source, rows, own_ids, side, np.zeros(len(files), bool), about)


def _folder_of(source: Location) -> str:
    """Return the source if it is a folder, or else the folder where its file or glob starts."""
    path = source.resolve()[1]
    if source.exists() and not source.is_file():
        return path
    return os.path.dirname(path if source.exists() else re.split(r"[*?[]", path)[0])


def _id_of(folder: str, file: Location) -> str:
    path = file.resolve()[1].removeprefix(folder).lstrip("/")
    # macOS spells accents in two characters, and an old archive's names may not be UTF-8.
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))


def _from_subfolders(
    source: Location, ids: pd.Index, request: Request, gives_labels: bool
) -> dict[str, NDArray[np.object_]]:
    """A path's folders serve as columns, numbered from 0."""
    paths = [path.split("/")[:-1] for path in ids]
    deepest = max(paths, key=len)
    levels = {
        role: int(column)
        for role, column in request.roles.items()
        if role != "id" and column.isdecimal() and int(column) < len(deepest)
    }
    if request.label is None and gives_labels and deepest:
        if len(deepest) > 1:
            raise InputError(
                f"{source} has folders within folders, such as {'/'.join(deepest)!r}, so the "
                f"class is in doubt; give --label 0 if it is {deepest[0]!r}, or --label "
                f"{len(deepest) - 1} if it is {deepest[-1]!r}"
            )
        levels["label"] = 0
    return {
        role: file_labels(
            np.array([dirs[at] if at < len(dirs) else None for dirs in paths], object)
        )
        for role, at in levels.items()
    }


def _planes(
    source: Location, files: Mapping[str, Location], recipe: Recipe, decode: bool
) -> Iterator[tuple[str, Plane]]:
    """The files that cannot be used are named together, at the end."""
    faults = []
    for name, file in files.items():
        try:
            with opened(file) as image:
                if not recipe.shape and image.width * image.height > MAX_VIEW_PIXELS:
                    raise InputError(
                        f"{image.width}x{image.height} is more than a view's limit of "
                        f"{MAX_VIEW_PIXELS:,} pixels; resize, as in FOLDER#64x64"
                    )
                plane = read_plane(image, recipe.plane) if decode else None
        except InputError as error:
            faults.append(f"{name!r} ({error})")
        else:
            if plane is not None and not faults:
                yield name, recipe.apply(plane)
    if faults:
        rest = f" and {len(faults) - _FAULTS_NAMED:,} more" * (len(faults) > _FAULTS_NAMED)
        raise InputError(
            f"cannot use {len(faults):,} of the {len(files):,} images at {source}: "
            f"{', '.join(faults[:_FAULTS_NAMED])}{rest}"
        )


def _one_shape(source: Location, by_shape: Mapping[Any, Sequence[str]]) -> tuple[int, int]:
    usual, *others = sorted(by_shape, key=lambda shape: -len(by_shape[shape]))
    if others:
        odd = [f"{name} ({shape[1]}x{shape[0]})" for shape in others for name in by_shape[shape]]
        raise InputError(
            f"the images at {source} differ in size: {len(by_shape[usual]):,} of them, such as "
            f"{by_shape[usual][0]!r}, have {size_of(usual)}, but not {listing(odd)}; bring them "
            f"to one size, as in FOLDER#{usual[1]}x{usual[0]}"
        )
    return usual

"""The files of a folder that only describe others: a README, and those of 10x and Hugging Face."""

import json
import re
from collections.abc import Sequence

from mvdist.data.readers.formats.cell_ranger import companions
from mvdist.data.readers.images.decoding import is_image
from mvdist.data.readers.opening import naming_faults
from mvdist.errors import InputError, listing
from mvdist.storage.location import Location

_DOCUMENT = re.compile(r"(?i)(readme|licen[cs]e)(\.(md|rst|txt))?")


def without_companions(source: Location, paths: Sequence[str]) -> list[str]:
    """Return those of the paths, as the source's file system lists them, that hold the rows."""
    unwanted = {name for path in paths if ".mtx" in path for name in companions(path)}
    # Among images, every other file is passed over with a warning.
    if not any(map(is_image, paths)):
        unwanted |= {path for path in paths if _DOCUMENT.fullmatch(path.rpartition("/")[2])}
    datasets = [path.rpartition("/")[0] for path in paths if path.endswith("/dataset_info.json")]
    if len(datasets) > 1 and any(path.endswith("/dataset_dict.json") for path in paths):
        splits = [folder.rpartition("/")[2] for folder in datasets]
        raise InputError(
            f"{source} has the splits {listing(splits)}; pick one, as in {source / splits[0]}"
        )
    for folder in datasets:
        inside = {path for path in paths if path.rpartition("/")[0] == folder}
        unwanted |= inside - _rows_of_dataset(source, folder, inside)
        unwanted.add(f"{folder.rpartition('/')[0]}/dataset_dict.json")
    return [path for path in paths if path not in unwanted]


def _rows_of_dataset(source: Location, folder: str, paths: set[str]) -> set[str]:
    """A saved dataset lists its shards. Beside them may lie the caches of its later changes."""
    is_saved = f"{folder}/state.json" in paths
    file = source.listed(f"{folder}/{'state' if is_saved else 'dataset_info'}.json")
    with naming_faults(file):
        facts = json.loads(file.read())
        if is_saved:
            shards = {f"{folder}/{entry['filename']}" for entry in facts["_data_files"]}
        else:
            shards = {path for path in paths if not path.endswith(".json")}
            shards = {path for path in shards if not path.startswith(f"{folder}/cache-")}
        splits = [] if is_saved else list(facts.get("splits") or ())
    if lost := sorted(path.rpartition("/")[2] for path in shards - paths):
        raise InputError(f"{file} lists files that are not there: {listing(lost)}")
    if len(splits) > 1:
        raise InputError(
            f"{source} has the splits {listing(splits)}; pick one with a glob such as "
            f"'*-{splits[0]}*.arrow'"
        )
    return shards

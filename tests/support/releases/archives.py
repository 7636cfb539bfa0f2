"""The archives in tests/formats, one of each kind for each release.

A version in development has none yet, so the slow tests write its archives afresh.
"""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

import mvdist
from tests.support.paths import FORMATS
from tests.support.releases import corpora, models, registries

WRITERS = {"models": models.write, "registries": registries.write, "corpora": corpora.write}
IS_RELEASE = ".dev" not in mvdist.__version__
CURRENT = pytest.param(mvdist.__version__, marks=() if IS_RELEASE else pytest.mark.slow)


def versions(kind):
    """As parameters of a test: each version with an archive of this kind, and the current one."""
    stored = {path.stem.removeprefix(f"{kind}-") for path in FORMATS.glob(f"{kind}-*.zip")}
    return [*sorted(stored - {mvdist.__version__}), CURRENT]


def archive(kind, version):
    if version == mvdist.__version__ and not IS_RELEASE:
        return Path(fresh_archive(kind).name, f"{kind}-{version}.zip")
    return FORMATS / f"{kind}-{version}.zip"


def unpacked(kind, version, folder):
    shutil.unpack_archive(archive(kind, version), folder)
    return folder


@cache
def fresh_archive(kind):
    """A temporary folder with the current version's archive. It lasts as long as the process."""
    folder = tempfile.TemporaryDirectory()
    write_archive(kind, Path(folder.name))
    return folder


def write_archive(kind, folder):
    with tempfile.TemporaryDirectory() as scratch:
        WRITERS[kind](Path(scratch))
        return shutil.make_archive(folder / f"{kind}-{mvdist.__version__}", "zip", scratch)

"""`python -m tests.support.releases` adds this release's archives to tests/formats."""

import mvdist
from tests.support.paths import FORMATS
from tests.support.releases.archives import IS_RELEASE, WRITERS, archive, write_archive

if not IS_RELEASE:
    raise SystemExit(f"{mvdist.__version__} is no release: set mvdist/version.py first")
for kind in WRITERS:
    if archive(kind, mvdist.__version__).exists():
        print(f"Kept {archive(kind, mvdist.__version__)}")
    else:
        print(f"Wrote {write_archive(kind, FORMATS)}")

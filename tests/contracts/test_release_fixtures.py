"""The current version's stored fixtures hold every method, and every record that must outlast it.

So the next release cannot stop reading one of them without a test that fails.
"""

import json

import pytest

from mvdist import records
from mvdist.methods import METHODS
from tests.support.package import package_modules
from tests.support.releases.archives import CURRENT, WRITERS, archive
from tests.support.releases.stored_records import files_in, stored_fields

REMEDY = "add a case in tests/support/releases/; docs/development.md says how"
# Like the reductions, these are stored only in the cache, which a later release may discard.
SUMMARIES = """block block_moments cluster_sums factor_sums factor_view_sums filled_moments folds
    label_facts labelled_count moments sample survey_result weighted_sums wild_rows"""
# These are never written. They have names so that a reduction or a setting can be fingerprinted.
PARTS_OF_KEYS = """batches_added confounds_appended design_folds factor_standardiser fold_scores
    holdout kernel_request keys_by_id rows_with_enough_views take_columns usable_rows
    with_features"""

pytestmark = pytest.mark.parametrize("version", [CURRENT])


def test_every_method_has_a_stored_model(version):
    files = files_in(archive("models", version))
    stored = {json.loads(data)["method"] for name, data in files if name.endswith("model.json")}
    assert METHODS.keys() - stored == set(), REMEDY


def test_every_lasting_record_is_stored_with_all_its_fields(version):
    package_modules()
    files = [file for kind in WRITERS for file in files_in(archive(kind, version))]
    stored = stored_fields((name, data) for name, data in files if "/summaries/" not in name)
    passing = {*SUMMARIES.split(), *PARTS_OF_KEYS.split()}
    lasting = {
        (name, field)
        for name, record_class in records.storable_classes().items()
        if record_class.__module__.startswith("mvdist.")
        and not (name in passing or hasattr(record_class, "summarise"))
        for field in (None, *records.layout_of(record_class).fields.values())
    }
    assert {name for name, _ in lasting - stored} == set(), REMEDY
    assert passing & {name for name, _ in stored} == set()
    assert passing <= records.storable_classes().keys()

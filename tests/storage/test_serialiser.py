"""Values come back as they went in, under names that outlast their classes' names."""

import sys
from collections import Counter
from dataclasses import dataclass, make_dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, floating_dtypes, integer_dtypes
from scipy import sparse

import mvdist
from mvdist import InputError, records, storable
from mvdist.lifecycle.release_0_2 import upgrade_header
from mvdist.linalg.moments import Moments
from mvdist.methods import METHODS
from mvdist.storage.serialiser import NotStorableError, Packed, unpack
from tests.support.paths import FORMATS
from tests.support.releases.stored_records import files_in, stored_fields


@storable("tests.pair")
class Pair(NamedTuple):
    first: object
    second: object


@dataclass
class Undeclared:
    value: int = 0


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = arrays(floating_dtypes() | integer_dtypes(), st.tuples(st.integers(0, 3), st.just(2)))
VALUES = st.recursive(
    SCALARS | ARRAYS | st.floats(width=32).map(np.float32),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.text() | st.tuples(st.integers(), st.text()), inner, max_size=3)
    ),
    max_leaves=8,
)


def round_trip(value):
    return unpack(Packed(value).to_bytes("name"), "name")


@pytest.fixture
def forget(monkeypatch):
    """Call it to forget the test's declarations, as a later release's process would."""
    before = dict(records.storable_classes())

    def reset():
        monkeypatch.setattr(records, "_CLASSES", dict(before))

    reset()
    return reset


@settings(derandomize=True, deadline=None, max_examples=60)
@given(VALUES)
def test_a_value_comes_back_with_its_types_and_its_fingerprint(value):
    copy = round_trip(value)
    assert repr(copy) == repr(value)
    assert Packed(copy).fingerprint() == Packed(value).fingerprint()


def test_rarer_values_come_back_too():
    moments = Moments(2, np.ones(2), np.asfortranarray(np.arange(4.0).reshape(2, 2)))
    value = [2**63, np.float32, moments, np.array(["a", None, 3], object), np.array(["text"])]
    assert repr(round_trip(value)) == repr(value)
    assert (round_trip(sparse.eye_array(3, format="csr")).toarray() == np.eye(3)).all()
    turned = replace(moments, scatter=moments.scatter.T)
    assert Packed(turned).fingerprint() != Packed(moments).fingerprint()


def test_what_would_not_come_back_is_refused():
    class Subclass(Pair):
        pass

    others = Counter(a=1), {1}, len, pd.Series([1]), np.ma.array([1])
    for unknown in (*others, Undeclared(), Subclass(1, 2)):
        with pytest.raises(NotStorableError, match=r"mvdist\.storable"):
            Packed([unknown])


def test_a_class_can_be_renamed_and_moved_and_its_fields_renamed_or_added(forget):
    old = storable("tests.point")(make_dataclass("Old", ["x"]))
    packed = Packed(old(3))
    forget()
    moved = make_dataclass("New", ["across"], namespace={"__module__": "elsewhere"})
    storable("tests.point", stored_as={"across": "x"})(moved)
    assert unpack(packed.to_bytes("name"), "name") == moved(3)
    assert Packed(moved(3)).fingerprint() == packed.fingerprint()
    forget()
    grown = storable("tests.point")(make_dataclass("Grown", ["x", ("y", int, 0)]))
    assert unpack(packed.to_bytes("name"), "name") == grown(3, 0)
    later = Packed(grown(3, 4)).to_bytes("name")
    forget()
    storable("tests.point")(old)
    with pytest.raises(InputError, match="the field 'y', which a later release added"):
        unpack(later, "name")


def test_a_version_changes_the_fingerprint_and_not_the_file(forget):
    first, second = (
        Packed([storable("tests.point", version=version)(make_dataclass("Point", ["x"]))(3)])
        for version in (1, 2)
    )
    assert first.fingerprint() != second.fingerprint()
    assert first.to_bytes("name") == second.to_bytes("name")


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: storable("tests.pair")(Undeclared), r"because .*\.Pair has that name"),
        (lambda: storable("array")(Undeclared), "because mvdist has that name"),
        (lambda: storable("tests.other")(Counter), "neither a dataclass nor a named tuple"),
        (lambda: storable("tests.other", stored_as={"a": "b"})(Undeclared), "has no field 'a'"),
        (lambda: storable(Undeclared), "needs a name"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


def test_a_file_cannot_name_a_class_or_a_module_to_import():
    packed = Packed(None)
    for name in ("mvdist.storage.location.Location", "Undeclared", "colorsys"):
        packed.tree = {name: {}}
        with pytest.raises(InputError, match="which this mvdist lacks"):
            unpack(packed.to_bytes("name"), "name")
    before = set(sys.modules)
    with pytest.raises(InputError, match="no release has stored"):
        upgrade_header(["profile.bin", 0, ["record", "sched", "Event", ["dict"]]])
    assert set(sys.modules) == before


def test_no_name_or_field_that_a_released_file_holds_has_disappeared():
    files = [(path.name, path.read_bytes()) for path in FORMATS.rglob("*") if path.is_file()]
    for path in FORMATS.glob("*.zip"):
        files += files_in(path)
    # 0.2.0 could write this one too, though no stored model has it.
    released = stored_fields(files) | {("unit_rows", "width")}
    assert len({name for name, _ in released}) >= 30

    for name in [*METHODS, "retrain"]:
        getattr(mvdist, name)
    declared = {
        (name, field)
        for name, record_class in records.storable_classes().items()
        for field in (None, *records.layout_of(record_class).fields.values())
    }
    assert released - declared == set()

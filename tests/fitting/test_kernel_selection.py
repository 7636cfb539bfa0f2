"""Choosing a kernel must not flatter the held-out correlations."""

from dataclasses import replace

import numpy as np
import pytest

from mvdist import KernelCCA
from mvdist.fitting.kernel_search import search_kernels, whitened
from mvdist.fitting.kernel_selection import KernelSelection
from mvdist.reductions.folds import fold_numbers


def noise(n_rows, seed=0):
    return list(np.random.default_rng(seed).normal(size=(2, n_rows, 4)))


def test_the_figure_is_the_nested_one_and_no_search_sees_its_fold(monkeypatch):
    nested, found = KernelSelection.nested, []

    def recording(selection, count):
        found.append((selection, nested(selection, count)))
        return found[-1][1]

    monkeypatch.setattr(KernelSelection, "nested", recording)
    model = KernelCCA(1, n_landmarks=6, scale=True, shrinkage=0.1).fit(noise(60))
    ((selection, validated),) = found
    np.testing.assert_allclose(model.cv_correlations_, validated.correlations)

    # Every score that the search for fold 0 sees stays the same when that fold's pairs change.
    def qualities_of_first_search():
        qualities = []

        def search(rows, requests, quality, *options):
            maps = search_kernels(original, requests, lambda rows, maps: 0, *options)[0][0]
            qualities.append(quality(rows, whitened(maps)))
            return (maps, {}), None

        monkeypatch.setattr("mvdist.fitting.kernel_selection.search_kernels", search)
        nested(selection, 1)
        return qualities

    rows = original = selection.rows.with_digests()
    before = qualities_of_first_search()
    in_first = np.flatnonzero(fold_numbers(rows.fold_keys(), 0) == 0)
    shuffled = rows.values["view1"].copy()
    shuffled[in_first] = shuffled[np.roll(in_first, 1)]
    selection = replace(selection, rows=replace(rows, values=rows.values | {"view1": shuffled}))
    after = qualities_of_first_search()
    assert after[0] == pytest.approx(before[0])
    assert after[1] != pytest.approx(before[1])


def test_many_rows_are_not_searched_again(monkeypatch):
    monkeypatch.delattr(KernelSelection, "nested")
    assert abs(KernelCCA(1, n_landmarks=6, scale=True).fit(noise(1100)).cv_correlations_) < 0.1

"""Image networks by nested loops over explicit patches."""

from itertools import product

import numpy as np
from scipy.linalg import eigh


def patches(image, size, mean_removal):
    places = product(range(image.shape[0] - size + 1), range(image.shape[1] - size + 1))
    rows = np.array([image[y : y + size, x : x + size].ravel() for y, x in places], float)
    if mean_removal == "none":
        return rows
    return rows - rows.mean(axis=int(mean_removal == "patch"), keepdims=True)


def responses(image, bank, mean_removal):
    rows = patches(np.pad(image, bank.shape[1] // 2), bank.shape[1], mean_removal)
    return [(rows @ weights.ravel()).reshape(image.shape) for weights in bank]


def maps_after(image, banks, mean_removal):
    maps = [image]
    for bank in banks:
        maps = [new for old in maps for new in responses(old, bank, mean_removal)]
    return maps


def patch_matrix(images, banks, size, mean_removal):
    maps = [image_map for image in images for image_map in maps_after(image, banks, mean_removal)]
    return np.vstack([patches(image_map, size, mean_removal) for image_map in maps])


def learn(views, counts, sizes, mean_removal, shrinkage=None):
    """CCA as a generalised eigenproblem or, without a shrinkage, PCA by an SVD."""
    banks = [[] for _ in views]
    for count, size in zip(counts, sizes, strict=True):
        rows = [
            patch_matrix(*of_view, size, mean_removal) for of_view in zip(views, banks, strict=True)
        ]
        rows = [matrix - matrix.mean(axis=0) for matrix in rows]
        if shrinkage is None:
            weights = [np.linalg.svd(matrix, full_matrices=False)[2][:count] for matrix in rows]
            signs = [largest_signs(directions) for directions in weights]
        else:
            weights = canonical(*rows, shrinkage, count)
            signs = [largest_signs(weights[0])] * 2
        for view_banks, directions, sign in zip(banks, weights, signs, strict=True):
            unit = sign * directions / np.linalg.norm(directions, axis=1, keepdims=True)
            view_banks.append(unit.reshape(count, size, size))
    return banks


def canonical(x, y, shrinkage, count):
    width = x.shape[1]
    within, between = np.zeros((2, 2 * width, 2 * width))
    for span, rows in ((slice(width), x), (slice(width, None), y)):
        target = np.eye(width) * (rows**2).sum() / width
        within[span, span] = (1 - shrinkage) * rows.T @ rows + shrinkage * target
    between[:width, width:] = x.T @ y
    vectors = eigh(between + between.T, within)[1][:, ::-1][:, :count].T
    return vectors[:, :width], vectors[:, width:]


def largest_signs(weights):
    """Of the first weight within a thousandth of the largest."""
    return np.array(
        [[np.sign(vector[abs(vector) >= 0.999 * abs(vector).max()][0])] for vector in weights]
    )


def codes(image, banks, mean_removal):
    planes = []
    for source in maps_after(image, banks[:-1], mean_removal):
        plane = np.zeros(image.shape, int)
        for j, response in enumerate(responses(source, banks[-1], mean_removal), 1):
            plane += 2 ** (len(banks[-1]) - j) * (response > 1e-9)
        planes.append(plane)
    return planes


def histograms(planes, n_bins, block, stride):
    features = []
    for plane in planes:
        for top in range(0, plane.shape[0] - block[0] + 1, stride[0]):
            for left in range(0, plane.shape[1] - block[1] + 1, stride[1]):
                counts = np.zeros(n_bins)
                for y, x in product(range(block[0]), range(block[1])):
                    counts[plane[top + y, left + x]] += 1
                features.append(counts * n_bins / counts.sum())
    return np.concatenate(features)

"""Dense reference solvers that share no code with mvdist."""

from itertools import combinations

import numpy as np
from scipy import linalg


def centred(values):
    values = np.asarray(values, np.float64)
    return values - values.mean(axis=0)


def qr_correlations(x, y):
    return linalg.svdvals(np.linalg.qr(centred(x))[0].T @ np.linalg.qr(centred(y))[0])


def shrunk_covariance(values, shrinkage):
    return (1 - shrinkage) * np.atleast_2d(np.cov(values.T)) + shrinkage * np.eye(values.shape[1])


def dense_ridge(views, shrinkages, count):
    """Weights from the generalised eigenproblem of the cross-covariances."""
    joint = np.cov(np.hstack(views).T) - linalg.block_diag(*(np.cov(view.T) for view in views))
    metric = linalg.block_diag(*map(shrunk_covariance, views, shrinkages))
    vectors = linalg.eigh(joint, metric)[1][:, ::-1][:, :count] * np.sqrt(len(views))
    return np.split(vectors, np.cumsum([view.shape[1] for view in views])[:-1])


def pair_correlations(scores):
    def pearson(a, b):
        return [np.corrcoef(a[:, k], b[:, k])[0, 1] for k in range(a.shape[1])]

    return np.mean([pearson(a, b) for a, b in combinations(map(np.asarray, scores), 2)], axis=0)

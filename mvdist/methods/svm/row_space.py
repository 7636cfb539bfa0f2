"""An SVM's weights are a mix of its rows, so on few rows it can be solved with few features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvdist.linalg.whitening import positive_eigenpairs
from mvdist.methods.svm.loss_sums import FeatureRows
from mvdist.methods.svm.newton import NewtonProblem, NewtonStart, solve_on_rows


def row_space_starts(
    rows: FeatureRows, problems: Sequence[NewtonProblem], tol: float, max_iter: int
) -> list[NewtonStart]:
    """Return starts for problems that differ only in their positive class.

    If they have one function, of more features than there are rows, the starts are their solutions
    in the rows' span. A step there costs the cube of the rows, and not of the features. Other
    problems start at 0.
    """
    (inputs, *coupled), ridge = problems[0].task.functions, problems[0].ridge
    if coupled or len(ridge) - 1 <= len(rows.codes):
        return [NewtonStart(np.zeros(len(ridge))) for _ in problems]
    # In these units every weight but the bias has a ridge of 1, which a rotation keeps.
    units = ridge[:-1] ** -0.5
    features = np.hstack([rows.features[kernel] for kernel in inputs.kernels]) * units
    variances, axes = positive_eigenpairs(features @ features.T)
    reduced = rows._replace(features=[axes * np.sqrt(variances)])
    to_weights = (features * units).T @ (axes / np.sqrt(variances))
    functions = (replace(inputs, kernels=(0,)),)
    ridge, starts = np.append(np.ones(len(variances)), ridge[-1]), []
    for problem in problems:
        smaller = NewtonProblem(replace(problem.task, functions=functions), ridge)
        found = solve_on_rows(reduced, smaller, NewtonStart(0 * ridge), tol, max_iter)
        weights = np.append(to_weights @ found.weights[:-1], found.weights[-1])
        starts.append(NewtonStart(weights, found.smoothing))
    return starts

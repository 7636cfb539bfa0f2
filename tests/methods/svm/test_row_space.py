"""On few rows, the solution in the rows' span leaves Newton's method nothing to do."""

import numpy as np
import pytest

from mvdist.methods.svm.kernels import Inputs
from mvdist.methods.svm.loss_sums import BinaryTask, FeatureRows
from mvdist.methods.svm.losses import hinge
from mvdist.methods.svm.newton import NewtonProblem, NewtonStart, solve_on_rows
from mvdist.methods.svm.row_space import row_space_starts


@pytest.mark.parametrize("bias_ridge", [0.0, 2.0])
@pytest.mark.parametrize("view", [None, "a"])
def test_the_starts_solve_the_problems_in_all_the_features(view, bias_ridge):
    rng = np.random.default_rng(0)
    features = list(rng.normal(size=(3, 15, 20))[:, np.arange(18) % 15])
    rows = FeatureRows(features, {"a": np.arange(18) > 2}, np.arange(18) % 3, rng.uniform(1, 2, 18))
    ridge = np.repeat([1.0, 1e6, bias_ridge], [20, 20, 1])
    tasks = [BinaryTask((Inputs((0, 2), view),), hinge(1.0), code) for code in range(3)]
    problems = [NewtonProblem(task, ridge) for task in tasks]
    for problem, start in zip(problems, row_space_starts(rows, problems, 1e-6, 200), strict=True):
        found = solve_on_rows(rows, problem, start, 1e-6, 200)
        from_zero = solve_on_rows(rows, problem, NewtonStart(0 * ridge), 1e-6, 200)
        assert found.n_steps == 0 < from_zero.n_steps
        assert found.objective == pytest.approx(from_zero.objective, rel=1e-5)

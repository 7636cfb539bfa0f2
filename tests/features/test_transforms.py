"""Each step of `preprocess` against its definition elsewhere, and on bad input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import mvdist
from mvdist import InputError
from mvdist.arrays import dense

COUNTS = np.random.default_rng(0).poisson(np.linspace(0.3, 9, 5), size=(40, 5)).astype(np.uint8)
OTHER = np.random.default_rng(1).normal(size=(40, 3))
FLOATS = COUNTS.astype(float)


def after(step, training, new):
    model = mvdist.RidgeCCA(1, shrinkage=0.5, scale=False, preprocess=[step, None])
    model.fit([training, OTHER[: training.shape[0]]])
    return model.preprocessing_.values("view0", mvdist.as_corpus([new]).first_rows(100))


def pearson(counts, theta):
    means = stats.contingency.expected_freq(counts)
    return (counts - means) / stats.nbinom.std(theta, theta / (theta + means))


EXPECTED = {
    "log1p": np.log(1 + FLOATS),
    "log_normalize": np.log(1 + 1e4 * normalize(FLOATS, "l1")),
    "log_normalize:1e+6": np.log(1 + 1e6 * normalize(FLOATS, "l1")),
    "unit_length": normalize(FLOATS),
    "binary": np.sign(FLOATS),
    "tfidf": TfidfTransformer().fit_transform(FLOATS).toarray(),
    "log1p + tfidf": TfidfTransformer().fit_transform(np.log1p(FLOATS)).toarray(),
    "clr:0.5": np.log((FLOATS + 0.5) / stats.gmean(FLOATS + 0.5, axis=1)[:, None]),
    "pearson_residuals": pearson(FLOATS, 100),
    "pearson_residuals:5": pearson(FLOATS, 5),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("step", EXPECTED)
def test_new_rows_get_what_the_training_rows_got(step, container):
    found = after(step, container(COUNTS), container(COUNTS[:7]))
    assert_allclose(dense(found), EXPECTED[step][:7], atol=1e-12)
    must_be_dense = container is np.asarray or step.startswith(("clr", "pearson"))
    assert sparse.issparse(found) != must_be_dense


@pytest.mark.parametrize("step", EXPECTED)
def test_a_row_of_zeros_gives_zeros(step):
    assert_allclose(after(step, COUNTS, np.zeros((1, 5))), 0, atol=1e-15)


def test_a_pearson_residual_is_cut_off_and_is_zero_in_a_column_that_had_no_counts():
    found = after("pearson_residuals", COUNTS * [1, 0, 1, 1, 1], np.array([[900, 5, 0, 0, 0]]))
    assert_allclose(found[0, :2], [np.sqrt(40), 0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("step", sorted(EXPECTED.keys() - {"unit_length"}))
def test_a_negative_count_is_refused(step, container):
    negative = FLOATS.copy()
    negative[3, 2] = -1
    for training in (negative, FLOATS):
        with pytest.raises(InputError, match=r"'view0' has -1 at row 3, column 2.*before any log"):
            after(step, container(training), container(negative))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("clr", "has 0 at row .*add a pseudocount, as in 'clr:1'"),
        ("tf-idf", "did you mean 'tfidf'"),
        ("clr:-1", "takes a positive number"),
        ("clr:nan", "takes a positive number"),
        ("log1p:2", "take a number"),
        ("log1p+", "has no step ''"),
        (np.log1p, "the name of a step"),
    ],
)
def test_mistakes_are_named(step, message):
    with pytest.raises(InputError, match=message):
        after(step, COUNTS, COUNTS)

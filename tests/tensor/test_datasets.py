import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from skcr.datasets import load_serology, make_tensor_regression


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_ground_truth_is_true(symmetric):
    options = {"symmetric": symmetric, "n_covariates": 2, "snr": 3, "random_state": 0}
    data = make_tensor_regression(2000, (7, 7, 2), **options)
    assert_allclose(np.tensordot(data.X, data.coef, 3), data.signal, atol=1e-12)
    best = data.signal + data.covariates @ data.covariate_coef
    assert data.signal.var() / (data.y - best).var() == pytest.approx(3)
    assert r2_score(data.y, best) == pytest.approx(data.ceiling, abs=0.01)
    assert np.array_equal(data.X, data.X.swapaxes(1, 2)) == symmetric
    assert_array_equal(data.y, make_tensor_regression(2000, (7, 7, 2), **options).y)
    if not symmetric:
        assert_allclose(np.einsum("ir,jr,kr->ijk", *data.factors), data.coef, atol=1e-12)


def test_neighbours_are_correlated_as_asked():
    X = make_tensor_regression(5000, (3, 3), correlation=0.6, random_state=0).X
    assert_allclose(np.corrcoef(X[:, 1, 1], [X[:, 0, 1], X[:, 1, 2]])[0, 1:], 0.6, atol=0.03)


def test_serology_outcomes_are_in_order_of_severity():
    data = load_serology()
    assert set(data.status[data.y == 0]) == {"Negative"}
    assert set(data.status[data.y == 4]) == {"Deceased"}

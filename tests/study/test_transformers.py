import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from skcr.tensor import (
    EdgesToMatrices,
    FisherZ,
    LogTransform,
    MatricesToEdges,
    MaxNormalizer,
    TensorFlattener,
    TensorUnflattener,
)


def correlations(n=6, regions=4):
    series = np.random.default_rng(0).normal(size=(n, regions, 30))
    return np.array([np.corrcoef(each) for each in series])


# scikit-learn's checks feed any numbers in any number of columns. These subclasses bring them into
# the transformer's domain, and leave all validation as it is.
class AnyFisherZ(FisherZ):
    def _forward(self, tensors):
        return super()._forward(tensors / (1 + np.abs(tensors)))


class AnyEdgesToMatrices(EdgesToMatrices):
    def _shape_after(self, shape):
        return super()._shape_after((3,))

    def _forward(self, tensors):
        return super()._forward(tensors[:, [0, -1, 0]])

    def _stays_flat(self):
        return True


class AnyMatricesToEdges(MatricesToEdges):
    def _shape_after(self, shape):
        return super()._shape_after((shape[0] + 1, shape[0] + 1))

    def _forward(self, tensors):
        tensors = np.hstack([tensors, tensors[:, :1]])
        return super()._forward(tensors[:, None] + tensors[:, :, None])


@pytest.mark.parametrize(
    "transformer",
    [
        TensorFlattener(),
        TensorUnflattener(),
        LogTransform(),
        MaxNormalizer(),
        AnyFisherZ(),
        AnyEdgesToMatrices("upper"),
        AnyMatricesToEdges("lower"),
    ],
    ids=repr,
)
def test_scikit_learn_checks(transformer):
    assert len(check_estimator(transformer, on_skip=None)) > 30


def test_each_order_matches_its_source():
    edges = np.arange(1.0, 11.0)
    assert_array_equal(EdgesToMatrices("upper").fit_transform([edges])[0], squareform(edges))
    lower = EdgesToMatrices("lower").fit_transform([edges])[0]
    assert_array_equal(lower[np.tril_indices(5, -1)], edges)
    column_by_column = lower.ravel("F")[np.triu(np.ones((5, 5), bool), 1).ravel("F")]
    assert_array_equal(column_by_column, edges)


def test_order_is_never_guessed():
    with pytest.raises(TypeError, match="order"):
        EdgesToMatrices()
    with pytest.raises(ValueError, match="order must be one of 'upper', 'lower'"):
        EdgesToMatrices("auto").fit(np.ones((2, 3)))


@given(
    st.integers(2, 7),
    st.sampled_from(["upper", "lower"]),
    st.booleans(),
    st.sampled_from([(), (1,), (3,)]),
)
def test_edges_and_matrices_are_inverses(regions, order, diagonal, rest):
    X = np.random.default_rng(regions).normal(size=(3, regions, regions, *rest))
    X = X + X.swapaxes(1, 2)
    if not diagonal:
        X[:, range(regions), range(regions)] = 0
    to_edges = MatricesToEdges(order, diagonal=diagonal)
    to_matrices = EdgesToMatrices(order, diagonal=diagonal)
    edges = to_edges.fit_transform(X)
    assert_array_equal(to_matrices.fit_transform(edges), X)
    assert_array_equal(to_edges.inverse_transform(edges), X)
    assert_array_equal(to_matrices.inverse_transform(X), edges)


@pytest.mark.parametrize(
    "transformer",
    [FisherZ(), LogTransform(0.1), MaxNormalizer(), MatricesToEdges("upper"), TensorFlattener()],
    ids=repr,
)
def test_flat_input_gives_the_same_tensors_and_keeps_covariates(transformer):
    X, covariates = np.abs(correlations()), np.full((6, 2), -70.0)
    flat = np.hstack([X.reshape(6, -1), covariates])
    X.flags.writeable = flat.flags.writeable = False
    expected = clone(transformer).fit_transform(X).reshape(6, -1)
    step = clone(transformer).set_params(tensor_shape=(4, 4), n_covariates=2)
    assert_array_equal(step.fit(flat).transform(flat), np.hstack([expected, covariates]))
    if hasattr(step, "inverse_transform"):
        assert_allclose(
            step.transform(step.inverse_transform(step.transform(flat))), step.transform(flat)
        )


def test_values():
    X = correlations()
    off = ~np.eye(4, dtype=bool)
    z = FisherZ().fit(X)
    assert_allclose(z.transform(X)[:, off], np.log((1 + X[:, off]) / (1 - X[:, off])) / 2)
    assert not z.transform(X)[:, ~off].any()
    assert_allclose(z.inverse_transform(z.transform(X)), X)
    assert_allclose(LogTransform(2).fit_transform(X**2), np.log(X**2 + 2) - np.log(2), atol=1e-15)
    layers = np.stack([3 * X, -5 * X, 0 * X], axis=-1)
    assert_allclose(MaxNormalizer().fit_transform(layers), np.stack([X, -X, 0 * X], axis=-1))
    assert_array_equal(TensorUnflattener((4, 4)).fit_transform(X.reshape(6, 16)), X)


def test_an_infinite_diagonal_can_be_dropped():
    X = correlations()
    X[:, range(4), range(4)] = np.inf
    assert np.isfinite(MatricesToEdges("upper").fit_transform(X)).all()
    with pytest.raises(ValueError, match="NaN or infinity"):
        MatricesToEdges("upper", diagonal=True).fit(X)


@pytest.mark.parametrize(
    ("transformer", "X", "message"),
    [
        (EdgesToMatrices("upper"), np.ones((2, 7)), "No symmetric matrix has 7 edges"),
        (MatricesToEdges("upper"), np.ones((2, 3, 4)), "square"),
        (MatricesToEdges("upper"), np.arange(18.0).reshape(2, 3, 3), "not symmetric"),
        (MatricesToEdges("upper"), np.tril(np.ones((2, 3, 3))), "not symmetric"),
        (FisherZ(), [[0.1, 0.2], [0.3, 1.4]], r"between -1 and 1.* samples 1 "),
        (LogTransform(), [[1, -1]], "Negative"),
        (LogTransform(0), [[1, 1]], "offset"),
        (TensorUnflattener((4, 4)), np.ones((2, 20)), r"\(4, 4\).*\(2, 20\)"),
        (FisherZ(n_covariates=1), np.zeros((2, 3, 3)), "needs a flat X"),
        (FisherZ(n_covariates=3), np.zeros((2, 3)), "3 covariates"),
    ],
)
def test_bad_input(transformer, X, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit_transform(X)


def test_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(10, 40\).*\(20, 20\)"):
        TensorFlattener().fit(np.ones((2, 20, 20))).transform(np.ones((2, 10, 40)))

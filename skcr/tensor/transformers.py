"""Steps for pipelines on tensors. Each treats every sample on its own, so none can leak.

All take ``X`` as the estimators do: of shape (n_samples, I1, ..., IN), or flat with
``tensor_shape`` and ``n_covariates``. Flat input gives flat output, with the covariates untouched.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skcr._checks import check_choice, check_number, examples
from skcr.tensor import inputs

Shape = tuple[int, ...]
_AS_FLOATS = {"allow_nd": True, "dtype": [np.float64, np.float32], "ensure_all_finite": False}


def _is_square(shape: Shape) -> bool:
    return len(shape) > 1 and shape[0] == shape[1] > 1


def _refuse(bad: np.ndarray, fault: str, remedy: str) -> None:
    """Raise an error that names the samples in which a tensor of flags is true."""
    if bad.any():
        samples = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        raise ValueError(f"{fault} in samples {examples(samples)} (counting from 0). {remedy}")


class TensorTransformer(TransformerMixin, BaseEstimator):
    """The layout of X and its checks. Subclasses map a stack of tensors in ``_forward``."""

    _drops_diagonal = False

    def __init__(self, *, tensor_shape: Sequence[int] | None = None, n_covariates: int = 0):
        self.tensor_shape = tensor_shape
        self.n_covariates = n_covariates

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check X and record its shape; y is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Record the shape of X and transform it; y is ignored."""
        return self._apply(self._fit(X))

    def transform(self, X: Any) -> np.ndarray:
        """Transform each sample. X must have the shape that ``fit`` saw."""
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        if X.shape[1:] != self._given_shape:
            raise ValueError(
                f"X has samples of shape {X.shape[1:]}, but {type(self).__name__} was fitted on "
                f"samples of shape {self._given_shape}."
            )
        self._check_values(X)
        return self._apply(X)

    def _validate(self, X: Any, reset: bool) -> np.ndarray:
        # Beyond two axes, the whole shape says more than scikit-learn's count of axis 1 does.
        if not reset and len(self._given_shape) > 1:
            return check_array(X, **_AS_FLOATS)
        return validate_data(self, X, reset=reset, **_AS_FLOATS)

    def _fit(self, X: Any) -> np.ndarray:
        check_number("n_covariates", self.n_covariates, 0, integer=True)
        X = self._validate(X, reset=True)
        shape = inputs.tensor_shape(X, self.tensor_shape, self.n_covariates)
        self._output_shape = self._shape_after(shape)
        self._given_shape, self.tensor_shape_ = X.shape[1:], shape
        self._check_values(X)
        return X

    def _split(self, X: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        flat, size = X.reshape(len(X), -1), math.prod(shape)
        return flat[:, :size].reshape(-1, *shape), flat[:, size:]

    def _check_values(self, X: np.ndarray) -> None:
        bad = ~np.isfinite(X)
        if self._drops_diagonal and _is_square(self.tensor_shape_):
            bad, covariates = self._split(bad, self.tensor_shape_)
            diagonal = np.arange(bad.shape[1])
            bad[:, diagonal, diagonal] = False
            bad = bad.reshape(len(X), -1).any(axis=1) | covariates.any(axis=1)
        _refuse(bad, "X has NaN or infinity", "Fill in those values or drop the samples.")

    def _apply(self, X: np.ndarray) -> np.ndarray:
        tensors, covariates = self._split(X, self.tensor_shape_)
        result = self._forward(tensors)
        if self.n_covariates:
            return np.hstack([result.reshape(len(X), -1), covariates])
        return result.reshape(len(X), -1) if self._stays_flat() else result

    def _stays_flat(self) -> bool:
        return self._given_shape != self.tensor_shape_

    def _shape_after(self, shape: Shape) -> Shape:
        """Check the parameters, and return the shape that a tensor of this shape is given."""
        return shape

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        return tensors.reshape(-1, *self._output_shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Invertible(TensorTransformer):
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Undo ``transform``. A diagonal that it dropped comes back as 0, or 1 for correlations."""
        check_is_fitted(self)
        X = check_array(X, **_AS_FLOATS)
        flat = (math.prod(self._output_shape) + self.n_covariates,)
        if X.shape[1:] != flat and (X.shape[1:] != self._output_shape or self.n_covariates):
            raise ValueError(
                f"X has samples of shape {X.shape[1:]}, but transform gives tensors of shape "
                f"{self._output_shape} and {self.n_covariates} covariates."
            )
        tensors, covariates = self._split(X, self._output_shape)
        result = np.hstack([self._backward(tensors).reshape(len(X), -1), covariates])
        return result.reshape(-1, *self._given_shape)

    def _backward(self, tensors: np.ndarray) -> np.ndarray:
        return tensors


class _Reshaper(_Invertible):
    def _check_values(self, X: np.ndarray) -> None:
        """Let missing values through, since an imputer may come next."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TensorFlattener(_Reshaper):
    """Turn each tensor into a row in C order, for steps that accept only two axes.

    Examples
    --------
    >>> TensorFlattener().fit_transform(np.zeros((5, 3, 4))).shape
    (5, 12)
    """

    def _shape_after(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


class TensorUnflattener(_Reshaper):
    """Turn each row into a tensor of shape ``tensor_shape``, in C order.

    Rows that end in covariates have to stay flat, and pass unchanged.

    Examples
    --------
    >>> TensorUnflattener((3, 4)).fit_transform(np.zeros((5, 12))).shape
    (5, 3, 4)
    """

    def __init__(self, tensor_shape: Sequence[int] | None = None, *, n_covariates: int = 0):
        super().__init__(tensor_shape=tensor_shape, n_covariates=n_covariates)

    def _stays_flat(self) -> bool:
        return False


class _Edges(_Invertible):
    def __init__(
        self,
        order: str,
        *,
        diagonal: bool = False,
        tensor_shape: Sequence[int] | None = None,
        n_covariates: int = 0,
    ):
        super().__init__(tensor_shape=tensor_shape, n_covariates=n_covariates)
        self.order = order
        self.diagonal = diagonal

    def _triangle(self, n_regions: int) -> tuple[np.ndarray, ...]:
        check_choice("order", self.order, ["upper", "lower"])
        check_choice("diagonal", self.diagonal, [False, True])

        if self.order == "lower":
            return np.tril_indices(n_regions, 0 if self.diagonal else -1)
        return np.triu_indices(n_regions, 0 if self.diagonal else 1)

    def _to_matrices(self, edges: np.ndarray, shape: Shape) -> np.ndarray:
        rows, columns = self._triangle(shape[0])
        source = np.zeros(shape[:2], int)
        source[rows, columns] = source[columns, rows] = np.arange(len(rows))
        matrices = edges.take(source, axis=1)
        if not self.diagonal:
            matrices[:, np.arange(shape[0]), np.arange(shape[0])] = 0
        return matrices

    def _to_edges(self, matrices: np.ndarray) -> np.ndarray:
        n_samples, n_regions, _, *rest = matrices.shape
        rows, columns = self._triangle(n_regions)
        entries = matrices.reshape(n_samples, -1, *rest)
        edges = entries.take(rows * n_regions + columns, axis=1)
        mirror = entries.take(columns * n_regions + rows, axis=1)
        if not np.array_equal(edges, mirror) and mirror[:, rows != columns].any():
            _refuse(
                np.abs(edges - mirror) > 1e-5 * np.abs(edges).max(),
                "The matrix is not symmetric",
                "One triangle would lose values: average it with its transpose, or flatten it.",
            )
        return edges


class EdgesToMatrices(_Edges):
    """Turn vectors of edges, (n_samples, n_edges, ...), into symmetric matrices.

    Parameters
    ----------
    order : {"upper", "lower"}
        The triangle that the vectors list row by row. Both have the same length, so it cannot be
        guessed. ``"upper"`` is the order of ``numpy.triu_indices`` and SciPy's ``squareform``.
        ``"lower"`` is that of ``numpy.tril_indices`` and nilearn, and of the *upper* triangle
        taken column by column, as MATLAB and R do.
    diagonal : bool, default=False
        Whether the vectors hold the diagonal. If not, it is set to 0.

    Examples
    --------
    >>> EdgesToMatrices("lower").fit_transform([[1, 2, 3, 4, 5, 6]])[0]
    array([[0., 1., 2., 4.],
           [1., 0., 3., 5.],
           [2., 3., 0., 6.],
           [4., 5., 6., 0.]])
    """

    def _shape_after(self, shape: Shape) -> Shape:
        n_regions = (math.isqrt(8 * shape[0] + 1) - 1) // 2 + (not self.diagonal)
        if len(self._triangle(n_regions)[0]) != shape[0]:
            raise ValueError(
                f"No symmetric matrix has {shape[0]} edges: {n_regions} regions have "
                f"{len(self._triangle(n_regions)[0])}. Check diagonal= and n_covariates=."
            )
        return (n_regions, n_regions, *shape[1:])

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        return self._to_matrices(tensors, self._output_shape)

    def _backward(self, tensors: np.ndarray) -> np.ndarray:
        return self._to_edges(tensors)


class MatricesToEdges(_Edges):
    """List each edge of symmetric matrices once. The inverse of :class:`EdgesToMatrices`.

    Examples
    --------
    >>> MatricesToEdges("upper").fit_transform([[[1, 2, 3], [2, 1, 4], [3, 4, 1]]])
    array([[2., 3., 4.]])
    """

    @property
    def _drops_diagonal(self) -> bool:  # type: ignore[override]
        return not self.diagonal

    def _shape_after(self, shape: Shape) -> Shape:
        if not _is_square(shape):
            raise ValueError(
                f"Tensors of shape {shape} do not start with a square matrix. For flat X, give "
                "tensor_shape."
            )
        return (len(self._triangle(shape[0])[0]), *shape[2:])

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        return self._to_edges(tensors)

    def _backward(self, tensors: np.ndarray) -> np.ndarray:
        return self._to_matrices(tensors, self.tensor_shape_)


class FisherZ(_Invertible):
    """Replace correlations by their inverse hyperbolic tangent, and a matrix's diagonal by 0.

    Examples
    --------
    >>> FisherZ().fit_transform([[[1, 0.5], [0.5, 1]]]).round(3)
    array([[[0.   , 0.549],
            [0.549, 0.   ]]])
    """

    _drops_diagonal = True

    def _with_diagonal(self, tensors: np.ndarray, value: float) -> np.ndarray:
        if _is_square(self.tensor_shape_):
            diagonal = np.arange(tensors.shape[1])
            tensors[:, diagonal, diagonal] = value
        return tensors

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        correlations = self._with_diagonal(tensors.copy(), 0)
        if max(correlations.max(), -correlations.min()) >= 1:
            _refuse(
                np.abs(correlations) >= 1,
                "Fisher's z needs correlations strictly between -1 and 1, but X has others",
                "Are they z values already? For flat matrices, tensor_shape locates the diagonal.",
            )
        z = 1 + correlations  # NumPy's log is several times faster than its arctanh
        z /= np.subtract(1, correlations, out=correlations)
        return np.multiply(np.log(z, out=z), 0.5, out=z)

    def _backward(self, tensors: np.ndarray) -> np.ndarray:
        return self._with_diagonal(np.tanh(tensors), 1)


class LogTransform(_Invertible):
    """Replace non-negative values, such as streamline counts, by ``log(1 + x / offset)``.

    Parameters
    ----------
    offset : float, default=1
        The size below which values are left nearly linear. An absent edge stays 0.

    Examples
    --------
    >>> LogTransform().fit_transform([[0, 9, 99]]).round(3)
    array([[0.   , 2.303, 4.605]])
    """

    def __init__(
        self,
        offset: float = 1.0,
        *,
        tensor_shape: Sequence[int] | None = None,
        n_covariates: int = 0,
    ):
        super().__init__(tensor_shape=tensor_shape, n_covariates=n_covariates)
        self.offset = offset

    def _check_values(self, X: np.ndarray) -> None:
        check_number("offset", self.offset, 0, ends="()")
        super()._check_values(X)
        negative = self._split(X, self.tensor_shape_)[0] < 0
        _refuse(negative, "Negative values in data", "For correlations, use FisherZ.")

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        ratios = tensors / float(self.offset)
        return np.log1p(ratios, out=ratios)

    def _backward(self, tensors: np.ndarray) -> np.ndarray:
        return np.expm1(tensors) * float(self.offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class MaxNormalizer(TensorTransformer):
    """Divide each matrix by its largest absolute value, as the SURF paper does.

    A matrix spans the first two modes, so each further modality is scaled on its own. A matrix of
    zeros stays as it is.

    Examples
    --------
    >>> MaxNormalizer().fit_transform([[[0, 4], [4, 2]]])
    array([[[0. , 1. ],
            [1. , 0.5]]])
    """

    def _forward(self, tensors: np.ndarray) -> np.ndarray:
        largest = np.abs(tensors).max(axis=1, keepdims=True)
        if tensors.ndim > 2:
            largest = largest.max(axis=2, keepdims=True)
        return tensors / np.where(largest > 0, largest, 1)

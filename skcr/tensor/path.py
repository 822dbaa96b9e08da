"""The regularisation path of one sparse unit-rank tensor, on the data as given."""

import warnings
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_X_y

from skcr._checks import check_number, require_memory
from skcr.tensor.inputs import refuse_masked

if TYPE_CHECKING:
    from skcr.tensor.kernels import Fit, Tensor


class SurfPath(NamedTuple):
    """The points of a path, each the tensor ``sigma * w_1 o ... o w_N``.

    Attributes
    ----------
    lambdas : ndarray of shape (n_steps,)
        The l1 penalty, which never rises.
    sigmas : ndarray of shape (n_steps,)
        The l1 norm of the tensor.
    factors : list of ndarray of shape (n_steps, I_n)
        One matrix for each mode, with rows of unit l1 norm.
    """

    lambdas: np.ndarray
    sigmas: np.ndarray
    factors: list[np.ndarray]

    def coef(self, step: int = -1) -> np.ndarray:
        """Return the dense tensor at a step. A path with no points ends at zero."""
        if step == -1 and not len(self.sigmas):
            return np.zeros([f.shape[1] for f in self.factors])
        return self.sigmas[step] * reduce(np.multiply.outer, [f[step] for f in self.factors])


def surf_path(
    X: ArrayLike,
    y: ArrayLike,
    step_size: float = 0.05,
    alpha: float = 0.1,
    tol: float = 1e-4,
    max_steps: int = 1000,
    *,
    min_penalty: float = 0.0,
) -> SurfPath:
    """Trace the stagewise path of a sparse unit-rank regression (SURF).

    The path approximates, for falling ``lambda``, the unit-rank ``W`` that minimises::

        |y - <X, W>|^2 / n_samples + alpha |W|_F^2 + lambda |W|_1

    Nothing is centred or scaled, and constant entries are never chosen.

    Parameters
    ----------
    X : array-like of shape (n_samples, I_1, ..., I_N)
        float32 is worked on as it is, and anything else as float64.
    y : array-like of shape (n_samples,)
    step_size : float, default=0.05
        How much one move changes the l1 norm of ``W``. Smaller steps follow the exact path better.
    alpha : float, default=0.1
        The ridge penalty.
    tol : float, default=1e-4
        The least gain in the objective for which a move is made at the current ``lambda``.
    max_steps : int, default=1000
        The most points to return. Each holds whatever follows, so a path that ends here warns
        only if it was asked to reach a ``min_penalty`` above 0.
    min_penalty : float, default=0.0
        Stop before ``lambda`` falls below this.

    Returns
    -------
    path : SurfPath
        It has no points if even the best first step does not lower the objective.

    Examples
    --------
    >>> from skcr import surf_path
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(200, (6, 5), rank=1, n_active=2, random_state=0)
    >>> path = surf_path(data.X, data.y, min_penalty=0.1)
    >>> int(abs(path.coef()).argmax()) == int(abs(data.coef).argmax())
    True
    """
    from skcr.tensor.solvers import Stagewise, split_factors

    check_number("step_size", step_size, 0, ends="()")
    check_number("max_steps", max_steps, 1, integer=True)
    for name, value in [("alpha", alpha), ("tol", tol), ("min_penalty", min_penalty)]:
        check_number(name, value, 0)
    tensor, fit, entry = _prepare(X, y, step_size)
    solver = Stagewise(tensor, fit, entry, step_size, alpha, tol)
    lambdas: list[float] = []
    points = []
    started = not solver.ended
    while started and len(lambdas) < min(solver.steps, max_steps) and solver.penalty >= min_penalty:
        lambdas.append(solver.penalty)
        points.append(solver.factors.copy())
        solver.advance(fit, float(min_penalty), solver.steps + 1)
    if min_penalty and len(lambdas) == max_steps < solver.steps:
        message = (
            f"The path reached max_steps={max_steps} at lambda={lambdas[-1]:g}, above "
            f"min_penalty={min_penalty:g}. Raise max_steps, or step_size."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    joined = np.reshape(points, (len(points), solver.factors.size))
    return SurfPath(np.array(lambdas), *split_factors(tensor, joined))


def acs_path(X: ArrayLike, y: ArrayLike, lambdas: ArrayLike, alpha: float = 0.1) -> SurfPath:
    """Find coordinate-wise minima of the objective of `surf_path` by alternating convex search.

    These are the points that the stagewise path approaches as its step shrinks.

    Parameters
    ----------
    X : array-like of shape (n_samples, I_1, ..., I_N)
    y : array-like of shape (n_samples,)
    lambdas : array-like of shape (n_steps,)
        The l1 penalties, from high to low. Each solution starts from the one before.
    alpha : float, default=0.1
        The ridge penalty.

    Returns
    -------
    path : SurfPath

    Examples
    --------
    >>> from skcr.datasets import make_tensor_regression
    >>> from skcr.tensor.path import acs_path
    >>> data = make_tensor_regression(200, (6, 5), rank=1, n_active=2, random_state=0)
    >>> (acs_path(data.X, data.y, [10, 0.1]).sigmas > 0).tolist()
    [False, True]
    """
    from skcr.tensor.solvers import Alternating, split_factors

    check_number("alpha", alpha, 0)
    lambdas = np.array(lambdas, float, ndmin=1)
    if lambdas.ndim > 1 or not (np.isfinite(lambdas).all() and all(np.diff([*lambdas, 0]) <= 0)):
        raise ValueError("lambdas must be a list of non-negative numbers, from high to low.")
    tensor, fit, entry = _prepare(X, y, 0.0)
    tol = 100 * np.finfo(tensor.data.dtype).eps * (fit.weights @ fit.residual**2)
    solver = Alternating(tensor, entry, alpha, tol)
    points = np.empty((len(lambdas), solver.factors.size))
    for point, penalty in zip(points, lambdas, strict=True):
        if not solver.advance(fit, penalty, 10_000):
            message = f"The search did not converge at lambda={penalty:g}. Raise alpha."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        point[:] = solver.factors
    return SurfPath(lambdas, *split_factors(tensor, points))


def _prepare(X: ArrayLike, y: ArrayLike, step_size: float) -> tuple["Tensor", "Fit", int]:
    """Lay the data out for the kernels, and find the entry on which a first step gains most."""
    from skcr.tensor.design import blocks, flat_view, make_tensor
    from skcr.tensor.kernels import Fit

    refuse_masked(X, y)
    samples, response = check_X_y(X, y, dtype=[np.float64, np.float32], allow_nd=True)
    response = check_array(response, ensure_2d=False, dtype=samples.dtype, input_name="y")
    if not samples.size:
        raise ValueError(f"X has no entries: its shape is {samples.shape}.")
    require_memory(samples.nbytes, "The path", "Pass X as float32, or crop it.")
    flat, columns = flat_view(samples, samples.shape[1:])
    data = np.zeros((flat.shape[1] + 1, len(flat)), flat.dtype)
    varies = np.empty(flat.shape[1], bool)
    for run in blocks(flat.shape[1], 8 * len(flat), least=16):  # whole, the cache would thrash
        block = flat[:, columns.ravel()[run]]
        varies[run] = (block != block[0]).any(axis=0)
        np.multiply(block.T, varies[run, None], out=data[1:][run])
    rows = np.arange(1, len(data), dtype=np.uint32) * varies
    weights = np.full(len(flat), 1 / len(flat), flat.dtype)
    fit = Fit(weights, np.empty((0, len(flat)), flat.dtype), response.astype(flat.dtype))
    gains = 2 * np.abs(data @ fit.residual) - step_size * np.einsum("ij,ij->i", data, data)
    if not np.isfinite(gains).all():
        raise ValueError(f"X and y are too large to multiply in {flat.dtype}. Change their units.")
    entry = int(np.where(varies, gains[1:], -np.inf).argmax())
    return make_tensor(data, rows, samples.shape[1:]), fit, entry

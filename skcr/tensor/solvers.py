"""Two ways to follow one unit-rank tensor from a high penalty to a low one."""

from itertools import pairwise

import numpy as np

from skcr.tensor.kernels import (
    Fit,
    Tensor,
    contract,
    descend,
    other_norms,
    project,
    squared_error,
    stagewise,
)


def unit_factors(tensor: Tensor, entries: np.ndarray) -> np.ndarray:
    """Return, for each flat entry, the factors of the tensor that is 1 there and 0 elsewhere."""
    sizes = tensor.bounds[1:] - tensor.bounds[:-1]
    columns = tensor.bounds[:-1] + entries[:, None] // tensor.strides % sizes
    factors = np.zeros((len(entries), tensor.bounds[-1]))
    factors[np.arange(len(entries))[:, None], columns] = 1
    return factors


def split_factors(tensor: Tensor, factors: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Turn rows of joined factors into their l1 norms and a matrix of unit rows for each mode."""
    parts = [factors[:, start:stop] for start, stop in pairwise(tensor.bounds)]
    norms = np.array([np.abs(part).sum(axis=1) for part in parts])
    divisors = np.where(norms > 0, norms, 1)
    return norms.prod(axis=0), [part / d[:, None] for part, d in zip(parts, divisors, strict=True)]


def workspace(tensor: Tensor) -> np.ndarray:
    """Return room for Z. With one mode there is nothing to contract, and Z is the data."""
    if tensor.strides.size == 1:
        return tensor.data[1:]
    return np.empty((tensor.bounds[-1], tensor.data.shape[1]), tensor.data.dtype)


class Stagewise:
    """The SURF path. It starts with one step on ``entry``, and keeps the fit's residual current."""

    def __init__(
        self, tensor: Tensor, fit: Fit, entry: int, step_size: float, alpha: float, tol: float
    ) -> None:
        column = tensor.data[tensor.rows[entry]]
        pull = float(column @ (fit.weights * fit.residual))
        self.penalty = 2 * abs(pull) - step_size * (squared_error(column, fit.weights) + alpha)
        # With no tolerance at all, undoing a step would tie with keeping it.
        tol = max(tol, 100 * np.finfo(column.dtype).eps * step_size * abs(pull))
        self.tensor, self.settings = tensor, (float(step_size), float(alpha), float(tol))
        self.steps, self.ended = 1, self.penalty < 0 or pull == 0
        step = 0.0 if self.ended else float(np.copysign(step_size, pull))
        self.factors = unit_factors(tensor, np.array([entry]))[0]
        self.factors[: tensor.bounds[1]] *= step
        fit.residual[:] -= step * column
        project(fit)
        self.Z = workspace(tensor)
        for mode in range(tensor.strides.size):
            contract(tensor, self.factors, mode, False, self.Z)

    def advance(self, fit: Fit, floor: float, max_steps: int) -> bool:
        """Move on to the penalty ``floor``; return whether ``max_steps`` in all were enough."""
        while not self.ended and self.penalty >= floor:
            batch = min(max_steps - self.steps, 100)  # short calls let Ctrl-C through
            if batch <= 0:
                return False
            self.penalty, steps, self.ended = stagewise(
                self.tensor, fit, self.factors, self.Z, self.penalty, floor, *self.settings, batch
            )
            self.steps += steps
            if steps < batch:
                break
        return True


class Alternating:
    """Alternating convex search: an elastic net in one mode at a time, from warm starts."""

    ended = False

    def __init__(self, tensor: Tensor, entry: int, alpha: float, tol: float) -> None:
        self.tensor, self.alpha, self.tol = tensor, float(alpha), float(tol)
        self.start = unit_factors(tensor, np.array([entry]))[0]
        self.start[: tensor.bounds[1]] = 0
        self.factors, self.Z = self.start.copy(), workspace(tensor)

    def advance(self, fit: Fit, floor: float, max_steps: int) -> bool:
        """Minimise at the penalty ``floor``; return whether ``max_steps`` rounds were enough."""
        tensor, factors = self.tensor, self.factors
        for _ in range(max_steps):
            gain = 0.0
            for mode, (start, stop) in enumerate(pairwise(tensor.bounds)):
                l1, l2 = other_norms(tensor, factors, mode)
                contract(tensor, factors, mode, False, self.Z)
                penalties = floor * l1, self.alpha * l2
                members, factor = np.arange(start, stop), factors[start:stop]
                gain += descend(self.Z, members, fit, factor, *penalties, self.tol, 21)[0]
                if not factor.any():
                    factors[:] = self.start
                    return True
            if gain <= self.tol:
                return True
        return False

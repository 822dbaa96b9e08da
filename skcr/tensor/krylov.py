"""Cross-validated ridge regression by Lanczos iterations, for problems too large to decompose.

One Krylov space serves every penalty. Each inner fold has its own, so that none sees the response
of the samples that it holds out, and one belongs to all the samples.

Leaving one out tunes a ridge better than five folds do. Where any sample may be left out,
generalised cross-validation stands in for it, with its traces estimated in the spaces of a few
random probes. It assumes samples of like leverage, so the folds have a veto.
"""

import math

import numpy as np

from skcr._checks import require_memory
from skcr.tensor.folds import Fold, unpenalised

_TOLERANCE = 0.05  # on the residual of the linear system, relative to the held-out error
_LEAST_STEPS = 6  # a diffuse signal may hide behind a few strong patterns
_PROBES = 3
_VETO = 1.1  # times the folds' least loss
_MAX_STEPS = 300  # stopping here only shrinks the fit, and the held-out error accounts for that
_WORST_CONDITION = 1e5  # of the system, beyond which float32's rounding shows in the fit


class Lanczos:
    """The caller multiplies `pulls` by the samples' Gram matrix, and hands that to `advance`."""

    def __init__(self, fold: Fold, grid: np.ndarray, may_give_up: bool) -> None:
        problem, weights = fold.problem, fold.fit.weights
        self.fold, self.grid, self.may_give_up, self.ended = fold, grid, may_give_up, False
        # The spaces are those of the folds, of all the samples (at `whole`), and of the probes.
        self.whole, used = len(problem.train), weights > 0
        probes = np.zeros((_PROBES * problem.may_leave_one_out, len(weights)))
        signs = np.random.default_rng(0).choice([-1, 1], probes[:, used].shape)
        probes[:, used] = signs / np.sqrt(weights[used] * used.sum())
        starts = np.vstack([np.tile(fold.fit.residual, (self.whole + 1, 1)), probes])
        self.weights = np.vstack([problem.train > 0, used, probes != 0]) * weights
        self.bases = np.zeros((len(self.weights), 1 + len(problem.covariates), len(weights)))
        for padded, own in zip(self.bases, self.weights.astype(float), strict=True):
            basis = unpenalised(problem.covariates, own)
            padded[: len(basis)] = basis
        self.residuals = self._unexplained(starts)
        # The directions are orthonormal under the weights. An image is what a direction predicts.
        shape = 2, len(self.weights), 0, len(weights)
        self.directions, self.images = np.empty(shape, weights.dtype)
        # The Gram matrix is tridiagonal in the directions, with their lengths beside the diagonal.
        self.diagonal, self.lengths = np.zeros((2, len(self.weights), _MAX_STEPS + 1))
        self.steps, self.next_check = 0, _LEAST_STEPS
        self.solution: tuple[np.ndarray, np.ndarray] | None = None
        self._extend(self.residuals)

    def pulls(self) -> np.ndarray:
        return self.directions[:, self.steps] * self.weights

    def advance(self, products: np.ndarray) -> None:
        """Take a step.

        Unless it gives up, the last one sets `solution`: held-out predictions, dual coefficients.
        """
        image = self.images[:, self.steps]
        image[:] = self._unexplained(products)
        self.diagonal[:, self.steps] = np.einsum("fs,fs->f", image, self.pulls())
        self.steps += 1
        known = self.directions[:, : self.steps]
        # Once leaves the directions short of orthogonal.
        self._extend(self._unexplained(self._beyond(known, self._beyond(known, image))))
        if self.steps == self.next_check:
            self.next_check = min(self.steps + max(2, self.steps // 5), _MAX_STEPS)
            self._check()

    def _beyond(self, known: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Return what is left of each fold's vector after a fit on its orthonormal rows."""
        overlaps = known @ (vectors * self.weights)[:, :, None]
        return vectors - (overlaps.swapaxes(1, 2) @ known)[:, 0]

    def _unexplained(self, vectors: np.ndarray) -> np.ndarray:
        return self._beyond(self.bases, vectors)

    def _make_room(self) -> None:
        """Grow as needed: for the longest run, many samples would need far more than the data."""
        spaces, steps, n_samples = self.directions.shape
        shape, dtype = (2, spaces, max(16, 2 * steps), n_samples), self.directions.dtype
        require_memory(math.prod(shape) * dtype.itemsize, "The ridge", "Use fewer inner folds.")
        room = np.empty(shape, dtype)
        room[0, :, :steps], room[1, :, :steps] = self.directions, self.images
        self.directions, self.images = room

    def _extend(self, vectors: np.ndarray) -> None:
        if self.steps == self.directions.shape[1]:
            self._make_room()
        lengths = np.sqrt(np.einsum("fs,fs,fs->f", vectors, vectors, self.weights))
        # Once the space is exhausted, only rounding is left.
        lengths[lengths <= 1e-9 * max(self.diagonal.max(), 1e-3)] = 0
        self.lengths[:, self.steps] = lengths
        scales = 1 / np.where(lengths > 0, lengths, np.inf)
        self.directions[:, self.steps] = vectors * (self.weights > 0) * scales[:, None]

    def _check(self) -> None:
        steps, whole, index = self.steps, self.whole, np.arange(self.steps)
        gram = np.zeros((len(self.weights), steps, steps))
        gram[:, index, index] = self.diagonal[:, :steps]
        gram[:, index[1:], index[:-1]] = self.lengths[:, 1:steps]
        values, vectors = np.linalg.eigh(gram)
        penalties = (values[whole, -1] or 1) * self.grid[:, None]
        starts = self.lengths[:, :1, None] * vectors[:, :1]
        # For each space and penalty, the coefficient of each direction, and the system's residual.
        duals = starts / (values.clip(0)[:, None] + penalties) @ vectors.swapaxes(1, 2)
        gaps = (duals[..., -1] * self.lengths[:, steps, None]) ** 2
        losses = self._held_out_losses(duals)
        scores = losses
        if len(duals) > whole + 1:
            left = penalties * duals[whole:]  # what the fit leaves of the response and the probes
            squares = (left**2).sum(axis=2) + gaps[whole:]
            slack = self.lengths[whole + 1 :, 0] @ left[1:, :, 0] / _PROBES
            freedom = np.count_nonzero(self.weights[whole]) * slack**2 / squares[1:].mean(axis=0)
            scores = discounted(squares[0] / slack**2, freedom)
            scores[losses > _VETO * losses.min()] = np.inf
        best = int(scores.argmin())
        # The next smaller penalty must be solved too, or it might yet turn out better.
        error = losses[best] * self.weights[whole].sum() + 1e-8 * self.lengths[whole, 0] ** 2
        solved = gaps[: whole + 1, max(best - 1, 0) :] <= _TOLERANCE**2 * error
        faint = (max(values[whole, 0], 0) + penalties[best, 0]) * _WORST_CONDITION
        if self.may_give_up and (faint < values[whole, -1] or steps == _MAX_STEPS):
            self.ended = True
        elif solved.all() or steps == _MAX_STEPS:
            self.ended = True
            fitted = (duals[:whole, best, None] @ self.images[:whole, :steps])[:, 0]
            dual = duals[whole, best] @ self.directions[whole, :steps] * self.weights[whole]
            self.solution = self.fold.target - self.residuals[:whole] + fitted, dual

    def _held_out_losses(self, duals: np.ndarray) -> np.ndarray:
        tests = (self.fold.problem.test > 0) * self.weights[self.whole]
        sums = np.zeros(len(self.grid))
        for k, test in enumerate(tests):
            held = test > 0
            misfits = self.residuals[k, held] - duals[k] @ self.images[k, : self.steps][:, held]
            sums += misfits**2 @ test[held]
        return sums / tests.sum()


def discounted(errors: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Add to leave-one-out errors their standard deviation.

    Near interpolation they rest on a few degrees of freedom, and may be small by luck.
    """
    return errors * (1 + np.sqrt(2 / freedom))

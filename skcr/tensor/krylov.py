"""Cross-validated ridge regression by Lanczos iterations, for cohorts too large to decompose.

One Krylov space serves every penalty, and all folds share each pass over the features.
"""

from itertools import count

import numpy as np

_TOLERANCE = 1e-3  # on the residual of the linear system, relative to the outcome
_CHECK_EVERY = 5
_MAX_STEPS = 300


def tuned_ridge(
    features: np.ndarray, basis: np.ndarray, y: np.ndarray, folds: list[np.ndarray]
) -> np.ndarray:
    """Predict all samples with the penalty that validates best over the folds.

    ``features`` and the unpenalised ``basis`` have a column for each sample. ``y`` belongs to
    the first ones, and ``folds`` lists those that each fold holds out.
    """
    n_train, n_samples = len(y), features.shape[1]
    y = np.pad(y, (0, n_samples - n_train))
    trains = np.zeros((len(folds) + 1, n_samples))  # the last fit has all training samples
    trains[:, :n_train] = 1
    for train, held in zip(trains, folds, strict=False):
        train[held] = 0
    basis = basis.astype(float)
    solvers = np.linalg.pinv(basis * trains[:, None], rcond=1e-5)

    def unexplained(fit: int, values: np.ndarray) -> np.ndarray:
        """What the covariates leave of the values, when fitted on this fit's training samples."""
        return values - values @ solvers[fit] @ basis

    typical = np.einsum("ji,ji->", features, features, dtype=float) / min(features.shape)
    penalties = (typical or 1) * 2.0 ** np.arange(14, -8, -1)
    fits = range(len(trains))
    targets = np.array([unexplained(fit, y) for fit in fits])
    # Each fit's orthonormal directions, and their images under the features' Gram matrix.
    directions, images = np.zeros((2, len(trains), _MAX_STEPS, n_samples))
    ahead, sizes = targets * trains, np.linalg.norm(targets * trains, axis=1, keepdims=True)
    for step in count(1):
        lengths = np.linalg.norm(ahead, axis=1, keepdims=True)
        directions[:, step - 1] = ahead / np.where(lengths > 1e-9 * sizes, lengths, np.inf)
        products = (features @ directions[:, step - 1].T.astype(np.float32)).T @ features
        for fit in fits:
            images[fit, step - 1], known = unexplained(fit, products[fit]), directions[fit, :step]
            ahead[fit] = images[fit, step - 1] * trains[fit]
            for _ in range(2):  # once leaves the directions short of orthogonal
                ahead[fit] -= known @ ahead[fit] @ known
        if step % _CHECK_EVERY:
            continue
        errors, gaps = [], []
        for fit in fits:
            known, image = directions[fit, :step], images[fit, :step]
            values, vectors = np.linalg.eigh(known @ image.T)
            dual = (known @ targets[fit] @ vectors / (values + penalties[:, None])) @ vectors.T
            errors.append(targets[fit] - dual @ image)
            gaps.append(np.abs(dual[:, -1]) * np.linalg.norm(ahead[fit]))
        losses = [np.sum(errors[fit][:, held] ** 2, axis=1) for fit, held in enumerate(folds)]
        best = int(np.argmin(np.sum(losses, axis=0)))
        # The next smaller penalty must be solved too, or it might yet turn out better.
        if step == _MAX_STEPS or (np.array(gaps)[:, : best + 2] <= _TOLERANCE * sizes).all():
            break
    return y - errors[-1][best]

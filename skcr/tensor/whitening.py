"""A prior for the ridge that damps what the rows of each mode have in common.

In a connectome a few patterns, such as global signal, dominate every row and say little.
"""

from collections.abc import Callable

import numpy as np

from skcr.tensor.design import blocks
from skcr.tensor.folds import Problem

# Multiplies coefficients for the stored rows, along their last axis, by their prior covariance.
Metric = Callable[[np.ndarray], np.ndarray]

_POWER = -0.7  # of each mode's covariance; -1 would whiten it fully
_FIBRES = 100  # a covariance rests on this many of each sample, and as many again for each row
_LARGEST_MODE = 1000  # a larger one takes seconds to decompose
_LARGEST_SAMPLE = 2**20  # entries, past which the copies of the samples outgrow their worth


def whitening_metric(problem: Problem) -> Metric | None:
    """Return the prior under which a ridge sees whitened modes, or None if it would do nothing."""
    design = problem.design
    tensor, shape = design.tensor, design.shape
    if len(shape) < 2 or tensor.rows.size > _LARGEST_SAMPLE:
        return None
    filters = _filters(problem)
    if not filters:
        return None
    copies = np.bincount(tensor.rows, minlength=len(design.entries)).astype(tensor.data.dtype)
    copies[0] = 0

    def metric(coef: np.ndarray) -> np.ndarray:
        dense = (np.atleast_2d(coef) * (copies > 0)).T.take(tensor.rows, axis=0)
        for mode, size in enumerate(shape):  # each turn moves the first axis to the end
            dense = dense.reshape(size, -1).T
            if mode in filters:
                dense = dense @ filters[mode].astype(coef.dtype, copy=False)
        dense = dense.reshape(-1, tensor.rows.size).take(design.entries, axis=1)
        return (dense * copies).reshape(coef.shape)

    return metric


def _filters(problem: Problem) -> dict[int, np.ndarray]:
    """Return a power of the covariance of each mode that has fibres enough to show a pattern."""
    design, weights = problem.design, problem.weights
    n_samples, mirrored = round(problem.effective_size(weights)), design.symmetric_modes
    root = np.sqrt(weights / weights.max()).astype(design.tensor.data.dtype)

    def spectrum(fibres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def part(run: slice) -> np.ndarray:
            block = design.tensor.data[fibres[:, run]]
            block = np.multiply(block, root, out=block).reshape(len(fibres), -1)
            return (block @ block.T).astype(float)

        runs = blocks(fibres.shape[1], 4 * len(fibres) * len(root))
        values, vectors = np.linalg.eigh(sum(design.map(part, runs)))
        return values / (values.mean() or 1), vectors

    filters: dict[int, np.ndarray] = {}
    for mode, size in enumerate(design.shape):
        fibres = np.moveaxis(design.tensor.rows.reshape(design.shape), mode, 0).reshape(size, -1)
        fibres = fibres[:, fibres.any(axis=0)]  # the stored rows along each, unless it is masked
        if mirrored and mode == mirrored[1]:
            if mirrored[0] in filters:
                filters[mode] = filters[mirrored[0]]
        elif 1 < size <= min(n_samples * fibres.shape[1] / 10, _LARGEST_MODE):
            count = _FIBRES + _FIBRES * size // n_samples
            fibres = fibres[:, np.random.default_rng(0).permutation(fibres.shape[1])[:count]]
            glance = fibres[:, : 4 + 40 * size // n_samples]
            # Independent rows give their eigenvalues a variance of size / observations.
            if spectrum(glance)[0].var() > 0.01 + 2 * size / (glance.shape[1] * n_samples):
                values, vectors = spectrum(fibres)
                filters[mode] = (vectors * (values + 0.1) ** _POWER) @ vectors.T
    return filters

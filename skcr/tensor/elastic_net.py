"""Elastic-net paths for several weightings of the same samples, which serve a study's baselines.

Folds are sample weights, so that nothing is copied, validation predictions come free, and one
matrix product checks the optimality of every fold.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import expit

from skcr._compile import kernel

# A covariate that separates two classes would otherwise have no finite coefficient.
_SEPARATION_GUARD = 1e-5
# Bounds Newton's steps where a probability is near 0 or 1. It does not move the optimum.
_LEAST_CURVATURE = 0.01
_MAX_SWEEPS = 1000
_MAX_NEWTON_STEPS = 50


@kernel
def _descend(
    features: np.ndarray,
    working: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    coef: np.ndarray,
    curvature: np.ndarray,
    residual: np.ndarray,
    tol: float,
) -> int:
    """Minimise a weighted quadratic over the working features in place, and count the sweeps."""
    n_samples = len(residual)
    diagonal = np.empty(len(working))
    for k in range(len(working)):
        x, total = features[working[k]], np.float32(0)
        for i in range(n_samples):
            total += curvature[i] * x[i] * x[i]
        diagonal[k] = total
    active_only, order, state = False, np.arange(len(working)), 1
    for sweep in range(_MAX_SWEEPS):
        largest = 0.0
        for place in range(len(order)):
            # A fixed order crawls when features share a global signal, so shuffle each sweep.
            state = state * 48271 & 0xFFFFFFFF
            other = place + (state * (len(order) - place) >> 32)
            k = order[other]
            order[other], order[place] = order[place], k
            j = working[k]
            if diagonal[k] == 0 or (active_only and coef[j] == 0):
                continue
            x, slope = features[j], np.float32(0)
            for i in range(n_samples):
                slope += x[i] * residual[i]
            pull = slope + diagonal[k] * coef[j]
            size = (abs(pull) - l1[k]) / (diagonal[k] + l2[k]) if abs(pull) > l1[k] else 0.0
            step = np.float32((size if pull > 0 else -size) - coef[j])
            if step != 0:
                coef[j] += step
                for i in range(n_samples):
                    residual[i] -= step * curvature[i] * x[i]
                if diagonal[k] * step * step > largest:
                    largest = diagonal[k] * step * step
        if largest < tol and not active_only:
            return sweep + 1
        active_only = largest >= tol
    return _MAX_SWEEPS


@kernel
def _combine(features: np.ndarray, working: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    """Write ``coef @ features``, without the copy that indexing the working features would make."""
    for i in range(len(out)):
        out[i] = 0
    for j in working:
        if coef[j] != 0:
            x, value = features[j], coef[j]
            for i in range(len(out)):
                out[i] += value * x[i]


def elastic_net_path(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalties: Iterable[float],
    *,
    mixtures: np.ndarray,
    running: np.ndarray,
    n_free: int,
    logistic: bool,
    tol: float = 1e-6,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield every fit's coefficients and linear predictor, for each of the falling penalties.

    ``features`` is float32 of shape (n_features, n_samples), and its first ``n_free`` rows are not
    penalised. ``targets``, ``weights`` and ``mixtures`` have a row for each fit. A fit minimises
    the weighted mean of half the squared error, or of the log loss, plus the penalty times
    ``mixture[0] * |w|_1 + mixture[1] * |w|^2 / 2``. Between steps, clear a fit's flag
    in ``running`` to abandon it.
    """
    targets, weights = targets.astype(np.float32), weights.astype(np.float32)
    coef = np.zeros((len(targets), len(features)), np.float32)
    earlier, slopes = coef.copy(), coef.copy()
    linear = np.zeros_like(targets)
    mean = expit if logistic else np.asarray

    def solve(fit: int, working: np.ndarray, l1: float, l2: float) -> None:
        free = working < n_free
        l1s, l2s = np.where(free, 0.0, l1), np.where(free, _SEPARATION_GUARD * logistic, l2)
        _combine(features, working, coef[fit], linear[fit])
        for _ in range(_MAX_NEWTON_STEPS if logistic else 1):
            expected, curvature = mean(linear[fit]), weights[fit]
            if logistic:
                curvature = curvature * np.maximum(expected * (1 - expected), _LEAST_CURVATURE)
            residual = weights[fit] * (targets[fit] - expected)
            sweeps = _descend(features, working, l1s, l2s, coef[fit], curvature, residual, tol)
            _combine(features, working, coef[fit], linear[fit])
            if sweeps == 1:
                break

    for step, penalty in enumerate(penalties):
        l1, l2 = (penalty * mixtures).T.astype(np.float32)
        # The path is nearly straight, so start from its continuation, short of a change of sign.
        ahead = 2 * coef - earlier if step > 1 else coef
        earlier, coef = coef, np.where(ahead * coef > 0, ahead, np.float32(0))
        # A screen that is only a guess: any feature that it wrongly leaves out is added below.
        working = (earlier != 0) | (slopes >= 0.9 * l1[:, None])
        working[:, :n_free] = True
        unsolved = np.flatnonzero(running)
        while len(unsolved):
            for fit in unsolved.tolist():
                solve(fit, np.flatnonzero(working[fit]), float(l1[fit]), float(l2[fit]))
            if working.all():
                break
            residuals = weights[unsolved] * (targets[unsolved] - mean(linear[unsolved]))
            slopes[unsolved] = np.abs(features @ residuals.T).T
            missed = (slopes > l1[:, None]) & ~working & running[:, None]
            working |= missed
            unsolved = np.flatnonzero(missed.any(axis=1))
        yield coef, linear.copy()

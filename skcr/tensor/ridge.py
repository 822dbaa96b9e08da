"""Ridge regression on a fold's residual, with the penalty that predicts held-out samples best.

A small problem is decomposed, which gives leave-one-out in closed form. A large one is iterated,
unless its signal lies in components too faint for that, as it can in spectra.
"""

from collections.abc import Sequence

import numpy as np

from skcr._checks import require_memory
from skcr.tensor.design import blocks
from skcr.tensor.folds import Dense, Fold, unpenalised
from skcr.tensor.krylov import Lanczos, discounted
from skcr.tensor.whitening import Metric

_GRID = np.logspace(-12, 2, 57)  # the penalties, in multiples of the largest eigenvalue
_DECOMPOSED = 256  # samples or entries, whichever are fewer
_DECOMPOSABLE = 4000  # likewise, for a problem that is too ill-conditioned to iterate


def ridges(fold: Fold, metrics: Sequence[Metric | None] = (None,)) -> list[Dense]:
    """Fit a ridge for each prior covariance of the coefficients. None is the identity."""
    size = min(fold.problem.design.tensor.data.shape)
    found = _iterate(fold, metrics, size <= _DECOMPOSABLE) if size > _DECOMPOSED else {}
    solved = [found.get(k) or _decompose(fold, metric) for k, metric in enumerate(metrics)]
    return [
        Dense(np.broadcast_to(held_out, fold.problem.test.shape), metric(coef) if metric else coef)
        for metric, (held_out, coef) in zip(metrics, solved, strict=True)
    ]


def _iterate(
    fold: Fold, metrics: Sequence[Metric | None], may_give_up: bool
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return what `_decompose` does, by the metric's place. They share each pass over the data."""
    design = fold.problem.design
    # A metric is applied in the data's precision either way, so decomposing would not help it.
    solvers = [Lanczos(fold, _GRID, may_give_up and not metric) for metric in metrics]
    while running := [k for k, solver in enumerate(solvers) if not solver.ended]:
        slopes = design.gradients(np.concatenate([solvers[k].pulls() for k in running]))
        for k, part in zip(running, np.split(slopes, len(running)), strict=True):
            if metric := metrics[k]:
                part[:] = metric(part)
        for k, part in zip(running, np.split(design.predict(slopes), len(running)), strict=True):
            solvers[k].advance(part)
    solved = {k: solver.solution for k, solver in enumerate(solvers) if solver.solution}
    if not solved:
        return {}
    duals = np.array([dual for _, dual in solved.values()], fold.fit.weights.dtype)
    coefs = design.gradients(duals).astype(float)
    return {k: (solved[k][0], coef) for k, coef in zip(solved, coefs, strict=True)}


def _decompose(fold: Fold, metric: Metric | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out predictions and the coefficients before the metric is applied."""
    problem, data = fold.problem, fold.problem.design.tensor.data
    weights, residual = fold.fit.weights.astype(float), fold.fit.residual.astype(float)
    root, basis = np.sqrt(weights), unpenalised(problem.covariates, weights)
    scores, values = principal_components(data, basis, weights, metric)
    if not values.size:
        return fold.prediction, np.zeros(len(data))
    rounding = values[-1] / 1e5 if metric and data.dtype != float else 0
    penalties = (values[-1] * _GRID).clip(max(values[0] / 1e3, rounding))
    vectors = scores.T * root[:, None] / np.sqrt(values)
    inverses = 1 / (values[:, None] + penalties)
    projections = (vectors.T @ (root * residual))[:, None]
    if problem.may_leave_one_out:  # in closed form
        shrink = values[:, None] * inverses
        slack = 1 - ((basis * root) ** 2).sum(axis=0)[:, None] - vectors**2 @ shrink
        misfit = (root * residual)[:, None] - vectors @ (shrink * projections)
        # A sample that has a covariate to itself says nothing about the penalty.
        errors = np.where(slack > 1e-10, misfit / slack.clip(1e-10), 0)
        spare = np.count_nonzero(weights) - len(basis) - len(values)
        freedom = (spare + (1 - shrink).sum(0)) ** 2 / (spare + ((1 - shrink) ** 2).sum(0))
        best = discounted((errors**2).sum(axis=0), freedom).argmin()
        held_out = fold.target - errors[:, best] / np.where(root > 0, root, 1)
    else:
        misfits = np.array(
            [_misfits(fold, scores, weights * (w > 0), penalties) for w in problem.train]
        )
        best = np.einsum("ks,kps->p", (problem.test > 0) * weights, misfits**2).argmin()
        held_out = fold.target - misfits[:, best]
    dual = root * (vectors @ (inverses[:, best] * projections[:, 0]))
    return held_out, np.concatenate([data[s].astype(float) @ dual for s in blocks(*data.shape)])


def _misfits(
    fold: Fold, features: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Return the error at every penalty and sample, of fits to the weighted samples alone."""
    basis = unpenalised(fold.problem.covariates, weights)
    scores, values = principal_components(features, basis, weights)
    residual = fold.fit.residual - basis @ (weights * fold.fit.residual) @ basis
    return residual - scores @ (weights * residual) / (values + penalties[:, None]) @ scores


def principal_components(
    data: np.ndarray, basis: np.ndarray, weights: np.ndarray, metric: Metric | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Decompose what the unpenalised ``basis`` leaves of the data, among the weighted samples.

    Return every sample's score on each component, as (components, samples), and their variances.
    """
    n_rows, n_samples = data.shape
    needed = 40 * n_samples * min(n_rows, n_samples)
    require_memory(needed, "The ridge's decomposition", "Use fewer samples or entries.")
    if n_rows < n_samples:
        rows = data.astype(float)
        if metric:
            values, vectors = np.linalg.eigh(metric(np.eye(n_rows)))
            rows = (vectors * np.sqrt(values.clip(0))).T @ rows
        rows -= rows @ (basis * weights).T @ basis
        weighted = rows * np.sqrt(weights)
        values, vectors = _eigenpairs(weighted @ weighted.T)
        return vectors.T @ rows, values
    gram = np.zeros((n_samples, n_samples))
    if metric:
        for run in blocks(n_samples, n_rows, least=32):
            gram[run, run.start :] = metric(data[:, run].T) @ data[:, run.start :]
        gram = np.triu(gram) + np.triu(gram, 1).T
    else:
        for run in blocks(n_rows, n_samples):
            block = data[run].astype(float)
            gram += block.T @ block
    gram -= gram @ (basis * weights).T @ basis
    gram -= basis.T @ (basis * weights @ gram)
    used = weights > 0
    root = np.sqrt(weights[used])
    values, vectors = _eigenpairs(gram[used][:, used] * np.outer(root, root))
    scores = np.empty((len(values), n_samples))
    scores[:, used] = (vectors * np.sqrt(values)).T / root
    scores[:, ~used] = (vectors / np.sqrt(values)).T * root @ gram[used][:, ~used]
    return scores, values


def _eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram)
    keep = values > max(1e-12 * values[-1], 1e-13)
    return values[keep], vectors[:, keep]

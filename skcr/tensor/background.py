"""The dense part of a model: linear fits without rank structure, stacked with the sparse part."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from skcr._checks import require_memory
from skcr._parallel import serial_blas
from skcr.tensor.design import Design, blocks
from skcr.tensor.folds import Fold, Problem, gradients, unpenalised
from skcr.tensor.kernels import descend, largest

_RIDGE_GRID = np.logspace(-9, 2, 45)  # times the largest eigenvalue
_WHITENING = -0.35  # the power of each mode's covariance; -0.5 would whiten it fully
_SIDE_BY_SIDE = 2**24  # stored numbers
_WHITENING_LIMIT = 2**27  # numbers in X, past which a second copy is not worth its memory


class Member(NamedTuple):
    """One linear model of the stack."""

    held_out: np.ndarray  # (folds, samples): predictions, valid where a fold holds the sample out
    optimism: float = 0.0  # roughly how many choices were tuned on those same predictions


Fitted = tuple[Member, np.ndarray]  # with a coefficient for each stored row


def dense_members(problem: Problem, sparse: np.ndarray) -> list[Fitted]:
    """Fit a ridge, a ridge on whitened modes, and an elastic net.

    ``sparse`` holds the sparse part's predictions. An elastic net that is clearly worse is left
    out, since it would only repeat some of that part's entries.
    """
    null = Fold(problem, problem.weights)
    jobs: list[Callable[[], Fitted | None]] = [
        partial(_whitened_ridge, null),
        partial(ridge, null, problem.design.tensor.data),
    ]
    # Small decompositions run side by side. Large ones are left to BLAS's own threads, from the
    # calling thread, where Ctrl-C reaches them between blocks.
    small = problem.design.tensor.data.size <= _SIDE_BY_SIDE
    members = [] if small else [job() for job in jobs]
    with serial_blas():
        members += problem.design.map(lambda job: job(), jobs if small else [])
        net = _elastic_net(null)
    if problem.held_out_loss(net[0].held_out)[0] < 1.15 * problem.held_out_loss(sparse)[0]:
        members.append(net)
    return [member for member in members if member is not None]


def stack(problem: Problem, members: list[Member]) -> tuple[np.ndarray, np.ndarray]:
    """Return non-negative weights for the members' departures from the empty model, and the blend.

    They minimise the held-out loss, with a charge for each member's optimism and a weak pull
    towards equal weights that sum to 1.
    """
    held_out = [member.held_out for member in members]
    empty = np.array([Fold(problem, weights).prediction for weights in problem.train])
    departures = np.array(held_out) - empty
    tested = problem.test > 0
    columns, y = departures[:, tested].T, np.broadcast_to(problem.y, empty.shape)[tested]
    size = problem.effective_size(problem.test.sum(axis=0))
    weights = problem.test[tested] * size / problem.test.sum()
    best = min(problem.held_out_loss(p)[0] for p in held_out)
    count, noise = len(held_out), problem.loss.dispersion(best)
    # Log-odds from a least-squares fit have no natural scale, so their sum is left free.
    pulls = np.array([3] * count + [30] if problem.loss.is_quadratic else [1] * count + [0])
    prior = np.sqrt(noise * pulls)[:, None] * np.vstack([np.eye(count), np.ones(count)])
    aims = np.append(1 / count - np.array([member.optimism for member in members]) / pulls[0], 1)
    shares = np.full(count, 1 / count)
    for _ in range(1 if problem.loss.is_quadratic else 20):
        blend = columns @ shares
        curvature, residual = problem.loss.linearise(y, empty[tested] + blend)
        root = np.sqrt(weights * curvature)
        system = np.vstack([columns * root[:, None], prior])
        shares = nnls(system, np.r_[(blend + residual) * root, np.sqrt(noise * pulls) * aims])[0]
    return shares, empty + np.tensordot(shares, departures, 1)


def ridge(fold: Fold, data: np.ndarray, exact: bool = True) -> Fitted:
    """Fit a ridge to the fold's residual, with the penalty that predicts held-out samples best."""
    problem, residual = fold.problem, fold.fit.residual.astype(float)
    weights = fold.fit.weights.astype(float)
    root, basis, vectors, values = _spectrum(data, problem.covariates, weights, exact)
    if not values.size:
        return Member(np.broadcast_to(fold.prediction, problem.test.shape)), np.zeros(len(data))
    penalties = (values[-1] * _RIDGE_GRID).clip(
        max(values[0] / 1e3, 0 if exact else values[-1] / 1e5)
    )
    inverses = 1 / (values[:, None] + penalties)
    projections = (vectors.T @ (root * residual))[:, None]
    if problem.shuffled:  # leave one out, in closed form
        shrink = values[:, None] * inverses
        slack = 1 - ((basis * root) ** 2).sum(axis=0)[:, None] - vectors**2 @ shrink
        misfit = (root * residual)[:, None] - vectors @ (shrink * projections)
        # A sample that has a covariate to itself says nothing about the penalty.
        errors = np.where(slack > 1e-10, misfit / slack.clip(1e-10), 0)
        # Near interpolation the errors rest on a few directions, and may be small by luck.
        spare = np.count_nonzero(weights) - len(basis) - len(values)
        freedom = (spare + (1 - shrink).sum(0)) ** 2 / (spare + ((1 - shrink) ** 2).sum(0))
        best = ((errors**2).sum(axis=0) * (1 + np.sqrt(2 / freedom))).argmin()
        held_out = fold.target - errors[:, best] / np.where(root > 0, root, 1)
    else:
        features = (vectors * np.sqrt(values)).T / np.where(root > 0, root, 1)
        paths = np.array(
            [_ridge_path(fold, features, weights * (w > 0), penalties) for w in problem.train]
        )
        squares = (paths - fold.target[:, None]) ** 2
        best = np.einsum("ks,ksp->p", (problem.test > 0) * weights, squares).argmin()
        held_out = paths[..., best]
    dual = root * (vectors @ (inverses[:, best] * projections[:, 0]))
    coef = np.concatenate([data[s].astype(float) @ dual for s in blocks(*data.shape)])
    return Member(np.broadcast_to(held_out, problem.test.shape)), coef


def _ridge_path(
    fold: Fold, features: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Return the predictions for every sample and penalty, from the weighted samples alone."""
    root, basis, vectors, values = _spectrum(features, fold.problem.covariates, weights, True)
    duals = vectors @ ((vectors.T @ (root * fold.target))[:, None] / (values[:, None] + penalties))
    fitted = features.T @ (features @ (root[:, None] * duals))
    return fitted + basis.T @ ((basis * weights) @ (fold.target[:, None] - fitted))


def _spectrum(
    data: np.ndarray, covariates: np.ndarray, weights: np.ndarray, exact: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Decompose the samples' weighted Gram matrix, less the unpenalised columns.

    Return the roots of the weights, those columns' basis, the eigenvectors and the eigenvalues.
    """
    root, basis = np.sqrt(weights), unpenalised(covariates, weights)
    fixed, side = basis * root, min(data.shape)
    require_memory(24 * side * (side + len(weights)), "The ridge", "Use background=None.")
    if len(data) < len(weights):
        columns = data * root
        columns -= columns @ fixed.T @ fixed
        values, vectors = np.linalg.eigh(columns @ columns.T)
        vectors = columns.T @ vectors / np.sqrt(values.clip(1e-300))
    else:
        gram = np.zeros((side, side))
        for run in blocks(len(data), min(side, 1024)):
            block = data[run].astype(float) if exact else data[run]
            gram += block.T @ block
        gram *= np.outer(root, root)
        gram -= gram @ fixed.T @ fixed
        gram -= fixed.T @ (fixed @ gram)
        values, vectors = np.linalg.eigh(gram)
    keep = values > max(1e-12 * values[-1], 1e-13)
    return root, basis, vectors[:, keep], values[keep]


def _whitened_ridge(null: Fold) -> Fitted | None:
    """Fit a ridge after damping what the rows of each mode have in common.

    In a connectome a few patterns, such as global signal, dominate every row and say little.
    """
    design = null.problem.design
    tensor, shape, n_samples = design.tensor, design.shape, len(null.weights)
    if len(shape) < 2 or tensor.rows.size * n_samples > _WHITENING_LIMIT:
        return None
    size = tensor.rows.size * n_samples * tensor.data.itemsize
    require_memory(3 * size, "The background", "Use background=None.")
    dense = tensor.data[tensor.rows]
    filters = _filters(design, dense * np.sqrt(null.weights).astype(dense.dtype), null.size)
    if not filters:
        return None
    dense = _filter(dense, filters, shape)
    kept = design.entries[1:] if design.symmetric_modes else slice(None)
    coef = np.zeros((len(dense), 1))
    member, coef[kept, 0] = ridge(null, dense[kept], exact=dense.dtype == float)
    return Member(member.held_out, 1.0), design.fold_in(_filter(coef, filters, shape))


def _filters(design: Design, dense: np.ndarray, n_samples: float) -> dict[int, np.ndarray]:
    """Return a power of the covariance of each mode that has fibres enough to estimate it."""
    filters: dict[int, np.ndarray] = {}
    for mode, size in enumerate(design.shape):
        if size == 1 or n_samples * len(dense) / size < 10 * size:
            continue
        if design.symmetric_modes and mode == design.symmetric_modes[1]:
            filters[mode] = filters[design.symmetric_modes[0]]
            continue
        slabs = dense.reshape(math.prod(design.shape[:mode]), size, -1)
        covariance = sum(
            (slabs[s] @ slabs[s].swapaxes(1, 2)).sum(axis=0, dtype=float)
            for s in blocks(len(slabs), size**2)
        )
        values, vectors = np.linalg.eigh(covariance)
        filters[mode] = (vectors * (values / (values.mean() or 1) + 0.1) ** _WHITENING) @ vectors.T
    return filters


def _filter(
    dense: np.ndarray, filters: dict[int, np.ndarray], shape: tuple[int, ...]
) -> np.ndarray:
    for mode, matrix in filters.items():
        slabs = dense.reshape(math.prod(shape[:mode]), shape[mode], -1)
        dense = (matrix.astype(dense.dtype) @ slabs).reshape(dense.shape)
    return dense


def _elastic_net(null: Fold) -> Fitted:
    """Fit an elastic net, for effects that are sparse but scattered over rows and columns."""
    problem = null.problem
    data = problem.design.tensor.data
    folds = [Fold(problem, weights) for weights in problem.train]
    # A fold's model is the rows that it uses and their coefficients.
    models = [(np.empty(0, np.int64), np.empty(0))] * len(folds)
    predictions = [fold.prediction for fold in folds]
    best = problem.held_out_loss(predictions)[0], np.inf, models, predictions
    penalty, failures = np.inf, 0

    def solve(fold: Fold, slope: np.ndarray, model: tuple[np.ndarray, np.ndarray]) -> tuple:
        coef = np.zeros(len(data))
        coef[model[0]] = model[1]
        entering = largest(slope, len(model[0]) + max(100, len(model[0]) // 2))
        members = np.union1d(model[0], entering[2 * np.abs(slope[entering]) > 0.9 * penalty])
        tol = 1e-3 * fold.training_loss()
        descend(data, members, fold.fit, coef, penalty, penalty / 2, tol, 13)
        fold.refresh()
        members = members[coef[members] != 0]
        return members, coef[members]

    for _ in range(16):
        slopes = gradients(folds)
        penalty = 0.7 * min(penalty, 2 * float(max(slopes.max(), -slopes.min())))
        models = problem.design.map(
            lambda task: solve(*task), zip(folds, slopes, models, strict=True)
        )
        predictions = [fold.prediction for fold in folds]
        loss = problem.held_out_loss(predictions)[0]
        failures = 0 if loss < 0.995 * best[0] else failures + 1
        best = (loss, penalty, models, predictions) if loss < best[0] else best
        if failures == 2:
            break

    _, penalty, models, predictions = best
    rows, values = (np.concatenate(part) for part in zip(*models, strict=True))
    mean = np.bincount(rows, values, len(data)) / len(folds)
    if rows.size:  # meet halfway a refit on all the samples
        rows = np.unique(rows)
        whole = Fold(problem, problem.weights, mean[rows] @ data[rows])
        rows, values = solve(whole, gradients([whole])[0], (rows, mean[rows]))
        mean[rows] += values
    return Member(np.array(predictions), 0.5), mean / 2

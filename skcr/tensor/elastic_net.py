"""The elastic net on the stored rows, for effects that are sparse but scattered."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skcr.tensor.folds import Dense, Fold, Problem, gradients
from skcr.tensor.kernels import descend

_SWEEPS = 13  # in one call, so that Ctrl-C gets through
_MAX_ROUNDS = 100


class Effort(NamedTuple):
    """How far a path is followed, and how exactly."""

    rough: bool  # one short solve at each penalty, on the strongest rows only
    tol: float  # the gain of a sweep that ends a solve, relative to the noise
    least_gain: float  # of the held-out loss, for a penalty to count as better
    patience: int  # penalties to try after the last better one
    least_steps: int = 0  # a diffuse signal's loss can rise before it falls


class Sparse(NamedTuple):
    rows: np.ndarray
    values: np.ndarray


def elastic_net(
    problem: Problem, penalties: np.ndarray, effort: Effort
) -> tuple[Dense, np.ndarray]:
    """Follow falling rows of (l1, l2) in all the folds together, while the held-out loss falls.

    A fit minimises its mean loss plus ``l1 |w|_1 + l2 |w|^2``. Return the refit on all the samples
    at the best penalties, and the mean of the folds' coefficients there.
    """
    data = problem.design.tensor.data
    folds = [Fold(problem, weights) for weights in problem.train]
    models = [Sparse(np.empty(0, np.int64), np.empty(0))] * len(folds)
    predictions = [fold.prediction for fold in folds]
    least, failures = problem.held_out_loss(predictions)[0], 0
    best, slopes = (penalties[0], models, predictions), gradients(folds)
    for step, penalty in enumerate(penalties, 1):
        models = _solve(folds, slopes, models, penalty, effort)
        predictions = [fold.prediction for fold in folds]
        loss = problem.held_out_loss(predictions)[0]
        failures = 0 if loss < (1 - effort.least_gain) * least else failures + 1
        if loss < least:
            least, best = loss, (penalty, models, predictions)
        if failures >= effort.patience and step >= effort.least_steps:
            break

    del slopes  # for a volume it is too large to hold beside the coefficients
    penalty, models, predictions = best
    rows, values = (np.concatenate(part) for part in zip(*models, strict=True))
    mean, coef = np.bincount(rows, values, len(data)) / len(folds), np.zeros(len(data))
    if rows.size:
        rows = np.unique(rows)
        whole = [Fold(problem, problem.weights, mean[rows].astype(data.dtype) @ data[rows])]
        (model,) = _solve(whole, gradients(whole), [Sparse(rows, mean[rows])], penalty, effort)
        coef[model.rows] = model.values
    return Dense(np.array(predictions), coef), mean


def highest_penalty(null: Fold) -> float:
    """Return the l1 penalty under which the first row enters."""
    return 2 * float(np.abs(gradients([null])).max())


def _solve(
    folds: list[Fold], slopes: np.ndarray, models: list[Sparse], penalty: np.ndarray, effort: Effort
) -> list[Sparse]:
    """Move each fold to its model at the penalty, and keep its slopes current."""
    (l1, l2), design = penalty, folds[0].problem.design
    models, unsolved = list(models), list(range(len(folds)))
    descent = partial(_descend, l1=float(l1), l2=float(l2), effort=effort)
    for _ in range(1 if effort.rough else _MAX_ROUNDS):
        found = design.map(lambda k: descent(folds[k], slopes[k], models[k]), unsolved)
        for k, model in zip(unsolved, found, strict=True):
            models[k] = model
        if l1:  # without it every row takes part
            gradients(folds, out=slopes)
        if effort.rough or not l1:
            break
        unsolved = [k for k in unsolved if _missed(folds[k], slopes[k], models[k], l1, l2, effort)]
        if not unsolved:
            break
    return models


def _missed(
    fold: Fold, slope: np.ndarray, model: Sparse, l1: float, l2: float, effort: Effort
) -> bool:
    """Say whether the rows that were left out would gain enough to solve again."""
    excess = (np.abs(slope) - l1 / 2).clip(0)
    excess[model.rows] = 0
    return excess @ excess / (fold.fit.weights.sum() + l2) > effort.tol * fold.noise()


def _descend(
    fold: Fold, slope: np.ndarray, model: Sparse, l1: float, l2: float, effort: Effort
) -> Sparse:
    """Solve on the model's rows and those whose slope is near the penalty."""
    near = np.abs(slope) >= 0.45 * l1
    most = len(model.rows) + max(100, len(model.rows) // 2)
    if effort.rough and len(entering := np.flatnonzero(near)) > most:
        near[entering[np.argpartition(np.abs(slope[entering]), -most)[:-most]]] = False
    near[model.rows] = True
    rows = np.flatnonzero(near)
    values = np.zeros(len(rows))
    values[np.searchsorted(rows, model.rows)] = model.values
    data, tol = fold.problem.design.tensor.data, effort.tol * fold.noise()
    for _ in range(1 if effort.rough else _MAX_ROUNDS):
        first, last = descend(data, rows, fold.fit, values, l1, l2, tol, _SWEEPS)
        fold.refresh()
        if (last if fold.problem.loss.is_quadratic else first) <= tol:
            break
    return Sparse(rows[values != 0], values[values != 0])

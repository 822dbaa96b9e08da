"""From arrays to one linear model: boosting, the background, and the unpenalised columns."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from skcr.tensor.background import dense_members, ridge, stack
from skcr.tensor.boosting import Boosted, Settings, boost, boost_fixed
from skcr.tensor.design import Design
from skcr.tensor.folds import Fold, Problem
from skcr.tensor.kernels import support
from skcr.tensor.solvers import split_factors


class Model(NamedTuple):
    """A fitted model in the units of the design."""

    boosted: Boosted
    weights: np.ndarray  # of the components
    factors: list[np.ndarray]  # (components, size) for each mode
    stages: np.ndarray  # at which the components entered
    sparse: np.ndarray  # a coefficient for each stored row
    background: np.ndarray | None  # likewise
    intercept: float
    covariate_coef: np.ndarray


def fit_model(
    problem: Problem,
    settings: Settings,
    penalty: float | None,
    background: bool,
    leave_one_out: bool,
) -> Model:
    """Fit the sparse part, and blend it with a dense one if asked."""
    tensor = problem.design.tensor
    boosted = (
        boost(problem, settings) if penalty is None else boost_fixed(problem, settings, penalty)
    )
    folds = boosted.stages[-1].folds
    predictions, share, dense = np.array([fold.prediction for fold in folds]), 1.0, None
    if background and penalty is None:
        members = dense_members(problem, leave_one_out)
        sparse_part = [predictions] if boosted.components else []
        shares, predictions = stack(problem, [m.held_out for m in members] + sparse_part)
        dense = reduce(np.add, (s * m.coef for s, m in zip(shares, members, strict=False)))
        share = shares[-1]
        del members
    elif background:
        dense, held_out = ridge(folds[0], tensor.data, leave_one_out=True)
        predictions = held_out[:1]

    components = [(share * s, c) for s, c in boosted.components if share]
    sparse = np.zeros(len(tensor.data))
    for weight, component in components:
        positions, values = support(tensor, component.factors, -1, -1)
        np.add.at(sparse, tensor.rows[positions], weight * values)
    sparse[0] = 0
    joined = np.reshape([c.factors for _, c in components], (len(components), tensor.bounds[-1]))
    norms, factors = split_factors(tensor, joined)
    return Model(
        boosted,
        norms * [weight for weight, _ in components],
        factors,
        np.array([component.stage for _, component in components], int),
        sparse,
        dense,
        *_unpenalised_coef(problem, predictions),
    )


def _unpenalised_coef(problem: Problem, predictions: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit the intercept and covariates on all the samples.

    The data are orthogonal to them, so under squared loss the tensor's part does not matter. Under
    another it does, and held-out predictions show how large it will be on new samples.
    """
    counts = (problem.test > 0) + 1e-9
    pooled = (counts * predictions).sum(axis=0) / counts.sum(axis=0)
    basis = np.vstack([np.ones_like(pooled), problem.covariates])
    offset = pooled - basis @ (problem.weights * pooled) @ basis
    fold = Fold(problem, problem.weights, offset)
    coef = basis @ (problem.weights * (problem.y if problem.loss.is_quadratic else fold.prediction))
    return float(coef[0]), coef[1:]


def find_twins(X: np.ndarray, y: np.ndarray, design: Design) -> np.ndarray:
    """Number the samples, with one number for those that agree in y and in a spread of entries."""
    if len(np.unique(y)) == len(y):
        return np.arange(len(y))
    varying = np.flatnonzero(design.tensor.rows)
    entries = varying[:: 1 + len(varying) // 500]
    index: tuple = np.unravel_index(entries, X.shape[1:])
    values = X[:, *index]
    keys = (values * np.cos(entries) / design.scales[design.tensor.rows[entries]]).sum(axis=1)
    return np.unique(keys + 1j * y, return_inverse=True)[1]

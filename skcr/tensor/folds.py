"""Folds as sample weights over one copy of the data, each with a residual of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skcr.tensor.design import Design
from skcr.tensor.kernels import Fit, Tensor, gather, project, squared_error, support
from skcr.tensor.losses import Loss

_NEGLIGIBLE = 1e-11  # of a standardised covariate's variance
_NEWTON_STEPS = 20


class Component(NamedTuple):
    """A unit-rank tensor and the stage at which it entered."""

    belief: np.ndarray  # the factors end to end; their variances; their chances of being non-zero
    stage: int
    cost: float = 0.0  # in evidence, once relaxed

    @classmethod
    def at(cls, factors: np.ndarray, stage: int) -> "Component":
        belief = np.zeros((3, factors.size))
        belief[0], belief[2] = factors, factors != 0
        return cls(belief, stage)

    @property
    def factors(self) -> np.ndarray:
        return self.belief[0]


class Dense(NamedTuple):
    """A linear model with no rank structure."""

    held_out: np.ndarray  # (folds, samples): predictions, valid where a fold holds the sample out
    coef: np.ndarray  # for each stored row


@dataclass(frozen=True)
class Problem:
    """What all folds share."""

    design: Design
    y: np.ndarray
    loss: Loss
    covariates: np.ndarray  # (columns, samples)
    weights: np.ndarray  # sum to 1
    twins: np.ndarray  # equal for samples that repeat one another
    train: np.ndarray  # (folds, samples): the weights, zero for samples outside the training set
    test: np.ndarray  # likewise for the held-out set
    shuffled: bool  # whether the folds are plain random ones, as for independent samples
    stands_for: np.ndarray | None = None  # once condensed, how many samples each one counts as

    @property
    def may_leave_one_out(self) -> bool:
        return self.shuffled and self.stands_for is None

    def held_out_loss(self, predictions: ArrayLike) -> tuple[float, np.ndarray]:
        """Return the mean loss of each fold's predictions: over all the folds, and in each."""
        predicted = np.array(predictions)
        for fold, basis in self._unseen:
            predicted[fold] += basis @ (self.test[fold] * (self.y - predicted[fold])) @ basis
        places, y, weights, starts, totals = self._held_out
        sums = np.add.reduceat(self.loss(y, predicted.take(places)) * weights, starts)
        return float(sums.sum() / totals.sum()), sums / totals

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, ...]:
        """The flat places in `test` of the held-out samples, their y and weights, and each fold's
        first one and total weight."""
        places = np.flatnonzero(self.test)
        folds, samples = np.divmod(places, len(self.y))
        starts = np.searchsorted(folds, np.arange(len(self.test)))
        return places, self.y[samples], self.test.take(places), starts, self.test.sum(axis=1)

    @cached_property
    def _unseen(self) -> list[tuple[int, np.ndarray]]:
        """List the folds that hold out covariates they cannot learn, such as a whole site's.

        No tensor can predict that site's offset, and counting it would hide the gains of one.
        """
        found = []
        columns = np.vstack([np.ones_like(self.y), self.covariates])
        for fold in range(len(self.train) if self.loss.is_quadratic and len(columns) > 1 else 0):
            spreads, axes = np.linalg.eigh(columns * self.train[fold] @ columns.T)
            unseen = axes[:, spreads < _NEGLIGIBLE].T @ columns
            if len(unseen):
                found.append((fold, _orthonormalise(unseen, self.test[fold])[0]))
        return found

    def nats(self, before: float, after: float) -> float:
        """Return the gain in the log likelihood of the held-out samples between two mean losses."""
        size = self.effective_size(self.test.sum(axis=0))
        return size * (self.loss.surprise(before) - self.loss.surprise(after))

    def effective_size(self, weights: np.ndarray) -> float:
        """Count the independent samples. A weight of 2 and a repeated row count the same."""
        merged = np.bincount(self.twins, weights)
        each = merged if self.stands_for is None else merged / self.stands_for
        return float(merged.sum() ** 2 / (merged @ each))


def whiten(covariates: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a basis of the centred covariates, orthonormal under the weights, and the map to it.

    Columns that are constant or redundant among the weighted samples get no direction.
    """
    if not len(covariates):
        return covariates, np.empty((0, 0))
    return _orthonormalise(covariates - (covariates @ weights / weights.sum())[:, None], weights)


def _orthonormalise(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spreads, axes = np.linalg.eigh(rows * weights @ rows.T)
    keep = spreads > _NEGLIGIBLE * weights.sum()
    mixing = (axes[:, keep] / np.sqrt(spreads[keep])).T
    return mixing @ rows, mixing


def unpenalised(covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the intercept and the covariates."""
    intercept = np.full((1, len(weights)), weights.sum() ** -0.5)
    if not len(covariates):
        return intercept
    return np.concatenate([intercept, whiten(covariates, weights.astype(float))[0]])


def evaluate(tensor: Tensor, factors: np.ndarray) -> np.ndarray:
    """Return the inner product of every sample with a unit-rank tensor."""
    out = np.zeros((1, tensor.data.shape[1]), tensor.data.dtype)
    gather(tensor, 0, 0, *support(tensor, factors, -1, -1), out)
    return out[0]


class Fold:
    """A model fitted to some of the samples, and its predictions for all of them."""

    def __init__(
        self, problem: Problem, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> None:
        self.problem = problem
        self.weights = weights / weights.sum()
        self.size = problem.effective_size(weights)
        self.components: list[Component] = []
        prediction = np.zeros_like(problem.y) + offset
        if not problem.loss.is_quadratic:
            self.weights = self.weights.astype(problem.y.dtype)
            prediction = self._settle(prediction.astype(problem.y.dtype))
        self._linearise(prediction)

    def _settle(self, odds: np.ndarray) -> np.ndarray:
        """Fit the unpenalised columns beside the log-odds, by Newton's method.

        The cautious quadratic of `refresh` would take hundreds of rounds if a class is rare.
        """
        problem, weights = self.problem, self.weights
        basis = unpenalised(problem.covariates, weights).astype(odds.dtype)
        # A trace of ridge keeps a covariate that separates the classes from running off.
        ridge, coef = np.diag(np.arange(len(basis)) > 0) / (4 * self.size), np.zeros(len(basis))
        for _ in range(_NEWTON_STEPS):
            chance = (1 + np.tanh(odds / 2)) / 2
            slope = basis @ (weights * (problem.y - chance)) - ridge @ coef
            curvature = basis * (weights * (chance * (1 - chance) + 1e-7)) @ basis.T
            step = np.linalg.solve(curvature + ridge, slope).astype(odds.dtype)
            change = np.dot(step, basis)
            # The curvature changes little over one unit of log-odds, so the loss falls.
            excess = max(1.0, float(np.abs(change * (weights > 0)).max()))
            odds, coef = odds + change / excess, coef + step / excess
            if step @ slope < 1e-6:
                break
        return odds

    def _linearise(self, prediction: np.ndarray) -> None:
        problem = self.problem
        curvature, residual = problem.loss.linearise(problem.y, prediction)
        weights = self.weights * curvature
        basis = unpenalised(problem.covariates, weights)
        self.target = prediction + residual
        residual = residual - np.dot(basis @ (weights * residual), basis)
        dtype = problem.design.tensor.data.dtype
        self.fit = Fit(*(part.astype(dtype, copy=False) for part in (weights, basis, residual)))

    def refresh(self) -> None:
        """Renew the quadratic that stands in for the loss."""
        if not self.problem.loss.is_quadratic:
            self._linearise(self.prediction)

    @property
    def prediction(self) -> np.ndarray:
        return self.target - self.fit.residual

    def training_loss(self) -> float:
        if self.problem.loss.is_quadratic:  # each NumPy call here would hand Python's lock around
            return squared_error(self.fit.residual, self.fit.weights)
        return float((self.problem.loss(self.problem.y, self.prediction) * self.weights).sum())

    def noise(self) -> float:
        """Return the variance of the noise, as far as the training loss shows it."""
        loss = self.problem.loss  # the deviance's is known, which saves evaluating it
        return loss.dispersion(self.training_loss()) if loss.is_quadratic else 1.0

    def copy(self) -> "Fold":
        twin = object.__new__(Fold)  # copy.copy takes as long as a step of the path
        vars(twin).update(vars(self))
        twin.fit = Fit(self.fit.weights, self.fit.basis, self.fit.residual.copy())
        twin.components = list(self.components)
        return twin

    def shift(self, change: np.ndarray) -> None:
        """Add to the predictions, and refit the intercept and covariates."""
        self.fit.residual[:] -= change
        project(self.fit)


def gradients(folds: Sequence[Fold], out: np.ndarray | None = None) -> np.ndarray:
    """Return how each fold's residual correlates with each stored row, in one pass over them."""
    pulls = np.array([fold.fit.weights * fold.fit.residual for fold in folds])
    return folds[0].problem.design.gradients(pulls, out)

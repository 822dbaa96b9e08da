"""Refits that keep a component sparse without the shrinkage of the l1 penalty."""

import numpy as np

from skcr.tensor.folds import Component, Fold, evaluate
from skcr.tensor.kernels import climb, largest, relax
from skcr.tensor.solvers import unit_factors, workspace

# Whether each sweep visits only the non-zero entries, which costs about a tenth of visiting all.
_GLANCE = np.array([True, True])
_ROUND = np.array([False, True, True])
_BLOCK_SIZES = np.array([3, 5, 8, 8])
_LEAST_CHANCE = 0.05
_RIVALS = 2
_ROUNDS = 2
_STARTS = 8


def evidence(fold: Fold) -> float:
    """Return the variational bound on the log evidence of a model whose components are relaxed."""
    surprise = fold.problem.loss.surprise(fold.training_loss())
    return -fold.size * surprise - sum(component.cost for component in fold.components)


def grow(fold: Fold, gradient: np.ndarray, proposals: list[np.ndarray], stage: int) -> Fold:
    """Return the fold with one more component, and with each refitted given the others.

    The component starts from a proposal or from a block of the gradient, whichever fits better.
    """
    tensor = fold.problem.design.tensor
    Z = workspace(tensor)
    trials = []
    for factors in [*proposals, *_blocks(fold, gradient)]:
        trial, direction = fold.copy(), evaluate(tensor, factors)
        weighted = direction * fold.fit.weights
        # Short of least squares, since the direction was chosen for fitting this very residual.
        length = 0.7 * float(weighted @ fold.fit.residual) / (float(weighted @ direction) or 1)
        trial.shift(length * direction)
        trial.components.append(Component.at(factors, stage))
        trial.components[-1].factors[: tensor.bounds[1]] *= length
        _refit(trial, -1, Z, _GLANCE)
        trials.append(trial)
    best = max(trials, key=evidence, default=None)
    if best is None:
        return fold
    for _ in range(_ROUNDS):
        _refit(best, -1, Z, _ROUND)
    return backfit(best)


def backfit(fold: Fold) -> Fold:
    """Refit each component given the others, in place, and drop those that fade away."""
    tensor = fold.problem.design.tensor
    Z = workspace(tensor)
    for index in range(len(fold.components)):
        _refit(fold, index, Z, _ROUND)
    fold.components = [component for component in fold.components if component.cost]
    return fold


def _refit(fold: Fold, index: int, Z: np.ndarray, schedule: np.ndarray) -> None:
    fold.refresh()
    problem, component = fold.problem, fold.components[index]
    precision = fold.size / problem.loss.dispersion(fold.training_loss())
    belief = component.belief.copy()
    cost = relax(problem.design.tensor, fold.fit, belief, Z, precision, schedule, _LEAST_CHANCE)
    fold.components[index] = Component(belief, component.stage, cost)


def _blocks(fold: Fold, gradient: np.ndarray) -> list[np.ndarray]:
    """Return the best few distinct blocks. They reveal components with no outstanding entry."""
    design = fold.problem.design
    top = largest(gradient, 1 + int(fold.size) // _STARTS if fold.size < 1000 else 128)
    starts = unit_factors(design.tensor, design.entries[top])
    matches = climb(design.tensor, gradient, starts, _BLOCK_SIZES)
    found: list[np.ndarray] = []
    while len(found) < _RIVALS and matches.max() > 0:
        found.append(starts[matches.argmax()])
        matches[np.abs(starts) @ np.abs(found[-1]) > 0.6 * len(design.shape)] = 0
    return found

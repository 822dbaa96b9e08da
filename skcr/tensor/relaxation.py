"""Refits that keep a component sparse without the shrinkage of the l1 penalty."""

from collections.abc import Callable

import numpy as np

from skcr.tensor.folds import Component, Fold, Problem, evaluate, gradients
from skcr.tensor.kernels import climb, largest, relax
from skcr.tensor.solvers import unit_factors, workspace

# Whether each sweep visits only the non-zero entries, which costs about a tenth of visiting all.
_GLANCE = np.array([True, True])
_ROUND = np.array([False, True, True])
# How many entries of each factor the search for blocks keeps in each round, before and after it
# drops the poorer starts.
_SCOUTING, _CLIMBING = np.array([6, 10]), np.array([10, 8, 8])
# An entry less likely than this to be non-zero is dropped: from a new component, and from the rest.
_YOUNG, _SETTLED = 0.05, 0.1
_DECISIVE = 10.0  # nats of evidence
_DENSE = 0.3  # of the factors' entries
_HORIZON = 10  # ranks to look ahead to, since a low max_rank says nothing of the signal
_COSTLY = 2**22  # numbers in the data, from which dense components take long to refit

# Returns the held-out `likelihood` of the best model without rank structure.
Rival = Callable[[], float]


def likelihood(problem: Problem, mean_loss: float) -> float:
    """Return the log likelihood of all the samples at a mean loss, on the scale of `evidence`."""
    return -problem.effective_size(problem.weights) * problem.loss.surprise(mean_loss)


def outmatched(
    folds: list[Fold], before: float, after: float, rank: int, max_rank: int, rival: Rival | None
) -> bool:
    """Say whether the last component is dense, and its gain at every later rank would still fall
    short of the rival. The signal is then diffuse, and the rival has it."""
    problem = folds[0].problem
    if rival is None or problem.design.tensor.data.size < _COSTLY:
        return False
    shares = [np.mean(f.components[-1].factors != 0) if f.components else 0.0 for f in folds]
    if np.mean(shares) <= _DENSE:
        return False
    # Like components take like amounts off the variance, and ever more off its logarithm.
    size = problem.effective_size(problem.weights)
    was, now, goal = np.exp(-2 * np.array([before, after, rival()]) / size)
    return bool(now - (max(max_rank, _HORIZON) - rank) * (was - now) > goal)


def evidence(fold: Fold) -> float:
    """Return the variational bound on the log evidence of a model whose components are relaxed."""
    surprise = fold.problem.loss.surprise(fold.training_loss())
    return -fold.size * surprise - sum(component.cost for component in fold.components)


def grow(
    fold: Fold, gradient: np.ndarray, proposals: list[np.ndarray], stage: int, effort: int = 1
) -> Fold:
    """Return the fold with one more component, and with each refitted given the others.

    The component starts from a proposal or from a block of the gradient, whichever fits best.
    A relaxed fold is returned as it is if that component is not promising.
    """
    tensor = fold.problem.design.tensor
    Z = workspace(tensor)

    def attempt(factors: np.ndarray) -> Fold:
        trial, direction = fold.copy(), evaluate(tensor, factors)
        weighted = direction * fold.fit.weights
        # Short of least squares, since the direction was chosen for fitting this very residual.
        length = 0.7 * float(weighted @ fold.fit.residual) / (float(weighted @ direction) or 1)
        trial.shift(length * direction)
        trial.components.append(Component.at(factors, stage))
        trial.components[-1].factors[: tensor.bounds[1]] *= length
        _refit(trial, -1, Z, _GLANCE, _YOUNG)
        return trial

    starts = proposals + _blocks(fold, gradient, effort)
    best = max(map(attempt, starts), key=evidence, default=None)
    if best is None:
        return fold
    for _ in range(effort):
        _refit(best, -1, Z, _ROUND, _YOUNG)
    if fold.components and fold.components[-1].cost and not _promising(fold, best):
        return fold
    return backfit(best)


def refit(problem: Problem, components: list[Component]) -> Fold:
    """Fit relaxed components on all the samples, starting from where they are."""
    offset = sum(evaluate(problem.design.tensor, c.factors) for c in components)
    fold = Fold(problem, problem.weights, offset)
    fold.components = list(components)
    return backfit(fold)


def regrow(fold: Fold) -> Fold:
    """Drop each component in turn and search afresh, keeping whichever has more evidence.

    This frees a component that settled on correlated stand-ins, or on a mixture of two true ones.
    """
    backfit(fold)
    for stage in [component.stage for component in fold.components]:
        rest = refit(fold.problem, [c for c in fold.components if c.stage != stage])
        rival = backfit(grow(rest, gradients([rest])[0], [], stage))
        fold = max(fold, rival, key=evidence)
    fold.components.sort(key=lambda component: component.stage)
    return fold


def complete(fold: Fold, stage: int, max_rank: int, rival: Rival | None) -> Fold:
    """Add components from ``stage`` on, by a wider search, where the evidence for them is decisive.

    A component near the limit of detection may show in all the samples but in no fold's share.
    """
    best = fold
    for rank in range(stage, max_rank + 1):
        grown = grow(fold, gradients([fold])[0], [], rank, effort=4)
        if not _promising(fold, grown) or grown.components[-1].stage != rank:
            break
        if outmatched([grown], evidence(fold), evidence(grown), rank, max_rank, rival):
            break
        fold = grown
        best = fold if evidence(fold) > evidence(best) + _DECISIVE else best
    return best


def _promising(before: Fold, after: Fold) -> bool:
    """Say whether the last component nearly pays for itself.

    A true one may fall just short while the components not yet found still count as noise.
    """
    cost = after.components[-1].cost if after.components else 0.0
    return cost > 0 and evidence(after) - evidence(before) > -0.1 * cost


def backfit(fold: Fold, least: float = _SETTLED) -> Fold:
    """Refit each component given the others, in place, and drop those that fade away."""
    tensor = fold.problem.design.tensor
    Z = workspace(tensor)
    for index in range(len(fold.components)):
        _refit(fold, index, Z, _ROUND, least)
    fold.components = [component for component in fold.components if component.cost]
    return fold


def _refit(fold: Fold, index: int, Z: np.ndarray, schedule: np.ndarray, least: float) -> None:
    fold.refresh()
    problem, component = fold.problem, fold.components[index]
    precision = fold.size / fold.noise()
    belief = component.belief.copy()
    cost = relax(problem.design.tensor, fold.fit, belief, Z, precision, schedule, least)
    fold.components[index] = Component(belief, component.stage, cost)


def _blocks(fold: Fold, gradient: np.ndarray, effort: int) -> list[np.ndarray]:
    """Return the best few distinct blocks. They reveal components with no outstanding entry."""
    design = fold.problem.design
    # With starts in proportion to the samples, this costs a small share of one refit.
    count = effort * min(4 + round(fold.size) // 25, 100)
    starts = unit_factors(design.tensor, design.entries[largest(gradient, count)])
    matches = climb(design.tensor, gradient, starts, _SCOUTING)
    starts = starts[largest(matches, 2 + count // 4)]
    matches = climb(design.tensor, gradient, starts, _CLIMBING)
    found: list[np.ndarray] = []
    while len(found) < 2 * effort and matches.max() > 0:
        found.append(starts[matches.argmax()])
        matches[np.abs(starts) @ np.abs(found[-1]) > 0.6 * len(design.shape)] = 0
    return found

"""The dense part of a model: linear fits without rank structure, stacked with the sparse part."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from skcr.tensor.elastic_net import Effort, elastic_net, highest_penalty
from skcr.tensor.folds import Dense, Fold, Problem
from skcr.tensor.relaxation import likelihood
from skcr.tensor.ridge import ridges
from skcr.tensor.whitening import whitening_metric

# The net is one vote in a blend, so a rough path will do.
_NET_PENALTIES = np.outer(0.7 ** np.arange(1, 17), [1, 0.5])
_NET_EFFORT = Effort(rough=True, tol=1e-3, least_gain=0.005, patience=2)


class Member(NamedTuple):
    """One linear model of the stack."""

    held_out: np.ndarray  # (folds, samples): predictions, valid where a fold holds the sample out
    optimism: float = 0.0  # roughly how many choices were tuned on those same predictions


class Background:
    """A ridge, a ridge on whitened modes and an elastic net, fitted when first needed."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._ridges: list[Dense] = []

    def ridges(self) -> list[Dense]:
        if not self._ridges:
            metric, null = whitening_metric(self.problem), Fold(self.problem, self.problem.weights)
            self._ridges = ridges(null, [None, metric] if metric else [None])
        return self._ridges

    def likelihood(self) -> float:
        """Return the better ridge's held-out log likelihood."""
        losses = [self.problem.held_out_loss(fit.held_out)[0] for fit in self.ridges()]
        return likelihood(self.problem, min(losses))

    def members(self, sparse: np.ndarray) -> list[tuple[Member, np.ndarray]]:
        """Return each model with its coefficients.

        ``sparse`` holds the sparse part's predictions. An elastic net that is clearly worse is left
        out, since it would only repeat some of that part's entries.
        """
        problem = self.problem
        members = [(Member(fit.held_out, k), fit.coef) for k, fit in enumerate(self.ridges())]
        highest = highest_penalty(Fold(problem, problem.weights))
        net, mean = elastic_net(problem, highest * _NET_PENALTIES, _NET_EFFORT)
        if problem.held_out_loss(net.held_out)[0] < 1.15 * problem.held_out_loss(sparse)[0]:
            members.append((Member(net.held_out, 0.5), (net.coef + mean) / 2))
        return members


def stack(problem: Problem, members: list[Member], doubt: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return non-negative weights for the members' departures from the empty model, and the blend.

    They minimise the held-out loss, with a charge for each member's optimism and a weak pull
    towards equal weights that sum to 1. With ``doubt``, they are scaled by their `credence`.
    """
    held_out = [member.held_out for member in members]
    empty = np.array([Fold(problem, weights).prediction for weights in problem.train])
    departures = np.array(held_out) - empty
    held = problem.test > 0
    columns, y = departures[:, held].T, np.broadcast_to(problem.y, empty.shape)[held]
    size = problem.effective_size(problem.test.sum(axis=0))
    weights = problem.test[held] * size / problem.test.sum()
    best = min(problem.held_out_loss(p)[0] for p in held_out)
    count, noise = len(held_out), problem.loss.dispersion(best)
    # Log-odds from a least-squares fit have no natural scale, so their sum is left free.
    pulls = np.array([3] * count + [30] if problem.loss.is_quadratic else [1] * count + [0])
    prior = np.sqrt(noise * pulls)[:, None] * np.vstack([np.eye(count), np.ones(count)])
    optimisms = np.array([member.optimism for member in members])
    aims = np.append(1 / count - optimisms / pulls[0], 1)
    shares = np.full(count, 1 / count)
    for _ in range(1 if problem.loss.is_quadratic else 20):
        blend = columns @ shares
        curvature, residual = problem.loss.linearise(y, empty[held] + blend)
        root = np.sqrt(weights * curvature)
        system = np.vstack([columns * root[:, None], prior])
        shares = nnls(system, np.r_[(blend + residual) * root, np.sqrt(noise * pulls) * aims])[0]
    if doubt and shares.any():
        blend, optimism = np.tensordot(shares, departures, 1), shares @ optimisms / shares.sum()
        shares *= credence(Fold(problem, problem.weights), empty + blend, optimism)
    return shares, empty + np.tensordot(shares, departures, 1)


def credence(fold: Fold, held_out: np.ndarray, optimism: float = 0.0) -> float:
    """Return the share of a held-out gain over the fold that chance does not account for.

    Scaling a fit by it empties one that found nothing, and barely touches a clear one.
    """
    problem, fit = fold.problem, fold.fit
    rivals = [[Fold(problem, weights, fold.prediction).prediction for weights in problem.train]]
    if problem.may_leave_one_out:  # as a ridge does, or that alone would look like a gain
        slack = 1 - (fit.basis**2 * fit.weights).sum(axis=0)
        errors = np.where(slack > 1e-5, fit.residual / slack.clip(1e-5), 0)
        rivals.append([fold.target - errors] * len(problem.train))
    without = min(problem.held_out_loss(rival)[0] for rival in rivals)
    gain = 2 * problem.nats(without, problem.held_out_loss(held_out)[0])
    chance = 2 + 2 * optimism
    return 1 - (chance / gain) ** 2 if gain > chance else 0.0

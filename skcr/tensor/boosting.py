"""Deflation: add unit-rank components while cross-validation finds that they help."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from skcr.tensor.folds import Component, Fold, Problem, evaluate, gradients
from skcr.tensor.kernels import largest
from skcr.tensor.relaxation import backfit, evidence, grow
from skcr.tensor.solvers import Alternating, Stagewise

_RATIO = 0.8  # between neighbouring penalties
_PATIENCE = 2  # penalties to try beyond the best
_LEAST_GAIN = 0.005  # of the held-out loss, for a component to be kept
_TEMPERATURE = 10.0  # in nats: a fold model this far behind in evidence counts 1/e as much


class Settings(NamedTuple):
    """The estimators' parameters of the same names, for standardised data."""

    max_rank: int
    alpha: float
    step_size: float
    max_steps: int
    solver: str
    relax: bool
    selection: str
    final_model: str


class Stage(NamedTuple):
    """The fold models after one more component."""

    folds: list[Fold]
    losses: np.ndarray  # held out, by fold
    penalty: float = np.nan
    relaxed: bool = False
    finished: bool = True


@dataclass
class Boosted:
    """A weighted sum of components, and the record of its search."""

    stop_reason: str
    components: list[tuple[float, Component]] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)  # the kept ones, from rank 0
    curves: list[tuple[np.ndarray, np.ndarray, float]] = field(default_factory=list)
    rank_losses: list[np.ndarray] = field(default_factory=list)


def standard_error(losses: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean over folds, which are along the last axis."""
    return losses.std(axis=-1) / np.sqrt(max(losses.shape[-1] - 1, 1))


def boost(problem: Problem, settings: Settings) -> Boosted:
    """Choose each component's penalty, and the rank, on the held-out samples of every fold."""
    folds = [Fold(problem, weights) for weights in problem.train]
    stages = [Stage(folds, _losses(folds))]
    model = Boosted(f"The rank reached max_rank={settings.max_rank}.")
    for rank in range(1, settings.max_rank + 1):
        folds = stages[-1].folds
        slopes = gradients(folds)
        if _exhausted(folds, slopes):
            model.stop_reason = _EXHAUSTED
            break
        stage = _search(folds, slopes, rank, settings, model)
        if settings.relax:
            stage = _relax(folds, slopes, stage, rank)
        stages.append(stage)
        before, after = (problem.mean_loss(s.losses) for s in stages[-2:])
        if not after < before * (1 - _LEAST_GAIN):
            model.stop_reason = f"Component {rank} did not lower the held-out loss enough."
            break

    model.rank_losses = [stage.losses for stage in stages]
    rank = _choose(problem, np.array(model.rank_losses), settings.selection, _LEAST_GAIN)
    gains = stages[0].losses - stages[rank].losses
    if rank and problem.mean_loss(gains) < standard_error(gains):
        rank, model.stop_reason = 0, "The gain over an empty model was within one standard error."
    model.stages = stages[: rank + 1]
    model.components = _combine(problem, model.stages, settings)
    return model


def boost_fixed(problem: Problem, settings: Settings, penalty: float) -> Boosted:
    """Add components with one penalty, on all the samples, until the next one is empty."""
    fold = Fold(problem, problem.weights)
    model = Boosted(f"The rank reached max_rank={settings.max_rank}.")
    model.stages.append(Stage([fold], np.empty(0)))
    for rank in range(1, settings.max_rank + 1):
        fold, finished = _fit_at(fold, penalty, rank, settings)
        if len(fold.components) < rank:
            model.stop_reason = f"Component {rank} is empty at this penalty."
            break
        model.stages.append(Stage([fold], np.empty(0), penalty, finished=finished))
    model.components = [(1.0, component) for component in fold.components]
    return model


_EXHAUSTED = "Nothing is left to explain: the residual or the tensor is constant."


def _exhausted(folds: Sequence[Fold], slopes: np.ndarray) -> bool:
    return max(slopes.max(), -slopes.min()) < 1e-6 or max(f.training_loss() for f in folds) < 1e-10


def _losses(folds: Sequence[Fold]) -> np.ndarray:
    return folds[0].problem.fold_losses([fold.prediction for fold in folds])


def _choose(problem: Problem, losses: np.ndarray, selection: str, margin: float = 0.0) -> int:
    """Pick a row of fold losses. The rows run from the simplest model to the most complex."""
    means = problem.mean_loss(losses)
    best = means.argmin()
    slack = standard_error(losses[best]) if selection == "1se" else 0.0
    return int(np.argmax(means <= max(means[best] / (1 - margin), means[best] + slack)))


def _penalties(slopes: np.ndarray) -> np.ndarray:
    """Return a falling grid that starts just under the penalty at which all is zero."""
    return 2 * float(max(slopes.max(), -slopes.min())) * _RATIO ** np.arange(1, 31)


def _walk(
    fold: Fold, slope: np.ndarray, penalties: np.ndarray, rank: int, settings: Settings
) -> Iterator[tuple[Fold, bool]]:
    """Yield the fold with one more component at each penalty, and whether its solver finished."""
    design, moving = fold.problem.design, fold.copy()
    row, fit = largest(slope, 1)[0], moving.fit
    # Steps are measured by their effect on the predictions, against what is left to explain.
    left = float(fit.weights @ fit.residual**2)
    effect = float(fit.weights @ design.tensor.data[row] ** 2) or 1.0
    step, tol = settings.step_size * np.sqrt(left / effect), settings.step_size**2 * left / 20
    solver: Stagewise | Alternating
    if settings.solver == "acs":
        solver = Alternating(design.tensor, design.entries[row], settings.alpha, tol / 10)
    else:
        solver = Stagewise(design.tensor, fit, design.entries[row], step, settings.alpha, tol)
    for penalty in penalties:
        if penalty > 2 * abs(slope[row]):
            yield fold, True
            continue
        finished = solver.advance(moving.fit, penalty, settings.max_steps)
        moving.refresh()
        point = moving.copy()
        if solver.factors[: design.shape[0]].any():
            point.components.append(Component.at(solver.factors, rank))
        yield point, finished


def _search(
    folds: list[Fold], slopes: np.ndarray, rank: int, settings: Settings, model: Boosted
) -> Stage:
    """Lower the penalty in all folds together, so that no fold's own held-out loss stops it."""
    problem, penalties = folds[0].problem, _penalties(slopes)
    walks = [_walk(f, s, penalties, rank, settings) for f, s in zip(folds, slopes, strict=True)]
    points: list[Stage] = []
    means: list[float] = []
    while (count := _still_to_try(means, len(penalties))) > 0:
        runs = problem.design.map(partial(_take, count=count), walks)
        for step in zip(*runs, strict=True):
            reached, finished = [fold for fold, _ in step], all(done for _, done in step)
            points.append(Stage(reached, _losses(reached), penalties[len(points)], False, finished))
            means.append(float(problem.mean_loss(points[-1].losses)))
    losses = np.array([point.losses for point in points])
    chosen = points[_choose(problem, losses, settings.selection, 1e-9)]
    model.curves.append((penalties[: len(points)], losses, chosen.penalty))
    return chosen


def _still_to_try(means: list[float], limit: int) -> int:
    best = int(np.argmax(np.array(means) <= min(means) * (1 + 1e-9))) if means else 0
    return min(best + 1 + _PATIENCE, limit) - len(means)


def _take(walk: Iterator[tuple[Fold, bool]], count: int) -> list[tuple[Fold, bool]]:
    return [next(walk) for _ in range(count)]


def _relax(folds: list[Fold], slopes: np.ndarray, plain: Stage, rank: int) -> Stage:
    """Return the better of a stage and its relaxed rival."""
    problem = folds[0].problem

    def rival(k: int) -> Fold:
        new = [c.factors for c in plain.folds[k].components if c.stage == rank]
        return grow(folds[k], slopes[k], new, rank)

    grown = problem.design.map(rival, range(len(folds)))
    relaxed = Stage(grown, _losses(grown), plain.penalty, relaxed=True)
    return min(plain, relaxed, key=lambda stage: float(problem.mean_loss(stage.losses)))


def _fit_at(fold: Fold, penalty: float, rank: int, settings: Settings) -> tuple[Fold, bool]:
    slopes = gradients([fold])
    if _exhausted([fold], slopes):
        return fold, True
    grid = _penalties(slopes)
    *_, last = _walk(fold, slopes[0], np.append(grid[grid > penalty], penalty), rank, settings)
    return last


def _combine(
    problem: Problem, stages: list[Stage], settings: Settings
) -> list[tuple[float, Component]]:
    """Make the final model. Relaxed components are first refitted on all the samples."""
    if len(stages) == 1:
        return []
    last = max((rank for rank, stage in enumerate(stages) if stage.relaxed), default=0)

    def polish(fold: Fold) -> Fold:
        offset = sum(evaluate(problem.design.tensor, c.factors) for c in fold.components)
        model = Fold(problem, problem.weights, offset)
        model.components = list(fold.components)
        return backfit(model)

    polished = problem.design.map(polish, stages[last].folds)
    scores = np.array([evidence(model) for model in polished])
    if settings.final_model == "single":
        model = backfit(polished[scores.argmax()])
        for rank in range(last + 1, len(stages)):
            model, _ = _fit_at(model, stages[rank].penalty, rank, settings)
        return [(1.0, component) for component in model.components]
    # A fold that missed a component should not dilute those that found it.
    shares = np.exp((scores - scores.max()) / _TEMPERATURE)
    shares[shares < 0.01] = 0
    return [
        (share, component)
        for share, model, fold in zip(
            shares / shares.sum(), polished, stages[-1].folds, strict=True
        )
        for component in model.components + [c for c in fold.components if c.stage > last]
        if share
    ]

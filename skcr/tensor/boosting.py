"""Deflation: add unit-rank components while cross-validation finds that they help."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from skcr.tensor.folds import Component, Fold, Problem, gradients
from skcr.tensor.kernels import largest, squared_error
from skcr.tensor.relaxation import (
    Rival,
    backfit,
    complete,
    evidence,
    grow,
    likelihood,
    outmatched,
    refit,
    regrow,
)
from skcr.tensor.solvers import Alternating, Stagewise

_RATIO = 0.68  # between neighbouring penalties
_PATIENCE = 2  # penalties to try beyond the best, unless the loss has clearly turned
_AHEAD = 4  # penalties to trace before they are asked for, which changes no result
_SHORT_STEP = 2**18  # numbers read by one step, up to which tracing ahead pays
_LEAST_GAIN = 0.01  # of the held-out loss, for a component to be kept
_TIE = 1e-9  # losses this close differ by rounding alone
_TEMPERATURE = 15.0  # in nats: a fold model this far behind in evidence counts 1/e as much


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


@dataclass
class Stage:
    """The fold models after one more component, and their held-out losses."""

    folds: list[Fold]
    penalty: float = math.inf
    relaxed: bool = False
    finished: bool = True

    def __post_init__(self) -> None:
        predictions = [fold.prediction for fold in self.folds]
        self.loss, self.losses = self.folds[0].problem.held_out_loss(predictions)


@dataclass
class Record:
    """The course of the search."""

    stop_reason: str
    penalties: list[float] = field(default_factory=list)  # one for each rank that was kept
    relaxed: bool = False
    finished: bool = True  # no kept path ran out of steps
    # Rows of (rank, penalty, mean loss, its error, chosen), and of (rank, mean loss, its error).
    curves: list[tuple] = field(default_factory=list)
    rank_curve: list[tuple] = field(default_factory=list)

    def discard(self, reason: str) -> None:
        """Note that none of the components is in the final model."""
        self.stop_reason, self.penalties, self.relaxed = reason, [], False
        self.curves = [(*row[:-1], False) for row in self.curves]


class Boosted(NamedTuple):
    """A weighted sum of components, and the fold models that it came from."""

    components: list[tuple[float, Component]]
    folds: list[Fold]
    record: Record
    evidence: float = -math.inf  # given only if the model has components that the folds lack


def boost(problem: Problem, settings: Settings, rival: Rival | None = None) -> Boosted:
    """Choose each component's penalty, and the rank, on the held-out samples of every fold."""
    folds = [Fold(problem, weights) for weights in problem.train]
    stages, curves = [Stage(folds)], []
    reason = f"The rank reached max_rank={settings.max_rank}."
    for rank in range(1, settings.max_rank + 1):
        folds = stages[-1].folds
        slopes = gradients(folds)
        if _exhausted(folds, slopes):
            reason = "Nothing is left to explain: the residual or the tensor is constant."
            break
        points = _search(folds, slopes, rank, settings)
        stage = points[_choose(points, settings.selection, _TIE)]
        curves += [(rank, p.penalty, p.loss, _standard_error(p.losses), p is stage) for p in points]
        stages.append(_relax(folds, slopes, stage, rank) if settings.relax else stage)
        del slopes  # for a volume it is too large to hold twice
        if not stages[-1].loss < stages[-2].loss * (1 - _LEAST_GAIN):
            reason = f"Component {rank} did not lower the held-out loss by {_LEAST_GAIN:.0%}."
            break
        before, after = (likelihood(problem, stage.loss) for stage in stages[-2:])
        if outmatched(stages[-1].folds, before, after, rank, settings.max_rank, rival):
            reason = f"Component {rank} is dense, and more could not catch up with the background."
            break

    rank = _choose(stages, settings.selection, _LEAST_GAIN)
    if rank and not _beats_chance(stages[0], stages[rank], rank):
        rank, reason = 0, "The gain over an empty model was no more than chance would give."
    kept = stages[: rank + 1]
    components, score = _combine(problem, kept, settings, rival)
    added = max([rank] + [component.stage for _, component in components]) - rank
    if added:
        reason += f" All the samples together gave decisive evidence for {added} more."
    record = Record(
        reason,
        [stage.penalty for stage in kept[1:]] + [0.0] * added,
        added > 0 or any(stage.relaxed for stage in kept),
        all(stage.finished for stage in kept),
        [(*row[:-1], row[-1] and row[0] <= rank) for row in curves],
        [(r, stage.loss, _standard_error(stage.losses)) for r, stage in enumerate(stages)],
    )
    return Boosted(components, kept[-1].folds, record, score if added else -math.inf)


def boost_fixed(problem: Problem, settings: Settings, penalty: float) -> Boosted:
    """Add components with one penalty, on all the samples, until the next one is empty."""
    fold = Fold(problem, problem.weights)
    record = Record(f"The rank reached max_rank={settings.max_rank}.")
    for rank in range(1, settings.max_rank + 1):
        fold, finished = _fit_at(fold, penalty, rank, settings)
        if len(fold.components) < rank:
            record.stop_reason = f"Component {rank} is empty at this penalty."
            break
        record.penalties.append(penalty)
        record.finished &= finished
    return Boosted([(1.0, component) for component in fold.components], [fold], record)


def _standard_error(losses: np.ndarray) -> float:
    centred = losses - losses.sum() / len(losses)
    return math.sqrt(centred @ centred / len(losses) / max(len(losses) - 1, 1))


def _beats_chance(empty: Stage, stage: Stage, rank: int) -> bool:
    """Say whether a held-out gain exceeds its error, and what tuning would find in noise."""
    problem = empty.folds[0].problem
    gain, error = empty.loss - stage.loss, _standard_error(empty.losses - stage.losses)
    chance = 2 + rank + math.log(len(problem.design.entries))
    return gain > error and 2 * problem.nats(empty.loss, stage.loss) > chance


def _exhausted(folds: Sequence[Fold], slopes: np.ndarray) -> bool:
    return max(slopes.max(), -slopes.min()) < 1e-6 or max(f.training_loss() for f in folds) < 1e-10


def _choose(stages: list[Stage], selection: str, margin: float) -> int:
    """Pick the first stage, which is the simplest, whose loss is as good as the best."""
    best = min(stages, key=lambda stage: stage.loss)
    slack = _standard_error(best.losses) if selection == "1se" else 0.0
    limit = max(best.loss / (1 - margin), best.loss + slack)
    return next(k for k, stage in enumerate(stages) if stage.loss <= limit)


def _penalties(slopes: np.ndarray) -> np.ndarray:
    """Return a falling grid that starts just under the penalty at which all is zero."""
    return 2 * float(max(slopes.max(), -slopes.min())) * _RATIO ** np.arange(1, 21)


def _walk(
    fold: Fold, slope: np.ndarray, penalties: np.ndarray, rank: int, settings: Settings
) -> Iterator[tuple[Fold, bool]]:
    """Yield the fold with one more component at each penalty, and whether its solver finished."""
    design, moving = fold.problem.design, fold.copy()
    row, fit = largest(slope, 1)[0], moving.fit
    # Steps are measured by their effect on the predictions, against what is left to explain.
    left = squared_error(fit.residual, fit.weights)
    effect = squared_error(design.tensor.data[row], fit.weights) or 1.0
    step, tol = settings.step_size * np.sqrt(left / effect), settings.step_size**2 * left / 2
    solver: Stagewise | Alternating
    if settings.solver == "acs":
        solver = Alternating(design.tensor, design.entries[row], settings.alpha, tol / 20)
    else:
        solver = Stagewise(design.tensor, fit, design.entries[row], step, settings.alpha, tol)
    point, finished = fold, True
    for penalty in penalties:
        if penalty <= 2 * abs(slope[row]) and (point is fold or not solver.ended):
            finished = solver.advance(moving.fit, penalty, settings.max_steps)
            moving.refresh()
            point = moving.copy()
            if solver.factors[: design.shape[0]].any():
                point.components.append(Component.at(solver.factors, rank))
        yield point, finished


def _search(folds: list[Fold], slopes: np.ndarray, rank: int, settings: Settings) -> list[Stage]:
    """Lower the penalty in all folds together, so that no fold's own held-out loss stops it."""
    penalties, design = _penalties(slopes), folds[0].problem.design
    ahead = _AHEAD * (sum(design.shape) * len(folds[0].weights) <= _SHORT_STEP)
    walks = [_walk(f, s, penalties, rank, settings) for f, s in zip(folds, slopes, strict=True)]
    points: list[Stage] = []
    steps: list[tuple] = []
    best = 0
    while (count := min(best + 1 + _PATIENCE, len(penalties)) - len(points)) > 0:
        if (missing := len(points) + count - len(steps)) > 0:
            # While the loss falls fast more points will be needed, and long runs suit threads.
            falling = len(points) > 1 and points[-1].loss < 0.99 * points[-2].loss
            take = partial(_take, count=missing + ahead * falling)
            steps += zip(*design.map(take, walks), strict=True)
        for step in steps[len(points) : len(points) + count]:
            reached, finished = [fold for fold, _ in step], all(done for _, done in step)
            points.append(Stage(reached, penalties[len(points)], False, finished))
        best = _choose(points, "min", _TIE)
        if points[-1].loss > 1.003 * points[best].loss:
            break
    return points


def _take(walk: Iterator[tuple[Fold, bool]], count: int) -> list[tuple[Fold, bool]]:
    return list(islice(walk, count))


def _relax(folds: list[Fold], slopes: np.ndarray, plain: Stage, rank: int) -> Stage:
    """Return the better of a stage and its relaxed rival."""
    problem = folds[0].problem

    def relax(k: int) -> Fold:
        new = [c.factors for c in plain.folds[k].components if c.stage == rank]
        return grow(folds[k], slopes[k], new, rank)

    grown = problem.design.map(relax, range(len(folds)))
    relaxed = Stage(grown, plain.penalty, relaxed=True)
    return min(plain, relaxed, key=lambda stage: stage.loss)


def _fit_at(fold: Fold, penalty: float, rank: int, settings: Settings) -> tuple[Fold, bool]:
    slopes = gradients([fold])
    if _exhausted([fold], slopes):
        return fold, True
    grid = _penalties(slopes)
    *_, last = _walk(fold, slopes[0], np.append(grid[grid > penalty], penalty), rank, settings)
    return last


def _combine(
    problem: Problem, stages: list[Stage], settings: Settings, rival: Rival | None
) -> tuple[list[tuple[float, Component]], float]:
    """Return the final components, the relaxed ones refitted on all samples, and their evidence."""
    last = max((rank for rank, stage in enumerate(stages) if stage.relaxed), default=0)
    polished = problem.design.map(lambda fold: refit(problem, fold.components), stages[last].folds)
    scores = np.array([evidence(model) for model in polished])
    best = scores.argmax()
    if settings.relax and last == len(stages) - 1:
        if (
            np.median(scores) < scores[best] - _TEMPERATURE / 2
        ):  # the folds did not find one optimum
            polished[best] = regrow(polished[best])
        # Evidence knows nothing of groups or of time, so it may overrule plain shuffled folds only.
        if problem.shuffled and settings.selection == "min":
            polished[best] = complete(polished[best], last + 1, settings.max_rank, rival)
        scores[best] = evidence(polished[best])
    if settings.final_model == "single":
        model = backfit(polished[best], least=0.5)  # only entries more likely in than out
        for rank in range(last + 1, len(stages)):
            model, _ = _fit_at(model, stages[rank].penalty, rank, settings)
        return [(1.0, component) for component in model.components], scores[best]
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
    ], scores[best]

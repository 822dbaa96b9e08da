"""Place held-out genes by the cheapest way that is exact enough for each fold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from skcr.ranking.batches import Answer, Job, solve_jobs
from skcr.ranking.folds import Fold, Pairs, Placing, place_fold
from skcr.ranking.models import Model, Propagation
from skcr.ranking.reduction import projected
from skcr.ranking.refinement import Refiner
from skcr.ranking.settling import Standard
from skcr.ranking.system import Seeds, System

_FOLDS_IN_MEMORY = 96
# Bytes in a batch of full systems. Past the cache, only filling empty lanes still pays.
_IN_CACHE, _TO_FILL_LANES = 25e6, 450e6
# Another disease's error reaches a tested one diluted, so it may be this much larger.
_LOOSER = 15
_WIDELY_SPACED = 100  # down to this rank, the usual tolerance of scores tells genes apart

# Takes folds by number, and yields those that it can serve, each with its scores by disease.
Served = Iterator[tuple[int, Callable[[int], np.ndarray]]]
Way = Callable[[Mapping[int, Fold]], Served]


def place_folds(
    model: Model, folds: Iterable[Fold], depth: float, common: Pairs | None = None
) -> Iterator[list[Placing]]:
    """Place each fold's tested genes. Ranks beyond ``depth`` may be rough.

    ``common`` holds the pairs that every fold trains on, and the others with a weight of 0.
    """
    ways: list[Way] = []
    if isinstance(model, Propagation) and model.is_linear:
        shortcuts = _Shortcuts(model, depth, common)
        dtypes = dict.fromkeys([model.dtype, np.float64])  # the second, for scores that underflow
        ways = [shortcuts.reduced, *(partial(shortcuts.side_by_side, dtype) for dtype in dtypes)]
    ways.append(partial(_one_by_one, model.unreduced()))
    folds = iter(folds)
    while pending := dict(enumerate(islice(folds, _FOLDS_IN_MEMORY))):
        placed = {}
        for way in ways:
            for number, scores_of in way(dict(pending)):
                placed[number] = place_fold(pending.pop(number), scores_of, model.blur)
                del scores_of  # frees a batch before the next is solved
        yield from (placed[number] for number in sorted(placed))


def _one_by_one(model: Model, folds: Mapping[int, Fold]) -> Served:
    for numbers in _same_training(folds):
        scores = model.scores(folds[numbers[0]].train)
        yield from ((number, scores.of) for number in numbers)
        del scores


def _same_training(folds: Mapping[int, Fold]) -> list[list[int]]:
    """Group the folds that can share a solve. Those that hide the same gene are neighbours."""
    runs: list[list[int]] = []
    for number, fold in folds.items():
        if not runs or not fold.train.equals(folds[runs[-1][0]].train):
            runs.append([])
        runs[-1].append(number)
    return runs


class _Shortcuts:
    """The ways for a model whose scores are linear in the seeds.

    The common seeds are solved for once, in full. No hidden gene is among them. Only a fold's few
    other seeds then go through its own solve, whose error so counts for far less.
    """

    def __init__(self, model: Propagation, depth: float, common: Pairs | None) -> None:
        self.model, self.system = model, model.system()
        self.exact = model if depth <= _WIDELY_SPACED else model.unreduced()
        self.depth, self.common = depth, common if self.system.coupling.nnz else None
        if self.common is not None:
            self.common_seeds = model.seeds(self.system, self.common)[0]
            hidden = self.common.take(self.common.weight == 0).located()
            score_tol = np.full(len(self.system.group), _LOOSER * self.exact.tol)
            score_tol[hidden.disease] = self.exact.tol
            self.solved = self.exact.scores(self.common, score_tol=score_tol)

    def _seeds(self, fold: Fold) -> Seeds:
        seeds, _ = self.model.seeds(self.system, fold.train)
        return seeds if self.common is None else seeds.less(self.common_seeds)

    def reduced(self, folds: Mapping[int, Fold]) -> Served:
        model = self.model
        if model.reduces() and self.system.coupling.nnz:
            shared = None if self.common is None else cache(self.solved.of)
            # With all seeds in the reduced system, its error falls less surely from level to level.
            standard = Standard(self.depth, model.blur, caution=1 if shared else 2)
            settings = standard, model.max_iter, model.n_jobs
            refiner = Refiner(self.system, 2 * model.beta, self._seeds, shared, *settings)
            for number, found in refiner.scores(folds).items():
                yield number, found.__getitem__

    def side_by_side(self, dtype: Any, folds: Mapping[int, Fold]) -> Served:
        if not (runs := _same_training(folds)):
            return
        system = self.system._replace(topology=self.model.stars(dtype).topology)
        plans = [self._plan(system, [folds[number] for number in run]) for run in runs]
        room = _TO_FILL_LANES if system.is_narrow or system.coupling.nnz == 0 else _IN_CACHE
        fits = room / max(job.system.n_bytes() for job, _ in plans)
        size = max(width for width in (1, 4, 8, 16, 64) if width <= max(fits, 1))  # no spare lanes
        for start in range(0, len(runs), size):
            with suppress(MemoryError):  # one fold at a time may still fit
                yield from self._solve(runs[start : start + size], plans[start : start + size])

    def _solve(self, runs: list[list[int]], plans: list[tuple[Job, np.ndarray]]) -> Served:
        answers = solve_jobs([job for job, _ in plans], self.model.max_iter, self.model.n_jobs)
        for run, (_, diseases), answer in zip(runs, plans, answers, strict=True):
            if answer.is_sound:
                yield from ((number, partial(_scores_of, answer, diseases)) for number in run)

    def _plan(self, system: System, folds: list[Fold]) -> tuple[Job, np.ndarray]:
        """Return the job of folds that train alike, and the disease of each of its columns."""
        tol, everyone = self.exact.tol, np.arange(len(system.group))
        # Disease 0 stands in for those that the network lacks, so that no job is empty.
        tested = np.unique(np.concatenate([fold.test.disease for fold in folds]).clip(0))
        if system.coupling.nnz == 0:  # no disease pulls on another, so the rest can be left out
            alone = projected(system, tested, sparse.csr_array((len(tested), len(tested))))
            seeds, _ = self.model.seeds(alone, folds[0].train, tested)
            return Job(alone, seeds, tol, np.full(len(tested), tol)), tested
        seeds = self._seeds(folds[0])
        if self.common is None:
            return Job(system, seeds, tol, np.full(len(everyone), tol)), everyone
        # All that is measured without the common scores is a small part, and may be looser again.
        score_tol = np.full(len(everyone), _LOOSER**2 * tol)
        score_tol[tested] = tol
        added = {disease: self.solved.of(disease) for disease in tested}
        return Job(system, seeds, _LOOSER * tol, score_tol, added), everyone


def _scores_of(answer: Answer, diseases: np.ndarray, disease: int) -> np.ndarray:
    return answer.column(int(diseases.searchsorted(disease)))

"""Place held-out genes by the cheapest way that is exact enough for each fold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice

import numpy as np
from scipy import sparse

from skcr.ranking.batches import Answer, Job, solve_jobs
from skcr.ranking.folds import Fold, Pairs, Placing, place_fold
from skcr.ranking.models import Model, Propagation
from skcr.ranking.reduction import projected
from skcr.ranking.refinement import Refiner
from skcr.ranking.settling import Standard
from skcr.ranking.system import Seeds

_FOLDS_IN_MEMORY = 96
# Unknowns in a batch of full systems. Past the cache, only filling empty lanes still pays.
_IN_CACHE, _TO_FILL_LANES = 1_000_000, 24_000_000
# An error in another disease reaches a tested one diluted, so it may be this much larger.
_LOOSER = 30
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
        ways = [shortcuts.reduced, shortcuts.side_by_side]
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

    def side_by_side(self, folds: Mapping[int, Fold]) -> Served:
        runs = _same_training(folds)
        plans = [self._plan([folds[number] for number in run]) for run in runs]
        is_narrow = self.model.stars().is_narrow or self.system.coupling.nnz == 0
        answers = solve_jobs(
            [job for job, _ in plans],
            _TO_FILL_LANES if is_narrow else _IN_CACHE,
            self.model.max_iter,
            self.model.n_jobs,
        )
        for run, (_, diseases) in zip(runs, plans, strict=True):
            answer = next(answers)
            if answer.is_sound:
                yield from ((number, partial(_scores_of, answer, diseases)) for number in run)
            del answer

    def _plan(self, folds: list[Fold]) -> tuple[Job, np.ndarray]:
        """Return the job of folds that train alike, and the disease of each of its columns."""
        system, seeds, tol = self.system, self._seeds(folds[0]), self.exact.tol
        tested = np.unique(np.concatenate([fold.test.disease for fold in folds]).clip(0))
        if system.coupling.nnz == 0:  # no disease pulls on another, so the rest can be left out
            own = np.isin(seeds.column, tested)
            seeds = Seeds(
                tested.searchsorted(seeds.column[own]), seeds.gene[own], seeds.values[own]
            )
            alone = projected(system, tested, sparse.csr_array((len(tested), len(tested))))
            return Job(alone, seeds, tol, np.full(len(tested), tol)), tested
        everyone = np.arange(len(system.group))
        if self.common is None:
            return Job(system, seeds, tol, np.full(len(everyone), tol)), everyone
        # The other diseases' scores lack the common part, which is most of them.
        score_tol = np.full(len(everyone), 10 * _LOOSER * tol)
        score_tol[tested] = tol
        added = {disease: self.solved.of(disease) for disease in tested}
        return Job(system, seeds, 10 * tol, score_tol, added), everyone


def _scores_of(answer: Answer, diseases: np.ndarray, disease: int) -> np.ndarray:
    return answer.column(int(diseases.searchsorted(disease)))

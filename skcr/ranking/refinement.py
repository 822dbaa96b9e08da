"""Held-out scores from reduced systems that are enlarged until the held-out ranks settle.

The error of a gene's score is estimated in two ways. One is its change from a coarser level. But
two levels can miss the same thing, such as a nearby seed of a distant disease. So the seeds are
also spread once more, each weighted by how badly the basis represents its disease. If errors of
that size could move a held-out gene further than allowed, the next level is solved, and in the end
the full system.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skcr._parallel import serial_blas
from skcr.ranking.batches import Job, solve_jobs
from skcr.ranking.folds import Fold, count_above
from skcr.ranking.reduction import Basis, Pooling, Reduction
from skcr.ranking.system import Seeds, System


class _Level(NamedTuple):
    weakest: float  # the weakest direction that it keeps
    tol: float
    score_tol: float


_LEVELS = [
    _Level(6e-3, 2e-4, 2e-2),
    _Level(6e-4, 2e-5, 3e-3),
    _Level(6e-5, 5e-7, 3e-4),
    _Level(6e-6, 3e-8, 3e-5),
    _Level(6e-7, 2e-9, 3e-6),
]
_DOUBT = _Level(1, 1e-2, 0.1)  # the spread of missed seeds is needed only roughly
# A level is about ten times more accurate than the last. The test assumes only this factor.
_GAIN = 2.0
# Real genes are more varied than the made-up ones that the basis was fitted to, by about this much.
_VARIETY = 2
# A seed gives a neighbour no more than about this share of its own score.
_NEIGHBOUR = 0.03
# Where a reduction saves less than this, its error also falls too slowly to be judged.
_LEAST_SAVING = 1.6
_UNKNOWNS_PER_BATCH = 12_000_000


@dataclass(eq=False)
class _Query:
    """One disease in one fold."""

    fold: int
    basis: Basis
    seeds: Seeds
    genes: np.ndarray
    rivals: np.ndarray
    level: int = -1
    size: int = -1
    planned: list[tuple[_Level, Reduction]] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)  # of the last two levels
    doubt: np.ndarray = field(init=False)
    converged: bool = True


@dataclass(frozen=True)
class Refiner:
    """``depth`` is the last rank that the caller needs: AUC50 is blind to the rest.

    ``shared`` gives a disease's exact scores from seeds that ``seeds_of`` leaves out.
    """

    system: System
    seeds_of: Callable[[Fold], Seeds]
    shared: Callable[[int], np.ndarray] | None
    depth: float
    blur: float
    max_iter: int
    n_jobs: int | None

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling(self.system)

    @property
    def _caution(self) -> int:
        """Both estimates run low where tissues have unlike edges, so they count for more there."""
        return 1 if self.system.topology.has_like_centers else 4

    def scores(self, folds: Mapping[int, Fold]) -> dict[int, dict[int, np.ndarray]]:
        """Return scores by fold and tested disease, except where the full solve is better."""
        results: dict[int, dict[int, np.ndarray]] = {}
        first_trusted = 2 if self.shared is None else 1
        # Level 0 can only show that a gene lies far beyond the depth.
        first = 0 if 10 * self.depth < self.system.topology.n_genes else first_trusted
        budget = self.system.cost() / _LEAST_SAVING
        if first and self._pooling.system.cost() > budget:
            return results
        with serial_blas():
            bases: dict[int, Basis] = {}
            pending: list[_Query] = []
            for number, fold in folds.items():
                if queries := self._start(number, fold, bases, first, budget):
                    results[number] = {}
                    pending += queries
            while pending:
                self._solve(pending)
                for query in pending:
                    if (found := results.get(query.fold)) is None:
                        continue
                    level = max(query.level + 1, first_trusted)
                    if query.converged and self._is_settled(query):
                        found[query.basis.disease] = query.scores[-1]
                    elif not query.converged or self._plan(query, level) > budget:
                        del results[query.fold]
                pending = [q for q in pending if q.planned and q.fold in results]
        return results

    def _start(
        self, number: int, fold: Fold, bases: dict[int, Basis], level: int, budget: float
    ) -> list[_Query]:
        """Plan a fold's first solves, or nothing as soon as they look dearer than the full one."""
        tested = [entry for entry in fold.by_disease() if entry[0] >= 0]
        seeds = self.seeds_of(fold)
        queries, cost = [], 0.0
        for disease, rows, rivals in tested:
            if disease not in bases:
                bases[disease] = Basis(self.system, disease)
            genes = fold.test.gene[rows]
            queries.append(_Query(number, bases[disease], seeds, genes[genes >= 0], rivals))
            # Some of those that start at level 0 will need the dearer ones too.
            cost += self._plan(queries[-1], level) * (1 if level else 3)
            if cost / len(queries) * len(tested) > budget:
                return []
        return queries

    def _plan(self, query: _Query, last: int) -> float:
        """Plan all that is needed to judge this level, and return the cost."""
        if last == len(_LEVELS):
            return np.inf
        basis = query.basis
        for level in _LEVELS[max(query.level + 1, last - 1) : last + 1]:
            query.size = max(basis.size(level.weakest), int(1.4 * query.size) + 2)
            query.planned.append((level, basis.reduce(query.size)))
        query.level, query.doubt = last, np.zeros(len(query.rivals))
        if last > 0 and not basis.is_alone:
            query.planned.append((_DOUBT, self._pooling.weighted(basis.missed(query.size))))
        return sum(reduction.system.cost() for _, reduction in query.planned)

    def _solve(self, queries: list[_Query]) -> None:
        plans = [(query, *planned) for query in queries for planned in query.planned]
        plans.sort(key=lambda plan: -plan[1].tol)  # so that the tiles of a level stop together
        jobs = [self._job(*plan) for plan in plans]
        answers = solve_jobs(jobs, _UNKNOWNS_PER_BATCH, self.max_iter, self.n_jobs)
        for query, level, _ in plans:
            answer, query.planned = next(answers), []
            query.converged &= answer.is_sound
            if level is _DOUBT:
                for column, root in enumerate(self._pooling.root_sizes):
                    query.doubt += self._caution * _VARIETY * root * answer.column(column)
            else:
                query.scores = [*query.scores[-1:], answer.column(0)]

    def _job(self, query: _Query, level: _Level, reduction: Reduction) -> Job:
        system, seeds = reduction.system, query.seeds.mixed(reduction.mixing)
        score_tol = np.full(len(system.group), level.score_tol)
        if level is _DOUBT:
            return Job(system, seeds.absolute(), level.tol, score_tol)
        score_tol[1:] = np.inf
        added = {} if self.shared is None else {0: self.shared(query.basis.disease)}
        return Job(system, seeds, level.tol, score_tol, added)

    def _is_settled(self, query: _Query) -> bool:
        if query.level > 0:
            vectors = np.array([*query.scores, query.doubt])
            rivals = vectors[:, query.rivals]
            return all(self._is_safe(rivals, vectors[:, gene]) for gene in query.genes)
        (scores,), basis = query.scores, query.basis
        slack = 0 if basis.is_alone else _NEIGHBOUR * basis.missed(query.size).max()
        rivals = scores[query.rivals]
        return all(self._is_too_deep(rivals, scores[gene], slack) for gene in query.genes)

    def _is_too_deep(self, rivals: np.ndarray, score: float, slack: float) -> bool:
        """Tell that a gene is far past the depth, and would be past it with a higher score."""
        above, above_at_best = (np.count_nonzero(rivals > s) for s in (score, score + slack))
        return bool(above > 3 * self.depth + 50 and above_at_best > self.depth)

    def _is_safe(self, rivals: np.ndarray, own: np.ndarray) -> bool:
        """Tell whether a gene's rank is right to 1 place or 0.5%, or else does not matter."""
        (coarse, fine, doubts), (rough, score, doubt) = rivals, own
        if self._is_too_deep(fine - doubts, score, doubt + abs(score - rough)):
            return True
        above, _ = count_above(fine, score, self.blur)
        allowed = max(1, 0.005 * (above + 1))
        if abs(count_above(coarse, rough, self.blur)[0] - above) > _GAIN * allowed:
            return False
        if doubt > score / 4:
            return False
        gaps, errors, twins = fine - score, np.hypot(doubts, doubt), (fine == 0) & (doubts == 0)
        if score > 0:
            # An error that all nearby scores share moves no rank.
            near = (fine > score / 2) & (fine < score * 2)
            ratios = np.append(coarse[near] / fine[near], rough / score)
            changes = score * np.abs(ratios - np.median(ratios)) * self._caution / _GAIN
            change = max(changes[-1], changes.mean())  # its own two levels may agree by chance
            if change > score / 4:
                return False
            errors[near] = np.maximum(errors[near], np.hypot(change, changes[:-1]))
            # Rivals that tie with the gene at both levels are its twins, and stay tied.
            blur = self.blur * score
            errors += blur
            twins = (np.abs(gaps) <= blur) & (np.abs(coarse - rough) <= 10 * blur)
        doubtful = gaps[(np.abs(gaps) <= errors) & ~twins]
        return max((doubtful > 0).sum(), (doubtful <= 0).sum()) <= allowed

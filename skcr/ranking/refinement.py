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
from itertools import compress
from typing import NamedTuple

import numpy as np

from skcr._parallel import serial_blas
from skcr.ranking.batches import Job, solve_jobs
from skcr.ranking.folds import Fold
from skcr.ranking.reduction import Basis, Pooling, Reduction
from skcr.ranking.settling import Standard
from skcr.ranking.system import Seeds, System


class _Level(NamedTuple):
    weakest: float  # the weakest direction that it keeps
    tol: float
    score_tol: float


_LEVELS = [
    _Level(8.4e-3, 2e-4, 2e-2),
    _Level(8.4e-4, 2e-5, 3e-3),
    _Level(8.4e-5, 5e-7, 3e-4),
    _Level(8.4e-6, 3e-8, 3e-5),
]
_DOUBT = _Level(1, 1e-2, 0.1)  # the spread of missed seeds is needed only roughly
_LEAST_SAVING = 1.6  # below this, the folds that need a further level eat up the gain
_BYTES_PER_BATCH = 200_000_000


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
    """``shared`` gives a disease's exact scores from seeds that ``seeds_of`` leaves out."""

    system: System
    strength: float  # the coupling's largest eigenvalue
    seeds_of: Callable[[Fold], Seeds]
    shared: Callable[[int], np.ndarray] | None
    standard: Standard
    max_iter: int
    n_jobs: int | None

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling(self.system, self.strength)

    def scores(self, folds: Mapping[int, Fold]) -> dict[int, dict[int, np.ndarray]]:
        """Return scores by fold and tested disease, except where the full solve is better."""
        results: dict[int, dict[int, np.ndarray]] = {}
        # Level 0 alone can only show that a gene lies far beyond the depth.
        is_shallow = 10 * self.standard.depth < self.system.topology.n_genes
        first = 0 if is_shallow else 2 if self.shared is None else 1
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
                    if query.converged and self._is_settled(query):
                        found[query.basis.disease] = query.scores[-1]
                    elif not query.converged or self._plan(query, query.level + 1) > budget:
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
        if query.level > 0 and basis.is_spent_at(query.size):
            return np.inf
        query.level, query.doubt = last, np.zeros(len(query.rivals))
        if last > 0 and not basis.is_alone:
            query.planned.append((_DOUBT, self._pooling.weighted(basis.missed(query.size))))
        return sum(reduction.system.cost() for _, reduction in query.planned)

    def _solve(self, queries: list[_Query]) -> None:
        plans = [(query, *planned) for query in queries for planned in query.planned]
        plans.sort(key=lambda plan: -plan[1].tol)  # so that the tiles of a level stop together
        sizes = np.array([reduction.system.n_bytes() for *_, reduction in plans])
        n_batches = -(-sizes.sum() // _BYTES_PER_BATCH)
        batch_of = (np.cumsum(sizes) - sizes) * n_batches // sizes.sum()
        for batch in np.unique(batch_of):
            self._solve_batch([*compress(plans, batch_of == batch)])

    def _solve_batch(self, plans: list[tuple[_Query, _Level, Reduction]]) -> None:
        answers = solve_jobs([self._job(*plan) for plan in plans], self.max_iter, self.n_jobs)
        for (query, level, _), answer in zip(plans, answers, strict=True):
            query.planned = []
            query.converged &= answer.is_sound
            if level is _DOUBT:
                for column, root in enumerate(self._pooling.root_sizes):
                    query.doubt += root * answer.column(column)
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
            return all(self.standard.is_met(rivals, vectors[:, gene]) for gene in query.genes)
        (scores,), missed = query.scores, query.basis.missed(query.size).max()
        rivals = scores[query.rivals]
        return all(self.standard.is_out_of_reach(rivals, s, missed) for s in scores[query.genes])

"""Held-out scores from reduced systems that are enlarged until the held-out ranks settle.

Each disease is solved at two levels of accuracy. Their difference, gene by gene, estimates the
error of the coarser one and so overestimates that of the finer. If an error of that size could move
a held-out gene further than allowed, the next level is solved, and in the end the full system.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skcr._parallel import serial_blas
from skcr.ranking.folds import Fold, count_above
from skcr.ranking.reduction import Basis, Reduction
from skcr.ranking.solver import Solver
from skcr.ranking.system import Seeds, System, stack


class _Level(NamedTuple):
    weakest: float  # the weakest direction that it keeps
    tol: float
    score_tol: float


_LEVELS = [
    _Level(4e-3, 2e-4, 2e-2),
    _Level(4e-4, 1e-5, 3e-3),
    _Level(4e-5, 5e-7, 3e-4),
    _Level(4e-6, 3e-8, 3e-5),
    _Level(4e-7, 2e-9, 3e-6),
]
# A level is about ten times more accurate than the last. The test assumes only this factor.
_GAIN = 2.0
_UNKNOWNS_PER_BATCH = 12_000_000


class Shared(NamedTuple):
    """The seeds that all of several folds have, and their exact scores by disease.

    No hidden gene is among them. Only the few other seeds go through a fold's reduced system, so
    its error is far smaller.
    """

    seeds: Seeds
    scores_of: Callable[[int], np.ndarray]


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
    planned: list[tuple[int, Reduction]] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)  # of the last two levels
    converged: bool = True

    def plan(self, last: int) -> float:
        """Plan what is missing of this level and the one before, and return the cost."""
        for level in range(max(self.level + 1, last - 1), last + 1):
            # Each must be clearly larger than the last, or their agreement would say nothing.
            self.size = max(self.basis.size(_LEVELS[level].weakest), int(1.4 * self.size) + 2)
            self.planned.append((level, self.basis.reduce(self.size)))
        self.level = last
        return sum(reduction.system.cost() for _, reduction in self.planned)


@dataclass(frozen=True)
class Refiner:
    """``depth`` is the last rank that the caller needs: AUC50 is blind to the rest."""

    system: System
    shared: Shared | None
    depth: float
    blur: float
    max_iter: int
    n_jobs: int | None

    def scores(self, folds: Sequence[tuple[Fold, Seeds]]) -> list[dict[int, np.ndarray] | None]:
        """Return each fold's scores by tested disease, or None where the full solve is better."""
        results: list[dict[int, np.ndarray] | None] = [None] * len(folds)
        first_trusted = 2 if self.shared is None else 1
        first = 0 if self.depth < self.system.topology.n_genes / 10 else first_trusted
        # A reduced problem needs about half the iterations of the full one, but fills tiles less.
        budget = self.system.cost()
        with serial_blas:
            bases: dict[int, Basis] = {}
            pending: list[_Query] = []
            for number, (fold, seeds) in enumerate(folds):
                if queries := self._plan(number, fold, seeds, bases, first, budget):
                    results[number] = {}
                    pending += queries
            while pending:
                self._solve(pending)
                for query in pending:
                    if (found := results[query.fold]) is None:
                        continue
                    level = max(query.level + 1, first_trusted)
                    if query.converged and self._is_settled(query):
                        found[query.basis.disease] = query.scores[-1]
                    elif not query.converged or level == len(_LEVELS) or query.plan(level) > budget:
                        results[query.fold] = None
                pending = [q for q in pending if q.planned and results[q.fold] is not None]
        return results

    def _plan(
        self,
        number: int,
        fold: Fold,
        seeds: Seeds,
        bases: dict[int, Basis],
        level: int,
        budget: float,
    ) -> list[_Query]:
        """Plan a fold's first solves, or nothing as soon as they look dearer than the full one."""
        tested = [entry for entry in fold.by_disease() if entry[0] >= 0]
        seeds = seeds if self.shared is None else seeds.less(self.shared.seeds)
        queries, cost = [], 0.0
        for disease, rows, rivals in tested:
            if disease not in bases:
                bases[disease] = Basis(self.system, disease)
            genes = fold.test.gene[rows]
            queries.append(_Query(number, bases[disease], seeds, genes[genes >= 0], rivals))
            # Some of those that start at level 0 will need the dearer ones too.
            cost += queries[-1].plan(level) * (1 if level else 3)
            if cost / len(queries) * len(tested) > budget:
                return []
        return queries

    def _solve(self, queries: list[_Query]) -> None:
        # Levels are kept apart, so that the tiles of a coarse one can stop early.
        jobs = sorted(
            ((level, query, reduction) for query in queries for level, reduction in query.planned),
            key=lambda job: job[0],
        )
        for batch in _batches(jobs):
            levels, owners, _ = zip(*batch, strict=True)
            system, seeds, problem = stack(
                [(reduced, query.seeds.mixed(mixing)) for _, query, (reduced, mixing) in batch]
            )
            targets = np.flatnonzero(np.diff(problem, prepend=-1))
            score_tol, added = np.full(len(problem), np.inf), {}
            _, tol, score_tol[targets] = np.array(_LEVELS)[list(levels)].T
            if self.shared is not None:
                known = (self.shared.scores_of(query.basis.disease) for query in owners)
                added = dict(zip(targets, known, strict=True))
            solution = Solver(system, problem).solve(
                seeds, tol, self.max_iter, score_tol=score_tol, added=added, n_jobs=self.n_jobs
            )
            converged = solution.converged & ~solution.underflowed
            for query, column, ok in zip(owners, targets, converged, strict=True):
                query.scores = [*query.scores[-1:], solution.column(system.topology, column)]
                query.converged, query.planned = query.converged and ok, []

    def _is_settled(self, query: _Query) -> bool:
        rivals = [scores[query.rivals] for scores in query.scores]
        for gene in query.genes:
            own = [float(scores[gene]) for scores in query.scores]
            if own[-1] > 0 and count_above(rivals[-1], own[-1], self.blur)[0] > 3 * self.depth + 50:
                continue
            if len(own) < 2 or not _agree(rivals[0], rivals[1], own[0], own[1], self.blur):
                return False
        return True


def _batches(jobs: list[tuple[int, _Query, Reduction]]) -> Iterator[list]:
    """Split the jobs evenly into batches of bounded memory."""
    unknowns = np.cumsum([reduction.system.n_unknowns() + 1 for *_, reduction in jobs])
    n_batches = -(-unknowns[-1] // _UNKNOWNS_PER_BATCH)
    batch_of = (unknowns - 1) * n_batches // unknowns[-1]
    for batch in np.unique(batch_of):
        yield [jobs[number] for number in np.flatnonzero(batch_of == batch)]


def _agree(coarse: np.ndarray, fine: np.ndarray, rough: float, score: float, blur: float) -> bool:
    """Tell from two levels of rivals' scores and its own if a rank is safe to 1 place or 0.5%."""
    above, _ = count_above(fine, score, blur)
    allowed = max(1, 0.005 * (above + 1))
    if abs(count_above(coarse, rough, blur)[0] - above) > _GAIN * allowed:
        return False
    if score == 0:  # nothing reaches it, so only the number of reached genes matters
        return rough == 0
    # An error that all nearby scores share moves no rank.
    near = (fine > score / 2) & (fine < score * 2)
    ratios = np.append(coarse[near] / fine[near], rough / score)
    errors = np.abs(ratios - np.median(ratios)) / _GAIN
    own = max(errors[-1], errors.mean())  # its two levels may agree by chance
    # Rivals that tie with the gene at both levels are its twins, and stay tied.
    gaps = fine[near] / score - 1
    twins = (np.abs(gaps) <= blur) & (np.abs(coarse[near] - rough) <= 10 * blur * rough)
    doubtful = gaps[(np.abs(gaps) <= np.hypot(own, errors[:-1]) + blur) & ~twins]
    return own < 0.25 and max((doubtful > 0).sum(), (doubtful <= 0).sum()) <= allowed

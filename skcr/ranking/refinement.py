"""Held-out scores from reduced systems that are enlarged until the held-out ranks settle.

Each disease is solved at two levels of accuracy. Their difference, gene by gene, estimates the
error of the coarser one and so overestimates that of the finer. If an error of that size could move
a held-out gene further than allowed, the next level is solved, and in the end the full system.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from skcr._parallel import serial_blas
from skcr.ranking.folds import Fold, count_above
from skcr.ranking.reduction import Basis, Reduction
from skcr.ranking.solver import Solver
from skcr.ranking.system import Seeds, System, stack

# For each level: the weakest direction that it keeps, and the tolerance of its solve.
_LEVELS = [(4e-4, 4e-4), (4e-5, 4e-5), (4e-6, 4e-6), (4e-7, 1e-6)]
# A level is about ten times more accurate than the last. This assumes only the factor given here.
_GAIN = 2.0
_UNKNOWNS_PER_BATCH = 12_000_000


@dataclass(eq=False)
class _Query:
    """One disease in one fold."""

    fold: int
    basis: Basis
    seeds: Seeds
    genes: np.ndarray
    rivals: np.ndarray
    size: int = -1
    planned: list[tuple[int, Reduction]] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    converged: bool = True

    def plan(self, level: int) -> float:
        """Add a level that is clearly larger than the last one, and return its cost."""
        self.size = max(self.basis.size(_LEVELS[level][0]), int(1.4 * self.size) + 2)
        self.planned.append((level, self.basis.reduce(self.size)))
        return self.planned[-1][1].system.cost()


def settled_scores(
    system: System,
    folds: Sequence[tuple[Fold, Seeds]],
    blur: float,
    max_iter: int,
    n_jobs: int | None,
) -> list[dict[int, np.ndarray] | None]:
    """Return each fold's scores by tested disease, or None where the full solve is the better way.

    A held-out rank from these scores is within 1 place or 0.5% of the exact one.
    """
    results: list[dict[int, np.ndarray] | None] = [None] * len(folds)
    # A reduced problem needs about half the iterations of the full one, but fills tiles less well.
    budget = system.cost()
    with serial_blas:
        bases: dict[int, Basis] = {}
        pending: list[_Query] = []
        for number, (fold, seeds) in enumerate(folds):
            if queries := _plan_fold(system, number, fold, seeds, bases, budget):
                results[number] = {}
                pending += queries
        for level in range(2, len(_LEVELS) + 1):
            _solve_planned(pending, max_iter, n_jobs)
            unsettled = []
            for query in pending:
                if (found := results[query.fold]) is None:
                    continue
                if query.converged and _is_settled(query, blur):
                    found[query.basis.disease] = query.scores[-1]
                elif query.converged and level < len(_LEVELS) and query.plan(level) < budget:
                    unsettled.append(query)
                else:
                    results[query.fold] = None
            pending = [query for query in unsettled if results[query.fold] is not None]
    return results


def _plan_fold(
    system: System, number: int, fold: Fold, seeds: Seeds, bases: dict[int, Basis], budget: float
) -> list[_Query]:
    """Plan the first two levels, or nothing as soon as they look dearer than the full solve."""
    tested = [entry for entry in fold.by_disease() if entry[0] >= 0]
    queries, cost = [], 0.0
    for disease, rows, rivals in tested:
        if disease not in bases:
            bases[disease] = Basis(system, disease)
        genes = fold.test.gene[rows]
        queries.append(_Query(number, bases[disease], seeds, genes[genes >= 0], rivals))
        cost += queries[-1].plan(0) + queries[-1].plan(1)
        if cost / len(queries) * len(tested) > budget:
            return []
    return queries


def _solve_planned(queries: list[_Query], max_iter: int, n_jobs: int | None) -> None:
    # Levels are kept apart, so that the tiles of a coarse one can stop early.
    jobs = sorted(
        ((level, query, reduction) for query in queries for level, reduction in query.planned),
        key=lambda job: job[0],
    )
    for batch in _batches(jobs):
        system, seeds, problem = stack(
            [(reduced, query.seeds.mixed(mixing)) for _, query, (reduced, mixing) in batch]
        )
        targets = np.diff(problem, prepend=-1) > 0
        tols = np.array([_LEVELS[level][1] for level, *_ in batch])
        solution = Solver(system, problem).solve(
            seeds, tols, max_iter, n_jobs=n_jobs, watched=targets
        )
        for number, column in enumerate(np.flatnonzero(targets)):
            query = batch[number][1]
            query.scores = [*query.scores[-1:], solution.column(system.topology, column)]
            query.converged &= solution.converged[number] and not solution.underflowed[number]
            query.planned = []


def _batches(jobs: list[tuple[int, _Query, Reduction]]) -> Iterator[list]:
    """Split the jobs evenly into batches of bounded memory."""
    unknowns = np.cumsum([reduction.system.n_unknowns() for *_, reduction in jobs])
    if len(jobs):
        n_batches = -(-unknowns[-1] // _UNKNOWNS_PER_BATCH)
        batch_of = (unknowns - 1) * n_batches // max(unknowns[-1], 1)
        for batch in np.unique(batch_of):
            yield [jobs[number] for number in np.flatnonzero(batch_of == batch)]


def _is_settled(query: _Query, blur: float) -> bool:
    coarse, fine = (scores[query.rivals] for scores in query.scores)
    for gene in query.genes:
        rough, score = (float(scores[gene]) for scores in query.scores)
        above, _ = count_above(fine, score, blur)
        allowed = max(1, 0.005 * (above + 1))
        if abs(count_above(coarse, rough, blur)[0] - above) > _GAIN * allowed:
            return False
        if score == 0:  # nothing reaches it, so only the number of reached genes matters
            if rough == 0:
                continue
            return False
        # An error that all nearby scores share moves no rank.
        near = (fine > score / 2) & (fine < score * 2)
        ratios = np.append(coarse[near] / fine[near], rough / score)
        changes = ratios - np.median(ratios)
        error = max(abs(changes[-1]), changes.std()) / _GAIN
        # Rivals that tie with the gene at both levels are its twins, and stay tied.
        gaps = fine[near] / score - 1
        twins = (np.abs(gaps) <= blur) & (np.abs(coarse[near] - rough) <= 10 * blur * rough)
        doubtful = gaps[(np.abs(gaps) <= error + blur) & ~twins]
        if error > 0.25 or max((doubtful > 0).sum(), (doubtful <= 0).sum()) > allowed:
            return False
    return True

"""WCRstar's alternation between scores and the weights of auxiliary networks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skcr._parallel import thread_map
from skcr.ranking.folds import Pairs
from skcr.ranking.models import TIGHT_TOL, Propagation, Solved
from skcr.ranking.solver import Solution, Solver
from skcr.ranking.topology import Topology


@dataclass(frozen=True, kw_only=True)
class LearnedWeights(Propagation):
    gamma: float
    is_linear = False

    def _usual_tol(self) -> float:
        return 1e-4  # the weights, and so the scores, are no more exact than this

    def scores(self, known: Pairs, **options: Any) -> Solved:
        present = self.stars().has_auxiliary()
        count = present.sum(axis=1, keepdims=True)
        weights = present / np.maximum(count, 1)
        system = self.system(weights)
        seeds, _ = self.seeds(system, known)
        if count.max() <= 1:
            return Solved(self, self.solve(system, seeds, **options), weights)

        # Weights depend on the large scores only, and while they move they need those only roughly.
        # The objective has many local minima: a tight tol asks for the one of plain alternation.
        is_plain = self.tol < TIGHT_TOL
        n_jobs = self.n_jobs
        solver = Solver(system)
        solution = solver.solve(
            seeds, 1e-6 if is_plain else 3e-3, self.max_iter, all_slots=True, n_jobs=n_jobs
        )
        n_iter, per_round = solution.n_iter, solution.n_iter if is_plain else solution.n_iter // 2
        stride, last_move, is_exact = np.ones((len(weights), 1)), np.zeros_like(weights), False
        for _ in range(self.max_iter):
            gaps = _disagreement(solution, system.topology, self.n_jobs)
            move = project_on_simplex(-gaps / (2 * self.gamma), present) - weights
            stride, last_move = _next_stride(stride, last_move, move), move
            if is_plain and np.abs(move).max() > 1e-3:
                stride[:] = 1
            proposal = project_on_simplex(weights + stride * move, present)
            settled = np.abs(proposal - weights).max() <= 20 * (
                self.tol if is_plain else max(self.tol, 1e-5)
            )
            if settled and is_exact:
                break
            weights, is_exact = proposal, settled
            if is_exact:  # from zero, so that what a dropped network alone reached is exactly 0
                solution = self.solve(self.system(weights), seeds, all_slots=True, **options)
            else:
                solver, last = Solver(self.system(weights)), solver
                solution = solver.solve(
                    seeds, self.tol / 100, max(1, per_round), resume=last, n_jobs=n_jobs
                )
            n_iter += solution.n_iter
        else:
            self.warn_unconverged("network weights")
        centers = solution.x[: solution.layout.center_size].copy()
        return Solved(self, solution._replace(x=centers, n_iter=n_iter), weights)


def _next_stride(stride: np.ndarray, last_move: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Return how many plain moves each disease should take at once, by the secant rule.

    A disease that is torn between its networks would creep for dozens of plain rounds.
    """
    size = (last_move**2).sum(axis=1, keepdims=True)
    shrinkage = np.maximum(size - (move * last_move).sum(axis=1, keepdims=True), size / 3)
    growth = np.divide(size, shrinkage, out=np.zeros_like(size), where=size > 0)
    return np.clip(stride * growth, 1, 50)


def _disagreement(solution: Solution, topology: Topology, n_jobs: int | None) -> np.ndarray:
    """Return ``|r_i / sqrt(k_i) - r_ip|^2``, diseases by auxiliary slots."""
    layout, sizes = solution.layout, topology.sizes
    gaps = np.zeros((*layout.tiles.columns.shape, layout.tiles.graphs.shape[1]))
    dot = partial(np.einsum, "ij,ij->j")

    def measure(tile: int) -> None:
        width, _, graphs, starts = (part[tile] for part in layout.tiles)
        center, *others = (
            solution.x[start : start + (sizes[graph] + 1) * width].reshape(-1, width)
            for graph, start in zip(graphs, starts, strict=True)
            if graph >= 0
        )
        own, k = dot(center, center), len(others)
        for slot, other in enumerate(others, 1):
            genes = topology.gene_of[slice(*topology.first_row[graphs[slot] : graphs[slot] + 2])]
            shared = dot(center.take(topology.row_of[graphs[0], genes], axis=0), other[:-1])
            gaps[tile, :width, slot] = own / k - 2 * shared / np.sqrt(k) + dot(other, other)

    with thread_map(n_jobs if layout.size > 1e6 else 1) as each:
        each(measure, range(len(gaps)))
    return gaps[layout.tile, layout.lane, 1:]


def project_on_simplex(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return, row by row, the nearest weights that sum to 1 and are zero where not present."""
    top = np.max(values, axis=1, keepdims=True, where=present, initial=np.finfo(float).min)
    # Nothing that lies 1 or more below the largest value gets any weight.
    values = np.where(present, values - top, -2.0)
    ordered = -np.sort(-values, axis=1)
    level = ((np.cumsum(ordered, axis=1) - 1) / np.arange(1, values.shape[1] + 1)).max(axis=1)
    return np.maximum(values - level[:, None], 0) * present

"""Jacobi-preconditioned conjugate gradients on a system that is never assembled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skcr._checks import require_memory
from skcr._parallel import thread_map
from skcr.ranking import kernels
from skcr.ranking.system import Layout, Seeds, System, aligned_zeros
from skcr.ranking.topology import LANES, Topology, pad_rows

# Work, in edges, that is worth a thread's wake-up. Results never depend on the number of threads.
_WORK_PER_CHUNK = 3_000_000
_MAX_CHUNKS = 32


class Solution(NamedTuple):
    """Scores as they lie in the tiles."""

    layout: Layout
    x: np.ndarray
    n_iter: int
    converged: np.ndarray  # per problem
    underflowed: np.ndarray  # per problem: the smallest scores are beyond the range of the dtype

    def at(self, topology: Topology, column: Any, gene: Any, slot: Any = 0) -> np.ndarray:
        return self.x[self.layout.locate(topology, column, slot, gene)]


class Solver:
    """A system laid out for the kernels, to be solved for any seeds.

    ``problem`` numbers the independent problems that the columns belong to. Each takes its own
    steps and stops in its own time, as if it were alone.
    """

    def __init__(self, system: System, problem: np.ndarray | None = None) -> None:
        self.system, self.layout = system, Layout(system)
        topology, tiles = system.topology, self.layout.tiles
        self.dtype = topology.edges.weights.dtype
        self.problem = np.zeros(len(system.group), np.intp) if problem is None else problem
        self.n_problems = int(self.problem.max()) + 1
        self.diagonal = self.layout.spread(system.diagonal, 1, self.dtype)
        self.links = self.layout.spread(system.links, 0, self.dtype)
        self.coupling = pad_rows(system.coupling, self.dtype)
        self.lane_problem = np.append(self.problem, self.n_problems)[tiles.columns]
        self.center_sizes = np.maximum(topology.sizes[system.stars[system.group, 0]], 1)

        # A narrow tile costs almost half as much as a full one.
        work = np.append(topology.costs(), 0)[tiles.graphs].sum(axis=1) * (tiles.width + 8)
        n_chunks = int(np.clip(work.sum() // _WORK_PER_CHUNK, 1, _MAX_CHUNKS))
        heaviest = np.argsort(-work, kind="stable")
        self.tile_chunks = [heaviest[k::n_chunks].copy() for k in range(min(n_chunks, len(work)))]
        blocks = topology.center_genes.reshape(-1, LANES)
        n_chunks = min(n_chunks, 8) if system.coupling.nnz else 0
        self.gene_chunks = (
            [chunk.ravel() for chunk in np.array_split(blocks, n_chunks)] if n_chunks else []
        )

    def solve(
        self,
        seeds: Seeds,
        tol: float,
        max_iter: int,
        *,
        n_jobs: int | None = None,
        watched: np.ndarray | None = None,
        all_slots: bool = False,
        start: np.ndarray | None = None,
    ) -> Solution:
        """Iterate until the residual is within ``tol`` of the seeds, and of the scores themselves.

        Ranks turn on scores that are many orders of magnitude below the largest. So in each
        ``watched`` column (by default all), residual over score must average at most ``tol``
        across the center's genes. ``start``, the ``x`` of a solution with all slots, is updated.
        """
        layout, system = self.layout, self.system
        all_slots = all_slots or start is not None
        x_size = layout.size if all_slots else layout.center_size
        require_memory(
            (3 * layout.size + x_size) * self.dtype.itemsize,
            f"Solving for {layout.size:,} scores",
            "Use fewer diseases or auxiliary networks, or a lower n_jobs in cross-validation.",
        )
        r, p, q = (aligned_zeros(layout.size, self.dtype) for _ in range(3))
        x = aligned_zeros(x_size, self.dtype) if start is None else start
        nothing = np.zeros(self.n_problems)
        with thread_map(n_jobs if len(self.tile_chunks) > 1 else 1) as each:
            step = nothing
            if start is not None:  # a whole step from zero along the start
                p[:], x[:], step = start, 0, nothing + 1
                self._multiply(each, step, r, p, q)
            entry, slot = np.nonzero(seeds.values)
            column, values = seeds.column[entry], seeds.values[entry, slot]
            places = layout.locate(system.topology, column, slot, seeds.gene[entry])
            np.add.at(r, places, values.astype(self.dtype))
            shares = values * r[places] / system.diagonal[column, slot]
            first = np.bincount(self.problem[column], shares, self.n_problems)
            floor = first * np.finfo(self.dtype).tiny ** 0.8

            previous, active, n_iter = nothing, first > 0, 0
            underflowed = np.zeros_like(active)
            while True:
                energy, error = self._step(each, step, x, r, p, q)
                rough = error > tol if watched is None else (error > tol) & watched
                unsettled = np.bincount(self.problem, rough, self.n_problems) > 0
                active &= unsettled | (energy > tol**2 * first)
                underflowed |= active & (energy <= floor)
                active &= ~underflowed
                if n_iter == max_iter or not active.any():
                    return Solution(layout, x, n_iter, ~active, underflowed)
                curvature = self._multiply(each, _ratio(energy, previous, active), r, p, q)
                step, previous, n_iter = _ratio(energy, curvature, active), energy, n_iter + 1

    def _step(
        self, each: Callable[..., Any], step: np.ndarray, *vectors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        tiles = self.layout.tiles
        energy, error = np.zeros((2, *tiles.columns.shape), self.dtype)
        arguments = tiles, self.diagonal, self._to_lanes(step), *vectors, energy, error
        each(lambda todo: kernels.take_step(todo, *arguments), self.tile_chunks)
        by_column = np.bincount(tiles.columns.ravel(), error.ravel())[: len(self.problem)]
        return self._from_lanes(energy), by_column / self.center_sizes

    def _multiply(
        self, each: Callable[..., Any], momentum: np.ndarray, *vectors: np.ndarray
    ) -> np.ndarray:
        tiles, topology, n_columns = self.layout.tiles, self.system.topology, len(self.problem)
        within = np.zeros(tiles.columns.shape, self.dtype)
        star = tiles, topology, self.diagonal, self.links, self.dtype.type(self.system.c)
        arguments = *star, self._to_lanes(momentum), *vectors, within
        each(lambda todo: kernels.multiply_stars(todo, *arguments), self.tile_chunks)

        def couple(genes: np.ndarray) -> np.ndarray:
            scratch = aligned_zeros(3 * (n_columns + 1) * LANES, self.dtype).reshape(3, -1)
            kernels.multiply_coupling(
                genes, tiles, topology.row_of, self.coupling, scratch, *vectors[1:], scratch[2]
            )
            return np.bincount(self.problem.repeat(LANES), scratch[2, :-LANES], self.n_problems)

        return self._from_lanes(within) - sum(each(couple, self.gene_chunks))

    def _to_lanes(self, by_problem: np.ndarray) -> np.ndarray:
        padded = np.zeros(self.n_problems + 1, self.dtype)
        padded[:-1] = by_problem
        return padded[self.lane_problem]

    def _from_lanes(self, by_lane: np.ndarray) -> np.ndarray:
        return np.bincount(self.lane_problem.ravel(), by_lane.ravel())[: self.n_problems]


def _ratio(top: np.ndarray, bottom: np.ndarray, active: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=active & (bottom > 0))

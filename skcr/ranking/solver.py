"""Preconditioned conjugate gradients on a system that is never assembled."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skcr._checks import require_memory
from skcr._parallel import Map, thread_count, thread_map
from skcr.ranking import kernels
from skcr.ranking.system import Layout, Seeds, System, aligned_zeros
from skcr.ranking.topology import LANES, Topology, pad_rows

# Work, in edges, that is worth a thread's wake-up. Results never depend on the number of threads.
_WORK_PER_CHUNK = 10_000_000
_MAX_CHUNKS = 256


class Solution(NamedTuple):
    """Scores as they lie in the tiles."""

    layout: Layout
    x: np.ndarray
    n_iter: int
    converged: np.ndarray  # per problem
    underflowed: np.ndarray  # per problem: the smallest scores are beyond the range of the dtype

    def at(self, topology: Topology, column: Any, gene: Any, slot: Any = 0) -> np.ndarray:
        return self.x[self.layout.locate(topology, column, slot, gene)]

    def column(self, topology: Topology, column: Any, slot: int = 0) -> np.ndarray:
        """Return the scores of all genes. Exact ones are never negative, so a sign is noise."""
        return np.abs(self.at(topology, column, np.s_[:-1], slot), dtype=np.float64)


class Solver:
    """A system laid out for the kernels, to be solved for any seeds.

    ``problem`` numbers the independent problems that the columns belong to. Each takes its own
    steps and stops in its own time, as if it were alone.
    """

    def __init__(self, system: System, problem: np.ndarray | None = None) -> None:
        self.system, self.layout = system, Layout(system)
        topology, tiles = system.topology, self.layout.tiles
        self.dtype = topology.dtype
        self.problem = np.zeros(len(system.group), np.intp) if problem is None else problem
        self.n_problems = int(self.problem.max()) + 1
        diagonal = self.layout.spread(system.diagonal, 1, self.dtype)
        links = self.layout.spread(system.links, 0, self.dtype)
        self.operator = kernels.Operator(
            tiles, topology, diagonal, links, self.dtype.type(system.c)
        )
        self.coupling = pad_rows(system.coupling, self.dtype)
        self.lane_problem = np.append(self.problem, self.n_problems)[tiles.columns.ravel()]
        self.center_sizes = np.maximum(topology.sizes[system.stars[system.group, 0]], 1)

        # A narrow tile costs almost half as much as a full one.
        work = topology.cost(tiles.graphs) * (tiles.width + 8)
        self.heaviest_first = np.argsort(-work, kind="stable")
        self.n_chunks = int(np.clip(work.sum() // _WORK_PER_CHUNK, 1, _MAX_CHUNKS))
        # The split of the genes sets the order of a sum, so it must not depend on the threads.
        self.blocks = np.arange(0, len(topology.center_genes) if system.coupling.nnz else 0, LANES)
        self.n_parts = min(self.n_chunks, 8)
        part = self.blocks * self.n_parts // max(len(topology.center_genes), 1)
        self.parts = np.split(self.blocks, np.flatnonzero(np.diff(part)) + 1)

    def solve(
        self,
        seeds: Seeds,
        tol: float | np.ndarray,
        max_iter: int,
        *,
        n_jobs: int | None = None,
        score_tol: float | np.ndarray = np.inf,
        all_slots: bool = False,
        resume: "Solver | None" = None,
        added: Mapping[int, np.ndarray] = {},
    ) -> Solution:
        """Iterate until each problem's residual is within ``tol`` of its seeds.

        Ranks turn on scores that are many orders of magnitude below the largest. So in each column,
        residual over score must also average at most ``score_tol`` across the center's genes.

        ``resume`` is a solver of the same shape that has solved for all slots: this one starts from
        its solution, and overwrites it. ``added`` holds scores by column, from other seeds, to
        which the solution is added.
        """
        layout, system = self.layout, self.system
        vectors = self.vectors = self._allocate(all_slots) if resume is None else resume._recycle()
        for number, scores in added.items():
            vectors.x[layout.locate(system.topology, number, 0, np.s_[:-1])] = scores
        entry, slot = np.nonzero(seeds.values)
        column = seeds.column[entry]
        places = layout.locate(system.topology, column, slot, seeds.gene[entry])
        values = seeds.values[entry, slot] / system.diagonal[column, slot]
        size = np.bincount(
            self.problem[column], values * seeds.values[entry, slot], self.n_problems
        )
        floor = size * np.finfo(self.dtype).tiny ** 0.8
        active, underflowed = size > 0, np.zeros(self.n_problems, bool)
        step, previous, n_iter = np.ones(self.n_problems), np.zeros(self.n_problems), 0
        threads = min(thread_count(n_jobs), self.n_chunks)
        self.n_shares = 1 if threads == 1 else min(self.n_chunks, 4 * threads)
        with thread_map(threads) as each:
            # One whole step from zero to the start, if there is one, also turns the seeds into r.
            if resume is not None:
                self._sweep(each, vectors, kernels.BACK_FROM_P, step, active)
                self._couple(each, vectors)
            np.subtract.at(vectors.s, places, values.astype(self.dtype))
            while True:
                energy, error = self._sweep(each, vectors, kernels.FORWARD, step, active)
                rough = np.bincount(self.problem, error > score_tol) > 0
                active &= rough | (energy > tol**2 * size)
                underflowed |= active & (energy <= floor)
                active &= ~underflowed
                if n_iter == max_iter or not active.any():
                    return Solution(layout, vectors.x, n_iter, ~active, underflowed)
                momentum = _ratio(energy, previous, active)
                curvature = self._sweep(each, vectors, kernels.BACK, momentum, active)[0]
                curvature -= self._couple(each, vectors)
                step, previous, n_iter = _ratio(energy, curvature, active), energy, n_iter + 1

    def _allocate(self, all_slots: bool) -> kernels.Vectors:
        whole, centers = self.layout.size, self.layout.center_size
        sizes = whole if all_slots else centers, whole, whole, whole, centers
        require_memory(
            sum(sizes) * self.dtype.itemsize,
            f"Solving for {whole:,} scores",
            "Use fewer diseases or auxiliary networks, or a lower n_jobs in cross-validation.",
        )
        return kernels.Vectors(*(aligned_zeros(size, self.dtype) for size in sizes))

    def _recycle(self) -> kernels.Vectors:
        """Return the vectors, with the solution as the next direction."""
        x, r, s, p, pull = self.vectors
        r[:] = p[:] = 0
        return kernels.Vectors(p, r, s, x, pull)

    def _sweep(
        self, each: Map, vectors: kernels.Vectors, mode: int, factor: np.ndarray, active: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel's first sum by problem, and its second as a mean by column."""
        columns = self.layout.tiles.columns.ravel()
        by_lane = np.append(factor, 0).astype(self.dtype)[self.lane_problem]
        sums = np.zeros((2, len(columns)), self.dtype)
        arguments = self.operator, vectors, mode, by_lane, sums
        busy = np.append(active, False)[self.lane_problem].reshape(-1, LANES).any(axis=1)
        todo = self.heaviest_first[busy[self.heaviest_first]]
        shares = [todo[k :: self.n_shares].copy() for k in range(min(self.n_shares, len(todo)))]
        each(lambda tiles: kernels.sweep(tiles, *arguments), shares)
        return (
            np.bincount(self.lane_problem, sums[0])[: self.n_problems],
            np.bincount(columns, sums[1])[: len(self.problem)] / self.center_sizes,
        )

    def _couple(self, each: Map, vectors: kernels.Vectors) -> Any:
        if len(self.blocks) == 0:
            return 0
        topology, size = self.system.topology, (len(self.problem) + 1) * LANES
        shared = topology.center_genes, self.layout.tiles, topology.row_of, self.coupling
        sums = aligned_zeros(self.n_parts * size, self.dtype).reshape(-1, size)

        def couple(blocks: np.ndarray) -> None:
            scratch = aligned_zeros(2 * size, self.dtype).reshape(2, size)
            kernels.couple(blocks, *shared, vectors.p, vectors.pull, scratch, sums)

        # Alone, make one call: each return must wait for Python's lock if another solve holds it.
        each(couple, [self.blocks] if self.n_shares == 1 else self.parts)
        by_lane = sums[:, :-LANES].sum(axis=0)
        return np.bincount(self.problem.repeat(LANES), by_lane, self.n_problems)


def _ratio(top: np.ndarray, bottom: np.ndarray, active: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=active & (bottom > 0))

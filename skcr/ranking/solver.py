"""Preconditioned conjugate gradients on a system that is never assembled."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skcr._checks import require_memory
from skcr._parallel import thread_count, thread_map
from skcr.ranking import state
from skcr.ranking.system import Layout, Seeds, System, aligned_zeros
from skcr.ranking.topology import LANES, Topology, pad_rows

# Work, in edges, that is worth a thread's wake-up. Results never depend on the number of threads.
_WORK_PER_THREAD = 10_000_000
_WORK_PER_CALL = 1e9  # between two looks for Ctrl-C
_MAX_PARTS = 16
# Up to this condition, which the defaults stay within, errors are a few times the residual.
_USUAL_CONDITION = 40
_ROUNDING = 1e-13  # a smaller residual gains nothing in float64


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
        matrix, c = system.coupling, self.dtype.type(system.c)
        coupling = pad_rows(np.diff(matrix.indptr), matrix.indices, matrix.data, self.dtype)
        self.operator = state.Operator(tiles, topology, diagonal, links, coupling, c)
        # A narrow tile costs almost half as much as a full one.
        self.tile_work = topology.cost(tiles.graphs) * (tiles.width + 8)
        self.work = self.tile_work.sum() + system.coupling_cost() + 1
        self.most_threads = max(1, int(self.work // _WORK_PER_THREAD))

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
        Both are tightened as far as the system is stiffer than usual.

        ``resume`` is a solver of the same shape that has solved for all slots: this one starts from
        its solution, and overwrites it. ``added`` holds scores by column, from other seeds, to
        which the solution is added.
        """
        from skcr.ranking.kernels import iterate  # numba takes a fifth of a second to import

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
        # One whole step from zero to the start, if there is one, also turns the seeds into r.
        np.subtract.at(vectors.s, places, values.astype(self.dtype))
        stiffness = max(1, system.condition() / _USUAL_CONDITION)
        tol, score_tol = (
            np.maximum(given / stiffness, np.minimum(given, _ROUNDING))
            for given in (tol, score_tol)
        )
        goal = state.Goal(
            self.problem,
            layout.tile * LANES + layout.lane,
            score_tol * np.maximum(system.topology.sizes, 1.0)[system.stars[system.group, 0]],
            tol**2 * size,
            size * np.finfo(self.dtype).tiny ** 0.8,
            min(int(max_iter), sys.maxsize),
        )
        progress = self._start(state.FORWARD if resume is None else state.BACK_FROM_P, size > 0)
        threads = min(thread_count(n_jobs), self.most_threads)
        n_passes = 1 if threads > 1 else 1 + int(_WORK_PER_CALL / self.work)
        scratch = self._by_column(2 * threads).reshape(threads, 2, -1)
        given = self.operator, vectors, goal, progress
        with thread_map(threads) as each:
            while progress.counters[state.PASS] != state.DONE:
                each(lambda own: iterate(*given, own, threads, n_passes), scratch)
        n_iter = int(progress.counters[state.N_ITER])
        return Solution(layout, vectors.x, n_iter, ~progress.active, progress.underflowed)

    def _start(self, first_pass: int, active: np.ndarray) -> state.Progress:
        n_tiles = len(self.tile_work)
        # The split of the genes sets the order of a sum, so it must not depend on the threads.
        n_parts = min(self.most_threads, _MAX_PARTS) if self.system.coupling.nnz else 0
        return state.Progress(
            counters=np.array([first_pass, 0, 0, 0]),
            active=active,
            underflowed=np.zeros(len(active), bool),
            energy=np.zeros(len(active)),
            order=np.argsort(-self.tile_work, kind="stable"),
            busy=np.ones(n_tiles, bool),
            factor=np.ones(n_tiles * LANES, self.dtype),
            sums=np.zeros((2, n_tiles * LANES), self.dtype),
            pulled=self._by_column(n_parts),
        )

    def _by_column(self, n_rows: int) -> np.ndarray:
        """Return rows with LANES numbers for each column, and for the spare lanes."""
        length = (len(self.problem) + 1) * LANES
        return aligned_zeros(n_rows * length, self.dtype).reshape(n_rows, length)

    def _allocate(self, all_slots: bool) -> state.Vectors:
        whole, centers = self.layout.size, self.layout.center_size
        sizes = whole if all_slots else centers, whole, whole, whole, centers
        require_memory(
            sum(sizes) * self.dtype.itemsize,
            f"Solving for {whole:,} scores",
            "Use fewer diseases or auxiliary networks, or a lower n_jobs in cross-validation.",
        )
        return state.Vectors(*(aligned_zeros(size, self.dtype) for size in sizes))

    def _recycle(self) -> state.Vectors:
        """Return the vectors, with the solution as the next direction."""
        x, r, s, p, pull = self.vectors
        r[:] = s[:] = p[:] = 0
        return state.Vectors(p, r, s, x, pull)

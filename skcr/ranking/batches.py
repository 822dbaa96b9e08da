"""Independent problems on the same graphs, solved side by side so that they fill the tiles."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcr.ranking.solver import Solution, Solver
from skcr.ranking.system import Seeds, System
from skcr.ranking.topology import Topology


class Job(NamedTuple):
    """The arguments of `Solver.solve` for one problem."""

    system: System
    seeds: Seeds
    tol: float
    score_tol: np.ndarray  # (columns,)
    added: Mapping[int, np.ndarray] = {}


class Answer(NamedTuple):
    solution: Solution
    topology: Topology
    first: int  # where the job's columns begin in its batch
    converged: bool
    underflowed: bool

    @property
    def is_sound(self) -> bool:
        return self.converged and not self.underflowed

    def column(self, number: int) -> np.ndarray:
        return self.solution.column(self.topology, self.first + number)


def solve_jobs(jobs: Sequence[Job], max_iter: int, n_jobs: int | None) -> list[Answer]:
    """Solve all at once. Any one answer keeps them all in memory."""
    systems = [job.system for job in jobs]
    sizes = [len(system.group) for system in systems]
    placed = list(zip(jobs, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
    coupling = (
        np.concatenate([system.coupling.data for system in systems]),
        np.concatenate([job.system.coupling.indices + at for job, at in placed]),
        np.cumsum(np.concatenate([[0], *(np.diff(system.coupling.indptr) for system in systems)])),
    )
    joined = systems[0]._replace(
        group=np.concatenate([system.group for system in systems]),
        diagonal=np.vstack([system.diagonal for system in systems]),
        links=np.vstack([system.links for system in systems]),
        coupling=sparse.csr_array(coupling, shape=(sum(sizes), sum(sizes))),
    )
    seeds = (job.seeds._replace(column=job.seeds.column + at) for job, at in placed)
    solution = Solver(joined, np.repeat(np.arange(len(jobs)), sizes)).solve(
        Seeds(*map(np.concatenate, zip(*seeds, strict=True))),
        np.array([job.tol for job in jobs]),
        max_iter,
        score_tol=np.concatenate([job.score_tol for job in jobs]),
        added={at + column: x for job, at in placed for column, x in job.added.items()},
        n_jobs=n_jobs,
    )
    flags = zip(placed, solution.converged, solution.underflowed, strict=True)
    return [Answer(solution, joined.topology, at, *outcome) for (_, at), *outcome in flags]

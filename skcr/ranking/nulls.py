"""A disease's scores under random seeds that match the real ones in degree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skcr._parallel import run_tasks, serial_blas
from skcr.ranking.batches import Job, solve_jobs
from skcr.ranking.folds import Pairs
from skcr.ranking.models import Propagation
from skcr.ranking.reduction import Basis, Reduction
from skcr.ranking.system import Seeds, System

# Draws and real seeds go through the same reduced system, so the test is valid at any accuracy.
# These are about those of the coarsest level that held-out ranks use.
_WEAKEST = 6e-3
_TOL = 3e-3
_BYTES_PER_BATCH = 130_000_000
_SMALLEST_CLASS = 20


class Null(NamedTuple):
    null_mean: np.ndarray
    null_sd: np.ndarray
    z: np.ndarray
    p_value: np.ndarray


class _Sampler(NamedTuple):
    """All that a batch of draws needs. ``genes[first : first + size]`` is an entry's class."""

    reduction: Reduction
    seeds: Seeds
    genes: np.ndarray
    first: np.ndarray
    size: np.ndarray
    place: np.ndarray
    own: np.ndarray  # the entries of the disease itself
    max_iter: int

    def scores(self, draws: np.ndarray) -> tuple[np.ndarray, bool]:
        """Solve for each row of seed genes."""
        reduced, mixing = self.reduction
        entries = self.seeds._replace(gene=np.arange(len(self.place))).mixed(mixing)
        score_tol = np.where(np.arange(len(reduced.group)) == 0, _TOL, np.inf)
        jobs = [
            Job(reduced, entries._replace(gene=genes[entries.gene]), _TOL, score_tol)
            for genes in draws
        ]
        answers = solve_jobs(jobs, self.max_iter, None)
        converged = all(answer.converged for answer in answers)  # scores that underflow tie at 0
        return np.array([answer.column(0) for answer in answers]), converged

    def __sizeof__(self) -> int:
        return self.reduction.system.topology.later.weights.nbytes + 10_000  # see the network's


def null_statistics(
    model: Propagation,
    weights: Any,
    known: Pairs,
    disease: int,
    n_draws: int,
    seed: int,
    progress: bool,
) -> Null:
    """Return each gene's null distribution, and where its real score falls in it."""
    system = model.system(weights)
    seeds, source = model.seeds(system, known)
    with serial_blas():
        basis = Basis(system, disease)
        reduction = basis.reduce(basis.size(_WEAKEST))
    genes, first, size, place = _classes(system, model.stars(model.dtype).degree, seeds)
    sampler = _Sampler(
        reduction, seeds, genes, first, size, place, source == disease, model.max_iter
    )
    (real,), converged = sampler.scores(seeds.gene[None])

    per_batch = max(1, _BYTES_PER_BATCH // max(reduction.system.n_bytes(), 16 * len(real)))
    per_batch = min(per_batch // 16 * 16 or per_batch, 256)  # whole tiles
    tasks = [
        (sampler, real, seed, range(start, min(start + per_batch, n_draws)))
        for start in range(0, n_draws, per_batch)
    ]
    results = run_tasks(_tally, tasks, n_jobs=model.n_jobs, label="draws", progress=progress)
    if not (converged and all(ok for _, ok in results)):
        model.warn_unconverged("null scores")
    count, reached, total, squares = sum((tally for tally, _ in results), np.zeros((4, 1)))
    shift = total / np.maximum(count, 1)
    sd = np.sqrt(np.maximum(squares - total * shift, 0) / np.maximum(count - 1, 1))
    z = np.divide(-shift, sd, out=np.zeros_like(sd), where=sd > 0)
    return Null(real + shift, sd, z, (reached + 1) / (count + 1))


def _tally(sampler: _Sampler, real: np.ndarray, seed: int, numbers: range) -> tuple[Any, bool]:
    # Each class turns by a random step. Distinct seeds stay distinct, and shared ones stay shared.
    starts, kind = np.unique(sampler.first, return_inverse=True)
    rngs = (np.random.default_rng([seed, number]) for number in numbers)
    turns = np.array([rng.integers(2**31, size=len(starts)) for rng in rngs])[:, kind]
    draws = sampler.genes[sampler.first + (sampler.place + turns) % sampler.size]
    scores, converged = sampler.scores(draws)
    # A candidate is never the disease's own seed, so draws that make it one do not count for it.
    counts = np.ones(scores.shape, bool)
    np.put_along_axis(counts, draws[:, sampler.own], False, axis=1)
    excess = (scores - real) * counts
    reached = counts & (excess >= -_TOL * real)
    return np.array([part.sum(axis=0) for part in (counts, reached, excess, excess**2)]), converged


def _classes(system: System, degree: np.ndarray, seeds: Seeds) -> tuple[np.ndarray, ...]:
    """Sort each group's genes into classes of like degree, and find the class of each seed."""
    topology = system.topology
    first, size, place = np.zeros((3, len(seeds.gene)), int)
    piles, n_listed = [np.zeros(0, int)], 0
    group_of = system.group[seeds.column]
    for group in np.unique(group_of):
        star = system.stars[group][system.stars[group] >= 0]
        degrees = np.full((topology.n_genes, len(star)), -1.0)
        for slot, graph in enumerate(star):
            rows = slice(*topology.first_row[graph : graph + 2])
            degrees[topology.gene_of[rows], slot] = degree[rows]
        entries = np.flatnonzero(group_of == group)
        wanted = np.bincount(seeds.gene[entries], minlength=topology.n_genes) > 0
        pattern = (degrees >= 0) @ np.exp2(np.arange(len(star)))
        where = np.zeros((topology.n_genes, 3), int)
        for key in np.unique(pattern[wanted]):
            for genes in _split(np.flatnonzero(pattern == key), degrees, wanted):
                where[genes, :2], where[genes, 2] = (n_listed, len(genes)), np.arange(len(genes))
                piles.append(genes)
                n_listed += len(genes)
        first[entries], size[entries], place[entries] = where[seeds.gene[entries]].T
    return np.concatenate(piles), first, size, place


def _split(genes: np.ndarray, degrees: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the genes by the degree that varies most, until the classes are small."""
    if not wanted[genes].any():
        return
    if len(genes) >= 2 * _SMALLEST_CLASS:
        own = degrees[genes]
        spread = own.std(axis=0) / np.maximum(np.abs(own.mean(axis=0)), np.finfo(float).tiny)
        for values in own.T[np.argsort(-spread)]:
            middle = np.partition(values, len(genes) // 2)[len(genes) // 2]
            for low in values < middle, values <= middle:  # equal degrees stay together
                if _SMALLEST_CLASS <= low.sum() <= len(genes) - _SMALLEST_CLASS:
                    yield from _split(genes[low], degrees, wanted)
                    yield from _split(genes[~low], degrees, wanted)
                    return
    yield genes

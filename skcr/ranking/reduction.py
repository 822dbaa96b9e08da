"""Shrink the disease axis to the few directions that matter to one disease.

Project the system on an orthonormal basis of disease space that holds the disease's own unit vector
and never mixes groups. The result is the same kind of system with fewer columns, and its column 0
is the disease's scores. The basis depends on the networks and parameters alone, never on seeds.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcr.ranking.solver import Solver
from skcr.ranking.system import Seeds, System
from skcr.ranking.topology import UNROLL, Rows, Topology

_PROBES = 48
_CHAIN = 3  # genes: two edges in a row tell in which order a path crosses the groups
_NOISE = 3e-7  # directions weaker than this are the probes' rounding error


class Reduction(NamedTuple):
    system: System
    mixing: sparse.csr_array  # (diseases, columns): the basis


class Basis:
    """The directions of each group, strongest first, in which other diseases reach one disease."""

    def __init__(self, system: System, disease: int) -> None:
        self.system, self.disease = system, disease
        self.vectors = np.zeros((len(system.group), _PROBES))
        self.strength = np.zeros((len(system.stars), _PROBES))
        self.counts = np.zeros(len(system.stars), int)
        self.is_alone = system.coupling.indptr[disease] == system.coupling.indptr[disease + 1]
        if self.is_alone:
            return
        reach = _probe(system, disease)
        reach[disease] = 0
        totals = np.abs(reach).sum(axis=0)
        reach /= np.where(totals > 0, totals, 1) * np.sqrt(_PROBES)
        reached = np.flatnonzero(reach.any(axis=1))
        reached = reached[np.argsort(system.group[reached], kind="stable")]
        self.counts = counts = np.bincount(system.group[reached], minlength=len(system.stars))
        for count in np.unique(counts[counts > 0]):  # groups of one size share a call
            members = reached[counts[system.group[reached]] == count].reshape(-1, count)
            left, values, _ = np.linalg.svd(reach[members], full_matrices=False)
            self.vectors[members, : values.shape[1]] = left
            # About the share of all that reaches the disease which this direction carries.
            self.strength[counts == count, : values.shape[1]] = values * np.sqrt(count)

    def size(self, weakest: float) -> int:
        """Count the directions that are at least this strong."""
        return int((self.strength >= max(weakest, _NOISE)).sum())

    def is_spent_at(self, size: int) -> bool:
        """Tell that most directions are in use, although they do not span all diseases.

        What the made-up genes failed to imitate then outweighs all that is left to add.
        """
        return 0.7 * self.size(0) < size and self.size(0) < self.counts.sum()

    def _strongest(self, size: int) -> np.ndarray:
        return np.sort(np.argsort(-self.strength, axis=None)[: min(size, self.size(0))])

    def reduce(self, size: int) -> Reduction:
        """Project the system on the disease itself and the strongest directions."""
        groups, orders = np.divmod(self._strongest(size), _PROBES)
        basis = np.zeros((len(self.system.group), 1 + len(groups)))
        basis[self.disease, 0] = 1
        basis[:, 1:] = self.vectors[:, orders] * (self.system.group[:, None] == groups)
        # Turning a group's directions moves their coupling to the diagonal, where it costs nothing
        # and the preconditioner sees it.
        coupling = basis.T @ (self.system.coupling @ basis)
        for group in np.flatnonzero(np.bincount(groups) > 1):
            own = slice(*(1 + np.searchsorted(groups, [group, group + 1])))
            values, turn = np.linalg.eigh(coupling[own, own])
            basis[:, own], coupling[:, own] = basis[:, own] @ turn, coupling[:, own] @ turn
            coupling[own] = turn.T @ coupling[own]
            coupling[own, own] = np.diag(values)
        reduced = projected(self.system, np.abs(basis).argmax(axis=0), sparse.csr_array(coupling))
        return Reduction(reduced, sparse.csr_array(basis))

    def missed(self, size: int) -> np.ndarray:
        """Return, for each disease, about the share of all reach that a basis gets wrong there."""
        left_out = self.strength.copy()
        left_out.flat[self._strongest(size)] = 0
        squares = (self.vectors * left_out[self.system.group]) ** 2
        missed = np.sqrt(squares.sum(axis=1) / np.maximum(self.counts, 1)[self.system.group])
        missed += _NOISE / 10 * (not self.is_alone)
        missed[self.disease] = 0
        return missed


class Pooling:
    """The system with one column per group, where seeds spread as if all diseases shared them.

    ``strength`` is the coupling's largest eigenvalue.
    """

    def __init__(self, system: System, strength: float) -> None:
        linked = np.flatnonzero(np.diff(system.coupling.indptr))
        _, first, column = np.unique(system.group[linked], return_index=True, return_inverse=True)
        shape = len(system.group), len(first)
        self._basis = sparse.csr_array((np.ones(len(linked)), (linked, column)), shape=shape)
        # Normalised afresh, the coupling loses nothing on the way, as the real one does not.
        totals = self._basis.T @ system.coupling @ self._basis
        self.root_sizes = np.sqrt(totals.sum(axis=1) / strength)
        self._basis.data /= self.root_sizes[column]
        coupling = sparse.csr_array(self._basis.T @ system.coupling @ self._basis)
        self.system = projected(system, linked[first], coupling)

    def weighted(self, weights: np.ndarray) -> Reduction:
        """Weight each disease's seeds. ``root_sizes @ scores`` is then the pooled score."""
        basis = self._basis.copy()
        basis.data *= weights.repeat(np.diff(basis.indptr))
        return Reduction(self.system, basis)


def projected(system: System, member: np.ndarray, coupling: sparse.csr_array) -> System:
    """Return the system of new columns, each like one member disease, with this coupling."""
    diagonal = system.diagonal[member]
    diagonal[:, 0] -= coupling.diagonal()
    coupling.data[coupling.indices == np.arange(len(member)).repeat(np.diff(coupling.indptr))] = 0
    coupling.eliminate_zeros()
    return system._replace(
        group=system.group[member], diagonal=diagonal, links=system.links[member], coupling=coupling
    )


def _probe(system: System, disease: int) -> np.ndarray:
    """Return how strongly each disease reaches this one, for each of a range of made-up genes.

    The made-up genes form short chains. Each chain imitates one mode of the real graphs, with an
    eigenvalue that differs between groups. Half of the genes also imitate a real gene's absence
    from some centers.
    """
    rng = np.random.default_rng(0)  # a fixed design, so results are repeatable
    topology, n_groups = system.topology, len(system.stars)
    center = system.stars[system.group[disease], 0]
    real = topology.gene_of[topology.first_row[center] : topology.first_row[center + 1]]
    real = np.resize(rng.permutation(real), _PROBES)
    present = topology.holds(system.stars[:, :1], real) | (rng.random(_PROBES) > 0.5)

    # Smooth modes travel furthest. With a small c, distant genes' scores still need them.
    c = max(system.c, 0.7)
    gaps = np.geomspace((1 - c) / 4, 1, _PROBES // _CHAIN)
    modes = 1 - np.minimum(gaps * rng.lognormal(0, 0.35, (n_groups, len(gaps))), 1.5)
    member = np.zeros(n_groups, int)
    member[system.group] = np.arange(len(system.group))
    links, diagonal = system.links[member, 1:, None], system.diagonal[member, 1:, None]
    echo = (links**2 / (diagonal - c * modes[:, None])).sum(axis=1)  # of the auxiliary networks
    genes = np.arange(_PROBES)
    # The edge from each gene to the next, such that a whole chain has the mode's eigenvalue.
    weights = (c * modes + echo * (modes > 0)).repeat(_CHAIN, axis=1)
    weights *= (genes % _CHAIN < _CHAIN - 1) / (2 * np.cos(np.pi / (_CHAIN + 1)))
    weights *= present * np.roll(present, -1, axis=1)
    # In every second chain, a group lacks edges as often as its real graphs lack the others' edges.
    auxiliary = ((1 - 1 / diagonal.max(axis=1, initial=1)) / 2) * (rng.random(weights.shape) < 0.5)
    lacking = np.where(rng.random(weights.shape) < topology.overlap, auxiliary, 1)
    weights *= 1 - lacking * (genes // _CHAIN % 2)

    def edges(partners: np.ndarray, weights: np.ndarray) -> Rows:
        return Rows(
            np.arange(weights.size + 1, dtype=np.uint64) * UNROLL,
            np.tile(partners % _PROBES, n_groups).astype(np.uint32).repeat(UNROLL),
            (weights / (UNROLL * c)).astype(topology.dtype).repeat(UNROLL),
        )

    row_of = np.full((n_groups, _PROBES + 1), _PROBES, np.int32)
    row_of[:, :-1] = np.where(present, genes, _PROBES)
    first_row = np.arange(n_groups + 1) * _PROBES
    both_ways = (
        edges(genes - 1, np.roll(weights, 1, axis=1)),
        edges(genes[::-1] + 1, weights[:, ::-1]),
    )
    gene_of = np.tile(genes, n_groups).astype(np.int32)
    made_up = Topology(*both_ways, first_row, gene_of, row_of, genes, 1.0)
    probe = system._replace(
        topology=made_up,
        stars=np.arange(n_groups)[:, None],
        diagonal=system.diagonal[:, :1],
        links=system.links[:, :1],
        c=c,
    )
    sources = genes[::_CHAIN]
    seeds = Seeds(np.full(len(sources), disease), sources, np.ones((len(sources), 1)))
    diseases = np.arange(len(system.group))
    solution = Solver(probe).solve(seeds, 1e-6, 500, score_tol=1e-2)
    return solution.at(made_up, diseases[:, None], genes).astype(np.float64)

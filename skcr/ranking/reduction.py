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
        self.is_exact = system.coupling.indptr[disease] == system.coupling.indptr[disease + 1]
        if self.is_exact:
            return
        reach = _probe(system, disease)
        reach[disease] = 0
        totals = np.abs(reach).sum(axis=0)
        reach /= np.where(totals > 0, totals, 1) * np.sqrt(_PROBES)
        reached = np.flatnonzero(reach.any(axis=1))
        reached = reached[np.argsort(system.group[reached], kind="stable")]
        counts = np.bincount(system.group[reached], minlength=len(system.stars))
        for count in np.unique(counts[counts > 0]):  # groups of one size share a call
            members = reached[counts[system.group[reached]] == count].reshape(-1, count)
            left, values, _ = np.linalg.svd(reach[members], full_matrices=False)
            self.vectors[members, : values.shape[1]] = left
            # About the share of all that reaches the disease which this direction carries.
            self.strength[counts == count, : values.shape[1]] = values * np.sqrt(count)

    def size(self, weakest: float) -> int:
        """Count the directions that are at least this strong."""
        return int((self.strength >= max(weakest, _NOISE)).sum())

    def reduce(self, size: int) -> Reduction:
        """Project the system on the disease itself and the strongest directions."""
        system = self.system
        chosen = np.sort(np.argsort(-self.strength, axis=None)[: min(size, self.size(0))])
        groups, orders = np.divmod(chosen, _PROBES)
        basis = np.zeros((len(system.group), 1 + len(chosen)))
        basis[self.disease, 0] = 1
        basis[:, 1:] = self.vectors[:, orders] * (system.group[:, None] == groups)
        coupling = basis.T @ (system.coupling @ basis)
        # Turning a group's directions moves their coupling to the diagonal, where it costs nothing
        # and the preconditioner sees it.
        for group in np.flatnonzero(np.bincount(groups) > 1):
            own = slice(*(1 + np.searchsorted(groups, [group, group + 1])))
            values, turn = np.linalg.eigh(coupling[own, own])
            basis[:, own], coupling[:, own] = basis[:, own] @ turn, coupling[:, own] @ turn
            coupling[own] = turn.T @ coupling[own]
            coupling[own, own] = np.diag(values)
        member = np.abs(basis).argmax(axis=0)
        diagonal = system.diagonal[member]
        diagonal[:, 0] -= coupling.diagonal()
        np.fill_diagonal(coupling, 0)
        reduced = system._replace(
            group=system.group[member],
            diagonal=diagonal,
            links=system.links[member],
            coupling=sparse.csr_array(coupling),
        )
        return Reduction(reduced, sparse.csr_array(basis))


def _probe(system: System, disease: int) -> np.ndarray:
    """Return how strongly each disease reaches this one, for each of a range of made-up genes.

    The made-up genes come in linked pairs. An edge of weight w imitates a mode of the real graphs
    with eigenvalue w, which differs between groups. Half of the genes also imitate a real gene's
    absence from some centers.
    """
    rng = np.random.default_rng(0)  # a fixed design, so results are repeatable
    topology, n_groups = system.topology, len(system.stars)
    center = system.stars[system.group[disease], 0]
    real = topology.gene_of[topology.first_row[center] : topology.first_row[center + 1]]
    real = np.resize(rng.permutation(real), _PROBES)
    present = topology.holds(system.stars[:, :1], real) | (rng.random(_PROBES) > 0.5)

    # Smooth modes travel furthest. With a small c, distant genes' scores still need them.
    c = max(system.c, 0.7)
    gaps = np.geomspace((1 - c) / 4, 1, _PROBES // 2)
    modes = 1 - np.minimum(gaps * rng.lognormal(0, 0.35, (n_groups, len(gaps))), 1.5)
    member = np.zeros(n_groups, int)
    member[system.group] = np.arange(len(system.group))
    links, diagonal = system.links[member, 1:, None], system.diagonal[member, 1:, None]
    echo = (links**2 / (diagonal - c * modes[:, None])).sum(axis=1)  # of the auxiliary networks
    weights = (c * modes + echo * (modes > 0)) * present[:, ::2] * present[:, 1::2]

    def edges(partners: np.ndarray, weights: np.ndarray) -> Rows:
        """Give every second row one edge."""
        return Rows(
            np.arange(n_groups * _PROBES + 1, dtype=np.uint64) // 2 * UNROLL,
            np.tile(partners, n_groups).astype(np.uint32).repeat(UNROLL),
            (weights / UNROLL).astype(topology.dtype).repeat(UNROLL),
        )

    genes = np.arange(_PROBES)
    row_of = np.full((n_groups, _PROBES + 1), _PROBES, np.int32)
    row_of[:, :-1] = np.where(present, genes, _PROBES)
    first_row = np.arange(n_groups + 1) * _PROBES
    both_ways = edges(genes[::2], weights), edges(genes[::-2], weights[:, ::-1])
    gene_of = np.tile(genes, n_groups).astype(np.int32)
    made_up = Topology(*both_ways, first_row, gene_of, row_of, genes)
    probe = system._replace(
        topology=made_up,
        stars=np.arange(n_groups)[:, None],
        diagonal=system.diagonal[:, :1],
        links=system.links[:, :1],
        c=1.0,
    )
    sources = genes[::2]
    seeds = Seeds(np.full(len(sources), disease), sources, np.ones((len(sources), 1)))
    diseases = np.arange(len(system.group))
    solution = Solver(probe).solve(seeds, 1e-4, 200)
    return solution.at(made_up, diseases[:, None], genes).astype(np.float64)

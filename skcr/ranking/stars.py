"""The graphs that each disease spreads its seeds on, and the CRstar system over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skcr._checks import require_memory
from skcr.ranking.store import GraphStore
from skcr.ranking.system import System
from skcr.ranking.topology import Part, Topology, build_topology


class Stars(NamedTuple):
    topology: Topology
    graphs: np.ndarray  # (groups, slots), padded with -1
    group: np.ndarray  # (diseases,)
    degree: np.ndarray  # weighted, for each row of the topology

    def centers(self) -> "Stars":
        """Leave out the auxiliary networks. Diseases with one center become one group."""
        graphs, merged = np.unique(self.graphs[:, 0], return_inverse=True)
        return self._replace(graphs=graphs[:, None], group=merged[self.group])

    def has_auxiliary(self) -> np.ndarray:
        """Return a mask of diseases by auxiliary slots."""
        return self.graphs[self.group, 1:] >= 0

    def system(self, similarity: sparse.csr_array, weights: Any, beta: float, c: float) -> System:
        """Return the system for a normalised similarity and the auxiliary networks' weights."""
        present = self.has_auxiliary()
        weights, count = weights * present, np.maximum(present.sum(axis=1, keepdims=True), 1)
        has_neighbours = np.diff(similarity.indptr)[:, None] > 0
        center = weights.sum(axis=1, keepdims=True) / count + 2 * beta * has_neighbours
        diagonal = 1.0 + np.hstack([center, weights])
        links = np.hstack([np.zeros_like(center), weights / np.sqrt(count)])
        coupling = 2 * beta * similarity if beta else sparse.csr_array(similarity.shape)
        return System(self.topology, self.graphs, self.group, diagonal, links, coupling, c)


def build_stars(
    store: GraphStore, members: np.ndarray, n_genes: int, view: str, dtype: Any
) -> Stars:
    """Prepare one view of the networks. ``members`` holds each disease's graph numbers.

    ``"stars"`` takes them as they are. ``"widened"`` adds to each center, as isolated nodes, the
    genes that only its auxiliary networks hold. ``"tissue"`` merges each star into one graph, and
    ``"union"`` merges all graphs.
    """
    stars, group = np.unique(members, axis=0, return_inverse=True)
    n_graphs = len(store.first_node) - 1
    n_edges = store.n_edges().sum()
    if view in ("widened", "tissue"):
        n_edges += np.append(store.n_edges(), 0)[stars].sum()
    require_memory(
        n_edges * 100 + 4 * n_genes * (n_graphs + len(stars)),
        f"Preparing {n_edges:,} edges",
        "Drop weak edges, or let more diseases share their networks.",
    )
    parts = [store.graph(number) for number in range(n_graphs)]
    if view == "union":
        parts = [_merge([parts[number] for number in np.unique(stars[stars >= 0])])]
        stars, group = np.zeros((1, 1), int), np.zeros_like(group)
    elif view == "tissue":
        parts = [_merge([parts[number] for number in star if number >= 0]) for star in stars]
        stars = np.arange(len(stars))[:, None]
    elif view == "widened":
        for star in stars:
            others = [parts[number].nodes for number in star[1:] if number >= 0]
            parts.append(_merge([parts[star[0]]], others))
            star[0] = len(parts) - 1
    topology = build_topology(parts, set(stars[:, 0].tolist()), n_genes, dtype)
    degree = np.empty(len(topology.gene_of))
    for number, part in enumerate(parts):
        degree[topology.first_row[number] + topology.row_of[number, part.nodes]] = part.degree()
    return Stars(topology, stars, group.ravel(), degree)


def _merge(parts: Sequence[Part], more_genes: Sequence[np.ndarray] = ()) -> Part:
    """Unite graphs. Their units differ, so each is scaled to a largest weight of 1 first."""
    genes = np.unique(np.concatenate([*(part.nodes for part in parts), *more_genes]))
    union = sparse.csr_array((len(genes), len(genes)))
    for own, a, b, weights in map(Part.scaled, parts):
        place = np.searchsorted(genes, own)
        union = union.maximum(sparse.csr_array((weights, (place[a], place[b])), shape=union.shape))
    entries = union.tocoo()
    return Part(genes, entries.row, entries.col, entries.data)

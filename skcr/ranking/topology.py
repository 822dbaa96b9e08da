"""Gene networks as the kernels read them: normalised, reordered and packed into a few arrays."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

LANES = 16  # float32 numbers in a cache line
UNROLL = 4  # edges that a product takes per turn; rows are padded to a multiple of this


class Part(NamedTuple):
    """A graph: its sorted nodes, and each edge once, in order, as positions ``a < b`` in them."""

    nodes: np.ndarray
    a: np.ndarray
    b: np.ndarray
    weights: np.ndarray

    def degree(self) -> np.ndarray:
        size = len(self.nodes)
        return np.bincount(self.a, self.weights, size) + np.bincount(self.b, self.weights, size)

    def scaled(self) -> "Part":
        """Make the largest weight 1, so that units cancel and no sum overflows."""
        return self._replace(weights=self.weights / self.weights.max(initial=0))

    def normalized(self) -> "Part":
        """Return ``D^-1/2 W D^-1/2``."""
        scaled = self.scaled()
        root = np.sqrt(scaled.degree())
        root[root == 0] = 1
        return self._replace(weights=scaled.weights / (root[self.a] * root[self.b]))

    def matrix(self) -> sparse.csr_array:
        ends = np.append(self.b, self.a), np.append(self.a, self.b)
        return sparse.csr_array((np.tile(self.weights, 2), ends), shape=(len(self.nodes),) * 2)


class Rows(NamedTuple):
    """A CSR matrix whose rows are padded with zeros. Unsigned indices need no test for wrapping."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray


class Topology(NamedTuple):
    """All graphs, one below the other. Each numbers its own rows from 0."""

    earlier: Rows  # each row's edges to the rows before it
    later: Rows  # to the rows after it; each graph's last row comes first, as the sweep takes them
    first_row: np.ndarray  # (graphs + 1,)
    gene_of: np.ndarray  # (rows,)
    row_of: np.ndarray  # (graphs, genes + 1); a gene that a graph lacks gets the row after its last
    center_genes: np.ndarray  # in the order of the centers' rows, padded to whole blocks of LANES
    overlap: float  # how often one center has another's edge, given that it has both genes

    @property
    def n_genes(self) -> int:
        return self.row_of.shape[1] - 1

    @property
    def dtype(self) -> np.dtype:
        return self.later.weights.dtype

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.first_row)

    def holds(self, graphs: Any, genes: Any) -> np.ndarray:
        """Tell whether each graph has each gene. Graph -1 has none."""
        return (self.row_of[graphs, genes] < self.sizes[graphs]) & (graphs >= 0)

    def cost(self, stars: np.ndarray) -> np.ndarray:
        """Return the work of one iteration on one column of each star, counted in edges."""
        edges = self.earlier.indptr[self.first_row] + self.later.indptr[self.first_row]
        return np.append(np.diff(edges.astype(np.int64)) + 16 * self.sizes, 0)[stars].sum(axis=1)


def pad_rows(counts: np.ndarray, indices: np.ndarray, weights: np.ndarray, dtype: Any) -> Rows:
    """Pack entries that come row by row, given how many each row has."""
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(-(-counts // UNROLL) * UNROLL, out=indptr[1:])
    places = np.arange(len(indices)) + np.repeat(indptr[:-1] - np.cumsum(counts) + counts, counts)
    rows = Rows(
        indptr.view(np.uint64), np.zeros(indptr[-1], np.uint32), np.zeros(indptr[-1], dtype)
    )
    rows.indices[places], rows.weights[places] = indices, weights
    return rows


def build_topology(
    graphs: Sequence[Part], centers: Collection[int], n_genes: int, dtype: Any
) -> Topology:
    """Normalise and pack graphs whose nodes are gene numbers.

    All graphs list their genes in one order, so that links and coupling stream through memory.
    Hubs come together, at the end, where they stay in cache.
    """
    degree, holders = np.zeros((2, n_genes))
    in_center = np.zeros(n_genes, bool)
    for number, (genes, a, b, _) in enumerate(graphs):
        say = 1 if number in centers else 1e-6  # the centers' passes cost most, so they decide
        degree[genes] += say * np.bincount(np.append(a, b), minlength=len(genes))
        holders[genes] += say
        in_center[genes] |= number in centers
    degree /= np.maximum(holders, 1e-6)
    by_degree = np.argsort(degree, kind="stable")
    center_genes = by_degree[in_center[by_degree]]
    center_genes = np.pad(center_genes, (0, -len(center_genes) % LANES), constant_values=n_genes)

    row_of = np.empty((len(graphs), n_genes + 1), np.int32)
    gene_of, earlier, later = [], list[Rows](), list[Rows]()
    for number, graph in enumerate(graphs):
        genes, a, b, weights = graph.normalized()
        order, size = np.argsort(degree[genes], kind="stable"), len(genes)
        gene_of.append(genes[order])
        row_of[number] = size
        row_of[number, genes[order]] = np.arange(size)
        place = row_of[number, genes].astype(np.min_scalar_type(size))  # 16 bits sort by radix
        a, b, weights = place[a], place[b], weights.astype(dtype)
        low, high = np.minimum(a, b), np.maximum(a, b)
        for packed, rows, columns in (earlier, high, low), (later, size - low - 1, high):
            entries, counts = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=size)
            packed.append(pad_rows(counts, columns[entries], weights[entries], dtype))
    first_row = np.cumsum([0, *map(len, gene_of)])
    all_genes = np.concatenate(gene_of, dtype=np.int32)
    overlap = _overlap([graphs[number] for number in sorted(centers)[:12]])
    edges = _stack(earlier), _stack(later)
    return Topology(*edges, first_row, all_genes, row_of, center_genes, overlap)


def _overlap(graphs: Sequence[Part]) -> float:
    """Look up evenly spaced edges of each graph in the next."""
    found = [np.zeros(0, bool)]
    for (genes, a, b, _), other in pairwise(graphs):
        step = 1 + len(a) // 300
        ends = genes[[a[::step], b[::step]]]
        a, b = np.searchsorted(other.nodes, ends[:, np.isin(ends, other.nodes).all(axis=0)])
        keys = np.append(other.a.astype(np.int64) << 32 | other.b, 1 << 62)
        found.append(keys[np.searchsorted(keys, a << 32 | b)] == (a << 32 | b))
    shared = np.concatenate(found)
    # Where no edge is shared, a path still has each of its edges in some group.
    return max(float(shared.mean()), 0.5) if len(shared) else 1.0


def _stack(parts: Sequence[Rows]) -> Rows:
    lengths = np.concatenate([np.zeros(1, np.uint64), *(np.diff(part.indptr) for part in parts)])
    return Rows(
        np.cumsum(lengths),
        np.concatenate([part.indices for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )

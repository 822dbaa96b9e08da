"""Gene networks as the kernels read them: normalised, reordered and packed into a few arrays."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

LANES = 16  # float32 numbers in a cache line
UNROLL = 4  # edges that a product takes per turn; rows are padded to a multiple of this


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
    def has_like_centers(self) -> bool:
        return self.overlap > 0.9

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


def normalize(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return ``D^-1/2 W D^-1/2``, with zero rows for nodes that have no edge."""
    if matrix.nnz == 0:
        return matrix
    data = matrix.data / matrix.data.max()  # so that no sum overflows
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    root = np.sqrt(np.bincount(rows, data, matrix.shape[0]))
    root[root == 0] = 1
    data /= root[rows] * root[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def pad_rows(matrix: sparse.csr_array, dtype: Any) -> Rows:
    counts = np.diff(matrix.indptr)
    indptr = np.append(0, np.cumsum(-(-counts // UNROLL) * UNROLL))
    places = np.arange(matrix.nnz) + np.repeat(indptr[:-1] - matrix.indptr[:-1], counts)
    indices, weights = np.zeros(indptr[-1], np.uint32), np.zeros(indptr[-1], dtype)
    indices[places], weights[places] = matrix.indices, matrix.data
    return Rows(indptr.astype(np.uint64), indices, weights)


def build_topology(
    graphs: Sequence[tuple[np.ndarray, sparse.csr_array]],
    centers: Collection[int],
    n_genes: int,
    dtype: Any,
) -> Topology:
    """Pack graphs, each given as its genes and its normalised matrix.

    All graphs list their genes in one order, so that links and coupling stream through memory.
    Hubs come together, at the end, where they stay in cache.
    """
    degree, holders = np.zeros((2, n_genes))
    in_center = np.zeros(n_genes, bool)
    for number, (genes, matrix) in enumerate(graphs):
        degree[genes] += np.diff(matrix.indptr)
        holders[genes] += 1
        in_center[genes] |= number in centers
    degree /= np.maximum(holders, 1)
    by_degree = np.argsort(degree, kind="stable")
    center_genes = by_degree[in_center[by_degree]]
    center_genes = np.pad(center_genes, (0, -len(center_genes) % LANES), constant_values=n_genes)

    row_of = np.empty((len(graphs), n_genes + 1), np.int32)
    gene_of, earlier, later = [], [], []
    for number, (genes, matrix) in enumerate(graphs):
        order = np.argsort(degree[genes], kind="stable")
        gene_of.append(genes[order])
        row_of[number] = len(genes)
        row_of[number, genes[order]] = np.arange(len(genes))
        entries, place = matrix.tocoo(), row_of[number, genes]
        a, b = place[entries.row], place[entries.col]
        upper = np.flatnonzero(a < b)
        triangle = sparse.csr_array((entries.data[upper], (a[upper], b[upper])), matrix.shape)
        earlier.append(pad_rows(triangle.T.tocsr(), dtype))
        later.append(pad_rows(triangle[::-1], dtype))
    first_row = np.cumsum([0, *map(len, gene_of)])
    all_genes = np.concatenate(gene_of, dtype=np.int32)
    edges, overlap = (
        (_stack(earlier), _stack(later)),
        _overlap([graphs[n] for n in sorted(centers)]),
    )
    return Topology(*edges, first_row, all_genes, row_of, center_genes, overlap)


def _overlap(graphs: Sequence[tuple[np.ndarray, sparse.csr_array]]) -> float:
    """Look up evenly spaced edges of the first few graphs in the next graph."""
    found = [np.zeros(0, bool)]
    for (genes, matrix), (other_genes, other) in pairwise(graphs[:12]):
        sample = np.arange(0, matrix.nnz, 1 + matrix.nnz // 300)
        ends = genes[[np.searchsorted(matrix.indptr, sample, "right") - 1, matrix.indices[sample]]]
        a, b = np.searchsorted(other_genes, ends[:, np.isin(ends, other_genes).all(axis=0)])
        if len(a):
            found.append(np.ravel(other[a, b]) > 0)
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

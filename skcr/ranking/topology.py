"""Gene networks as the kernels read them: normalised, reordered and packed into a few arrays."""

from collections.abc import Collection, Sequence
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

    edges: Rows
    first_row: np.ndarray  # (graphs + 1,)
    gene_of: np.ndarray  # (rows,)
    row_of: np.ndarray  # (graphs, genes + 1); a gene that a graph lacks gets the row after its last
    center_genes: np.ndarray  # in the order of the centers' rows, padded to whole blocks of LANES

    @property
    def n_genes(self) -> int:
        return self.row_of.shape[1] - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.first_row)

    def holds(self, graphs: Any, genes: Any) -> np.ndarray:
        """Tell whether each graph has each gene. Graph -1 has none."""
        return (self.row_of[graphs, genes] < self.sizes[graphs]) & (graphs >= 0)

    def costs(self) -> np.ndarray:
        """Return the work of one iteration on one column of each graph, counted in edges."""
        return np.diff(self.edges.indptr[self.first_row].astype(np.int64)) + 16 * self.sizes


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

    Rows are sorted by length, which keeps hubs in cache and makes the loops predictable. Centers
    share one order, so that the product over diseases streams through all of them together.
    """
    pooled = np.zeros(n_genes)
    present = np.zeros(n_genes)
    for genes, matrix in (graphs[center] for center in centers):
        pooled[genes] += np.diff(matrix.indptr)
        present[genes] += 1
    mean_degree = pooled / np.maximum(present, 1)
    center_genes = np.argsort(-mean_degree, kind="stable")
    center_genes = center_genes[present[center_genes] > 0]
    center_genes = np.pad(center_genes, (0, -len(center_genes) % LANES), constant_values=n_genes)

    row_of = np.empty((len(graphs), n_genes + 1), np.int32)
    parts, gene_of = [], []
    for number, (genes, matrix) in enumerate(graphs):
        degree = mean_degree[genes] if number in centers else np.diff(matrix.indptr)
        order = np.argsort(-degree, kind="stable")
        gene_of.append(genes[order])
        row_of[number] = len(genes)
        row_of[number, genes[order]] = np.arange(len(genes))
        rows = pad_rows(matrix[order], dtype)
        parts.append(rows._replace(indices=row_of[number, genes].view(np.uint32)[rows.indices]))
    lengths = np.concatenate([np.zeros(1, np.uint64), *(np.diff(part.indptr) for part in parts)])
    edges = Rows(
        np.cumsum(lengths),
        np.concatenate([part.indices for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )
    first_row = np.cumsum([0, *map(len, gene_of)])
    return Topology(edges, first_row, np.concatenate(gene_of, dtype=np.int32), row_of, center_genes)

"""Distinct gene networks, each kept once, in a few large arrays that joblib can memory-map."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skcr.ranking.graph import Graph


class GraphStore(NamedTuple):
    """The upper triangles of all graphs, one below the other, with the weights as given."""

    first_row: np.ndarray
    gene_of: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    def n_edges(self) -> np.ndarray:
        return np.diff(self.indptr[self.first_row])

    def graph(self, number: int) -> tuple[np.ndarray, sparse.csr_array]:
        """Return a graph's genes and a new copy of its symmetric matrix."""
        first, last = self.first_row[number : number + 2]
        edges = slice(self.indptr[first], self.indptr[last])
        indptr = (self.indptr[first : last + 1] - edges.start).astype(np.int32)
        upper = sparse.csr_array(
            (self.weights[edges], self.indices[edges], indptr), shape=(last - first,) * 2
        )
        return self.gene_of[first:last], upper + upper.T


def fingerprint(*parts: np.ndarray | Iterable[str]) -> str:
    """Return a hash of arrays of numbers and sequences of labels."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else "\0".join(part).encode()
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()


def store_graphs(graphs: Iterable[Graph]) -> tuple[pd.Index, GraphStore, np.ndarray]:
    """Return all genes, the store, and each graph's number in it. Equal graphs share a number."""
    numbers, found = [], dict[str, int]()
    nodes, triangles = [], []
    for graph in graphs:
        rows, columns, values = graph.triples()
        triangle = np.bincount(rows, minlength=len(graph.nodes)), columns.astype(np.int32), values
        key = fingerprint(graph.nodes.tolist(), *triangle)
        if key not in found:
            found[key] = len(found)
            nodes.append(graph.nodes.to_numpy())
            triangles.append(triangle)
        numbers.append(found[key])
    gene_of, genes = pd.factorize(np.concatenate(nodes), sort=True)
    lengths, indices, weights = map(np.concatenate, zip(*triangles, strict=True))
    store = GraphStore(
        np.cumsum([0, *map(len, nodes)]),
        gene_of.astype(np.int32),
        np.append(0, np.cumsum(lengths)),
        indices,
        weights,
    )
    return pd.Index(genes, dtype=object), store, np.array(numbers)

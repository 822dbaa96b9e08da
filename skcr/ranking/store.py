"""Distinct gene networks, each kept once, in a few large arrays that joblib can memory-map."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skcr._labels import numbered, positions
from skcr.ranking.graph import Edges
from skcr.ranking.topology import Part


class GraphStore(NamedTuple):
    """The fields of all graphs' `Part`, one after the other, with the weights as given."""

    first_node: np.ndarray
    first_edge: np.ndarray
    nodes: np.ndarray
    a: np.ndarray
    b: np.ndarray
    weights: np.ndarray

    def n_edges(self) -> np.ndarray:
        return np.diff(self.first_edge)

    def graph(self, number: int) -> Part:
        nodes = self.nodes[self.first_node[number] : self.first_node[number + 1]]
        edges = slice(self.first_edge[number], self.first_edge[number + 1])
        return Part(nodes, self.a[edges], self.b[edges], self.weights[edges])


def fingerprint(*parts: np.ndarray | Iterable[str]) -> str:
    """Return a hash of arrays of numbers and sequences of labels."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else "\0".join(part).encode()
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()


def store_graphs(graphs: Iterable[Edges]) -> tuple[list[str], GraphStore, np.ndarray, list[str]]:
    """Return all genes, the store, and each graph's number in it and fingerprint.

    Equal graphs share a number.
    """
    keys, distinct = [], dict[str, Edges]()
    for graph in graphs:
        keys.append(fingerprint(graph.nodes.tolist(), *graph[1:]))
        distinct.setdefault(keys[-1], graph)
    nodes, *edges = zip(*distinct.values(), strict=True)
    labels = np.concatenate(nodes).tolist()
    genes = sorted(dict.fromkeys(labels))
    store = GraphStore(
        np.cumsum([0, *map(len, nodes)]),
        np.cumsum([0, *map(len, edges[0])]),
        positions(numbered(genes), labels).astype(np.int32),
        *map(np.concatenate, edges),
    )
    return genes, store, positions(numbered(distinct), keys), keys

"""One undirected, weighted, labelled graph, from whatever form a user has it in."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import examples
from skcr._columns import find_edge_columns
from skcr._labels import as_labels, encode_labels, numbered, positions
from skcr.ranking.topology import Part

# A matrix computed in float32, or saved with six digits, is symmetric only to about this.
_SYMMETRY_TOLERANCE = 1e-5


class Edges(NamedTuple):
    """Sorted node labels, and each edge once, in order: positions ``a < b`` and a weight."""

    nodes: np.ndarray
    a: np.ndarray
    b: np.ndarray
    weights: np.ndarray

    def select(self, keep: np.ndarray) -> "Edges":
        """Keep some of the edges, and all of the nodes."""
        rows = np.flatnonzero(keep)
        return Edges(self.nodes, self.a.take(rows), self.b.take(rows), self.weights.take(rows))

    def among(self, inside: np.ndarray) -> "Edges":
        """Keep the nodes that a mask marks, and the edges between them."""
        _, a, b, weights = self.select(inside[self.a] & inside[self.b])
        position = np.cumsum(inside, dtype=np.int32) - 1
        return Edges(self.nodes[inside], position[a], position[b], weights)

    def isolated(self) -> np.ndarray:
        """Return a mask of the nodes that have no edge."""
        mask = np.ones(len(self.nodes), dtype=bool)
        mask[self.a] = mask[self.b] = False
        return mask

    def with_loops(self) -> "Edges":
        """Append each isolated node as a self-loop of weight 0, which is how files hold them."""
        lone = np.flatnonzero(self.isolated())
        weights = np.append(self.weights, np.zeros(len(lone)))
        return Edges(self.nodes, np.append(self.a, lone), np.append(self.b, lone), weights)

    def table(self, prefix: str) -> pd.DataFrame:
        """Return the columns ``<prefix>_a``, ``<prefix>_b`` and ``weight``."""
        text = pd.Series(self.nodes).array  # typed once for the labels, not for every row
        ends = {f"{prefix}_a": text.take(self.a), f"{prefix}_b": text.take(self.b)}
        return pd.DataFrame({**ends, "weight": self.weights}, copy=False)

    def graph(self) -> "Graph":
        """Return the form that has a matrix."""
        return Graph(pd.Index(self.nodes, dtype=object), Part(*self).matrix())


class Graph(NamedTuple):
    """Sorted node labels, and their symmetric matrix of positive weights with no diagonal."""

    nodes: pd.Index
    matrix: sparse.csr_array

    def edges(self, prefix: str = "node") -> pd.DataFrame:
        """Return each edge once, in order, as ``<prefix>_a``, ``<prefix>_b`` and ``weight``."""
        return self.unchecked().table(prefix)

    def unchecked(self) -> Edges:
        """Return the upper triangle as it stands. `as_edges` is for one that a user has held."""
        return Edges(self.nodes.to_numpy(), *self.triples())

    def triples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each edge once, in order, as the positions of its two nodes and its weight."""
        matrix = self.matrix
        rows = np.repeat(np.arange(len(self.nodes), dtype=np.int32), np.diff(matrix.indptr))
        upper = np.flatnonzero(rows < matrix.indices)
        columns = matrix.indices.take(upper).astype(np.int32, copy=False)
        return rows.take(upper), columns, matrix.data.take(upper)

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes):,} nodes, {self.matrix.nnz // 2:,} edges)"


def as_edges(source: Any, what: str) -> Edges:
    """Convert an edge table, a labelled square frame, ``(matrix, labels)`` or a networkx graph.

    Self-loops and edges of weight zero are dropped, but their nodes stay. An edge that is listed
    twice takes its largest weight. ``what`` names the source in errors.

    >>> as_edges([("B", "A", 1), ("A", "B", 3), ("C", "C", 1)], "example").graph()
    Graph(3 nodes, 1 edges)
    """
    if isinstance(source, Edges):
        return source
    if isinstance(source, Graph):  # the user may have edited its matrix
        source = source.matrix, source.nodes
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, what) if _is_matrix(source) else _from_table(source, what)
    if isinstance(source, tuple | list) and len(source) == 2 and getattr(source[0], "ndim", 0) == 2:
        return _from_matrix(source[0], as_labels(source[1], f"The labels of {what}"), what)
    if hasattr(source, "is_directed"):  # networkx, which is not a dependency
        loops = [(node, node, 0) for node in source]
        return as_edges([*source.edges(data="weight", default=1), *loops], what)
    if isinstance(source, str | PathLike):
        raise ValueError(f"{what} is a path. Read the file with skcr.io.read_edges first.")
    if sparse.issparse(source) or (isinstance(source, np.ndarray) and _is_square(source)):
        raise ValueError(f"{what} is a matrix with no labels. Pass (matrix, labels).")
    rows = list(source) if isinstance(source, Iterable) else [source]
    are_rows = all(issubclass(kind, tuple | list | np.ndarray) for kind in {*map(type, rows)})
    if not are_rows or {*map(len, rows)} not in (set(), {2}, {3}):
        raise ValueError(
            f"{what} must be an edge table (a DataFrame, or rows that are all (a, b) or all "
            "(a, b, weight)), a labelled square DataFrame, (matrix, labels) or a networkx graph."
        )
    columns = [[row[i] for row in rows] for i in range(len(rows[0]) if rows else 2)]
    return _from_columns(columns, range(3), what)


def edges_from_codes(
    labels: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    weights: np.ndarray,
    what: str,
    mirrored: bool = False,
) -> Edges:
    """Join ``labels[a]`` to ``labels[b]``. Equal labels are one node.

    If ``mirrored``, each edge must stand in both directions, with the same weight.
    """
    names = labels.tolist()
    nodes = sorted(dict.fromkeys(names))
    position = positions(numbered(nodes), names).astype(np.int32)
    edges = Edges(np.array(nodes, dtype=object), position.take(a), position.take(b), weights)
    if not (keep := (edges.a != edges.b) & (weights != 0)).all():
        edges = edges.select(keep)
    _check_weights(*edges, what)
    bits, weights = len(nodes).bit_length(), edges.weights
    keys = np.minimum(edges.a, edges.b).astype(np.int64) << bits | np.maximum(edges.a, edges.b)
    order = np.arange(len(keys))
    if (keys[1:] < keys[:-1]).any():
        if 2 * bits + (room := len(keys).bit_length()) < 64:
            # Numbers that carry their own row sort three times faster than argsort.
            keys = np.sort(keys << room | order)
            keys, order = keys >> room, keys & (2**room - 1)
        else:
            keys, order = np.sort(keys), keys.argsort()
    weights, is_first = weights.take(order), np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if mirrored:
        _check_symmetry(edges, order, weights, is_first, what)
    if not is_first.all():
        again = np.flatnonzero(~is_first)
        keys, weights, others = keys[is_first], weights[is_first], weights[again]
        np.maximum.at(weights, again - np.arange(1, len(again) + 1), others)
    a, b = (keys >> bits).astype(np.int32), (keys & (2**bits - 1)).astype(np.int32)
    return Edges(edges.nodes, a, b, weights)


def _check_symmetry(
    edges: Edges, order: np.ndarray, weights: np.ndarray, is_first: np.ndarray, what: str
) -> None:
    """Compare the weights, in which each edge's two directions are neighbours."""
    first = np.flatnonzero(is_first)
    one, other = weights[first], np.append(weights * ~is_first, 0)[first + 1]
    excess = np.abs(one - other) - _SYMMETRY_TOLERANCE * np.maximum(one, other)
    # Rounding can also leave dust where the other triangle has a zero.
    if len(bad := np.flatnonzero(excess > 1e-15 * weights.max())):
        a, b = (edges.nodes[end[order[first[bad[0]]]]] for end in (edges.a, edges.b))
        raise ValueError(
            f"{what} is not symmetric: [{a}, {b}] is {one[bad[0]]:g}, but [{b}, {a}] is "
            f"{other[bad[0]]:g}. Fill only one triangle, or make it symmetric, for example with "
            "(matrix + matrix.T) / 2."
        )


def _check_weights(nodes: Any, a: Any, b: Any, weights: np.ndarray, what: str) -> None:
    if len(weights) == 0 or (weights.min() >= 0 and weights.max() < np.inf):
        return
    bad = np.flatnonzero(~np.isfinite(weights))
    fault, remedy = "missing or infinite", "Drop those edges, or give them a weight."
    if len(bad) == 0:
        bad, fault = np.flatnonzero(weights < 0), "negative"
        remedy = (
            "Weights are strengths: clip them at zero (weight.clip(lower=0)) to drop those edges, "
            "or take absolute values (weight.abs()) to keep them."
        )
    edges = examples(f"{nodes[a[i]]} - {nodes[b[i]]}: {weights[i]:g}" for i in bad)
    raise ValueError(f"{what} has {fault} weights on {len(bad):,} edges ({edges}). {remedy}")


def _from_table(table: pd.DataFrame, what: str) -> Edges:
    if table.shape == (0, 0):
        return as_edges([], what)
    names, columns = zip(*table.items(), strict=True) if table.shape[1] else ((), ())
    found = find_edge_columns(names, [column.dtype.kind in "iuf" for column in columns])
    if found is None:
        raise ValueError(
            f"{what} has the columns {examples(table.columns, 12)}. An edge table needs two "
            "columns of identifiers and, optionally, one named weight: select those. A square "
            "matrix needs the same labels as its index and as its columns."
        )
    for column in (columns[i] for i in found[:2]):
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            raise ValueError(
                f"Column {column.name!r} of {what} holds fractions, where identifiers are "
                "expected. Order the columns as a, b, weight, or convert identifiers to text."
            )
    return _from_columns([columns[i] for i in found], [names[i] for i in found], what)


def _from_columns(columns: Sequence[Any], names: Sequence[Any], what: str) -> Edges:
    (a, labels_a), (b, labels_b) = (
        encode_labels(columns[i], f"Column {names[i]!r} of {what}") for i in (0, 1)
    )
    weights = _as_weights(columns[2], what) if len(columns) == 3 else np.ones(len(a))
    labels = np.concatenate([labels_a, labels_b])
    return edges_from_codes(labels, a, np.add(b, len(labels_a), dtype=np.intp), weights, what)


def _as_weights(values: Any, what: str) -> np.ndarray:
    try:
        if isinstance(values, list):
            return np.fromiter(values, np.float64, len(values))
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The weights of {what} must be numbers ({error}). For a graph without weights, pass "
            "only the two columns of identifiers."
        ) from None


def _is_square(table: Any) -> bool:
    """Tell a matrix from an edge table by its values, where no labels decide."""
    if table.ndim != 2 or table.shape[0] != table.shape[1] or len(table) == 0:
        return False
    if len(table) not in (2, 3):
        return True
    ends = np.asarray(table)[:, :2]
    return ends.dtype.kind == "f" and bool((ends % 1 != 0).any() or (ends == 0).sum() > len(ends))


def _is_matrix(frame: pd.DataFrame) -> bool:
    if frame.shape[0] != frame.shape[1] or frame.empty:
        return False
    if list(frame.columns) == list(range(len(frame))):
        return all(dtype.kind in "biuf" for dtype in frame.dtypes) and _is_square(frame)
    if frame.index.dtype.kind not in "iu" and all(dtype.kind == "f" for dtype in frame.dtypes):
        return len(frame) > 3 or frame.index.isin(frame.columns).any()
    return set(map(str, frame.index)) == set(map(str, frame.columns))


def _from_frame(frame: pd.DataFrame, what: str) -> Edges:
    rows = as_labels(frame.index, f"The index of {what}")
    columns = as_labels(frame.columns, f"The header of {what}")
    if strays := sorted(set(rows) ^ set(columns)):
        raise ValueError(
            f"{what} is a square matrix whose rows and columns have different labels "
            f"({examples(strays)}). Give both the same ones."
        )
    position = {label: i for i, label in enumerate(columns)}
    values = _as_weights(frame, what)[:, [position[label] for label in rows]]
    return _from_matrix(values, rows, what)


def _from_matrix(matrix: Any, labels: np.ndarray, what: str) -> Edges:
    n = len(labels)
    if np.shape(matrix) != (n, n):
        raise ValueError(f"{what} has shape {np.shape(matrix)}, but {n} labels. They must agree.")
    if len(set(labels)) < n:
        repeated = examples(pd.unique(labels[pd.Index(labels).duplicated()]))
        raise ValueError(f"{what} has repeated labels ({repeated}). Keep one row for each.")
    if sparse.issparse(matrix):
        entries = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        entries.sum_duplicates()
        a, b = np.repeat(np.arange(n, dtype=np.int32), np.diff(entries.indptr)), entries.indices
        weights = entries.data
    else:
        values = np.asarray(matrix, dtype=np.float64)
        values = (np.triu(values) if np.array_equal(values, values.T) else values).ravel()
        filled = np.flatnonzero(values != 0)
        (a, b), weights = np.divmod(filled, max(n, 1)), values.take(filled)
    triangles = [(a < b) & (weights != 0), (a > b) & (weights != 0)]
    for triangle in triangles:
        if np.count_nonzero(triangle & np.isnan(weights)) == n * (n - 1) // 2:  # left blank
            weights, triangle[:] = np.where(triangle, 0, weights), False
            break
    return edges_from_codes(labels, a, b, weights, what, all(map(np.any, triangles)))

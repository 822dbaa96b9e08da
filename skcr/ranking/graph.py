"""One undirected, weighted, labelled graph, from whatever form a user has it in."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import examples
from skcr._columns import find_edge_columns
from skcr._labels import as_labels, encode_labels

# A matrix computed in float32, or saved with six digits, is symmetric only to about this.
_SYMMETRY_TOLERANCE = 1e-5


class Graph(NamedTuple):
    """Sorted node labels, and their symmetric matrix of positive weights with no diagonal."""

    nodes: pd.Index
    matrix: sparse.csr_array

    def edges(self, prefix: str = "node", with_isolated: bool = False) -> pd.DataFrame:
        """Return each edge once, in order, as ``<prefix>_a``, ``<prefix>_b`` and ``weight``."""
        a, b, weights = self.triples(with_isolated)
        nodes = self.nodes.to_numpy()
        return pd.DataFrame({f"{prefix}_a": nodes[a], f"{prefix}_b": nodes[b], "weight": weights})

    def triples(self, with_isolated: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each edge once, in order, as the positions of its two nodes and its weight.

        ``with_isolated`` appends each node that has no edge, as a self-loop of weight 0.
        """
        entries = self.matrix.tocoo()
        upper = entries.row < entries.col
        lone = np.flatnonzero((np.diff(self.matrix.indptr) == 0) & with_isolated)
        a, b = np.append(entries.row[upper], lone), np.append(entries.col[upper], lone)
        return a, b, np.append(entries.data[upper], np.zeros(len(lone)))

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes):,} nodes, {self.matrix.nnz // 2:,} edges)"


def as_graph(source: Any, what: str) -> Graph:
    """Convert an edge table, a labelled square frame, ``(matrix, labels)`` or a networkx graph.

    Self-loops and edges of weight zero are dropped, but their nodes stay. An edge that is listed
    twice takes its largest weight. ``what`` names the source in errors.

    >>> as_graph([("B", "A", 1), ("A", "B", 3), ("C", "C", 1)], "example")
    Graph(3 nodes, 1 edges)
    """
    if isinstance(source, Graph):
        return source
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, what) if _is_matrix(source) else _from_table(source, what)
    if isinstance(source, tuple | list) and len(source) == 2 and getattr(source[0], "ndim", 0) == 2:
        return _from_matrix(source[0], as_labels(source[1], f"The labels of {what}"), what)
    if hasattr(source, "is_directed"):  # networkx, which is not a dependency
        loops = [(node, node, 0) for node in source]
        return as_graph([*source.edges(data="weight", default=1), *loops], what)
    if isinstance(source, str | PathLike):
        raise ValueError(f"{what} is a path. Read the file with skcr.io.read_edges first.")
    if sparse.issparse(source) or (isinstance(source, np.ndarray) and _is_square(source)):
        raise ValueError(f"{what} is a matrix with no labels. Pass (matrix, labels).")
    rows = list(source) if isinstance(source, Iterable) else [source]
    widths = {len(row) if isinstance(row, tuple | list | np.ndarray) else 0 for row in rows}
    if widths not in (set(), {2}, {3}):
        raise ValueError(
            f"{what} must be an edge table (a DataFrame, or rows that are all (a, b) or all "
            "(a, b, weight)), a labelled square DataFrame, (matrix, labels) or a networkx graph."
        )
    return _from_table(pd.DataFrame(rows, dtype=object), what)


def graph_from_codes(
    labels: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray, what: str
) -> Graph:
    """Build the graph with edges ``labels[a]`` to ``labels[b]``. Equal labels are one node."""
    nodes = pd.Index(sorted(pd.unique(labels).tolist()), dtype=object)
    position = nodes.get_indexer(pd.Index(labels, dtype=object)).astype(np.int32)
    a, b = position.take(a), position.take(b)
    keep = (a != b) & (weights != 0)
    if not keep.all():
        a, b, weights = a[keep], b[keep], weights[keep]
    _check_weights(nodes, a, b, weights, what)
    upper = _largest_entries(np.minimum(a, b), np.maximum(a, b), weights, len(nodes))
    return Graph(nodes, upper + upper.T)


def _largest_entries(rows: np.ndarray, columns: np.ndarray, data: np.ndarray, n: int) -> Any:
    """Return a canonical matrix in which repeated entries take their maximum, in linear time."""
    entries = sparse.coo_array((data, (rows, columns)), shape=(n, n))
    entries.has_canonical_format = True  # or SciPy would add the repeats up
    matrix = entries.tocsc().tocsr()  # two counting sorts
    if matrix.has_canonical_format:
        return matrix
    first = np.append(True, matrix.indices[1:] != matrix.indices[:-1])
    first[matrix.indptr[matrix.indptr < len(first)]] = True
    starts = np.flatnonzero(first)
    indptr = np.searchsorted(starts, matrix.indptr).astype(matrix.indptr.dtype)
    largest = np.maximum.reduceat(matrix.data, starts)
    return sparse.csr_array((largest, matrix.indices[starts], indptr), shape=(n, n))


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


def _from_table(table: pd.DataFrame, what: str) -> Graph:
    if table.shape == (0, 0):
        table = pd.DataFrame(columns=["a", "b"])
    found = find_edge_columns(table.columns, [dtype.kind in "iuf" for dtype in table.dtypes])
    if found is None:
        raise ValueError(
            f"{what} has the columns {examples(table.columns, 12)}. An edge table needs two "
            "columns of identifiers and, optionally, one named weight: select those. A square "
            "matrix needs the same labels as its index and as its columns."
        )
    columns = [table.iloc[:, i] for i in found]
    for column in columns[:2]:
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            raise ValueError(
                f"Column {column.name!r} of {what} holds fractions, where identifiers are "
                "expected. Order the columns as a, b, weight, or convert identifiers to text."
            )
    (a, labels_a), (b, labels_b) = (
        encode_labels(column, f"Column {column.name!r} of {what}") for column in columns[:2]
    )
    weights = _as_weights(columns[2], what) if len(columns) == 3 else np.ones(len(table))
    labels = np.concatenate([labels_a, labels_b])
    return graph_from_codes(labels, a, b.astype(np.intp) + len(labels_a), weights, what)


def _as_weights(values: Any, what: str) -> np.ndarray:
    try:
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


def _from_frame(frame: pd.DataFrame, what: str) -> Graph:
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


def _from_matrix(matrix: Any, labels: np.ndarray, what: str) -> Graph:
    n = len(labels)
    if np.shape(matrix) != (n, n):
        raise ValueError(f"{what} has shape {np.shape(matrix)}, but {n} labels. They must agree.")
    if len(set(labels)) < n:
        repeated = examples(pd.unique(labels[pd.Index(labels).duplicated()]))
        raise ValueError(f"{what} has repeated labels ({repeated}). Keep one row for each.")
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix, dtype=np.float64)
    entries = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    entries = entries.tocoo()
    a, b, weights = entries.row, entries.col, entries.data
    keep = (a != b) & (weights != 0)
    for triangle in (a < b, a > b):
        if np.isnan(weights[triangle]).sum() == n * (n - 1) // 2:  # left blank
            keep &= ~triangle
            break
    a, b, weights = a[keep], b[keep], weights[keep]
    graph = graph_from_codes(labels, a, b, weights, what)
    if (a < b).any() and (a > b).any():
        _check_symmetry(sparse.csr_array((weights, (a, b)), shape=(n, n)), labels, what)
    return graph


def _check_symmetry(matrix: Any, labels: np.ndarray, what: str) -> None:
    excess = (abs(matrix - matrix.T) - _SYMMETRY_TOLERANCE * matrix.maximum(matrix.T)).tocoo()
    # Rounding can also leave dust where the other triangle has a zero.
    if len(bad := np.flatnonzero(excess.data > 1e-15 * matrix.max())):
        i, j = excess.row[bad[0]], excess.col[bad[0]]
        raise ValueError(
            f"{what} is not symmetric: [{labels[i]}, {labels[j]}] is {matrix[i, j]:g}, but "
            f"[{labels[j]}, {labels[i]}] is {matrix[j, i]:g}. Fill only one triangle, or make it "
            "symmetric, for example with (matrix + matrix.T) / 2."
        )

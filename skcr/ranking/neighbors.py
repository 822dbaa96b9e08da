"""Builders that keep each node's strongest edges.

In all of them an edge stays if it is among the ``k`` strongest of either end. Edges that tie for
the last place all stay, so that neither names nor order decide.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import check_choice, check_number, examples, require_memory
from skcr._columns import find_column
from skcr._labels import as_labels
from skcr.ranking.building import Report, as_numbers, disease_table, kept_edges
from skcr.ranking.graph import Edges, as_edges, edges_from_codes

_TILE = 2048
_BYTES_PER_EDGE = 120  # at the peak, while the graph and its table are built


def prune_edges(
    edges: Any, *, min_weight: float = 0.0, k: int | None = None, mutual: bool = False
) -> tuple[pd.DataFrame, Report]:
    """Keep the edges above a threshold and, optionally, only each node's strongest.

    Parameters
    ----------
    edges : edge table, or any graph that `NetworkOfNetworks` takes
        Between genes or between diseases.
    min_weight : float, default=0
        The lowest weight to keep.
    k : int, optional
        Keep an edge if it is among the ``k`` strongest of either end. Ties all stay.
    mutual : bool, default=False
        Require that of both ends.

    Returns
    -------
    edges : DataFrame
        Each edge once.
    report : Report

    Examples
    --------
    >>> edges, report = prune_edges([("A", "B", 0.9), ("B", "C", 0.5), ("A", "C", 0.2)], k=1)
    >>> edges
      gene_a gene_b  weight
    0      A      B     0.9
    1      B      C     0.5
    """
    check_number("min_weight", min_weight, 0)
    graph = as_edges(edges, "edges")
    _, a, b, weights = graph
    keep = weights >= min_weight
    if k is not None:
        check_number("k", k, 1, integer=True)
        matrix = graph.graph().matrix
        rows = np.split(matrix.data, matrix.indptr[1:-1])
        cut = np.array([np.partition(row, -k)[-k] if len(row) > k else 0 for row in rows])
        keep &= weights >= (np.maximum if mutual else np.minimum)(cut[a], cut[b])
    of_diseases = find_column(getattr(edges, "columns", []), ["diseasea"]) is not None
    return kept_edges(graph.select(keep), len(a), "disease" if of_diseases else "gene", {})


def coexpression_network(
    expression: pd.DataFrame,
    k: int = 20,
    *,
    method: str = "pearson",
    absolute: bool = False,
    min_weight: float = 0.0,
) -> tuple[pd.DataFrame, Report]:
    """Join each gene to the genes that correlate most with it, without forming the full matrix.

    Parameters
    ----------
    expression : DataFrame of shape (genes, samples)
        Indexed by gene, and already normalised. Genes with missing or constant values are left
        out.
    k : int, default=20
        Keep an edge if it is among the ``k`` strongest of either end. Ties all stay.
    method : {"pearson", "spearman"}, default="pearson"
        The correlation, which is computed in float32: to about six digits.
    absolute : bool, default=False
        Whether a negative correlation counts by its size. By default it makes no edge.
    min_weight : float, default=0
        The lowest correlation to keep.

    Returns
    -------
    edges : DataFrame
        ``gene_a``, ``gene_b`` and ``weight``, with each edge once.
    report : Report

    Examples
    --------
    >>> import pandas as pd
    >>> levels = pd.DataFrame([[1, 2, 3], [2, 4, 7], [3, 2, 1], [5, 5, 5]], index=list("ABCD"))
    >>> edges, report = coexpression_network(levels, k=1)
    >>> edges.round(3)
      gene_a gene_b  weight
    0      A      B   0.993
    """
    check_number("k", k, 1, integer=True)
    check_number("min_weight", min_weight, 0, 1, ends="[]")
    check_choice("method", method, ["pearson", "spearman"])
    if not isinstance(expression, pd.DataFrame) or expression.shape[1] < 3 or len(expression) < 2:
        raise ValueError("expression must be a DataFrame of genes by at least three samples.")
    if expression.index.equals(pd.RangeIndex(len(expression))):
        raise ValueError("expression needs the genes as its index: use set_index, or transpose it.")
    genes = pd.Index(as_labels(expression.index, "The index of expression"), dtype=object)
    if genes.has_duplicates:
        raise ValueError(
            f"expression repeats the genes {examples(genes[genes.duplicated()].unique())}. "
            "Combine their rows, for example with expression.groupby(level=0).mean()."
        )
    order = genes.argsort()  # so that even the rounding is the same in any order
    rows, missing = _unit_rows(expression, order, method)

    def correlations(first: slice, second: slice) -> np.ndarray:
        tile = rows[first] @ rows[second].T
        return np.abs(tile, out=tile) if absolute else tile

    # Below this, a correlation cannot be told from the rounding of a true zero.
    graph = _strongest(genes[order], correlations, k, max(min_weight, 1e-6), np.float32)
    reasons = {"missing values": missing, "constant": ~rows.any(axis=1)}
    return _built(graph, "gene", reasons)


def _unit_rows(
    expression: pd.DataFrame, order: np.ndarray, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return centred rows of length 1 (0 if they have no correlation), and which are incomplete."""
    require_memory(4 * expression.size, "Co-expression", "Use fewer genes or samples.")
    rows, missing = np.empty(expression.shape, np.float32), np.empty(len(order), bool)
    for start in range(0, len(order), _TILE):
        part = slice(start, start + _TILE)
        frame = as_numbers(expression.iloc[order[part]], "expression")
        missing[part] = ~np.isfinite(frame.to_numpy()).all(axis=1)
        values = np.array(frame.rank(axis=1) if method == "spearman" else frame, order="C")
        values[missing[part] | (values.min(axis=1) == values.max(axis=1))] = 0
        values -= values.mean(axis=1, keepdims=True)
        length = np.linalg.norm(values, axis=1, keepdims=True)
        rows[part] = values / np.where(length > 0, length, 1)
    return rows, missing


def profile_similarity(
    annotations: Any, k: int | None = 20, *, min_weight: float = 0.0, idf: bool = False
) -> tuple[pd.DataFrame, Report]:
    """Join diseases by the cosine of their annotation profiles, such as their phenotype terms.

    Do not use genes as annotations: the similarity would give held-out genes away.

    Parameters
    ----------
    annotations : DataFrame of two columns, or dict of lists
        Each disease's terms. To use an ontology's hierarchy, list the terms' ancestors too.
    k : int or None, default=20
        Keep an edge if it is among the ``k`` strongest of either end. Ties all stay.
    min_weight : float, default=0
        The lowest similarity to keep.
    idf : bool, default=False
        Whether to weight a term by the logarithm of (all diseases / those that have it).

    Returns
    -------
    edges : DataFrame
        ``disease_a``, ``disease_b`` and ``weight``, with each edge once.
    report : Report

    Examples
    --------
    >>> terms = {"A": ["tremor", "ataxia"], "B": ["tremor", "rigidity"], "C": ["rash"]}
    >>> profile_similarity(terms)[0]
      disease_a disease_b  weight
    0         A         B     0.5
    """
    if k is not None:
        check_number("k", k, 1, integer=True)
    check_number("min_weight", min_weight, 0, 1, ends="[]")
    listed, diseases, terms = disease_table(annotations, "annotations")
    names = pd.Index(listed, dtype=object)
    columns, distinct = pd.factorize(terms, sort=True)
    entries = np.ones(len(terms)), (names.get_indexer(diseases), columns)
    profiles = sparse.csr_array(entries, shape=(len(names), len(distinct)))
    profiles.sum_duplicates()
    frequency = np.bincount(profiles.indices, minlength=len(distinct))
    profiles.data[:] = np.log(len(names) / frequency)[profiles.indices] if idf else 1
    length = np.sqrt(profiles.power(2).sum(axis=1))
    profiles.data /= np.repeat(np.where(length > 0, length, 1), np.diff(profiles.indptr))

    # Common terms, such as an ontology's upper levels, are multiplied far quicker as dense columns.
    is_common = frequency > len(names) / 30
    common, rare = profiles[:, is_common].toarray(), profiles[:, ~is_common]

    def cosines(first: slice, second: slice) -> np.ndarray:
        tile = (rare[first] @ rare[second].T).toarray()
        if is_common.any():
            tile += common[first] @ common[second].T
        return tile.round(12, out=tile)  # so that equal cosines tie

    graph = _strongest(names, cosines, k, max(min_weight, 1e-12), np.float64)
    return _built(graph, "disease", {"no annotations": np.diff(profiles.indptr) == 0})


def _built(graph: Edges, kind: str, reasons: dict[str, Any]) -> tuple[pd.DataFrame, Report]:
    return kept_edges(graph, math.comb(len(graph.nodes), 2), kind, reasons)


def _strongest(
    nodes: pd.Index,
    similarity: Callable[[slice, slice], np.ndarray],
    k: int | None,
    floor: float,
    dtype: Any,
) -> Edges:
    """Keep each node's ``k`` strongest edges, computing each tile of one triangle once.

    A node's cut-off only rises as tiles go by, so few entries of a later tile pass it.
    """
    n = len(nodes)
    k = None if k is None or k >= n - 1 else k
    best = np.zeros((n, k or 0), dtype)
    cut = np.full(n, floor, dtype)
    starts = range(0, n, _TILE)
    found, total = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, dtype))], 0
    # The diagonal tiles come first, to give every node a cut-off.
    for i, j in sorted(((i, j) for i in starts for j in starts if i <= j), key=np.ptp):
        rows, columns = slice(i, i + _TILE), slice(j, j + _TILE)
        tile = similarity(rows, columns)
        if i == j:
            np.fill_diagonal(tile, 0)
            if k and len(tile) >= k:
                cut[rows] = np.maximum(np.partition(tile, -k)[:, -k], floor)
        passed = np.flatnonzero((tile >= cut[rows, None]) | (tile >= cut[columns]))
        a, b = (part.astype(np.int32) for part in np.divmod(passed, tile.shape[1]))
        upper = a + i < b + j
        a, b, weights = a[upper] + i, b[upper] + j, tile.ravel()[passed[upper]]
        found.append((a, b, weights))
        total += len(a)
        require_memory(_BYTES_PER_EDGE * total, "That many edges", "Lower k or raise min_weight.")
        if k:
            _raise_cuts(best, cut, np.append(a, b), np.tile(weights, 2))
    a, b, weights = map(np.concatenate, zip(*found, strict=True))
    keep = weights >= np.minimum(cut[a], cut[b])
    weights = np.minimum(weights[keep], 1).astype(np.float64)
    return edges_from_codes(nodes.to_numpy(), a[keep], b[keep], weights, "The similarity")


def _raise_cuts(best: np.ndarray, cut: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> None:
    """Merge new weights into their nodes' ``best``, whose smallest is the cut-off."""
    strong = weights >= cut[nodes]
    order = np.argsort(nodes[strong], kind="stable")
    nodes, weights = nodes[strong][order], weights[strong][order]
    touched, first, counts = np.unique(nodes, return_index=True, return_counts=True)
    k, row = best.shape[1], np.repeat(np.arange(len(touched)), counts)
    merged = np.zeros((len(touched), k + counts.max(initial=0)), best.dtype)
    merged[:, :k] = best[touched]
    merged[row, k + np.arange(len(nodes)) - first[row]] = weights
    best[touched] = np.partition(merged, -k)[:, -k:]
    cut[touched] = np.maximum(cut[touched], best[touched].min(axis=1))

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from skcr.ranking.graph import as_edges

NAMES = ["C", "A", "B", "D"]
DENSE = np.array([[0, 0.5, 2, 0], [0.5, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]])
ROWS = [("A", "C", 0.5), ("C", "B", 2.0), ("D", "D", 1.0)]


def as_graph(source, what):
    return as_edges(source, what).graph()


def frame(values):
    return pd.DataFrame(values, index=NAMES, columns=NAMES)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.integers(0, 4))))
def test_an_edge_list_equals_a_dense_oracle(rows):
    nodes = sorted({str(node) for row in rows for node in row[:2]})
    expected = np.zeros((len(nodes), len(nodes)))
    for a, b, weight in rows:
        i, j = nodes.index(str(a)), nodes.index(str(b))
        expected[i, j] = expected[j, i] = max(expected[i, j], weight) * (i != j)
    graph = as_graph(rows, "it")
    assert graph.nodes.tolist() == nodes
    assert graph.nodes.dtype == object
    assert isinstance(graph.matrix, sparse.csr_array)
    assert graph.matrix.dtype == np.float64
    assert graph.matrix.has_canonical_format
    assert graph.matrix.nnz == np.count_nonzero(expected)
    assert_array_equal(graph.matrix.toarray(), expected)


@pytest.mark.parametrize(
    "source",
    [
        ROWS,
        iter(ROWS),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).astype("category"),
        pd.DataFrame(ROWS, columns=["x", "y", "Weight"])[["Weight", "x", "y"]],
        pd.DataFrame(ROWS, columns=["protein1", "protein2", "combined_score"]).assign(score=9),
        frame(DENSE),
        frame(DENSE + np.diag([1, np.nan, np.inf, -1]))[["A", "B", "C", "D"]],
        frame(np.tril(DENSE)),
        frame(np.where(np.tri(4), np.nan, DENSE)),
        frame(DENSE - 1e-9 * np.triu(DENSE)),
        (sparse.csc_matrix(np.triu(DENSE)), NAMES),
        (DENSE, NAMES),
        nx.from_pandas_adjacency(frame(DENSE)),
        nx.MultiDiGraph([(a, b, {"weight": w}) for a, b, w in [*ROWS, ("B", "C", 1)]]),
    ],
)
def test_every_form_gives_the_same_graph(source):
    graph = as_graph(source, "it")
    assert graph.nodes.tolist() == ["A", "B", "C", "D"]
    assert graph.edges("gene").to_dict("list") == {
        "gene_a": ["A", "B"],
        "gene_b": ["C", "C"],
        "weight": [0.5, 2.0],
    }


def test_small_numeric_frames_are_told_apart():
    edges = as_graph(pd.DataFrame([(1, 2, 0.5), (2, 3, 0.5), (3, 7, 0.5)]), "it")
    assert edges.nodes.tolist() == ["1", "2", "3", "7"]
    square = pd.DataFrame(DENSE[:3, :3], index=[10, 20, 30], columns=["10", "20", "30"])
    assert as_graph(square, "it").edges().to_numpy().tolist() == [
        ["10", "20", 0.5],
        ["10", "30", 2],
    ]
    assert as_graph(pd.DataFrame(DENSE[:3, :3]), "it").nodes.tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("source", [[], pd.DataFrame(), pd.DataFrame(columns=[*"abc"]), nx.Graph()])
def test_empty(source):
    graph = as_graph(source, "it")
    assert graph.matrix.shape == (0, 0)
    assert graph.edges().shape == (0, 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("A", "B", -0.9)], r"negative .*A - B: -0.9.*clip.*absolute"),
        ([("A", "B", None)], "missing or infinite"),
        ([("A", "B", np.inf)], "missing or infinite"),
        ([("A", "B", "pp")], "must be numbers"),
        ([("A", None)], "no identifier"),
        ([("A", "B"), ("A", "C", 1)], "must be an edge table"),
        (pd.DataFrame([("A", 0.5, "B")]), "fractions"),
        (pd.DataFrame([[*"wxyz"]]), "select those"),
        (frame(DENSE + np.triu(DENSE)), r"not symmetric: \[C, A\] is 1, but \[A, C\] is 0.5"),
        (frame(DENSE).rename(columns={"D": "E"}), r"different labels \(D, E\)"),
        ((DENSE, [*"AABC"]), r"repeated labels \(A\)"),
        ((DENSE, [*"ABC"]), "3 labels"),
        (sparse.eye(3), "no labels"),
        (DENSE, "no labels"),
        ("edges.tsv", "read_edges"),
        (None, "must be an edge table"),
    ],
)
def test_errors(source, message):
    with pytest.raises(ValueError, match=message):
        as_graph(source, "it")


@pytest.mark.parametrize(
    ("weight", "message"), [(np.nan, "missing"), (-1, "negative"), (9, "not symmetric")]
)
def test_an_edited_graph_is_checked_again(weight, message):
    graph = as_graph(ROWS, "it")
    graph.matrix.data[-1] = weight
    with pytest.raises(ValueError, match=message):
        as_edges(graph, "it")


def test_edges_that_were_set_to_zero_are_dropped():
    graph = as_graph(ROWS, "it")
    graph.matrix.data[graph.matrix.data < 1] = 0
    assert as_edges(graph, "it").weights.tolist() == [2]

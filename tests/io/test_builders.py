import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import cosine_similarity

from skcr import builders
from skcr.ranking import neighbors

NAMES = [f"G{i:02}" for i in range(40)]


@pytest.fixture(autouse=True, params=[7, 100], scope="module")
def _tile_size(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "_TILE", request.param)
        yield


def dense(edges):
    matrix = np.zeros((40, 40))
    for a, b, weight in edges.to_numpy():
        matrix[NAMES.index(a), NAMES.index(b)] += weight
    return matrix + matrix.T


def strongest(matrix, k, floor=0, combine=np.logical_or):
    """The definition: an edge stays if fewer than k of an end's edges are stronger."""
    matrix = np.where(np.eye(40, dtype=bool) | (matrix < floor), 0, matrix).round(12)
    near = (matrix[:, None, :] > matrix[:, :, None]).sum(axis=2) < k
    return matrix * combine(near, near.T)


def left_out(report):
    return dict(report.left_out.to_numpy().tolist())


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize(
    ("k", "absolute", "floor"), [(3, False, 0), (9, True, 0.15), (99, False, 0)]
)
def test_coexpression(method, k, absolute, floor):
    levels = pd.DataFrame(np.random.default_rng(0).normal(1e6, 1, (40, 200)), index=NAMES)
    levels.iloc[3], levels.iloc[5, 2] = 0.1, np.nan
    correlation = levels.dropna().drop("G03").T.corr(method).reindex(index=NAMES, columns=NAMES)
    correlation = correlation.fillna(0).to_numpy()
    shuffled = levels.sample(frac=1, random_state=0)
    edges, report = builders.coexpression_network(
        shuffled, k, method=method, absolute=absolute, min_weight=floor
    )
    expected = strongest(abs(correlation) if absolute else correlation, k, floor)
    assert_allclose(dense(edges), expected, atol=1e-6)
    assert left_out(report).items() >= {"G03": "constant", "G05": "missing values"}.items()
    assert shuffled.sort_index().equals(levels)


@given(st.integers(0, 1000), st.integers(1, 12), st.booleans())
def test_profile_similarity_with_many_ties(seed, k, idf):
    has = np.random.default_rng(seed).random((40, 8)) < 0.3
    terms = {name: [*np.flatnonzero(row)] * 2 for name, row in zip(NAMES, has, strict=True)}
    edges, report = builders.profile_similarity(terms, k, min_weight=0.21, idf=idf)
    profiles = has * np.log(40 / has.sum(axis=0).clip(1)) if idf else has
    assert_allclose(dense(edges), strongest(cosine_similarity(profiles), k, 0.21), atol=1e-11)
    assert {name for name, why in left_out(report).items() if why == "no annotations"} == {
        name for name in NAMES if not terms[name]
    }


@pytest.mark.parametrize("mutual", [False, True])
def test_pruning(mutual):
    matrix = np.triu(np.random.default_rng(0).integers(0, 30, (40, 40)), 1)
    edges, report = builders.prune_edges((matrix, NAMES), min_weight=27, k=3, mutual=mutual)
    combine = np.logical_and if mutual else np.logical_or
    assert_allclose(dense(edges), strongest(matrix + matrix.T, 3, 27, combine))
    assert report.counts["edges"] == (len(edges), np.count_nonzero(matrix))


def test_tissue_network():
    ppi = [(1, 2, 0.5), (2, 3, 1), (3, 4, 1), (1, "1-Mar", 1)]
    levels = pd.Series([0, 5, 2, 1.9, 7], index=[1, 1.0, "2", 3, 4])
    edges, report = builders.tissue_network(ppi, levels, threshold=2)
    assert edges.to_numpy().tolist() == [["1", "2", 0.5]]
    assert left_out(report) == {
        "3": "below the threshold",
        "4": "no edge left",
        "1-Mar": "not measured",
    }
    assert "dates: 1-Mar" in str(report)


def test_mapping():
    edges = pd.DataFrame({"gene_a": [1, 1, 2, 3], "gene_b": [2, 9, 3, 3], "weight": [1, 2, 3, 4]})
    mapping = pd.DataFrame(
        {"id": [1.0, 1, 2, 3, 3, 9, None], "to": ["A", "A", "NA", "C", "D", None, "Z"]}
    )
    mapped, report = builders.map_identifiers(edges, mapping)
    assert mapped.to_numpy().tolist() == [["A", "NA", 1]]
    assert left_out(report) == {"9": "not in the mapping", "3": "several translations"}
    mapped, report = builders.map_identifiers(edges, mapping, ambiguous="all")
    assert (mapped.gene_a + mapped.gene_b).tolist() == ["ANA", "NAC", "NAD", "CC", "CD", "DC", "DD"]
    assert mapped.weight.tolist() == [1, 3, 3, 4, 4, 4, 4]
    assert report.counts["rows"] == (3, 4)
    levels = pd.DataFrame({"brain": [5, 6]}, index=["9", "2"])
    assert builders.map_identifiers(levels, mapping)[0].to_dict() == {"brain": {"NA": 6}}
    assert builders.map_identifiers(levels.brain, mapping)[0].to_dict() == {"NA": 6}


def test_assembly():
    own = {"co": [("A", "B")], "ppi": [("B", "C")]}
    tissues = pd.DataFrame(
        {"tissue": ["gut", "eye", "eye", "ear", None], "disease": [1, 1, 2, 3, 4]}
    )
    network, report = builders.assemble_network(
        tissues, {"eye": own, "gut": own, "skin": own}, [(1, 2, 0.5), (2, 5, 1)], center="ppi"
    )
    assert network.disease_networks == {
        "1": ("gut.ppi", "eye.co", "eye.ppi", "gut.co"),
        "2": ("eye.ppi", "eye.co"),
    }
    assert network.similarity.edges().to_numpy().tolist() == [["1", "2", 0.5]]
    assert left_out(report) == {
        "3": "no networks for the tissue ear",
        "4": "no tissue",
        "5": "no tissue",
        "skin": "a tissue of no disease",
    }


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("tissue_network", ([("A", "B")], {7157: 5}), "Use map_identifiers"),
        ("tissue_network", ([("A", "B")], {"A": "high"}), "only numbers"),
        ("coexpression_network", (pd.DataFrame(np.eye(3)),), "genes as its index"),
        ("coexpression_network", (pd.DataFrame(np.eye(3), [*"AAB"]),), "repeats the genes A"),
        ("map_identifiers", (pd.DataFrame({"gene": ["A"]}), {1: "A"}), "from the old"),
        ("map_identifiers", (pd.DataFrame({"x": ["A"]}), {1: "A"}), "Give columns="),
        ("profile_similarity", (pd.DataFrame(np.eye(3)),), "Select two"),
        ("assemble_network", ({1: "Eye"}, {"eye": {"ppi": []}}), "Spell them"),
        ("prune_edges", ([("A", "B", -0.9)],), "absolute values"),
    ],
)
def test_errors(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(builders, name)(*arguments)


def test_marks_for_no_translation_make_no_hub():
    table = pd.DataFrame({"gene": [1, 2, 3, 4]})
    mapped, report = builders.map_identifiers(table, {1: "A", 2: "-", 3: "NA", 4: "NA"})
    assert mapped["gene"].tolist() == ["A"]
    assert report.left_out["identifier"].tolist() == ["2", "3", "4"]
    assert builders.map_identifiers(table, {1: "A", 3: "NA"})[0]["gene"].tolist() == ["A", "NA"]

"""Networks and pairs: what is kept, and what is said about bad ones."""

import copy
import pickle

import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

from skcr import CRstarRanker, CRstarRankerCV, NetworkOfNetworks, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.model_selection import GeneKFold, held_out_ranks
from skcr.ranking import PrinceRanker

EDGES = [("TP53", 7157), (7157, "NA"), ("NA", "MARCH1")]
NETWORK = NetworkOfNetworks(
    [("a", "b")], {"ppi": EDGES, "other": [("X", "Y")]}, {"a": ["ppi"], "b": ["ppi", "other"]}
)


def test_network_is_an_immutable_value(small):
    network = small.network
    assert copy.deepcopy(network) is network
    assert pickle.loads(pickle.dumps(network)) == network != NETWORK
    before = CRstarRanker(network).fit(small.pairs).rank("D00")
    network.similarity.matrix.data[:] = 9
    network.networks["tissue0.ppi"].matrix.data[:] = 9
    network.disease_networks.clear()
    with pytest.raises(AttributeError):
        network.genes = []
    rebuilt = NetworkOfNetworks(network.similarity, network.networks, network.disease_networks)
    assert rebuilt == network
    assert_frame_equal(CRstarRanker(rebuilt).fit(small.pairs).rank("D00"), before)


def test_equal_networks_are_stored_once(small):
    edges = small.network.networks["tissue0.ppi"].edges()
    one, many = (
        NetworkOfNetworks(
            None, {n: edges.sample(frac=1) for n in range(k)}, {n: [n] for n in range(k)}
        )
        for k in (1, 20)
    )
    assert len(pickle.dumps(many)) < 1.2 * len(pickle.dumps(one))
    assert many.summary()["edges"].tolist() == [len(edges)] * 20


@pytest.mark.parametrize(
    ("similarity", "networks", "stars", "message"),
    [
        ([("a", "z")], {"n": EDGES}, {"a": ["n"]}, r"no networks \(z\)"),
        (None, {"n": EDGES}, {"a": ["N"]}, "'N', which is not among"),
        (None, {"n": EDGES}, {"a": []}, "List its center"),
        (None, {"n": EDGES}, {"a": ["n", "n"]}, "each once"),
        (None, {"n": EDGES}, {"a": {"n"}}, "center first"),
        (None, {"n": EDGES}, {1: ["n"], "1": ["n"]}, "equal as text"),
        (None, {"n": EDGES}, {}, "at least one entry"),
        (None, [EDGES], {"a": ["n"]}, "must be a dict"),
        (None, {"n": []}, {"a": ["n"]}, "no genes"),
        (None, {"n": [("A", "B", -0.9)]}, {"a": ["n"]}, "'n' has negative.*clip"),
    ],
)
def test_bad_networks(similarity, networks, stars, message):
    with pytest.raises(ValueError, match=message):
        NetworkOfNetworks(similarity, networks, stars)


def test_seeds_are_matched_as_text_and_the_rest_is_reported():
    genes = ["TP53", 7157, "7157.0", "NA", "1-Mar", "X"]
    pairs = [("a", gene) for gene in genes] + [("c", "TP53")]
    with pytest.warns(UserWarning, match="3 of 7 pairs.*1-Mar: a spreadsheet") as caught:
        ranker = CRstarRanker(NETWORK).fit(pairs)
    assert len(caught) == 1
    assert ranker.unmatched_pairs_.to_numpy().tolist() == [
        ["a", "1-Mar", "unknown gene"],
        ["a", "X", "gene not in the disease's networks"],
        ["c", "TP53", "unknown disease"],
    ]
    clean = CRstarRanker(NETWORK).fit([("a", "TP53"), ("a", "7157"), ("a", "NA")])
    assert ranker.predict([("b", 7157.0)]) == clean.predict([("b", "7157")])
    with pytest.warns(UserWarning, match="score 0"):
        assert ranker.predict([("a", "absent"), ("c", "NA")]).tolist() == [0, 0]


def test_rows_with_y_zero_are_neither_seeds_nor_scored(small):
    decoys = small.pairs.assign(gene="G000").drop_duplicates()
    X, y = pd.concat([decoys, small.pairs]), [0] * len(decoys) + [1] * len(small.pairs)
    marked, clean = (
        CRstarRanker(small.network).fit(X, y),
        CRstarRanker(small.network).fit(small.pairs),
    )
    assert_frame_equal(marked.rank("D01"), clean.rank("D01"))
    assert marked.score(X, y) == clean.score(small.pairs)
    folds = list(GeneKFold(3).split(X, y))
    tuned = [
        CRstarRankerCV(small.network, alphas=[1], cs=[0.8], cv=cv).fit(*data).cv_results_
        for cv, data in ((folds, (X, y)), (3, (small.pairs,)))
    ]
    assert tuned[0]["mean_test_score"].tolist() == tuned[1]["mean_test_score"].tolist()


PAIRS = [("a", "TP53"), ("b", "NA")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PAIRS, None, [1, -1]), r"not negative.*rows 1 \(b, NA\)"),
        ((PAIRS, None, [np.nan, 1]), "finite.*rows 0"),
        ((PAIRS, None, [0, 0]), "All weights are zero, in rows 0"),
        ((PAIRS, None, [1]), "one number per pair"),
        ((PAIRS, [0, 0]), "No row is a seed"),
        ((PAIRS, [1, -1]), "y is negative"),
        ((PAIRS, ["yes", "no"]), "must hold numbers"),
        (([("TP53", "a")],), "None of the 1 pairs.*disease first"),
        (([("a", None)],), "no identifier"),
        ((["TP53", "NA"],), r"rows of \(disease, gene\)"),
        (([],), "empty"),
        (("associations.tsv",), "read_associations"),
        ((pd.DataFrame({"x": ["a"], "y": ["NA"], "z": [1]}),), "Name two of them"),
    ],
)
def test_bad_pairs(arguments, message):
    with pytest.raises(ValueError, match=message):
        CRstarRanker(NETWORK).fit(*arguments)


@pytest.mark.parametrize(
    ("ranker", "name", "value"),
    [
        *((CRstarRanker, name, np.nan) for name in ("alpha", "beta", "c", "tol")),
        (CRstarRanker, "alpha", -1),
        (CRstarRanker, "c", 1),
        (CRstarRanker, "max_iter", 0),
        (CRstarRanker, "n_jobs", 0),
        (CRstarRanker, "solver", "exact"),
        (CRstarRanker, "candidates", "new"),
        (CRstarRanker, "network", "folder"),
        (CRstarRanker, "network_weights", {"ppi": 2}),
        (CRstarRanker, "network_weights", {"other": -2}),
        (WCRstarRanker, "gamma", 0),
        (PrinceRanker, "graph", "all"),
        (CRstarRankerCV, "alphas", []),
        (CRstarRankerCV, "cv", "five"),
    ],
)
def test_bad_parameters_are_named(ranker, name, value):
    with pytest.raises(ValueError, match=name):
        ranker(NETWORK).set_params(**{name: value}).fit(PAIRS)


def test_unknown_names_get_suggestions():
    with pytest.raises(NotFittedError):
        CRstarRanker(NETWORK).rank("a")
    with pytest.raises(ValueError, match=r"no gene 'tp53'\. The closest are TP53"):
        CRstarRanker(NETWORK).fit(PAIRS).explain("a", "tp53")


def test_inputs_are_not_modified(small):
    pairs, weights = small.pairs.assign(weight=2.0), np.arange(len(small.pairs), dtype=float)
    weights.flags.writeable, before = False, pairs.copy()
    ranker = CRstarRanker(small.network).fit(pairs, sample_weight=weights)
    held_out_ranks(ranker, pairs, cv=2)
    assert_frame_equal(pairs, before)


def test_a_name_leads_to_its_identifier():
    info = pd.DataFrame(
        {"id": ["D1", "D2", "D3"], "name": ["Alzheimer disease", None, "Alzheimer"]}
    )
    stars = {"D1": ["ppi"], "D2": ["ppi"]}
    network = NetworkOfNetworks(None, {"ppi": [("A", "B")]}, stars, disease_info=info)
    with pytest.raises(ValueError, match=r"closest are D1 \(Alzheimer disease\)\.$"):
        CRstarRanker(network).fit([("D1", "A")]).rank("alzheimer")


def test_a_solve_that_cannot_fit_is_refused(monkeypatch):
    data = make_disease_genes(2000, 3000, 1, mean_degree=2, random_state=0)
    ranker = CRstarRanker(data.network).fit(data.pairs)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Free", (), {"available": 1e8}))
    with pytest.raises(MemoryError, match=r"needs about 0\.2 GB"):
        ranker.rank("D0000")


def test_generator_is_seeded_and_has_modules_and_hubs():
    one, two = (make_disease_genes(n_genes=2000, random_state=3) for _ in range(2))
    assert one.network == two.network
    assert_frame_equal(one.pairs, two.pairs)
    graph, module = one.network.networks["tissue0.ppi"], one.modules.set_index("gene")["module"]
    edges, degree = graph.edges("gene"), np.diff(graph.matrix.indptr)
    assert 0.35 < (edges["gene_a"].map(module) == edges["gene_b"].map(module)).mean() < 0.6
    assert degree.max() > 5 * np.median(degree)
    assert len(one.pairs.merge(one.modules).merge(one.disease_modules)) > 0.7 * len(one.pairs)

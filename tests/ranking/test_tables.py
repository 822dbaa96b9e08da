"""Shortlists, explanations and null scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skcr import CRstarRanker, NetworkOfNetworks, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.ranking import PrinceRanker, PropagationRanker

from .oracle import World, minimise, random_world

pytestmark = pytest.mark.filterwarnings("ignore:.*pairs are not in the network:UserWarning")


def test_shortlist(small):
    ranker = CRstarRanker(small.network).fit(small.pairs)
    own = small.pairs.query("disease == 'D03'")["gene"]
    table = ranker.rank("D03", top=None)
    assert set(table["gene"]) == set(small.network.genes) - set(own)
    assert_allclose(table["score"], ranker.predict(table[["gene"]].assign(disease="D03")))
    assert table["rank"].tolist() == table["score"].rank(method="min", ascending=False).tolist()
    assert_frame_equal(ranker.rank("D03", top=5), table.head(5))
    known_for = small.pairs.groupby("gene")["disease"].agg("; ".join)
    assert table["known_for"].tolist() == table["gene"].map(known_for).fillna("").tolist()

    novel = ranker.rank("D03", top=None, candidates="novel")
    assert novel["gene"].tolist() == table.query("known_for == ''")["gene"].tolist()
    with pytest.warns(UserWarning, match="1 of 3 candidates.*absent"):
        listed = ranker.rank("D03", candidates=[table["gene"][9], "absent", table["gene"][2]])
    assert listed["gene"].tolist() == table["gene"][[2, 9]].tolist()
    assert listed["rank"].tolist() == [1, 2]


def test_shortlist_shows_gene_info_and_says_when_nothing_is_known():
    info = pd.DataFrame({"entrez": [2.0, 1.0], "symbol": ["B", "A"]})
    network = NetworkOfNetworks(None, {"n": [(1, 2), (2, 3)]}, {"d": "n", "e": "n"}, gene_info=info)
    ranker = CRstarRanker(network).fit([("d", 1)])
    assert ranker.rank("d")[["gene", "symbol"]].iloc[0].tolist() == ["2", "B"]
    with pytest.warns(UserWarning, match="No known gene reaches"):
        assert ranker.rank("e")["rank"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_each_contribution_is_what_that_seed_alone_gives(seed):
    world = random_world(seed)
    ranker = CRstarRanker(world.network(), tol=1e-11).fit(world.pairs)
    disease = "d0"
    gene = ranker.rank(disease, top=1)["gene"][0]
    parts, key = ranker.explain(disease, gene), (disease, world.stars[disease][0], gene)
    assert parts["contribution"].is_monotonic_decreasing
    for (source, seed_gene), rows in parts.groupby(["disease", "gene"]):
        alone = minimise(world, [(source, seed_gene)])[key]
        own = [g for d, g in world.pairs if d == source]
        sharing = [len(set(own) & set(world.genes(name))) for name in rows["network"]]
        assert rows["contribution"] @ sharing == pytest.approx(alone, rel=1e-6)


@pytest.mark.parametrize("ranker", [CRstarRanker, WCRstarRanker, PropagationRanker, PrinceRanker])
def test_contributions_sum_to_the_score(ranker, small):
    fitted = ranker(small.network).fit(small.pairs)
    _, top = next(fitted.rank("D02", candidates="novel").iterrows())
    parts = fitted.explain("D02", top["gene"])
    assert list(parts) == ["disease", "gene", "network", "contribution"]
    assert parts["contribution"].sum() == pytest.approx(top["score"], rel=1e-12)
    assert len(parts.merge(small.pairs)) == len(parts)


def test_a_gene_outside_the_center_has_no_parts():
    world = World([], {"a": [("A", "B")], "b": [("A", "C")]}, {"d": ["a", "b"]}, [("d", "A")])
    assert CRstarRanker(world.network()).fit(world.pairs).explain("d", "C").empty


def test_null_on_a_ring_is_the_mean_over_all_other_seeds():
    ring = [(f"g{i}", f"g{(i + 1) % 12}") for i in range(12)]
    network = NetworkOfNetworks(None, {"ring": ring}, {"d": ["ring"]})
    table = CRstarRanker(network).fit([("d", "g0")]).significance("d", 4000, random_state=0)
    assert table["rank"].tolist() == [1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11]
    # By symmetry, a gene's scores under the other seeds are the other genes' scores under this one.
    assert_allclose(table["null_mean"], table["score"].mean(), rtol=0.08)
    assert_allclose(table["null_sd"], table["score"].std(ddof=0), rtol=0.08)
    assert_allclose(table["p_value"], np.minimum(table["rank"] + 1, 11) / 11, atol=0.03)
    assert_allclose(table["z"], (table["score"] - table["null_mean"]) / table["null_sd"], atol=0.02)


def test_p_values_are_calibrated_and_find_the_module():
    data = make_disease_genes(12, 500, 1, genes_per_disease=6, noise=0, random_state=0)
    ranker = CRstarRanker(data.network).fit(data.pairs)
    table = ranker.significance("D00", 500, candidates="novel", random_state=0).merge(data.modules)
    inside = table["module"] == data.disease_modules["module"][0]
    assert table["p_value"][inside & (table["score"] > 0)].median() < 0.02
    assert (table["fdr"] >= table["p_value"] - 1e-12).all()

    rng, center = np.random.default_rng(0), data.network.networks["tissue0.ppi"].nodes
    rates = []
    for draw in range(6):
        ranker.fit(data.pairs.assign(gene=rng.choice(center, len(data.pairs))))
        table = ranker.significance("D00", 99, candidates=center, random_state=draw)
        rates.append((table["p_value"] <= 0.1).mean())
    assert 0.05 < np.mean(rates) < 0.15


def test_draws_do_not_depend_on_threads(small):
    rankers = (CRstarRanker(small.network, n_jobs=n).fit(small.pairs) for n in (1, 2))
    assert_frame_equal(*(ranker.significance("D00", 600, random_state=1) for ranker in rankers))

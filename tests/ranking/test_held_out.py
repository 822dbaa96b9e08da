"""The evaluation protocol, and the reduced solve against the full one."""

import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcr import CRstarRanker, CRstarRankerCV, NetworkOfNetworks, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.metrics import rank_metric
from skcr.model_selection import (
    GeneKFold,
    LeaveOneDiseaseOut,
    LeaveOneGeneOut,
    compare_rankers,
    held_out_ranks,
)
from skcr.ranking import DegreeRanker, PrinceRanker, models, placing, refinement, solver
from skcr.ranking.reduction import Basis
from skcr.ranking.solver import Solver

from .oracle import center_scores, random_world

pytestmark = pytest.mark.filterwarnings("ignore:.*not in the network:UserWarning")


@pytest.fixture
def full_solves(monkeypatch):
    """Collect the solves of all diseases, whether alone or side by side."""
    calls, scores, solve_jobs = [], models.Propagation.scores, placing.solve_jobs

    def alone(model, known, **options):
        calls.append(known)
        return scores(model, known, **options)

    def side_by_side(jobs, *settings):
        calls.extend(job for job in jobs if job.system.coupling.nnz)
        return solve_jobs(jobs, *settings)

    monkeypatch.setattr(models.Propagation, "scores", alone)
    monkeypatch.setattr(placing, "solve_jobs", side_by_side)
    return calls


@pytest.mark.parametrize("candidates", ["all", "novel", ["g1", "g2", "g3", "g5", "g8"]])
@pytest.mark.parametrize("seed", range(3))
def test_ranks_follow_the_protocol(seed, candidates):
    world = random_world(seed)
    ranks = held_out_ranks(
        CRstarRanker(world.network(), tol=1e-12), world.pairs, candidates=candidates
    )
    assert list(ranks) == ["disease", "gene", "score", "rank", "n_ties", "n_candidates"]
    for (disease, gene), row in zip(world.pairs, ranks.itertuples(), strict=True):
        table = world.grid().assign(
            score=center_scores(world, [p for p in world.pairs if p[1] != gene])
        )
        scores = table[table["disease"] == disease].set_index("gene")["score"].round(13)
        barred = [g for d, g in world.pairs if d == disease or candidates == "novel"]
        rivals = scores.drop(barred)
        if isinstance(candidates, list):
            rivals = rivals[rivals.index.isin(candidates)]
        assert (row.disease, row.gene) == (disease, gene)
        assert row.score == pytest.approx(scores[gene], abs=1e-12)
        assert row.rank == 1 + (rivals > scores[gene]).sum()
        assert row.n_ties == (rivals == scores[gene]).sum()
        assert row.n_candidates == len(rivals) + 1


@pytest.mark.parametrize("size", [5, 40])
def test_twins_tie_whatever_their_names(size):
    clique = [(f"c{i}", f"c{j}") for i in range(size) for j in range(i)]
    edges = [*clique, *((f"c{i}", "hub") for i in range(size)), ("hub", "seed"), ("seed", "leaf")]
    network = NetworkOfNetworks(None, {"ppi": edges}, {"d": ["ppi"]})
    ranker = CRstarRanker(network).fit([("d", "seed")])
    for gene in "c0", f"c{size - 1}":
        assert ranker.rank_pairs([("d", gene)]).loc[0, ["rank", "n_ties"]].tolist() == [3, size - 1]
    assert ranker.rank("d", top=None)["rank"].tolist() == [1, 2] + [3] * size


def test_pairs_that_the_network_lacks_are_misses(small):
    extra = pd.DataFrame({"disease": ["D00", "nowhere"], "gene": ["absent", "G001"]})
    pairs, ranker = pd.concat([small.pairs, extra]), CRstarRanker(small.network)
    ranks = held_out_ranks(ranker, pairs)
    assert (ranks["rank"] == ranks["n_candidates"] + 1).tolist()[-3:] == [False, True, True]
    scores = cross_val_score(ranker, pairs, cv=LeaveOneGeneOut(), error_score="raise")
    assert_allclose(scores, rank_metric(ranks))
    assert scores[-2:].tolist() == [0, 0]


@pytest.mark.parametrize("ranker", [CRstarRanker, WCRstarRanker, PrinceRanker])
def test_the_hidden_gene_never_influences_its_fold(ranker, medium, always_reduce):
    pairs = medium.pairs if ranker is CRstarRanker else medium.pairs.iloc[::12]
    disease, gene = pairs.iloc[3]
    everywhere = pd.DataFrame(
        {"disease": medium.network.diseases[:8].difference([disease]), "gene": gene}
    )
    plain, planted = (
        held_out_ranks(ranker(medium.network), table).iloc[3]
        for table in (pairs, pd.concat([pairs, everywhere]))
    )
    assert planted["score"] == pytest.approx(plain["score"], rel=1e-5)
    assert planted["rank"] == plain["rank"]


@pytest.mark.parametrize(
    ("shape", "params", "reduces"),
    [
        ({}, {}, True),
        ({}, {"alpha": 3, "beta": 5, "c": 0.3}, True),
        ({}, {"alpha": 0, "beta": 0.01, "c": 0.98}, True),
        ({"n_tissues": 1, "mean_degree": 2.5}, {"c": 0.05}, True),
        ({"n_tissues": 4, "tissue_mixing": 1}, {"auxiliary_genes": True}, False),
        ({"n_diseases": 40, "n_tissues": 40}, {}, False),
    ],
)
def test_reduced_ranks_are_within_a_place(shape, params, reduces, always_reduce, full_solves):
    shape = {"n_diseases": 200, "n_genes": 400, "n_tissues": 2, "n_auxiliary": 1} | shape
    data = make_disease_genes(**shape, genes_per_disease=2, random_state=2)
    ranker = CRstarRanker(data.network, **params)
    rows = np.arange(0, len(data.pairs), len(data.pairs) // 15)
    folds = [
        fold for number, fold in enumerate(LeaveOneGeneOut().split(data.pairs)) if number in rows
    ]

    def one_by_one(ranker):
        tables = (ranker.fit(data.pairs.iloc[a]).rank_pairs(data.pairs.iloc[b]) for a, b in folds)
        return pd.concat(tables, ignore_index=True)

    batched = held_out_ranks(ranker, data.pairs).iloc[rows]
    if reduces:
        assert len(full_solves) < len(data.pairs) / 4
    plain, aucs = one_by_one(ranker), cross_val_score(ranker, data.pairs, cv=folds)
    exact = one_by_one(ranker.set_params(tol=1e-9))
    for found in batched, plain:
        errors = np.abs(found["rank"].to_numpy() - exact["rank"])
        assert (errors <= np.maximum(1, 0.005 * exact["rank"])).all()
    assert abs(aucs.mean() - rank_metric(exact).mean()) < 0.002


def test_genes_that_only_distant_diseases_reach_are_ranked(always_reduce):
    data = make_disease_genes(150, 300, 1, n_auxiliary=0, genes_per_disease=1, random_state=0)
    diseases, stars = data.network.diseases, data.network.disease_networks
    network = NetworkOfNetworks(list(pairwise(diseases)), data.network.networks, stars)
    pairs = data.pairs.iloc[::25]  # each is 25 steps along the chain from the nearest seed
    found, exact = (held_out_ranks(CRstarRanker(network, tol=tol), pairs) for tol in (None, 1e-9))
    assert exact["score"].between(1e-30, 1e-8).all()
    assert (found["rank"] - exact["rank"]).abs().max() <= 1


@pytest.mark.parametrize("cv", [None, 3])
def test_uncoupled_diseases_are_solved_apart(cv, small, always_reduce, full_solves):
    pairs = pd.concat([small.pairs, pd.DataFrame({"disease": ["nowhere"], "gene": "G001"})])
    found = held_out_ranks(PrinceRanker(small.network, tol=1e-6), pairs, cv=cv)
    assert not full_solves
    exact = held_out_ranks(PrinceRanker(small.network, tol=1e-7), pairs, cv=cv)
    assert_allclose(found["score"], exact["score"], rtol=2e-5)
    assert_allclose(found["rank"], exact["rank"], atol=1)


@pytest.mark.parametrize(("chain", "beta"), [(False, 0.5), (True, 0.5), (False, 1000)])
def test_full_solves_build_on_their_block(
    chain, beta, medium, always_reduce, full_solves, monkeypatch
):
    monkeypatch.setattr(refinement, "_LEAST_SAVING", np.inf)
    network = medium.network
    if chain:
        similarity = list(pairwise(network.diseases))
        network = NetworkOfNetworks(similarity, network.networks, network.disease_networks)
    found = held_out_ranks(CRstarRanker(network, beta=beta), medium.pairs)
    assert sum(bool(getattr(call, "added", None)) for call in full_solves) > 100
    exact = held_out_ranks(CRstarRanker(network, beta=beta, tol=1e-8), medium.pairs)
    assert_allclose(found["score"], exact["score"], rtol=1e-3)
    assert_allclose(found["rank"], exact["rank"], atol=1)


def test_folds_side_by_side_stop_on_their_own(small):
    ranker = CRstarRanker(small.network, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        held_out_ranks(ranker, small.pairs)
    ranker.set_params(max_iter=100, tol=1e-2)
    together = held_out_ranks(ranker, small.pairs)
    alone = held_out_ranks(make_pipeline(ranker), small.pairs)
    assert_allclose(together["score"], alone["score"], rtol=1e-5)


def test_folds_that_cannot_fit_together_go_one_by_one(small, monkeypatch):
    expected = held_out_ranks(CRstarRanker(small.network), small.pairs)

    def refuse(n_bytes, *_):
        if n_bytes > 200_000:
            raise MemoryError

    monkeypatch.setattr(solver, "require_memory", refuse)
    assert_frame_equal(held_out_ranks(CRstarRanker(small.network), small.pairs), expected)


def test_a_complete_basis_is_exact():
    world = random_world(4, n_diseases=12)
    ranker = CRstarRanker(world.network(), tol=1e-12).fit(world.pairs)
    system = ranker._model.system()
    seeds, _ = ranker._model.seeds(system, ranker._known)
    expected = center_scores(world).reshape(12, -1)
    for disease in range(12):
        reduced, basis = Basis(system, disease).reduce(12)
        assert_allclose((basis.T @ basis).toarray(), np.eye(basis.shape[1]), atol=1e-12)
        found = Solver(reduced).solve(seeds.mixed(basis), 1e-12, 200).column(system.topology, 0)
        assert_allclose(found, expected[disease], atol=1e-7)


def test_the_full_solver_can_be_asked_for(medium, always_reduce, full_solves):
    pairs = medium.pairs.iloc[:20]
    held_out_ranks(CRstarRanker(medium.network, solver="full"), pairs)
    assert len(full_solves) == pairs["gene"].nunique()


def test_results_do_not_depend_on_history_or_workers(medium, always_reduce):
    ranker = CRstarRanker(medium.network).fit(medium.pairs.iloc[1:])
    before = ranker.rank_pairs(medium.pairs.iloc[:1])
    assert ranker.n_iter_ == 0
    ranker.rank("D000")
    assert ranker.n_iter_ > 0
    assert_frame_equal(ranker.rank_pairs(medium.pairs.iloc[:1]), before, check_exact=True)
    one, two = (held_out_ranks(ranker, medium.pairs.iloc[:40], n_jobs=n) for n in (1, 2))
    assert_frame_equal(one, two, check_exact=True)


pair_lists = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 12)), min_size=8, max_size=40
).filter(lambda pairs: len({gene for _, gene in pairs}) >= 3)


@given(pair_lists)
def test_splitters_test_each_pair_once_and_hide_its_gene(pairs):
    genes = np.array(pairs)[:, 1]
    shuffled = GeneKFold(3, shuffle=True, random_state=0)
    for cv in LeaveOneGeneOut(), LeaveOneDiseaseOut(), GeneKFold(3), shuffled:
        folds = list(cv.split(pairs))
        assert len(folds) == cv.get_n_splits(pairs)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(pairs)))
        for train, test in folds:
            assert len(test)
            assert_array_equal(train, np.flatnonzero(~np.isin(genes, genes[test])))


def test_splitters_compare_genes_as_text_and_never_test_negatives():
    pairs = [("a", 7157), ("b", "7157"), ("c", 7157.0), ("a", "NA"), ("b", "X")]
    folds = list(LeaveOneGeneOut().split(pairs, [1, 1, 1, 1, 0]))
    assert [train.tolist() for train, _ in folds] == [[3, 4]] * 3 + [[0, 1, 2, 4]]


def test_gene_folds_are_even(medium):
    sizes = [len(test) for _, test in GeneKFold(5).split(medium.pairs)]
    assert max(sizes) - min(sizes) <= 4


def test_no_splitter_gives_the_answer_away(small):
    ranker, pairs = CRstarRanker(small.network), small.pairs
    assert pairs["gene"].duplicated().any()
    ranks = held_out_ranks(ranker, pairs)
    assert_frame_equal(held_out_ranks(ranker, pairs, cv=LeaveOneOut()), ranks)
    assert_frame_equal(held_out_ranks(ranker, pairs, cv=LeaveOneGroupOut()), ranks)
    assert_allclose(cross_val_score(ranker, pairs, cv=LeaveOneOut()), rank_metric(ranks))
    assert ranker.fit(pairs).score(pairs) > 0.95  # pairs that were fitted stay seeds


def test_a_pair_of_weight_zero_does_not_void_a_search(small):
    search = GridSearchCV(CRstarRanker(small.network), {"c": [0, 0.85]}, cv=LeaveOneGeneOut())
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        search.fit(small.pairs, sample_weight=np.arange(len(small.pairs)) % 5)
    assert search.best_params_ == {"c": 0.85}


def test_folds_and_steps_that_lose_pairs_are_refused(small):
    ranker = CRstarRanker(small.network)
    with pytest.raises(ValueError, match="exactly once"):
        held_out_ranks(ranker, small.pairs, cv=ShuffleSplit(2, test_size=0.3, random_state=0))
    for step in (lambda pairs: pairs.sort_values("gene")), (lambda pairs: pairs.iloc[1:]):
        with pytest.raises(ValueError, match="drops or reorders"):
            held_out_ranks(make_pipeline(FunctionTransformer(step), ranker), small.pairs, cv=2)


@pytest.mark.parametrize("cv", [GeneKFold(3), LeaveOneGeneOut()])
def test_tuning_equals_grid_search(cv, small):
    axes = {"alpha": [0, 1], "beta": [0.1, 2], "c": [0.8]}
    search = GridSearchCV(CRstarRanker(small.network), axes, cv=cv).fit(small.pairs)
    tuned = CRstarRankerCV(small.network, cv=cv, **{f"{k}s": v for k, v in axes.items()})
    tuned.fit(small.pairs)
    assert tuned.cv_results_["params"] == search.cv_results_["params"]
    for key in "mean_test_score", "std_test_score", "rank_test_score", "split1_test_score":
        assert_allclose(tuned.cv_results_[key], search.cv_results_[key])
    assert tuned.best_params_ == search.best_params_
    assert_array_equal(tuned.predict(small.pairs), search.predict(small.pairs))

    outer = GeneKFold(2)
    nested = [held_out_ranks(model, small.pairs, cv=outer) for model in (tuned, search)]
    assert_frame_equal(*nested)


def test_held_out_performance_discounts_a_shuffled_network():
    data = make_disease_genes(
        80, 500, 1, n_auxiliary=1, genes_per_disease=4, noise=0, random_state=0
    )
    networks = dict(data.network.networks)
    real = networks["tissue0.auxiliary1"]
    networks["shuffled"] = real.matrix, np.random.default_rng(0).permutation(real.nodes)
    stars = {
        disease: [*star, "shuffled"] for disease, star in data.network.disease_networks.items()
    }
    network = NetworkOfNetworks(data.network.similarity, networks, stars)
    ranker = CRstarRankerCV(network, alphas=[2], betas=[0.3], cs=[0.85], tune_networks=True)
    weights = ranker.fit(data.pairs).best_params_["network_weights"]
    assert weights["shuffled"] < 1
    assert weights["shuffled"] < weights["tissue0.auxiliary1"]


def test_comparison_is_paired(small):
    ranker = CRstarRanker(small.network)
    rankers = {
        "plain": ranker,
        "piped": make_pipeline(ranker),
        "degree": DegreeRanker(small.network),
    }
    cv = GeneKFold(3, shuffle=True)  # draws other folds each time it is asked
    result = compare_rankers(
        rankers, small.pairs, cv=cv, candidates="novel", metrics=["auc50", "mrr"]
    )
    assert_frame_equal(result.ranks["plain"], result.ranks["piped"])
    rows = result.summary.set_index(["ranker", "metric"])
    assert not rows.loc["piped"].filter(like="difference").any(axis=None)
    assert rows.loc[("degree", "auc50"), "difference_high"] < 0

    # Against the normal interval of a ratio estimate with genes as clusters.
    table = result.ranks["plain"].assign(auc=rank_metric(result.ranks["plain"]))
    error = np.linalg.norm((table["auc"] - table["auc"].mean()).groupby(table["gene"]).sum()) / len(
        table
    )
    value, low, high = rows.loc[("plain", "auc50"), ["value", "low", "high"]]
    assert value == pytest.approx(table["auc"].mean())
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_comparison_refuses_different_candidates(small, medium):
    rankers = {
        "a": DegreeRanker(small.network),
        "b": DegreeRanker(make_disease_genes(12, 200).network),
    }
    with pytest.raises(ValueError, match="different candidates"):
        compare_rankers(rankers, small.pairs, cv=2)

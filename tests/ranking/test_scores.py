"""Scores against the dense minimiser and the authors' programs."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from skcr import CRstarRanker, NetworkOfNetworks, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.io import read_associations, read_network
from skcr.metrics import summarize_ranks
from skcr.model_selection import held_out_ranks
from skcr.ranking import DegreeRanker, PrinceRanker, PropagationRanker, solver

from .oracle import World, alternate, center_scores, random_world

pytestmark = pytest.mark.filterwarnings("ignore:.*not in the network:UserWarning")
seeds = st.integers(0, 10_000)


def scores(world, ranker=CRstarRanker, pairs=None, sample_weight=None, **params):
    fitted = ranker(world.network(), **params).fit(pairs or world.pairs, None, sample_weight)
    return fitted.predict(world.grid())


@given(
    seeds,
    st.integers(1, 40),
    st.sampled_from([0, 0.3, 5]),
    st.sampled_from([0, 0.5, 10]),
    st.sampled_from([0, 0.2, 0.85, 0.99]),
)
def test_scores_minimise_the_objective(seed, n_diseases, alpha, beta, c):
    world, params = random_world(seed, n_diseases, 10), {"alpha": alpha, "beta": beta, "c": c}
    expected = center_scores(world, **params)
    assert_allclose(scores(world, tol=1e-12, **params), expected, rtol=1e-8, atol=1e-15)
    assert_allclose(scores(world, **params), expected, rtol=5e-3, atol=1e-15)


@pytest.mark.parametrize("params", [{"c": 0.999}, {"beta": 100}, {"alpha": 1000}, {"c": 1e-4}, {}])
def test_extreme_values_give_right_answers(params):
    world = random_world(3, 8, 20, spread=6)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        found = scores(world, **params)
    assert_allclose(found, center_scores(world, **params), rtol=5e-3, atol=1e-14)


@pytest.mark.parametrize("params", [{"beta": 100, "c": 0.999}, {"beta": 1e4}, {"c": 0.999}])
def test_extreme_values_tighten_the_tolerance_of_large_networks(params, always_reduce):
    data = make_disease_genes(100, 800, 1, mean_degree=3, genes_per_disease=2, random_state=11)
    pairs, grid = data.pairs[::10], [(d, g) for d in ("D00", "D50") for g in data.network.genes]
    found, exact = (
        CRstarRanker(data.network, tol=tol, **params).fit(pairs).predict(grid)
        for tol in (None, 1e-12)
    )
    leading = exact > np.quantile(exact, 0.7)
    assert_allclose(found[leading], exact[leading], rtol=1e-3)


def test_a_warm_start_solves_for_what_is_left(small):
    ranker = CRstarRanker(small.network, tol=1e-9).fit(small.pairs)
    system = ranker._model.system()
    seeds, _ = ranker._model.seeds(system, ranker._known)
    half = solver.Solver(system)
    half.solve(seeds._replace(values=seeds.values / 2), 1e-13, 100, all_slots=True)
    # The other half is left, so every step is that of a cold start, at half the size.
    warm = solver.Solver(system).solve(seeds, 1e-13, 3, resume=half)
    cold, exact = (solver.Solver(system).solve(seeds, 1e-13, n, all_slots=True) for n in (3, 100))
    assert_allclose(warm.x, (exact.x + cold.x) / 2, atol=1e-11)


def test_scores_too_small_for_float32_keep_their_order():
    chain = [(f"g{i:02}", f"g{i + 1:02}") for i in range(40)]
    network = NetworkOfNetworks(None, {"chain": chain}, {"d": ["chain"]})
    table = CRstarRanker(network, c=0.05).fit([("d", "g00")]).rank("d", top=None)
    assert table["gene"].is_monotonic_increasing
    assert table["rank"].tolist() == list(range(1, 41))
    assert 0 < table["score"].min() < 1e-50


@given(seeds)
def test_seed_weights(seed):
    world = random_world(seed)
    weights = np.random.default_rng(seed).uniform(0.1, 5, len(world.pairs)).tolist()
    expected = center_scores(world, seed_weights=weights)
    assert_allclose(scores(world, sample_weight=weights, tol=1e-10), expected, atol=1e-10)
    table = pd.DataFrame(world.pairs, columns=["Disease", "Gene"]).assign(weight=weights)
    ranker = CRstarRanker(world.network(), tol=1e-10).fit(table[["weight", "Gene", "Disease"]])
    assert_allclose(ranker.predict(world.grid()), expected, atol=1e-10)


@given(seeds)
def test_order_and_repeats_do_not_matter(seed):
    world = random_world(seed)
    other = World(
        [(b, a, w) for a, b, w in world.similarity[::-1]],
        {name: edges[::-1] + edges for name, edges in reversed(world.networks.items())},
        {disease: [star[0], *star[:0:-1]] for disease, star in reversed(world.stars.items())},
        world.pairs[::-1] + world.pairs[:1],
    )
    assert other.network() == world.network()
    assert_array_equal(scores(other), scores(world))


def test_zero_strengths_equal_the_smaller_models():
    world = random_world(5)
    centers = world._replace(stars={disease: star[:1] for disease, star in world.stars.items()})
    assert_allclose(scores(world, alpha=0), scores(centers), rtol=1e-3)
    assert_allclose(scores(world, beta=0), scores(world._replace(similarity=[])), rtol=1e-3)


def test_empty_and_disjoint_auxiliary_networks_and_unreached_genes():
    networks = {
        "ppi": [("A", "B", 10), ("A", "C", 0.1), ("X", "Y", 1)],
        "far": [("P", "Q", 1)],
        "no": [],
    }
    stars = {"d": ["ppi", "far", "no"], "lonely": ["ppi"], "bare": ["no", "ppi"]}
    world = World([("d", "bare", 1)], networks, stars, [("d", "A")])
    found = world.grid().assign(score=scores(world)).set_index(["disease", "gene"])["score"]
    assert_allclose(found, center_scores(world), rtol=1e-3)
    assert found["d", "B"] > found["d", "C"] > found["d", "X"] == 0
    assert not found["lonely"].any()


def test_network_weights_scale_alpha():
    world = random_world(11)
    name = next(star[1] for star in world.stars.values() if len(star) > 1)
    alpha = {(d, n): 2.0 if n == name else 0.5 for d, star in world.stars.items() for n in star[1:]}
    found = scores(world, alpha=0.5, network_weights={name: 4}, tol=1e-10)
    assert_allclose(found, center_scores(world, alpha=alpha), atol=1e-10)


@given(seeds)
def test_auxiliary_genes_join_the_center_as_isolated_nodes(seed):
    world = random_world(seed)
    networks, stars = dict(world.networks), {}
    for disease, star in world.stars.items():
        loops = [(gene, gene, 1) for name in star for gene in world.genes(name)]
        networks[disease], stars[disease] = world.networks[star[0]] + loops, [disease, *star[1:]]
    expected = center_scores(world._replace(networks=networks, stars=stars))
    assert_allclose(scores(world, auxiliary_genes=True, tol=1e-10), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gamma", [0.005, 0.05])
def test_learned_weights_are_those_of_plain_alternation(seed, gamma):
    world = random_world(seed, 4, 10)
    expected = alternate(world, gamma)
    ranker = WCRstarRanker(world.network(), gamma=gamma, tol=1e-10).fit(world.pairs)
    found = ranker.weights_.set_index(["disease", "network"])["weight"].to_dict()
    assert found == pytest.approx(expected, abs=1e-6)
    assert_allclose(ranker.predict(world.grid()), center_scores(world, alpha=expected), atol=1e-6)


def test_default_weights_are_near_the_tight_ones(small):
    default, tight = (
        WCRstarRanker(small.network, tol=tol).fit(small.pairs).weights_ for tol in (1e-4, 1e-10)
    )
    assert tight["weight"].std() > 0.05
    assert_allclose(default["weight"], tight["weight"], atol=5e-3)


def merged(world, names):
    edges = {}
    for name in names:
        top = max([w for a, b, w in world.networks[name] if a != b], default=1)
        for a, b, weight in world.networks[name]:
            edges[a, b] = max(edges.get((a, b), 0), weight / top)
    return [(*ends, weight) for ends, weight in edges.items()]


@pytest.mark.parametrize("graph", ["center", "tissue", "union"])
@pytest.mark.parametrize("seed", range(3))
def test_baselines(graph, seed):
    world = random_world(seed)
    used = {name for star in world.stars.values() for name in star}
    own = {
        d: world.networks[star[0]]
        if graph == "center"
        else merged(world, used if graph == "union" else star)
        for d, star in world.stars.items()
    }
    flat = World([], world.networks | own, {disease: [disease] for disease in own}, world.pairs)
    degree = [
        sum(w for a, b, w in own[d] if a != b and g in (a, b)) for d, g in world.grid().values
    ]
    assert_allclose(scores(world, DegreeRanker, graph=graph), degree)
    found = scores(world, PropagationRanker, graph=graph, c=0.7, tol=1e-10)
    assert_allclose(found, center_scores(flat, c=0.7), atol=1e-10)

    borrowed, top = dict.fromkeys(world.pairs, 1.0), max(w for *_, w in world.similarity)
    for a, b, weight in world.similarity:
        for disease, gene in world.pairs:
            if disease in (a, b):
                pair = a if disease == b else b, gene
                borrowed[pair] = borrowed.get(pair, 0) + 0.4 * weight / top
    expected = center_scores(flat, list(borrowed), seed_weights=list(borrowed.values()))
    found = scores(world, PrinceRanker, graph=graph, similar_weight=0.4, tol=1e-10)
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("ranker", [CRstarRanker, WCRstarRanker])
def test_threads_do_not_change_a_bit(ranker, monkeypatch):
    monkeypatch.setattr(solver, "_WORK_PER_THREAD", 10_000)
    data = make_disease_genes(50, 200, random_state=0)
    one, two = (ranker(data.network, n_jobs=n).fit(data.pairs).predict(data.pairs) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("ranker", [CRstarRanker, WCRstarRanker, PropagationRanker])
def test_too_few_iterations_warn(ranker, small):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ranker(small.network, max_iter=1).fit(small.pairs)


@pytest.mark.parametrize(
    ("method", "ranker", "params", "limit", "aucs"),
    [
        ("CR", CRstarRanker, {"alpha": 0}, 1e-9, [0.57267, 0.75267]),
        ("CRstar", CRstarRanker, {}, 1e-9, [0.60800, 0.79100]),
        ("WCRstar", WCRstarRanker, {"gamma": 0.05}, 1e-6, [0.61667, 0.79800]),
    ],
)
def test_the_authors_outputs(shared, method, ranker, params, limit, aucs):
    folder, text = shared / "reference/ranking", dict.fromkeys(["disease", "held_out", "gene"], str)
    network, pairs = read_network(folder), read_associations(folder / "associations.tsv")
    expected = pd.read_table(folder / "expected_scores.tsv.gz", dtype=text)
    weights = pd.read_table(folder / "expected_weights.tsv", dtype=text)
    for gene, rows in expected[expected["method"] == method].groupby("held_out"):
        fitted = ranker(network, tol=1e-12, **params).fit(pairs[pairs["gene"] != gene])
        assert_allclose(fitted.predict(rows[["disease", "gene"]]), rows["score"], 0, limit)
        if method == "WCRstar":
            both = weights[weights["held_out"] == gene].merge(
                fitted.weights_, "left", ["disease", "network"]
            )
            assert_allclose(both["weight_x"], both["weight_y"], 0, limit)
    summary = summarize_ranks(held_out_ranks(ranker(network, **params), pairs))
    assert_allclose(summary[["auc50", "auc100"]], aucs, atol=6e-6)


def test_defaults_on_real_data_are_within_a_thousandth(shared):
    folder = shared / "data/rare_diseases"
    network, pairs = read_network(folder), read_associations(folder / "associations.tsv")
    found, exact = (
        CRstarRanker(network, tol=tol, n_jobs=2).fit(pairs)._scores() for tol in (1e-4, 1e-7)
    )
    for disease in range(len(network.diseases)):
        top = np.argpartition(-exact.of(disease), 1000)[:1000]
        assert_allclose(found.of(disease)[top], exact.of(disease)[top], rtol=1e-3)

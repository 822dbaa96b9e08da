"""How well the rankers find held-out genes in the real data."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import N_JOBS
from benchmarks.ranking import FOLDER, usual
from skcr import CRstarRanker, CRstarRankerCV, NetworkOfNetworks, WCRstarRanker
from skcr.io import read_associations
from skcr.metrics import summarize_ranks
from skcr.model_selection import GeneKFold, compare_rankers
from skcr.ranking import DegreeRanker, PrinceRanker, PropagationRanker

OUTER, INNER = GeneKFold(5), GeneKFold(3)
# Choosing between parameters needs only rough scores. It applies to every method alike.
TOL = 3e-3


def comparison(candidates: str) -> None:
    network, pairs = usual()
    shared = {"network": network, "candidates": candidates}

    def tuned(ranker: Any, **grid: list) -> GridSearchCV:
        return GridSearchCV(ranker, grid, cv=INNER)

    graphs = ["center", "tissue", "union"]
    rankers = {
        "CRstarRankerCV": CRstarRankerCV(**shared, cv=INNER, tol=TOL, progress=False),
        "WCRstar": tuned(WCRstarRanker(**shared, tol=TOL), beta=[0.1, 0.5], gamma=[0.005, 0.1]),
        "degree": tuned(DegreeRanker(**shared), graph=graphs),
        "own seeds": tuned(PropagationRanker(**shared, tol=TOL), graph=graphs, c=[0.6, 0.85, 0.95]),
        "PRINCE-style": tuned(
            PrinceRanker(**shared, tol=TOL),
            graph=graphs,
            c=[0.6, 0.85, 0.95],
            similar_weight=[0.02, 0.1, 0.5],
        ),
        "CRstar, not tuned": CRstarRanker(**shared),
    }
    print(compare_rankers(rankers, pairs, cv=OUTER, candidates=candidates, n_jobs=N_JOBS))


def auxiliary_genes() -> None:
    network, pairs = usual()
    if FOLDER is not None:
        outside = read_associations(FOLDER / "associations_outside_center.tsv")
        pairs = pd.concat([pairs, outside], ignore_index=True)
    rankers = {
        f"auxiliary_genes={on}": CRstarRanker(network, auxiliary_genes=on) for on in (False, True)
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = compare_rankers(rankers, pairs, cv=OUTER, n_jobs=N_JOBS)
    print(result)
    print(pd.DataFrame({name: summarize_ranks(ranks) for name, ranks in result.ranks.items()}))


def rewired(graph: Any, rng: np.random.Generator) -> pd.DataFrame:
    """Swap the ends of random pairs of edges. Every gene keeps its degree exactly."""
    a, b, weights = graph.triples()
    a, b, n = a.astype(np.int64), b.astype(np.int64), len(graph.nodes)
    for _ in range(30):
        flip = rng.random(len(a)) < 0.5
        a, b = np.where(flip, a, b), np.where(flip, b, a)
        one, other = rng.permutation(len(a))[: len(a) // 2 * 2].reshape(2, -1)
        ends = [(a, b), (a[one], b[other]), (a[other], b[one])]
        keys = np.concatenate([np.minimum(u, v) * n + np.maximum(u, v) for u, v in ends])
        _, edge, counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_new = (counts[edge[len(a) :]] == 1).reshape(2, -1).all(axis=0)
        swap = is_new & (a[one] != b[other]) & (a[other] != b[one])
        b[one[swap]], b[other[swap]] = b[other[swap]], b[one[swap]]
    return pd.DataFrame({"a": graph.nodes[a], "b": graph.nodes[b], "weight": weights})


def shuffled_network() -> None:
    """Give each disease one real auxiliary network and its shuffle, and see which is preferred."""
    network, pairs = usual()
    rng, graphs = np.random.default_rng(0), dict(network.networks)
    for slot in 1, 2:
        stars = {
            d: [star[0], star[slot], f"shuffled {star[slot]}"]
            for d, star in network.disease_networks.items()
        }
        real = sorted({star[1] for star in stars.values()})
        both = {name: graphs[name] for star in stars.values() for name in star[:2]}
        both |= {f"shuffled {name}": rewired(graphs[name], rng) for name in real}
        mixed = NetworkOfNetworks(network.similarity, both, stars)

        weights = WCRstarRanker(mixed, n_jobs=N_JOBS).fit(pairs).weights_
        shuffles = weights["weight"][weights["network"].str.startswith("shuffled")]
        print(
            f"{real[0]}, ...: WCRstar gives the shuffle {shuffles.mean():.2f} on average, more "
            f"than 0.55 for {(shuffles > 0.55).mean():.0%} of diseases, less than 0.45 for "
            f"{(shuffles < 0.45).mean():.0%}"
        )
        search = CRstarRankerCV(mixed, alphas=[0.5], betas=[0.5], cs=[0.85], scoring="auc1000")
        search.set_params(tune_networks=True, tol=TOL, n_jobs=N_JOBS, progress=False).fit(pairs)
        factor = search.best_params_["network_weights"]
        lead = pd.Series([factor[star[1]] - factor[star[2]] for star in stars.values()])
        print(
            f"  tune_networks puts the real one ahead for {(lead > 0).mean():.0%} of diseases, "
            f"behind for {(lead < 0).mean():.0%}"
        )


SECTIONS = {
    "rankers": lambda: comparison("all"),
    "rankers-novel": lambda: comparison("novel"),
    "auxiliary-genes": auxiliary_genes,
    "shuffled-network": shuffled_network,
}

"""Held-out ranks from reduced systems, against those from exact solves."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.harness import N_JOBS, measure, report
from benchmarks.ranking import usual
from skcr import CRstarRanker, NetworkOfNetworks
from skcr.datasets import make_disease_genes
from skcr.metrics import rank_metric
from skcr.model_selection import held_out_ranks
from skcr.ranking import placing
from skcr.ranking.folds import Fold, Pairs, place_fold


def _is_beyond(found: Any, exact: Any) -> Any:
    return np.abs(found - exact) > np.maximum(1, 0.005 * exact)


def _random_ranker(seed: int) -> CRstarRanker:
    """Fit a ranker with random parameters on a network of a random, often awkward, kind."""
    rng = np.random.default_rng(seed)

    def any_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    data = make_disease_genes(
        any_of(300, 600),
        any_of(400, 1000),
        any_of(1, 2, 4, 10),
        n_auxiliary=any_of(0, 1, 2),
        mean_degree=any_of(2, 4, 10),
        genes_per_disease=1.5,
        tissue_mixing=any_of(0.2, 1),
        random_state=seed,
    )
    networks, similarity = dict(data.network.networks), data.network.similarity
    if any_of(False, True):  # the centers are cut from one graph, as real tissues are
        whole, share = networks["tissue0.ppi"], any_of(0.6, 0.9)
        for name in [name for name in networks if name.endswith("ppi")]:
            kept = np.flatnonzero(rng.random(len(whole.nodes)) < share)
            networks[name] = whole.matrix[kept][:, kept], whole.nodes[kept]
    if any_of(False, False, True):  # a tree, in which most diseases are far apart
        diseases = rng.permutation(similarity.nodes)
        similarity = [(diseases[rng.integers(n)], diseases[n]) for n in range(1, len(diseases))]
    network = NetworkOfNetworks(similarity, networks, data.network.disease_networks)
    pairs = data.pairs.sample(frac=any_of(0.05, 0.2, 1), random_state=seed)
    params = {
        "alpha": any_of(0, 0.3, 3),
        "beta": any_of(0.05, 0.5, 5),
        "c": any_of(0.3, 0.85, 0.97),
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return CRstarRanker(network, **params).fit(pairs)


def _folds(known: Pairs, exact: Any, n_diseases: int) -> Iterator[Fold]:
    """Test genes that are no seeds, at ranks that are evenly spaced on a log scale."""
    for disease in range(0, n_diseases, n_diseases // 5):
        scores = exact.of(disease)
        genes = np.setdiff1d(np.flatnonzero(scores), known.gene)
        genes = genes[np.argsort(-scores[genes])]
        places = np.unique(np.geomspace(1, len(genes), 12).astype(int)) - 1 if len(genes) else []
        for gene in genes[places]:
            test = Pairs(np.array([disease]), np.array([gene]), np.zeros(1))
            yield Fold(known, test, np.ones(len(scores), bool))


def simulated(seeds: range = range(200)) -> None:
    tallies: dict[str, Counter] = defaultdict(Counter)
    # Networks this small would always get the full solve, which is what makes them checkable.
    with mock.patch("skcr.ranking.models._SMALL_SYSTEM", 0):
        for ranker in map(_random_ranker, seeds):
            model, known = ranker._model, ranker._known.located()
            exact = replace(model, given_tol=1e-9).scores(known)
            folds = dict(enumerate(_folds(known, exact, len(model.network.diseases))))
            block = known.hiding(np.unique(known.gene)[::16])
            block = Pairs(
                *map(np.hstack, zip(block, *(f.test for f in folds.values()), strict=True))
            )
            ways = {"alone": (np.inf, None), "for AUC50": (50, None), "in a block": (np.inf, block)}
            for name, (depth, common) in ways.items():
                tallies[name]["folds"] += len(folds)
                for number, scores_of in placing._Shortcuts(model, depth, common).reduced(folds):
                    found, right = (
                        min(place_fold(folds[number], scores, model.blur)[0].above, depth) + 1
                        for scores in (scores_of, exact.of)
                    )
                    tallies[name].update(reduced=1, beyond=int(_is_beyond(found, right)))
                    tallies[name]["differ"] += found != right
    for name, tally in tallies.items():
        print(f"{name}: {dict(tally)}")


def real() -> None:
    network, pairs = usual()

    def ranks(**solver: Any) -> Any:
        ranker = CRstarRanker(network, **solver, n_jobs=N_JOBS)
        return measure(lambda: held_out_ranks(ranker, pairs, progress=False))

    auto, full = ranks(), ranks(solver="full")
    beyond = _is_beyond(auto.result["rank"], full.result["rank"])
    drift = max(
        abs(rank_metric(auto.result, metric).mean() - rank_metric(full.result, metric).mean())
        for metric in ("auc50", "auc100", "auc1000")
    )
    note = f"{beyond.sum()} of {len(beyond)} ranks beyond the bound; AUC within {drift:.0e}"
    report("real data", auto, "full", full.seconds, note)


SECTIONS = {"rank-errors": simulated, "real-rank-errors": real}

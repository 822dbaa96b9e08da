"""Ranking on simulated inputs of every size, and its kernels against the hardware."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import N_JOBS, measure, report
from benchmarks.ranking import scipy_solver, score_everything, usual
from skcr import CRstarRanker, CRstarRankerCV, NetworkOfNetworks, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.io import write_network
from skcr.model_selection import GeneKFold, LeaveOneGeneOut, compare_rankers, held_out_ranks
from skcr.ranking import DegreeRanker, PrinceRanker, PropagationRanker

SIZES = {"small": (30, 500, 3), "usual": (300, 5000, 6), "ten times": (1000, 15_000, 12)}


def _scipy_seconds(data: Any, repeat: int) -> tuple:
    with tempfile.TemporaryDirectory() as folder:
        write_network(data.network, Path(folder) / "network")
        solver = scipy_solver(Path(folder) / "network")
    return ("SciPy", measure(lambda: solver.solve(data.pairs), repeat).seconds) if solver else ()


def features(size: str) -> None:
    usual()
    data = make_disease_genes(*SIZES[size], genes_per_disease=2, random_state=11)
    network, pairs, repeat = data.network, data.pairs, 5 if size == "small" else 1
    ranker = CRstarRanker(network, n_jobs=N_JOBS)
    full = measure(partial(score_everything, ranker, pairs), repeat + 1)
    report(f"{network}: score all", full, *_scipy_seconds(data, repeat))
    disease, gene = pairs.iloc[0]
    folds = list(LeaveOneGeneOut().split(pairs))[:: len(pairs) // 20][:20]
    one_point = {"alphas": [0.3], "betas": [0.5], "cs": [0.85], "progress": False}
    baselines = {"degree": DegreeRanker(network), "prince": PrinceRanker(network)}
    jobs = {
        "build the network": lambda: NetworkOfNetworks(
            network.similarity, network.networks, network.disease_networks
        ),
        "rank": lambda: ranker.rank(disease),
        "explain": lambda: ranker.explain(disease, gene),
        "significance, 1,000 draws": lambda: ranker.significance(disease),
        "WCRstar": lambda: WCRstarRanker(network, n_jobs=N_JOBS).fit(pairs),
        "CRstarRankerCV, one point": lambda: CRstarRankerCV(
            network, **one_point, n_jobs=N_JOBS
        ).fit(pairs),
        "GridSearchCV, one point, 5 folds": lambda: GridSearchCV(ranker, {}, cv=GeneKFold()).fit(
            pairs
        ),
        "GridSearchCV, one point, 20 single genes": lambda: GridSearchCV(ranker, {}, cv=folds).fit(
            pairs
        ),
        f"held_out_ranks, {len(pairs):,} folds": lambda: held_out_ranks(
            ranker, pairs, progress=False
        ),
        "compare two baselines, leave-one-out": lambda: compare_rankers(
            baselines, pairs, n_jobs=N_JOBS, progress=False
        ),
    }
    for name, job in jobs.items():
        run = measure(job, repeat)
        report(f"  {name}", run, note=f"{run.seconds / full.seconds:.1f} full solves")


def toy() -> None:
    usual()
    data = make_disease_genes(4, 40, 2, random_state=0)
    run = measure(partial(score_everything, CRstarRanker(data.network), data.pairs), 50)
    report(f"{data.network}: fit and predict", run, *_scipy_seconds(data, 50))


def _per_product(name: str, network: Any, pairs: Any) -> float:
    ranker = CRstarRanker(network, n_jobs=N_JOBS)
    run, table = measure(partial(score_everything, ranker, pairs), 2), network.summary()
    products = 2 * table["edges"] @ (table["center_of"] + table["auxiliary_of"])
    cost = run.seconds / ranker.n_iter_ / products * 1e9
    report(name, run, note=f"{ranker.n_iter_} iterations, {cost:.3f} ns per gene-edge product")
    return cost


def large() -> None:
    real = _per_product("usual", *usual())
    for name, shape in {
        "5,000 diseases, 50 tissues, 15,000 genes": (5000, 15_000, 50),
        "300 diseases with 5,000 genes, a network each": (300, 5000, 300),
    }.items():
        # The real networks have 28 edge ends per gene.
        data = make_disease_genes(*shape, mean_degree=28, random_state=0)
        print(f"  {_per_product(name, data.network, data.pairs) / real:.2f} times the usual cost")
    ranker, pairs = CRstarRanker(data.network, n_jobs=N_JOBS), data.pairs[::5]
    report(
        f"  held_out_ranks, {len(pairs)} folds",
        measure(lambda: held_out_ranks(ranker, pairs, progress=False)),
    )


def single_network() -> None:
    """One seed on one network, each tool at the loosest setting that is right to 0.1%."""
    if find_spec("sknetwork") is None:
        return print("pip install scikit-network to compare with it")
    network, _ = usual()
    names = network.summary().sort_values("edges")["network"]
    for name in names.iloc[len(names) // 2], names.iloc[-1]:
        _race(name, network.networks[name])


def _race(name: str, graph: Any) -> None:
    from sknetwork.ranking import PageRank

    root, n = np.sqrt(graph.matrix.sum(axis=1)), len(graph.nodes)
    seed = int(np.argsort(root)[n // 2])
    system = sparse.eye_array(n) - 0.85 * graph.matrix / root / root[:, None]
    exact = cg(system.tocsr(), 0.15 * (np.arange(n) == seed), rtol=1e-13)[0]
    top, matrix = np.argsort(-exact)[:1000], sparse.csr_matrix(graph.matrix)
    alone = NetworkOfNetworks(None, {name: graph}, {"d": [name]})
    rows = np.column_stack([np.full(n, "d"), graph.nodes])

    def fit(effort: int) -> Any:
        return PropagationRanker(alone, tol=0.1 * 0.8**effort).fit(rows[[seed]])

    def theirs(solver: str, effort: int) -> Any:
        model = PageRank(0.85, solver, effort, tol=0.5**effort if solver == "bicgstab" else 0)
        return model.fit_predict(matrix, {seed: 1}) / root * root[seed]

    def least_effort(job: Any) -> int | None:
        right = (e for e in range(1, 100) if np.allclose(job(e)[top], exact[top], 1e-3, 0))
        return next(right, None)

    seconds, solver = min(
        (measure(partial(theirs, solver, effort), 20).seconds, solver)
        for solver in ("piteration", "diteration", "bicgstab", "RH")
        if (effort := least_effort(partial(theirs, solver)))
    )
    effort = least_effort(lambda effort: fit(effort).predict(rows))
    jobs = {
        "predict all": lambda: fit(effort).predict(rows),
        "top 1,000": lambda: fit(effort).rank("d", 1000),
    }
    for label, job in jobs.items():
        report(f"{graph}: {label}", measure(job, 20), f"scikit-network {solver}", seconds)


def kernels() -> None:
    """One thread. Bytes are those that each pass must move to and from memory."""
    from skcr.ranking import kernels, state
    from skcr.ranking.solver import Solver

    one, other = np.ones((2, 40_000_000), np.float32)
    bandwidth = 3 * one.nbytes / measure(lambda: np.add(one, other, out=one), 5).seconds
    print(f"streaming bandwidth: {bandwidth / 1e9:.1f} GB/s")
    network, pairs = usual()
    ranker = CRstarRanker(network).fit(pairs)
    system = ranker._model.system()
    solver = Solver(system)
    with mock.patch.object(kernels, "iterate", wraps=kernels.iterate) as iterate:
        solver.solve(ranker._model.seeds(system, ranker._known)[0], 1e-4, 3)
    *given, progress, scratch, _, _ = iterate.call_args.args
    progress.factor[:] = 0
    whole, centers = 4 * solver.layout.size, 4 * solver.layout.center_size
    topology, graphs = system.topology, solver.layout.tiles.graphs
    edges = np.diff(topology.later.indptr[topology.first_row])[graphs].sum()

    def one_pass(mode: int) -> None:
        progress.counters[:] = mode, 0, 0, 0
        kernels.iterate(*given, progress, scratch, 2, 1)  # as one of two threads, it never moves on

    links = system.coupling.nnz * len(topology.center_genes) / 16
    for name, mode, streamed, gathers in [
        ("backward sweep", state.BACK, 5 * whole + 8 * edges, edges),
        ("forward sweep", state.FORWARD, 5 * whole + 4 * centers + 8 * edges, edges),
        ("coupling", state.COUPLE, 3 * centers, links),
    ]:
        run = measure(partial(one_pass, mode), 8)
        rate = streamed / run.seconds
        gathered = 64 * gathers / run.seconds / 1e9
        note = f"{rate / 1e9:.1f} GB/s ({rate / bandwidth:.0%}), and {gathered:.0f} GB/s from cache"
        report(name, run, note=note)


SECTIONS = {
    "ranking-toy": toy,
    **{f"ranking-{size.replace(' ', '-')}": partial(features, size) for size in SIZES},
    "ranking-large": large,
    "single-network": single_network,
    "ranking-kernels": kernels,
}

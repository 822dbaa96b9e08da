"""Ranking on the real networks, against conjugate gradients on SciPy products."""

import runpy
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

from benchmarks.harness import N_JOBS, measure, real_data, report
from skcr import CRstarRanker, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.io import read_associations, read_network
from skcr.metrics import rank_metric
from skcr.model_selection import LeaveOneGeneOut, held_out_ranks

FOLDER = real_data("data/rare_diseases")


@cache
def usual() -> tuple[Any, pd.DataFrame]:
    """The real network and pairs, or simulated ones of their size. Kernels are loaded."""
    small = make_disease_genes(random_state=0)
    CRstarRanker(small.network).fit(small.pairs)
    if FOLDER is not None:
        return read_network(FOLDER), read_associations(FOLDER / "associations.tsv")
    print("The real data and the SciPy baseline are absent (SKCR_SHARED): timing simulated data.")
    data = make_disease_genes(664, 10_000, 10, mean_degree=25, genes_per_disease=2, random_state=0)
    return data.network, data.pairs


def scipy_solver(folder: Any) -> Any:
    script = real_data("baselines/scipy_cg.py")
    return None if script is None else runpy.run_path(str(script))["Baseline"](folder)


def _against(name: str, run: Any, baseline: Any, solves: int = 1, note: str = "") -> None:
    peer = ("SciPy", baseline.seconds * solves) if baseline else ()
    report(name, run, *peer, note=note)


def _baseline(tol: float = 1e-6) -> Any:
    solver = FOLDER and scipy_solver(FOLDER)
    return solver and measure(lambda: solver.solve(usual()[1], tol=tol))


def score_everything(ranker: Any, pairs: pd.DataFrame) -> Any:
    """Fit, and force the solve for all diseases."""
    ranker.fit(pairs).predict(pairs)
    return ranker


def headline() -> None:
    network, pairs = usual()
    ranker = CRstarRanker(network, n_jobs=N_JOBS)
    full = measure(lambda: score_everything(ranker, pairs), repeat=3)
    baseline = _baseline()
    _against("fit and score all diseases", full, baseline, note=f"{ranker.n_iter_} iterations")
    if baseline:
        _against("read the folder", measure(lambda: read_network(FOLDER), repeat=3), baseline)
        exact = _baseline(tol=1e-10).result
        top = pd.concat({name: row.nlargest(1000) for name, row in exact.iterrows()})
        top = top[top > 0]
        error = np.abs(ranker.predict(top.index.to_frame()) / top - 1).max()
        print(f"largest relative error in any disease's top 1,000: {error:.1e}")

    diseases = network.diseases[:: len(network.diseases) // 3][:3]
    gene = ranker.rank(diseases[0], top=1)["gene"][0]
    jobs = {
        "WCRstar fit": lambda: WCRstarRanker(network, n_jobs=N_JOBS).fit(pairs),
        "explain": lambda: ranker.explain(diseases[0], gene),
        **{f"1,000 null draws, {d}": lambda d=d: ranker.significance(d) for d in diseases},
    }
    for name, job in jobs.items():
        run = measure(job)
        report(name, run, note=f"{run.seconds / full.seconds:.1f} full solves")


def leave_one_out() -> None:
    network, pairs = usual()
    ranker, cv = CRstarRanker(network), LeaveOneGeneOut()
    baseline, solves = _baseline(), pairs["gene"].nunique()
    run = measure(lambda: held_out_ranks(ranker, pairs, n_jobs=N_JOBS, progress=False))
    _against("held_out_ranks", run, baseline, solves, f"AUC50 {rank_metric(run.result).mean():.5f}")
    threaded = CRstarRanker(network, n_jobs=N_JOBS)
    jobs = {
        "cross_val_score(n_jobs)": lambda: cross_val_score(ranker, pairs, cv=cv, n_jobs=N_JOBS),
        "cross_val_score, n_jobs on the ranker": lambda: cross_val_score(threaded, pairs, cv=cv),
    }
    for name, job in jobs.items():
        run = measure(job)
        _against(name, run, baseline, solves, f"AUC50 {run.result.mean():.5f}")


SECTIONS = {
    "ranking": headline,
    "leave-one-out": leave_one_out,
}

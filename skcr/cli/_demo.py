"""``skcr demo``: both jobs, on generated data whose truth is known."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skcr import BoostedTensorRegressor, CRstarRanker, io
from skcr.cli._output import aligned, note
from skcr.datasets import make_disease_genes, make_tensor_regression
from skcr.metrics import summarize_ranks
from skcr.model_selection import held_out_ranks
from skcr.tensor import edge_table, run_study


def demo(args: Namespace) -> None:
    """Print a shortlist and a regression, each with its cross-validated score."""
    folder = None if args.save is None else Path(args.save).expanduser()
    if folder is not None and folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Give --save a new folder.")
    note(args, "The first run compiles skcr's kernels. Later runs are quicker.")
    genes = make_disease_genes(random_state=0)
    scans = make_tensor_regression(200, (20, 20), rank=2, symmetric=True, random_state=0)
    disease = genes.pairs["disease"].mode()[0]
    _rank(genes, disease, args)
    _regress(scans, args)
    if folder is not None:
        _save(folder, genes, scans, disease)


def _rank(genes: Any, disease: str, args: Namespace) -> None:
    ranker = CRstarRanker(genes.network).fit(genes.pairs)
    known = ", ".join(genes.pairs.loc[genes.pairs["disease"] == disease, "gene"])
    sizes = len(genes.network.diseases), len(genes.network.genes)
    print("Gene ranking on a generated network of {} diseases and {} genes\n".format(*sizes))
    print(f"Candidates for {disease}, whose known genes are {known}:")
    print(aligned(ranker.rank(disease, top=10)[["gene", "score", "rank", "known_for"]]))
    ranks = held_out_ranks(ranker, genes.pairs, n_jobs=args.jobs, progress=False)
    scores = summarize_ranks(ranks)
    print(
        f"\nCross-validated, leaving out one gene at a time ({len(ranks)} pairs): AUC50 "
        f"{scores['auc50']:.2f}, median rank {scores['median_rank']:.0f} of "
        f"{ranks['n_candidates'].median():.0f}.",
        flush=True,
    )


def _regress(scans: Any, args: Namespace) -> None:
    print("\n\nTensor regression on {} generated connectomes of {} x {}\n".format(*scans.X.shape))
    model = BoostedTensorRegressor(random_state=0)
    baselines = ["ridge", "elastic net"]
    study = run_study(
        model, scans.X, scans.y, baselines=baselines, n_jobs=args.jobs, progress=False
    )
    print(f"Cross-validated in five folds, where the best possible R² is {scans.ceiling:.2f}:")
    print(aligned(study.summary().iloc[:, :3]))
    edges = edge_table(study.model).head(5)[["region_a", "region_b", "effect"]]
    a, b = edges["region_a"].astype(int), edges["region_b"].astype(int)
    print("\nThe strongest connections:")
    print(aligned(edges.assign(true_effect=scans.coef[a, b] + scans.coef[b, a])))


def _save(folder: Path, genes: Any, scans: Any, disease: str) -> None:
    network, matrices, people = folder / "network", folder / "matrices", folder / "participants.tsv"
    io.write_network(genes.network, network, genes.pairs)
    matrices.mkdir()
    ids = [f"sub-{i + 1:03}" for i in range(len(scans.y))]
    for subject, matrix in zip(ids, scans.X, strict=True):
        np.savetxt(matrices / f"{subject}.csv", matrix, "%.6g", ",")
    io.write_table(pd.DataFrame({"participant_id": ids, "score": scans.y}), people)
    print("\nThe data are saved. Try:")
    for command in (
        ["rank", network, "--disease", disease],
        ["evaluate", network, "--method", "crstar", "--method", "degree"],
        ["regress", matrices, "--participants", people, "--target", "score"],
    ):
        print("  skcr", shlex.join(map(str, command)))

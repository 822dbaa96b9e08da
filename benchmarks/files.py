"""Readers, writers, builders and figures, against the plainest way to do the same job."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import N_JOBS, measure, real_data, report
from skcr import BoostedTensorRegressor, builders, io
from skcr.datasets import make_tensor_regression
from skcr.ranking.graph import as_edges
from skcr.report import write_ranking_report, write_study_report
from skcr.tensor import run_study


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def random_edges(n: int, spelling: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    names = [spelling.format(i) for i in rng.choice(200_000, 20_000, replace=False)]
    a, b = (pd.Categorical.from_codes(rng.integers(0, 20_000, n), names) for _ in "ab")
    return pd.DataFrame({"gene_a": a, "gene_b": b, "weight": rng.random(n).round(4)})


def edges() -> None:
    spellings = {"symbols": "GEN{:X}", "Entrez": "{}", "STRING": "9606.ENSP{:011}"}
    with scratch() as folder:
        path = folder / "edges.tsv"
        for n, kinds in ((1_000, ["symbols"]), (5_000_000, spellings)):
            for kind in kinds:
                io.write_table(random_edges(n, spellings[kind]), path)
                peer = measure(partial(pd.read_csv, path, sep="\t"), 3).seconds
                run = measure(partial(io.read_edges, path), 3)
                report(f"read_edges, {n:,} edges, {kind}", run, "pandas.read_csv", peer)
            graph = measure(partial(as_edges, run.result, "edges"), 3)
            report("  from that table to a network's edges", graph)


def tables() -> None:
    with scratch() as folder:
        path = folder / "table.csv"
        for n in (1_000, 100_000, 1_000_000):
            table = random_edges(n, "GEN{:X}")
            peer = measure(partial(table.to_csv, path, index=False), 2).seconds
            run = measure(partial(io.write_table, table, path), 2)
            report(f"write_table, {n:,} x 3", run, "DataFrame.to_csv", peer)
            peer = measure(partial(pd.read_csv, path, dtype=str), 2).seconds
            run = measure(partial(io.read_table, path), 2)
            report(f"read_table, {n:,} x 3", run, "pandas.read_csv", peer)


def folder() -> None:
    if (path := real_data("data/rare_diseases")) is None:
        print("skipped: set SKCR_SHARED to the folder of real data")
        return
    files = [*path.glob("*.tsv"), *path.glob("networks/*")]
    peer = measure(lambda: [pd.read_table(file) for file in files], 2).seconds
    for n_jobs in (1, N_JOBS):
        run = measure(partial(io.read_network, path, n_jobs=n_jobs), 3)
        report(f"read_network, real data, n_jobs={n_jobs}", run, "pandas.read_table", peer)
    with scratch() as target:
        tables = [graph.edges() for graph in run.result.networks.values()]
        peer = measure(lambda: [t.to_csv(target / "peer", index=False) for t in tables]).seconds
        written = measure(lambda: io.write_network(run.result, target / "network"))
        report("write_network, real data", written, "DataFrame.to_csv", peer)


def building() -> None:
    rng = np.random.default_rng(0)
    genes = [f"G{i}" for i in range(20_000)]
    values = rng.normal(size=(20_000, 30)) @ rng.normal(size=(30, 500))
    levels = pd.DataFrame(values + 5 * rng.normal(size=values.shape), index=genes)

    def plain() -> None:
        rows = ((levels.T - levels.T.mean()) / levels.T.std()).T.to_numpy()
        for block in np.array_split(rows, 20):
            np.argpartition(block @ rows.T, -21)

    run = measure(lambda: builders.coexpression_network(levels, 20))
    report("coexpression_network, 20,000 x 500", run, "NumPy by blocks", measure(plain).seconds)
    terms = {"disease": rng.integers(0, 10_000, 250_000), "term": rng.zipf(1.1, 250_000) % 9000}
    run = measure(lambda: builders.profile_similarity(pd.DataFrame(terms)))
    report("profile_similarity, 10,000 diseases", run)
    table = random_edges(1_000_000, "G{}").astype({"gene_a": str, "gene_b": str})
    mapping = {f"G{i}": i for i in range(180_000)}
    for name, job in {
        "tissue_network": partial(builders.tissue_network, table, levels[0]),
        "prune_edges": partial(builders.prune_edges, table, k=10),
        "map_identifiers": partial(builders.map_identifiers, table, mapping),
    }.items():
        report(f"{name}, 1,000,000 edges", measure(job))


def matrices() -> None:
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": [f"sub-{i}" for i in range(656)]})
    with scratch() as folder:
        paths = [folder / f"{name}.csv" for name in people.id]
        for path in paths:
            np.savetxt(path, rng.random((84, 84)), "%.6f", ",")
        peer = measure(lambda: np.stack([pd.read_csv(path, header=None) for path in paths])).seconds
        run = measure(lambda: io.read_subjects(folder, people))
        report("read_subjects, 656 x 84 x 84, CSV", run, "pandas.read_csv", peer)
        levels = pd.DataFrame(rng.random((20_000, 500)).round(3)).add_prefix("S")
        levels.insert(0, "gene", [f"G{i}" for i in range(20_000)])
        io.write_table(levels, path := folder / "expression.tsv")
        peer = measure(lambda: pd.read_table(path, index_col=0)).seconds
        run = measure(lambda: io.read_matrix(path))
        report("read_matrix, 20,000 x 500", run, "pandas.read_table", peer)
        levels.mask(levels == 0.5).to_csv(path, sep="\t", index=False, na_rep="NA")
        peer = measure(lambda: pd.read_table(path, index_col=0)).seconds
        report("  with NA", measure(lambda: io.read_matrix(path)), "pandas.read_table", peer)


def reports() -> None:
    rng = np.random.default_rng(0)
    with scratch() as folder:
        for n in (100, 1_000, 100_000):
            columns = {name: rng.integers(1, 15_000, n) for name in ("disease", "gene", "rank")}
            ranks = pd.DataFrame(columns).assign(score=1.0, n_ties=0, n_candidates=15_000)
            run = measure(partial(write_ranking_report, folder / "page.html", ranks), 2)
            report(f"write_ranking_report, {n:,} pairs", run)
        for shape in (20, 20), (84, 84, 4), (500, 500):
            data = make_tensor_regression(200, shape, rank=1, random_state=0)
            model = BoostedTensorRegressor(random_state=0)
            study = run_study(model, data.X, data.y, cv=2, baselines=(), progress=False)
            labels = [[f"region {i}" for i in range(size)] for size in shape]
            run = measure(partial(write_study_report, folder / "page.html", study, labels=labels))
            report(f"write_study_report, {shape}, rank {study.model.rank_}", run)


SECTIONS = {
    "edges": edges,
    "tables": tables,
    "folder": folder,
    "builders": building,
    "matrices": matrices,
    "reports": reports,
}

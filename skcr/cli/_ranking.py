"""``skcr check``, ``skcr rank`` and ``skcr evaluate``."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import skcr
from skcr import io, ranking
from skcr._checks import examples
from skcr._columns import GENE
from skcr.cli._output import check_outputs, emit, note
from skcr.io._folder import find_table, network_files, read_manifest, tables_in
from skcr.io._frames import read_labels
from skcr.ranking.network import NetworkOfNetworks

# For each --method: its name in tables, and its class, which is imported when it is chosen.
_METHODS = {
    "crstar": ("CRstar", skcr, "CRstarRanker"),
    "cr": ("CR", skcr, "CRstarRanker"),
    "wcrstar": ("WCRstar", skcr, "WCRstarRanker"),
    "tuned": ("CRstar, tuned", skcr, "CRstarRankerCV"),
    "prince": ("PRINCE", ranking, "PrinceRanker"),
    "propagation": ("propagation", ranking, "PropagationRanker"),
    "degree": ("degree", ranking, "DegreeRanker"),
}
_PARAMETERS = ["alpha", "beta", "c", "gamma", "tol", "max_iter", "auxiliary_genes"]


def check(args: Namespace) -> None:
    """Print a row per network, and report whatever would weaken a ranking."""
    network = _read_network(args, ["out", "unmatched"])
    folder, graphs = Path(args.folder).expanduser(), network.networks
    stars, similarity = network.disease_networks, network.similarity
    file_of = read_manifest(folder)["networks"]
    stems = {file_of.get(name, name) for name in graphs}
    genes = {name: set(graph.nodes) for name, graph in graphs.items()}
    roles = dict.fromkeys((name, star[0]) for star in stars.values() for name in star[1:])
    _point_out(
        "files in networks/ that no disease uses", sorted({*tables_in(folder / "networks")} - stems)
    )
    _point_out(
        "auxiliary networks that share no gene with their center, as if identifiers differed",
        [f"{name} ({center})" for name, center in roles if genes[name].isdisjoint(genes[center])],
    )
    lonely = similarity.nodes[similarity.matrix.sum(axis=1) == 0]
    note(args, f"{len(lonely):,} diseases have no similar disease.")
    if args.associations or args.unmatched or "associations" in tables_in(folder):
        pairs = _read_pairs(args)
        lost = ranking.DegreeRanker(network).fit(pairs).unmatched_pairs_
        seeds = pairs.merge(lost, how="left").query("reason.isna()")
        unseeded = network.diseases.difference(seeds["disease"])
        note(args, f"{len(seeds):,} of {len(pairs):,} known pairs can be seeds.")
        note(args, f"{len(unseeded):,} diseases have no seed.")
        _point_out(
            "diseases with neither a seed nor a similar disease", lonely.intersection(unseeded)
        )
        if args.unmatched:
            io.write_table(lost, args.unmatched)
    else:
        note(args, "The folder has no associations.tsv, so ranking will need --associations.")
    emit(network.summary(), args.out)


def _point_out(what: str, names: Any) -> None:
    if len(names):
        warnings.warn(f"{len(names):,} {what}: {examples(names)}.", stacklevel=2)


def rank(args: Namespace) -> None:
    """Print the shortlists, or one gene's reasons."""
    several = len(args.disease) > 1 or args.disease == ["all"]
    if several and (args.explain or args.cytoscape):
        raise ValueError("--explain and --cytoscape take one --disease.")
    if args.explain and args.null_draws:
        raise ValueError(
            "--null-draws adds to the shortlist, which --explain replaces. Choose one."
        )
    network = _read_network(args, ["out"])
    [ranker] = _make_rankers(args, [args.method], network).values()
    for option, method in (("explain", "explain"), ("null_draws", "significance")):
        if getattr(args, option) and not hasattr(ranker, method):
            raise ValueError(f"{_flag(option)} does not apply to --method {args.method}.")
    ranker.fit(_read_pairs(args))
    everyone = args.disease == ["all"] and "all" not in network.diseases
    tables = {
        d: _shortlist(args, ranker, d) for d in (network.diseases if everyone else args.disease)
    }
    table = _stacked(tables, "disease") if several else tables[args.disease[0]]
    result = ranker.explain(args.disease[0], args.explain) if args.explain else table
    if args.cytoscape:
        io.write_cytoscape(ranker, args.disease[0], args.cytoscape, table)
    emit(result, args.out)


def _shortlist(args: Namespace, ranker: Any, disease: str) -> pd.DataFrame:
    table = ranker.rank(disease, top=None if args.top == "all" else args.top)
    if args.null_draws:
        nulls = ranker.significance(disease, n_draws=args.null_draws, random_state=args.seed)
        table = table.merge(nulls[["gene", "z", "p_value", "fdr"]], on="gene", how="left")
    return table


def evaluate(args: Namespace) -> None:
    """Print each ranker's held-out metrics, with intervals."""
    from skcr.metrics import summarize_ranks
    from skcr.model_selection import GeneKFold, LeaveOneDiseaseOut, LeaveOneGeneOut, compare_rankers

    network = _read_network(args, ["out", "ranks"])
    rankers, pairs = _make_rankers(args, args.method or ["crstar"], network), _read_pairs(args)
    splitters = {"gene": LeaveOneGeneOut, "disease": LeaveOneDiseaseOut}
    cv = (
        splitters[args.cv]()
        if args.cv in splitters
        else GeneKFold(args.cv, shuffle=True, random_state=args.seed)
    )
    note(args, f"Ranking {len(pairs):,} held-out pairs.")
    aucs = [f"auc{n}" for n in (50, 100, 300, 500, 700, 1000)]
    comparison = compare_rankers(
        rankers,
        pairs,
        cv=cv,
        candidates=None,  # the rankers' own
        metrics=[*aucs, "recall10", "recall50", "recall100", "mrr"],
        random_state=args.seed,
        n_jobs=args.jobs,
        progress=not args.quiet,
    )
    counts = [
        (name, metric, value)
        for name, ranks in comparison.ranks.items()
        for metric, value in summarize_ranks(ranks)[
            ["median_rank", "n_pairs", "n_unrankable"]
        ].items()
    ]
    table = pd.concat(
        [comparison.summary, pd.DataFrame(counts, columns=["ranker", "metric", "value"])]
    )
    if len(rankers) == 1:
        table = table[["ranker", "metric", "value", "low", "high"]]
    if args.report:
        from skcr.report import write_ranking_report

        inputs = {"Command": args.command_line, "Network": network, "Folds": cv}
        write_ranking_report(args.report, comparison, rankers=rankers, inputs=inputs)
    if args.ranks:
        io.write_table(_stacked(comparison.ranks, "ranker"), args.ranks)
    emit(table, args.out)


def _stacked(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    return pd.concat(tables, names=[name]).reset_index(level=0, allow_duplicates=True)


def _read_network(args: Namespace, outputs: list[str]) -> NetworkOfNetworks:
    inputs = [args.associations, getattr(args, "candidates", None)]
    check_outputs(args, outputs, [*inputs, *network_files(Path(args.folder).expanduser())])
    network = io.read_network(args.folder, n_jobs=args.jobs)
    sizes = len(network.diseases), len(network.networks), len(network.genes)
    note(args, "Read {:,} diseases, {:,} networks and {:,} genes.".format(*sizes))
    return network


def _read_pairs(args: Namespace) -> pd.DataFrame:
    folder = Path(args.folder).expanduser()
    if args.associations is None and "associations" not in tables_in(folder):
        raise FileNotFoundError(f"{folder} has no associations.tsv. Give --associations FILE.")
    return io.read_associations(args.associations or find_table(folder, "associations"))


def _make_rankers(
    args: Namespace, methods: Sequence[str], network: NetworkOfNetworks
) -> dict[str, Any]:
    """Give each ranker the options that it has. An option that none of them has is a mistake."""
    candidates: Any = args.candidates
    if candidates not in ("all", "novel"):
        if not Path(candidates).expanduser().exists():
            raise ValueError(f"--candidates must be all, novel or a file, not {candidates!r}.")
        candidates = read_labels(candidates, GENE)
    given = {name: value for name in _PARAMETERS if (value := getattr(args, name)) is not None}
    common = {"candidates": candidates, "n_jobs": args.jobs, "progress": not args.quiet}
    rankers, unused = {}, set(given)
    for method in methods:
        label, home, name = _METHODS[method]
        fixed = {"alpha": 0.0} if method == "cr" else {}
        ranker = getattr(home, name)(network, **fixed)
        own = ranker.get_params(deep=False).keys() - fixed.keys()
        rankers[label] = ranker.set_params(
            **{k: v for k, v in (given | common).items() if k in own}
        )
        unused -= own
    if unused:
        raise ValueError(f"{_flag(min(unused))} does not apply to --method {' or '.join(methods)}.")
    return rankers


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
